"""Writes the journal. Each call is one transaction, so a crash leaves all of it or none."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from sorter.faults import Fault
from sorter.journal.salvage import PUBLISHED, Salvage
from sorter.journal.schema import CARTON_COLUMNS, QUARTER_S, connect
from sorter.journal.totals import lane_contents, lanes_in, last_drifts
from sorter.records import Drift, Outcome, Proof, Recall

PRUNED_AT_ONCE = 2000
WAL_SHARE = 0.1  # of the cap
SAME_TIME_S = 0.01  # records have rounded times, and the two clocks are read anew for each write
RECALLABLE = 4000
# How far a recall reaches into earlier runs: to the last reject that the end eye saw, or else a beltful of records.
SINCE_THE_LAST_ARRIVAL = """
    SELECT coalesce(max(CASE WHEN verified AND lane IS NULL THEN time_s END), min(time_s), 9e99)
    FROM (SELECT time_s, verified NOT NULL AS verified, lane FROM cartons ORDER BY id DESC LIMIT 250)"""


class FaultChange(NamedTuple):
    fault: Fault
    detail: str | None  # None as it ends
    time_s: float


class LaneCleared(NamedTuple):
    lane: int
    products: set[str]
    renamed_to: str | None = None  # then they are still there, under this name


@dataclass(frozen=True, slots=True)
class Record(Outcome):
    """A final outcome as it was written. A recall may have come while it was on its way."""

    check_lanes: tuple[int, ...] = ()


Entry = Outcome | FaultChange | LaneCleared | Recall | Drift


class Journal:
    def __init__(self, folder: Path, max_bytes: float, gates_linger: bool = False) -> None:
        self._gates_linger = gates_linger
        self.database = database = connect(folder, may_write=True)
        page_bytes = database.execute("PRAGMA page_size").fetchone()[0]
        self._most_pages = (1 - WAL_SHARE) * max_bytes / page_bytes
        database.execute(f"PRAGMA wal_autocheckpoint = {int(min(1000, 1 + WAL_SHARE * max_bytes / page_bytes / 2))}")
        self._open_faults: dict[Fault, int | None] = {}
        self._recalled: list[tuple[int, tuple[int, ...]]] = []
        self._times_s: deque[tuple[float, float]] = deque(maxlen=RECALLABLE)  # of the last rows: ours, and as written
        self.settle()

    def settle(self) -> None:
        """Closes what the last run left open. A gate that it left out may have taken the cartons behind its own."""
        with self.database as database:
            open_strokes = "SELECT time_s, bound_for FROM underway WHERE bound_for NOT NULL AND ?"
            for time_s, lane in database.execute(open_strokes, [self._gates_linger]).fetchall():
                self._put_in_doubt([time_s + SAME_TIME_S, math.inf], (lane,))
            columns = f"{CARTON_COLUMNS}, check_lanes"
            database.execute(f"INSERT INTO cartons ({columns}) SELECT {columns} FROM underway ORDER BY item")
            database.execute("DELETE FROM underway")
            last_alive = "ifnull((SELECT value FROM notes WHERE key = 'alive_s'), 0)"
            database.execute(f"UPDATE faults SET end_s = max(start_s, {last_alive}) WHERE end_s IS NULL")
        self._open_faults = {}

    def begin(self, first_id: int, contents: Iterable[tuple[int, str]], salvage: Salvage) -> None:
        """Gives a new journal all that it takes over from a lost one, or nothing."""
        with self.database as database:
            database.execute("DELETE FROM sqlite_sequence")
            database.execute("INSERT INTO sqlite_sequence VALUES ('cartons', ?1), ('faults', ?1)", [first_id - 1])
            database.executemany("REPLACE INTO lane_contents VALUES (?, ?)", contents)
            for table, row in salvage:
                insert = f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
                database.execute(insert, list(row.values()))
            database.execute("REPLACE INTO notes VALUES ('alive_s', 0)")
        self._open_faults = dict(database.execute("SELECT fault, id FROM faults WHERE end_s IS NULL").fetchall())

    def start_publishing(self) -> None:
        """What was recorded before a station first had a broker is not sent."""
        with self.database as database:
            mark = "INSERT OR IGNORE INTO notes SELECT 'published', ifnull(max(id), 0) FROM cartons"
            if database.execute(mark).rowcount:
                database.execute("UPDATE faults SET published = 2 WHERE end_s NOT NULL")
                database.execute("DELETE FROM recalls")

    def keep_lane_contents(self, contents: Iterable[tuple[int, str]]) -> None:
        with self.database as database:
            database.execute("DELETE FROM lane_contents")
            database.executemany("INSERT INTO lane_contents VALUES (?, ?)", contents)

    def take_recalled(self) -> list[tuple[int, tuple[int, ...]]]:
        """The ids of the records that the last write has put in doubt, each with the lanes to search."""
        recalled, self._recalled = self._recalled, []
        return recalled

    def lane_contents(self) -> list[tuple[int, str]]:
        return lane_contents(self.database)

    def drifts(self) -> list[Drift]:
        return last_drifts(self.database)

    def write(self, entries: Iterable[Entry], now_s: float, to_wall_s: float) -> list[tuple[int, Record]]:
        """Returns the ids that final outcomes were given. `to_wall_s` takes the entries' times to Unix time."""
        recorded, open_faults = [], dict(self._open_faults)
        with self.database as database:
            [last_recall] = database.execute("SELECT ifnull(max(id), 0) FROM recalls").fetchone()
            for entry in entries:
                if isinstance(entry, FaultChange):
                    self._write_fault(entry, entry.time_s + to_wall_s, open_faults)
                elif isinstance(entry, LaneCleared):
                    gone = [(entry.lane, product) for product in entry.products]
                    database.executemany("DELETE FROM lane_contents WHERE lane = ? AND product = ?", gone)
                    renamed = [(entry.lane, entry.renamed_to)] * bool(entry.renamed_to)
                    database.executemany("INSERT OR IGNORE INTO lane_contents VALUES (?, ?)", renamed)
                elif isinstance(entry, Recall):
                    self._write_recall(entry, to_wall_s)
                elif isinstance(entry, Drift):
                    insert = "INSERT INTO drift (name, setting, measured, time_s) VALUES (?, ?, ?, ?)"
                    database.execute(insert, entry._replace(time_s=entry.time_s + to_wall_s))
                elif entry.is_final:
                    recorded.append(self._write_carton(entry, to_wall_s))
                else:
                    self._write_underway(entry, to_wall_s)
            database.execute("REPLACE INTO notes VALUES ('alive_s', ?)", [now_s + to_wall_s])
            query = "SELECT id, check_lanes FROM cartons WHERE id IN (SELECT record_id FROM recalls WHERE id > ?)"
            recalled = [(row[0], lanes_in(row[1])) for row in database.execute(query, [last_recall])]
        self._recalled = recalled
        self._open_faults = open_faults
        return recorded

    def prune(self) -> int:
        """Past the cap, some of the oldest records go. Their totals stay until nothing else is left to remove.

        Returns how many of those had not been published.
        """
        database = self.database
        if database.execute("PRAGMA page_count").fetchone()[0] <= self._most_pages:
            return 0
        with database:
            first, last = database.execute(
                "SELECT (SELECT min(id) FROM cartons), (SELECT max(id) FROM cartons)"
            ).fetchone()
            rows = 0 if first is None else last - first + 1
            kept_id = (first or 0) + min(PRUNED_AT_ONCE, rows // 4)
            waiting = f"SELECT count(*) FROM cartons WHERE id > {PUBLISHED} AND id < ?"
            unpublished: int = database.execute(waiting, [kept_id]).fetchone()[0]
            database.execute("DELETE FROM cartons WHERE id < ?", [kept_id])
            oldest_s = database.execute("SELECT min(time_s) FROM cartons").fetchone()[0] or 0
            faults = database.execute("SELECT ifnull(max(id) - min(id), 0) FROM faults").fetchone()[0]
            database.execute(
                "DELETE FROM faults WHERE id IN (SELECT id FROM faults WHERE end_s < ? ORDER BY id LIMIT ?)",
                [oldest_s if faults <= rows else float("inf"), min(PRUNED_AT_ONCE, 1 + faults // 4)],
            )
            database.execute("DELETE FROM recalls WHERE record_id < (SELECT min(id) FROM cartons)")
            drifts = database.execute("SELECT count(*) FROM drift").fetchone()[0]
            database.execute(
                """DELETE FROM drift WHERE id IN (
                       SELECT id FROM drift WHERE time_s < ? AND id NOT IN (SELECT max(id) FROM drift GROUP BY name)
                       ORDER BY id LIMIT ?)""",
                [oldest_s if drifts <= rows else float("inf"), min(PRUNED_AT_ONCE, 1 + drifts // 4)],
            )
            if rows < PRUNED_AT_ONCE:
                first_quarter = "(SELECT min(quarter) FROM totals)"
                database.execute(
                    f"DELETE FROM totals WHERE quarter < min({first_quarter} + 96, ?)", [oldest_s // QUARTER_S]
                )
        database.executescript("PRAGMA incremental_vacuum")
        return unpublished

    def close(self) -> None:
        self.database.close()

    def _write_carton(self, outcome: Outcome, to_wall_s: float) -> tuple[int, Record]:
        values = self._values(outcome, to_wall_s)
        insert = f"INSERT INTO cartons ({CARTON_COLUMNS}, check_lanes) VALUES ({', '.join('?' * len(values))})"
        record_id = self.database.execute(insert, values).lastrowid or 0
        self.database.execute("DELETE FROM underway WHERE item = ?", [outcome.item.id])
        facts = {field.name: getattr(outcome, field.name) for field in fields(Outcome)}
        facts["verified"] = values[-2]
        return record_id, Record(**facts, check_lanes=lanes_in(values[-1]))

    def _write_underway(self, outcome: Outcome, to_wall_s: float) -> None:
        values = [outcome.item.id, *self._values(outcome, to_wall_s)]
        marks = ", ".join("?" * len(values))
        self.database.execute(f"REPLACE INTO underway (item, {CARTON_COLUMNS}, check_lanes) VALUES ({marks})", values)
        if outcome.bound_for:
            in_lane = [outcome.bound_for, outcome.item.identification.product]
            self.database.execute("INSERT OR IGNORE INTO lane_contents VALUES (?, ?)", in_lane)

    def _values(self, outcome: Outcome, to_wall_s: float) -> list[Any]:
        """For CARTON_COLUMNS, and then the lanes of any recall that came while it was on its way."""
        item, identification = outcome.item, outcome.item.identification
        seen = [round(item.time_s + to_wall_s, 3), identification.product, round(identification.confidence, 4)]
        self._times_s.append((item.time_s, item.time_s + to_wall_s))
        fate = [outcome.lane, outcome.reason, outcome.bound_for, outcome.plc_said]
        query = "SELECT check_lanes FROM underway WHERE item = ? AND check_lanes NOT NULL"
        recall = self.database.execute(query, [item.id]).fetchone()
        is_doubted = recall and not _was_seen_there(outcome.verified, outcome.lane)
        proof = [None, recall[0]] if is_doubted else [outcome.verified, None]
        return [*seen, *map(round, item.size_mm), *fate, item.model, identification.is_damaged, *proof]

    def _write_recall(self, recall: Recall, to_wall_s: float) -> None:
        """The wall clock may have been set since those records were written."""
        written_s = [wall_s for time_s, wall_s in self._times_s if recall.first_s <= time_s <= recall.last_s]
        ends_s = written_s or [recall.last_s + to_wall_s]
        if math.isinf(recall.first_s):
            ends_s += self.database.execute(SINCE_THE_LAST_ARRIVAL).fetchone()
        self._put_in_doubt([min(ends_s) - SAME_TIME_S, max(ends_s) + SAME_TIME_S], recall.lanes)

    def _put_in_doubt(self, period_s: list[float], more_lanes: tuple[int, ...]) -> None:
        for table in ("cartons", "underway"):
            query = f"SELECT rowid, verified, lane, check_lanes FROM {table} WHERE time_s BETWEEN ? AND ?"
            for row_id, verified, lane, before in self.database.execute(query, period_s).fetchall():
                lanes = " ".join(map(str, sorted({*more_lanes, *lanes_in(before)})))
                if lanes != before and not _was_seen_there(verified, lane):
                    update = f"UPDATE {table} SET verified = NULL, check_lanes = ? WHERE rowid = ?"
                    self.database.execute(update, [lanes, row_id])

    def _write_fault(self, change: FaultChange, wall_s: float, open_faults: dict[Fault, int | None]) -> None:
        self.database.execute("UPDATE faults SET end_s = ? WHERE id = ?", [wall_s, open_faults.pop(change.fault, None)])
        if change.detail is not None:
            insert = "INSERT INTO faults (fault, detail, start_s) VALUES (?, ?, ?)"
            open_faults[change.fault] = self.database.execute(insert, [change.fault, change.detail, wall_s]).lastrowid


def _was_seen_there(verified: str | None, lane: int | None) -> bool:
    """Of a sorted carton, the end eye shows only that it left the belt somewhere."""
    return verified is not None and not (verified == Proof.END_EYE and lane)
