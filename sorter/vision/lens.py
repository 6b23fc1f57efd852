"""A lens's radial distortion, in both directions. Points are (..., 2) in pixels."""

import cv2
import numpy as np

from sorter.config.station import Lens
from sorter.records import Array


def distorted(straight_px: Array, lens: Lens) -> Array:
    centre_px = np.array(lens.centre_px, np.float32)
    off_px = straight_px - centre_px
    squared = (off_px[..., :1] ** 2 + off_px[..., 1:] ** 2) / np.float32(lens.focal_px**2)
    return np.asarray(centre_px + off_px * (1 + squared * (lens.k1 + lens.k2 * squared)), np.float32)


def undistorted(points_px: Array, lens: Lens) -> Array:
    (x, y), focal = lens.centre_px, lens.focal_px
    matrix = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
    flat = np.asarray(points_px, np.float32).reshape(-1, 1, 2)
    criteria = (cv2.TERM_CRITERIA_COUNT, 30, 0.0)
    straight = cv2.undistortPoints(flat, matrix, np.array([lens.k1, lens.k2, 0, 0]), P=matrix, criteria=criteria)
    return np.asarray(straight).reshape(points_px.shape)
