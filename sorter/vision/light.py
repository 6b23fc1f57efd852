"""How the light falls on the belt: patches of sun that stand, and the bands that flicker makes in one frame."""

from collections.abc import Iterator

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.belt_model import Background
from sorter.vision.view import BeltView

TEXTURE_SQUARE = np.ones((limits.WIDEST_TEXTURE_CELLS,) * 2, np.uint8)
BLACK_LEVELS = 2  # keeps a ratio of two blacks near 1


def light_fields(picture_bgr: Array, background: Background, view: BeltView) -> Iterator[Array]:
    """Guesses at each cell's light, near 1. Only the belt shows it, so a sheen or a stripe may pass for light."""
    rail = round((view.rows - view.width_mm / view.cell_mm) / 2) + 1
    belt_bgr = cv2.blur(background.picture_bgr[rail:-rail], (3, 3))
    # Along the belt, a pattern that rides has smeared out, and rollers leave only narrow dark lines.
    belt_bgr = cv2.morphologyEx(belt_bgr, cv2.MORPH_CLOSE, TEXTURE_SQUARE) + BLACK_LEVELS
    standing = cv2.copyMakeBorder(
        belt_bgr / np.median(belt_bgr[::3, ::3], axis=(0, 1)), rail, rail, 0, 0, cv2.BORDER_REPLICATE
    )
    for axis in (1, 0):  # a rolling shutter's bands follow the sensor's rows, and a picture may have been turned
        yield standing * _bands(picture_bgr, background, view.cells_px[..., axis] * view.mm_per_px / view.cell_mm)


def _bands(picture_bgr: Array, background: Background, lines: Array) -> Array:
    """`lines` numbers each cell's row or column of the sensor."""
    numbers, bare = np.rint(lines - lines.min()).astype(int), background.bare > 0
    seen, usual = (
        np.bincount(numbers[bare], each[..., 1][bare] + np.float32(BLACK_LEVELS), numbers.max() + 1)
        for each in (picture_bgr, background.picture_bgr)
    )
    if not len(known := np.flatnonzero(usual)):
        return np.ones(1, np.float32)
    profile = np.interp(np.arange(len(usual)), known, seen[known] / usual[known]).astype(np.float32)
    profile = cv2.blur(cv2.medianBlur(cv2.morphologyEx(profile[None], cv2.MORPH_CLOSE, np.ones((1, 5))), 5), (5, 1))[
        0
    ]  # a seam or a hinge is no band
    return np.asarray((profile / np.median(profile))[numbers][..., None])
