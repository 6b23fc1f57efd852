"""Teaches a candidate model, and sets it beside the current one. Both the job and its result outlast a restart."""

import shutil
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from sorter.errors import BadInputError, SorterError
from sorter.files import SHIPPED_MODEL, photos_by_product, pictures_in, replacing, write_picture
from sorter.identify.model import Model, read_model
from sorter.journal.pictures import unknown_crops
from sorter.journal.state import State
from sorter.records import Reason
from sorter.service.helper import Helper

MOST_TRIED_OF_EACH, MOST_TRIED_UNCHANGED, MOST_STRANGERS = 30, 150, 40


class Job(BaseModel):
    version: Literal[1] = 1
    current: Path | None  # the model that is in use
    in_use: list[str]  # its products that the line sorts
    recipe: str | None = None
    routes: dict[str, int | None] = {}  # for a product that is taught from a group
    records: list[int] = []  # of that group
    is_new: bool = False  # it had no photos and was not known, so it may need no approval
    result: dict[str, Any] | None = None


class Trainer:
    def __init__(self, state: State, use: Callable[[Job], bool] = lambda _: False) -> None:
        """`use` is offered each job that has ended, and says whether it has put its model to use."""
        self._state, self._use = state, use
        self.folder = state.models / "candidate"
        self.candidate, self._file = self.folder / "candidate.model", self.folder / "job.json"
        self.job: Job | None = None
        self._status: dict[str, Any] = {"training": None}
        self._helper, self._thread = Helper(), threading.Thread()

    def status(self) -> dict[str, Any]:
        return self._status

    def resume(self, current: Path | None) -> None:
        """At the start. A job for another model than the current one was approved, or has been overtaken."""
        with suppress(OSError, ValueError):
            job = Job.model_validate_json(self._file.read_bytes())
            if job.current == current and job.result:
                self.job, self._status = job, job.result
            elif job.current == current:
                self._begin(job)

    def start(self, job: Job) -> None:
        self.check(job)
        self._begin(job)

    def check(self, job: Job) -> None:
        if self._status["training"] == "running":
            raise SorterError("A model is being trained already. Wait for it, or discard it.")
        photos = self._photographed()
        lacking = [product for product in job.in_use if product not in photos]
        if lacking and job.current and not self._is_carried_on(job):
            raise BadInputError(
                f"The new model would forget {', '.join(lacking)}. Put their teaching photos in {self._state.photos}, "
                "one folder for each. To drop a product on purpose, use `sorter product remove`."
            )

    def stop(self) -> None:
        while self._thread.is_alive() and self._thread is not threading.current_thread():
            self._helper.stop()
            self._thread.join(0.2)

    def discard(self) -> None:
        self.stop()
        self.job, self._status = None, {"training": None}
        self._file.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _photographed(self) -> dict[str, list[Path]]:
        has_photos = self._state.photos.is_dir() and pictures_in(self._state.photos)
        return photos_by_product(self._state.photos) if has_photos else {}

    def _is_carried_on(self, job: Job) -> bool:
        return not job.recipe and read_model(job.current or SHIPPED_MODEL).card.is_quick

    def _begin(self, job: Job) -> None:
        self.discard()
        self._write(job)
        self.job, self._status, self._helper = job, {"training": "running", "progress": 0}, Helper()
        self._thread = threading.Thread(target=self._work, args=(job,), name="trainer", daemon=True)
        self._thread.start()

    def _write(self, job: Job) -> None:
        with replacing(self._file) as scratch:
            scratch.write_text(job.model_dump_json(), encoding="utf-8")

    def _work(self, job: Job) -> None:
        try:
            job.result = self._taught(job)
        except (SorterError, OSError, ValueError, sqlite3.Error) as error:
            if self._helper.is_stopped:
                return
            job.result = {"training": "failed", "error": str(error)}
        with suppress(OSError):  # then it is only taught again after a restart
            self._write(job)
        if not self._helper.is_stopped and self._use(job):
            self.discard()
        else:
            self._status = job.result

    def _taught(self, job: Job) -> dict[str, Any]:
        if not (photos := self._photographed()):
            raise BadInputError("There are no photos yet. Collect some of a product first.")
        current, options = job.current or SHIPPED_MODEL, [f"--recipe={job.recipe}"] * bool(job.recipe)
        if self._is_carried_on(job) and (job.current or job.in_use):
            options += [f"--from={current}", *(f"--keep={name}" for name in job.in_use if name not in photos)]
        if (refuse := self._state.folder / "refuse").is_dir():
            options.append(f"--refuse={refuse}")
        command = "train", self._state.photos, "-o", self.candidate, *options, "--json-progress"
        [trained] = self._helper.run(*command, on_progress=lambda share: self._status.update(progress=share))
        tried, strangers = _sample(photos, trained["changed"]), self._recent_strangers()
        # Each model is also shown the faces that the other has of a product that both know.
        both = [name for name in trained["changed"] if name in job.in_use]
        faces = {path: self._faces_of(read_model(path), both, path == current) for path in (current, self.candidate)}
        result: dict[str, Any] = {"training": "done", "advice": [each["text"] for each in trained["advice"]]}
        result |= {key: trained[key] for key in ("held_out", "held_out_named", "changed", "least_print_share")}
        trials = (("current", current, self.candidate, "new_faces"), ("new", self.candidate, current, "lost_faces"))
        for key, model, other, unknown_faces in trials:
            lines = self._helper.run("classify", model, *tried, *strangers, *faces[other])
            answers = {Path(line["image"]): line for line in lines}
            result[key] = _counts(tried, strangers, answers)
            result[unknown_faces] = [
                {"product": name, "picture": path.name}
                for path, name in faces[other].items()
                if answers[path]["product"] != name and answers[path]["reason"] != Reason.WRONG_SIZE
            ]
        known = [{"product": name, "picture": path.name} for path, name in faces[current].items()]
        return result | {"known_faces": known}

    def _recent_strangers(self) -> list[Path]:
        paths = []
        for record_id, crop_bgr in unknown_crops(self._state, MOST_STRANGERS):
            paths.append(self.folder / f"stranger-{record_id}.bmp")
            write_picture(paths[-1], crop_bgr)
        return paths

    def _faces_of(self, model: Model, products: Sequence[str], is_current: bool) -> dict[Path, str]:
        faces, start = dict[Path, str](), f"{'current' if is_current else 'new'}-{time.time_ns():x}"
        for name in products:
            for face_bgr in model.faces_of(name):
                faces[path := self.folder / f"{start}-{len(faces) + 1}.jpg"] = name
                write_picture(path, face_bgr)
        return faces


def _sample(photos: Mapping[str, Sequence[Path]], changed: Sequence[str]) -> dict[Path, str]:
    """Some photos of each product, with its name. Those that were left as they were need few."""
    few = min(MOST_TRIED_OF_EACH, max(1, MOST_TRIED_UNCHANGED // len(photos)))
    many = max(few, min(MOST_TRIED_OF_EACH, 10 * MOST_TRIED_UNCHANGED // max(1, len(changed))))
    return {path: name for name, paths in photos.items() for path in paths[-(many if name in changed else few) :]}


def _counts(tried: Mapping[Path, str], strangers: Sequence[Path], answers: Mapping[Path, Any]) -> dict[str, Any]:
    products = {name: Counter(photos=0, named=0, wrong=0) for name in tried.values()}
    for path, own in tried.items():
        named = answers[path]["product"]
        products[own].update(photos=1, named=int(named == own), wrong=int(named not in (None, own)))
    passed = sum(answers[path]["product"] is not None for path in strangers)
    return {"products": products, "strangers": {"photos": len(strangers), "named": passed}}
