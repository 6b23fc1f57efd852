"""Picks the crops worth teaching from, out of those of one product that rode the belt."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.align import sketch, turned_sketches
from sorter.vision.preprocess import upright

MOST_KEPT = 30
SIDE_PX = 96
BLURRED = 0.4  # of the usual sharpness
ODD = 0.7  # of the usual likeness to the second nearest crop: a face of its own needs three
ODD_SHAPE = 0.15  # in the log of the aspect
SAME_LEVELS = 1.5  # the mean difference between two crops that teach the same thing


def select(crops_bgr: Sequence[Array]) -> tuple[list[int], Counter[str]]:
    """The indices of those to keep, and how many were dropped for each cause."""
    squares = [upright(crop_bgr, SIDE_PX) for crop_bgr in crops_bgr]
    dropped: Counter[str] = Counter()
    sharpness = np.array([_sharpness(square) for square in squares])
    is_odd = _are_odd(squares, crops_bgr) if len(squares) > 3 else np.zeros(len(squares), bool)
    usable = []
    for index in np.argsort(-sharpness):
        if sharpness[index] < BLURRED * np.median(sharpness):
            dropped["blurred"] += 1
        elif is_odd[index]:
            dropped["odd"] += 1
        else:
            usable.append(int(index))
    # The sharpest first, and then always the one that is least like those already kept.
    kept: list[int] = []
    distances = dict.fromkeys(usable, np.inf)
    while distances and len(kept) < MOST_KEPT and max(distances.values()) > SAME_LEVELS:
        kept.append(max(distances, key=distances.__getitem__))
        del distances[kept[-1]]
        for index in distances:
            distances[index] = min(distances[index], float(cv2.absdiff(squares[index], squares[kept[-1]]).mean()))
    dropped["duplicate"] = len(distances)
    return sorted(kept), +dropped


def _sharpness(square_bgr: Array) -> float:
    grey = cv2.cvtColor(square_bgr, cv2.COLOR_BGR2GRAY)
    return float(cv2.Laplacian(grey, cv2.CV_32F).std() / (grey.std() + 8))


def _are_odd(squares: Sequence[Array], crops_bgr: Sequence[Array]) -> Array:
    sketches = np.array([sketch(square) for square in squares])
    likeness = np.array([(turned_sketches(square) @ sketches.T).max(axis=0) for square in squares])
    third_best = np.sort(likeness, axis=1)[:, -3]  # the best is the crop itself
    aspects = np.abs(np.log([crop.shape[0] / crop.shape[1] for crop in crops_bgr]))
    has_few_of_its_shape = (np.abs(aspects - aspects[:, None]) < ODD_SHAPE).sum(axis=1) < 3
    return np.asarray((third_best < ODD * np.median(third_best)) | has_few_of_its_shape)
