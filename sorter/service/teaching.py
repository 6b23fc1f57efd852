"""Teaching beside the running station: collect photos from the belt, train, approve, and go back."""

import json
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from sorter.config.edit import edit_station
from sorter.errors import BadInputError, SorterError
from sorter.files import SHIPPED_MODEL, folder_name, product_name, replacing, write_picture
from sorter.identify.model import read_model
from sorter.identify.selection import select
from sorter.journal.pictures import crop_of, picture_name
from sorter.records import Array, Identification, Outcome, Reason
from sorter.routing.lanes import UNKNOWN_CONTENTS
from sorter.service.running import Service
from sorter.service.trainer import Trainer

MOST_COLLECTED = 60
TRUE_CROPS = (None, Reason.UNKNOWN, Reason.DAMAGED, Reason.WRONG_SIZE, Reason.VIEWS_DISAGREE)  # of one whole carton


class Teaching:
    def __init__(self, service: Service) -> None:
        self._service, self._state = service, service.state
        self._lock = threading.RLock()
        self._product: str | None = None
        self._seen: list[Identification] = []
        self._underway: set[int] = set()  # items that have had an outcome, and will get another
        self._last_collection: dict[str, Any] | None = None
        self._trainer = Trainer(service.state)
        self._earlier_file = service.state.models / "earlier.json"
        service.on_outcome = self._on_outcome

    def status(self) -> dict[str, Any]:
        return self._trainer.status() | {
            "collecting": self._product,
            "seen": len(self._seen),
            "collected": self._last_collection,
            "can_undo": self._earlier_file.exists(),
        }

    def collect(self, product: str) -> None:
        """Until `finish_collecting`, every carton goes to reject, and is taken to be this product."""
        product = self._checked_name(product)
        with self._lock:
            self._refuse_while_collecting()
            self._seen, self._product = [], product
            self._service.set_teaching(True)

    def finish_collecting(self, keep: bool = True) -> dict[str, Any] | None:
        with self._lock:
            if (product := self._product) is None:
                raise BadInputError("No photos are being collected.")
            self._service.set_teaching(False)
            seen, self._seen, self._product = self._seen, [], None
            if keep:
                self._last_collection = {"product": product, "seen": len(seen)} | self._keep_photos(product, seen)
            return self._last_collection if keep else None

    def file_reject(self, record_id: int, product: str) -> None:
        """The next training learns from its picture."""
        if not (self._state.rejects / picture_name(record_id)).exists():
            raise BadInputError(f"Record {record_id} has no picture, or no longer.")
        folder = self._state.photos / folder_name(self._checked_name(product))
        write_picture(folder / f"reject-{record_id}.png", crop_of(self._state.rejects, record_id))
        for earlier in self._state.photos.glob(f"*/reject-{record_id}.png"):
            if earlier.parent != folder:  # it was filed wrongly before
                earlier.unlink()
                if not any(earlier.parent.iterdir()):
                    earlier.parent.rmdir()

    def train(self, recipe: str | None = None) -> None:
        """With a recipe it starts afresh, and otherwise from the current model."""
        with self._lock:
            self._refuse_while_collecting()
            self._trainer.start(self._service.config.model, self._products_in_use(), recipe)

    def discard(self) -> None:
        """Ends a collection that is under way, or else drops the new model."""
        if self._product is not None:
            self.finish_collecting(keep=False)
        else:
            self._trainer.discard()

    def close(self) -> None:
        self._trainer.discard()

    def approve(self) -> None:
        with self._lock:
            if self._trainer.status()["training"] != "done":
                raise BadInputError("There is no newly trained model. Train one first.")
            model = self._state.models / f"{time.strftime('%Y%m%d-%H%M%S')}.model"
            with replacing(model) as scratch:
                scratch.write_bytes(self._trainer.candidate.read_bytes())
            routes = self._service.config.routes
            self._switch(model, {name: routes[name] for name in self._products_in_use() if name in routes})
            self._trainer.discard()

    def undo(self) -> None:
        """Goes back to the model before the last switch. A second call goes forward again."""
        with self._lock:
            try:
                earlier = json.loads(self._earlier_file.read_bytes())
                model = earlier["model"] and self._state.folder / earlier["model"]
                routes = earlier["routes"] | self._service.config.routes
            except OSError, ValueError, RecursionError, LookupError, TypeError:
                raise BadInputError("There is no earlier model to go back to.") from None
            self._switch(model, routes)

    def _products_in_use(self) -> list[str]:
        """None of the shipped model's until the line has sorted some: on a real line they are only examples."""
        contents = self._service.ask(lambda station: station.lanes.contents())
        is_in_use = self._service.config.model or any(product != UNKNOWN_CONTENTS for _, product in contents)
        return self._service.snapshot.plan.products if is_in_use else []

    def _switch(self, model: Path | None, routes: dict[str, int]) -> None:
        service = self._service
        if service.model_override:
            raise BadInputError(
                "This station was started with --model. Start it without, so that its model can change."
            )
        before, known = service.config, read_model(model or SHIPPED_MODEL).card.products
        kept = {product: lane for product, lane in routes.items() if product in known}
        changes = {"model": self._as_written(model), "routes": dict.fromkeys(before.routes) | kept}
        service.reload(partial(edit_station, self._state.station_file, changes))
        with replacing(self._earlier_file) as scratch:
            scratch.write_text(
                json.dumps({"version": 1, "model": self._as_written(before.model), "routes": before.routes})
            )

    def _as_written(self, model: Path | None) -> str | None:
        if model is None:
            return None
        return str(model.relative_to(self._state.folder) if model.is_relative_to(self._state.folder) else model)

    def _checked_name(self, typed: str) -> str:
        """Two spellings of one product would be refused only after the whole training."""
        folder_name(product := product_name(typed.strip()))
        known = [*self._products_in_use(), *(path.name for path in self._state.photos.glob("*"))]
        if product not in known and (alike := [name for name in known if name.casefold() == product.casefold()]):
            raise BadInputError(f"There is a product {alike[0]} already. Write it just so, or choose another name.")
        return product

    def _refuse_while_collecting(self) -> None:
        if self._product is not None:
            raise SorterError(
                f"Photos of {self._product} are being collected. Finish on the page, or run `sorter teach discard`."
            )

    def _on_outcome(self, outcome: Outcome) -> None:
        """An item's first outcome counts. Its last may come only at the end of the belt, after the collecting."""
        identification, is_first = outcome.item.identification, outcome.item.id not in self._underway
        (self._underway.discard if outcome.is_final else self._underway.add)(outcome.item.id)
        is_wanted = is_first and outcome.reason is Reason.TEACHING and len(self._seen) < MOST_COLLECTED
        if is_wanted and identification.evidence and identification.reason in TRUE_CROPS:
            self._seen.append(identification)

    def _keep_photos(self, product: str, seen: list[Identification]) -> dict[str, Any]:
        # A few that are known as something else have strayed in. If most are, this is a sister product.
        names = Counter(identification.product for identification in seen)
        strays = {name for name, count in names.items() if name not in (None, product) and 3 * count < len(seen)}
        crops: list[Array] = [each.evidence.crop_bgr for each in seen if each.evidence and each.product not in strays]
        kept, dropped = select(crops)
        dropped["odd"] += len(seen) - len(crops)
        kept = [] if 2 * dropped["odd"] > len(seen) else kept  # there is no telling which were the product
        stamp = time.strftime("%Y%m%d-%H%M%S")
        for index in kept:
            write_picture(self._state.photos / folder_name(product) / f"{stamp}-{index + 1}.png", crops[index])
        return {"kept": len(kept), "dropped": dict(+dropped)}
