"""Draws a round fruit or vegetable from its kind's skin. No two are the same."""

import cv2
import numpy as np

from sorter.records import Array

LAMP = np.array([-0.25, -0.35, 0.9], np.float32)  # towards the light: along, across and up


def as_ball(skin_bgr: Array, seed: int) -> Array:
    """The skin wrapped round a ball that fills the picture, with its own ripeness, shade and gloss."""
    rng = np.random.default_rng(seed)
    height, width = skin_bgr.shape[:2]
    x, y = np.meshgrid(np.linspace(-1, 1, width, dtype=np.float32), np.linspace(-1, 1, height, dtype=np.float32))
    z = np.sqrt(np.clip(1 - x**2 - y**2, 0, 1))
    # The skin crowds together towards the rim, and each item shows another part of it.
    map_x, map_y = (((axis / (1 + z) + rng.uniform(0, 4)) * side / 2) for axis, side in ((x, width), (y, height)))
    wrapped = cv2.remap(skin_bgr, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    facing = np.clip(np.dstack([x, y, z]) @ LAMP, 0, 1)[..., None]
    ripeness = rng.uniform(0.85, 1.05) * rng.uniform(0.93, 1.07, 3)
    lit = wrapped * ripeness * (0.55 + 0.45 * facing) + rng.uniform(10, 70) * facing**60
    return np.asarray(lit.clip(0, 255).astype(np.uint8))


def ball_mask(face_bgr: Array) -> Array:
    """1 within the ball's outline, and 0 in the picture's corners."""
    height, width = face_bgr.shape[:2]
    outline = ((width - 1) / 2, (height - 1) / 2), (width - 1, height - 1), 0
    return np.asarray(cv2.ellipse(np.zeros((height, width), np.uint8), outline, 1, cv2.FILLED))


def rounded(corners: Array) -> Array:
    """The outline of the ellipse within a rectangle that is centred on the origin."""
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)[:, None]
    return np.asarray(np.cos(angles) * corners[1:3].mean(axis=0) + np.sin(angles) * corners[2:4].mean(axis=0))
