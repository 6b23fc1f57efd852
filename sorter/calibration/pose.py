"""A camera over a flat belt, fitted to what it sees.

Belt coordinates are mm from the point right under the lens: x downstream, y across. That point is where a carton's
height does not displace it, so it becomes the middle of the view, however the camera is tilted.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sorter.records import Array

NEW_PASS_RAD, NEW_PASS_MM = 0.03, 12  # a sheet that differs by more from the view before has been laid down again
LENS_PRIOR_PX = 0.5  # draws a coefficient towards 0 where the target did not cover enough to tell


@dataclass(frozen=True)
class Pose:
    size_px: tuple[int, int]
    height_mm: float
    focal_px: float
    rotation: Array
    k1: float = 0.0
    k2: float = 0.0

    @property
    def centre_px(self) -> Array:
        return np.array([(side - 1) / 2 for side in self.size_px])

    @property
    def tilt_deg(self) -> float:
        return math.degrees(math.acos(min(1, cv2.Rodrigues(self.rotation)[0][2, 2])))

    def to_px(self, points_mm: Array) -> Array:
        turn = cv2.Rodrigues(self.rotation)[0]
        rays = points_mm @ turn[:, :2].T + self.height_mm * turn[:, 2]
        flat = rays[..., :2] / rays[..., 2:]
        squared = (flat**2).sum(axis=-1, keepdims=True)
        return np.asarray(self.centre_px + self.focal_px * flat * (1 + squared * (self.k1 + self.k2 * squared)))


def fit_to_target(
    views: Sequence[tuple[Array, Array]], size_px: tuple[int, int], height_mm: float
) -> tuple[Pose, float, Array]:
    """From views of a sheet that rides the belt. Also gives the error in pixels, and its corners in mm."""
    similarities = [cv2.estimateAffinePartial2D(sheet_mm, seen_px, method=cv2.LMEDS)[0] for sheet_mm, seen_px in views]
    px_per_mm = float(np.median([math.hypot(*each[:, 0]) for each in similarities]))
    middle_mm = np.vstack([sheet_mm for sheet_mm, _ in views]).mean(axis=0)
    places_mm = (np.array([each @ [*middle_mm, 1] for each in similarities]) - (np.array(size_px) - 1) / 2) / px_per_mm
    step = np.median(np.diff(places_mm, axis=0), axis=0)
    heading = math.atan2(step[1], step[0])
    places_mm = places_mm @ _turn(heading)
    angles = np.array([math.atan2(each[1, 0], each[0, 0]) - heading for each in similarities])
    is_new = (np.diff(places_mm[:, 0]) < 0) | (np.abs(np.diff(places_mm[:, 1])) > NEW_PASS_MM)
    passes = np.cumsum(np.append(0, is_new | (np.abs(np.angle(np.exp(1j * np.diff(angles)))) > NEW_PASS_RAD)))
    firsts = np.searchsorted(passes, np.arange(passes[-1] + 1))
    view_of = np.repeat(np.arange(len(views)), [len(sheet_mm) for sheet_mm, _ in views])
    sheet, seen_px = np.vstack([each[0] for each in views]) - middle_mm, np.vstack([each[1] for each in views])

    def unpacked(values: Array) -> tuple[Pose, Array]:
        camera, alongs_mm, turns, acrosses_mm = np.split(values, np.cumsum([6, len(views), len(firsts)]))
        turned = (sheet @ [1, 1j]) * np.exp(1j * turns[passes[view_of]])
        on_belt_mm = np.column_stack([turned.real + alongs_mm[view_of], turned.imag + acrosses_mm[passes[view_of]]])
        return Pose(size_px, height_mm, camera[0], camera[1:4], camera[4], camera[5]), on_belt_mm

    def errors_px(values: Array) -> Array:
        pose, on_belt_mm = unpacked(values)
        return np.append(pose.to_px(on_belt_mm) - seen_px, LENS_PRIOR_PX * values[4:6] * (1, 4))

    camera = [px_per_mm * height_mm, 0, 0, heading, 0, 0]
    pose, on_belt_mm = unpacked(
        _least_squares(errors_px, np.hstack([camera, places_mm[:, 0], angles[firsts], places_mm[firsts, 1]]))
    )
    return pose, _rms(pose.to_px(on_belt_mm) - seen_px), on_belt_mm


def fit_to_corners(
    corners_px: Array, width_mm: float, size_px: tuple[int, int], height_mm: float
) -> tuple[Pose, float, Array]:
    """From a rectangle of the belt's width, starting where cartons enter. The lens is taken as true."""
    if cv2.contourArea(corners_px.astype(np.float32), oriented=True) > 0:
        corners_px = corners_px[[1, 0, 3, 2]]
    px_per_mm, along_px = (
        math.dist(*corners_px[:2]) / width_mm,
        corners_px[2:].mean(axis=0) - corners_px[:2].mean(axis=0),
    )
    heading = math.atan2(along_px[1], along_px[0])
    x_mm, y_mm = (corners_px[0] - (np.array(size_px) - 1) / 2) @ _turn(heading) / px_per_mm

    def unpacked(values: Array) -> tuple[Pose, Array]:
        rectangle_mm = values[4:6] + np.array([[0, 0], [0, width_mm], [values[6], width_mm], [values[6], 0]])
        return Pose(size_px, height_mm, values[0], values[1:4]), rectangle_mm

    def errors_px(values: Array) -> Array:
        pose, rectangle_mm = unpacked(values)
        return np.ravel(pose.to_px(rectangle_mm) - corners_px)

    start = np.array([px_per_mm * height_mm, 0, 0, heading, x_mm, y_mm, math.hypot(*along_px) / px_per_mm])
    pose, rectangle_mm = unpacked(_least_squares(errors_px, start))
    return pose, _rms(pose.to_px(rectangle_mm) - corners_px), rectangle_mm


def _turn(angle_rad: float) -> Array:
    return np.array([[math.cos(angle_rad), -math.sin(angle_rad)], [math.sin(angle_rad), math.cos(angle_rad)]])


def _rms(errors_px: Array) -> float:
    return float(np.sqrt((errors_px**2).sum(axis=1).mean()))


def _least_squares(errors: Callable[[Array], Array], values: Array) -> Array:
    """Gauss-Newton. Errors over a pixel count for less, so that one corner that was found wrongly does no harm."""
    for _ in range(20):
        now = errors(values)
        slopes = np.column_stack([(errors(values + nudge) - now) / 1e-5 for nudge in 1e-5 * np.eye(len(values))])
        weights = 1 / np.sqrt(np.maximum(1, np.abs(now)))
        values = values - np.linalg.lstsq(slopes * weights[:, None], now * weights)[0]
    return values
