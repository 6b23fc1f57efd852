"""Belt position at any recent moment, from the PLC's encoder and the PLC's own clock.

The PLC stamps each count with its clock, so neither its scan nor a slow reply blurs the position.
"""

from bisect import bisect_left
from collections import deque

HISTORY = 2048
LONGEST_GAP_S = 0.25  # between two readings; a belt at 3 m/s² strays 23 mm from a straight line over this
FURTHEST_AHEAD_S = 0.1
SPEED_OVER_S = 0.04
CLOCK_DRIFT = 1e-3  # how much slower than ours the PLC's clock may run
FASTEST_MM_S = 25_000


class Odometer:
    def __init__(self, counts_per_mm: float) -> None:
        self.speed_mm_s = 0.0
        self._counts_per_mm = counts_per_mm
        self._times_s: deque[float] = deque(maxlen=HISTORY)  # on the PLC's clock, unwrapped
        self._counts: deque[int] = deque(maxlen=HISTORY)  # unwrapped
        self._clock_ms = 0
        self._plc_to_ours_s = 0.0

    def add(self, clock_ms: int, encoder: int, received_s: float) -> bool:
        """Returns False if the reading cannot follow the one before. The odometer then starts afresh."""
        if not self._times_s:
            self._clock_ms, self._plc_to_ours_s = clock_ms, received_s - clock_ms / 1000
            self._times_s.append(clock_ms / 1000)
            self._counts.append(encoder)
            return True
        elapsed_ms = (clock_ms - self._clock_ms) % 2**16
        step = (encoder - self._counts[-1] + 2**31) % 2**32 - 2**31
        if abs(step) / self._counts_per_mm > FASTEST_MM_S * elapsed_ms / 1000:
            self.reset()
            return False
        self._clock_ms += elapsed_ms
        time_s = self._clock_ms / 1000
        # A reading cannot arrive before it is made, so the quickest one yet gives the clocks' offset.
        self._plc_to_ours_s = min(self._plc_to_ours_s + CLOCK_DRIFT * elapsed_ms / 1000, received_s - time_s)
        if elapsed_ms:
            earlier = -1
            while time_s - self._times_s[earlier] < SPEED_OVER_S and -earlier < len(self._times_s):
                earlier -= 1
            count = self._counts[-1] + step
            travel_mm = (count - self._counts[earlier]) / self._counts_per_mm
            self.speed_mm_s = travel_mm / (time_s - self._times_s[earlier])
            self._times_s.append(time_s)
            self._counts.append(count)
        return True

    def reset(self) -> None:
        self._times_s.clear()
        self._counts.clear()
        self.speed_mm_s = 0.0

    def position_mm(self, time_s: float) -> float | None:
        """The unwrapped encoder in mm, or None where no reading is near enough to tell."""
        time_s -= self._plc_to_ours_s
        if len(self._times_s) < 2 or not self._times_s[0] < time_s <= self._times_s[-1] + FURTHEST_AHEAD_S:
            return None
        if time_s > self._times_s[-1]:
            return self._counts[-1] / self._counts_per_mm + self.speed_mm_s * (time_s - self._times_s[-1])
        after = bisect_left(self._times_s, time_s)
        gap_s = self._times_s[after] - self._times_s[after - 1]
        if gap_s > LONGEST_GAP_S:
            return None
        share = (self._times_s[after] - time_s) / gap_s
        return (self._counts[after] - share * (self._counts[after] - self._counts[after - 1])) / self._counts_per_mm
