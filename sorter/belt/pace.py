"""Whether the belt's speed and the camera's frames have been even of late. A mismatch is judged by that."""

import math
from collections import deque

from sorter.belt import limits
from sorter.belt.encoder import EncoderOdometer


class SpeedHistory:
    def __init__(self, encoder: EncoderOdometer) -> None:
        self.speed_mm_s = self.top_mm_s = 0.0
        self.is_changing = False  # or it did so lately that a late frame may still show it
        self.has_risen = False  # in that change
        self._encoder, self._recent = encoder, deque[tuple[float, float]]()
        self._usual_mm_s = self._before_mm_s = 0.0
        self._changed_s = -math.inf
        self._last: tuple[float, float | None] = 0.0, None  # the time and the encoder's place

    def update(self, time_s: float) -> None:
        first_mm, last_mm = (self._encoder.position_mm(each) for each in (time_s - limits.EVEN_OVER_S, time_s))
        is_known = first_mm is not None and last_mm is not None
        speed_mm_s = ((last_mm or 0) - (first_mm or 0)) / limits.EVEN_OVER_S if is_known else self._encoder.speed_mm_s
        self.speed_mm_s, self.top_mm_s = speed_mm_s, max(self.top_mm_s, speed_mm_s)
        self._last = time_s, last_mm
        noise_mm_s = 2 * self._encoder.mm_per_count / limits.EVEN_OVER_S
        if abs(speed_mm_s - self._usual_mm_s) > limits.STEADY_SHARE * abs(self._usual_mm_s) + noise_mm_s:
            self._before_mm_s = self._before_mm_s if self.is_changing else self._usual_mm_s
            self._usual_mm_s, self._changed_s = speed_mm_s, time_s
        self.is_changing, self.has_risen = time_s - self._changed_s < limits.SETTLED_S, speed_mm_s > self._before_mm_s
        self._recent += [(time_s, speed_mm_s), (time_s, self._encoder.speed_mm_s)]
        while self._recent[0][0] < time_s - limits.SETTLED_S:
            self._recent.popleft()

    def has_run_on(self, time_s: float, slack_mm: float) -> bool:
        """Has the encoder kept its speed since the last update?"""
        (last_s, last_mm), now_mm = self._last, self._encoder.position_mm(time_s)
        if last_mm is None or now_mm is None:
            return True
        due_mm = self.speed_mm_s * (time_s - last_s)
        return abs(now_mm - last_mm - due_mm) < slack_mm + limits.STEADY_SHARE * abs(due_mm)

    def allows(self, travel_mm: float, slack_mm: float, elapsed_s: float) -> bool:
        """A belt has inertia. Travel that no recent speed explains is a false match, or an item that was pushed."""
        speeds_mm_s = [speed_mm_s for _, speed_mm_s in self._recent]
        slack_mm += limits.STEADY_SHARE * abs(travel_mm)
        return min(speeds_mm_s) * elapsed_s - slack_mm < travel_mm < max(speeds_mm_s) * elapsed_s + slack_mm


class FrameRhythm:
    """Frames can hardly become later or earlier without one that comes out of turn."""

    def __init__(self) -> None:
        self.stamp_s, self.uneven_s = 0.0, -math.inf
        self.jitter_s = 0.0  # how far the time between two stamps is usually off
        self.resumed_s = -math.inf  # after the camera was last away; it may have come back with another delay
        self._changes_s: deque[float] = deque(maxlen=limits.JITTER_FRAMES)
        self._interval_s = self._period_s = self._caught_up_s = self._longest_s = 0.0

    def add(self, stamp_s: float) -> None:
        interval_s, self.stamp_s = stamp_s - self.stamp_s, stamp_s
        self._changes_s.append(change_s := abs(interval_s - self._interval_s))
        self.jitter_s = min(sorted(self._changes_s)[2 * (len(self._changes_s) - 1) // 3], limits.MOST_JITTER_S)
        self.resumed_s = stamp_s if interval_s > limits.AWAY_S else self.resumed_s
        if change_s > limits.OUT_OF_TURN_S + 2 * self.jitter_s:
            self.uneven_s = stamp_s
        if interval_s < limits.BUNCHED_SHARE * self._period_s:
            self._caught_up_s += self._period_s - interval_s
        elif self.uneven_s < stamp_s:
            self._period_s = interval_s
        self._interval_s, self._longest_s = interval_s, max(self._longest_s, interval_s)

    def take_room(self) -> tuple[float, float]:
        """How much earlier, and later, frames can have become since the last call. They catch up in a bunch."""
        room_s = self._caught_up_s + self._period_s * bool(self._caught_up_s), self._longest_s
        self._caught_up_s = self._longest_s = 0.0
        return room_s
