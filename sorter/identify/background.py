"""Finds a carton in a photo that shows the table or floor round it."""

import cv2
import numpy as np

from sorter.identify import limits
from sorter.records import Array
from sorter.vision.planes import SQUARE_3
from sorter.vision.view import cut_out

SIDE_PX, RIM_PX = 160, 4


def outline_in(photo_bgr: Array) -> Array | None:
    """The corners, clockwise and in shares of the sides, of one four-sided thing that stands out from the rim."""
    size_px = [max(4 * RIM_PX, round(SIDE_PX * side / max(photo_bgr.shape))) for side in photo_bgr.shape[1::-1]]
    small = cv2.cvtColor(cv2.resize(photo_bgr, size_px, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2Lab)
    is_rim = np.pad(np.zeros(np.subtract(small.shape[:2], 2 * RIM_PX), bool), RIM_PX, constant_values=True)
    rim = small[is_rim].astype(np.float32)
    spread = np.cov(rim.T) + np.diag(np.square(limits.LEAST_TABLE_SPREAD))
    whitened = (small - rim.mean(axis=0)) @ np.linalg.cholesky(np.linalg.inv(spread))
    stands_out = np.square(whitened).sum(axis=2) > limits.OFF_TABLE_SPREADS**2
    points = cv2.findNonZero(cv2.morphologyEx((stands_out & ~is_rim).view(np.uint8), cv2.MORPH_OPEN, SQUARE_3))
    if points is None or cv2.contourArea(hull := cv2.convexHull(points)) < limits.LEAST_CARTON_SHARE * is_rim.size:
        return None
    left, top, width, height = cv2.boundingRect(hull)
    if min(left, top, size_px[0] - left - width, size_px[1] - top - height) <= RIM_PX:
        return None  # print that runs off the face
    corners_px = np.reshape(cv2.approxPolyN(hull, 4), (-1, 2)).astype(np.float32)
    if len(corners_px) < 4 or not cv2.contourArea(hull) > limits.FOUR_SIDED_SHARE * cv2.contourArea(corners_px):
        return None
    if stands_out[cv2.fillConvexPoly(np.zeros(is_rim.shape, np.uint8), hull, 1) > 0].mean() < limits.SOLID_SHARE:
        return None  # scattered print on a plain face
    return np.asarray((corners_px[:: 1 if cv2.contourArea(corners_px, oriented=True) > 0 else -1] + 0.5) / size_px)


def part_of(photo_bgr: Array, corners_xy: Array) -> Array:
    return cut_out(photo_bgr, (corners_xy * photo_bgr.shape[1::-1] - 0.5).astype(np.float32))
