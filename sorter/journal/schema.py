"""The journal's tables. A release only ever adds a step to MIGRATIONS, so every older journal opens."""

import os
import sqlite3
import time
from pathlib import Path

from sorter.errors import BadInputError

FILE_NAME = "journal.sqlite"
APPLICATION_ID = 0x534F5254
QUARTER_S = 900  # every time zone's hours are whole quarters

CARTON_COLUMNS = (
    "time_s, product, confidence, length_mm, width_mm, lane, reason, bound_for, plc_said, model, damaged, verified"
)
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
    CREATE INDEX drift_by_name ON drift (name);
    CREATE INDEX to_check ON cartons (time_s) WHERE check_lanes NOT NULL;
    CREATE TABLE recalls (id INTEGER PRIMARY KEY AUTOINCREMENT, record_id INTEGER NOT NULL);
    ALTER TABLE totals ADD COLUMN verified INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE totals ADD COLUMN to_check INTEGER NOT NULL DEFAULT 0;
    DROP TRIGGER count_carton;
    CREATE TRIGGER count_carton AFTER INSERT ON cartons BEGIN
        INSERT INTO totals VALUES (
            CAST(new.time_s / 900 AS INTEGER), ifnull(new.product, ''), ifnull(new.lane, 0), ifnull(new.reason, ''),
            1, new.verified NOT NULL, new.check_lanes NOT NULL)
        ON CONFLICT DO UPDATE SET
            cartons = cartons + 1, verified = verified + excluded.verified, to_check = to_check + excluded.to_check;
        INSERT INTO recalls (record_id) SELECT new.id WHERE new.check_lanes NOT NULL;
    END;
    CREATE TRIGGER recall_carton AFTER UPDATE OF verified, check_lanes ON cartons BEGIN
        UPDATE totals SET
            verified = verified + (new.verified NOT NULL) - (old.verified NOT NULL),
            to_check = to_check + (new.check_lanes NOT NULL) - (old.check_lanes NOT NULL)
        WHERE (quarter, product, lane, reason) = (
            CAST(new.time_s / 900 AS INTEGER), ifnull(new.product, ''), ifnull(new.lane, 0), ifnull(new.reason, ''));
        INSERT INTO recalls (record_id) SELECT new.id WHERE new.check_lanes NOT NULL;
    END;
    """,
    """
    ALTER TABLE cartons ADD COLUMN damaged INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE underway ADD COLUMN damaged INTEGER NOT NULL DEFAULT 0;
    """,
]
# Only the station migrates. A reader may have no right to, or an older release may still be running.
READ_AS_CURRENT = {
    1: """
    CREATE TEMP VIEW cartons AS SELECT *, NULL AS verified, NULL AS check_lanes, 0 AS damaged FROM main.cartons;
    CREATE TEMP VIEW totals AS SELECT *, 0 AS verified, 0 AS to_check FROM main.totals;
    """,
    2: "CREATE TEMP VIEW cartons AS SELECT *, 0 AS damaged FROM main.cartons;",
}


class DamagedJournalError(BadInputError):
    def __init__(self, folder: Path) -> None:
        super().__init__(f"{folder / FILE_NAME} is damaged. The station sets it aside and starts a new one.")


def is_damage(error: BaseException) -> bool:
    """Rather than a full, locked or failing disk."""
    return type(error) in (sqlite3.DatabaseError, DamagedJournalError)


def set_aside(folder: Path) -> str | None:
    """Keeps what is left of a journal under another name, which it returns if the main file was there."""
    stem = f"damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    while any(folder.glob(f"{stem}.sqlite*")):
        stem += "-next"
    for suffix in ("-wal", "-shm", ""):
        if (path := folder / (FILE_NAME + suffix)).exists():
            path.rename(folder / f"{stem}.sqlite{suffix}")
    return f"{stem}.sqlite" if (folder / f"{stem}.sqlite").exists() else None


def connect(folder: Path, *, may_write: bool = False) -> sqlite3.Connection:
    """A full or locked disk raises sqlite3.OperationalError, which is worth trying again.

    `may_write` is for the station, which makes the journal or migrates it.
    """
    path = folder / FILE_NAME
    mode = "mode=rwc" if may_write else _reading_mode(path)
    database = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", timeout=2, check_same_thread=False, uri=True)
    database.row_factory = sqlite3.Row
    try:
        version = _version(database, path)
        if may_write:
            _migrate(database, version)
        elif version == 0:
            raise BadInputError(f"{path} has no records yet. Give the file of a station that has run.")
        else:
            database.executescript(READ_AS_CURRENT.get(version, ""))
    except BaseException as error:
        database.close()
        if is_damage(error):
            raise DamagedJournalError(folder) from error
        raise
    return database


def _reading_mode(path: Path) -> str:
    if not path.is_file():
        raise BadInputError(f"There is no journal in {path.parent}. Give the file of a station that has run.")
    if not path.stat().st_size:  # SQLite would take it for a new one, and delete its log
        raise DamagedJournalError(path.parent)
    # Even to read, SQLite makes two files beside it. Without a log, no station has it open.
    is_read_only = not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
    return "immutable=1&mode=ro" if is_read_only and not Path(f"{path}-wal").exists() else "mode=rw"


def _version(database: sqlite3.Connection, path: Path) -> int:
    version, application = (
        database.execute(f"PRAGMA {key}").fetchone()[0] for key in ("user_version", "application_id")
    )
    if application != APPLICATION_ID and database.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]:
        raise BadInputError(f"{path} is another program's database. Move it away.")
    if version > len(MIGRATIONS):
        raise BadInputError(
            f"{path} has journal format {version}. This release reads {len(MIGRATIONS)}. Upgrade sorter."
        )
    return int(version)


def _migrate(database: sqlite3.Connection, version: int) -> None:
    if version == 0:
        database.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    database.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 500000")
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        marks = f"PRAGMA user_version = {number}; PRAGMA application_id = {APPLICATION_ID};"
        database.executescript(f"BEGIN IMMEDIATE; {script} {marks} COMMIT")
