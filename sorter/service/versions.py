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

MOST_KEPT_BYTES = 2_000_000_000  # of earlier models


class Version(BaseModel):
    number: int
    model: str | None  # as the station file has it
    time_s: float
    what: str
    before: int | None = None  # the version that it was made from
    renamed: dict[str, str] = {}
    moves: list[tuple[Path, Path]] = []  # of photos and settings, within their folder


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
        return [
            each.model_dump(exclude={"moves", "renamed"}) | {"current": each is current}
            for each in self._history.versions
            if self._path_of(each.model).exists()
        ]

    def add(
        self,
        model: Model,
        what: str,
        routes: Mapping[str, int | None],
        moves: Sequence[tuple[Path, Path]] = (),
        renamed: dict[str, str] | None = None,
    ) -> None:
        """Switches to a new model. `routes` are laid over today's."""
        self._check_may_switch()
        before, number = self.current.number, len(self._history.versions) + 1
        path = self._state.models / f"{time.strftime('%Y%m%d-%H%M%S')}-{number}.model"
        with replacing(path) as scratch:
            write_model(model, scratch)
        version = Version(
            number=number,
            model=self._as_written(path),
            time_s=time.time(),
            what=what,
            before=before,
            renamed=renamed or {},
            moves=[
                (one.relative_to(self._state.photos), other.relative_to(self._state.photos)) for one, other in moves
            ],
        )
        self._history.versions.append(version)
        with moving(self._state, moves, path):
            self._switch(version, model.card, routes)
        self._prune()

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
        card = read_model(self._path_of(wanted.model)).card
        lanes = {gate.lane for gate in self._service.config.gates}
        moves, renames = self._way_to(wanted)
        added = {name: self._last_lane(name, renames, card) for name in card.products if name not in now.products}
        added = {name: lane if lane in lanes else None for name, lane in added.items()}
        if not dry_run:
            with moving(self._state, moves, self._path_of(wanted.model)):
                self._switch(wanted, card, added)
            for name, then in (pair for pair in renames if pair[0] not in card.products):
                self._service.rename_in_lanes(name, then)
        removed = [name for name in now.products if name not in card.products]
        return {"version": number, "added": added, "removed": removed, "changed": changed_between(now, card)}

    def _way_to(self, wanted: Version) -> tuple[list[tuple[Path, Path]], list[tuple[str, str]]]:
        """The moves of photos and the changes of names, from the current version back and then forward to that one."""
        back, forward = self._descent(self.current), self._descent(wanted)
        back, forward = [each for each in back if each not in forward], [each for each in forward if each not in back]
        moves = [(other, one) for each in back for one, other in reversed(each.moves)]
        moves += [move for each in reversed(forward) for move in each.moves]
        renames = [(new, old) for each in back for old, new in each.renamed.items()]
        renames += [pair for each in reversed(forward) for pair in each.renamed.items()]
        return [(self._state.photos / one, self._state.photos / other) for one, other in moves], renames

    def _descent(self, version: Version) -> list[Version]:
        line = [version]
        while (before := line[-1].before) and self._history.versions[before - 1] not in line:
            line.append(self._history.versions[before - 1])
        return line

    def _last_lane(self, product: str, renames: Sequence[tuple[str, str]], then: Card) -> int | None:
        """It may be in today's model under another name. If it was merged, only a hold carries over."""
        plan, name = self._service.snapshot.plan, product
        for one, other in reversed(renames):
            name = one if name == other else name
        is_routed = name in plan.routes
        if name not in plan.products or (is_routed and name in then.products):
            return self._history.lanes.get(product)
        return plan.routes.get(name)

    def _prune(self) -> None:
        """Only files that were made here, the oldest first."""
        paths = [
            self._path_of(each.model) for each in self._history.versions if each.before and each is not self.current
        ]
        paths, kept_bytes = [path for path in paths if path.parent == self._state.models and path.exists()], 0
        for path in reversed(paths[:-1]):
            if (kept_bytes := kept_bytes + path.stat().st_size) > MOST_KEPT_BYTES:
                path.unlink()

    def _path_of(self, model: str | None) -> Path:
        return self._state.folder / model if model else SHIPPED_MODEL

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
        path = self._path_of(model)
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


def changed_between(one: Card, other: Card) -> list[str]:
    """Of the products that both know."""
    both = set(one.products)
    return [name for name in other.products if name in both and _facts_of(name, one) != _facts_of(name, other)]


def _facts_of(product: str, card: Card) -> list[object]:
    """A fully trained network changes for all products at once."""
    own = [output for output in card.outputs if product in output.sizes_mm]
    return [card.recipe and card.probe_logits, *((each.sizes_mm, each.threshold, each.teaching) for each in own)]
