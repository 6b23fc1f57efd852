"""The one way from a crop to the network's input, for training and for the station alike."""

import hashlib
import math
from collections.abc import Sequence

import cv2
import numpy as np

from sorter.records import Array

# Keeps the noise of a blank face from being stretched into a pattern.
CONTRAST_FLOOR = 8.0


def cut_out(picture_bgr: Array, corners_px: Array) -> Array:
    """What lies within four corners, taken clockwise, as a rectangle at the picture's own resolution."""
    width, height = (max(2, round(math.dist(corners_px[side], corners_px[side + 1]))) for side in (0, 1))
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) - 0.5
    warp = cv2.getPerspectiveTransform(corners_px, corners)
    return cv2.warpPerspective(picture_bgr, warp, (width, height), borderMode=cv2.BORDER_REPLICATE)


def long_side_up(crop_bgr: Array) -> Array:
    height, width = crop_bgr.shape[:2]
    return cv2.rotate(crop_bgr, cv2.ROTATE_90_CLOCKWISE) if width > height else crop_bgr


def upright(crop_bgr: Array, size_px: int) -> Array:
    """The crop with its long side up, stretched to a square so that every pixel is spent on the face."""
    crop_bgr = long_side_up(crop_bgr)
    # An axis at a time: OpenCV averages areas only when neither axis grows.
    crop_bgr = cv2.resize(crop_bgr, (crop_bgr.shape[1], size_px), interpolation=cv2.INTER_AREA)
    return cv2.resize(crop_bgr, (size_px, size_px), interpolation=cv2.INTER_AREA)


def fingerprint(square_bgr: Array) -> str:
    """The same for copies of one photo."""
    return hashlib.sha256(square_bgr.data).hexdigest()[:16]


def to_tensor(squares_bgr: Sequence[Array]) -> Array:
    """Upright squares as float32 (n, 3, size, size), each brought to the same brightness and contrast."""
    batch = np.stack(squares_bgr).astype(np.float32)
    for square, source in zip(batch, squares_bgr, strict=True):
        mean, deviation = cv2.meanStdDev(source.reshape(-1, 1))
        square -= np.float32(mean.item())
        square *= np.float32(1 / (deviation.item() + CONTRAST_FLOOR))
    return batch.transpose(0, 3, 1, 2)
