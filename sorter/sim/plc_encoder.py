"""What the virtual PLC makes of its encoder: the belt's speed, jumps, and stalls of the PLC's own runtime.

After a stall, a runtime runs the missed scans back to back. If its clock counts scans, the encoder then seems to leap
ahead, and to stand until the clock has caught up. After a real jump it runs on. Speeds are in counts a ms.
"""

from collections import deque
from typing import NamedTuple

SAMPLE_MS, SAMPLES = 10, 64
SHORTEST_WINDOW_MS, LONG_WINDOW_MS = 20, 500
NOISE_COUNTS, NOISE_MS = 2, 2  # how far a reading may be from the belt's true course
GAP_MS, LONGEST_STALL_MS = 24, 100  # without a sample
SLOWEST_SCAN_MS = 20  # for stalls to be told from acceleration


def counts_between(first: int, second: int) -> int:
    return (second - first + 2**31) % 2**32 - 2**31


class Sample(NamedTuple):
    clock_ms: int
    encoder: int


class EncoderMonitor:
    def __init__(self, scan_ms: int, jump_counts: int) -> None:
        self.speed = self.slowest = self.fastest = 0.0  # the estimate, and its bounds
        self.is_ahead = False  # of the clock: this may be the first scan after a stall
        self.is_catching_up = False  # this scan came straight after the last one
        self.is_off_course = False  # a jump, unless it is also ahead
        self._scan_ms, self._jump_counts = scan_ms, jump_counts
        self._samples: deque[Sample] = deque(maxlen=SAMPLES)  # the newest first
        self._least_ahead = 0.0

    def update(self, clock_ms: int, encoder: int, elapsed_ms: int, moved: int) -> None:
        """The last two are the changes since the scan before."""
        if len(self._samples) >= 4:
            age_ms = clock_ms - self._samples[0].clock_ms
            ahead = counts_between(self._samples[0].encoder, encoder) - self.speed * age_ms
            self._look_for_stall(ahead, age_ms, elapsed_ms, moved)
            if age_ms > GAP_MS:  # the speed may have changed meanwhile
                self.is_off_course = abs(ahead) > 2 * self._jump_counts
            else:
                self.is_off_course = abs(self._surge(clock_ms, encoder)) > self._jump_counts
        if not self._samples or (not self.is_ahead and clock_ms - self._samples[0].clock_ms >= SAMPLE_MS):
            self._measure_speed(clock_ms, encoder)
            self._samples.appendleft(Sample(clock_ms, encoder))

    def _look_for_stall(self, ahead: float, age_ms: int, elapsed_ms: int, moved: int) -> None:
        is_standing = moved <= 0.75 * self.speed * elapsed_ms + 1 and ahead <= self._least_ahead + 1
        self.is_catching_up = self.is_ahead and is_standing
        if self.is_ahead:
            self.is_ahead, self._least_ahead = is_standing and ahead > 1, min(self._least_ahead, ahead)
        else:
            self.is_ahead, self._least_ahead = ahead > NOISE_COUNTS + self.speed * NOISE_MS, ahead
        self.is_ahead &= self._scan_ms <= SLOWEST_SCAN_MS and age_ms <= LONGEST_STALL_MS + self._scan_ms
        self.is_ahead &= self.speed > 0 and ahead <= self._jump_counts + self.speed * LONGEST_STALL_MS

    def _surge(self, clock_ms: int, encoder: int) -> float:
        """The travel of about the last 20 ms, less what the speed before that would give."""
        back = int(clock_ms - self._samples[1].clock_ms <= GAP_MS)
        middle, first = self._samples[back], self._samples[back + 2]
        speed = counts_between(first.encoder, middle.encoder) / (middle.clock_ms - first.clock_ms)
        return counts_between(middle.encoder, encoder) - speed * (clock_ms - middle.clock_ms)

    def _measure_speed(self, clock_ms: int, encoder: int) -> None:
        """The window doubles while the speed stays the same, so a coarse encoder is precise at a steady speed."""
        window_ms, back = 0, 1
        while back <= len(self._samples) and window_ms < LONG_WINDOW_MS:
            past = self._samples[back - 1]
            speed = counts_between(past.encoder, encoder) / (clock_ms - past.clock_ms)
            if window_ms >= SHORTEST_WINDOW_MS and abs(speed - self.speed) * window_ms > NOISE_COUNTS + abs(speed):
                break
            self.speed, window_ms, back = speed, clock_ms - past.clock_ms, 2 * back
        error = (NOISE_COUNTS + 1 + abs(self.speed) * NOISE_MS) / max(window_ms, SHORTEST_WINDOW_MS)
        self.slowest, self.fastest = max(0.0, self.speed - error), max(0.0, self.speed + error)
