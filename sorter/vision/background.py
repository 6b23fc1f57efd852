"""A model of the empty belt: its colour in each cell, and how much its own texture departs from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from sorter.records import Array

# From BGR to brightness, and to how far blue and red stand from it.
PLANES = np.array([[1, 1, 1], [2, -1, -1], [-1, -1, 2]], np.float32) / 3
PLANES_TO_BGR = np.linalg.inv(PLANES)

# Four ways in which a cell can differ from the belt. For each, the least that counts: in grey levels, and
# as a share of the belt's brightness. Shadows keep the belt's colour and are soft, so they count only if deep.
COLOUR, BRIGHTER, DARKER, STEP = range(4)
LEAST_LEVELS = np.array([6, 14, 14, 7], np.float32)[:, None, None]
LEAST_SHARES = (0.06, 0.25, 0.55, 0.04)
FAINT_SHARE = 0.06
UNEVEN_FACTOR = 3
TEXTURE_FACTOR = 2.5  # how far above the belt's own usual peaks a difference must stand
TEXTURE_QUANTILE = 0.2  # low, so that it describes the gaps however busy the belt is
WIDEST_BAND = 11  # cells
SQUARE_2 = np.ones((2, 2), np.uint8)
GAIN_GRID = np.s_[3::7, 3::7]


@dataclass(frozen=True, slots=True)
class Comparison:
    gain_bgr: Array  # the light now, against the light that the model was learned in
    planes: Array  # (3, rows, columns), with that gain taken out
    brighter_by: Array  # (rows, columns), signed
    differences: Array  # (4, rows, columns)
    unevenness: float  # how much brighter than the rest the brightest bare belt is, as a share


class Background:
    def __init__(self, planes: Array, peaks: Array) -> None:
        # These two are all that is learned. They are replaced and never changed, so a reference is a snapshot.
        self.planes, self.peaks = planes, peaks
        self._refresh()

    @classmethod
    def learned(cls, small_pictures: Sequence[Array]) -> Self:
        """From pictures of different stretches of belt. They may all have cartons in them."""
        stack = np.stack(small_pictures).astype(np.float32)
        planes = _planes(_likeliest_belt(_in_one_light(stack)), np.ones(3, np.float32))
        smooth, anywhere = cls(planes, np.zeros((4, *stack.shape[1:3]), np.float32)), np.ones(stack.shape[1:3], bool)
        peaks = np.sort([_local_peaks(smooth.compare(small, anywhere)) for small in small_pictures], axis=0)
        return cls(planes, _without_traffic(peaks[int(TEXTURE_QUANTILE * len(peaks))]))

    def compare(self, small_bgr: Array, bare: Array) -> Comparison:
        """`bare` marks the cells that are likely to show belt. The light is judged on those."""
        ratios = (small_bgr[GAIN_GRID] + np.float32(1)) / self._grid_bgr
        on_belt = ratios[bare[GAIN_GRID]]
        if len(on_belt) < ratios.size / 30:
            on_belt = ratios.reshape(-1, 3)
        ranked = np.sort(on_belt, axis=0)
        gain_bgr = ranked[len(ranked) * 2 // 3]  # above the median, since shadows only ever darken
        unevenness = float(ranked[len(ranked) * 9 // 10, 1] / gain_bgr[1] - 1)
        planes = _planes(small_bgr, gain_bgr)
        differences = np.empty((4, *planes.shape[1:]), np.float32)
        differences[COLOUR] = colour_difference(planes, self._tints)
        brighter_by = np.subtract(planes[0], self.planes[0], out=differences[BRIGHTER])
        np.negative(brighter_by, out=differences[DARKER])
        cv2.morphologyEx(brighter_by, cv2.MORPH_GRADIENT, SQUARE_2, differences[STEP])
        return Comparison(gain_bgr, planes, brighter_by, differences, unevenness)

    def over_limits(self, comparison: Comparison) -> Array:
        """For each kind of difference, the cells where it is more than belt and light can explain."""
        over: Array = comparison.differences > self.limits
        if (share := UNEVEN_FACTOR * comparison.unevenness) > LEAST_SHARES[BRIGHTER]:
            over[BRIGHTER] &= comparison.brighter_by > share * self.planes[0]
        return over

    def slightly_brighter(self, comparison: Comparison) -> Array:
        """Cells that may be a white carton on a pale belt. The more even the light, the less it takes."""
        share = np.float32(max(FAINT_SHARE, UNEVEN_FACTOR * comparison.unevenness))
        return np.asarray(comparison.brighter_by > np.maximum(share * self.planes[0], self._faint_limit))

    def adapt(self, comparison: Comparison, bare: Array) -> None:
        """Follows slow changes. Steps are small and bounded, so whatever rides by leaves no trace."""
        self.planes = self.planes + np.clip(comparison.planes - self.planes, -3, 3) * (bare * np.float32(0.25))
        above = _local_peaks(comparison) > self.peaks
        self.peaks = self.peaks + (above + np.float32(TEXTURE_QUANTILE - 1)) * (bare * np.float32(0.2))
        self._refresh()

    def looks_like_belt(self, colours_bgr: Array, cells_xy: Array, gain_bgr: Array) -> Array:
        """Which of these colours the belt could have at those cells, in light or in shadow."""
        x, y = (
            np.clip(np.rint(cells_xy[..., axis]), 0, self.limits.shape[2 - axis] - 1).astype(int) for axis in (0, 1)
        )
        planes, cells = _planes(colours_bgr, gain_bgr), y * self.limits.shape[2] + x
        belt, tints = self.planes[0].take(cells), self._tints.reshape(2, -1).take(cells, axis=1)
        return np.asarray(
            (colour_difference(planes, tints) < 1.3 * self.limits[COLOUR].take(cells))
            & (planes[0] < belt + self.limits[BRIGHTER].take(cells))
            & (planes[0] > belt - 1.2 * self.limits[DARKER].take(cells))
        )

    def _refresh(self) -> None:
        brightness = self.planes[0]
        self._tints = self.planes[1:] / _at_least(brightness, 16)  # near black, colour is mostly noise
        self._grid_bgr = np.maximum(self.planes.transpose(1, 2, 0)[GAIN_GRID] @ PLANES_TO_BGR.T + 1, 1)
        self.limits = TEXTURE_FACTOR * self.peaks
        self._faint_limit = _at_least(self.limits[BRIGHTER], LEAST_LEVELS[STEP].item())
        for kind, limit in enumerate(self.limits):
            least = _at_least(LEAST_SHARES[kind] * brightness, LEAST_LEVELS[kind].item())
            if kind == COLOUR:
                least += 0.12 * np.maximum(*np.abs(self.planes[1:]))  # a coloured belt's tint varies with the light
            np.maximum(limit, least, out=limit)


def _at_least(plane: Array, level: float) -> Array:
    return np.asarray(plane.clip(level, np.inf))  # with both bounds, several times quicker than np.maximum


def colour_difference(planes: Array, belt_tints: Array) -> Array:
    """How far the colour is from that of the belt at the same brightness, in grey levels."""
    off = belt_tints * planes[0]
    off -= planes[1:]
    green = np.abs(off[0] + off[1])
    blue, red = np.abs(off, out=off)
    return np.asarray(np.maximum(np.maximum(blue, red, out=red), green, out=green))


def _planes(picture_bgr: Array, gain_bgr: Array) -> Array:
    flat = np.array(cv2.split(picture_bgr), np.float32).reshape(3, -1)
    return np.asarray(((PLANES / gain_bgr) @ flat).reshape(3, *picture_bgr.shape[:-1]))


def _local_peaks(comparison: Comparison) -> Array:
    """The largest of each difference nearby, along the belt. Texture shows in every such stretch."""
    differences = comparison.differences
    columns = differences.shape[2]
    stretch = np.ones((1, columns // 10), np.uint8)
    return cv2.dilate(differences.reshape(-1, columns), stretch).reshape(differences.shape)


def _without_traffic(peaks: Array) -> Array:
    """A line of cartons with short gaps passes for texture, and the station would go blind just there.

    Real texture covers the belt's whole width, or is a narrow band of light and dark such as a row of holes.
    """
    usual = 1.5 * np.maximum(np.quantile(peaks, 0.25, axis=1, keepdims=True), 0)
    wide = np.stack([cv2.morphologyEx(kind, cv2.MORPH_OPEN, np.ones((WIDEST_BAND, 1), np.uint8)) for kind in peaks])
    narrow = np.where(wide > 2 * np.maximum(usual, LEAST_LEVELS), 0, peaks)
    narrow[COLOUR] = 0
    return np.asarray(np.maximum(np.minimum(peaks, usual), narrow), np.float32)


def _in_one_light(stack: Array) -> Array:
    grids = stack[:, ::4, ::4] + 1
    gains = np.median(grids / np.median(grids, axis=0), axis=(1, 2))
    return np.asarray(stack / gains[:, None, None])


def _likeliest_belt(stack: Array) -> Array:
    """For each cell, the colour that is belt, from pictures (n, rows, columns, 3).

    The median will not do, since the middle of a busy belt is covered more often than not. So work inwards
    from the sides, which are mostly bare, and prefer the samples that continue the row before.
    """
    count, rows = stack.shape[:2]
    belt = np.sort(stack, axis=0)[count // 2]
    for walk in (range(1, rows // 2), range(rows - 2, rows // 2 - 1, -1)):
        for row in walk:
            before = cv2.medianBlur(belt[row - walk.step][None], 5)[0]
            alike = _alike(stack[:, row], before)
            votes = alike.sum(axis=0)
            is_fixed = _alike(stack[:, row], belt[row]).mean(axis=0) > 0.6  # a rail or a line along the belt
            continued = np.where(is_fixed[:, None], belt[row], before)
            voted = (stack[:, row] * alike[..., None]).sum(axis=0) / np.maximum(votes, 1)[:, None]
            belt[row] = np.where(votes[:, None] >= max(2, count / 7), voted, continued)
    return np.asarray(belt)


def _alike(samples_bgr: Array, colours_bgr: Array) -> Array:
    return np.asarray((np.abs(samples_bgr - colours_bgr) < 6 + 0.1 * colours_bgr).all(axis=2))
