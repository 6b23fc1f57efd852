"""Finds what lies on the belt, from how the small picture differs from the empty belt."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.background import BRIGHTER, COLOUR, DARKER, STEP, Background, Comparison
from sorter.vision.view import BeltView

MIN_ITEM_CELLS = 5  # across its narrow side
SHARP_SHARE = 0.6  # of the change across five cells, a carton's edge makes this much in one; a shadow's does not
STRAIGHT_CELLS = 14  # longer than any straight stretch of a stain's rim
USABLE_GAINS = (0.25, 4.0)
MOST_COVERED = 0.85
SQUARE_3, SQUARE_5, SQUARE_7 = (np.ones((side, side), np.uint8) for side in (3, 5, 7))


@dataclass(frozen=True, slots=True)
class Blob:
    """Its shape is in view mm."""

    contours_mm: list[Array]
    hull_mm: Array
    area_mm2: float
    is_whole: bool  # not cut off by either end of the view

    def joined(self, other: "Blob") -> "Blob":
        hull_mm = cv2.convexHull(np.vstack([self.hull_mm, other.hull_mm]))[:, 0]
        contours_mm, area_mm2 = self.contours_mm + other.contours_mm, self.area_mm2 + other.area_mm2
        return Blob(contours_mm, hull_mm, area_mm2, self.is_whole and other.is_whole)


@dataclass(frozen=True, slots=True)
class Scene:
    blobs: list[Blob]
    comparison: Comparison
    vivid: Array  # cells that no shadow could explain
    solid: Array  # those, and cells that are too dark for a usual shadow
    sharp: Array  # cells on a sharp edge
    bare: Array  # cells well away from any blob


class Segmenter:
    def __init__(self, view: BeltView, background: Background) -> None:
        self.background = background
        self.is_dark = False
        self._view = view
        self.bare = np.ones((view.rows, view.columns), bool)

    def segment(self, small_bgr: Array) -> Scene | None:
        """None if the picture does not show the belt at all."""
        comparison = self.background.compare(small_bgr, self.bare)
        self.bare = np.ones(self.bare.shape, bool)
        self.is_dark = bool(comparison.gain_bgr[1] < USABLE_GAINS[0])
        if self.is_dark or comparison.gain_bgr[1] > USABLE_GAINS[1]:
            return None
        over = self.background.over_limits(comparison)
        vivid = over[COLOUR] | over[BRIGHTER]
        solid = vivid | over[DARKER]
        spread = cv2.morphologyEx(comparison.brighter_by, cv2.MORPH_GRADIENT, SQUARE_5)
        sharp = over[STEP] & (comparison.differences[STEP] > SHARP_SHARE * spread)
        mask = _closed((solid | sharp | self.background.slightly_brighter(comparison)).view(np.uint8))
        if cv2.countNonZero(mask) > MOST_COVERED * mask.size:
            return None
        blobs = []
        for contour in _contours(mask):
            x, y, width, height = cv2.boundingRect(contour)
            box = np.s_[y : y + height, x : x + width]
            limits = self.background.limits
            is_distinct = (spread[box] > 3 * limits[STEP][box]).any() or (
                comparison.differences[COLOUR][box] > 2 * limits[COLOUR][box]
            ).any()
            is_solid = is_distinct and np.count_nonzero(solid[box]) > MIN_ITEM_CELLS**2 / 2
            # What is only faintly different is a stain or a patch of light, unless it has a box's edge.
            if is_solid or _has_straight_edge(contour, sharp[box]):
                blobs.append(self._take(contour))
        blobs += map(self._take, _loose_print(over[COLOUR] & self.bare))
        return Scene(blobs, comparison, vivid, solid, sharp, self.bare)

    def _take(self, contour: Array) -> Blob:
        x, y, width, height = cv2.boundingRect(contour)
        self.bare[max(0, y - 8) : y + height + 8, max(0, x - 8) : x + width + 8] = False
        return Blob(
            contours_mm=[self._view.cells_to_mm(contour[:, 0])],
            hull_mm=self._view.cells_to_mm(cv2.convexHull(contour)[:, 0]),
            area_mm2=cv2.contourArea(contour) * self._view.cell_mm**2,
            is_whole=x > 0 and x + width < self._view.columns,
        )


def _loose_print(coloured: Array) -> list[Array]:
    """Scraps of colour, each too thin to be an item, that lie together: a carton whose ground is the belt's colour."""
    if np.count_nonzero(coloured) < 2 * MIN_ITEM_CELLS**2:
        return []
    gathered = cv2.dilate(coloured.view(np.uint8), np.ones((3 * MIN_ITEM_CELLS,) * 2, np.uint8))
    count, groups = cv2.connectedComponents(gathered)
    scraps = (cv2.findNonZero((coloured & (groups == group)).view(np.uint8)) for group in range(1, count))
    hulls = [cv2.convexHull(cells).reshape(-1, 1, 2) for cells in scraps if len(cells) >= 2 * MIN_ITEM_CELLS**2]
    return [hull for hull in hulls if min(cv2.minAreaRect(hull)[1]) >= 2 * MIN_ITEM_CELLS]


def _closed(mask: Array) -> Array:
    """Bridges small gaps. The border keeps a blob that is near the end of the view from growing into it."""
    padded = cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    return cv2.morphologyEx(padded, cv2.MORPH_CLOSE, SQUARE_3)[1:-1, 1:-1]


def _outer_contours(mask: Array) -> list[Array]:
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [contour for contour in contours if _is_wide(contour)]


def _is_wide(contour: Array) -> bool:
    width, height = cv2.boundingRect(contour)[2:]
    # The first two tests are quick, and settle all but thin things that lie at a slant.
    return min(width, height) > MIN_ITEM_CELLS and (
        cv2.contourArea(contour) >= MIN_ITEM_CELLS * math.hypot(width, height)
        or min(cv2.minAreaRect(contour)[1]) >= MIN_ITEM_CELLS
    )


def _contours(mask: Array) -> list[Array]:
    """The outlines in a mask, less thin things that hang on them, such as a wide seam."""
    contours = []
    for contour in _outer_contours(mask):
        area = cv2.contourArea(contour)
        if area > 0.85 * cv2.contourArea(cv2.convexHull(contour)):
            contours.append(contour)
            continue
        filled = cv2.drawContours(np.zeros_like(mask), [contour], 0, 1, cv2.FILLED)
        bodies = _outer_contours(cv2.morphologyEx(filled, cv2.MORPH_OPEN, SQUARE_7))
        contours += bodies if sum(map(cv2.contourArea, bodies)) > area / 2 else [contour]
    return contours


def _has_straight_edge(contour: Array, sharp: Array) -> bool:
    if min(cv2.minAreaRect(contour)[1]) < 2 * MIN_ITEM_CELLS or np.count_nonzero(sharp) < 2 * STRAIGHT_CELLS:
        return False
    corners = cv2.approxPolyDP(contour, 1.2, True)[:, 0]
    return bool(np.hypot(*(corners - np.roll(corners, 1, axis=0)).T).max() >= STRAIGHT_CELLS)
