"""A guard against the network's dangerous error: it can take a plain grey box for a shadow, or for sunlight.

Neither of those makes a sharp rectangle of its own. A shadow that does lies along a whole side of its item.
"""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.detection import FAINT_SQUARE
from sorter.vision.planes import LEVEL_ZERO, LEVELS_PER_LOG, SQUARE_3

CORE_SQUARE = np.ones((limits.PLAIN_BOX_CORE_CELLS,) * 2, np.uint8)
PLAIN_LEVELS = round(LEVELS_PER_LOG * limits.PLAIN_BOX_LOG)


def plain_boxes(difference_bgr: Array, sure: Array) -> Iterator[Array]:
    """The outlines of those that lie outside the cells of which the network is `sure`."""
    grey = cv2.cvtColor(difference_bgr, cv2.COLOR_BGR2GRAY)
    smooth = cv2.blur(grey, (2, 2))
    contrast = cv2.absdiff(smooth, np.full_like(smooth, LEVEL_ZERO))
    # Apart, or a pale box would merge with its own shadow.
    unlike = (smooth < LEVEL_ZERO - PLAIN_LEVELS) > sure, (smooth > LEVEL_ZERO + PLAIN_LEVELS) > sure
    for outline in (outline for cells in unlike for outline in _solid_outlines(cells.view(np.uint8))):
        left, top, width, height = cv2.boundingRect(outline)
        short, long = sorted(cv2.minAreaRect(outline)[1])
        # At an edge of the view it may be a band of flicker, or the shadow of something beyond.
        is_whole = min(left, top, grey.shape[1] - left - width, len(grey) - top - height) > 0
        hull_area = cv2.contourArea(cv2.convexHull(outline))  # its edge is ragged where it meets an item
        is_box = hull_area > limits.PLAIN_BOX_FILL_SHARE * short * long
        is_box &= cv2.contourArea(outline) > limits.PLAIN_BOX_FILL_SHARE * hull_area
        is_box &= limits.LEAST_PLAIN_BOX_CELLS <= long < limits.LONGEST_PLAIN_BOX_ASPECT * short
        is_plain = is_whole and is_box and _has_belts_tint(outline, difference_bgr)
        if is_plain and _is_sharp(outline, grey, contrast, sure) and not _lines_a_side(outline, sure):
            yield outline


def core_of(box: Array, difference_bgr: Array) -> Array:
    is_dark = cv2.mean(difference_bgr, box)[1] < LEVEL_ZERO
    return cv2.erode(box, CORE_SQUARE if is_dark else FAINT_SQUARE)


def _has_belts_tint(outline: Array, difference_bgr: Array) -> bool:
    """The network takes nothing of another colour for light or shade. If it leaves that out, it is an item's wall."""
    inside = cv2.drawContours(np.zeros(difference_bgr.shape[:2], np.uint8), [outline], 0, 1, cv2.FILLED)
    return bool(np.ptp(cv2.mean(difference_bgr, inside)[:3]) < LEVELS_PER_LOG * limits.PLAIN_BOX_TINT_LOG)


def _solid_outlines(cells: Array) -> Sequence[Array]:
    inner = cv2.erode(cells, FAINT_SQUARE)
    if cv2.countNonZero(inner) < limits.LEAST_PLAIN_BOX_CELLS:
        return ()
    return cv2.findContours(cv2.dilate(inner, FAINT_SQUARE), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]


def _is_sharp(outline: Array, grey: Array, contrast: Array, sure: Array) -> bool:
    """Is it of one colour, with most of its free edges as steep as an item's?"""
    inside = cv2.erode(cv2.drawContours(np.zeros_like(sure), [outline], 0, 1, cv2.FILLED), SQUARE_3)
    level, spread = (each.item() for each in cv2.meanStdDev(contrast, mask=inside))
    x, y = outline.reshape(-1, 2).T.astype(int)
    is_free = cv2.dilate(sure, FAINT_SQUARE)[y, x] == 0
    steps = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, FAINT_SQUARE)[y, x][is_free]
    return bool(is_free.mean() > 1 / 3 and spread < level / 2 and np.median(steps) > limits.SHARP_SHARE * level)


def _lines_a_side(outline: Array, sure: Array) -> bool:
    around = cv2.drawContours(np.zeros_like(sure), [outline], 0, 1, limits.LEAST_FAINT_SIDE_CELLS)
    for item in cv2.findContours(sure, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        contact = cv2.findNonZero(cv2.drawContours(np.zeros_like(sure), [item], 0, 1, cv2.FILLED) * around)
        if contact is not None and cv2.contourArea(item) > cv2.contourArea(outline):
            length = math.hypot(*cv2.minAreaRect(contact)[1])
            if length > limits.WHOLE_SIDE_SHARE * min(cv2.minAreaRect(item)[1]):
                return True
    return False
