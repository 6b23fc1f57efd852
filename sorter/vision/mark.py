"""One thing that may be stuck to the belt: how it looks, and whether a picture shows it again."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.detection import FAINT_SQUARE
from sorter.vision.planes import DARK_LEVELS, SQUARE_3
from sorter.vision.view import BeltView

SLACK = limits.MARK_SLACK_CELLS
SLACK_SQUARE = np.ones((2 * SLACK + 1,) * 2, np.uint8)


class Sighting(NamedTuple):
    """What a picture shows where a mark is due. The masks are of the whole view."""

    shown: Array  # 1 where the mark is seen, in light or in shadow
    own: Array  # those of them that were detected, if enough is seen plainly to say that it has come round
    is_bare: bool  # nothing was detected there


class Mark(NamedTuple):
    place_mm: float  # the belt's position when its first column is the view's first
    row: int
    look: Array  # for each cell of its box, the logarithm of its colour over the belt's; 0 outside it
    returns: int = 0

    @classmethod
    def cut(cls, look: Array, mask: Array, belt_mm: float, view: BeltView) -> Self:
        left, top, width, height = cv2.boundingRect(mask)
        box = np.s_[top : top + height, left : left + width]
        inside = np.pad(look[box] * mask[box][..., None], ((SLACK, SLACK), (SLACK, SLACK), (0, 0)))
        return cls(belt_mm - (left - SLACK) * view.cell_mm, top - SLACK, inside)

    @property
    def is_bold(self) -> bool:
        """What looks like the belt on the whole was only a slip of the detector."""
        return cv2.mean(_bold(cv2.blur(self.look, (3, 3))), self.mask)[0] > limits.MARK_PART_SHARE

    @property
    def mask(self) -> Array:
        return np.asarray(self.look[..., 1] != 0).view(np.uint8)

    def sight(self, column: int, look: Array, covered: Array) -> Sighting:
        """In a look of the whole view, from that column on. `covered` is what the detector found there."""
        top, bottom = max(self.row, 0), min(self.row + self.look.shape[0], look.shape[0])
        left, right = max(column, 0), min(column + self.look.shape[1], look.shape[1])
        window, part = (
            np.s_[top:bottom, left:right],
            np.s_[top - self.row : bottom - self.row, left - column : right - column],
        )
        cells, before = np.zeros((2, *covered.shape), np.uint8)
        cells[window], before[window] = self._showing(part, look[window]), self.mask[part]
        own = cells * before * covered
        is_alike = _is_alike(self.look[part], look[window], own[window])
        least_share = limits.MARK_RIM_SHARE if self.returns else limits.NEW_MARK_RIM_SHARE
        is_there = (is_alike or self.returns > 0) and _bare_rim_share(own, before, covered) > least_share
        is_back = is_there and is_alike and own.sum() > limits.MARK_SEEN_SHARE * self.mask.sum()
        return Sighting(cells * is_there, own * is_back, not (before * covered).any())

    def _showing(self, part: tuple[slice, slice], seen: Array) -> Array:
        """The cells near it that have its colours. The cells fall on other parts of its print on each lap."""
        least, most = cv2.erode(self.look, SLACK_SQUARE)[part], cv2.dilate(self.look, SLACK_SQUARE)[part]
        shade = (least - seen).max(axis=2, keepdims=True).clip(0, limits.DEEPEST_SHADOW_LOG)
        relit = seen + shade - (seen - most).min(axis=2, keepdims=True).clip(0, limits.BRIGHTEST_MARK_LOG)
        fits = cv2.medianBlur(cv2.inRange(relit, least - limits.SAME_LOOK_LOG, most + limits.SAME_LOOK_LOG), 3)
        near_bold = cv2.dilate(cv2.medianBlur(_bold(seen) * _bold(relit), 3), SQUARE_3)
        return np.asarray((fits > 0) * near_bold * cv2.dilate(self.mask, SLACK_SQUARE)[part])


def is_explained(mask: Array, shown: Array) -> bool:
    """Is a detection nothing but marks? Specks and rims of them may fail to show, but nothing as large as an item."""
    rest = cv2.erode((mask > shown).view(np.uint8), FAINT_SQUARE, borderValue=0)
    return cv2.mean(shown, mask)[0] > limits.MARK_PART_SHARE and not rest.any()


def beside_cargo(mask: Array) -> Array:
    """What is left of an outline without the box round its thickest part."""
    depth = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    rim = 0.6 * depth.max()
    middle, sides, angle_deg = cv2.minAreaRect(cv2.findNonZero((depth > rim).view(np.uint8)))
    box = cv2.boxPoints((middle, np.add(sides, 2 * (rim + SLACK)).tolist(), angle_deg))
    return cv2.morphologyEx(cv2.fillConvexPoly(mask.copy(), np.rint(box).astype(np.int32), 0), cv2.MORPH_OPEN, SQUARE_3)


def look_of(picture_bgr: Array, belt_bgr: Array) -> Array:
    return np.asarray(np.log((picture_bgr + np.float32(DARK_LEVELS)) / (belt_bgr + DARK_LEVELS)))


def _bold(look: Array) -> Array:
    """1 where it is unlike the belt."""
    return np.asarray(cv2.inRange(look, (-limits.BOLD_LOG,) * 3, (limits.BOLD_LOG,) * 3) == 0).view(np.uint8)


def _bare_rim_share(own: Array, before: Array, covered: Array) -> float:
    """Two things of one colour can overlap by chance. But then the belt round the overlap is not bare both times."""
    near = cv2.dilate(own, SLACK_SQUARE)
    ring = cv2.dilate(near, SLACK_SQUARE) > near
    return np.count_nonzero(ring > (covered | cv2.dilate(before, SQUARE_3))) / (np.count_nonzero(ring) + 1)


def _is_alike(look: Array, seen: Array, own: Array) -> bool:
    """On the whole, and with no shadow to excuse it."""
    off = np.subtract(cv2.mean(seen, own), cv2.mean(look, own))[:3]
    return bool(own.any() and max(np.ptp(off), abs(off.mean())) < limits.BRIGHTEST_MARK_LOG)
