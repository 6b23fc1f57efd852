"""The models that this station has used, and the switch from one to another."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from sorter.config.edit import edit_station
from sorter.errors import BadInputError
from sorter.files import SHIPPED_MODEL, replacing
from sorter.identify.model import Card, Model, read_model, write_model
from sorter.service.moves import moving
from sorter.service.running import Service


class Version(BaseModel):
    number: int
    model: str | None  # as the station file has it
    time_s: float
    what: str
    before: int | None = None  # the version that it was made from


class History(BaseModel):
    version: Literal[1] = 1
    versions: list[Version] = []
    lanes: dict[str, int | None] = {}  # each product's, when it was last in the model. None is a hold at reject.


class Versions:
    def __init__(self, service: Service) -> None:
        self._service, self._state = service, service.state
        self._file = service.state.models / "versions.json"
        try:
            self._history = History.model_validate_json(self._file.read_bytes())
        except OSError, ValueError:
            self._history = History()
            self._find_files()

    @property
    def current(self) -> Version:
        """It may have been put in the station file by hand."""
        return self._version_of(self._as_written(self._service.config.model))

    def listing(self) -> list[dict[str, Any]]:
        current = self.current
        return [each.model_dump() | {"current": each is current} for each in self._history.versions]

    def add(
        self, model: Model, what: str, routes: Mapping[str, int | None], moves: Sequence[tuple[Path, Path]] = ()
    ) -> None:
        """Switches to a new model. `routes` are laid over today's."""
        self._check_may_switch()
        before, number = self.current.number, len(self._history.versions) + 1
        path = self._state.models / f"{time.strftime('%Y%m%d-%H%M%S')}-{number}.model"
        with replacing(path) as scratch:
            write_model(model, scratch)
        version = Version(number=number, model=self._as_written(path), time_s=time.time(), what=what, before=before)
        self._history.versions.append(version)
        with moving(self._state, moves, path):
            self._switch(version, model.card, routes)

    def restore(self, version: int | None = None, dry_run: bool = False) -> dict[str, Any]:
        """Goes back to that version, or to the one before this. Returns what changes.

        Products keep today's lanes and holds. One that comes back has what it had when it left.
        """
        self._check_may_switch()
        number = self.current.before if version is None else version
        if number is None:
            raise BadInputError("There is no earlier model to go back to.")
        if not 1 <= number <= len(self._history.versions):
            raise BadInputError(f"There is no version {number}. Give one from 1 to {len(self._history.versions)}.")
        wanted, now = self._history.versions[number - 1], self._service.snapshot.plan.recogniser.card
        card = read_model(self._state.folder / wanted.model if wanted.model else SHIPPED_MODEL).card
        lanes = {gate.lane for gate in self._service.config.gates}
        added = {name: self._history.lanes.get(name) for name in card.products if name not in now.products}
        added = {name: lane if lane in lanes else None for name, lane in added.items()}
        kept = [name for name in card.products if name in now.products]
        if not dry_run:
            self._switch(wanted, card, added)
        return {
            "version": number,
            "added": added,
            "removed": [name for name in now.products if name not in card.products],
            "changed": [name for name in kept if _facts_of(name, card) != _facts_of(name, now)],
        }

    def _check_may_switch(self) -> None:
        if self._service.model_override:
            raise BadInputError(
                "This station was started with --model. Start it without, so that its model can change."
            )

    def _switch(self, version: Version, card: Card, routes: Mapping[str, int | None]) -> None:
        """The station file is written last. Until then nothing has changed but the list."""
        before = self._service.snapshot.plan
        self._history.lanes |= {name: before.routes.get(name) for name in before.products}
        with replacing(self._file) as scratch:
            scratch.write_text(self._history.model_dump_json(indent=1), encoding="utf-8")
        gone = {name: None for name in before.routes if name not in card.products}
        changes = {"model": version.model, "routes": {**routes, **gone}}
        self._service.reload(partial(edit_station, self._state.station_file, changes))

    def _version_of(self, model: str | None) -> Version:
        versions = self._history.versions
        if known := [each for each in versions if each.model == model]:
            return known[0]
        path = self._state.folder / model if model else SHIPPED_MODEL
        time_s, what = path.stat().st_mtime if path.exists() else 0, "Found" if model else "The shipped model"
        versions.append(Version(number=len(versions) + 1, model=model, time_s=time_s, what=what))
        return versions[-1]

    def _find_files(self) -> None:
        """Release 0.1.0 kept no list, but only the model before the last switch."""
        before = None
        for path in sorted(self._state.models.glob("[0-9]*.model")):
            version = self._version_of(self._as_written(path))
            version.before, before = before, version.number
        with suppress(OSError, ValueError, RecursionError, LookupError, TypeError):
            earlier = json.loads((self._state.models / "earlier.json").read_bytes())
            self._history.lanes = History(lanes=earlier["routes"]).lanes
            self.current.before = self._version_of(earlier["model"]).number

    def _as_written(self, model: Path | None) -> str | None:
        if model is None:
            return None
        return str(model.relative_to(self._state.folder) if model.is_relative_to(self._state.folder) else model)


def _facts_of(product: str, card: Card) -> list[object]:
    """A fully trained network changes for all products at once."""
    own = [output for output in card.outputs if product in output.sizes_mm]
    return [card.recipe and card.probe_logits, *((each.sizes_mm, each.threshold, each.teaching) for each in own)]
