"""Teaching beside the running station: photos from the belt, a candidate model, its approval, and the way back."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sorter.errors import BadInputError, SorterError
from sorter.files import SHIPPED_MODEL, write_picture
from sorter.identify.limits import LEAST_LETTER_PX
from sorter.identify.model import read_model
from sorter.journal.pictures import crop_of, picture_name, unknown_crops
from sorter.service.catalogue import Catalogue
from sorter.service.collecting import Collector
from sorter.service.helper import Helper
from sorter.service.moves import moving, settle_moves
from sorter.service.running import Service
from sorter.service.trainer import Job, Trainer
from sorter.service.versions import Versions, changed_between

MOST_GROUPED = 100


class Teaching:
    def __init__(self, service: Service) -> None:
        self._service, self._state = service, service.state
        self._lock = threading.RLock()
        settle_moves(service.state, service.config.model)
        self.versions = Versions(service)
        self.catalogue = Catalogue(service, self.versions)
        self._collector = Collector(service, self.catalogue)
        self._trainer = Trainer(service.state, self._on_end)
        self._trainer.resume(service.config.model)

    def status(self) -> dict[str, Any]:
        return self._trainer.status() | {
            "collecting": self._collector.product,
            "seen": self._collector.seen,
            "collected": self._collector.last,
            "can_undo": self.versions.current.before is not None,
            "least_print_mm": round(LEAST_LETTER_PX * self._service.snapshot.view.mm_per_px, 1),
        }

    def alone[**P, R](self, change: Callable[P, R]) -> Callable[P, R]:
        """For a change of the catalogue or of the version, which a candidate would not know of."""

        @wraps(change)
        def checked(*arguments: P.args, **options: P.kwargs) -> R:
            with self._lock:
                self._collector.check_idle()
                if self._trainer.status()["training"] in ("running", "done"):
                    raise SorterError("A new model is being taught or waits for approval. Approve or discard it first.")
                self._trainer.discard()
                return change(*arguments, **options)

        return checked

    def collect(self, product: str) -> None:
        with self._lock:
            self._collector.start(self.catalogue.checked_name(product))

    def finish_collecting(self, keep: bool = True) -> dict[str, Any] | None:
        with self._lock:
            return self._collector.finish(keep)

    def file_reject(self, record_id: int, product: str) -> None:
        """The next training learns from its picture."""
        with self._lock:
            self._file([record_id], self.catalogue.checked_name(product))

    def groups(self) -> list[dict[str, Any]]:
        """The recent unknown cartons that look the same, the largest group first."""
        with TemporaryDirectory(prefix="sorter-") as folder:
            for record_id, crop_bgr in unknown_crops(self._state, MOST_GROUPED):
                write_picture(Path(folder, f"{record_id}.bmp"), crop_bgr)
            model = self._service.config.model or SHIPPED_MODEL
            lines = Helper().run("group", folder, "--model", model) if any(Path(folder).iterdir()) else []
        return [{"records": [int(Path(image).stem) for image in line["images"]]} for line in lines]

    def teach_group(self, records: list[int], product: str, lane: int | None = None) -> None:
        """A new product is put to use at once. Further photos of a known one wait for approval."""
        with self._lock:
            product = self.catalogue.checked_name(product)
            self._service.check_lane(lane)
            if not records:
                raise BadInputError("Give the records of the group.")
            lane = lane or self._service.config.routes.get(product)
            job = self._job(None, {product: lane})
            job.records, job.is_new = records, product not in (*job.in_use, *self.catalogue.folders())
            self._trainer.check(job)
            self._file(records, product)
            self._trainer.start(job)

    def train(self, recipe: str | None = None) -> None:
        with self._lock:
            job = self._job(recipe, {})
            if not self.catalogue.folders():
                raise BadInputError("There are no photos yet. Collect some of a product first.")
            self._trainer.start(job)

    def discard(self) -> None:
        """Ends a collection that is under way, or else drops the new model."""
        with self._lock:
            if self._collector.product is not None:
                self._collector.finish(keep=False)
            else:
                self._trainer.stop()
                self._unfile(self._trainer.job)
                self._trainer.discard()

    def close(self) -> None:
        self._trainer.stop()

    def approve(self, confirm_faces: bool = False) -> None:
        with self._lock:
            status, job = self._trainer.status(), self._trainer.job
            if status["training"] != "done" or not job:
                raise BadInputError("There is no newly trained model. Train one first.")
            if (faces := status["new_faces"] + status["lost_faces"]) and not confirm_faces:
                names = ", ".join(dict.fromkeys(face["product"] for face in faces))
                raise BadInputError(
                    f"The faces of {names} have changed. Look at their pictures, on the page or in "
                    f"{self._trainer.folder}, and confirm them: `sorter teach approve --confirm-faces`."
                )
            self._use(job)
            self._trainer.discard()

    def face_picture(self, name: str) -> bytes:
        faces = (face for key in ("new_faces", "known_faces") for face in self._trainer.status().get(key, ()))
        if not any(face["picture"] == name for face in faces):
            raise BadInputError("The new model has no such picture.")
        return (self._trainer.folder / name).read_bytes()

    def _job(self, recipe: str | None, routes: dict[str, int | None]) -> Job:
        """The shipped model's products are only examples, until the line has sorted one of them."""
        self._collector.check_idle()
        contents, taught = self._service.ask(lambda station: station.lanes.contents()), self.catalogue.taught
        is_in_use = self._service.config.model or any(product in taught for _, product in contents)
        return Job(current=self._service.config.model, in_use=taught if is_in_use else [], recipe=recipe, routes=routes)

    def _on_end(self, job: Job) -> bool:
        """In the trainer's thread. Anything but the one new product of a group is left for the operator to look at."""
        assert job.result
        with suppress(SorterError, OSError):
            if job.result["training"] != "done":
                self._unfile(job)
            elif job.is_new and self._is_all_that_changes(job, job.result["new"]["products"]):
                self._use(job)
                return True
        return False

    def _is_all_that_changes(self, job: Job, tried: dict[str, dict[str, int]]) -> bool:
        now, card = self._service.snapshot.plan.recogniser.card, read_model(self._trainer.candidate).card
        return (
            set(card.products) == {*job.in_use, *job.routes}
            and not set(changed_between(now, card)) & set(job.in_use)
            and not any(each["wrong"] for each in tried.values())
            and all(2 * tried[name]["named"] > tried[name]["photos"] for name in job.routes)
        )

    def _unfile(self, job: Job | None) -> None:
        """A group that is not used goes back among the unknown cartons."""
        for folder in map(self.catalogue.folder_of, job.routes if job else ()):
            for record_id in job.records if job else ():
                (folder / f"reject-{record_id}.png").unlink(missing_ok=True)
            with suppress(OSError):  # it has other photos
                folder.rmdir()

    def _use(self, job: Job) -> None:
        assert job.result
        if job.current != self._service.config.model:
            raise BadInputError("The model in use has changed since this one was taught. Train again.")
        model = read_model(self._trainer.candidate)
        examples = {name: None for name in self.catalogue.taught if name not in job.in_use}  # the shipped model's
        routes = {name: lane for name, lane in job.routes.items() if name in model.card.products}
        self.versions.add(model, f"Taught {', '.join(job.result['changed']) or 'nothing new'}", examples | routes)

    def _file(self, record_ids: Sequence[int], product: str) -> None:
        photos, folder, moves = self._state.photos, self.catalogue.folder_for_photos(product), []
        for record_id in dict.fromkeys(record_ids):
            name = f"reject-{record_id}.png"
            if not (self._state.rejects / picture_name(record_id)).exists():
                raise BadInputError(f"Record {record_id} has no picture, or no longer.")
            if not (source := next(photos.glob(f"[!.]*/{name}"), None)):  # or it was filed wrongly before
                write_picture(source := photos / ".filing" / name, crop_of(self._state.rejects, record_id))
            moves += [(source, folder / name)] * (source != folder / name)
        with moving(self._state, moves):
            pass
