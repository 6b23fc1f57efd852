"""All of the service's writing to disk, behind bounded queues. A full or slow disk never delays a gate."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import cached_property, partial

from sorter.config.station import StationConfig
from sorter.errors import SorterError
from sorter.faults import Fault
from sorter.journal.blackbox import SUFFIX
from sorter.journal.capped_directory import CappedDirectory
from sorter.journal.keeper import Keeper
from sorter.journal.pictures import encoded, picture_name
from sorter.journal.state import State
from sorter.journal.writer import Entry, FaultChange, Record
from sorter.records import Evidence, Outcome, Recall

JOURNAL_S, ALIVE_S, RETRY_S = 0.05, 10.0, 1.0
MOST_ENTRIES, MOST_AT_ONCE, MOST_PICTURES = 100_000, 500, 32
RECORDS_SHARE, REJECTS_SHARE, BLACK_BOXES_SHARE = 0.5, 0.3, 0.2  # of journal.max_mb
MISHAP_S = 30.0  # for which a lost picture, record or journal stays a fault


class JournalWriter:
    def __init__(self, state: State, config: StationConfig, warnings: dict[Fault, str]) -> None:
        self.recorded: deque[tuple[int, Record]] = deque(maxlen=MOST_ENTRIES)  # for the caller's thread to report
        self.recalled: deque[tuple[int, tuple[int, ...]]] = deque(maxlen=MOST_ENTRIES)  # the same: ids and lanes
        self._state, self._max_bytes, self._warnings = state, config.journal.max_mb * 1e6, warnings
        self.keeper = Keeper(state, config, RECORDS_SHARE * self._max_bytes)
        self._entries: deque[Entry] = deque()
        self._chores: deque[Callable[[], object]] = deque()
        self._has_entries, self._has_chores, self._is_closing = (threading.Event() for _ in range(3))
        self._mishap = (-MISHAP_S, "")
        self._trouble = ""  # why the records wait
        self._added = self._dropped = 0  # records, counted by the core's thread
        self._written = self._told_lost = 0  # and by the journal's

    def add(self, entry: Entry) -> None:
        """A backlog keeps its records, but not their pictures."""
        self.keeper.note(entry)
        if isinstance(entry, Outcome):
            is_behind = len(self._entries) + len(self._chores) > MOST_PICTURES
            entry = entry if entry.reason and entry.is_final and not is_behind else entry.without_picture()
        if len(self._entries) < MOST_ENTRIES:
            self._added += _is_record(entry)
            self._entries.append(entry)
            self._has_entries.set()
        else:
            self._dropped += _is_record(entry)

    def check_all_written(self) -> None:
        """For when the station has stopped."""
        if lost := self._added - self._written + self._dropped:
            raise SorterError(
                f"{lost} records were lost, because the journal could not be written. "
                f"{self._trouble or 'Its disk was full or too slow.'} Check {self._state.folder} and its disk."
            )

    def later(self, chore: Callable[[], object]) -> Future[object]:
        """For slow work on files, which must not hold up the records."""
        future: Future[object] = Future()

        def run() -> None:
            try:
                self.keeper.folder.check_in_place()
                future.set_result(chore())
            except Exception as error:  # noqa: BLE001 - no picture is worth the end of the service
                self._mishap = (time.monotonic(), str(error))
                future.set_exception(error)

        self._chores.append(run)
        self._has_chores.set()
        return future

    def keep_black_box(self, cause: str, packed: Callable[[], bytes]) -> Future[object]:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{cause}{SUFFIX}"
        return self.later(lambda: self._black_boxes.put(name, packed()))

    def close(self) -> None:
        self._is_closing.set()
        self._has_entries.set()

    def write_records(self) -> Iterator[None]:
        written_s, is_last = -ALIVE_S, False
        while not is_last or (self._entries and not self._trouble):
            if not (self._entries or self._trouble or self._is_closing.is_set() or written_s < 0):
                self._has_entries.wait(RETRY_S)
            self._has_entries.clear()
            is_last = self._is_closing.wait(RETRY_S if self._trouble else JOURNAL_S)
            now_s = time.monotonic()
            try:
                is_due = self._entries or self._trouble or is_last or now_s - written_s > ALIVE_S
                if is_due or not self.keeper.is_in_place():
                    self._write(now_s)
                    written_s, self._trouble = now_s, ""
            except (sqlite3.Error, OSError, SorterError) as error:
                self._trouble = f"{str(error).rstrip('.')}."
                self.keeper.recover(error)
            waiting = self._added - self._written if self._trouble else 0
            self.keeper.note_unwritten(waiting + self._lost() - self._told_lost)
            self._warn(now_s)
            yield
        self.keeper.close()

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

    def _lost(self) -> int:
        return self.keeper.lost_earlier + self._dropped

    def _warn(self, now_s: float) -> None:
        try:
            self.keeper.folder.check_in_place()
            warning = self._mishap[1] if now_s - self._mishap[0] < MISHAP_S else ""
        except SorterError as error:
            warning = str(error)
        if warning := f"{self._trouble} Records wait in memory." if self._trouble else warning:
            self._warnings[Fault.JOURNAL] = warning
        else:
            self._warnings.pop(Fault.JOURNAL, None)

    def _write(self, now_s: float) -> None:
        keeper, lost = self.keeper, self._lost()
        batch = [self._entries[index] for index in range(min(len(self._entries), MOST_AT_ONCE))]
        recorded = keeper.write(batch, now_s, time.time() - time.monotonic())
        for _ in batch:
            self._written += _is_record(self._entries.popleft())
        for record_id, record in recorded:
            if evidence := record.item.identification.evidence:
                self.later(partial(self._keep_picture, record_id, evidence))
            self.recorded.append((record_id, record.without_picture()))
        self.recalled += keeper.take_recalled()
        news = [keeper.news, f"{lost - self._told_lost} records were lost." * (lost > self._told_lost)]
        if told := " ".join(filter(None, news)):
            if Fault.JOURNAL in self._warnings or self._is_closing.is_set():  # the core would not pass it on
                keeper.write([FaultChange(Fault.JOURNAL, told, now_s)], now_s, time.time() - time.monotonic())
            self._mishap, self._told_lost, keeper.news = (now_s, told), lost, ""
        keeper.prune()

    def _keep_picture(self, record_id: int, evidence: Evidence) -> None:
        self._rejects.put(picture_name(record_id), encoded(evidence))


def _is_record(entry: Entry) -> bool:
    return isinstance(entry, Recall) or (isinstance(entry, Outcome) and entry.is_final)
