"""Finds shipping labels: rectangles of white paper with black print, where the face differs from the taught one."""

import cv2
import numpy as np

from sorter.identify import limits
from sorter.identify.comparison import Cells
from sorter.records import Array
from sorter.vision.planes import SQUARE_3


def labels_on(own_bgr: Array, seen_bgr: Array, cells: Cells) -> Array:
    """A mask of their pixels. The network says where to look, and tells a label from print on a white face."""
    size_px = own_bgr.shape[1::-1]
    (_, own_paper), (is_grey, is_paper) = _colours(own_bgr), _colours(seen_bgr)
    differs = cv2.dilate((cells.same < 0.6).view(np.uint8), SQUARE_3)
    count, places = cv2.connectedComponents(cv2.resize(differs, size_px, interpolation=cv2.INTER_NEAREST))
    chance, labels = cv2.resize(cells.label, size_px), np.zeros(places.shape, bool)
    for place in range(1, count):
        paper = (places == place) & is_paper
        # Its print, and white print under it, cut the new paper into pieces.
        new = cv2.morphologyEx((paper & ~own_paper).view(np.uint8), cv2.MORPH_OPEN, SQUARE_3[:2, :2]) > 0
        if (points := cv2.findNonZero((new | ((places == place) & (chance > 0.5))).view(np.uint8))) is None:
            continue
        corners_px = np.rint(cv2.boxPoints(cv2.minAreaRect(points))).astype(np.int32)
        inside = cv2.fillConvexPoly(np.zeros(places.shape, np.uint8), corners_px, 1) > 0
        if is_grey[inside].mean() > limits.LABEL_GREY_SHARE and is_paper[inside].mean() > limits.LABEL_PAPER_SHARE:
            labels |= inside
    return np.asarray(labels & (labels.mean() < limits.MOST_LABEL_SHARE))


def _colours(picture_bgr: Array) -> tuple[Array, Array]:
    """Masks of what has no colour, and of what is also bright."""
    darkest, brightest = picture_bgr.min(axis=2), picture_bgr.max(axis=2).astype(np.float32)
    is_grey = brightest - darkest < limits.PAPER_TINT_SHARE * (brightest + limits.PAPER_LEVEL / 2)
    return is_grey, is_grey & (darkest > limits.PAPER_LEVEL)
