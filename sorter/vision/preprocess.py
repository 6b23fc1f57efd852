"""The one way from a crop to the network's input, for training and for the station alike."""

from collections.abc import Sequence

import cv2
import numpy as np

from sorter.records import Array

# Keeps the noise of a blank face from being stretched into a pattern.
CONTRAST_FLOOR = 8.0


def upright(crop_bgr: Array, size_px: int) -> Array:
    """The crop with its long side up, stretched to a square so that every pixel is spent on the face."""
    height, width = crop_bgr.shape[:2]
    if width > height:
        crop_bgr = cv2.rotate(crop_bgr, cv2.ROTATE_90_CLOCKWISE)
    # An axis at a time: OpenCV averages areas only when neither axis grows.
    crop_bgr = cv2.resize(crop_bgr, (crop_bgr.shape[1], size_px), interpolation=cv2.INTER_AREA)
    return cv2.resize(crop_bgr, (size_px, size_px), interpolation=cv2.INTER_AREA)


def to_tensor(squares_bgr: Sequence[Array]) -> Array:
    """Upright squares as float32 (n, 3, size, size), each brought to the same brightness and contrast."""
    batch = np.stack(squares_bgr).astype(np.float32)
    for square, source in zip(batch, squares_bgr, strict=True):
        mean, deviation = cv2.meanStdDev(source.reshape(-1, 1))
        square -= np.float32(mean.item())
        square *= np.float32(1 / (deviation.item() + CONTRAST_FLOOR))
    return batch.transpose(0, 3, 1, 2)
