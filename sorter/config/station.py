"""The station file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from sorter.config.devices import CameraConfig, Host, PlcConfig, RelayConfig, is_simulated
from sorter.config.toml import Settings, checked, overlaid, read_toml
from sorter.config.upgrade import upgrade_of
from sorter.files import product_name

MAX_LANES = 32  # the width of the PLC's lane-full word
NEAR_AXIS = 0.04  # of the view: an edge is measured within this of the middle, where height hardly displaces it

Point = tuple[float, float]
# The settings that `unmeasured` can name. "belt" is its corners, size and heights.
Mark = Literal[
    "plc.scan_ms",
    "belt",
    "belt.counts_per_mm",
    "camera.delay_ms",
    "gates.from_camera_mm",
    "gates.length_mm",
    "gates.stroke_ms",
    "gates.return_ms",
    "belt.end_eye_mm",
    "allow_unverified",
]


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


class Lens(Settings):
    """Radial distortion, as in OpenCV's camera model."""

    centre_px: Point
    focal_px: float = Field(gt=0)
    k1: float = Field(ge=-10, le=10)
    k2: float = Field(0, ge=-100, le=100)


class BeltConfig(Settings):
    corners_px: Annotated[list[Point], AfterValidator(check_corners)]
    length_mm: float = Field(ge=50, le=20_000)
    width_mm: float = Field(ge=20, le=20_000)
    camera_height_mm: float = Field(gt=0)
    tallest_carton_mm: float = Field(ge=0)
    counts_per_mm: float = Field(ge=0.1, le=1000)
    position_error_mm: float = Field(10, ge=0)
    top_speed_mm_s: float | None = Field(None, gt=0, le=20_000)
    least_gap_mm: float | None = Field(None, gt=0)
    end_eye_mm: float | None = Field(None, gt=0, le=500_000)
    lens: Lens | None = None

    @model_validator(mode="after")
    def _camera_is_well_above(self) -> Self:
        if self.tallest_carton_mm > self.camera_height_mm / 3:
            raise ValueError("tallest_carton_mm is over a third of camera_height_mm. Raise the camera.")
        return self


class GateConfig(Settings):
    lane: int = Field(ge=1, le=MAX_LANES)
    from_camera_mm: float = Field(gt=0, le=500_000)
    length_mm: float = Field(ge=0, le=10_000)
    stroke_ms: int = Field(ge=0, le=10_000)
    return_ms: int = Field(ge=0, le=10_000)


class JournalConfig(Settings):
    max_mb: float = Field(4000, ge=1)


class PageConfig(Settings):
    host: Host = "127.0.0.1"
    port: int = Field(8750, ge=0, le=65535)


class MqttConfig(Settings):
    host: Host
    port: int = Field(1883, ge=1, le=65535)
    topic: str = Field("sorter", pattern=r"^[^#+$\x00][^#+\x00]*$")
    user: str | None = None
    password: SecretStr | None = None
    tls: bool = False


class StationConfig(Settings):
    version: int
    model: Path | None = None
    damage_model: Path | None = None
    allow_strangers: bool = False
    allow_unverified: bool = False
    unmeasured: list[Mark] = Field([])
    camera: CameraConfig
    belt: BeltConfig
    plc: PlcConfig
    relay: RelayConfig | None = None
    journal: JournalConfig = Field(default_factory=JournalConfig.model_construct)
    page: PageConfig = Field(default_factory=PageConfig.model_construct)
    mqtt: MqttConfig | None = None
    gates: list[GateConfig] = Field(min_length=1)
    routes: dict[str, int]

    @field_validator("version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version not in (1, 2):
            raise ValueError(f"this release reads versions 1 and 2, not {version}. Upgrade sorter.")
        return version

    @field_validator("routes", mode="before")
    @classmethod
    def _one_spelling(cls, routes: Any) -> Any:
        if not isinstance(routes, dict):
            return routes
        for key, lane in routes.items():
            if key in cls.model_fields and type(lane) is not int:
                raise ValueError(f"`{key}` is not a product. Move it to the top of the file, above the first table.")
            if isinstance(lane, bool):
                raise ValueError(f"the lane of {key} is a number, not true or false.")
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
    def _end_eye_is_beyond_the_gates(self) -> Self:
        last = max(self.gates, key=lambda gate: gate.from_camera_mm)
        if self.belt.end_eye_mm is not None and self.belt.end_eye_mm <= last.from_camera_mm + last.length_mm / 2:
            raise ValueError(f"belt.end_eye_mm is not beyond the gate of lane {last.lane}. Measure it from the camera.")
        return self

    @model_validator(mode="after")
    def _coils_have_one_job(self) -> Self:
        if self.relay:
            gates_coils = [self.relay.first_coil + gate.lane - 1 for gate in self.gates]
            if self.relay.spare_coil in gates_coils:
                raise ValueError("relay.spare_coil drives a gate. Give a coil that is wired to nothing.")
            if self.relay.stop_coil in gates_coils:
                raise ValueError("relay.stop_coil drives a gate. Give the coil that is wired to the belt's stop.")
        return self

    @property
    def marked_settings(self) -> list[Mark]:
        """The physical values in `unmeasured` that this station uses."""
        is_used = {
            "allow_unverified": False,
            "belt.counts_per_mm": self.has_encoder,
            "belt.end_eye_mm": self.belt.end_eye_mm is not None,
        }
        return [name for name in self.unmeasured if is_used.get(name, True)]

    @property
    def guessed_settings(self) -> list[str]:
        """The names of physical values that were neither measured nor entered. No gate fires on those.

        The template's values are true of the simulated line.
        """
        return [] if is_simulated(self.camera.source) else list(self.marked_settings)

    @property
    def linger_ms(self) -> int:
        """How long a gate may stay out past its time, once the station has lost touch with it."""
        return (self.relay and self.relay.watchdog_ms) or 0

    @property
    def needs_proof(self) -> bool:
        """The template's allowance is for the simulated line alone."""
        is_inherited = "allow_unverified" in self.unmeasured and not is_simulated(self.camera.source)
        return is_inherited or not self.allow_unverified

    @property
    def has_encoder(self) -> bool:
        return self.relay is None or self.relay.counter_address is not None

    @model_validator(mode="after")
    def _routes_have_gates(self) -> Self:
        lanes = [gate.lane for gate in self.gates]
        for product, lane in self.routes.items():
            if lane not in lanes:
                raise ValueError(f"routes.{product} uses lane {lane}, which has no gate. Use one of {lanes}.")
        return self


def station_file(file_or_folder: Path) -> Path:
    return file_or_folder / "station.toml" if file_or_folder.is_dir() else file_or_folder


def load_station(path: Path) -> StationConfig:
    return station_from(read_toml(path), path)


def upgrade_for(table: Mapping[str, Any], blamed: Path | str) -> dict[str, Any]:
    """The changes that bring a station file to the newest version."""
    return upgrade_of(checked(StationConfig, table, blamed).model_dump(exclude_unset=True))


def station_from(table: Mapping[str, Any], path: Path, blamed: str | None = None) -> StationConfig:
    """Paths in the file count from the file's own folder."""
    config = checked(StationConfig, overlaid(table, upgrade_for(table, blamed or path)), blamed or path)
    source = config.camera.source
    camera = config.camera.model_copy(update={"source": source if "://" in source else str(path.parent / source)})
    models = {key: path.parent.absolute() / file for key in ("model", "damage_model") if (file := getattr(config, key))}
    return config.model_copy(update={"camera": camera} | models)
