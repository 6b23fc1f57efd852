"""The one way from a crop to the network's input, for training and for the station alike."""

import hashlib
from collections.abc import Sequence

import cv2
import numpy as np

from sorter.config.recipe import Framing, Levels
from sorter.records import Array

# Keeps the noise of a blank face from being stretched into a pattern.
CONTRAST_FLOOR = 8.0
GROUND_BGR = (80, 80, 80)  # round a picture that is padded or turned
GREY_FROM_BGR = np.array([[0.114], [0.587], [0.299]], np.float32)
IMAGENET_MEAN_RGB, IMAGENET_DEVIATION_RGB = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def long_side_up(crop_bgr: Array) -> Array:
    height, width = crop_bgr.shape[:2]
    return cv2.rotate(crop_bgr, cv2.ROTATE_90_CLOCKWISE) if width > height else crop_bgr


def upright(crop_bgr: Array, size_px: int) -> Array:
    """The crop with its long side up, stretched to a square so that every pixel is spent on the face."""
    crop_bgr = long_side_up(crop_bgr)
    if crop_bgr.shape[1] < size_px:  # OpenCV averages areas only when neither axis grows
        crop_bgr = cv2.resize(crop_bgr, (crop_bgr.shape[1], size_px), interpolation=cv2.INTER_AREA)
    return cv2.resize(crop_bgr, (size_px, size_px), interpolation=cv2.INTER_AREA)


def framed(crop_bgr: Array, size_px: int, framing: Framing) -> Array:
    """The crop as a square, long side up: stretched, or undistorted with its sides padded or its ends cut off."""
    crop_bgr = long_side_up(crop_bgr)
    height, width = crop_bgr.shape[:2]
    if framing == "padded":
        width_px = max(1, round(size_px * width / height))
        left, right = (size_px - width_px) // 2, (size_px - width_px + 1) // 2
        face_bgr = cv2.resize(crop_bgr, (width_px, size_px), interpolation=cv2.INTER_AREA)
        return cv2.copyMakeBorder(face_bgr, 0, 0, left, right, cv2.BORDER_CONSTANT, value=GROUND_BGR)
    if framing == "cropped":
        crop_bgr = crop_bgr[(height - width) // 2 :][:width]
    return upright(crop_bgr, size_px)


def fingerprint(square_bgr: Array) -> str:
    """The same for copies of one photo."""
    return hashlib.sha256(square_bgr.data).hexdigest()[:16]


def to_tensor(squares_bgr: Sequence[Array], levels: Levels) -> Array:
    """Squares as float32 (n, channels, size, size)."""
    batch = np.stack(squares_bgr).astype(np.float32)
    match levels:
        case "standardised":  # each is brought to the same brightness and contrast
            for square, source in zip(batch, squares_bgr, strict=True):
                mean, deviation = cv2.meanStdDev(source.reshape(-1, 1))
                square -= np.float32(mean.item())
                square *= np.float32(1 / (deviation.item() + CONTRAST_FLOOR))
        case "unit":
            batch /= 255
        case "grey":
            batch = batch @ GREY_FROM_BGR / 64 - 2  # from -2 to 2
        case "imagenet":  # what pretrained weights expect
            batch = (batch[..., ::-1] / 255 - IMAGENET_MEAN_RGB) / IMAGENET_DEVIATION_RGB
    return batch.transpose(0, 3, 1, 2)
