"""The journal's tables. A release only ever adds a step to MIGRATIONS, so every older journal opens."""

import sqlite3
import time
from pathlib import Path

from sorter.errors import BadInputError

FILE_NAME = "journal.sqlite"
APPLICATION_ID = 0x534F5254
QUARTER_S = 900  # every time zone's hours are whole quarters

CARTON_COLUMNS = "time_s, product, confidence, length_mm, width_mm, lane, reason, bound_for, plc_said, model, verified"
MIGRATIONS = [
    """
    CREATE TABLE cartons (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time_s REAL NOT NULL, product TEXT, confidence REAL,
        length_mm INTEGER, width_mm INTEGER, lane INTEGER, reason TEXT, bound_for INTEGER, plc_said TEXT, model TEXT);
    CREATE INDEX cartons_by_time ON cartons (time_s);
    CREATE INDEX rejects ON cartons (id) WHERE reason IS NOT NULL;
    CREATE TABLE underway (
        item INTEGER PRIMARY KEY, time_s REAL NOT NULL, product TEXT, confidence REAL,
        length_mm INTEGER, width_mm INTEGER, lane INTEGER, reason TEXT, bound_for INTEGER, plc_said TEXT, model TEXT);
    CREATE TABLE totals (
        quarter INTEGER, product TEXT, lane INTEGER, reason TEXT, cartons INTEGER NOT NULL,
        PRIMARY KEY (quarter, product, lane, reason)) WITHOUT ROWID;
    CREATE TRIGGER count_carton AFTER INSERT ON cartons BEGIN
        INSERT INTO totals VALUES (
            CAST(new.time_s / 900 AS INTEGER), ifnull(new.product, ''), ifnull(new.lane, 0), ifnull(new.reason, ''), 1)
        ON CONFLICT DO UPDATE SET cartons = cartons + 1;
    END;
    CREATE TABLE faults (
        id INTEGER PRIMARY KEY AUTOINCREMENT, fault TEXT NOT NULL, detail TEXT NOT NULL, start_s REAL NOT NULL,
        end_s REAL, published INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX unpublished_faults ON faults (id) WHERE published < 2;
    CREATE TABLE lane_contents (lane INTEGER, product TEXT, PRIMARY KEY (lane, product)) WITHOUT ROWID;
    CREATE TABLE notes (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
    """,
    """
    ALTER TABLE cartons ADD COLUMN verified TEXT;
    ALTER TABLE cartons ADD COLUMN check_lanes TEXT;
    ALTER TABLE underway ADD COLUMN verified TEXT;
    ALTER TABLE underway ADD COLUMN check_lanes TEXT;
    CREATE TABLE drift (
        id INTEGER PRIMARY KEY, time_s REAL NOT NULL, name TEXT NOT NULL, setting REAL NOT NULL,
        measured REAL NOT NULL);
    """,
]


class DamagedJournalError(BadInputError):
    pass


def is_damage(error: BaseException) -> bool:
    """Rather than a full, locked or failing disk."""
    return type(error) in (sqlite3.DatabaseError, DamagedJournalError)


def set_aside(folder: Path) -> str:
    """Keeps a damaged journal under another name, which it returns."""
    name = f"damaged-{time.strftime('%Y%m%d-%H%M%S')}.sqlite"
    for suffix in ("-wal", "-shm", ""):
        if (path := folder / (FILE_NAME + suffix)).exists():
            path.rename(folder / (name + suffix))
    return name


def connect(folder: Path, *, may_write: bool = False) -> sqlite3.Connection:
    """A full or locked disk raises sqlite3.OperationalError, which is worth trying again."""
    path = folder / FILE_NAME
    if not may_write and not path.is_file():
        raise BadInputError(f"There is no journal in {folder}. Give the file of a station that has run.")
    database = sqlite3.connect(path, timeout=2, check_same_thread=False)
    database.row_factory = sqlite3.Row
    try:
        _migrate(database, path, may_write)
    except BaseException as error:
        database.close()
        if is_damage(error):
            raise DamagedJournalError(f"{path} is damaged. The station sets it aside and starts a new one.") from error
        raise
    return database


def _migrate(database: sqlite3.Connection, path: Path, may_write: bool) -> None:
    version, application = (
        database.execute(f"PRAGMA {key}").fetchone()[0] for key in ("user_version", "application_id")
    )
    if application != APPLICATION_ID and database.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]:
        raise BadInputError(f"{path} is another program's database. Move it away.")
    if version > len(MIGRATIONS):
        raise BadInputError(
            f"{path} has journal format {version}. This release reads {len(MIGRATIONS)}. Upgrade sorter."
        )
    if version == 0:
        database.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    if may_write:
        database.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 500000")
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        marks = f"PRAGMA user_version = {number}; PRAGMA application_id = {APPLICATION_ID};"
        database.executescript(f"BEGIN IMMEDIATE; {script} {marks} COMMIT")
