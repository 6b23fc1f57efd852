"""Gives each frame its belt position: counted, estimated from the picture, or lost.

The position runs on without a step through every change of state. Only the distance between two counted positions
with no break between them is exact.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto

from sorter.belt import limits
from sorter.belt.encoder import EncoderOdometer
from sorter.belt.estimate import PositionEstimator
from sorter.belt.limits import LONGEST_GAP_S
from sorter.belt.picture import PictureOdometer
from sorter.belt.stall import StallMonitor
from sorter.records import Frame, Position, PositionState
from sorter.vision.view import BeltView


class BeltEvent(Enum):
    JUMPED = auto()  # the count leapt while gates were going by it
    STALLED = auto()  # the picture moves, and the count does not
    NO_GRAIN = auto()  # there is no encoder, and the belt's surface cannot be followed
    COUNTS_VOID = auto()  # the counts that were handed out no longer mean what they did
    BREAK = auto()  # places from before now cannot be compared exactly with later ones


class BeltPosition:
    def __init__(self, view: BeltView, counts_per_mm: float, has_encoder: bool) -> None:
        """With no encoder, the belt's grain is counted in its place."""
        self.state = PositionState.LOST  # as of the last frame
        self.encoder = EncoderOdometer(counts_per_mm)
        self._counts_per_mm = counts_per_mm
        self._estimator, self._stall = PositionEstimator(view), StallMonitor(view)
        self._grain = None if has_encoder else PictureOdometer(view)
        self._grain_mm, self._grain_at_s = 0.0, -math.inf
        self._offset_mm = 0.0  # belt position less the encoder's, set anew after each break
        self._waiting: deque[Frame] = deque(maxlen=limits.MOST_WAITING_FRAMES)
        self._events: list[BeltEvent] = []

    @property
    def is_counted(self) -> bool:
        return self.state is PositionState.COUNTED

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

    def to_count(self, belt_mm: float) -> int:
        return round((belt_mm - self._offset_mm) * self._counts_per_mm) % 2**32

    def add_count(self, clock_ms: int, count: int, received_s: float, round_trip_s: float = 0.0) -> None:
        if not self.encoder.add(clock_ms, count, received_s, round_trip_s):
            self._events += [BeltEvent.JUMPED] * self.is_counted
            self.lose()

    def add_frame(self, frame: Frame) -> None:
        if self._grain:
            self._count_grain(self._grain, frame)
        self._waiting.append(frame)

    def lose(self) -> None:
        """For when the counts that come next may not follow on from the last."""
        self._events += [BeltEvent.COUNTS_VOID] * self.encoder.reset()
        self._change_to(PositionState.LOST)

    def drop_waiting_frames(self) -> None:
        self._waiting.clear()

    def placed_frames(
        self, now_s: float, is_resting: bool, has_items: Callable[[], bool]
    ) -> Iterator[tuple[Frame, Position]]:
        """Those that need wait no longer for a reading of the encoder."""
        while self._waiting:
            time_s = self._waiting[0].time_s
            encoder_mm = self.encoder.position_mm(
                time_s, limits.RESTING_AHEAD_S if is_resting else limits.FRAME_AHEAD_S
            )
            if encoder_mm is None and self.encoder.is_awaited(time_s) and now_s - time_s < LONGEST_GAP_S:
                return
            frame = self._waiting.popleft()
            position = (
                self._estimator.place(frame, has_items()) if encoder_mm is None else self._counted(frame, encoder_mm)
            )
            self._change_to(position.state)
            yield frame, position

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
