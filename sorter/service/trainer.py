"""Trains a candidate model in a process of the lowest priority, and sets it beside the current one."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from sorter.errors import BadInputError, SorterError
from sorter.files import SHIPPED_MODEL, folder_name, photos_by_product, write_picture
from sorter.identify.model import read_model
from sorter.journal.pictures import crop_of
from sorter.journal.schema import connect
from sorter.journal.state import State
from sorter.journal.totals import last_rejects
from sorter.records import Reason

RECENT_REJECTS = 300


class Trainer:
    def __init__(self, state: State) -> None:
        self.candidate = state.models / "candidate.model"
        self._state = state
        self._status: dict[str, Any] = {"training": None}
        self._process: subprocess.Popen[str] | None = None
        self._thread: threading.Thread | None = None
        self._is_discarded = False

    def status(self) -> dict[str, Any]:
        return self._status

    def start(self, current: Path | None, in_use: Sequence[str], recipe: str | None) -> None:
        if self._status["training"] == "running":
            raise SorterError("A model is being trained already. Wait for it, or discard it.")
        if not self._state.photos.is_dir():
            raise BadInputError("There are no photos yet. Collect some of a product first.")
        photographed = photos_by_product(self._state.photos) if in_use else {}
        lacking = [product for product in in_use if product not in photographed]
        if lacking and current:
            raise BadInputError(
                f"The new model would forget {', '.join(lacking)}. Put their teaching photos in {self._state.photos}, "
                "one folder for each. To drop a product on purpose, use `sorter train`."
            )
        self._status, self._is_discarded = {"training": "running", "progress": 0}, False
        self._thread = threading.Thread(target=self._work, args=(current, in_use, recipe), name="trainer", daemon=True)
        self._thread.start()

    def discard(self) -> None:
        self._is_discarded = True
        while self._thread and self._thread.is_alive():
            if self._process:
                self._process.terminate()
            self._thread.join(0.2)
        self._status = {"training": None}
        self.candidate.unlink(missing_ok=True)

    def _work(self, current: Path | None, in_use: Sequence[str], recipe: str | None) -> None:
        try:
            with TemporaryDirectory(prefix="sorter-") as scratch:
                if in_use and not current:
                    self._add_drawn_photos(Path(scratch, "drawn"), in_use)
                options: list[object] = ["--from", current] if current and read_model(current).card.can_refuse else []
                options = [f"--recipe={recipe}"] if recipe else options
                options += ["--refuse", refuse] if (refuse := self._state.folder / "refuse").is_dir() else []
                options += ["--json", "--json-progress"]
                [trained] = self._sorter("train", self._state.photos, "-o", self.candidate, *options)
                unknown_items = self._recent_unknown_items(Path(scratch, "strangers"))
                models = {"current": current or SHIPPED_MODEL, "new": self.candidate}
                trials = {name: self._tried(model, unknown_items) for name, model in models.items()}
            facts = {key: trained[key] for key in ("held_out", "held_out_named")}
            self._status = {"training": "done", "advice": [each["text"] for each in trained["advice"]]} | facts | trials
        except (SorterError, OSError, ValueError, sqlite3.Error) as error:
            self._status = {"training": "failed", "error": str(error)}

    def _add_drawn_photos(self, folder: Path, products: Sequence[str]) -> None:
        """A line that sorts with the shipped model is a simulated one, and its cartons can be drawn."""
        self._sorter("photos", folder, "--count", 20)
        for product in products:
            if not (own := self._state.photos / folder_name(product)).exists():
                shutil.copytree(folder / "teach" / product, own)

    def _recent_unknown_items(self, folder: Path) -> Path | None:
        filed = {path.stem for path in self._state.photos.glob("*/reject-*.png")}
        with closing(connect(self._state.folder)) as journal:
            rows = last_rejects(journal, RECENT_REJECTS)
        for row in rows:
            with suppress(BadInputError):  # its picture is gone
                if row["reason"] == Reason.UNKNOWN and f"reject-{row['id']}" not in filed:
                    write_picture(folder / f"{row['id']}.png", crop_of(self._state.rejects, row["id"]))
        return folder if folder.is_dir() else None

    def _tried(self, model: Path, unknown_items: Path | None) -> dict[str, Any]:
        product_of = {
            str(path): name for name, paths in photos_by_product(self._state.photos).items() for path in paths
        }
        products: dict[str, Counter[str]] = {name: Counter(photos=0, named=0, wrong=0) for name in product_of.values()}
        passed = Counter(photos=0, named=0)
        for line in self._sorter("classify", model, self._state.photos, *filter(None, [unknown_items]), "--json"):
            if (own := product_of.get(line["image"])) is None:
                passed.update(photos=1, named=int(line["product"] is not None))
            else:
                products[own].update(
                    photos=1, named=int(line["product"] == own), wrong=int(line["product"] not in (None, own))
                )
        return {"products": products, "strangers": passed}

    def _sorter(self, *arguments: object) -> list[Any]:
        if self._is_discarded:
            raise SorterError("It was discarded.")
        command, results = [sys.executable, "-m", "sorter", *map(str, arguments)], []
        # Threads that spin while they wait would take the cores' shared parts from the station.
        environment = {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"} | {
            "GOMP_SPINCOUNT": "1000"
        }
        with TemporaryFile("w+", encoding="utf-8") as errors:
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, encoding="utf-8", env=environment
            ) as process:
                self._process = process
                with suppress(OSError):  # it may have ended already
                    os.setpriority(os.PRIO_PROCESS, process.pid, 19)
                    os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
                    Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")  # short of memory, it goes first
                for line in process.stdout or ():
                    if "--json" in arguments and line.endswith("\n"):  # a killed process may leave half a line
                        if "progress" in (record := json.loads(line)):
                            self._status = self._status | {"progress": record["progress"]}
                        else:
                            results.append(record)
            if process.returncode:
                errors.seek(0)
                cause = errors.read().rpartition("Error: ")[2].strip()
                raise SorterError(cause or "Training was killed. Check the machine's free memory.")
            return results
