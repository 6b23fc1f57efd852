"""One thing that was measured or worked out, with a verdict on it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from sorter.config.station import Mark
from sorter.records import Array

Level = Literal["ok", "warn", "fail"]


@dataclass(frozen=True)
class Finding:
    name: str
    level: Level
    text: str
    values: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    """What a calibration step gives: its part of the station file, how well it measured, and a picture to check."""

    changes: dict[str, Any]
    findings: list[Finding]
    picture_bgr: Array | None = None
    known: list[Mark] = field(default_factory=list)  # the settings that it measured or was told


def judged(name: str, text: str, remedy: str, *, warn: bool = False, fail: bool = False, **values: object) -> Finding:
    """The remedy is told only where it is needed."""
    return Finding(
        name, "fail" if fail else "warn" if warn else "ok", f"{text} {remedy}" if warn or fail else text, values
    )
