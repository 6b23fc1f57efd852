"""Long, hard shadows. In one picture, such a shadow can look like a dark part of its carton.

But the lamps do not move, so every shadow on a line has one colour and falls one way. Both are learned from the
shadows that the network does tell from items.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.planes import LEVEL_ZERO, LEVELS_PER_LOG, SQUARE_3

STEP = 4  # cells: where a shadow can fall is worked out this coarsely
TO_LEVEL_AND_TINTS = np.array([[0, 1, 0, 0], [1, -1, 0, LEVEL_ZERO], [0, -1, 1, LEVEL_ZERO]], float)
WIDE_SQUARE = np.ones((limits.WIDE_SHADOW_CELLS,) * 2, np.uint8)


class Shadow(NamedTuple):
    share: float = 0.0  # of the recent pictures of items had a wide shadow
    look: tuple[float, ...] = (0.0, 0.0, 0.0)  # the logarithm of each colour in shadow, over that in the light
    way: tuple[float, ...] = (0.0, 0.0)  # in which it falls; the longer, the surer
    cells: float = 0.0  # how far from its item
    noise_log: float = 0.0  # of its tint, which is large where little light is left

    def learned(self, difference_bgr: Array, covered: Array) -> Shadow:
        """From one more picture with items in it."""
        is_dark = difference_bgr[..., 1] < LEVEL_ZERO + round(LEVELS_PER_LOG * math.log(limits.SHADED_RATIO))
        wide = cv2.erode((is_dark > covered).view(np.uint8), WIDE_SQUARE, borderValue=0)
        rate = limits.SHADOW_LEARNING_SHARE
        if cv2.countNonZero(wide) >= limits.LEAST_ITEM_CELLS:
            cells_out: Array = cv2.distanceTransform(1 - covered, cv2.DIST_L2, 3)
            y, x = np.nonzero(wide)  # none lies at the rim of the picture
            if (is_own := cells_out[y, x] < limits.LONGEST_SHADOW_CELLS / 2).any():
                x, y, share = x[is_own], y[is_own], self.share + rate * (1 - self.share)
                way = [(cells_out[y + down, x + right] - cells_out[y, x]).mean() for right, down in ((1, 0), (0, 1))]
                look = (np.sort(difference_bgr[y, x], axis=0)[len(x) // 2] - float(LEVEL_ZERO)) / LEVELS_PER_LOG
                noise_log = _colours(difference_bgr)[y, x, 1:].std(axis=0).max() / LEVELS_PER_LOG
                old = np.array([*self.look, *self.way, self.cells, self.noise_log])
                new = np.array([*look, *way, cells_out[y, x].max(), noise_log])
                mean = (old + rate / share * (new - old)).tolist()
                return Shadow(share, tuple(mean[:3]), tuple(mean[3:5]), *mean[5:])
        return self._replace(share=self.share * (1 - rate))

    def taken_for_items(self, difference_bgr: Array, covered: Array) -> Array | None:
        """The cells that have a shadow's colour, and lie where an item or something out of view could cast it.

        None if too few of them are `covered` to matter.
        """
        if self.share < limits.SHADOWED_SHARE or math.hypot(*self.way) < limits.LEAST_SHADOW_WAY:
            return None
        middle = LEVELS_PER_LOG * TO_LEVEL_AND_TINTS[:, :3] @ self.look + LEVEL_ZERO
        least_log = limits.SHADOW_LEVEL_LOG, limits.SHADOW_TINT_LOG, limits.SHADOW_TINT_LOG
        slack = LEVELS_PER_LOG * np.maximum(least_log, limits.SHADOW_NOISE_FACTOR * self.noise_log)
        colours = _colours(difference_bgr)
        alike = (cv2.blur(cv2.inRange(colours, middle - slack, middle + slack), (5, 5)) > 127).view(np.uint8)
        if cv2.countNonZero(alike * covered) < limits.MOST_SPILL_CELLS:
            return None
        alike = np.asarray(cv2.morphologyEx(alike, cv2.MORPH_CLOSE, WIDE_SQUARE))
        casts = cv2.erode((covered > alike).view(np.uint8), WIDE_SQUARE)[::STEP, ::STEP].copy()
        casts[:, [0, -1]] = 1
        can_fall = cv2.resize(cv2.dilate(casts, self._cone()), covered.shape[::-1], interpolation=cv2.INTER_NEAREST)
        return cv2.dilate(alike * can_fall, SQUARE_3) > 0

    def _cone(self) -> Array:
        """As a kernel, which looks back from a cell towards the lamp."""
        back_deg, spread_deg = math.degrees(math.atan2(*self.way[::-1])) + 180, limits.SHADOW_SPREAD_DEG
        reach = math.ceil(limits.SHADOW_REACH_FACTOR * self.cells / STEP)
        cone, arc_deg = np.zeros((2 * reach + 1,) * 2, np.uint8), (back_deg - spread_deg, back_deg + spread_deg)
        cv2.circle(cone, (reach, reach), 1, 1, cv2.FILLED)
        return cv2.ellipse(cone, (reach, reach), (reach, reach), 0, *arc_deg, 1, cv2.FILLED)


def _colours(difference_bgr: Array) -> Array:
    return np.asarray(cv2.transform(cv2.blur(difference_bgr, (3, 3)), TO_LEVEL_AND_TINTS))
