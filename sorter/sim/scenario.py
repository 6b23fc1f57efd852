"""A scenario file: the line, what rides on it, and what happens to it."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sorter.config.toml import Settings, checked, named_file, overlaid, read_toml
from sorter.files import ASSETS

SCENARIOS = ASSETS / "scenarios"
MAX_CARTONS = 1_000_000


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("give the smaller number first.")
    return pair


Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Area = Annotated[float, Field(ge=0.001, le=0.9)]
Length = Annotated[float, Field(ge=0, le=100_000)]
Side = Annotated[int, Field(ge=120, le=5000)]
Level = Annotated[int, Field(ge=0, le=255)]


class Camera(Settings):
    size_px: tuple[Side, Side]
    frames_per_s: float = Field(ge=2, le=1000)
    view_mm: float = Field(ge=100, le=10_000)
    height_mm: Positive
    exposure_ms: float = Field(ge=0, le=100)
    noise: float = Field(ge=0, le=50)
    uneven_light: Share
    shadow: Share
    specks: int = Field(ge=0, le=1000)
    auto_exposure: bool

    @property
    def px_per_mm(self) -> float:
        return self.size_px[0] / self.view_mm


class Belt(Settings):
    width_mm: float = Field(ge=20)
    speed_mm_s: float = Field(ge=10, le=20_000)
    acceleration_mm_s2: float = Field(ge=10)
    colour_rgb: tuple[Level, Level, Level]
    picture: Path | None = None  # a photo of an empty belt, in place of colour and texture
    texture: Share
    seam: bool
    stains: int = Field(ge=0, le=1000)


class Feed(Settings):
    first_mm: float = Field(ge=-10_000, le=1_000_000)
    gap_mm: Annotated[tuple[Length, Length], AfterValidator(_ascending)]
    angle_deg: Annotated[tuple[float, float], AfterValidator(_ascending)]
    strangers: Share
    touching: Share
    striped: Share
    damaged: Share
    damage_area: Annotated[tuple[Area, Area], AfterValidator(_ascending)]
    goods: Literal["cartons", "produce"] = "cartons"
    products: list[str] | None = Field(None, min_length=1)
    size_mm: tuple[Positive, Positive, Positive] | None = None


class Gates(Settings):
    count: int = Field(ge=1, le=32)
    first_mm: Positive
    pitch_mm: Positive
    length_mm: Positive
    stroke_ms: int = Field(gt=0)
    return_ms: int = Field(gt=0)

    def centre_mm(self, lane: int) -> float:
        return self.first_mm + (lane - 1) * self.pitch_mm


class Plc(Settings):
    scan_ms: int = Field(ge=1, le=100)
    counts_per_mm: Positive
    write_delay_ms: float = Field(ge=0, le=10_000)


NEEDS = {
    "speed": ["speed_mm_s"],
    "stop": ["for_s"],
    "emergency_stop": ["for_s"],
    "lane_full": ["lane", "for_s"],
    "light": ["gain"],
    "shadow": ["gain", "for_s"],
    "drop_frames": ["frames"],
    "hide_carton": ["frames"],
}


class Event(Settings):
    """Happens when the middle of a carton is `before_mm` short of the middle of the view."""

    kind: str
    carton: int = Field(ge=1)
    every: int = Field(MAX_CARTONS, ge=1)
    before_mm: float = 0
    for_s: float = Field(1, gt=0, le=86_400)
    frames: int = Field(1, ge=1)
    gain: float = Field(1, ge=0, le=4)
    lane: int = Field(1, ge=1, le=32)
    shake_px: float = Field(0, ge=0)
    speed_mm_s: float = Field(10, ge=10, le=20_000)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.kind not in NEEDS:
            raise ValueError(f"there is no kind `{self.kind}`. Use one of {', '.join(NEEDS)}.")
        if not self.model_fields_set.issuperset(NEEDS[self.kind]):
            raise ValueError(f"`{self.kind}` needs {' and '.join(NEEDS[self.kind])}.")
        return self


class Scenario(Settings):
    version: Literal[1]
    cartons: int = Field(ge=1, le=MAX_CARTONS)
    camera: Camera
    belt: Belt
    feed: Feed
    gates: Gates
    plc: Plc
    events: list[Event] = Field(default_factory=list)
    # Laid over the station's true settings: the way to try a station that was set up wrongly.
    station: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _belt_is_in_view(self) -> Self:
        across_mm = self.camera.size_px[1] / self.camera.px_per_mm
        if self.belt.width_mm > across_mm:
            raise ValueError(f"the camera sees {math.floor(across_mm)} mm across. Make belt.width_mm no more.")
        return self


def load_scenario(name_or_path: str, changes: dict[str, Any] | None = None) -> Scenario:
    path = named_file(name_or_path, SCENARIOS, "scenario")
    table = overlaid(overlaid(read_toml(SCENARIOS / "standard.toml"), read_toml(path)), changes or {})
    scenario = checked(Scenario, table, path)
    if scenario.belt.picture is None:
        return scenario
    belt = scenario.belt.model_copy(update={"picture": path.parent / scenario.belt.picture})
    return scenario.model_copy(update={"belt": belt})
