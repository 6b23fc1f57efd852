"""From the network's maps to the outlines of items."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.view import BeltView

SURE_LOGIT, JOINED_LOGIT, FAINT_LOGIT, SURE_ITEM_LOGIT = (
    math.log(chance / (1 - chance))
    for chance in (limits.SURE_CHANCE, limits.JOINED_CHANCE, limits.FAINT_CHANCE, limits.SURE_ITEM_CHANCE)
)
FAINT_SQUARE = np.ones((limits.LEAST_FAINT_SIDE_CELLS,) * 2, np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Detection:
    contours: list[Array]  # in cells; several if pieces were joined
    hull_mm: Array
    back_mm: float
    front_mm: float
    area_mm2: float  # of the hull
    shows_back: bool  # an end of the view may cut it off
    shows_front: bool
    group: int  # detections that touch each other share it
    is_faint: bool  # it may be an item: too weak to count, and too strong to sweep with a gate
    is_divided: bool  # it has several cores within the outline of one item, or one core in that of several

    @property
    def is_whole(self) -> bool:
        return self.shows_back and self.shows_front

    @property
    def may_be_a_stain(self) -> bool:
        return self.is_whole and max(cv2.boundingRect(np.vstack(self.contours))[2:]) < limits.LARGEST_STAIN_CELLS

    @classmethod
    def of(
        cls, contours: list[Array], view: BeltView, group: int = 0, is_faint: bool = False, is_divided: bool = False
    ) -> Self:
        hull = cv2.convexHull(np.vstack(contours)).reshape(-1, 2)
        left, _, width, _ = cv2.boundingRect(hull)
        hull_mm = view.cells_to_mm(hull)
        back_mm = (left - view.columns / 2) * view.cell_mm
        ends = back_mm, back_mm + width * view.cell_mm, max(cv2.contourArea(hull_mm), view.cell_mm**2)
        return cls(contours, hull_mm, *ends, left > 0, left + width < view.columns, group, is_faint, is_divided)

    def mask(self, view: BeltView) -> Array:
        return np.asarray(cv2.drawContours(np.zeros((view.rows, view.columns), np.uint8), self.contours, -1, 1, -1))


def detections_in(covered: Array, item: Array, core: Array, view: BeltView) -> Iterator[Detection]:
    """`item` and `core` are logits. Each connected part of `covered` is a group of items that touch."""
    for group, outline in enumerate(_contours(covered)):
        left, top, width, height = cv2.boundingRect(outline)
        if width * height < limits.LEAST_ITEM_CELLS:
            continue
        box, inside = np.s_[top : top + height, left : left + width], np.zeros((height, width), np.uint8)
        cv2.drawContours(inside, [outline], 0, 1, cv2.FILLED, offset=(-left, -top))
        masks = _split(inside & (item[box] > SURE_LOGIT), core[box] > SURE_LOGIT)
        parts = [max(_contours(mask, left, top), key=cv2.contourArea) for mask in masks]
        are_faint = [cv2.mean(item[box], mask)[0] < SURE_ITEM_LOGIT for mask in masks]
        may_be_a_stack = len(parts) == 1 and 0 < left < view.columns - width  # it takes a whole outline to tell
        if parts and _is_one_shape(outline, parts):
            is_divided = len(parts) > 1 or (may_be_a_stack and _is_stack(parts[0]))
            yield Detection.of([outline] if len(parts) > 1 else parts, view, group, all(are_faint), is_divided)
            continue
        for part, is_faint in zip(parts, are_faint, strict=True):
            is_faint |= cv2.contourArea(part) < limits.SCRAP_SHARE * max(map(cv2.contourArea, parts))
            yield Detection.of([part], view, group, is_faint, may_be_a_stack and _is_stack(part))
        rest = cv2.morphologyEx(
            (inside - sum(masks)) * (item[box] > FAINT_LOGIT), cv2.MORPH_OPEN, FAINT_SQUARE, borderValue=0
        )
        for part in _contours(rest, left, top):
            yield Detection.of([part], view, group, is_faint=True)


def _contours(mask: Array, left: int = 0, top: int = 0) -> list[Array]:
    return list(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))[0])


def _is_convex(contour: Array, share: float = limits.CONVEX_SHARE) -> bool:
    return cv2.contourArea(contour) >= share * cv2.contourArea(cv2.convexHull(contour))


def _is_one_shape(outline: Array, parts: list[Array]) -> bool:
    """Bold print can pass for items that touch. Real ones leave notches between them, unless they are twins."""
    areas = [cv2.contourArea(part) for part in parts]
    if len(parts) == 1:
        return areas[0] > limits.TWIN_SHARE * cv2.contourArea(outline)
    are_twins = min(areas) > limits.TWIN_SHARE * max(areas) and all(map(_is_convex, parts))
    is_crowd = max(areas) < limits.LARGEST_PART_SHARE * sum(areas)
    return _is_convex(outline) and not (are_twins or is_crowd)


def _is_stack(outline: Array) -> bool:
    """Boxes that overlap make an outline of square corners, with a notch."""
    if _is_convex(outline, limits.BOX_CONVEX_SHARE):
        return False
    corners = cv2.approxPolyDP(outline, 1.5, True)
    if len(corners) < 6 or cv2.isContourConvex(corners):
        return False
    hull, points = cv2.convexHull(corners), corners.reshape(-1, 2)
    notch = max(cv2.pointPolygonTest(hull, point, True) for point in points.tolist())
    edges = points - np.roll(points, 1, axis=0)
    edges = edges[np.hypot(*edges.T) >= limits.LEAST_EDGE_CELLS]  # the network rounds corners off
    ways = edges / np.hypot(*edges.T)[:, None]
    square = np.abs((ways * np.roll(ways, 1, axis=0)).sum(axis=1)) < limits.SQUARE_COSINE
    return bool(notch > limits.NOTCH_CELLS and square.sum() >= limits.STACK_CORNERS)


def _split(item: Array, core: Array) -> list[Array]:
    """One mask for each core: the item's cells that are nearest to it."""
    cores = _contours(item * core)
    cores = [each for each in cores if math.prod(cv2.boundingRect(each)[2:]) >= limits.LEAST_CORE_CELLS]
    masks = [item][: len(cores)]
    if len(cores) > 1:
        outsides = (cv2.drawContours(np.ones_like(item), [each], 0, 0, cv2.FILLED) for each in cores)
        nearest = np.argmin([cv2.distanceTransform(each, cv2.DIST_L2, 3) for each in outsides], axis=0)
        masks = [item & (nearest == index) for index in range(len(cores))]
    return [mask for mask in masks if cv2.countNonZero(mask) >= limits.LEAST_ITEM_CELLS]
