"""Gives each sensor its signals, and says which of them verified each outcome."""

import math
from collections.abc import Callable
from dataclasses import replace

from sorter.config.station import StationConfig
from sorter.control import limits
from sorter.control.end_eye import EndEye
from sorter.control.gate_eyes import GateEyes, eye_counts_ahead
from sorter.control.messages import Sensors, Status, Stop
from sorter.control.recall import Recaller
from sorter.faults import Fault
from sorter.records import Obstacle, Outcome, Proof, Reason, Span


class Verifier:
    def __init__(self, config: StationConfig) -> None:
        self.recaller, self.gate_eyes = Recaller(config), GateEyes(config)
        self._config, self._end_eye = config, EndEye(config.belt.end_eye_mm or 0)
        self._has_end_eye = self._was_unproven = False
        self._status = Status(0, None)
        self._heard_at_mm, self._top_mm_s = -math.inf, 0.0

    @property
    def awaits_items(self) -> bool:
        return self._end_eye.awaits_items

    def faults(self) -> dict[Fault, str]:
        """A PLC that does not state its sensors shows them by its results."""
        relay, sensors = self._config.relay, self._status.sensors
        if self._has_end_eye:  # a line that cannot be stopped keeps the fault until it is proven well
            is_lasting = self._end_eye.trouble and relay and relay.stop_coil is None
            return {Fault.END_EYE: self._end_eye.trouble} if is_lasting else {}
        if not self._config.needs_proof or sensors & (Sensors.GATE_SENSORS | Sensors.LANE_EYES):
            return {}
        detail = "There is an end eye, but `belt.end_eye_mm` is not set." * bool(sensors & Sensors.END_EYE)
        return {Fault.NO_PROOF: detail} if sensors & Sensors.STATED or self._was_unproven else {}

    def note_obstacles(self, obstacles: Callable[[], list[Obstacle]]) -> None:
        if self._has_end_eye:
            self._end_eye.note_obstacles(obstacles())

    def take_test_run(self, unchecked_since_s: float | None) -> bool:
        """Since then, the picture has not confirmed the delay and the scale. A gate's own photo-eye needs no test."""
        has_gate_eyes = self._status.sensors & Sensors.GATE_SENSORS
        return self._has_end_eye and self._end_eye.take_test_run(None if has_gate_eyes else unchecked_since_s)

    def distrust(self, until_mm: float) -> None:
        """What starts before this place may have been moved, or misplaced by the camera."""
        self.gate_eyes.trusted_from_mm = max(self.gate_eyes.trusted_from_mm, until_mm)
        self._end_eye.distrust(until_mm)

    def hear(self, status: Status, belt_mm: float | None, speed_mm_s: float, scale_error: float) -> str:
        """`belt_mm` is the position at this reading, if known. Returns why the line must stop, if it must."""
        before, self._status = self._status, status
        self._has_end_eye = bool(self._config.belt.end_eye_mm and status.sensors & Sensors.END_EYE)
        self._heed_stops(status.stop_bits & ~before.stop_bits, status.stop_lane, speed_mm_s)
        if belt_mm is None:
            return ""
        self._heard_at_mm, self._top_mm_s = belt_mm, max(self._top_mm_s, speed_mm_s)
        if (status.eye_lane, status.eye_count) != (before.eye_lane, before.eye_count):
            at_gate_mm = belt_mm + eye_counts_ahead(status) / self._config.belt.counts_per_mm
            self.gate_eyes.hear(status.eye_lane, at_gate_mm, speed_mm_s, self.recaller.items)
        if self._has_end_eye:
            self._end_eye.hear(belt_mm, status.end_eye_blocked, scale_error)
        return self._heed_alarms()

    def note_misplaced(self, belt_mm: float, is_jam: bool) -> None:
        """Gates may have fired at wrong places of late. A pile, like sorted cartons, never reaches the end eye."""
        from_mm = belt_mm - self.recaller.last_mm - limits.SLIDES_MM
        if is_jam and self._has_end_eye:
            from_mm = min(from_mm, self._end_eye.clear_since_mm)
        self.recaller.begin_sweep(from_mm, self.recaller.gates, is_counted=is_jam)

    def verified(self, outcomes: list[Outcome], belt_mm: float, is_stopped: bool) -> list[Outcome]:
        """With an end eye, an outcome is final only once its item has passed that eye."""
        ready = []
        for outcome in map(self._by_gate_sensors, outcomes):
            self._recall_behind(outcome)
            if self._has_end_eye and outcome.is_final:
                self._end_eye.expect(outcome)
                ready += [replace(outcome, is_final=False)] * (outcome.bound_for is None)
            else:
                ready.append(outcome)
        self.recaller.advance(belt_mm, is_stopped, self._end_eye.clear_since_mm if self._has_end_eye else math.inf)
        return ready + self._end_eye.release(belt_mm) if self.awaits_items else ready

    def finish(self) -> list[Outcome]:
        """The outcomes that still wait for the end eye, unverified."""
        self.distrust(math.inf)
        return self._end_eye.release(math.inf)

    def _recall_behind(self, outcome: Outcome) -> None:
        """If the module was not heard to end a stroke, its watchdog did, and late."""
        is_unheard = outcome.is_final and outcome.reason is Reason.UNCONFIRMED and outcome.plc_said is None
        if self._config.linger_ms and is_unheard and (gate := self.recaller.gates.get(outcome.bound_for or 0)):
            tail_mm, late_ms = outcome.item.span.tail_mm, self._config.linger_ms + gate.return_ms
            reach_mm = gate.length_mm + self._top_mm_s * late_ms / 1000 + limits.RECALL_SLACK_MM
            self.recaller.recall(Span(tail_mm, tail_mm + reach_mm), [gate.lane])

    def _by_gate_sensors(self, outcome: Outcome) -> Outcome:
        if not outcome.lane:
            return outcome
        if outcome.plc_said == "arrived":
            return replace(outcome, verified=Proof.LANE_EYE)
        if self._status.sensors & Sensors.GATE_SENSORS:
            return replace(outcome, verified=Proof.GATE_SENSORS)
        self._was_unproven = True
        return outcome

    def _heed_stops(self, new_stops: int, lane: int, speed_mm_s: float) -> None:
        if not new_stops:
            return
        if new_stops & Stop.GATE_STUCK and (gate := self.recaller.gates.get(lane)):
            unnoticed_mm = speed_mm_s * (gate.return_ms + limits.STUCK_KNOWN_MS) / 1000
            stuck_at_mm = self._heard_at_mm - unnoticed_mm
            self.recaller.begin_sweep(stuck_at_mm - gate.from_camera_mm - gate.length_mm / 2, [lane])
        for stop in (Stop.ENCODER, Stop.JAM):
            if new_stops & stop:
                self.note_misplaced(self._heard_at_mm, is_jam=stop is Stop.JAM)

    def _heed_alarms(self) -> str:
        cause = ""
        while self._end_eye.alarms:
            detail, doubted = self._end_eye.alarms.pop()
            if detail:
                self.recaller.begin_sweep(doubted.lead_mm, self.recaller.gates)
            else:
                self.recaller.recall(doubted, self.recaller.gates)
            cause = cause or detail
        return cause
