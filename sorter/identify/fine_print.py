"""Compares a crop with a taught face at the camera's own resolution, where one line of small print can be read.

A quick correlation finds the few places that may differ, and the network looks at those.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from sorter.identify import limits
from sorter.identify.align import from_px, to_px
from sorter.identify.comparison import CELL_PX, WINDOW_PX, Cells, Comparer
from sorter.identify.template import relit
from sorter.records import Array

ZOOM_STEP = 0.85  # the taught picture is kept ready in a few sizes
STRIDE_PX = WINDOW_PX // 2
BEND_PX = 16  # between the points at which a bend is worked out


@dataclass(frozen=True)
class Taught:
    """A face's picture in one size."""

    picture_bgr: Array

    @cached_property
    def detail(self) -> Array:
        return detail_of(self.picture_bgr)

    @cached_property
    def landmarks_px(self) -> Array:
        apart_px = math.sqrt(self.detail.size / limits.MOST_LANDMARKS) / 2
        found = cv2.goodFeaturesToTrack(self.detail, limits.MOST_LANDMARKS, 0.01, apart_px, blockSize=7)
        return np.zeros((0, 2), np.float32) if found is None else np.reshape(found, (-1, 2))


class Laid(NamedTuple):
    own: Taught
    seen_bgr: Array  # pixel for pixel, but in its own light
    outside: Array  # a mask of the cells that the crop has missed
    zoom: float  # of both, against the picture that was taught
    losses: Array  # for each cell, from 0 if the print round it is the same to 1 if it has nothing in common
    contrast: float  # of the crop's print against the taught; blur lowers it

    @property
    def worst_loss(self) -> float:
        return float((self.losses * _within_rim(self.losses.shape)).max())


class Reading(NamedTuple):
    misprint: Array  # for each cell, the log-odds of other print
    covered: Array  # the chance of damage, a label, glare or a finger


class FinePrint:
    def __init__(self, picture_bgr: Array) -> None:
        self.picture_bgr = picture_bgr
        self._sizes: dict[float, Taught] = {}

    def lay(self, crop_bgr: Array, warp: Array) -> Laid:
        """`warp` is a coarse fit, from the face's unit square to the crop's."""
        if (zoom := math.sqrt(crop_bgr.size / self.picture_bgr.size)) > limits.MOST_ZOOM:
            crop_bgr = cv2.resize(crop_bgr, None, fx=1 / zoom, fy=1 / zoom, interpolation=cv2.INTER_AREA)
        own, sources_px = self.sources_in(crop_bgr, warp)
        seen_bgr = cv2.remap(crop_bgr, sources_px, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        middles_px = sources_px[CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX]
        outside = ((middles_px < 0) | (middles_px > crop_bgr.shape[1::-1])).any(axis=2)
        return Laid(own, seen_bgr, outside, self.zoom_for(crop_bgr), *_losses(own.detail, detail_of(seen_bgr)))

    def sources_in(self, crop_bgr: Array, warp: Array) -> tuple[Taught, Array]:
        """The taught picture in the crop's resolution, and where in the crop each of its pixels is."""
        own = self._in_size(self.zoom_for(crop_bgr))
        size_px = own.picture_bgr.shape[1::-1]
        to_crop = to_px(*crop_bgr.shape[1::-1]) @ warp @ from_px(*size_px)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rough = cv2.warpPerspective(grey_of(crop_bgr), to_crop, size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        # One point more on each side, since resizing repeats the outermost.
        x, y = ((np.arange(-1, side // BEND_PX + 2) + 0.5) * BEND_PX - 0.5 for side in size_px)
        points_px = np.dstack(np.meshgrid(x, y))
        points_px += _bend_terms(points_px / size_px) @ _bend(own, detail_of(rough))
        points_px = cv2.perspectiveTransform(points_px, to_crop).astype(np.float32)
        return own, cv2.resize(points_px, None, fx=BEND_PX, fy=BEND_PX)[BEND_PX:, BEND_PX:][: size_px[1], : size_px[0]]

    def zoom_for(self, crop_bgr: Array) -> float:
        return math.pow(ZOOM_STEP, max(0, round(math.log(crop_bgr.size / self.picture_bgr.size, ZOOM_STEP) / 2)))

    def _in_size(self, zoom: float) -> Taught:
        if zoom not in self._sizes:
            size_px = [max(2 * CELL_PX, round(side * zoom)) for side in self.picture_bgr.shape[1::-1]]
            self._sizes[zoom] = Taught(cv2.resize(self.picture_bgr, size_px, interpolation=cv2.INTER_AREA))
        return self._sizes[zoom]


def grey_of(picture_bgr: Array) -> Array:
    return cv2.cvtColor(picture_bgr, cv2.COLOR_BGR2GRAY)


def detail_of(picture: Array) -> Array:
    """Fine print in any light, as bytes round 128."""
    grey = grey_of(picture) if picture.ndim == 3 else picture
    ground = cv2.add(cv2.blur(grey, (9, 9)), np.array([limits.DARK_LEVELS], float))
    ink = cv2.add(cv2.GaussianBlur(grey, (3, 3), 0), np.array([limits.DARK_LEVELS], float))
    return cv2.divide(ink, ground, scale=128)


def _bend_terms(places_xy: Array) -> Array:
    x, y = np.moveaxis(2 * places_xy - 1, -1, 0)
    return np.stack([np.ones_like(x), x, y, x * y, x * x, y * y, x * y * y, y * y * y], axis=-1)


def _bend(own: Taught, seen: Array) -> Array:
    """What a coarse fit, a lens and a bulging carton leave: the weights of a smooth shift in pixels."""
    terms = _bend_terms(own.landmarks_px / seen.shape[::-1])
    weights = np.zeros((terms.shape[1], 2))
    if len(terms):
        until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
        found_px, is_found, _ = cv2.calcOpticalFlowPyrLK(
            own.detail, seen, own.landmarks_px, own.landmarks_px.copy(), winSize=(15, 15), maxLevel=1, criteria=until
        )
        shifts_px = np.reshape(found_px, (-1, 2)) - own.landmarks_px
        stiffness = np.diag([0.02, 0.05, 0.05, 0.1, 0.2, 0.2, 0.5, 0.5])
        for spread_px in (4, 2, 1, 0.7):  # other print gets no say
            errors = np.square((terms @ weights - shifts_px) / spread_px).sum(axis=1)
            trusted = terms.T * (is_found.ravel() / (1 + errors) ** 2)
            weights = np.linalg.solve(trusted @ terms + stiffness, trusted @ shifts_px)
    return weights


def read(comparer: Comparer, laid: Laid, is_checked: Array) -> Reading:
    """`is_checked` is a mask over the face, of any size."""
    checked = cv2.resize(is_checked.view(np.uint8), laid.losses.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    checked = checked * _within_rim(checked.shape)
    found, windows = np.zeros((len(Cells._fields) + 2, *checked.shape), np.float32), 0
    for cells, inner in _suspects(laid.losses * checked):
        if (seen := _in_window(comparer, laid, cells, inner * checked[cells])) is not None:
            found[:, *cells], windows = np.maximum(found[:, *cells], seen * inner), windows + 1
    _, other, damage, label, hidden, dark_losses, print_losses = found
    # The correlation is the keener judge of a thin stroke. But what is only brighter may be glare,
    # unless it takes the place of print on a face that is otherwise clean.
    losses = np.maximum(dark_losses, print_losses * (windows <= limits.CLEAN_WINDOWS)).clip(limits.SUSPECT_LOSS, 1)
    log_odds = np.log((other * checked + 1e-3) / (1 + 1e-3 - other * checked))
    return Reading(log_odds + limits.LOSS_WEIGHT * (losses - limits.SUSPECT_LOSS) * checked, damage + label + hidden)


def _within_rim(shape: tuple[int, ...]) -> Array:
    """The rim shows belt or wall as often as print."""
    rims = [1 + (side > limits.SMALL_FACE_CELLS) for side in shape]
    return np.pad(np.ones(np.subtract(shape, 2 * np.array(rims)).clip(0), bool), np.transpose([rims, rims]))


def _in_window(comparer: Comparer, laid: Laid, cells: tuple[slice, slice], checked: Array) -> Array | None:
    """The network's `Cells`; the losses of what is darker; and those of taught print. None if it was only misplaced."""
    pixels = tuple(slice(CELL_PX * axis.start, CELL_PX * axis.stop) for axis in cells)
    own_bgr, own_detail = laid.own.picture_bgr[pixels], laid.own.detail[pixels]
    seen_bgr = _placed(own_detail, laid.seen_bgr, (pixels[1].start, pixels[0].start))
    losses = _losses(own_detail, detail_of(seen_bgr), laid.contrast)[0]
    if (losses * checked).max() < limits.SUSPECT_LOSS:
        return None
    seen_bgr, own_grey = relit(own_bgr, seen_bgr).clip(0, 255).astype(np.uint8), grey_of(own_bgr)
    darker = np.minimum(grey_of(seen_bgr), cv2.add(own_grey, np.array([limits.GLARE_LEVELS], float)))
    dark_losses = np.minimum(losses, _losses(own_detail, detail_of(darker), laid.contrast)[0])
    power = np.square(own_detail - np.float32(128))
    is_printed = cv2.resize(power, losses.shape[::-1], interpolation=cv2.INTER_AREA) > limits.FAINT_DETAIL
    return np.array([*comparer.compare(comparer.describe(own_bgr), seen_bgr), dark_losses, losses * is_printed])


def _placed(own_detail: Array, seen_bgr: Array, corner_px: tuple[int, int]) -> Array:
    """A window of what is seen, from where its print fits best. No smooth bend fits all of a dented face."""
    size_px, most_px = own_detail.shape[::-1], limits.MOST_SHIFT_PX
    middle_px = np.add(corner_px, np.subtract(size_px, 1) / 2)
    around = detail_of(cv2.getRectSubPix(seen_bgr, np.add(size_px, 2 * most_px).tolist(), middle_px.tolist()))
    fits = cv2.matchTemplate(around - np.float32(128), own_detail - np.float32(128), cv2.TM_CCORR)
    fits = cv2.resize(fits, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    shift_px = (np.array(cv2.minMaxLoc(fits)[3]) - 1) / 3 - most_px
    return cv2.getRectSubPix(seen_bgr, size_px, (middle_px + shift_px * (np.ptp(fits) > 0)).tolist())


def _losses(own: Array, seen: Array, contrast: float | None = None) -> tuple[Array, float]:
    rows, columns = (side // CELL_PX for side in own.shape)
    own, seen = (each[: rows * CELL_PX, : columns * CELL_PX] - np.float32(128) for each in (own, seen))
    both, own_only, seen_only = (
        cv2.blur(cv2.resize(one * other, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA), (3, 3))
        for one, other in ((own, seen), (own, own), (seen, seen))
    )
    contrast = contrast or float(np.clip((both.sum() + 1) / (own_only.sum() + 1), 0.3, 2))
    power = contrast**2 * own_only + seen_only
    losses = (power - 2 * contrast * both) / (power + limits.FAINT_DETAIL + 4 * np.quantile(seen_only[::3, ::3], 0.1))
    return losses.reshape(rows, 2, columns, 2).max(axis=(1, 3)), contrast


def _suspects(losses: Array) -> Iterator[tuple[tuple[slice, slice], Array]]:
    """Windows of cells round the worst places, each with a mask that leaves out where it cuts through the face."""
    size, stride = WINDOW_PX // CELL_PX, STRIDE_PX // CELL_PX
    for _ in range(limits.MOST_WINDOWS):
        if losses.max() < limits.SUSPECT_LOSS:
            return
        worst = np.unravel_index(losses.argmax(), losses.shape)
        rows, columns = (
            slice(start := max(0, min((at - stride // 2) // stride * stride, count - size)), min(start + size, count))
            for at, count in zip(map(int, worst), losses.shape, strict=True)
        )
        inner = np.pad(np.ones(np.subtract(losses[rows, columns].shape, 2), np.float32), 1)
        losses[rows, columns] *= 1 - inner
        yield (rows, columns), inner
