"""Reads the journal. Whole quarter hours come from running totals, so a period's cost is not its cartons'."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from sorter.journal.schema import QUARTER_S
from sorter.records import Drift

SUMS = ("cartons", "sorted", "rejected", "verified", "unverified", "to_check")


class Group(NamedTuple):
    hour: str  # local time, with its offset: the hour that comes twice in autumn is two hours
    product: str | None
    lane: int | None
    reason: str | None
    proof: str  # verified, unverified or to_check


def totals(journal: sqlite3.Connection, start_s: float, end_s: float) -> Counter[Group]:
    """The cartons that the camera saw from the start up to, and not including, the end."""
    first, last = math.ceil(start_s / QUARTER_S), math.floor(end_s / QUARTER_S)
    edges = [(start_s, end_s)] if first > last else [(start_s, first * QUARTER_S), (last * QUARTER_S, end_s)]
    singly = f"""SELECT CAST(time_s / {QUARTER_S} AS INTEGER), product, lane, reason,
                     count(*), count(verified), count(check_lanes)
                 FROM cartons WHERE time_s >= ? AND time_s < ? GROUP BY 1, 2, 3, 4"""
    query = " UNION ALL ".join(["SELECT * FROM totals WHERE quarter >= ? AND quarter < ?"] + [singly] * len(edges))
    counts: Counter[Group] = Counter()
    for quarter, product, lane, reason, cartons, verified, doubted in journal.execute(query, sum(edges, (first, last))):
        shares = ("verified", verified), ("to_check", doubted), ("unverified", cartons - verified - doubted)
        for proof, count in shares:
            if count:
                counts[Group(_hour_of(quarter), product or None, lane or None, reason or None, proof)] += count
    return counts


def summed(counts: Counter[Group], keys: Iterable[str]) -> list[dict[str, object]]:
    """Rows with those keys, in their order, and then SUMS. Cartons to check are among the unverified."""
    rows: dict[tuple[object, ...], dict[str, int]] = {}
    keys = list(keys)
    for group, cartons in counts.items():
        sums = rows.setdefault(tuple(getattr(group, key) for key in keys), dict.fromkeys(SUMS, 0))
        proofs = ("unverified", "to_check") if group.proof == "to_check" else (group.proof,)
        for name in ("cartons", "rejected" if group.lane is None else "sorted", *proofs):
            sums[name] += cartons
    return [
        dict(zip(keys, values, strict=True)) | sums
        for values, sums in sorted(rows.items(), key=lambda row: [(value is None, value) for value in row[0]])
    ]


def to_check(journal: sqlite3.Connection, start_s: float, end_s: float) -> list[dict[str, Any]]:
    """The records of cartons that may not be where they say, the oldest first, each with the lanes to search."""
    query = """SELECT id, time_s, product, lane, reason, check_lanes FROM cartons
               WHERE check_lanes NOT NULL AND time_s >= ? AND time_s < ? ORDER BY time_s"""
    rows = journal.execute(query, [start_s, end_s])
    return [dict(row) | {"check_lanes": lanes_in(row["check_lanes"])} for row in rows]


def lanes_in(check_lanes: str | None) -> tuple[int, ...]:
    return tuple(map(int, (check_lanes or "").split()))


def by_minute(journal: sqlite3.Connection, now_s: float, minutes: int) -> list[tuple[int, int]]:
    """Cartons and rejects in each of the last minutes, the oldest first."""
    start_s = now_s - 60 * minutes
    query = """SELECT CAST((time_s - ?1) / 60 AS INTEGER), count(*), count(reason)
               FROM (SELECT time_s, reason FROM cartons
                     UNION ALL SELECT time_s, iif(reason = 'unconfirmed', NULL, reason) FROM underway)
               WHERE time_s >= ?1 AND time_s < ?2 GROUP BY 1"""
    found = {minute: (cartons, rejects) for minute, cartons, rejects in journal.execute(query, [start_s, now_s])}
    return [found.get(minute, (0, 0)) for minute in range(minutes)]


def is_new(journal: sqlite3.Connection) -> bool:
    """No station has used it, so it says nothing about the lanes."""
    return not journal.execute("SELECT 1 FROM notes WHERE key = 'alive_s'").fetchone()


def lane_contents(journal: sqlite3.Connection) -> list[tuple[int, str]]:
    return [tuple(row) for row in journal.execute("SELECT lane, product FROM lane_contents")]


def last_drifts(journal: sqlite3.Connection) -> list[Drift]:
    """The last that was measured of each value."""
    query = "SELECT name, setting, measured, time_s FROM drift WHERE id IN (SELECT max(id) FROM drift GROUP BY name)"
    return [Drift(*row) for row in journal.execute(query)]


def last_rejects(journal: sqlite3.Connection, count: int) -> list[sqlite3.Row]:
    return journal.execute(
        "SELECT * FROM cartons WHERE reason IS NOT NULL ORDER BY id DESC LIMIT ?", [count]
    ).fetchall()


@lru_cache(maxsize=8)
def _hour_of(quarter: int) -> str:
    return datetime.fromtimestamp(quarter * QUARTER_S).astimezone().replace(minute=0).isoformat(timespec="minutes")
