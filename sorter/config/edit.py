"""Changes some values of a station file, and leaves the rest of it, comments included, as it was."""

import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from sorter.config.station import StationConfig, station_from
from sorter.config.toml import read_document
from sorter.files import product_name, replacing

BACKUPS_KEPT = 50


def edit_station(
    path: Path, changes: Mapping[str, Any], check: Callable[[StationConfig], object] = lambda _: None
) -> StationConfig:
    """`changes` is laid over the file table by table, and None removes a key. A bad result is never written."""
    text, config = _edited(path, changes)
    check(config)
    backups = path.parent / "backups"
    with replacing(
        backups / f"{path.stem}-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() // 10**6 % 1000:03}.toml"
    ) as scratch:
        shutil.copy(path, scratch)
    for old in sorted(backups.glob("*-????????-??????-???.toml"))[:-BACKUPS_KEPT]:
        old.unlink()
    with replacing(path.resolve()) as scratch:
        shutil.copy(path, scratch)  # for its permissions: it may hold a password
        scratch.write_text(text, encoding="utf-8", newline="\r\n" if b"\r\n" in path.read_bytes() else "\n")
    return config


def edited_station(path: Path, changes: Mapping[str, Any]) -> StationConfig:
    """What `edit_station` would make of the file. Nothing is written."""
    return _edited(path, changes)[1]


def _edited(path: Path, changes: Mapping[str, Any]) -> tuple[str, StationConfig]:
    document = read_document(path)
    _apply(document, changes)
    text = tomlkit.dumps(document)
    return text, station_from(tomlkit.parse(text).unwrap(), path, f"{path} is as it was. The change")


def _apply(table: Any, changes: Mapping[Any, Any]) -> None:
    """A list's entries are changed by their index."""
    for wanted, value in changes.items():
        spellings = [key for key in table if product_name(key) == wanted] if isinstance(table, dict) else []
        key = spellings[0] if spellings else wanted
        is_there = bool(spellings) or (isinstance(table, list) and key < len(table))
        if value is None:
            if is_there:
                del table[key]
        elif isinstance(value, Mapping) and is_there:
            _apply(table[key], value)
        elif isinstance(table, list) and not is_there:
            table.append(value if isinstance(table, tomlkit.items.AoT) else _inline(value))
        else:
            table[key] = _inline(value) if isinstance(value, Mapping) else value


def _inline(values: Mapping[str, Any]) -> tomlkit.items.InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table
