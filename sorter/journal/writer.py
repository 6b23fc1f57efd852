"""Writes the journal. Each call is one transaction, so a crash leaves all of it or none."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sorter.faults import Fault
from sorter.journal.schema import CARTON_COLUMNS, QUARTER_S, connect
from sorter.journal.totals import lane_contents
from sorter.records import Drift, Outcome, Recall

PRUNED_AT_ONCE = 2000
WAL_SHARE = 0.1  # of the cap
SAME_TIME_S = 0.01  # records have rounded times, and the two clocks are read anew for each write


class FaultChange(NamedTuple):
    fault: Fault
    detail: str | None  # None as it ends
    time_s: float


class LaneCleared(NamedTuple):
    lane: int
    products: set[str]


Entry = Outcome | FaultChange | LaneCleared | Recall | Drift


class Journal:
    def __init__(self, folder: Path, max_bytes: float) -> None:
        """Settles what the last run left open."""
        self.database = database = connect(folder, may_write=True)
        page_bytes = database.execute("PRAGMA page_size").fetchone()[0]
        self._most_pages = (1 - WAL_SHARE) * max_bytes / page_bytes
        database.execute(f"PRAGMA wal_autocheckpoint = {int(min(1000, 1 + WAL_SHARE * max_bytes / page_bytes / 2))}")
        with database:
            columns = f"{CARTON_COLUMNS}, check_lanes"
            database.execute(f"INSERT INTO cartons ({columns}) SELECT {columns} FROM underway ORDER BY item")
            database.execute("DELETE FROM underway")
            last_alive = "ifnull((SELECT value FROM notes WHERE key = 'alive_s'), 0)"
            database.execute(f"UPDATE faults SET end_s = max(start_s, {last_alive}) WHERE end_s IS NULL")
        self._open_faults: dict[Fault, int | None] = {}

    def number_from(self, last_id: int) -> None:
        """For a new journal, so that its ids are not those of pictures that an earlier one left."""
        with self.database as database:
            database.execute("DELETE FROM sqlite_sequence")
            database.execute("INSERT INTO sqlite_sequence VALUES ('cartons', ?)", [last_id])

    def lane_contents(self) -> list[tuple[int, str]]:
        return lane_contents(self.database)

    def drifts(self) -> list[Drift]:
        """The last that was measured of each value."""
        query = "SELECT name, setting, measured, time_s, max(id) FROM drift GROUP BY name"
        return [Drift(*row[:4]) for row in self.database.execute(query)]

    def write(self, entries: Iterable[Entry], now_s: float, to_wall_s: float) -> list[tuple[int, Outcome]]:
        """Returns the ids that final outcomes were given. `to_wall_s` takes the entries' times to Unix time."""
        recorded, open_faults = [], dict(self._open_faults)
        with self.database as database:
            for entry in entries:
                if isinstance(entry, FaultChange):
                    self._write_fault(entry, entry.time_s + to_wall_s, open_faults)
                elif isinstance(entry, LaneCleared):
                    gone = [(entry.lane, product) for product in entry.products]
                    database.executemany("DELETE FROM lane_contents WHERE lane = ? AND product = ?", gone)
                elif isinstance(entry, Recall):
                    self._write_recall(entry, to_wall_s)
                elif isinstance(entry, Drift):
                    insert = "INSERT INTO drift (name, setting, measured, time_s) VALUES (?, ?, ?, ?)"
                    database.execute(insert, entry._replace(time_s=entry.time_s + to_wall_s))
                elif (record_id := self._write_carton(entry, _values(entry, to_wall_s))) is not None:
                    recorded.append((record_id, entry))
            database.execute("REPLACE INTO notes VALUES ('alive_s', ?)", [now_s + to_wall_s])
        self._open_faults = open_faults
        return recorded

    def prune(self) -> None:
        """Past the cap, some of the oldest records go. Their totals stay until nothing else is left to remove."""
        database = self.database
        if database.execute("PRAGMA page_count").fetchone()[0] <= self._most_pages:
            return
        with database:
            first, last = database.execute(
                "SELECT (SELECT min(id) FROM cartons), (SELECT max(id) FROM cartons)"
            ).fetchone()
            rows = 0 if first is None else last - first + 1
            database.execute("DELETE FROM cartons WHERE id < ?", [(first or 0) + min(PRUNED_AT_ONCE, rows // 4)])
            oldest_s = database.execute("SELECT min(time_s) FROM cartons").fetchone()[0] or 0
            faults = database.execute("SELECT ifnull(max(id) - min(id), 0) FROM faults").fetchone()[0]
            database.execute(
                "DELETE FROM faults WHERE id IN (SELECT id FROM faults WHERE end_s < ? ORDER BY id LIMIT ?)",
                [oldest_s if faults <= rows else float("inf"), min(PRUNED_AT_ONCE, 1 + faults // 4)],
            )
            if rows < PRUNED_AT_ONCE:
                first_quarter = "(SELECT min(quarter) FROM totals)"
                database.execute(
                    f"DELETE FROM totals WHERE quarter < min({first_quarter} + 96, ?)", [oldest_s // QUARTER_S]
                )
        database.executescript("PRAGMA incremental_vacuum")

    def close(self) -> None:
        self.database.close()

    def _write_carton(self, outcome: Outcome, values: Sequence[object]) -> int | None:
        marks, item = ", ".join("?" * len(values)), outcome.item.id
        if outcome.is_final:
            recalled = "(SELECT check_lanes FROM underway WHERE item = ?)"
            insert = f"INSERT INTO cartons ({CARTON_COLUMNS}, check_lanes) VALUES ({marks}, {recalled})"
            record_id = self.database.execute(insert, [*values, item]).lastrowid
            self.database.execute("DELETE FROM underway WHERE item = ?", [item])
            return record_id
        self.database.execute(f"REPLACE INTO underway (item, {CARTON_COLUMNS}) VALUES (?, {marks})", [item, *values])
        if outcome.bound_for:
            in_lane = [outcome.bound_for, outcome.item.identification.product]
            self.database.execute("INSERT OR IGNORE INTO lane_contents VALUES (?, ?)", in_lane)
        return None

    def _write_recall(self, recall: Recall, to_wall_s: float) -> None:
        """A carton that a sensor saw in its lane or at its gate is not in doubt."""
        period_s = [recall.first_s + to_wall_s - SAME_TIME_S, recall.last_s + to_wall_s + SAME_TIME_S]
        for table in ("cartons", "underway"):
            self.database.execute(
                f"""UPDATE {table} SET verified = NULL, check_lanes = ?
                    WHERE time_s BETWEEN ? AND ? AND (verified IS NULL OR verified = 'end_eye' AND lane)""",
                [" ".join(map(str, recall.lanes)), *period_s],
            )

    def _write_fault(self, change: FaultChange, wall_s: float, open_faults: dict[Fault, int | None]) -> None:
        self.database.execute("UPDATE faults SET end_s = ? WHERE id = ?", [wall_s, open_faults.pop(change.fault, None)])
        if change.detail is not None:
            insert = "INSERT INTO faults (fault, detail, start_s) VALUES (?, ?, ?)"
            open_faults[change.fault] = self.database.execute(insert, [change.fault, change.detail, wall_s]).lastrowid


def _values(outcome: Outcome, to_wall_s: float) -> list[object]:
    item, identification = outcome.item, outcome.item.identification
    seen = [round(item.time_s + to_wall_s, 3), identification.product, round(identification.confidence, 4)]
    fate = [outcome.lane, outcome.reason, outcome.bound_for, outcome.plc_said]
    return [*seen, *map(round, item.size_mm), *fate, item.model, outcome.verified]
