"""A study's tables, as text and as CSV files."""

import csv
from collections.abc import Sequence
from pathlib import Path

Row = dict[str, str | float | None]

FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(rows: Sequence[Row]) -> str:
    """With a column for each row: there are few rows, and they have many keys."""
    width = max(map(len, rows[0]))
    return "\n".join(
        key.ljust(width) + "".join(f"{'-' if row[key] is None else row[key]:>18}" for row in rows) for key in rows[0]
    )


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # without the mark, Excel garbles Chinese
        csv.writer(file).writerows([list(rows[0]), *(map(_inert, row.values()) for row in rows)])


def _inert(cell: object) -> object:
    """A spreadsheet would run a product's name such as =1+1."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell
