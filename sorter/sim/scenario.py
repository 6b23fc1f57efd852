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
Slant = Annotated[float, Field(ge=-3, le=3)]
Offset = Annotated[float, Field(ge=-10_000, le=10_000)]
Extent = Annotated[float, Field(ge=1, le=20_000)]
HoleShare = Annotated[float, Field(ge=0.05, le=0.9)]


class Camera(Settings):
    size_px: tuple[Side, Side]
    frames_per_s: float = Field(ge=2, le=1000)
    view_mm: float = Field(ge=100, le=10_000)
    height_mm: Positive
    exposure_ms: float = Field(ge=0, le=100)
    noise: float = Field(ge=0, le=50)
    uneven_light: Share
    shadow: Share
    shadow_slant: tuple[Slant, Slant]
    shadow_blur: float = Field(ge=0, le=0.3)
    shadow_tint_rgb: tuple[Share, Share, Share]
    specks: int = Field(ge=0, le=1000)
    auto_exposure: bool
    tilt_deg: tuple[Tilt, Tilt, Tilt]
    distortion: float = Field(ge=-1, le=1)
    delay_ms: float = Field(ge=0, le=1000)
    jitter_ms: float = Field(ge=0, le=100)
    colour_noise: float = Field(ge=0, le=50)
    colour_noise_px: float = Field(ge=1, le=100)
    jpeg_quality: int = Field(ge=0, le=100)
    trail: float = Field(ge=0, le=0.9)
    sway_mm: float = Field(ge=0, le=50)
    sway_hz: float = Field(gt=0, le=100)

    @property
    def px_per_mm(self) -> float:
        return self.size_px[0] / self.view_mm


class Light(Settings):
    sun_gain: float = Field(ge=1, le=4)
    sun_at_mm: tuple[Offset, Offset]
    sun_size_mm: tuple[Extent, Extent]
    sun_angle_deg: float
    sun_penumbra_mm: float = Field(ge=1, le=1000)
    sun_from_s: float = Field(ge=0)
    flicker: Share
    flicker_period_px: int = Field(ge=4, le=5000)
    flicker_beat_hz: float = Field(ge=-1000, le=1000)


class Belt(Settings):
    width_mm: float = Field(ge=20)
    speed_mm_s: float = Field(ge=10, le=20_000)
    acceleration_mm_s2: float = Field(ge=10)
    colour_rgb: tuple[Level, Level, Level]
    picture: Path | None = None  # a photo of an empty belt, in place of colour and texture
    texture: Share
    seam: bool
    stains: int = Field(ge=0, le=1000)
    loop_views: float = Field(ge=2, le=50)  # the return run is as long as the top
    surface: Literal["plain", "modular", "perforated", "rollers"]
    pitch_mm: float = Field(ge=5, le=500)
    relief: Share
    hole_share: tuple[HoleShare, HoleShare]
    labels: int = Field(ge=0, le=100)
    tapes: int = Field(ge=0, le=100)
    bracket_mm: float = Field(ge=0)

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.picture and self.surface != "plain":
            raise ValueError("a picture takes the place of the surface. Give `picture` or `surface`, not both.")
        if self.surface == "rollers" and (self.labels or self.tapes):
            raise ValueError("rollers have no loop to stick things to. Set `labels` and `tapes` to 0.")
        if self.bracket_mm > self.width_mm / 4:
            raise ValueError("the bracket reaches over more than a quarter of the belt. Lower `bracket_mm`.")
        return self


class Feed(Settings):
    first_mm: float = Field(ge=-10_000, le=1_000_000)
    gap_mm: Annotated[tuple[Length, Length], AfterValidator(_ascending)]
    angle_deg: Annotated[tuple[float, float], AfterValidator(_ascending)]
    strangers: Share
    touching: Share
    striped: Share
    damaged: Share
    damage_area: Annotated[tuple[Area, Area], AfterValidator(_ascending)]
    wrapped: Share
    glare: Share
    bags: Share
    overlong: Share
    stacked: Share
    side_by_side: Share
    belt_coloured_boxes: Share
    side_gap_mm: Annotated[tuple[Length, Length], AfterValidator(_ascending)]
    target_every: int | None = Field(None, ge=1)  # cartons, of which the first is the calibration target
    goods: Literal["cartons", "produce"] = "cartons"
    products: list[str] | None = Field(None, min_length=1)
    size_mm: tuple[Positive, Positive, Positive] | None = None

    @model_validator(mode="after")
    def _shares_fit_together(self) -> Self:
        for keys in (("bags", "overlong"), ("stacked", "side_by_side", "belt_coloured_boxes")):
            if sum(getattr(self, key) for key in keys) > 1 + 1e-9:
                raise ValueError(f"{' + '.join(keys)} is more than 1. Lower one of these shares.")
        if self.stacked and self.goods == "produce":
            raise ValueError("round produce cannot be stacked. Set `stacked` to 0.")
        return self


class Gates(Settings):
    count: int = Field(ge=1, le=32)
    first_mm: Positive
    pitch_mm: Positive
    length_mm: Positive
    stroke_ms: int = Field(gt=0)
    return_ms: int = Field(gt=0)
    sensors: bool
    end_eye: bool

    @property
    def end_eye_mm(self) -> float:
        return self.centre_mm(self.count) + self.length_mm / 2 + 200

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
    light: Light
    belt: Belt
    feed: Feed
    gates: Gates
    plc: Plc
    events: list[Event] = Field(default_factory=list)
    chaos: Chaos | None = None
    # Laid over the station's true settings: the way to try a station that was set up wrongly.
    station: dict[str, Any] = Field(default_factory=dict)

    @property
    def loop_px(self) -> int:
        return round(self.belt.loop_views * self.camera.size_px[0])

    @property
    def loop_mm(self) -> float:
        return self.loop_px / self.camera.px_per_mm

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
