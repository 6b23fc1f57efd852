"""The camera's delay. While the belt changes speed, only the true one makes picture and encoder agree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sorter.belt import limits
from sorter.belt.pace import FrameRhythm, SpeedHistory
from sorter.records import Array


class Step(NamedTuple):
    """Travel that was seen between two frames, by their stamps."""

    from_s: float
    until_s: float
    mm: float
    slack_mm: float


class DelayFit(NamedTuple):
    delay_s: float
    uncertainty_s: float
    unexplained_mm: float  # travel that the picture and the encoder still disagree on


def fit_delay(steps: Sequence[Step], times_s: Array, counted_mm: Array, noise_mm: float) -> DelayFit | None:
    """`counted_mm` is the encoder at `times_s`. None if too few steps lie within that."""
    delays_s = np.arange(-limits.EARLIEST_STAMP_S, limits.LONGEST_DELAY_S, 0.002)
    table = np.array(steps).reshape(-1, 4)
    if len(table) < 3 or len(times_s) < 2:
        return None
    ends_mm = np.interp(table[:, :2] - delays_s[:, None, None], times_s, counted_mm)
    errors_mm = _beyond(table[:, 2] - (ends_mm[..., 1] - ends_mm[..., 0]), table[:, 3])
    # Each frame's own error cancels in the sum over the steps, where a wrong delay adds up.
    costs_mm = np.ptp(np.cumsum(np.pad(errors_mm, ((0, 0), (1, 0))), axis=1), axis=1)
    plausible_s = delays_s[costs_mm <= costs_mm.min() + noise_mm]
    first_s, last_s = float(plausible_s[0]), float(plausible_s[-1])
    return DelayFit(max(0.0, (first_s + last_s) / 2), (last_s - first_s) / 2, float(costs_mm.min()))


def _beyond(error: Array, slack: Array) -> Array:
    return np.asarray(error - np.clip(error, -slack, slack))


class CameraDelay:
    """The delay that is in use, and what is known against it."""

    def __init__(self, delay_s: float, view_mm: float, speed: SpeedHistory, rhythm: FrameRhythm) -> None:
        self.used_s = delay_s
        self.measured_s: float | None = None
        self.uncertainty_s = 0.0  # where only items, and no grain, have measured it
        self.shift_s = 0.0  # how much later frames seem to be than when the delay was last right
        self._view_mm, self._speed, self._rhythm = view_mm, speed, rhythm
        self._fitted_s = self._shifted_s = -math.inf
        self._shift_before_s, self._is_shift_told = 0.0, True

    @property
    def is_checked(self) -> bool:
        """Was it measured exactly, since the camera was last away?"""
        return self._fitted_s > self._rhythm.resumed_s

    @property
    def has_shifted(self) -> bool:
        return abs(self.shift_s) > self._time_for(limits.MISMATCH_VIEWS) + limits.MISMATCH_S + 2 * self._rhythm.jitter_s

    def shift(self, later_s: float, stamp_s: float) -> None:
        self._shift_before_s, self._shifted_s, self._is_shift_told = self.shift_s, stamp_s, False
        self.shift_s += later_s

    def catch_up(self, by_s: float) -> None:
        self.shift_s -= min(max(self.shift_s, 0), by_s)

    def take_back_shift(self) -> None:
        """A camera that was just knocked has no other delay."""
        if self._rhythm.stamp_s - self._shifted_s < limits.KNOCK_KNOWN_S:
            self.shift_s, self._shifted_s = self._shift_before_s, -math.inf

    def take_lasting_shift(self, stamp_s: float) -> bool:
        """True once for each shift that does not go away."""
        if self._is_shift_told or stamp_s - self._shifted_s <= limits.LONGEST_SHIFT_S:
            return False
        self._is_shift_told = True
        return self.has_shifted

    def adopt(self, fit: DelayFit, is_by_grain: bool) -> None:
        """A vague measurement replaces only a delay that is wrong, unknown or vaguer still."""
        off_s, slack_s = fit.delay_s - self.used_s, fit.uncertainty_s + limits.MISMATCH_S + self._rhythm.jitter_s / 2
        is_exact = fit.uncertainty_s < self._time_for(limits.EXACT_DELAY_VIEWS)
        is_wrong, is_unknown = abs(off_s) > slack_s, not self.used_s and self.measured_s is None
        is_wanted = is_exact or is_wrong or is_unknown or self.has_shifted or fit.uncertainty_s < self.uncertainty_s
        # One item may have been pushed, so items must say it twice.
        is_believed = is_by_grain or is_unknown or not is_wrong or abs(off_s - self.shift_s) < 2 * slack_s
        if is_wanted and is_believed and fit.uncertainty_s < self._time_for(limits.VAGUE_DELAY_VIEWS):
            self.measured_s, self.shift_s = fit.delay_s, 0.0
            self._fitted_s = self._rhythm.stamp_s if is_exact else self._fitted_s
            self.uncertainty_s = 0 if is_exact else fit.uncertainty_s
        elif is_wrong:
            self.shift_s = self._shift_before_s = off_s
            self._shifted_s, self._is_shift_told = self._rhythm.stamp_s, False

    def _time_for(self, views: float) -> float:
        return views * self._view_mm / max(self._speed.top_mm_s, 1)
