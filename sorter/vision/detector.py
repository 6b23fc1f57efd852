"""Finds the items in the rectified picture, with a small network that knows no product and no particular belt.

The network gives three maps. "Item" covers each item with its walls, and without its shadow. "Core" is the same less
a rim, so the cores of items that touch lie apart. "Top" leaves out the walls.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime

from sorter.files import SHIPPED_DETECTOR
from sorter.records import Array
from sorter.vision import limits
from sorter.vision.view import BeltView

# The network reads logarithms, so that a change of light adds the same to a dark belt as to a pale carton.
LEVEL_ZERO, LEVELS_PER_LOG = 128, 56
DARK_LEVELS = 8  # added first, or the noise in black would fill the whole range
GREYS = np.arange(256, dtype=np.float32)[:, None, None]
ROUGHNESS_LEVELS = (64 + 32 * np.log1p(np.arange(256))).astype(np.uint8)
PLANES, MAPS, BLOCK_CELLS = 8, 3, 4  # each of its outputs holds a square block of cells of each map
ITEM, CORE, TOP = range(MAPS)
STRIDE = 16  # the network takes pictures whose sides are multiples of this
SURE_LOGIT, FAINT_LOGIT, SURE_ITEM_LOGIT = (
    math.log(chance / (1 - chance)) for chance in (limits.SURE_CHANCE, limits.FAINT_CHANCE, limits.SURE_ITEM_CHANCE)
)
FAINT_SQUARE = np.ones((limits.LEAST_FAINT_SIDE_CELLS,) * 2, np.uint8)


def one_thread_session(network_onnx: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # no pool, so nothing spins between cartons
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(network_onnx, options, ["CPUExecutionProvider"])


@cache
def _network() -> onnxruntime.InferenceSession:
    return one_thread_session(SHIPPED_DETECTOR.read_bytes())


class NetworkInput:
    """Planes of bytes: the picture's colours against the belt's mean, and against the belt in each cell.

    The last two bring out what is faint: the second in grey and magnified, and its roughness.
    """

    def __init__(self, background_bgr: Array) -> None:
        logs = cv2.log(np.add(background_bgr, DARK_LEVELS, dtype=np.float32))
        self._mean_bgr = LEVELS_PER_LOG * np.array(cv2.mean(logs)[:3], np.float32)
        to_levels = np.column_stack([LEVELS_PER_LOG * np.eye(3), LEVEL_ZERO - self._mean_bgr])
        self._background = cv2.convertScaleAbs(cv2.max(cv2.transform(logs, to_levels), (0, 0, 0, 0)))

    def planes(self, picture_bgr: Array, gain_bgr: Array) -> Array:
        """`gain_bgr` is the picture's light over the background's."""
        table = LEVELS_PER_LOG * np.log(GREYS / gain_bgr + DARK_LEVELS) - self._mean_bgr + LEVEL_ZERO
        picture = cv2.LUT(picture_bgr, np.rint(table).clip(0, 255).astype(np.uint8))
        difference = cv2.addWeighted(picture, 1, self._background, -1, LEVEL_ZERO)
        grey = cv2.cvtColor(difference, cv2.COLOR_BGR2GRAY)
        faint = cv2.addWeighted(grey, 4, grey, 0, -3 * LEVEL_ZERO)
        roughness = cv2.LUT(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), ROUGHNESS_LEVELS)
        return np.asarray(cv2.merge([*cv2.split(picture), *cv2.split(difference), faint, roughness]))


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

    @classmethod
    def of(
        cls, contours: list[Array], view: BeltView, group: int = 0, is_faint: bool = False, is_divided: bool = False
    ) -> "Detection":
        hull = cv2.convexHull(np.vstack(contours)).reshape(-1, 2)
        left, _, width, _ = cv2.boundingRect(hull)
        hull_mm = view.cells_to_mm(hull)
        back_mm = (left - view.columns / 2) * view.cell_mm
        ends = back_mm, back_mm + width * view.cell_mm, max(cv2.contourArea(hull_mm), view.cell_mm**2)
        return cls(contours, hull_mm, *ends, left > 0, left + width < view.columns, group, is_faint, is_divided)

    def mask(self, view: BeltView) -> Array:
        return np.asarray(cv2.drawContours(np.zeros((view.rows, view.columns), np.uint8), self.contours, -1, 1, -1))


class Detections(NamedTuple):
    found: list[Detection]
    covered: Array  # 1 in each cell that may hold an item
    tops: Array  # 1 where an item shows its top, and not a wall


class Detector:
    def __init__(self, view: BeltView) -> None:
        self._view, self._network = view, _network()

    def detect(self, planes: Array) -> Detections:
        rows, columns = planes.shape[:2]
        padded = cv2.copyMakeBorder(planes, 0, -rows % STRIDE, 0, -columns % STRIDE, cv2.BORDER_REPLICATE)
        blocks = self._network.run(None, {"planes": padded[None]})[0][0]
        item, core, top = (_map(blocks, number)[:rows, :columns] for number in (ITEM, CORE, TOP))
        covered, found = (item > FAINT_LOGIT).view(np.uint8), []
        for group, contour in enumerate(_contours(covered)):
            left, up, width, height = cv2.boundingRect(contour)
            if width * height >= limits.LEAST_ITEM_CELLS:
                box = np.s_[up : up + height, left : left + width]
                inside = np.zeros((height, width), np.uint8)
                cv2.drawContours(inside, [contour], 0, 1, cv2.FILLED, offset=(-left, -up))
                masks = _split(inside & (item[box] > SURE_LOGIT), inside & (core[box] > SURE_LOGIT))
                parts = [max(_contours(mask, left, up), key=len) for mask in masks]
                are_faint = [cv2.mean(item[box], mask)[0] < SURE_ITEM_LOGIT for mask in masks]
                if parts and _is_one_shape(contour, parts):
                    whole = [contour] if len(parts) > 1 else parts
                    found.append(
                        Detection.of(
                            whole, self._view, group, all(are_faint), is_divided=len(parts) > 1 or _is_stack(parts[0])
                        )
                    )
                    continue
                faint = cv2.morphologyEx(inside - sum(masks), cv2.MORPH_OPEN, FAINT_SQUARE, borderValue=0)
                found += [
                    Detection.of([each], self._view, group, is_faint)
                    for each, is_faint in zip(parts, are_faint, strict=True)
                ]
                found += [Detection.of([each], self._view, group, True) for each in _contours(faint, left, up)]
        return Detections(found, covered, (top > SURE_LOGIT).view(np.uint8))


def _map(blocks: Array, number: int) -> Array:
    # Each block's row is moved as one value, which is many times quicker than cell by cell.
    block_rows = blocks.view(np.complex128)[..., number * BLOCK_CELLS : (number + 1) * BLOCK_CELLS]
    return np.ascontiguousarray(block_rows.swapaxes(1, 2)).view(np.float32).reshape(BLOCK_CELLS * len(blocks), -1)


def _contours(mask: Array, left: int = 0, top: int = 0) -> list[Array]:
    return list(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=(left, top))[0])


def _is_convex(contour: Array) -> bool:
    return cv2.contourArea(contour) >= limits.CONVEX_SHARE * cv2.contourArea(cv2.convexHull(contour))


def _is_one_shape(outline: Array, parts: list[Array]) -> bool:
    """Bold print can pass for items that touch. Real ones leave notches between them, unless they are twins."""
    areas = [cv2.contourArea(part) for part in parts]
    if len(parts) == 1:
        return areas[0] > limits.TWIN_SHARE * cv2.contourArea(outline)
    are_twins = min(areas) > limits.TWIN_SHARE * max(areas) and all(map(_is_convex, parts))
    is_crowd = max(areas) < limits.LARGEST_PART_SHARE * sum(areas)
    return _is_convex(outline) and not (are_twins or is_crowd)


def _is_stack(outline: Array) -> bool:
    """Boxes that overlap make an outline of straight edges, with a notch."""
    corners = cv2.approxPolyDP(outline, 1.5, True)
    if len(corners) < 6 or cv2.isContourConvex(corners):
        return False
    hull, points = cv2.convexHull(corners), corners.reshape(-1, 2)
    notch = max(cv2.pointPolygonTest(hull, point, True) for point in points.tolist())
    edges = np.hypot(*(points - np.roll(points, 1, axis=0)).T)
    return bool(
        notch > limits.NOTCH_CELLS and edges[edges >= limits.STRAIGHT_CELLS].sum() > limits.STRAIGHT_SHARE * edges.sum()
    )


def _split(item: Array, core: Array) -> list[Array]:
    """One mask for each core: the item's cells that are nearest to it."""
    count, numbers, stats, _ = cv2.connectedComponentsWithStats(cv2.bitwise_and(core, item), connectivity=4)
    cores = [number for number in range(1, count) if stats[number, cv2.CC_STAT_AREA] >= limits.LEAST_CORE_CELLS]
    masks = [item][: len(cores)]
    if len(cores) > 1:
        distances = [cv2.distanceTransform((numbers != each).view(np.uint8), cv2.DIST_L2, 3) for each in cores]
        nearest = np.argmin(distances, axis=0)
        masks = [item & (nearest == index) for index in range(len(cores))]
    return [mask for mask in masks if cv2.countNonZero(mask) >= limits.LEAST_ITEM_CELLS]
