"""Keeps a journal in the station's folder. If it is lost, a new one takes over all that is still known."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from sorter.config.station import StationConfig
from sorter.errors import BadInputError, SorterError
from sorter.journal.folder import Folder
from sorter.journal.salvage import Salvage, salvaged
from sorter.journal.schema import FILE_NAME, DamagedJournalError, connect, is_damage, set_aside
from sorter.journal.state import State
from sorter.journal.totals import is_new, lane_contents
from sorter.journal.writer import Entry, Journal, LaneCleared, Record
from sorter.records import Drift, Outcome
from sorter.routing.lanes import UNKNOWN_CONTENTS

IDS_SKIPPED = 1_000_000  # past the last id that is known of an earlier journal, and so past the cartons after it
FIRST_ID_FILE = "journal-start"  # it also shows that a station has run here
UNWRITTEN = re.compile(r"unwritten-(\d+)((?:-lane\d+)*)")


class Keeper:
    """Once it is made, `note` is for the core's thread, `connect` for any, and the rest for the journal's."""

    def __init__(self, state: State, config: StationConfig, max_bytes: float) -> None:
        self.folder = Folder(state.folder)
        self.file_ids: tuple[str | None, ...] = ()  # of the journal in use, and of its write-ahead log
        self.damaged_ids: tuple[str | None, ...] | None = None  # set by a reader that has met damage
        self.news = ""  # of a loss, for the caller to take
        self.lost_earlier = 0  # records that the last run could not write
        self.drifts: list[Drift] = []
        self._state, self._max_bytes, self._has_broker = state, max_bytes, config.mqtt is not None
        self._gates_linger = bool(config.linger_ms)
        self._journal: Journal | None = None
        self._salvage: Salvage = []
        self._has_written, self._last_id = False, 0
        self._notes = [path for path in state.folder.iterdir() if UNWRITTEN.fullmatch(path.name)]
        self.lane_contents = self._written_contents = self._contents_at_start(gate.lane for gate in config.gates)
        for note in filter(None, (UNWRITTEN.fullmatch(path.name) for path in self._notes)):
            self.lost_earlier += int(note[1])
            self.lane_contents |= {(int(lane), UNKNOWN_CONTENTS) for lane in note[2].split("-lane")[1:]}
        try:
            self.drifts = self._opened().drifts()
        except (sqlite3.Error, DamagedJournalError) as error:  # the records never keep the station from starting
            self.recover(error)

    def note(self, entry: Entry) -> None:
        """Follows the lanes' contents, so that they are known here even if the entry is never written."""
        if isinstance(entry, LaneCleared):
            self.lane_contents -= {(entry.lane, product) for product in entry.products}
            self.lane_contents |= {(entry.lane, entry.renamed_to)} if entry.renamed_to else set()
        elif isinstance(entry, Outcome) and entry.bound_for and not entry.is_final:
            self.lane_contents |= {(entry.bound_for, entry.item.identification.product or UNKNOWN_CONTENTS)}

    def connect(self) -> sqlite3.Connection:
        self.folder.check_in_place()
        if not self.is_in_place():
            raise SorterError("There is no journal at the moment.")
        return connect(self.folder.path)

    def is_in_place(self) -> bool:
        """SQLite would go on writing to a file that was deleted or emptied, and say nothing."""
        return self.damaged_ids != self.file_ids == self._ids_now() and not self.folder.is_empty(FILE_NAME)

    def write(self, entries: Sequence[Entry], now_s: float, to_wall_s: float) -> list[tuple[int, Record]]:
        if self._journal and not self.is_in_place():
            self._give_up("damaged" if self.file_ids == self._ids_now() else "removed or replaced")
        journal, contents = self._opened(), self.lane_contents
        if contents != self._written_contents:
            journal.keep_lane_contents(contents)
            self._written_contents = contents
        recorded = journal.write(entries, now_s, to_wall_s)
        self._has_written, self._last_id = True, recorded[-1][0] if recorded else self._last_id
        return recorded

    def take_recalled(self) -> list[tuple[int, tuple[int, ...]]]:
        return self._journal.take_recalled() if self._journal else []

    def prune(self) -> None:
        if (unpublished := self._opened().prune()) and self._has_broker:
            self.news = f"The cap removed {unpublished} records before the broker had taken them."

    def recover(self, error: Exception) -> None:
        if is_damage(error):
            with suppress(OSError, SorterError):
                self._give_up("damaged")

    def note_unwritten(self, records: int) -> None:
        """Tells the next run what this one has not written. A full disk can usually still take an empty file's name."""
        lanes = sorted({lane for lane, _ in self.lane_contents - self._written_contents})
        name = f"unwritten-{records}" + "".join(f"-lane{lane}" for lane in lanes)
        notes = [self.folder.path / name] if records or lanes else []
        with suppress(OSError, SorterError):
            if notes != self._notes:
                self.folder.check_in_place()
                for path in notes:
                    path.touch()
                for path in set(self._notes) - set(notes):
                    path.unlink(missing_ok=True)
                self._notes = notes

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _contents_at_start(self, lanes: Iterable[int]) -> frozenset[tuple[int, str]]:
        state, unknown = self._state, frozenset((lane, UNKNOWN_CONTENTS) for lane in lanes)
        if self.folder.is_empty(FILE_NAME):
            self._give_up("empty")
        elif self.folder.file_id(FILE_NAME):
            try:
                with closing(connect(state.folder)) as journal:
                    if not is_new(journal):
                        return frozenset(lane_contents(journal))
            except sqlite3.Error, BadInputError:  # opening it to write will tell the cause
                return unknown
        # Release 0.1.0 left no file of the first kind.
        signs = (FIRST_ID_FILE, state.rejects.name, state.black_boxes.name, "landmarks.npz", "damaged-*.sqlite*")
        if not any(any(state.folder.glob(sign)) for sign in signs):
            return frozenset()
        if not self.news:
            self._give_up("missing")
        return unknown

    def _ids_now(self) -> tuple[str | None, ...]:
        return tuple(map(self.folder.file_id, (FILE_NAME, f"{FILE_NAME}-wal")))

    def _opened(self) -> Journal:
        if self._journal is None:
            self.folder.check_in_place()
            journal, contents = Journal(self.folder.path, self._max_bytes, self._gates_linger), self.lane_contents
            try:
                if is_new(journal.database):
                    journal.begin(self._first_id(), contents, self._salvage)
                    if not self._has_written:  # what was salvaged is the last run's
                        journal.settle()
                journal.keep_lane_contents(contents)
                if self._has_broker:
                    journal.start_publishing()
            except sqlite3.Error:
                journal.close()
                raise
            self._journal, self._salvage, self._written_contents = journal, [], contents
            self.file_ids = self._ids_now()
            with suppress(OSError):
                (self.folder.path / FIRST_ID_FILE).touch()
        return self._journal

    def _first_id(self) -> int:
        """Subscribers and pictures know a record by its id, so a new journal uses none of an earlier one's."""
        path, names = self.folder.path / FIRST_ID_FILE, [each.stem for each in self._state.rejects.glob("*.jpg")]
        with suppress(OSError, ValueError):
            names.append(path.read_text().strip() or "0")
        ids = [int(name) for name in names if name.isdecimal() and len(name) < 18]
        if not (ids or self._last_id):
            return 1
        first_id = max([self._last_id, *ids]) + IDS_SKIPPED + 1
        with suppress(OSError):
            path.write_text(f"{first_id}\n")
        return first_id

    def _give_up(self, cause: str) -> None:
        self.folder.check_in_place()
        journal = self._journal
        if journal:
            self._salvage = salvaged(journal.database)
            if self.file_ids != self._ids_now():  # wherever it went, it gets the records that are still in its log
                with suppress(sqlite3.Error):
                    journal.database.execute("PRAGMA wal_checkpoint")
        elif not self._salvage:
            with suppress(sqlite3.Error, BadInputError), closing(connect(self.folder.path)) as database:
                self._salvage = salvaged(database)
        name = set_aside(self.folder.path)
        self.close()  # only now, or SQLite would still write to it
        self._journal, self.file_ids, self._written_contents = None, (), frozenset()
        self.news = f"The journal was {cause}, so a new one was started." + f" The old one is now {name}." * bool(name)
