"""Picks the crops worth teaching from, out of those of one product that rode the belt."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from sorter.identify import limits
from sorter.identify.preprocess import upright
from sorter.records import Array

SIDE_PX = 96


def select(crops_bgr: Sequence[Array]) -> tuple[list[int], Counter[str]]:
    """The indices of those to keep, and how many were dropped for each cause."""
    squares = [upright(crop_bgr, SIDE_PX) for crop_bgr in crops_bgr]
    dropped: Counter[str] = Counter()
    sharpness = np.array([_sharpness(square) for square in squares])
    is_odd = _are_odd(squares, crops_bgr) if len(squares) > 3 else np.zeros(len(squares), bool)
    usable = []
    for index in np.argsort(-sharpness).tolist():
        if sharpness[index] < limits.BLURRED_SHARE * np.median(sharpness):
            dropped["blurred"] += 1
        elif is_odd[index]:
            dropped["odd"] += 1
        else:
            usable.append(index)
    # The sharpest first, and then always the one that is least like those already kept.
    kept: list[int] = []
    distances = dict.fromkeys(usable, np.inf)
    while distances and len(kept) < limits.MOST_KEPT and max(distances.values()) > limits.SAME_LEVELS:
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
    """Unlike even its second nearest neighbour, in colours or in shape. So a face of its own needs three crops."""
    thumbs = np.array([cv2.resize(square, (8, 8), interpolation=cv2.INTER_AREA) for square in squares], np.float32)
    thumbs /= thumbs.mean(axis=(1, 2, 3), keepdims=True) + 1
    turned = [np.rot90(thumbs, turns, (1, 2))[:, None] for turns in range(4)]
    distances = np.min([np.abs(each - thumbs).mean(axis=(2, 3, 4)) for each in turned], axis=0)
    second_nearest = np.sort(distances, axis=1)[:, 2]
    aspects = np.abs(np.log([crop.shape[0] / crop.shape[1] for crop in crops_bgr]))
    has_few_of_its_shape = (np.abs(aspects - aspects[:, None]) < limits.ODD_ASPECT_LOG).sum(axis=1) < 3
    return np.asarray(
        (second_nearest > max(limits.ODD_FACTOR * np.median(second_nearest), limits.LEAST_ODD_SHARE))
        | has_few_of_its_shape
    )
