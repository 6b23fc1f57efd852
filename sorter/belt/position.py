"""Gives each frame its belt position: counted, estimated from the picture, or lost.

The position runs on without a step through every change of state. Only the distance between two counted positions
with no break between them is exact.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from sorter.belt import limits
from sorter.belt.encoder import EncoderOdometer, counts_between
from sorter.belt.estimate import PositionEstimator
from sorter.belt.events import BeltEvent
from sorter.belt.limits import LONGEST_GAP_S
from sorter.belt.monitor import BeltMonitor
from sorter.belt.picture import PictureOdometer
from sorter.belt.stall import StallMonitor
from sorter.records import Frame, ItemBox, Position, PositionState
from sorter.vision.view import BeltView


class BeltPosition:
    def __init__(self, view: BeltView, counts_per_mm: float, has_encoder: bool, delay_s: float = 0.0) -> None:
        """With no encoder, the belt's grain is counted in its place. `delay_s` is the camera's, to begin with."""
        self.state = PositionState.LOST  # as of the last frame
        self.encoder = EncoderOdometer(counts_per_mm)
        self.monitor = BeltMonitor(view, self.encoder, delay_s)
        self.is_compared = has_encoder
        self._counts_per_mm, self._view_mm = counts_per_mm, view.length_mm
        self._furthest: int | None = None  # count
        self._estimator, self._stall = PositionEstimator(view), StallMonitor(view)
        self._grain = None if has_encoder else PictureOdometer(view)
        self._grain_mm, self._grain_at_s = 0.0, -math.inf
        self._offset_mm = 0.0  # belt position less the encoder's, set anew after each break
        self._waiting: deque[Frame] = deque(maxlen=limits.MOST_WAITING_FRAMES)
        self._has_picture = self._has_suspect = False
        self._events: list[BeltEvent] = []

    @property
    def is_counted(self) -> bool:
        return self.state is PositionState.COUNTED

    @property
    def stands(self) -> bool:
        """As far as an encoder says. Its word is needed, since a frozen picture shows a belt that stands."""
        return self._grain is None and self.encoder.speed_mm_s == 0

    @property
    def can_skip_frames(self) -> bool:
        """Without an encoder, every frame is needed to follow the belt."""
        return self.is_counted and self._grain is None and not self._waiting

    def take_events(self) -> list[BeltEvent]:
        events, self._events = self._events, []
        return events

    def counted_mm(self, time_s: float) -> float | None:
        encoder_mm = self.encoder.position_mm(time_s)
        return encoder_mm + self._offset_mm if self.is_counted and encoder_mm is not None else None

    def counted_at(self, count: int | None, time_s: float) -> float | None:
        """The position at a reading that has just been made, exactly if it has a count."""
        belt_mm = self.counted_mm(time_s)
        if belt_mm is None or count is None:
            return belt_mm
        return belt_mm + counts_between(self.to_count(belt_mm), count) / self._counts_per_mm

    def to_count(self, belt_mm: float) -> int:
        return round((belt_mm - self._offset_mm) * self._counts_per_mm) % 2**32

    def add_count(self, clock_ms: int, count: int, received_s: float, round_trip_s: float = 0.0) -> None:
        if not self.encoder.add(clock_ms, count, received_s, round_trip_s):
            self._events += [BeltEvent.JUMPED] * self.is_counted
            self.lose()
        behind = -1 if self._furthest is None else counts_between(count, self._furthest)
        has_run_back = behind > limits.RUN_BACK_MM * self._counts_per_mm
        self._events += [BeltEvent.RAN_BACK] * has_run_back
        self._furthest = count if behind < 0 or has_run_back else self._furthest

    def add_frame(self, frame: Frame) -> None:
        """As the camera has stamped it. It comes out of `placed_frames` with the time of its exposure."""
        self.monitor.rhythm.add(frame.time_s)
        if self._grain:
            self._count_grain(self._grain, self._exposed(frame))
        self._waiting.append(frame)

    def compare(self, frame: Frame, is_usable: bool, item_boxes: Callable[[], list[ItemBox]]) -> None:
        """Checks the encoder against the frame that was placed last."""
        monitor = self.monitor
        if not (self.is_compared and is_usable and self.is_counted):
            monitor.interrupt()
            return
        self._has_picture = True
        if mismatch := monitor.see(frame.image_bgr, frame.time_s + monitor.delay.used_s, item_boxes):
            self._events.append(mismatch)
        later_s = 0 if monitor.delay.measured_s is None else monitor.delay.measured_s - monitor.delay.used_s
        if abs(later_s) * monitor.speed.top_mm_s > limits.SAME_DELAY_VIEWS * self._view_mm:
            monitor.use_delay(monitor.delay.used_s + later_s)
            self._offset_mm += later_s * self.encoder.speed_mm_s  # so that the position runs on without a step
            self._estimator.shift_clock(-later_s)
            is_large = abs(later_s) * monitor.speed.top_mm_s > 2 * limits.MISMATCH_VIEWS * self._view_mm
            self._events += [BeltEvent.DELAY_CORRECTED] * is_large

    def note_no_picture(self, now_s: float) -> None:
        """While the camera is away or at fault, a wheel that slips or stalls looks just like a change of speed."""
        speed, is_news, self._has_picture = self.monitor.speed, self._has_picture, False
        if self.is_compared and not speed.has_run_on(now_s, limits.MISMATCH_VIEWS * self._view_mm):
            self._events += [BeltEvent.UNWATCHED] + [BeltEvent.WAS_UNWATCHED] * is_news

    def note_item(self, has_moved: bool) -> None:
        """With no grain: if the count changes pace, and then two items in a row seem to move, it is the count."""
        is_suspect = has_moved and self.is_compared and not self.monitor.scale.has_grain
        self._events += [BeltEvent.SLIPPED] * (is_suspect and self._has_suspect)
        self._has_suspect = is_suspect and self.monitor.speed.is_changing and not self._has_suspect

    def lose(self) -> None:
        """For when the counts that come next may not follow on from the last."""
        self._events += [BeltEvent.COUNTS_VOID] * self.encoder.reset()
        self._furthest = None
        self.monitor.interrupt()
        self._change_to(PositionState.LOST)

    def drop_waiting_frames(self) -> None:
        self._waiting.clear()

    def placed_frames(
        self, now_s: float, is_resting: bool, has_items: Callable[[], bool]
    ) -> Iterator[tuple[Frame, Position]]:
        """Those that need wait no longer for a reading of the encoder."""
        while self._waiting:
            time_s = self._waiting[0].time_s - self.monitor.delay.used_s
            encoder_mm = self.encoder.position_mm(
                time_s, limits.RESTING_AHEAD_S if is_resting else limits.FRAME_AHEAD_S
            )
            if encoder_mm is None and self.encoder.is_awaited(time_s) and now_s - time_s < LONGEST_GAP_S:
                return
            frame = self._exposed(self._waiting.popleft())
            position = (
                self._estimator.place(frame, has_items()) if encoder_mm is None else self._counted(frame, encoder_mm)
            )
            self._change_to(position.state)
            yield frame, position

    def _exposed(self, frame: Frame) -> Frame:
        return replace(frame, time_s=frame.time_s - self.monitor.delay.used_s)

    def _counted(self, frame: Frame, encoder_mm: float) -> Position:
        if not self.is_counted:
            self._offset_mm = self._estimator.assumed_mm(frame.time_s, self.encoder.speed_mm_s) - encoder_mm
        belt_mm = encoder_mm + self._offset_mm
        self._estimator.restart(frame.time_s, belt_mm, self.encoder.speed_mm_s)
        self._events += [BeltEvent.STALLED] * self._stall.has_stalled(frame, belt_mm)
        return Position(belt_mm, PositionState.COUNTED)

    def _change_to(self, state: PositionState) -> None:
        self._events += [BeltEvent.BREAK] * (self.is_counted != (state is PositionState.COUNTED))
        self.state = state

    def _count_grain(self, grain: PictureOdometer, frame: Frame) -> None:
        elapsed_s, self._grain_at_s = frame.time_s - self._grain_at_s, frame.time_s
        grain.add(frame.image_bgr)
        travel_mm = grain.grain_travel_mm()
        if travel_mm is None or elapsed_s > limits.LONGEST_BLIND_S:
            self._events += [BeltEvent.NO_GRAIN] * (elapsed_s < LONGEST_GAP_S)
            self.lose()
            return
        self._grain_mm += travel_mm
        clock_ms = round(frame.time_s * 1000)
        self.add_count(clock_ms % 2**16, round(self._grain_mm * self._counts_per_mm), clock_ms / 1000)
