"""How far a carton may be from where the station believes. The planner and `sorter check` use the same sums."""

from dataclasses import dataclass

from sorter.config.station import NEAR_AXIS, GateConfig, StationConfig

PICTURE_DRIFT = 0.005  # of the distance, where the belt's position comes from the picture


@dataclass(frozen=True, slots=True)
class Delays:
    """As measured on the running devices."""

    camera_uncertainty_s: float = 0.0
    link_uncertainty_s: float = 0.0
    exchange_s: float = 0.0  # one request and its reply

    @property
    def command_ms(self) -> float:
        """For a command to reach the PLC, beyond its scan: behind a write and a read that have just begun."""
        return 30 + 3000 * self.exchange_s


def position_errors_mm(config: StationConfig, gate: GateConfig, speed_mm_s: float, delays: Delays) -> dict[str, float]:
    """On each side of a carton, by cause. The PLC's scan comes on top: it allows for that itself as it fires."""
    belt = config.belt
    return {
        "allowance": belt.position_error_mm,
        "carton height": NEAR_AXIS * belt.length_mm * belt.tallest_carton_mm / belt.camera_height_mm,
        "camera delay": speed_mm_s * delays.camera_uncertainty_s,
        "link delay": speed_mm_s * delays.link_uncertainty_s,
        "drift": 0 if config.has_encoder else PICTURE_DRIFT * gate.from_camera_mm,
    }
