"""A small, plain box that lies against a carton. The network can take it for the carton's shadow, or for sunlight.

A shadow or a trail reaches a corner of its carton. A box is an even rectangle that touches only the middle of a side.
"""

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.detection import FAINT_SQUARE
from sorter.vision.planes import LEVEL_ZERO, LEVELS_PER_LOG, SQUARE_3


def has_plain_box_beside(top: Array, base: Array, difference_bgr: Array) -> bool:
    """For a carton whose top and base have those corners, in cells."""
    top, base = (np.rint(each).astype(np.int32) for each in (top, base))
    carton, corners = np.zeros((2, *difference_bgr.shape[:2]), np.uint8)
    cv2.fillConvexPoly(carton, cv2.convexHull(np.vstack([top, base])), 1)
    cv2.polylines(corners, list(np.stack([top, base], axis=1)), False, 1, 2 * limits.CORNER_CELLS)
    grey, near = cv2.cvtColor(difference_bgr, cv2.COLOR_BGR2GRAY), cv2.dilate(carton, FAINT_SQUARE)
    logs = (cv2.boxFilter(grey, cv2.CV_32F, (2, 2)) - LEVEL_ZERO) / LEVELS_PER_LOG
    for contrast in (logs, -logs):  # apart, or a pale box would merge with its own shadow
        unlike = ((contrast > limits.PLAIN_BOX_LOG / 2) > carton).view(np.uint8)
        solid = cv2.morphologyEx(unlike, cv2.MORPH_OPEN, FAINT_SQUARE)
        for outline in filter(_is_rectangle, cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]):
            box = cv2.drawContours(np.zeros_like(carton), [outline], 0, 1, cv2.FILLED)
            is_at_corner = (box * corners).sum() >= limits.LEAST_ITEM_CELLS  # with less, that is its own shadow
            if (box * near).any() and not is_at_corner and _stands_out(box, contrast, near):
                return True
    return False


def _is_rectangle(outline: Array) -> bool:
    short, long = sorted(cv2.minAreaRect(outline)[1])
    is_filled = cv2.contourArea(cv2.convexHull(outline)) > limits.PLAIN_BOX_FILL_SHARE * short * long
    return is_filled and limits.LARGEST_STAIN_CELLS <= long < limits.LONGEST_PLAIN_BOX_ASPECT * short


def _stands_out(box: Array, contrast: Array, near_carton: Array) -> bool:
    """Is it of one shade, with bare belt all round? A scrap of a shadow fades out."""
    inside, close = contrast[box > 0], cv2.dilate(box, SQUARE_3)
    rim, level = contrast[cv2.dilate(close, FAINT_SQUARE) > np.maximum(close, near_carton)], np.median(inside)
    is_even = np.median(np.abs(inside - level)) < limits.PLAIN_BOX_EVEN_SHARE * level
    is_alone = np.count_nonzero(rim > level / 2) < limits.PLAIN_BOX_RIM_SHARE * len(rim)
    return bool(level > limits.PLAIN_BOX_LOG and is_even and is_alone)
