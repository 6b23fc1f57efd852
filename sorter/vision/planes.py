"""What the detector's network reads. As logarithms, a change of light adds the same to every cell."""

from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array

PLANES = 8
LEVEL_ZERO, LEVELS_PER_LOG = 128, 56
DARK_LEVELS = 8  # added first, or the noise in black would fill the whole range
GREYS = np.arange(256, dtype=np.float32)[:, None, None]
ROUGHNESS_LEVELS = (64 + 32 * np.log1p(np.arange(256))).astype(np.uint8)
SQUARE_3 = np.ones((3, 3), np.uint8)


class Planes(NamedTuple):
    """Bytes, in which `LEVEL_ZERO` means no difference."""

    picture_bgr: Array  # against the belt's mean colour
    difference_bgr: Array  # against the belt in each cell

    def stacked(self) -> Array:
        """With two more that bring out what is faint: the difference in grey and magnified, and its roughness."""
        grey = cv2.cvtColor(self.difference_bgr, cv2.COLOR_BGR2GRAY)
        faint = cv2.addWeighted(grey, 4, grey, 0, -3 * LEVEL_ZERO)
        roughness = cv2.LUT(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, SQUARE_3), ROUGHNESS_LEVELS)
        # Two halves of four bytes each, joined as words: OpenCV is slow to merge eight planes.
        (blue, green, red), (more_blue, more_green, more_red) = map(cv2.split, self)
        halves = cv2.merge([blue, green, red, more_blue]), cv2.merge([more_green, more_red, faint, roughness])
        return np.asarray(cv2.merge([half.view(np.int32) for half in halves])).view(np.uint8)


class NetworkInput:
    def __init__(self, background_bgr: Array) -> None:
        logs = cv2.log(np.add(background_bgr, DARK_LEVELS, dtype=np.float32))
        self._mean_bgr = LEVELS_PER_LOG * np.array(cv2.mean(logs)[:3], np.float32)
        to_levels = np.column_stack([LEVELS_PER_LOG * np.eye(3), LEVEL_ZERO - self._mean_bgr])
        self._background = cv2.convertScaleAbs(cv2.transform(logs, to_levels).clip(0, 255))

    def planes(self, picture_bgr: Array, gain_bgr: Array) -> Planes:
        """`gain_bgr` is the picture's light over the background's."""
        table = LEVELS_PER_LOG * np.log(GREYS / gain_bgr + DARK_LEVELS) - self._mean_bgr + LEVEL_ZERO
        picture = cv2.LUT(picture_bgr, np.rint(table).clip(0, 255).astype(np.uint8))
        return Planes(picture, cv2.addWeighted(picture, 1, self._background, -1, LEVEL_ZERO))
