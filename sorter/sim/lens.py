"""How a real camera differs from one that hangs straight and still: it is tilted, it sways, its lens bends lines."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.scenario import Camera


def straight_places_px(camera: Camera) -> Array | None:
    """For each pixel, where a straight camera would see the same point. None if this one is straight."""
    if not (any(camera.tilt_deg) or camera.distortion):
        return None
    focal_px, centre_px = camera.height_mm * camera.px_per_mm, (np.array(camera.size_px) - 1) / 2
    rays = (np.dstack(np.meshgrid(*map(np.arange, camera.size_px))) - centre_px) / focal_px
    rays *= 1 + camera.distortion * (rays**2).sum(axis=2, keepdims=True)
    turned = np.dstack([rays, np.ones(rays.shape[:2])]) @ cv2.Rodrigues(np.radians(camera.tilt_deg))[0].T
    return np.asarray(turned[..., :2] / turned[..., 2:] * focal_px + centre_px, np.float32)


class Sway:
    """A mount swings most in one direction, and less and faster across that."""

    def __init__(self, camera: Camera, rng: Generator) -> None:
        self._camera = camera
        cos, sin = np.cos(angle_rad := rng.uniform(0, np.pi)), np.sin(angle_rad)
        self._swings_px = np.array([[cos, sin], [-0.4 * sin, 0.4 * cos]]) / np.hypot(1, 0.4)
        self._swings_px *= camera.sway_mm * camera.px_per_mm
        self._rates_hz = camera.sway_hz * np.array([1, rng.uniform(1.3, 1.9)])
        self._phases_rad = rng.uniform(0, 2 * np.pi, 2)

    def shifted(self, frame: Array, time_s: float) -> Array:
        shift_px = np.sin(2 * np.pi * self._rates_hz * time_s + self._phases_rad) @ self._swings_px
        warp = np.column_stack([np.eye(2), shift_px])
        return cv2.warpAffine(frame, warp, self._camera.size_px, borderMode=cv2.BORDER_REPLICATE)
