"""Gathers the pictures that the belt is first learned from. It goes by travel, so a stopped belt is never learned."""

from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.belt_model import BeltModel
from sorter.vision.detector import Detector
from sorter.vision.view import BeltView


class Sample(NamedTuple):
    cells_bgr: Array
    belt_mm: float
    time_s: float


class StartUp:
    def __init__(self, view: BeltView, detector: Detector) -> None:
        self._view, self._detector = view, detector
        self._samples: list[Sample] = []
        self._last_mm = np.nan
        self._has_seen_jam = False

    def add(self, sample: Sample, is_usable: bool) -> list[Sample]:
        """Returns the samples, once there are enough."""
        view_mm, samples = self._view.length_mm, self._samples
        stands, self._last_mm = abs(sample.belt_mm - self._last_mm) < self._view.cell_mm / 4, sample.belt_mm
        if not is_usable or (stands and self._has_seen_jam):  # those from before the stop show the pile
            samples.clear()
        elif not samples or abs(sample.belt_mm - samples[-1].belt_mm) >= limits.SAMPLE_EVERY_VIEWS * view_mm:
            samples.append(sample)
        steps_mm = np.diff([each.belt_mm for each in samples])
        travel_mm = np.minimum(steps_mm, view_mm / 2).sum()  # a stretch without frames teaches nothing
        is_enough = len(samples) == limits.MOST_SAMPLES or travel_mm >= limits.LEARN_OVER_VIEWS * view_mm
        if not is_enough or len(samples) < limits.FEWEST_SAMPLES:
            return []
        self._samples = []
        return samples

    def is_jammed(self, samples: list[Sample]) -> bool:
        """Do items fill the view, and stand while the belt runs? What is still there after a reset is machine."""
        last = samples[-limits.FEWEST_SAMPLES :]
        step_mm = np.median(np.diff([each.belt_mm for each in last]))
        if self._has_seen_jam or step_mm > limits.LONGEST_JAM_STEP_VIEWS * self._view.length_mm:
            return False
        covered = []
        for each in last:  # against a plain background, since the pile is in every picture
            plain = np.full_like(each.cells_bgr, np.median(each.cells_bgr[::4, ::4], axis=(0, 1)))
            found = BeltModel.of(plain).detect(each.cells_bgr, self._detector).found
            masks = [item.mask(self._view) for item in found if not item.is_faint]
            covered.append(np.max([np.zeros_like(plain[..., 0]), *masks], axis=0))
        always, ever = np.min(covered, axis=0), np.max(covered, axis=0)
        bodies = cv2.morphologyEx(always, cv2.MORPH_OPEN, np.ones((limits.PILE_WIDTH_CELLS,) * 2, np.uint8))
        # A stripe of the belt can pass for a long item, but it shows no edges that stand across the belt.
        usual_bgr = cv2.blur(np.median([each.cells_bgr for each in last], axis=0), (5, 5))
        across = np.abs(usual_bgr - np.roll(usual_bgr, 4, axis=1)).max(axis=2) > limits.PILE_EDGE_LEVELS
        has_edges = (across * bodies).sum() > limits.PILE_EDGE_SHARE * bodies.sum()
        is_still = has_edges and always.sum() > limits.PILE_STILL_SHARE * ever.sum()
        self._has_seen_jam = bool(is_still and bodies.any(axis=0).mean() > limits.PILE_LENGTH_VIEWS)
        return self._has_seen_jam
