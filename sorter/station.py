"""The station's core. Frames, the PLC's status and the time go in; what to write and outcomes come out.

It does no I/O, so the service, the simulator and the black box's replay run the very same logic.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from types import MappingProxyType
from typing import NamedTuple

from sorter.belt.encoder import LONGEST_GAP_S, EncoderOdometer
from sorter.config.station import StationConfig
from sorter.control.budget import Delays
from sorter.control.diagnosis import STOP_FAULTS, link_fault, stop_faults
from sorter.control.dispatch import Dispatcher
from sorter.control.gates import Gates, Motion, Output, Reading
from sorter.control.handshake import Handshake
from sorter.control.messages import Status, Stop
from sorter.control.relay import Relay
from sorter.errors import BadInputError, DeviceError, SorterError
from sorter.faults import Fault, fault_bits
from sorter.identify.recognise import Recogniser
from sorter.records import Frame, Outcome, Reason, TrackedItem
from sorter.routing.lanes import Lanes
from sorter.vision.camera_shift import CameraShiftMonitor, Landmarks
from sorter.vision.grain import GrainOdometer
from sorter.vision.pile import REST_STEP
from sorter.vision.view import BeltView
from sorter.vision.watcher import Watcher

SILENCE_S = 1.0  # from the camera or the PLC, before it is a fault
FRAME_AHEAD_S, RESTING_AHEAD_S = 0.05, 0.1  # a frame that is further past the newest reading waits for the next one
REST_AFTER_S, LONGEST_REST_S = 1.0, 0.15
MOST_UNCOUNTED = 0.15  # of the view: picture travel that the encoder has missed, before it is a fault


class SortPlan(NamedTuple):
    """What may change while the station runs."""

    recogniser: Recogniser
    model: str  # its name in the records
    routes: Mapping[str, int]

    @property
    def products(self) -> list[str]:
        return self.recogniser.card.products

    def checked(self) -> "SortPlan":
        products = self.products
        for product in self.routes.keys() - products:
            close = get_close_matches(product, products, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"It knows: {', '.join(products)}."
            raise BadInputError(f"The station file routes {product}, which the model does not know. {advice}")
        return self


class Snapshot(NamedTuple):
    """The station at one moment. Nothing in it changes, so any thread may read it."""

    faults: Mapping[Fault, str]
    plan: SortPlan
    draining: tuple[int, ...]  # lanes
    speed_mm_s: float
    is_teaching: bool
    view: BeltView


def gates_for(config: StationConfig, new_session: Callable[[], int]) -> Gates:
    return Relay(config.plc.scan_ms) if config.relay else Handshake(new_session)


class Station:
    def __init__(
        self,
        config: StationConfig,
        plan: SortPlan,
        gates: Gates,
        now_s: float,
        lane_contents: Iterable[tuple[int, str]] = (),
        landmarks: Landmarks | None = None,
    ) -> None:
        view = BeltView.measured(config.belt)
        self.plan = plan.checked()
        self.faults: dict[Fault, str] = {}  # with any detail that is known
        self._is_teaching = self._is_resting = False
        self._camera_error = ""
        self.status: Status | None = None
        self.watcher = Watcher(view, plan.recogniser, CameraShiftMonitor(view, landmarks))
        self.odometer = EncoderOdometer(config.belt.counts_per_mm)
        self._config, self._gates = config, gates
        self.lanes = Lanes(plan.routes, lane_contents)
        self._dispatcher = Dispatcher(config, gates)
        self._grain = None if config.has_encoder else GrainOdometer(view)
        self._grain_mm, self._grain_at_s = 0.0, -math.inf
        self._waiting: deque[Frame] = deque(maxlen=16)
        self._link_error: DeviceError | None = None
        self._misfit = ""  # why the frames cannot be of the calibrated view
        self._frame_at_s = self.status_at_s = self._heard_at_s = now_s
        self._noticed_s: dict[Fault, float] = {}  # when each fault that is only a moment was last seen
        self._camera_uncertainty_s = self._exchange_s = 0.0
        # Belt position less the encoder's. It is set anew after any break in the encoder's readings.
        self._anchor_mm, self._is_anchored = 0.0, False
        self._placed = (now_s, 0.0, 0.0)  # the time, belt position and speed at the last frame that the encoder placed

    @property
    def is_settled(self) -> bool:
        """Has every command had its answer?"""
        return self._gates.is_idle

    def snapshot(self) -> Snapshot:
        return Snapshot(
            faults=MappingProxyType(dict(self.faults)),
            plan=self.plan,
            draining=tuple(self.lanes.draining),
            speed_mm_s=self.odometer.speed_mm_s,
            is_teaching=self._is_teaching,
            view=self.watcher.view,
        )

    def set_teaching(self, is_teaching: bool) -> None:
        """While it is on, every item goes to reject."""
        self._is_teaching = is_teaching

    def change(self, plan: SortPlan) -> None:
        """Cartons that are on their way keep their lanes."""
        self.plan, self.watcher.recogniser = plan, plan.recogniser
        self.lanes.reroute(plan.routes)

    def lane_cleared(self, lane: int) -> set[str]:
        """Returns the products that are gone from it."""
        if lane not in self.lanes.draining:
            raise BadInputError(f"Lane {lane} is not waiting to be cleared.")
        if self._dispatcher.bound_for(lane) & self.lanes.leftovers(lane):
            raise SorterError(f"Cartons are still on their way to lane {lane}. Empty it once they have arrived.")
        return self.lanes.clear(lane)

    def on_frame(self, frame: Frame) -> None:
        self._frame_at_s, self._camera_uncertainty_s, self._camera_error = frame.time_s, frame.uncertainty_s, ""
        try:
            self.watcher.view.check_fits(frame.image_bgr)
        except BadInputError as error:
            self._misfit = str(error)
            return
        self._misfit = ""
        if self._config.camera.delay_ms:
            frame = replace(frame, time_s=frame.time_s - self._config.camera.delay_ms / 1000)
        if self._grain:
            self._follow_grain(self._grain, frame)
        self._waiting.append(frame)
        self._see_waiting(self._frame_at_s)

    def on_camera_error(self, message: str) -> None:
        """The detail for the fault, should the frames stay away."""
        self._camera_error = message

    def on_reading(self, reading: Reading) -> None:
        before, status = self.status, reading.status
        if before and status.session == before.session and (before.clock_ms - status.clock_ms) % 2**16 < 1000:
            return  # the same scan again, an earlier one, or a PLC whose program has stopped
        if (self._gates.is_open and not status.heartbeat_lost) or reading.received_s - self.status_at_s > SILENCE_S:
            self._heard_at_s = reading.received_s
        self.status, self.status_at_s, self._link_error = status, reading.received_s, None
        self._exchange_s += 0.1 * (reading.took_s - self._exchange_s)
        if self._gates.is_open and before and status.session != before.session:
            self._lose_position()  # the PLC has restarted
        self._dispatcher.hear(self._gates.on_status(status))
        if status.encoder is not None:
            self._count(status.clock_ms, status.encoder, reading.received_s, reading.round_trip_s)
        if not self._gates.is_open:
            self._distrust_view(Reason.NO_PLC)
        elif status.stop_bits or (before and status.stop_count != before.stop_count):
            self._distrust_view(Reason.LINE_STOPPED)
        self._see_waiting(reading.received_s)

    def on_link_error(self, error: DeviceError) -> None:
        self._link_error = error
        if link_fault(error) is not Fault.NO_PLC:
            self._dispatcher.hear(self._gates.abandon())
            self._lose_position()

    def cycle(self, now_s: float, warnings: Mapping[Fault, str] | None = None) -> Output:
        """Plans, and returns what to write. The heartbeat in it advances only here."""
        self._see_waiting(now_s)
        self._stop_if_need_be(now_s)
        self.faults = self._find_faults(now_s) | dict(warnings or {})
        if Fault.NO_PLC in self.faults and self._config.has_encoder:
            self._lose_position()
        motion = None
        if (encoder_mm := self.odometer.position_mm(now_s)) is not None and self.status:
            counts_per_mm, speed_mm_s = self._config.belt.counts_per_mm, self.odometer.speed_mm_s
            motion = Motion(now_s, round(encoder_mm * counts_per_mm), speed_mm_s * counts_per_mm)
            if Fault.NO_PLC in self.faults:
                self._distrust_view(Reason.NO_PLC)
            elif self._is_anchored:
                delays = Delays(self._camera_uncertainty_s, self.odometer.uncertainty_s, self._exchange_s)
                belt_mm, stop_count = encoder_mm + self._anchor_mm, self.status.stop_count
                self._dispatcher.plan(self.watcher.obstacles, belt_mm, speed_mm_s, self._to_count, stop_count, delays)
        self._dispatcher.hear(self._gates.advance(motion))
        output = self._gates.output(fault_bits(self.faults))
        self._is_resting = self._may_rest()
        if not self._is_resting:
            return output
        rest_s = REST_STEP * self._config.belt.length_mm / max(abs(self.odometer.speed_mm_s), 1)
        return replace(output, rest_until_s=self._frame_at_s + min(rest_s, LONGEST_REST_S))

    def begin_shutdown(self) -> None:
        """Sends all that is on its way to reject. Keep cycling until settled, to learn what had fired."""
        self._waiting.clear()
        self._dispatcher.distrust(math.inf, Reason.NO_PLC)
        for item in self.watcher.finish():
            self._dispatch(item)
        if self._gates.is_open:
            self._dispatcher.hear(self._gates.flush())

    def finish(self) -> None:
        """Gives every item that is still open its outcome."""
        self.begin_shutdown()
        self._dispatcher.hear(self._gates.abandon())

    def take_outcomes(self) -> list[Outcome]:
        outcomes, self._dispatcher.outcomes = self._dispatcher.outcomes, []
        return outcomes

    def _may_rest(self) -> bool:
        """Most lines run empty for much of the day. Without an encoder, every frame is needed to follow the belt."""
        is_quiet = self.watcher.empty_for_s > REST_AFTER_S and self._gates.is_idle and not self._waiting
        return is_quiet and self._is_anchored and self._config.has_encoder

    def _to_count(self, belt_mm: float) -> int:
        return round((belt_mm - self._anchor_mm) * self._config.belt.counts_per_mm) % 2**32

    def _follow_grain(self, grain: GrainOdometer, frame: Frame) -> None:
        before_s, self._grain_at_s = self._grain_at_s, frame.time_s
        travel_mm = grain.travel_mm(frame.image_bgr)
        if travel_mm is None or frame.time_s - before_s > SILENCE_S:
            if frame.time_s - before_s < LONGEST_GAP_S:
                self._noticed_s[Fault.ENCODER] = self._frame_at_s
            self._lose_position()
            return
        self._grain_mm += travel_mm
        clock_ms, count = round(frame.time_s * 1000), round(self._grain_mm * self._config.belt.counts_per_mm)
        self._count(clock_ms % 2**16, count, clock_ms / 1000, 0)

    def _count(self, clock_ms: int, encoder: int, received_s: float, round_trip_s: float) -> None:
        if not self.odometer.add(clock_ms, encoder, received_s, round_trip_s):
            if self._is_anchored:
                self._stop(Stop.ENCODER, received_s)
            self._lose_position()

    def _see_waiting(self, now_s: float) -> None:
        while self._waiting:
            time_s = self._waiting[0].time_s
            encoder_mm = self.odometer.position_mm(time_s, RESTING_AHEAD_S if self._is_resting else FRAME_AHEAD_S)
            if encoder_mm is None and self.odometer.is_awaited(time_s) and now_s - time_s < LONGEST_GAP_S:
                return
            self._see(self._waiting.popleft(), encoder_mm)

    def _see(self, frame: Frame, encoder_mm: float | None) -> None:
        belt_mm = None  # the picture's own motion will do for keeping records, though not for firing gates
        placed_s, placed_mm, speed_mm_s = self._placed
        if (encoder_mm is None) == self._is_anchored:  # it changes hands: carry on at the last speed meanwhile
            self._is_anchored = encoder_mm is not None
            if self._is_anchored:
                speed_mm_s = self.odometer.speed_mm_s
            belt_mm = placed_mm + speed_mm_s * (frame.time_s - placed_s)
            self._anchor_mm = self._anchor_mm if encoder_mm is None else belt_mm - encoder_mm
            self.watcher.forget_clear_belt()
            self._dispatcher.distrust(belt_mm + self._config.belt.length_mm / 2, Reason.NO_PLC)
        elif encoder_mm is not None:
            belt_mm = encoder_mm + self._anchor_mm
        items = self.watcher.see(frame, belt_mm)
        self._placed = (
            frame.time_s,
            self.watcher.belt_mm if belt_mm is None else belt_mm,
            self.odometer.speed_mm_s or speed_mm_s,
        )
        held_for = Reason.TEACHING if self._is_teaching else None
        if self.watcher.trouble in (Fault.CAMERA_MOVED, Fault.OUT_OF_FOCUS):
            held_for = Reason.CAMERA_FAULT
            self._distrust_view(held_for)
            self._dispatcher.recall(self.watcher.belt_mm - self._config.belt.length_mm / 2, held_for)
        elif not self._is_anchored:
            self._distrust_view(Reason.NO_PLC)
        for item in items:
            self._dispatch(item, held_for)

    def _dispatch(self, item: TrackedItem, held_for: Reason | None = None) -> None:
        """`held_for` sends it to reject, whatever it is."""
        self._dispatcher.take(replace(item, model=self.plan.model), held_for or self.lanes.route(item.identification))

    def _stop_if_need_be(self, now_s: float) -> None:
        """For what only the camera can tell."""
        watcher = self.watcher
        if watcher.saw_jam or watcher.uncounted_mm > MOST_UNCOUNTED * self._config.belt.length_mm:
            self._stop(Stop.JAM if watcher.saw_jam else Stop.ENCODER, now_s)
            watcher.uncounted_mm, watcher.saw_jam = 0, False

    def _stop(self, cause: Stop, now_s: float) -> None:
        """An I/O module cannot stop the line, but its gates come home."""
        self._noticed_s[STOP_FAULTS[cause]] = now_s
        self._distrust_view(Reason.LINE_STOPPED)
        if self._gates.is_open and self.status and not self.status.stop_bits:
            self._dispatcher.hear(self._gates.stop(cause))

    def _distrust_view(self, reason: Reason) -> None:
        self._dispatcher.distrust(self.watcher.belt_mm + self._config.belt.length_mm / 2, reason)

    def _lose_position(self) -> None:
        """The counts that were sent no longer mean what they did."""
        if self.odometer.reset() and self._gates.is_open and not self._gates.is_idle:
            self._dispatcher.hear(self._gates.flush())
        self._is_anchored = False
        self._distrust_view(Reason.NO_PLC)

    def _find_faults(self, now_s: float) -> dict[Fault, str]:
        faults: dict[Fault, str] = {}
        if now_s - self._frame_at_s > SILENCE_S:
            faults[Fault.NO_FRAMES] = self._camera_error
        elif self._misfit or self.watcher.trouble:
            faults[self.watcher.trouble or Fault.CAMERA_MOVED] = self._misfit
        if self._link_error and link_fault(self._link_error) is not Fault.NO_PLC:
            faults[link_fault(self._link_error)] = str(self._link_error)
        elif now_s - self.status_at_s > SILENCE_S:
            faults[Fault.NO_PLC] = str(self._link_error or "")
        elif self.status_at_s - self._heard_at_s > 2 * SILENCE_S:
            faults[Fault.WRONG_MAP] = (
                "It can be read, but does not take the command block. Check that block's checksum."
            )
        elif self.status:
            faults |= stop_faults(self.status) if self.status.stop_bits else {}
            faults |= {Fault.MAINTENANCE: ""} if self.status.has_key else {}
        faults = {fault: "" for fault, at_s in self._noticed_s.items() if now_s - at_s < SILENCE_S} | faults
        if self.lanes.draining:
            faults[Fault.LANE_DRAINING] = ", ".join(f"lane {lane}" for lane in self.lanes.draining)
        return faults
