"""The ways in which a photo is varied before the network is shown it. A recipe's `views` chooses one."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.identify.align import CORNERS, NEARLY_SQUARE
from sorter.identify.preprocess import GROUND_BGR
from sorter.records import Array

MOST_TILT_DEG = 15
NOISE_LEVELS = 10


def as_seen(square_bgr: Array, aspect: float, any_angle: bool, rng: Generator) -> Array:
    """As the station cuts it from a belt: a little off, and in other light."""
    corners = _turned(aspect, rng) if any_angle else _nearly_upright(aspect, rng)
    size_px = len(square_bgr)
    warp = cv2.getPerspectiveTransform(CORNERS * size_px - 0.5, (corners * size_px - 0.5).astype(np.float32))
    seen = cv2.warpPerspective(
        square_bgr, warp, (size_px, size_px), flags=cv2.INTER_CUBIC, borderValue=_surround(square_bgr, rng)
    )
    return _relit(seen, rng)


def turned_in_steps(square_bgr: Array, aspect: float, step_deg: int, rng: Generator) -> Array:
    """A padded square turned by a multiple of `step_deg`, at the size at which the face just fits."""
    angle_deg = float(rng.choice(np.arange(0, 360, step_deg)))
    cos, sin = np.abs([np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))])
    middle_px = (len(square_bgr) - 1) / 2
    turn = cv2.getRotationMatrix2D((middle_px, middle_px), angle_deg, 1 / max(cos + sin / aspect, sin + cos / aspect))
    return cv2.warpAffine(square_bgr, turn, square_bgr.shape[:2], flags=cv2.INTER_CUBIC, borderValue=GROUND_BGR)


def randomly_cropped(square_bgr: Array, aspect: float, least_share: float, rng: Generator) -> Array:
    """Turned, shifted, scaled, cropped to at least `least_share` of its side, and changed in brightness and tint."""
    size_px, share = len(square_bgr), rng.uniform(least_share, 1)
    middle_px = (size_px - 1) / 2
    centre_px = middle_px + rng.uniform(-0.5, 0.5, 2) * (1 - share) * size_px
    angle_deg = 90 * _quarter_turns(aspect, rng) + rng.uniform(-1, 1) * min(MOST_TILT_DEG, 45 * (1 - least_share))
    warp = cv2.getRotationMatrix2D(list(centre_px), angle_deg, 1 / share)
    warp[:, 2] = warp[:, 2] + middle_px - centre_px
    crop_bgr = cv2.warpAffine(square_bgr, warp, (size_px, size_px), borderMode=cv2.BORDER_REFLECT)
    return cv2.transform(crop_bgr, np.diag(rng.uniform(0.7, 1.3) * rng.uniform(0.93, 1.07, 3)))


def with_noise(square_bgr: Array, rng: Generator) -> Array:
    noise = rng.normal(0, NOISE_LEVELS, (*square_bgr.shape[:2], 1))
    return np.asarray(np.clip(square_bgr + noise, 0, 255).astype(np.uint8))


def smooth_field(size_px: int, cells: int, rng: Generator) -> Array:
    """Random hills and valleys of about unit height."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size_px, size_px), interpolation=cv2.INTER_CUBIC)


def _nearly_upright(aspect: float, rng: Generator) -> Array:
    """Where the face's corners land in the crop, in units of the crop's side."""
    margins = rng.uniform(-0.025, 0.03, 4) * np.array([1.3, 0.8, 1.3, 0.8])  # left, top, right, bottom
    if rng.random() < 0.4:  # a tall carton off the axis shows a side wall
        margins[rng.integers(4)] += rng.uniform(0, 0.11)
    left, top, right, bottom = margins
    corners = np.array([[left, top], [1 - right, top], [1 - right, 1 - bottom], [left, 1 - bottom]])
    corners += rng.normal(0, 0.008, (4, 2))
    return np.roll(corners, _quarter_turns(aspect, rng), axis=0)


def _quarter_turns(aspect: float, rng: Generator) -> int:
    """One of the ways in which a crop can lie with its long side up."""
    return int(rng.integers(4) if aspect < NEARLY_SQUARE else 2 * rng.integers(2))


def _turned(aspect: float, rng: Generator) -> Array:
    """The face at any angle, for round items, poor outlines and photos that were not cropped upright."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners = (CORNERS - 0.5) * (1, aspect) @ turn
    extent = np.ptp(corners, axis=0)
    if rng.random() < 0.5:  # in a square picture, rather than in its own bounding box
        extent[:] = rng.uniform(extent.max(), np.hypot(1, aspect))
    return np.asarray(corners / extent * rng.uniform(0.94, 1.04) + 0.5 + rng.uniform(-0.03, 0.03, 2))


def _surround(square_bgr: Array, rng: Generator) -> list[float]:
    """The colour beside the face: a belt of any shade, or the carton's own wall in shadow."""
    if rng.random() < 0.3:
        return [channel * 0.6 for channel in cv2.mean(square_bgr)[:3]]
    tint = rng.uniform(-1, 1, 3) * rng.choice([8, 45])
    return list(np.clip(230 * rng.random() ** 2 + tint, 0, 255))


def _relit(square_bgr: Array, rng: Generator) -> Array:
    size_px = len(square_bgr)
    if rng.random() < 0.4:
        square_bgr = cv2.GaussianBlur(square_bgr, (5, 5), rng.uniform(0.3, 1.2), sigmaY=rng.uniform(0.3, 0.9))
    gains = rng.uniform(0.6, 1.4) * rng.uniform(0.9, 1.1, 3)
    light = (gains * (1 + 0.1 * rng.standard_normal((3, 3, 1)))).astype(np.float32)
    tones = 255 * np.linspace(0, 1, 256, dtype=np.float32) ** np.float32(rng.uniform(0.8, 1.25))
    lit: Array = cv2.LUT(square_bgr, tones) * cv2.resize(light, (size_px, size_px), interpolation=cv2.INTER_CUBIC)
    if rng.random() < 0.3:  # glare on a glossy face
        glare = np.clip(smooth_field(size_px, 4, rng) - 0.5, 0, 1.5) * np.float32(rng.uniform(0, 60))
        lit += cv2.cvtColor(glare, cv2.COLOR_GRAY2BGR)
    lit += (rng.random(lit.shape, np.float32) - 0.5) * np.float32(rng.uniform(0, 12))
    return np.asarray(np.clip(lit, 0, 255).astype(np.uint8))
