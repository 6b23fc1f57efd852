"""A scenario file: the line, what rides on it, and what happens to it."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sorter.config.toml import Settings, checked, named_file, overlaid, read_toml
from sorter.files import ASSETS
from sorter.sim.events import MAX_CARTONS, Chaos, Event

SCENARIOS = ASSETS / "scenarios"


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("give the smaller number first.")
    return pair


Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Area = Annotated[float, Field(ge=0.001, le=0.9)]
Length = Annotated[float, Field(ge=0, le=100_000)]
Side = Annotated[int, Field(ge=120, le=5000)]
Tilt = Annotated[float, Field(ge=-10, le=10)]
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
    tilt_deg: tuple[Tilt, Tilt, Tilt]
    distortion: float = Field(ge=-1, le=1)
    delay_ms: float = Field(ge=0, le=1000)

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
    target_every: int | None = Field(None, ge=1)  # cartons, of which the first is the calibration target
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
    sensors: bool

    def centre_mm(self, lane: int) -> float:
        return self.first_mm + (lane - 1) * self.pitch_mm


class Plc(Settings):
    kind: Literal["plc", "pulse-module", "watchdog-module", "plain-module"]
    link: Literal["tcp", "rtu", "rtu-over-tcp"]
    baud: int = Field(ge=9600)
    echo: bool
    counter: bool
    scan_ms: int = Field(ge=1, le=100)
    counts_per_mm: Positive
    write_delay_ms: float = Field(ge=0, le=10_000)


class Scenario(Settings):
    version: Literal[1]
    cartons: int = Field(ge=1, le=MAX_CARTONS)
    camera: Camera
    belt: Belt
    feed: Feed
    gates: Gates
    plc: Plc
    events: list[Event] = Field(default_factory=list)
    chaos: Chaos | None = None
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
