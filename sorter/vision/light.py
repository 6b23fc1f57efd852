"""How the light falls on the belt: patches of sun that stand, and the bands that flicker makes in one frame.

Each gives the light in every cell, near 1. Only the belt shows it, so these are guesses: a sheen may pass for sun.
"""

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.belt_model import Background
from sorter.vision.view import BeltView

TEXTURE_SQUARE = np.ones((limits.WIDEST_TEXTURE_CELLS,) * 2, np.uint8)
BLACK_LEVELS = 2  # keeps a ratio of two blacks near 1


def standing_light(background: Background, view: BeltView) -> Array:
    rail = min(round((view.rows - view.width_mm / view.cell_mm) / 2) + 1, view.rows // 2 - 1)
    grey = cv2.blur(cv2.cvtColor(background.picture_bgr[rail:-rail], cv2.COLOR_BGR2GRAY), (3, 3))
    # A pattern that rides has smeared out along the belt, and rollers leave only narrow dark lines.
    grey = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, TEXTURE_SQUARE) + BLACK_LEVELS
    return np.pad(grey / np.median(grey[::3, ::3]), ((rail, rail), (0, 0)), "edge")


def flicker_bands(picture_bgr: Array, background: Background, view: BeltView) -> Array:
    """They follow the sensor's rows, and a picture may have been turned. The stronger way is taken."""
    ways = (view.cells_px[..., axis] * view.mm_per_px / view.cell_mm for axis in (1, 0))
    return max((_bands(picture_bgr, background, lines) for lines in ways), key=np.std)


def _bands(picture_bgr: Array, background: Background, lines: Array) -> Array:
    """`lines` numbers each cell's row or column of the sensor."""
    numbers, bare = np.rint(lines - lines.min()).astype(int), background.bare > 0
    seen, usual = (
        np.bincount(numbers[bare], each[..., 1][bare] + np.float32(BLACK_LEVELS), numbers.max() + 1)
        for each in (picture_bgr, background.picture_bgr)
    )
    if not len(known := np.flatnonzero(usual)):
        return np.ones(lines.shape, np.float32)
    profile: Array = np.interp(np.arange(len(usual)), known, seen[known] / usual[known]).astype(np.float32)[None]
    profile = cv2.morphologyEx(profile, cv2.MORPH_CLOSE, np.ones((1, 5), np.uint8))  # a seam or a hinge is no band
    profile = cv2.blur(cv2.medianBlur(profile, 5), (5, 1))[0]
    return np.asarray((profile / np.median(profile))[numbers])
