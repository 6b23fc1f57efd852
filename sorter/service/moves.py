"""Moves photos, and perhaps changes the model with them, so that a crash leaves all of it done or none."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from sorter.config.station import load_station
from sorter.files import SHIPPED_MODEL, replacing
from sorter.journal.state import State

_LOCK = threading.Lock()  # there is one file of pending moves


class Pending(BaseModel):
    version: Literal[1] = 1
    moves: list[tuple[Path, Path]]  # from and to, within the photos' folder
    model: str | None  # the name of the file. Once the station file has it, the moves stand.


@contextmanager
def moving(state: State, moves: Sequence[tuple[Path, Path]], model: Path | None = None) -> Iterator[None]:
    """The block puts `model` in the station file."""
    within = [(source.relative_to(state.photos), target.relative_to(state.photos)) for source, target in moves]
    pending = Pending(moves=within, model=model and model.name)
    with _LOCK:
        with replacing(_file(state)) as scratch:
            scratch.write_text(pending.model_dump_json(), encoding="utf-8")
        try:
            # On the way to another version, someone may have deleted a folder, or made another in its place.
            for source, target in (move for move in moves if move[0].exists() and not move[1].exists()):
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
                _remove_if_empty(state, source.parent)
            yield
        except Exception:
            settle_moves(state, model and load_station(state.station_file).model)
            raise
        _file(state).unlink()


def settle_moves(state: State, model: Path | None) -> None:
    """After a crash or an error. `model` is the station file's."""
    with suppress(FileNotFoundError):
        pending = Pending.model_validate_json(_file(state).read_bytes())
        if (model or SHIPPED_MODEL).name != pending.model:
            _take_back(state, pending)
        _file(state).unlink()


def _take_back(state: State, pending: Pending) -> None:
    for source, target in ((state.photos / one, state.photos / other) for one, other in reversed(pending.moves)):
        if target.exists() and not source.exists():
            source.parent.mkdir(parents=True, exist_ok=True)
            target.rename(source)
        _remove_if_empty(state, target.parent)


def _remove_if_empty(state: State, folder: Path) -> None:
    """It would be a product with no photos."""
    with suppress(OSError):
        if folder != state.photos:
            folder.rmdir()


def _file(state: State) -> Path:
    return state.models / "moves.json"
