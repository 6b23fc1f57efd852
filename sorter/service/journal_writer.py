"""All of the service's writing to disk, behind bounded queues. A full or slow disk never delays a gate."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import cached_property, partial

from sorter.config.station import StationConfig
from sorter.errors import BadInputError, SorterError
from sorter.faults import Fault
from sorter.journal.blackbox import SUFFIX
from sorter.journal.capped_directory import CappedDirectory
from sorter.journal.pictures import encoded, picture_name
from sorter.journal.schema import FILE_NAME, DamagedJournalError, connect, is_damage, set_aside
from sorter.journal.state import State
from sorter.journal.totals import lane_contents
from sorter.journal.writer import Entry, FaultChange, Journal
from sorter.records import Evidence, Outcome

JOURNAL_S, ALIVE_S, RETRY_S = 0.05, 10.0, 1.0
MOST_ENTRIES, MOST_AT_ONCE, MOST_PICTURES = 100_000, 500, 32
IDS_SKIPPED = 1_000_000  # past the last reject of an earlier journal, and so past the cartons after it
RECORDS_SHARE, REJECTS_SHARE, BLACK_BOXES_SHARE = 0.5, 0.3, 0.2  # of journal.max_mb
FILE_FAULT_S = 30.0  # for which a picture that could not be saved stays a fault


class JournalWriter:
    def __init__(self, state: State, config: StationConfig, warnings: dict[Fault, str]) -> None:
        self.recorded: deque[tuple[int, Outcome]] = deque(maxlen=MOST_ENTRIES)  # for the caller's thread to report
        self._state, self._max_bytes, self._warnings = state, config.journal.max_mb * 1e6, warnings
        self._entries: deque[Entry] = deque()
        self._chores: deque[Callable[[], object]] = deque()
        self._has_entries, self._has_chores, self._is_closing = (threading.Event() for _ in range(3))
        self._file_failed = (-FILE_FAULT_S, "")
        self._journal: Journal | None = None
        self._lost = 0
        self.lane_contents: list[tuple[int, str]] = []
        try:
            self.lane_contents = self._opened().lane_contents()
        except (sqlite3.Error, DamagedJournalError) as error:  # the records never keep the station from starting
            with suppress(sqlite3.Error, BadInputError), closing(connect(state.folder)) as journal:
                self.lane_contents = lane_contents(journal)
            self._recover(error)

    def add(self, entry: Entry) -> None:
        """A backlog keeps its records, but not their pictures."""
        if isinstance(entry, Outcome) and (not entry.reason or len(self._entries) + len(self._chores) > MOST_PICTURES):
            entry = entry.without_picture()
        if len(self._entries) < MOST_ENTRIES:
            self._entries.append(entry)
            self._has_entries.set()
        else:
            self._lost += isinstance(entry, Outcome) and entry.is_final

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
        self._has_entries.set()

    def write_records(self) -> Iterator[None]:
        written_s, trouble, is_last = 0.0, "", False
        while not is_last or (self._entries and not trouble):
            if not (self._entries or trouble or self._is_closing.is_set()):
                self._has_entries.wait(RETRY_S)
            self._has_entries.clear()
            is_last = self._is_closing.wait(RETRY_S if trouble else JOURNAL_S)
            now_s = time.monotonic()
            if self._entries or trouble or is_last or now_s - written_s > ALIVE_S:
                try:
                    self._write(now_s)
                    written_s, trouble = now_s, ""
                except (sqlite3.Error, DamagedJournalError) as error:
                    trouble = f"{error}. Records wait in memory."
                    self._recover(error)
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
    def _rejects(self) -> CappedDirectory:
        return CappedDirectory(self._state.rejects, REJECTS_SHARE * self._max_bytes)

    @cached_property
    def _black_boxes(self) -> CappedDirectory:
        return CappedDirectory(self._state.black_boxes, BLACK_BOXES_SHARE * self._max_bytes)

    def _opened(self) -> Journal:
        if self._journal is None:
            is_new = not (self._state.folder / FILE_NAME).exists()
            self._journal = Journal(self._state.folder, RECORDS_SHARE * self._max_bytes)
            if is_new and (
                ids := [int(path.stem) for path in self._state.rejects.glob("*.jpg") if path.stem.isdecimal()]
            ):
                self._journal.number_from(max(ids) + IDS_SKIPPED)
        return self._journal

    def _recover(self, error: Exception) -> None:
        if is_damage(error):
            if self._journal:
                self._journal.close()
            self._journal = None
            with suppress(OSError):
                self._file_failed = (
                    time.monotonic(),
                    f"The journal was damaged, and is now {set_aside(self._state.folder)}.",
                )

    def _write(self, now_s: float) -> None:
        batch = [self._entries[index] for index in range(min(len(self._entries), MOST_AT_ONCE))]
        recorded = self._opened().write(batch, now_s, time.time() - time.monotonic())
        for _ in batch:
            self._entries.popleft()
        for record_id, outcome in recorded:
            if evidence := outcome.item.identification.evidence:
                self.later(partial(self._keep_picture, record_id, evidence))
            self.recorded.append((record_id, outcome.without_picture()))
        if self._lost and not self._entries:
            lost, self._lost = f"{self._lost} records were lost.", 0
            self._entries += [FaultChange(Fault.JOURNAL, detail, now_s) for detail in (lost, None)]
        self._opened().prune()

    def _keep_picture(self, record_id: int, evidence: Evidence) -> None:
        self._rejects.put(picture_name(record_id), encoded(evidence))
