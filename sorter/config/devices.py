"""The station file's tables for the camera, the PLC link and an I/O module."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sorter.config.toml import Settings

Host = Annotated[str, Field(pattern=r"^([A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*|[0-9A-Fa-f:]+)$")]
Address = Annotated[int, Field(ge=0, le=65536 - 40)]
Pixels = Annotated[int, Field(ge=0, le=20_000)]
LEAST_DELAY_MS = 0.1  # stands for a delay that is known to be none


def is_simulated(source: str) -> bool:
    return source.lower().startswith("sim://")


class CameraConfig(Settings):
    source: str = Field(min_length=1, repr=False)  # it may hold a password
    delay_ms: float = Field(0, ge=0, le=5000)  # 0 until it is measured
    # A camera keeps its own value for each of these that is not given.
    exposure_ms: float | None = Field(None, gt=0, le=1000)
    gain_db: float | None = Field(None, ge=0, le=100)
    region_px: tuple[Pixels, Pixels, Pixels, Pixels] | None = None
    frames_per_s: float | None = Field(None, ge=0.1, le=10_000)
    pixel_format: Literal["Mono8", "BayerRG8", "BayerGR8", "BayerGB8", "BayerBG8", "RGB8", "BGR8"] | None = None


class PlcConfig(Settings):
    link: Literal["tcp", "rtu", "rtu-over-tcp"] = "tcp"
    host: Host | None = None
    port: int = Field(502, ge=1, le=65535)
    device: str | None = Field(None, pattern=r"^/")
    baud: int | None = Field(None, ge=9600, le=4_000_000)
    parity: Literal["none", "even", "odd"] = "even"
    stop_bits: Literal[1, 2] = 1
    unit_id: int = Field(1, ge=0, le=255)
    base_address: Address = 0
    word_order: Literal["high-first", "low-first"] = "high-first"
    scan_ms: float = Field(10, gt=0, le=200)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        for key in ("device", "baud") if self.link == "rtu" else ("host",):
            if getattr(self, key) is None:
                raise ValueError(f'link = "{self.link}" needs `{key}`. Add it.')
        if self.link != "tcp" and self.unit_id == 0:
            raise ValueError("on a serial line, unit 0 is every device at once. Give the PLC's own unit_id.")
        return self


class RelayConfig(Settings):
    first_coil: Address = 0
    spare_coil: Address
    pulse_address: Address | None = None
    watchdog_ms: int | None = Field(None, ge=50, le=1000)
    counter_address: Address | None = None
    running_input: Address | None = None
    lane_full_input: Address | None = None
    end_eye_input: Address | None = None
    stop_coil: Address | None = None

    @model_validator(mode="after")
    def _is_fail_safe(self) -> Self:
        if (self.pulse_address is None) == (self.watchdog_ms is None):
            raise ValueError("a dead PC must not leave a gate out. Give either pulse_address or watchdog_ms.")
        for key, coil in (("spare_coil", self.spare_coil), ("stop_coil", self.stop_coil)):
            if self.pulse_address is None or coil is None:
                continue
            if not 0 <= self.pulse_address + coil - self.first_coil < 65536:
                raise ValueError(f"{key} has no pulse register. Give a coil after the gates' coils.")
        return self

    @model_validator(mode="after")
    def _stop_coil_is_its_own(self) -> Self:
        if self.stop_coil == self.spare_coil:
            raise ValueError("stop_coil is the spare coil, which is tried at every start. Give another coil.")
        return self
