"""Reads the journal. Whole quarter hours come from running totals, so a period's cost is not its cartons'."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from sorter.journal.schema import QUARTER_S


class Group(NamedTuple):
    hour: str  # local time, with its offset: the hour that comes twice in autumn is two hours
    product: str | None
    lane: int | None
    reason: str | None


def totals(journal: sqlite3.Connection, start_s: float, end_s: float) -> Counter[Group]:
    """The cartons that the camera saw from the start up to, and not including, the end."""
    first, last = math.ceil(start_s / QUARTER_S), math.floor(end_s / QUARTER_S)
    edges = [(start_s, end_s)] if first > last else [(start_s, first * QUARTER_S), (last * QUARTER_S, end_s)]
    singly = f"""SELECT CAST(time_s / {QUARTER_S} AS INTEGER), product, lane, reason, count(*) FROM cartons
                 WHERE time_s >= ? AND time_s < ? GROUP BY 1, 2, 3, 4"""
    query = " UNION ALL ".join(["SELECT * FROM totals WHERE quarter >= ? AND quarter < ?"] + [singly] * len(edges))
    counts: Counter[Group] = Counter()
    for quarter, product, lane, reason, cartons in journal.execute(query, sum(edges, (first, last))):
        counts[Group(_hour_of(quarter), product or None, lane or None, reason or None)] += cartons
    return counts


def summed(counts: Counter[Group], keys: Iterable[str]) -> list[dict[str, object]]:
    """Rows with those keys, in their order, and how many cartons were sorted and rejected."""
    rows: dict[tuple[object, ...], list[int]] = {}
    keys = list(keys)
    for group, cartons in counts.items():
        rows.setdefault(tuple(getattr(group, key) for key in keys), [0, 0])[group.lane is None] += cartons
    return [
        dict(zip(keys, values, strict=True)) | {"cartons": sum(sums), "sorted": sums[0], "rejected": sums[1]}
        for values, sums in sorted(rows.items(), key=lambda row: [(value is None, value) for value in row[0]])
    ]


def by_minute(journal: sqlite3.Connection, now_s: float, minutes: int) -> list[tuple[int, int]]:
    """Cartons and rejects in each of the last minutes, the oldest first."""
    start_s = now_s - 60 * minutes
    query = """SELECT CAST((time_s - ?1) / 60 AS INTEGER), count(*), count(reason)
               FROM (SELECT time_s, reason FROM cartons UNION ALL SELECT time_s, NULL FROM underway)
               WHERE time_s >= ?1 AND time_s < ?2 GROUP BY 1"""
    found = {minute: (cartons, rejects) for minute, cartons, rejects in journal.execute(query, [start_s, now_s])}
    return [found.get(minute, (0, 0)) for minute in range(minutes)]


def lane_contents(journal: sqlite3.Connection) -> list[tuple[int, str]]:
    return [tuple(row) for row in journal.execute("SELECT lane, product FROM lane_contents")]


def last_rejects(journal: sqlite3.Connection, count: int) -> list[sqlite3.Row]:
    return journal.execute(
        "SELECT * FROM cartons WHERE reason IS NOT NULL ORDER BY id DESC LIMIT ?", [count]
    ).fetchall()


@lru_cache(maxsize=8)
def _hour_of(quarter: int) -> str:
    return datetime.fromtimestamp(quarter * QUARTER_S).astimezone().replace(minute=0).isoformat(timespec="minutes")
