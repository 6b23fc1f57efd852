"""The station's core. Frames, the PLC's status and the time go in; what to write and outcomes come out.

It only wires the packages together. None of it does I/O, so the service, the simulator and the black box's replay
run the very same logic.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from sorter.belt.events import BeltEvent
from sorter.belt.position import BeltPosition
from sorter.config.station import StationConfig
from sorter.control.budget import Delays
from sorter.control.diagnosis import PlcMonitor, link_fault
from sorter.control.dispatch import Dispatcher
from sorter.control.gates import Gates, Motion, Output, Reading
from sorter.control.handshake import Handshake
from sorter.control.interlock import Interlock
from sorter.control.proof import Verifier
from sorter.control.relay import Relay
from sorter.control.selfcheck import SelfCheck
from sorter.errors import BadInputError, DeviceError, SorterError
from sorter.faults import Fault, fault_bits
from sorter.identify.identifier import Identifier
from sorter.inspection import Inspection
from sorter.records import Drift, Frame, Outcome, Reason, Recall, TrackedItem
from sorter.routing.lanes import Lanes
from sorter.routing.plan import SortPlan
from sorter.vision.health import FrameMonitor
from sorter.vision.pipeline import VisionPipeline
from sorter.vision.view import BeltView


class Snapshot(NamedTuple):
    """The station at one moment. Nothing in it changes, so any thread may read it."""

    faults: Mapping[Fault, str]
    plan: SortPlan
    draining: tuple[int, ...]  # lanes
    speed_mm_s: float
    is_teaching: bool
    view: BeltView
    lanes_full: tuple[int, ...]
    was_connected: bool  # has it ever had the PLC to itself?


def gates_for(config: StationConfig, new_session: Callable[[], int]) -> Gates:
    return Relay(config.plc.scan_ms, not config.linger_ms) if config.relay else Handshake(new_session)


class Station:
    def __init__(
        self,
        config: StationConfig,
        plan: SortPlan,
        vision: VisionPipeline,
        gates: Gates,
        now_s: float,
        lane_contents: Iterable[tuple[int, str]] = (),
        drifts: Iterable[Drift] = (),
    ) -> None:
        self.plan, self.vision = plan.checked(), vision
        self.faults: dict[Fault, str] = {}  # with any detail that is known
        self.checks, self._verifier = SelfCheck(config, drifts), Verifier(config)
        self.belt = BeltPosition(vision.view, config.belt.counts_per_mm, config.has_encoder, self.checks.first_delay_s)
        self.inspection = Inspection(vision, Identifier(plan.recogniser))
        self.lanes = Lanes(plan.routes, lane_contents)
        self.plc = PlcMonitor(now_s)
        self._camera = FrameMonitor(vision.view, now_s)
        self._dispatcher = Dispatcher(config, gates)
        self._interlock = Interlock(config, self._dispatcher, gates, self.plc, self._verifier)
        self._config, self._gates = config, gates
        self._is_teaching, self._rest_s = False, 0.0
        self._outcomes: list[Outcome] = []

    @property
    def is_settled(self) -> bool:
        """Has every command had its answer?"""
        return self._gates.is_idle

    @property
    def eye_shifts_mm(self) -> dict[int, int]:
        return self._verifier.gate_eyes.shifts_mm

    def snapshot(self) -> Snapshot:
        return Snapshot(
            faults=MappingProxyType(dict(self.faults)),
            plan=self.plan,
            draining=tuple(self.lanes.draining),
            speed_mm_s=self.belt.encoder.speed_mm_s,
            is_teaching=self._is_teaching,
            view=self.vision.view,
            lanes_full=self.plc.lanes_full,
            was_connected=self.plc.was_connected,
        )

    def set_teaching(self, is_teaching: bool) -> None:
        """While it is on, every item goes to reject."""
        self._is_teaching = is_teaching

    def change(self, plan: SortPlan) -> None:
        """Cartons that are on their way keep their lanes."""
        self.plan, self.inspection.identifier.recogniser = plan, plan.recogniser
        self.lanes.reroute(plan.routes)

    def lane_cleared(self, lane: int) -> set[str]:
        """Returns the products that are gone from it."""
        if lane not in self.lanes.draining:
            raise BadInputError(f"Lane {lane} is not waiting to be cleared.")
        if self._dispatcher.bound_for(lane) & self.lanes.leftovers(lane):
            raise SorterError(f"Cartons are still on their way to lane {lane}. Empty it once they have arrived.")
        return self.lanes.clear(lane)

    def on_frame(self, frame: Frame) -> None:
        if self._camera.accepts(frame, self.belt.stands):
            self.belt.add_frame(frame)
            self._inspect(frame.time_s)

    def on_camera_error(self, message: str) -> None:
        """The detail for the fault, should the frames stay away."""
        self._camera.error = message

    def on_reading(self, reading: Reading) -> None:
        status, news = reading.status, self.plc.hear(reading, self._gates.is_open)
        if news is None:
            return
        if news.has_restarted:
            self._lose_position(reading.received_s)
        self._dispatcher.hear(self._gates.on_status(status))
        if status.encoder is not None:
            self.belt.add_count(status.clock_ms, status.encoder, reading.received_s, reading.round_trip_s)
            self._heed_belt(reading.received_s)
        self._hear_sensors(reading)
        if not self._gates.is_open or news.has_stopped:
            self._interlock.distrust_view(Reason.LINE_STOPPED if self._gates.is_open else Reason.NO_PLC)
        self._inspect(reading.received_s)

    def on_link_error(self, error: DeviceError) -> None:
        self.plc.link_error = error
        if link_fault(error) is not Fault.NO_PLC:  # nothing may be written to that device
            self._dispatcher.hear(self._gates.abandon())
            self._lose_position(self.plc.status_at_s)

    def cycle(self, now_s: float, warnings: Mapping[Fault, str] | None = None) -> Output:
        """Plans, and returns what to write. The heartbeat in it advances only here."""
        self._inspect(now_s)
        if camera_faults := self._camera.faults(now_s, self.vision.camera_fault):
            self.belt.note_no_picture(now_s)
            self._heed_belt(now_s)
        self.faults = camera_faults | self.plc.faults(now_s)
        self.faults |= self.vision.warnings() | self.lanes.warnings() | dict(warnings or {})
        self.faults |= self.checks.faults(self.belt.monitor, self._verifier.gate_eyes.shifts_mm, now_s)
        self.faults |= self._verifier.faults()
        self._dispatcher.use_gates(self.checks.gates)
        if Fault.NO_PLC in self.faults:
            self._interlock.distrust_view(Reason.NO_PLC)
            if self._config.has_encoder:
                self._lose_position(now_s)
        else:
            self._plan_strokes(now_s)
        self._dispatcher.hear(self._gates.advance(now_s, self._motion(now_s)))
        self._verify(self.belt.counted_mm(now_s) or self._interlock.belt_mm)  # the belt runs on without the camera
        output = self._gates.output(fault_bits(self.faults))
        may_rest = self._gates.is_idle and self.belt.can_skip_frames and not self._verifier.awaits_items
        self._rest_s = self.vision.sampler.rest_s(self.belt.encoder.speed_mm_s) if may_rest else 0
        return replace(output, rest_until_s=self._camera.frame_at_s + self._rest_s) if self._rest_s else output

    def begin_shutdown(self) -> None:
        """Sends all that is on its way to reject. Keep cycling until settled, to learn what had fired."""
        self.belt.drop_waiting_frames()
        self._dispatcher.distrust(math.inf, Reason.NO_PLC)
        for item in self.inspection.finish():
            self._dispatch(item)
        if self._gates.is_open:
            self._dispatcher.hear(self._gates.flush())

    def finish(self) -> None:
        """Gives every item that is still open its outcome."""
        self.begin_shutdown()
        self._dispatcher.hear(self._gates.abandon())
        self._verify(self._interlock.belt_mm)
        self._outcomes += self._verifier.finish()

    def take_outcomes(self) -> list[Outcome]:
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def take_findings(self) -> list[Recall | Drift]:
        """For the journal, after the outcomes."""
        findings: list[Recall | Drift] = [*self._verifier.recaller.recalls, *self.checks.drifts]
        self._verifier.recaller.recalls, self.checks.drifts = [], []
        return findings

    def _inspect(self, now_s: float) -> None:
        self._heed_belt(now_s)
        for frame, position in self.belt.placed_frames(now_s, bool(self._rest_s), self.vision.has_items):
            self._interlock.belt_mm = position.belt_mm
            self._heed_belt(now_s)
            if not position.is_counted:
                self._interlock.distrust_view(Reason.NO_PLC)
            items, held_for = self.inspection.see(frame, position), Reason.TEACHING if self._is_teaching else None
            if self.vision.camera_fault not in (None, Fault.BLIND):  # what was seen may be wrong
                held_for = Reason.CAMERA_FAULT
                self._interlock.recall_view(held_for)
            if self.vision.position is position:  # it was looked at
                self.belt.compare(frame, not self.vision.camera_fault, self.vision.item_boxes)
                self._heed_belt(now_s)
                self._verifier.note_obstacles(self.vision.obstacles)
            for item in items:
                self._dispatch(item, held_for)
                self.belt.note_item(item.identification.reason is Reason.MOVED)
            if self.vision.jam.take_alarm():
                self._interlock.stop(Fault.JAM, now_s)

    def _dispatch(self, item: TrackedItem, held_for: Reason | None = None) -> None:
        """`held_for` sends it to reject, whatever it is."""
        lane = held_for or self.lanes.route(item.identification)
        if self.checks.misplaces_items:
            self._verifier.distrust(item.span.tail_mm)
        if isinstance(lane, int) and (self.checks.holds(lane) or Fault.NO_PROOF in self.faults):
            lane = Reason.SELF_CHECK
        elif isinstance(lane, int) and self._verifier.take_test_run(self.belt.monitor.unchecked_since_s):
            lane = Reason.TEST_RUN
        self._verifier.recaller.note_item(item)
        self._dispatcher.take(replace(item, model=self.plan.model), lane)

    def _hear_sensors(self, reading: Reading) -> None:
        self.checks.hear(reading.status)
        counted_mm = self.belt.counted_at(reading.status.encoder, reading.received_s)
        speed_mm_s = self.belt.encoder.speed_mm_s
        if cause := self._verifier.hear(reading.status, counted_mm, speed_mm_s, self.checks.scale_error):
            self._interlock.stop(Fault.END_EYE, reading.received_s, cause)

    def _verify(self, belt_mm: float) -> None:
        decided, self._dispatcher.outcomes = self._dispatcher.outcomes, []
        self._outcomes += self._verifier.verified(decided, belt_mm, self.plc.is_stopped)

    def _plan_strokes(self, now_s: float) -> None:
        if self.plc.status and (belt_mm := self.belt.counted_mm(now_s)) is not None:
            encoder, stop_count = self.belt.encoder, self.plc.status.stop_count
            camera_s = self._camera.uncertainty_s + self.belt.monitor.delay.uncertainty_s
            delays = Delays(camera_s, encoder.uncertainty_s, self.plc.exchange_s)
            self._dispatcher.plan(
                self.vision.obstacles, belt_mm, encoder.speed_mm_s, self.belt.to_count, stop_count, delays
            )

    def _motion(self, now_s: float) -> Motion | None:
        encoder, counts_per_mm = self.belt.encoder, self._config.belt.counts_per_mm
        if not self.plc.status or (encoder_mm := encoder.position_mm(now_s)) is None:
            return None
        return Motion(now_s, round(encoder_mm * counts_per_mm), encoder.speed_mm_s * counts_per_mm)

    def _heed_belt(self, now_s: float) -> None:
        if events := self.belt.take_events():
            self._interlock.heed(events, now_s)
            if BeltEvent.BREAK in events:
                self.vision.forget_places()

    def _lose_position(self, now_s: float) -> None:
        self.belt.lose()
        self._heed_belt(now_s)
