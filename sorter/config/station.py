"""The station file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from sorter.config.toml import Settings, checked, read_toml
from sorter.files import product_name

MAX_LANES = 32  # the width of the PLC's lane-full word

Point = tuple[float, float]


def check_corners(corners_px: list[Point]) -> list[Point]:
    if len(corners_px) != 4:
        raise ValueError("give exactly four corners.")
    turns = []
    for index in range(4):
        (ax, ay), (bx, by), (cx, cy) = corners_px[index - 2], corners_px[index - 1], corners_px[index]
        turns.append((bx - ax) * (cy - by) - (by - ay) * (cx - bx))
    if not (all(turn >= 100 for turn in turns) or all(turn <= -100 for turn in turns)):
        raise ValueError("the corners must go round the belt, starting with the two where cartons enter.")
    return corners_px


class CameraConfig(Settings):
    source: str = Field(min_length=1)
    delay_ms: float = Field(0, ge=0, le=5000)


class BeltConfig(Settings):
    corners_px: Annotated[list[Point], AfterValidator(check_corners)]
    length_mm: float = Field(ge=50, le=20_000)
    width_mm: float = Field(ge=20, le=20_000)
    camera_height_mm: float = Field(gt=0)
    tallest_carton_mm: float = Field(ge=0)
    counts_per_mm: float = Field(ge=0.1, le=1000)
    position_error_mm: float = Field(15, ge=0)

    @model_validator(mode="after")
    def _camera_is_well_above(self) -> Self:
        if self.tallest_carton_mm > self.camera_height_mm / 3:
            raise ValueError("tallest_carton_mm is over a third of camera_height_mm. Raise the camera.")
        return self


class PlcConfig(Settings):
    host: str = Field(pattern=r"^([A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*|[0-9A-Fa-f:]+)$")
    port: int = Field(502, ge=1, le=65535)
    unit_id: int = Field(1, ge=0, le=255)
    base_address: int = Field(0, ge=0, le=65536 - 40)
    word_order: Literal["high-first", "low-first"] = "high-first"
    scan_ms: float = Field(10, gt=0, le=200)


class GateConfig(Settings):
    lane: int = Field(ge=1, le=MAX_LANES)
    from_camera_mm: float = Field(gt=0, le=500_000)
    length_mm: float = Field(ge=0, le=10_000)
    stroke_ms: int = Field(ge=0, le=10_000)
    return_ms: int = Field(ge=0, le=10_000)


class StationConfig(Settings):
    version: int
    model: Path | None = None
    damage_model: Path | None = None
    camera: CameraConfig
    belt: BeltConfig
    plc: PlcConfig
    gates: list[GateConfig] = Field(min_length=1)
    routes: dict[str, int]

    @field_validator("version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != 1:
            raise ValueError(f"this release reads version 1, not {version}. Upgrade sorter.")
        return version

    @field_validator("routes", mode="before")
    @classmethod
    def _one_spelling(cls, routes: Any) -> Any:
        if not isinstance(routes, dict):
            return routes
        if any(isinstance(lane, bool) for lane in routes.values()):
            raise ValueError("a lane is a number, not true or false.")
        return {product_name(name): lane for name, lane in routes.items()}

    @model_validator(mode="after")
    def _gates_stand_apart(self) -> Self:
        free_from_mm, before, lanes = self.belt.length_mm / 2, "the camera's view", set()
        for gate in sorted(self.gates, key=lambda gate: gate.from_camera_mm):
            if gate.lane in lanes:
                raise ValueError(f"two gates have lane {gate.lane}. Give each lane one gate.")
            if gate.from_camera_mm - gate.length_mm / 2 < free_from_mm:
                raise ValueError(f"the gate of lane {gate.lane} overlaps {before}. Check its from_camera_mm.")
            lanes.add(gate.lane)
            free_from_mm, before = gate.from_camera_mm + gate.length_mm / 2, f"the gate of lane {gate.lane}"
        return self

    @model_validator(mode="after")
    def _routes_have_gates(self) -> Self:
        lanes = [gate.lane for gate in self.gates]
        for product, lane in self.routes.items():
            if lane not in lanes:
                raise ValueError(f"routes.{product} uses lane {lane}, which has no gate. Use one of {lanes}.")
        return self


def load_station(path: Path) -> StationConfig:
    """Paths in the file count from the file's own folder."""
    config = checked(StationConfig, read_toml(path), path)
    source = config.camera.source
    camera = config.camera.model_copy(update={"source": source if "://" in source else str(path.parent / source)})
    models = {key: path.parent / file for key in ("model", "damage_model") if (file := getattr(config, key))}
    return config.model_copy(update={"camera": camera} | models)
