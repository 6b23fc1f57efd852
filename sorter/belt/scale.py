"""The encoder's scale by the belt's grain, and whether that grain can be believed at all."""

import math
from collections import deque
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from sorter.belt import limits


class Comparison(NamedTuple):
    from_s: float
    until_s: float
    seen_mm: float
    counted_mm: float


class ScaleGauge:
    def __init__(self, view_mm: float) -> None:
        self.error: float | None = None  # the share by which the picture surely moves further than the encoder says
        self.ratio = 1.0  # the best guess at the picture's travel over the encoder's
        self.readings = 0
        self.is_measured = False  # since it may last have changed
        self.has_grain = False  # rollers, hinges and cartons' tops match now and then, but not time after time
        self._view_mm, self._steps, self._steady_run = view_mm, 0, 0
        self._jitter_mm = 0.0
        self._run: deque[Comparison] = deque(maxlen=limits.GRAIN_RUN_STEPS)  # in a row
        self._agreed: deque[bool] = deque(maxlen=limits.GRAIN_MEMORY_STEPS)
        self._evens: deque[bool] = deque(maxlen=limits.GRAIN_RECORD_STEPS)  # did each step agree with the one before?
        self._steady: deque[Comparison] = deque(maxlen=limits.SCALE_STEPS)

    @property
    def is_decided(self) -> bool:
        return self.has_grain or self._steps > limits.GRAIN_MEMORY_STEPS

    def add(self, step: Comparison | None, jitter_mm: float, is_steady: bool) -> None:
        """None for a step on which the grain found no match."""
        self._steps, self._jitter_mm = self._steps + 1, jitter_mm
        if step and step.seen_mm > limits.LEAST_RATIO * step.counted_mm:
            self._run.append(step)
        else:
            self._run.clear()
        is_even = len(self._run) > 1 and self._fits(self._run[-1], self._run[-2].seen_mm / self._run[-2].counted_mm)
        self._evens.append(is_even)
        self._steady_run = self._steady_run + 1 if is_steady else 0
        if len(self._run) == self._run.maxlen:
            ratio = median(each.seen_mm / each.counted_mm for each in self._run)
            if all(self._fits(each, ratio) for each in self._run) and self._is_mostly_even():
                if not self.has_grain:
                    self.forget()
                self.has_grain = True
                # While the speed changes, a wrong delay looks like a wrong scale.
                if self._steady_run >= len(self._run) and not self._fits(self._run[-1], self.ratio):
                    self.forget()
                    self.ratio, self._steady = ratio, deque(list(self._run)[:-1], limits.SCALE_STEPS)
        if is_steady and self.has_grain:
            self._agreed.append(bool(step and self._fits(step, self.ratio)))
            self.has_grain = self._agreed.count(False) <= limits.GRAIN_MISSES
            if step and self._agreed[-1]:
                self._steady.append(step)
                self._measure()

    def forget(self) -> None:
        self.is_measured = False
        self._agreed.clear()
        self._steady.clear()

    def _is_mostly_even(self) -> bool:
        """On rollers, the shadows of a few cartons can pass for grain for a while."""
        return len(self._evens) <= limits.GRAIN_MEMORY_STEPS or sum(self._evens) > limits.GRAIN_RECORD_SHARE * len(
            self._evens
        )

    def _fits(self, step: Comparison, ratio: float) -> bool:
        noise_mm = limits.STEP_NOISE_VIEWS * self._view_mm + 2 * self._jitter_mm
        return abs(step.seen_mm - ratio * step.counted_mm) < noise_mm

    def _measure(self) -> None:
        """Along an unbroken chain of steps, each frame's own error cancels."""
        counted_mm = sum(step.counted_mm for step in self._steady)
        chains = 1 + sum(first.until_s != second.from_s for first, second in pairwise(self._steady))
        noise = (limits.CHAIN_NOISE_VIEWS * self._view_mm + 1.5 * self._jitter_mm) * math.sqrt(chains) / counted_mm
        if counted_mm > limits.SCALE_KNOWN_VIEWS * self._view_mm:
            self.ratio, self.is_measured = sum(step.seen_mm for step in self._steady) / counted_mm, True
            self.error = math.copysign(max(0, abs(self.ratio - 1) - noise), self.ratio - 1)
            self.readings += 1
