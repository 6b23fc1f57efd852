"""The command for totals: report."""

import csv
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from sorter.cli.common import AsJson, StationFile, print_json, print_table
from sorter.errors import BadInputError

if TYPE_CHECKING:
    import sqlite3

TO_CHECK_COLUMNS = ["id", "time", "product", "lane", "reason", "check_lanes"]
TO_CHECK_SHOWN = 20
KEYS = ("product", "lane", "reason", "hour")
UNITS = {"m": "minutes", "h": "hours", "d": "days"}


def report(
    config: StationFile,
    start: Annotated[
        str | None, typer.Option("--from", help='Such as 2027-01-31 or "2027-01-31 06:00". [default: today]')
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", help="The same. A bare date includes that day. [default: now]")
    ] = None,
    last: Annotated[str | None, typer.Option(help="In place of --from: such as 30m, 8h or 7d.")] = None,
    by: Annotated[str | None, typer.Option(help="One table, by any of product,lane,reason,hour; or total.")] = None,
    csv_file: Annotated[Path | None, typer.Option("--csv", help="Write a file for a spreadsheet; - prints it.")] = None,
    only_to_check: Annotated[
        bool, typer.Option("--to-check", help="List the cartons that may be in a wrong lane, in place of totals.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print totals by product, lane, reason and hour, from the journal."""
    from sorter.files import replacing
    from sorter.journal.totals import SUMS, summed, to_check, totals

    first, until = _period(start, end, last)
    keys = KEYS if by is None else [] if by == "total" else list(dict.fromkeys(key.strip() for key in by.split(",")))
    if not set(keys) <= set(KEYS):
        raise BadInputError(f"--by is {by}. Give some of {','.join(KEYS)} with commas between them, or total.")
    if csv_file and (as_json or (str(csv_file) != "-" and csv_file.suffix.lower() != ".csv")):
        raise BadInputError("--csv takes a file whose name ends in .csv, or -, and does not go with --json.")
    if only_to_check and by:
        raise BadInputError("--to-check lists single cartons, so it does not go with --by.")
    with _journal(config if config.is_dir() else config.parent) as journal:
        counts = totals(journal, first.timestamp(), until.timestamp())
        doubted = to_check(journal, first.timestamp(), until.timestamp())
    [total] = summed(counts, []) or [dict.fromkeys(SUMS, 0)]
    columns, rows = [*keys, *SUMS], summed(counts, keys) if keys else [total]
    if only_to_check:
        columns, rows = TO_CHECK_COLUMNS, doubted if as_json else list(map(_plain_record, doubted))
    if as_json:
        for row in rows:
            print_json(row)
    elif str(csv_file) == "-":
        _write_csv(sys.stdout, columns, rows)
    elif csv_file:
        with replacing(csv_file) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            _write_csv(file, columns, rows)
        print(f"Wrote {len(rows)} rows to {csv_file}.", file=sys.stderr)
    else:
        sums = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in total.items())
        print(f"{first:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M}: {sums}")
        tables = [] if only_to_check else [rows] * bool(keys) if by else [summed(counts, [key]) for key in KEYS]
        for table in filter(None, tables):
            print_table(list(map(_with_plain_hour, table)), numeric=len(SUMS))
        if shown := doubted if only_to_check else doubted[-TO_CHECK_SHOWN:]:
            print("\nThese cartons may not be where their records say. Look for them in the lanes on the right.")
            print_table(list(map(_plain_record, shown)), numeric=1)
        if len(shown) < len(doubted):
            print(f"These are the last {len(shown)} of {len(doubted)}. --to-check lists them all.")


@contextmanager
def _journal(folder: Path) -> Iterator[sqlite3.Connection]:
    import sqlite3

    from sorter.journal.schema import FILE_NAME, DamagedJournalError, connect, is_damage

    try:
        with closing(connect(folder)) as journal:
            yield journal
    except sqlite3.Error as error:
        if is_damage(error):
            raise DamagedJournalError(folder) from error
        raise BadInputError(
            f"Cannot read {folder / FILE_NAME}: {error}. Run this as the station's user, and check the disk."
        ) from error


def _plain_record(row: dict[str, Any]) -> dict[str, object]:
    plain = {"time": f"{datetime.fromtimestamp(row['time_s']):%Y-%m-%d %H:%M:%S}"}
    plain["check_lanes"] = " ".join(map(str, row["check_lanes"]))
    return {key: (row | plain)[key] for key in TO_CHECK_COLUMNS}


def _period(start: str | None, end: str | None, last: str | None) -> tuple[datetime, datetime]:
    until = _moment("--to", end) + timedelta(days=":" not in end) if end else datetime.now()
    until = until.astimezone()
    if last and (start or not (span := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([mhd])", last.strip().lower()))):
        raise BadInputError("--last takes a span such as 30m, 8h or 7d, and does not go with --from.")
    if last and span:
        return until - timedelta(**{UNITS[span[2]]: float(span[1])}), until
    day = (until - timedelta(seconds=1)).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    first = (_moment("--from", start) if start else day).astimezone()
    if first >= until:
        raise BadInputError(f"--from is not before {until:%Y-%m-%d %H:%M}. Give an earlier one.")
    return first, until


def _moment(option: str, text: str) -> datetime:
    """A time alone is today's."""
    text = re.sub(r"(?<![\d:])(\d:\d\d)", r"0\1", text.strip())
    try:
        moment = datetime.fromisoformat(f"{datetime.now():%F} {text}" if re.match(r"\d\d:", text) else text)
    except ValueError:
        moment = datetime.min
    if not 1971 <= moment.year < 9000:
        raise BadInputError(f'{option} is {text}. Write it like 2027-01-31, "2027-01-31 06:00" or 06:00.')
    return moment


def _write_csv(file: TextIO, columns: list[str], rows: list[dict[str, object]]) -> None:
    file.write("\ufeff")  # without it, Excel does not take the file for UTF-8
    writer = csv.DictWriter(file, columns)
    writer.writeheader()
    for row in rows:
        # Excel would run a formula, and turn 007 or 1-2 into a number or a date.
        if re.match(r"\s*[=+\-@]|[\d\s.,:/%eE+-]+$", product := str(row.get("product") or "")):
            row = row | {"product": f"'{product}"}
        writer.writerow(_with_plain_hour(row))


def _with_plain_hour(row: dict[str, object]) -> dict[str, object]:
    return row | ({"hour": str(row["hour"])[:16].replace("T", " ")} if "hour" in row else {})
