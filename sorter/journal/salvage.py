"""What a new journal takes over from a lost one, as far as that can be read: all that is not finished yet."""

import sqlite3
from contextlib import suppress

Salvage = list[tuple[str, dict[str, object]]]  # rows, each with its table

MOST_ROWS = 100_000  # for one query
PUBLISHED = "(SELECT value FROM notes WHERE key = 'published')"
UNFINISHED = [
    ("notes", "key = 'published'"),
    ("cartons", "id IN (SELECT record_id FROM recalls)"),
    ("cartons", f"id > {PUBLISHED}"),
    ("underway", "TRUE"),
    ("faults", f"end_s IS NULL OR published < 2 AND {PUBLISHED} NOT NULL"),
    ("drift", "id IN (SELECT max(id) FROM drift GROUP BY name)"),
]


def salvaged(journal: sqlite3.Connection) -> Salvage:
    rows: Salvage = []
    for table, condition in UNFINISHED:
        with suppress(sqlite3.Error):
            found = journal.execute(f"SELECT * FROM {table} WHERE {condition} LIMIT {MOST_ROWS}")
            rows.extend((table, dict(row)) for row in found)
    return rows
