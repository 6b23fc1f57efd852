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

STEP = 4  # cells: where a shadow can fall is worked out this coarsely
REACH = limits.LONGEST_SHADOW_CELLS // STEP
SQUARE_3, WIDE_SQUARE = np.ones((3, 3), np.uint8), np.ones((limits.WIDE_SHADOW_CELLS,) * 2, np.uint8)


class Shadow(NamedTuple):
    """`look` is always the logarithm of a picture over its background, for each colour."""

    share: float = 0.0  # of the recent pictures of items had a wide shadow
    look: tuple[float, ...] = (0.0, 0.0, 0.0)
    way: tuple[float, ...] = (0.0, 0.0)  # in which it falls; the longer, the surer

    @property
    def is_known(self) -> bool:
        return self.share > limits.SHADOWED_SHARE and math.hypot(*self.way) > limits.LEAST_SHADOW_WAY

    def learned(self, look: Array, covered: Array) -> "Shadow":
        """From one more picture with items in it."""
        is_dark = (look[..., 1] < math.log(limits.SHADED_RATIO)).view(np.uint8) > covered
        wide = cv2.erode(is_dark.view(np.uint8), WIDE_SQUARE, borderValue=0)
        rate = limits.SHADOW_LEARNING_SHARE
        if cv2.countNonZero(wide) >= limits.LEAST_ITEM_CELLS:
            cells_out = cv2.distanceTransform(1 - covered, cv2.DIST_L2, 3)
            if (is_own := (wide > 0) & (cells_out < limits.LONGEST_SHADOW_CELLS / 2)).any():
                share = self.share + rate * (1 - self.share)
                down, right = (slope[is_own].mean() for slope in np.gradient(cells_out))
                old, new = np.array([*self.look, *self.way]), np.array([*np.median(look[is_own], axis=0), right, down])
                mean = (old + rate / share * (new - old)).tolist()
                return Shadow(share, tuple(mean[:3]), tuple(mean[3:]))
        return self._replace(share=self.share * (1 - rate))

    def cells(self, look: Array, covered: Array) -> Array:
        """Those that have a shadow's colour, and lie where an item or something out of view could cast it."""
        off = cv2.blur(look, (3, 3)) - np.array(self.look, np.float32)
        blue, green, red = cv2.split(off)
        tint = np.maximum(np.abs(blue - green), np.abs(red - green))
        is_alike = (np.abs(green) < limits.SHADOW_LEVEL_LOG) & (tint < limits.SHADOW_TINT_LOG)
        alike = cv2.morphologyEx(cv2.medianBlur(is_alike.view(np.uint8), 5), cv2.MORPH_CLOSE, WIDE_SQUARE)
        casts = cv2.erode((covered > alike).view(np.uint8), WIDE_SQUARE)[::STEP, ::STEP].copy()
        casts[:, [0, -1]] = 1
        can_fall = cv2.resize(cv2.dilate(casts, self._cone()), covered.shape[::-1], interpolation=cv2.INTER_NEAREST)
        return cv2.dilate(alike * can_fall, SQUARE_3) > 0

    def _cone(self) -> Array:
        """As a kernel, which looks back from a cell towards the lamp."""
        back_deg, spread_deg = math.degrees(math.atan2(*self.way[::-1])) + 180, limits.SHADOW_SPREAD_DEG
        cone, arc_deg = np.zeros((2 * REACH + 1,) * 2, np.uint8), (back_deg - spread_deg, back_deg + spread_deg)
        cv2.circle(cone, (REACH, REACH), 1, 1, cv2.FILLED)
        return cv2.ellipse(cone, (REACH, REACH), (REACH, REACH), 0, *arc_deg, 1, cv2.FILLED)
