"""Works out a gate's stroke for one carton, in belt position, or why there can be none."""

from collections.abc import Iterable
from dataclasses import dataclass

from sorter.config.station import GateConfig, StationConfig
from sorter.records import Obstacle, Reason, Sighting, Span

LINK_S = 0.03  # allowed for a command to reach the PLC, beyond its scan
FURTHEST_CLEAR_MM = 20_000  # keeps counts far from where they wrap
SPEED_ALLOWANCE = 1.25  # before sending, try to see enough clear belt for the line to speed up this much


@dataclass(frozen=True, slots=True)
class Stroke:
    """Four belt positions, in their order."""

    gate: GateConfig
    clear_from_mm: float  # whatever is ahead has left the gate, so it may move
    lead_mm: float  # the carton reaches the gate, which must be out
    tail_mm: float  # the carton has left the gate
    clear_until_mm: float  # whatever is behind reaches the gate, which must be home


def clear_around(item: Sighting, obstacles: Iterable[Obstacle]) -> Span:
    """The belt around an item that holds nothing else. It is shorter than the item if something overlaps."""
    lead_mm, tail_mm = item.span.lead_mm - FURTHEST_CLEAR_MM, item.span.tail_mm + FURTHEST_CLEAR_MM
    for obstacle in obstacles:
        if obstacle.item_id != item.id:
            if obstacle.span.lead_mm < item.span.lead_mm:
                lead_mm = max(lead_mm, obstacle.span.tail_mm)
            else:
                tail_mm = min(tail_mm, obstacle.span.lead_mm)
    return Span(lead_mm, tail_mm)


def plan_stroke(
    item: Span, clear: Span, gate: GateConfig, config: StationConfig, belt_mm: float, speed_mm_s: float
) -> Stroke | Reason | None:
    """None means not yet: the belt behind the carton is still coming into a good view."""
    reach_mm = gate.length_mm / 2 + config.belt.position_error_mm
    stroke = Stroke(
        gate,
        clear_from_mm=clear.lead_mm + gate.from_camera_mm + reach_mm,
        lead_mm=item.lead_mm + gate.from_camera_mm - reach_mm,
        tail_mm=item.tail_mm + gate.from_camera_mm + reach_mm,
        clear_until_mm=clear.tail_mm + gate.from_camera_mm - reach_mm,
    )

    def travel_mm(gate_ms: float) -> float:
        return max(speed_mm_s, 0) * (gate_ms + config.plc.scan_ms) / 1000

    spare_mm = stroke.lead_mm - belt_mm - travel_mm(gate.stroke_ms + 1000 * LINK_S)
    if spare_mm < 0:
        return Reason.TOO_LATE
    if stroke.lead_mm - stroke.clear_from_mm < travel_mm(gate.stroke_ms):
        return Reason.TOO_CLOSE
    # The follower's place is settled once it is under the camera.
    can_wait = clear.tail_mm > belt_mm and spare_mm > max(
        3 * travel_mm(1000 * LINK_S), config.belt.length_mm / 10
    )
    room_mm = stroke.clear_until_mm - stroke.tail_mm
    if room_mm >= travel_mm(gate.return_ms) * (SPEED_ALLOWANCE if can_wait else 1):
        return stroke
    return None if can_wait else Reason.TOO_CLOSE
