"""Turns a TOML file into checked settings, or into one message that says what is wrong with it."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from tomlkit.exceptions import TOMLKitError

from sorter.errors import BadInputError

MAX_FILE_BYTES = 1_000_000


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_slips(cls, table: Any) -> Any:
        for key, value in table.items() if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                close = get_close_matches(key.lower(), cls.model_fields, n=1)
                advice = f"Did you mean `{close[0]}`?" if close else f"Use {', '.join(cls.model_fields)}."
                raise ValueError(f"`{key}` is not a setting here. {advice}")
            # pydantic would take `true` for the number 1.
            if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"`{key}` cannot be true or false. Give it a value.")
        return table


def named_file(name_or_path: str, shipped: Path, what: str) -> Path:
    """One of the shipped TOML files by its name, or a user's own by its path."""
    files = {path.stem: path for path in sorted(shipped.glob("*.toml"))}
    path = files.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise BadInputError(f"There is no {what} {name_or_path}. Give a TOML file, or one of: {', '.join(files)}.")
    return path


def read_toml(path: Path) -> dict[str, Any]:
    return read_document(path).unwrap()


def read_document(path: Path) -> tomlkit.TOMLDocument:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInputError(f"{path} is over 1 MB, so it is not a settings file. Check the path.")
        return tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    except TOMLKitError as error:
        raise BadInputError(
            f"{path} is not valid TOML: {error}. Text and names with spaces or Chinese letters go in "
            "straight \"quotes\", Windows paths in 'single' ones, and decimals take a point."
        ) from error


def checked[S: Settings](kind: type[S], table: Mapping[str, Any], source: Path | str) -> S:
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors()[:10])
        raise BadInputError(f"{source} needs correcting:{problems}") from error


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = overlaid(base[key], value) if both_tables else value
    return merged


def _describe(problem: Mapping[str, Any]) -> str:
    place = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    place = re.sub(r"^gates\.(\d+)\.?", lambda match: f"gates, entry {int(match[1]) + 1}: ", place).removesuffix(": ")
    if problem["type"] == "string_pattern_mismatch":
        return f"{place} cannot be {problem['input']!r:.60}. See docs/station-file.md."
    if problem["type"] == "missing":
        return f"{place} is missing. Add it."
    if problem["type"] == "value_error":
        return f"{place}: {problem['ctx']['error']}".removeprefix(": ")
    if {"password", "source", "camera", "mqtt"} & set(problem["loc"][-1:]):  # the value may hold a password
        return f"{place}: {problem['msg']}."
    return f"{place}: {problem['msg']}, not {problem['input']!r:.60}."
