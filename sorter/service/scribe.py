"""All of the service's writing to disk, behind bounded queues. A full or slow disk never delays a gate."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import cached_property, partial

import cv2
import numpy as np

from sorter.config.station import StationConfig
from sorter.errors import SorterError
from sorter.faults import Fault
from sorter.journal.blackbox import SUFFIX
from sorter.journal.shelf import Shelf
from sorter.journal.state import State
from sorter.journal.writer import Entry, Journal
from sorter.records import Evidence, Outcome
from sorter.vision.evidence import draw_evidence

JOURNAL_S, ALIVE_S, RETRY_S = 0.05, 10.0, 1.0
MOST_ENTRIES, MOST_PICTURES = 100_000, 32
RECORDS_SHARE, REJECTS_SHARE, BLACK_BOXES_SHARE = 0.5, 0.3, 0.2  # of journal.max_mb
FILE_FAULT_S = 30.0  # for which a picture that could not be saved stays a fault


class Scribe:
    def __init__(self, state: State, config: StationConfig, warnings: dict[Fault, str]) -> None:
        self.recorded: deque[tuple[int, Outcome]] = deque(maxlen=MOST_ENTRIES)  # for the caller's thread to report
        self._state, self._max_bytes, self._warnings = state, config.journal.max_mb * 1e6, warnings
        self._entries: deque[Entry] = deque(maxlen=MOST_ENTRIES)
        self._chores: deque[Callable[[], object]] = deque()
        self._has_chores, self._is_closing = threading.Event(), threading.Event()
        self._file_failed = (-FILE_FAULT_S, "")
        self._journal: Journal | None = None
        try:
            self.lane_contents = self._opened().lane_contents()
        except sqlite3.OperationalError:
            self.lane_contents = []  # a full disk does not keep the station from starting

    def add(self, entry: Entry) -> None:
        """A backlog keeps its records, but not their pictures."""
        if isinstance(entry, Outcome) and (not entry.reason or len(self._entries) + len(self._chores) > MOST_PICTURES):
            entry = entry.without_picture()
        self._entries.append(entry)

    def later(self, chore: Callable[[], object]) -> "Future[object]":
        """For slow work on files, which must not hold up the records."""
        future: Future[object] = Future()

        def run() -> None:
            try:
                future.set_result(chore())
            except (OSError, SorterError) as error:
                self._file_failed = (time.monotonic(), str(error))
                future.set_exception(error)

        self._chores.append(run)
        self._has_chores.set()
        return future

    def keep_black_box(self, cause: str, packed: Callable[[], bytes]) -> "Future[object]":
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{cause}{SUFFIX}"
        return self.later(lambda: self._black_boxes.put(name, packed()))

    def close(self) -> None:
        self._is_closing.set()

    def write_records(self) -> Iterator[None]:
        written_s, is_last = 0.0, False
        batch: deque[Entry] = deque(maxlen=MOST_ENTRIES)
        while not is_last:
            is_last = self._is_closing.wait(RETRY_S if batch else JOURNAL_S)
            while self._entries:
                batch.append(self._entries.popleft())
            now_s, trouble = time.monotonic(), ""
            if batch or now_s - written_s > ALIVE_S or is_last:
                try:
                    self._write(batch, now_s)
                    written_s = now_s
                except sqlite3.Error as error:
                    batch = deque((e.without_picture() if isinstance(e, Outcome) else e for e in batch), MOST_ENTRIES)
                    trouble = f"{error}. Records wait in memory."
                    self._is_closing.wait(0 if batch else RETRY_S)
            if trouble := trouble or (self._file_failed[1] if now_s - self._file_failed[0] < FILE_FAULT_S else ""):
                self._warnings[Fault.JOURNAL] = trouble
            else:
                self._warnings.pop(Fault.JOURNAL, None)
            yield
        if self._journal:
            self._journal.close()

    def do_chores(self) -> Iterator[None]:
        self.later(lambda: (self._rejects, self._black_boxes))  # what earlier runs left may be over the cap already
        while True:
            self._has_chores.wait(1)
            self._has_chores.clear()
            while self._chores:
                self._chores.popleft()()
                yield
            yield

    @cached_property
    def _rejects(self) -> Shelf:
        return Shelf(self._state.rejects, REJECTS_SHARE * self._max_bytes)

    @cached_property
    def _black_boxes(self) -> Shelf:
        return Shelf(self._state.black_boxes, BLACK_BOXES_SHARE * self._max_bytes)

    def _opened(self) -> Journal:
        self._journal = self._journal or Journal(self._state.folder, RECORDS_SHARE * self._max_bytes)
        return self._journal

    def _write(self, batch: deque[Entry], now_s: float) -> None:
        recorded = self._opened().write(batch, now_s, time.time() - time.monotonic())
        batch.clear()
        for record_id, outcome in recorded:
            if evidence := outcome.sighting.verdict.evidence:
                self.later(partial(self._keep_picture, record_id, evidence))
            self.recorded.append((record_id, outcome.without_picture()))
        self._opened().prune()

    def _keep_picture(self, record_id: int, evidence: Evidence) -> None:
        """The crop as it was, to teach from, and beside it the same with its differences marked."""
        halves = [draw_evidence(evidence._replace(differences=[])), draw_evidence(evidence)]
        self._rejects.put(f"{record_id}.jpg", cv2.imencode(".jpg", np.hstack(halves))[1].tobytes())
