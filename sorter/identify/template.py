"""Compares a crop with a good carton's template, pixel by pixel. This finds damage, and what the network misses."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.polynomial import legendre

from sorter.identify import limits
from sorter.identify.align import SIZE_PX, Aligner, Fit, shrunk, warped
from sorter.records import Array
from sorter.vision.planes import SQUARE_3

PRINT_CELLS = 7  # to a side
LIGHT_GRID = np.s_[2::4, 2::4]
CLIPPED_LEVEL = 250


def _shading() -> Array:
    """(rows, columns, colours, terms). Each colour has a gain of its own, and all share a smooth shading."""
    x, y = (np.repeat(axis.ravel(), 3) for axis in np.meshgrid(*[np.linspace(-1, 1, SIZE_PX)] * 2))
    orders = [(i, j) for i in range(4) for j in range(4) if 0 < i + j < 4]
    slopes = [legendre.legval(x, np.eye(4)[i]) * legendre.legval(y, np.eye(4)[j]) for i, j in orders]
    terms = np.column_stack([np.tile(np.eye(3), (SIZE_PX**2, 1)), *slopes])
    return terms.astype(np.float32).reshape(SIZE_PX, SIZE_PX, 3, -1)


SHADING = _shading()
_SHADING = SHADING[LIGHT_GRID].reshape(-1, SHADING.shape[-1])


@dataclass(frozen=True, slots=True)
class Match:
    """How one crop stands against one template."""

    fit: Fit
    levels: Array  # how much each pixel differs
    differing: Array  # a mask of the patches that differ by more than the tolerance
    area: float  # their share of the face
    blemish: Array  # a mask of one small patch on a clean face, for which uneven light is not to blame
    misprint: float  # 0 if every part of the face has the template's fine print, 1 if none has
    detail: float  # the correlation of the fine print in a typical part that has some

    @property
    def could_be(self) -> bool:
        """Could the crop show this template at all, however spoilt?"""
        return self.area < limits.MOST_DIFFERING_SHARE and self.fit.correlation > limits.LEAST_CORRELATION

    @property
    def mismatch(self) -> float:
        """On the scale of the network's log-odds."""
        return limits.AREA_WEIGHT * self.area + limits.PRINT_WEIGHT * self.misprint


@dataclass(frozen=True)
class Template:
    """One face of a product, long side up, as a square."""

    picture_bgr: Array
    tolerance: Array  # for each pixel, the difference in grey levels that good cartons stay within
    aspect: float
    limit: float = 1.0  # the largest share of the face that may differ by more
    usual_mismatch: float = 0.0  # of a good carton

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.picture_bgr, self.aspect)

    @cached_property
    def _soft_bgr(self) -> Array:
        return cv2.GaussianBlur(self.picture_bgr.astype(np.float32), (3, 3), 0)

    @cached_property
    def _print_bgr(self) -> Array:
        return _print_of(self._soft_bgr)

    def match(self, square_bgr: Array, fit: Fit | None = None) -> Match:
        fit = fit or self.aligner.fit(square_bgr)
        seen_bgr = cv2.GaussianBlur(laid_on(self.picture_bgr, square_bgr, fit), (3, 3), 0)
        in_crop = warped(np.ones((SIZE_PX, SIZE_PX), np.uint8), fit.warp, SIZE_PX, cv2.BORDER_CONSTANT)
        in_crop = cv2.erode(in_crop, SQUARE_3, iterations=limits.RIM_PX, borderType=cv2.BORDER_CONSTANT, borderValue=0)
        levels = difference(self._soft_bgr, seen_bgr) * in_crop
        is_over = levels > self.tolerance
        blemish = _blemish(is_over, levels > limits.FAINT_SHARE * self.tolerance, in_crop)
        differing = patches(is_over)
        area = int(np.count_nonzero(differing)) / differing.size
        return Match(fit, levels, differing, area, blemish, *_fine_print(self._print_bgr, _print_of(seen_bgr)))


def patches(over: Array) -> Array:
    """Drops the lone pixels and hairlines that blur and slight misalignment leave, and fills up the rest."""
    mask = cv2.morphologyEx(over.view(np.uint8), cv2.MORPH_CLOSE, SQUARE_3)
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, SQUARE_3)


def _blemish(is_over: Array, is_faint: Array, in_crop: Array) -> Array:
    """The whole of a patch of which only a part stands out, if the rest of the face is clean.

    Damage is often of much the same colour as some print under it, and a crushed corner lies mostly in the rim.
    """
    faint = patches(is_faint)
    count, places, facts, _ = cv2.connectedComponentsWithStats(faint)
    if count == 1:
        return faint
    largest = 1 + facts[1:, cv2.CC_STAT_AREA].argmax()
    patch = places == largest
    is_clean = np.count_nonzero(is_faint & ~patch) < limits.CLEAN_SHARE * faint.size
    is_compact = facts[largest, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max() < limits.SMALL_DAMAGE_PX
    if not (is_clean and is_compact and np.count_nonzero(patch & is_over) >= limits.LEAST_STANDING_OUT_PX):
        return 0 * faint
    in_rim = cv2.dilate(patch.view(np.uint8), SQUARE_3, iterations=limits.RIM_PX + 1) & (1 - in_crop)
    is_corner = in_rim[[0, -1]].any() and in_rim[:, [0, -1]].any()
    return np.asarray(patch | in_rim * is_corner, np.uint8)


def laid_on(template_bgr: Array, square_bgr: Array, fit: Fit) -> Array:
    """The crop in the template's place and light, as float32."""
    return relit(template_bgr, warped(square_bgr, fit.warp, SIZE_PX))


def relit(own_bgr: Array, seen_bgr: Array) -> Array:
    """What is seen, in the light of a picture of the same size on which it is laid."""
    seen = seen_bgr.astype(np.float32)
    gain, haze = _light(shrunk(own_bgr, SIZE_PX), shrunk(seen, SIZE_PX))
    even = (seen - haze) / cv2.resize(gain, seen.shape[1::-1])
    # A clipped highlight says only that the print is at least that bright.
    return np.asarray(np.where(seen >= CLIPPED_LEVEL, np.maximum(even, own_bgr), even), np.float32)


def difference(own_bgr: Array, seen_bgr: Array) -> Array:
    """In grey levels: how far each pixel is from all that the other picture has within a pixel of it."""
    levels = np.zeros_like(own_bgr)
    for one, other in ((seen_bgr, own_bgr), (own_bgr, seen_bgr)):
        np.maximum(levels, np.maximum(one - cv2.dilate(other, SQUARE_3), cv2.erode(other, SQUARE_3) - one), out=levels)
    blue, green, red = cv2.split(levels)
    return np.asarray(np.maximum(np.maximum(blue, green), red))


def _print_of(picture_bgr: Array) -> Array:
    return np.asarray((picture_bgr - cv2.GaussianBlur(picture_bgr, (0, 0), 1.9))[4:-4, 4:-4])


def _fine_print(own: Array, seen: Array) -> tuple[float, float]:
    """A sister product has other words all over, where a finger or glare spoils only one part."""
    both, own_only, seen_only = (
        shrunk(one * other, PRINT_CELLS).sum(axis=2) + limits.PLAIN_VARIANCE
        for one, other in ((own, seen), (own, own), (seen, seen))
    )
    by_cell = both / np.sqrt(own_only * seen_only)
    printed = by_cell[np.maximum(own_only, seen_only) > 2 * limits.PLAIN_VARIANCE]
    return float(1 - by_cell.mean()), float(np.sort(printed)[len(printed) // 2]) if len(printed) else 1.0


def _light(template_bgr: Array, seen_bgr: Array) -> tuple[Array, Array]:
    """The smooth gain and the haze that best turn the template into what is seen. Damage gets no say in them."""
    own, seen = (cv2.blur(picture, (3, 3))[LIGHT_GRID].ravel() for picture in (template_bgr, seen_bgr))
    level = float(np.sort((seen + 5) / (own + np.float32(5)))[len(own) // 2])
    weights = robust_weights(_SHADING * own[:, None], seen, level, seen < CLIPPED_LEVEL)
    gain = (_SHADING @ weights[:-1]).reshape(SIZE_PX // 4, SIZE_PX // 4, 3).clip(0.4 * level, 2.5 * level)
    return gain.astype(np.float32), np.asarray(weights[-1], np.float32)


def robust_weights(terms: Array, seen: Array, level: float, is_known: Array) -> Array:
    """Of each term and then of a haze, so that their sum is what is seen. The first three start at `level`."""
    terms = np.column_stack([terms, np.full(len(seen), 100)])
    even = np.array([level] * 3 + [0] * (terms.shape[1] - 3))
    pull = 4 * len(seen) * np.eye(len(even))  # towards even light, where a plain face leaves the answer open
    weights = even
    for spread in (40, 15, 8):
        errors = (terms @ weights - seen) / (spread * max(level, 0.3))
        trusted = terms.T * (is_known / (1 + errors**2) ** 2)
        weights = np.linalg.solve(trusted @ terms + pull, trusted @ seen + pull @ even)
    return np.append(weights[:-1], 100 * weights[-1])
