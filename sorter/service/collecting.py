"""Collects photos of one product from the belt. Each is on the disk at once, so a restart loses none."""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from sorter.errors import BadInputError, SorterError
from sorter.files import read_picture, replacing, write_picture
from sorter.identify.selection import select
from sorter.records import Identification, Outcome, Reason
from sorter.service.catalogue import Catalogue
from sorter.service.moves import moving
from sorter.service.running import Service

MOST_COLLECTED = 60
TRUE_CROPS = (None, Reason.UNKNOWN, Reason.DAMAGED, Reason.WRONG_SIZE, Reason.VIEWS_DISAGREE)  # of one whole carton


class Collection(BaseModel):
    version: Literal[1] = 1
    product: str
    named: list[str | None] = []  # what the model in use took each photo for


class Collector:
    def __init__(self, service: Service, catalogue: Catalogue) -> None:
        self._service, self._catalogue = service, catalogue
        self._folder = service.state.photos / ".collecting"
        self._file = self._folder / "collection.json"
        self._underway: set[int] = set()  # items that have had an outcome, and will get another
        self.product: str | None = None
        self.seen = 0
        self.last: dict[str, Any] | None = None
        with suppress(OSError, SorterError, ValueError):  # as a rule, because no collection was under way
            self.last = self._keep() | {"interrupted": True}
        service.on_outcome = self._on_outcome

    def start(self, product: str) -> None:
        """Until `finish`, every carton goes to reject, and is taken to be this product."""
        self.check_idle()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._write(Collection(product=product))
        self.product, self.seen = product, 0
        self._service.set_teaching(True)

    def finish(self, keep: bool = True) -> dict[str, Any] | None:
        if self.product is None:
            raise BadInputError("No photos are being collected.")
        self._service.set_teaching(False)
        self.product = None
        self._service.journal_writer.later(lambda: None).result()  # the photos are written before this
        if not keep:
            self._drop()
            return None
        self.last = self._keep()
        return self.last

    def check_idle(self) -> None:
        if self.product is not None:
            raise SorterError(
                f"Photos of {self.product} are being collected. Finish on the page, or run `sorter teach discard`."
            )

    def _on_outcome(self, outcome: Outcome) -> None:
        """An item's first outcome counts. Its last may come only at the end of the belt, after the collecting."""
        identification, is_first = outcome.item.identification, outcome.item.id not in self._underway
        (self._underway.discard if outcome.is_final else self._underway.add)(outcome.item.id)
        is_wanted = self.product and is_first and outcome.reason is Reason.TEACHING and self.seen < MOST_COLLECTED
        if is_wanted and identification.evidence and identification.reason in TRUE_CROPS:
            self.seen += 1
            self._service.journal_writer.later(partial(self._add, identification))

    def _add(self, identification: Identification) -> None:
        assert identification.evidence
        collection = Collection.model_validate_json(self._file.read_bytes())
        write_picture(self._folder / f"{len(collection.named)}.png", identification.evidence.crop_bgr)
        collection.named.append(identification.product)
        self._write(collection)

    def _write(self, collection: Collection) -> None:
        with replacing(self._file) as scratch:
            scratch.write_text(collection.model_dump_json(), encoding="utf-8")

    def _keep(self) -> dict[str, Any]:
        collection = Collection.model_validate_json(self._file.read_bytes())
        product, seen, names = collection.product, len(collection.named), Counter(collection.named)
        # A few that are known as something else have strayed in. If most are, this is a sister product.
        strays = {name for name, count in names.items() if name not in (None, product) and 3 * count < seen}
        paths = [self._folder / f"{index}.png" for index, name in enumerate(collection.named) if name not in strays]
        kept, dropped = select([read_picture(path) for path in paths])
        dropped["odd"] += seen - len(paths)
        is_mixed = 2 * dropped["odd"] > seen  # there is no telling which were the product
        kept = [] if is_mixed else kept
        stamp = self._move([paths[index] for index in kept], self._catalogue.folder_for_photos(product))
        self._drop()
        cause = None if kept else "mixed" if is_mixed else "none_seen"
        counts = {"seen": seen, "kept": len(kept), "dropped": dict(+dropped)}
        return {"product": product, "collection": stamp if kept else None, "cause": cause} | counts

    def _move(self, paths: Sequence[Path], folder: Path) -> str:
        stamp_s = time.time()
        while any(folder.glob(f"{(stamp := time.strftime('%Y%m%d-%H%M%S', time.localtime(stamp_s)))}-*")):
            stamp_s += 1
        moves = [(path, folder / f"{stamp}-{number}.png") for number, path in enumerate(paths, 1)]
        with moving(self._service.state, [*moves, (self._file, self._file.with_suffix(".done"))]):
            return stamp

    def _drop(self) -> None:
        self._file.unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)
