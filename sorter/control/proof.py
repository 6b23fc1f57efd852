"""Says which sensor verified each outcome, and recalls the records that a fault has put in doubt."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from sorter.config.station import StationConfig
from sorter.control import limits
from sorter.control.end_eye import EndEye
from sorter.control.gate_eyes import GateEyes
from sorter.control.messages import Sensors, Status, Stop
from sorter.faults import Fault
from sorter.records import Obstacle, Outcome, Proof, Recall, Span, TrackedItem

EYE_COUNT_BEHIND = 8192  # an eye's count has 16 bits, and lies ahead of the encoder's, or a little behind


def eye_counts_ahead(status: Status) -> int:
    """From the encoder's count to where the last front that a photo-eye saw reaches the middle of its gate."""
    return (status.eye_count - (status.encoder or 0) + EYE_COUNT_BEHIND) % 2**16 - EYE_COUNT_BEHIND


@dataclass(slots=True)
class Sweep:
    """A gate may be out, and takes whatever reaches it until the belt stands."""

    from_mm: float
    gate_mm: float
    lanes: set[int]


class Verifier:
    def __init__(self, config: StationConfig, now_s: float) -> None:
        self.recalls: list[Recall] = []
        self.gate_eyes = GateEyes(config)
        self.end_eye = EndEye(config.belt.end_eye_mm) if config.belt.end_eye_mm else None
        self._config, self._gates = config, {gate.lane: gate for gate in config.gates}
        self._last_mm = max(config.belt.end_eye_mm or 0, *(gate.from_camera_mm for gate in config.gates))
        self._items: deque[TrackedItem] = deque()  # those that may still be on the belt
        self._clear_since_s = now_s - limits.FORGOTTEN_S  # of the items before those, the last to pass every gate
        self._status: Status | None = None
        self._heard_at_mm = -math.inf
        self._sweep: Sweep | None = None
        self._was_unproven = False

    @property
    def has_end_eye(self) -> bool:
        return bool(self.end_eye and self._status and self._status.sensors & Sensors.END_EYE)

    @property
    def awaits_items(self) -> bool:
        return bool(self.end_eye and self.end_eye.awaits_items)

    def faults(self) -> dict[Fault, str]:
        """A PLC that does not state its sensors shows them by its first result."""
        sensors = self._status.sensors if self._status else 0
        if not self._config.needs_proof or self.has_end_eye or sensors & (Sensors.GATE_SENSORS | Sensors.LANE_EYES):
            return {}
        detail = "There is an end eye, but `belt.end_eye_mm` is not set." * bool(sensors & Sensors.END_EYE)
        return {Fault.NO_PROOF: detail} if sensors & Sensors.STATED or self._was_unproven else {}

    def note_item(self, item: TrackedItem) -> None:
        self._items.append(replace(item, identification=replace(item.identification, evidence=None)))

    def note_obstacles(self, obstacles: Callable[[], list[Obstacle]]) -> None:
        if self.end_eye and self.has_end_eye:
            self.end_eye.note_obstacles(obstacles())

    def take_test_run(self, is_scale_checked: bool) -> bool:
        return bool(self.end_eye and self.has_end_eye and self.end_eye.take_test_run(is_scale_checked))

    def distrust(self, until_mm: float) -> None:
        self.gate_eyes.trusted_from_mm = max(self.gate_eyes.trusted_from_mm, until_mm)
        if self.end_eye:
            self.end_eye.distrust(until_mm)

    def hear(self, status: Status, belt_mm: float | None, speed_mm_s: float, scale_error: float) -> str:
        """`belt_mm` is the position at this reading, if known. Returns why the line must stop, if it must."""
        before, self._status = self._status, status
        if (
            belt_mm is not None
            and before
            and (status.eye_lane, status.eye_count) != (before.eye_lane, before.eye_count)
        ):
            at_gate_mm = belt_mm + eye_counts_ahead(status) / self._config.belt.counts_per_mm
            self.gate_eyes.hear(status.eye_lane, at_gate_mm, speed_mm_s, self._items)
        new_stops = status.stop_bits & ~(before.stop_bits if before else 0)
        if new_stops & Stop.GATE_STUCK and status.stop_lane in self._gates:
            gate = self._gates[status.stop_lane]
            unnoticed_mm = speed_mm_s * (gate.return_ms + limits.STUCK_KNOWN_MS) / 1000
            self._begin_sweep(self._heard_at_mm - unnoticed_mm - gate.from_camera_mm - gate.length_mm / 2, [gate.lane])
        if new_stops & (Stop.ENCODER | Stop.JAM):
            self.note_misplaced(self._heard_at_mm, bool(new_stops & Stop.JAM))
        self._heard_at_mm = self._heard_at_mm if belt_mm is None else belt_mm
        if not (self.end_eye and self.has_end_eye) or belt_mm is None:
            return ""
        self.end_eye.hear(belt_mm, status.end_eye_blocked, scale_error)
        return self._heed_alarms(self.end_eye)

    def note_misplaced(self, belt_mm: float, is_jam: bool) -> None:
        """Gates may have fired at wrong places of late. A pile, like sorted cartons, never reaches the end eye."""
        from_mm = belt_mm - self._last_mm - limits.SLIDES_MM
        if is_jam and self.end_eye and self.has_end_eye:
            from_mm = min(from_mm, self.end_eye.clear_since_mm)
        self._begin_sweep(from_mm, self._gates)

    def verified(self, outcomes: list[Outcome], belt_mm: float, is_stopped: bool) -> list[Outcome]:
        """With an end eye, an outcome is final only once its item has passed that eye."""
        ready, end_eye = [], self.end_eye
        for outcome in map(self._by_gate_sensors, outcomes):
            if end_eye and self.has_end_eye and outcome.is_final:
                end_eye.expect(outcome)
                ready += [replace(outcome, is_final=False)] * (outcome.bound_for is None)
            else:
                ready.append(outcome)
        if sweep := self._sweep:
            until_mm = belt_mm - sweep.gate_mm + limits.RECALL_SLACK_MM
            sweep.from_mm = max(sweep.from_mm, self._recall(Span(sweep.from_mm, until_mm), sweep.lanes))
            self._sweep = sweep if is_stopped else None
        while self._items and self._items[0].span.tail_mm < belt_mm - self._last_mm - 2 * limits.SLIDES_MM:
            item = self._items.popleft()
            if not end_eye or item.span.lead_mm < end_eye.clear_since_mm:
                self._clear_since_s = item.time_s
        return ready + (end_eye.release(belt_mm) if end_eye else [])

    def finish(self) -> list[Outcome]:
        """The outcomes that still wait for the end eye, unverified."""
        self.distrust(math.inf)
        return self.end_eye.release(math.inf) if self.end_eye else []

    def _by_gate_sensors(self, outcome: Outcome) -> Outcome:
        if not outcome.lane:
            return outcome
        if outcome.plc_said == "arrived":
            return replace(outcome, verified=Proof.LANE_EYE)
        if self._status and self._status.sensors & Sensors.GATE_SENSORS:
            return replace(outcome, verified=Proof.GATE_SENSORS)
        self._was_unproven = True
        return outcome

    def _heed_alarms(self, end_eye: EndEye) -> str:
        cause = ""
        while end_eye.alarms:
            detail, doubted = end_eye.alarms.pop()
            if math.isinf(doubted.tail_mm):
                self._begin_sweep(doubted.lead_mm, self._gates)
            else:
                self._recall(doubted, self._gates)
            cause = cause or detail
        return cause

    def _begin_sweep(self, from_mm: float, lanes: Iterable[int]) -> None:
        gates = [self._gates[lane] for lane in lanes]
        first_mm = min(gate.from_camera_mm - gate.length_mm / 2 for gate in gates)
        sweep = Sweep(from_mm - limits.RECALL_SLACK_MM, first_mm, {gate.lane for gate in gates})
        if other := self._sweep:
            sweep = Sweep(min(sweep.from_mm, other.from_mm), min(first_mm, other.gate_mm), sweep.lanes | other.lanes)
        self._sweep = sweep

    def _recall(self, span: Span, lanes: Iterable[int]) -> float:
        """Returns where the last of those items ends."""
        items = [item for item in self._items if item.span.tail_mm > span.lead_mm and item.span.lead_mm < span.tail_mm]
        times_s = [item.time_s for item in items]
        if items and items[0] is self._items[0] and span.lead_mm < items[0].span.lead_mm - limits.SLIDES_MM:
            times_s.append(self._clear_since_s)  # it reaches back to items that are forgotten
        if times_s:
            self.recalls.append(Recall(min(times_s), max(times_s), tuple(sorted(lanes))))
        return max((item.span.tail_mm for item in items), default=-math.inf)
