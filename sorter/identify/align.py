"""Finds a product's template in a crop, to a fraction of a pixel, whichever way round it lies."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from sorter.identify import limits
from sorter.records import Array

SIZE_PX = 64  # a template is kept, and compared, as a square of this side
SKETCH_PX, COARSE_PX = 16, 32
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
FILLS = np.array([1, 0.85, 0.7])  # how much of a picture a turned face may take
NEARLY_SQUARE = 1.25  # below this aspect, either side may be measured as the long one


@dataclass(frozen=True, slots=True)
class Fit:
    warp: Array  # 3x3, from the template's unit square to the crop's
    correlation: float


class Aligner:
    def __init__(self, template_bgr: Array, aspect: float) -> None:
        """`aspect` is the face's long side over its short one."""
        self._aspect = aspect
        self._sketch = sketch(template_bgr)
        self._upright_poses = [
            cv2.getPerspectiveTransform(CORNERS, np.roll(CORNERS, turns, axis=0))
            for turns in range(0, 4, 1 if aspect < NEARLY_SQUARE else 2)
        ]
        # One channel is enough to align on: the mix of colours in which this template has the most contrast.
        self._mix = np.linalg.eigh(np.cov(template_bgr.reshape(-1, 3).T))[1][:, -1:].T.astype(np.float32)
        self._levels = [self._detail(shrunk(template_bgr, size_px)) for size_px in (COARSE_PX, SIZE_PX)]

    def glance(self, square_bgr: Array) -> float:
        """How alike a crop is before any alignment, from -1 to 1."""
        return self._likeliest(shrunk(square_bgr, SKETCH_PX), self._upright_poses)[0][0]

    def fit(self, square_bgr: Array) -> Fit:
        """For an upright crop, long side up and stretched to a square."""
        return self._best(square_bgr, self._upright_poses)

    def fit_turned(self, square_bgr: Array, crop_aspect: float) -> Fit:
        """For a picture in which the face lies at any angle. `crop_aspect` is the picture's, unstretched."""
        return self._among(square_bgr, self._turned_poses(crop_aspect))

    def fit_around(self, wider_bgr: Array, crop_aspect: float) -> Fit:
        """For a crop whose sides may each be `MISSED_SHARE` off. The picture has that much more at each side."""
        off = limits.MISSED_SHARE
        to_crop = np.array([[1 + 2 * off, 0, -off], [0, 1 + 2 * off, -off], [0, 0, 1]])
        spans = [
            (start, 1 + end - start)
            for start in (-off, -off / 2, 0, off / 2, off)
            for end in (-off, -off / 2, 0, off / 2, off)
        ]
        poses = [
            np.linalg.solve(to_crop, np.array([[width, 0, left], [0, height, top], [0, 0, 1]])) @ turn
            for left, width in spans
            for top, height in spans
            if abs(crop_aspect * height / width / self._aspect - 1) < off / 4
            for turn in self._upright_poses
        ]
        fit = self._among(cv2.resize(wider_bgr, (2 * SIZE_PX,) * 2, interpolation=cv2.INTER_AREA), poses)
        return Fit(to_crop @ fit.warp, fit.correlation)

    def _among(self, square_bgr: Array, poses: Sequence[Array] | Array) -> Fit:
        small, best = cv2.blur(shrunk(square_bgr, COARSE_PX), (3, 3)), Fit(np.eye(3), -2)
        for _, pose in self._likeliest(small, poses)[:3] if len(poses) else ():
            # Cut out first: the edge against the ground would outweigh the print.
            fit = self._best(warped(square_bgr, pose, SIZE_PX), [np.eye(3)])
            best = max(best, Fit(pose @ fit.warp, fit.correlation), key=lambda fit: fit.correlation)
        return best

    def _best(self, square_bgr: Array, poses: Iterable[Array]) -> Fit:
        middling = shrunk(square_bgr, SIZE_PX)
        small = shrunk(middling, COARSE_PX)
        levels = [self._detail(small), self._detail(middling)]
        best = Fit(np.eye(3), -2)
        for _, pose in self._likeliest(cv2.blur(small, (3, 3)), poses)[:3]:
            best = max(best, self._refined(levels, pose), key=lambda fit: fit.correlation)
            if best.correlation >= limits.GOOD_FIT_CORRELATION:
                break
        return best

    def _detail(self, picture_bgr: Array) -> Array:
        plane = cv2.transform(picture_bgr.astype(np.float32), self._mix)
        plane = plane - cv2.blur(plane, (len(plane) // 4 + 1,) * 2)
        # Squashed, so that a finger or a tear cannot pull the fit its way by contrast alone.
        return np.asarray(np.tanh(plane / (np.abs(plane).mean() + 1)))

    def _turned_poses(self, crop_aspect: float) -> Array:
        """(n, 3, 3): the face at every angle, in three sizes."""
        angles = np.radians(np.arange(0, 360, 7.5))
        turns = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
        corners = (CORNERS - 0.5) * (1, self._aspect) @ turns / (1, crop_aspect)
        corners /= np.ptp(corners, axis=1).max(axis=1)[:, None, None]
        first, second, _, last = (corners[:, None] * FILLS[:, None, None] + 0.5).reshape(-1, 4, 2).swapaxes(0, 1)
        poses = np.tile(np.eye(3), (len(first), 1, 1))
        poses[:, :2] = np.stack([second - first, last - first, first], axis=2)
        return poses

    def _likeliest(self, small_bgr: Array, poses: Iterable[Array]) -> list[tuple[float, Array]]:
        poses = list(poses)
        values = np.array([warped(small_bgr, pose, SKETCH_PX) for pose in poses], np.float32).reshape(len(poses), -1, 3)
        scores = (_unit(values) @ self._sketch).tolist()
        return sorted(zip(scores, poses, strict=True), key=lambda entry: -entry[0])

    def _refined(self, levels: Sequence[Array], pose: Array) -> Fit:
        fit = Fit(pose, -1)
        steps = ((cv2.MOTION_AFFINE, 20, 5), (cv2.MOTION_HOMOGRAPHY, 6, 3))
        for own, seen, (motion, most_steps, blur_px) in zip(self._levels, levels, steps, strict=True):
            to_own, from_own = to_px(*own.shape), from_px(*own.shape)
            warp = (to_own @ fit.warp @ from_own).astype(np.float32)
            rows = 2 if motion == cv2.MOTION_AFFINE else 3
            until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, most_steps, 2e-3)
            with suppress(cv2.error):  # OpenCV's way to say that the pictures have nothing in common
                everywhere = np.ones(seen.shape, np.uint8)
                correlation, warp[:rows] = cv2.findTransformECC(
                    own, seen, warp[:rows], motion, until, everywhere, blur_px
                )
                found = from_own @ warp @ to_own
                if np.abs(corners_of(found) - corners_of(pose)).max() < 0.25:
                    fit = Fit(found, correlation)
        return fit


def corners_of(warp: Array) -> Array:
    return np.asarray(cv2.perspectiveTransform(CORNERS[None], warp)[0])


def shrunk(square: Array, size_px: int) -> Array:
    return cv2.resize(square, (size_px, size_px), interpolation=cv2.INTER_AREA)


def warped(square: Array, warp: Array, size_px: int, border: int = cv2.BORDER_REPLICATE) -> Array:
    """The part of a crop that a fit says is the template, laid as the template is."""
    matrix = to_px(*square.shape[1::-1]) @ warp @ from_px(size_px, size_px)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(square, matrix, (size_px, size_px), flags=flags, borderMode=border)


@lru_cache
def to_px(width_px: int, height_px: int) -> Array:
    """From the unit square."""
    return np.array([[width_px, 0, -0.5], [0, height_px, -0.5], [0, 0, 1]])


@lru_cache
def from_px(width_px: int, height_px: int) -> Array:
    return np.linalg.inv(to_px(width_px, height_px))


def sketch(square_bgr: Array) -> Array:
    """A unit vector. The product of two is how alike their pictures are at a glance."""
    return np.asarray(_unit(shrunk(square_bgr, SKETCH_PX).astype(np.float32).reshape(1, -1, 3))[0])


def _unit(colours: Array) -> Array:
    """Pictures (n, pixels, 3) as unit vectors, each less its mean colour."""
    means = np.full(colours.shape[1], 1 / colours.shape[1], np.float32) @ colours
    values = (colours - means[:, None]).reshape(len(colours), -1)
    return np.asarray(values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-6))


def turned_sketches(square_bgr: Array) -> Array:
    """One sketch for each quarter turn."""
    return np.array([sketch(np.ascontiguousarray(np.rot90(square_bgr, turns))) for turns in range(4)])
