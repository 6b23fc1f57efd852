"""Belt position at any recent moment, from the PLC's encoder and the PLC's own clock.

The PLC stamps each count with its clock, so neither its scan nor a slow reply blurs the position.
"""

from bisect import bisect_left
from collections import deque
from itertools import islice

import numpy as np

from sorter.belt import limits
from sorter.records import Array

HISTORY = 2048


def counts_between(first: int, second: int) -> int:
    """From one encoder count to another, wherever it wraps."""
    return (second - first + 2**31) % 2**32 - 2**31


class EncoderOdometer:
    def __init__(self, counts_per_mm: float, history: int | None = HISTORY) -> None:
        self.speed_mm_s = 0.0
        self.uncertainty_s = 0.0  # how far the two clocks may be out of step
        self.mm_per_count = 1 / counts_per_mm
        self._counts_per_mm = counts_per_mm
        self._times_s: deque[float] = deque(maxlen=history)  # on the PLC's clock, unwrapped
        self._counts: deque[int] = deque(maxlen=history)  # unwrapped
        self._clock_ms = 0
        self._plc_to_ours_s = 0.0

    def add(self, clock_ms: int, encoder: int, received_s: float, round_trip_s: float = 0.0) -> bool:
        """Returns False if the reading cannot follow the one before. It is time to `reset` then."""
        if not self._times_s:
            self._clock_ms, self._plc_to_ours_s = clock_ms, received_s - clock_ms / 1000
            self.uncertainty_s = round_trip_s / 2
            self._times_s.append(clock_ms / 1000)
            self._counts.append(encoder)
            return True
        elapsed_ms = (clock_ms - self._clock_ms) % 2**16
        step = counts_between(self._counts[-1], encoder)
        time_s = (self._clock_ms + elapsed_ms) / 1000
        is_out_of_step = not -1 < received_s - time_s - self._plc_to_ours_s < 30  # its clock wraps every 65 s
        if is_out_of_step or self._is_jump(step / self._counts_per_mm, elapsed_ms / 1000):
            return False
        self._clock_ms += elapsed_ms
        # A reading cannot arrive before it is made, so the quickest one yet gives the clocks' offset.
        drift_s = limits.CLOCK_DRIFT_SHARE * elapsed_ms / 1000
        self._plc_to_ours_s = min(self._plc_to_ours_s + drift_s, received_s - time_s)
        self.uncertainty_s = min(self.uncertainty_s + drift_s, round_trip_s / 2)
        if elapsed_ms:
            earlier = -1
            while time_s - self._times_s[earlier] < limits.SPEED_OVER_S and -earlier < len(self._times_s):
                earlier -= 1
            count = self._counts[-1] + step
            travel_mm = (count - self._counts[earlier]) / self._counts_per_mm
            self.speed_mm_s = travel_mm / (time_s - self._times_s[earlier])
            self._times_s.append(time_s)
            self._counts.append(count)
        return True

    def _is_jump(self, step_mm: float, elapsed_s: float) -> bool:
        if self._times_s[-1] - self._times_s[0] < limits.SPEED_OVER_S:  # no speed yet to go by
            return abs(step_mm) > limits.JUMP_MM + limits.FASTEST_MM_S * elapsed_s
        speed_age_s = max(limits.SPEED_OVER_S, self._times_s[-1] - self._times_s[-2])
        most_mm = (
            limits.JUMP_MM
            + abs(self.speed_mm_s) * limits.JUMP_S
            + limits.HARDEST_MM_S2 * elapsed_s * (elapsed_s + speed_age_s) / 2
        )
        return abs(step_mm - self.speed_mm_s * elapsed_s) > most_mm

    def reset(self) -> bool:
        """Returns whether there was anything to forget."""
        had_readings = bool(self._times_s)
        self._times_s.clear()
        self._counts.clear()
        self.speed_mm_s = 0.0
        return had_readings

    def is_awaited(self, time_s: float) -> bool:
        """May a reading that has yet to come still tell the position at that moment?"""
        return (
            bool(self._times_s)
            and 0 < time_s - self._plc_to_ours_s + self.uncertainty_s - self._times_s[-1] < limits.LONGEST_GAP_S
        )

    def guess_mm(self, time_s: float) -> float:
        """How far off the position at that moment may be, if it lies past the last reading and the belt brakes."""
        ahead_s = max(0, time_s - self._plc_to_ours_s + self.uncertainty_s - self._times_s[-1])
        return limits.BRAKING_MM_S2 * ahead_s * (ahead_s + limits.SPEED_OVER_S) / 2

    def since(self, time_s: float) -> tuple[Array, Array]:
        """The readings from just before then: their times on our clock, and the unwrapped encoder in mm."""
        offset_s = self._plc_to_ours_s - self.uncertainty_s
        first = max(0, bisect_left(self._times_s, time_s - offset_s) - 1)
        times_s, counts = (np.fromiter(islice(each, first, None), float) for each in (self._times_s, self._counts))
        return times_s + offset_s, counts / self._counts_per_mm

    def position_mm(self, time_s: float, ahead_s: float = limits.LONGEST_GAP_S) -> float | None:
        """The unwrapped encoder in mm, or None where no reading is near enough to tell."""
        time_s -= self._plc_to_ours_s - self.uncertainty_s
        if len(self._times_s) < 2 or not self._times_s[0] < time_s <= self._times_s[-1] + ahead_s:
            return None
        if time_s > self._times_s[-1]:
            return self._counts[-1] / self._counts_per_mm + self.speed_mm_s * (time_s - self._times_s[-1])
        after = bisect_left(self._times_s, time_s)
        gap_s = self._times_s[after] - self._times_s[after - 1]
        if gap_s > limits.LONGEST_GAP_S:
            return None
        share = (self._times_s[after] - time_s) / gap_s
        return (self._counts[after] - share * (self._counts[after] - self._counts[after - 1])) / self._counts_per_mm
