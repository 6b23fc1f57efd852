"""How a real camera differs from one that hangs straight: it is tilted and turned, and its lens bends lines."""

import cv2
import numpy as np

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
