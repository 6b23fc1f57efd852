"""Works out a gate's stroke for one carton, in belt position, or why there can be none."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from sorter.config.station import GateConfig, StationConfig
from sorter.control.budget import Delays, position_errors_mm
from sorter.records import Obstacle, Reason, Span, TrackedItem

FURTHEST_CLEAR_MM = 20_000  # keeps counts far from where they wrap
HELD_BACK = 0.03  # of the view's length
WANTED_SPARE = 0.5  # of the belt that the gate's return needs at top speed; with less, it pays to look again


@dataclass(frozen=True, slots=True)
class Stroke:
    gate: GateConfig
    item: Span
    clear: Span  # the belt around the item that is promised to hold nothing else
    reach_mm: float  # from the gate's middle to its end, with the position error

    def marks_mm(self) -> tuple[float, float, float, float]:
        """The belt positions at which the gate may move, must be out, may go back, and must be home."""
        enters_mm, leaves_mm = (self.gate.from_camera_mm + side * self.reach_mm for side in (-1, 1))
        return (
            self.clear.lead_mm + leaves_mm,
            self.item.lead_mm + enters_mm,
            self.item.tail_mm + leaves_mm,
            self.clear.tail_mm + enters_mm,
        )


def clear_around(item: TrackedItem, obstacles: Iterable[Obstacle]) -> Span:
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
    item: Span,
    clear: Span,
    gate: GateConfig,
    config: StationConfig,
    belt_mm: float,
    speed_mm_s: float,
    top_speed_mm_s: float,
    delays: Delays,
) -> Stroke | Reason | None:
    """None means not yet: the belt behind the carton is still coming into a good view."""
    error_mm = sum(position_errors_mm(config, gate, top_speed_mm_s, delays).values())
    stroke = Stroke(gate, item, clear, gate.length_mm / 2 + error_mm)
    may_move_mm, out_mm, may_return_mm, home_mm = stroke.marks_mm()

    def travel_mm(gate_ms: float) -> float:
        return max(speed_mm_s, 0) * (gate_ms + config.plc.scan_ms) / 1000

    time_in_hand_mm = out_mm - belt_mm - travel_mm(gate.stroke_ms + delays.command_ms)
    if time_in_hand_mm < 0:
        return Reason.TOO_LATE
    # What lies round the carton is settled only once it has passed under the camera.
    settled_mm = max(clear.tail_mm, item.tail_mm + config.belt.length_mm / 4)
    can_wait = belt_mm < settled_mm and time_in_hand_mm > max(
        travel_mm(3 * delays.command_ms), config.belt.length_mm / 10
    )
    spare_mm = home_mm - may_return_mm - travel_mm(gate.return_ms)
    if spare_mm < 0 or out_mm - may_move_mm < travel_mm(gate.stroke_ms):
        return None if can_wait else Reason.TOO_CLOSE
    wanted_mm = (1 + WANTED_SPARE) * top_speed_mm_s * (gate.return_ms + config.plc.scan_ms) / 1000
    if can_wait and belt_mm < clear.tail_mm and home_mm - may_return_mm < wanted_mm:
        return None
    # Spare belt lets the line speed up. Some is held back, in case the follower proves a little nearer.
    held_back_mm = min(spare_mm / 2, HELD_BACK * config.belt.length_mm)
    return replace(stroke, clear=Span(clear.lead_mm, clear.tail_mm - held_back_mm))
