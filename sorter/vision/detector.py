"""Finds the items in the rectified picture, with a small network that knows no product and no particular belt.

The network gives three maps. "Item" covers each item with its walls, and without its shadow. "Core" is the same less
a rim, so the cores of items that touch lie apart. "Top" leaves out the walls.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import onnxruntime

from sorter.files import SHIPPED_DETECTOR
from sorter.records import Array
from sorter.vision.detection import JOINED_LOGIT, SURE_LOGIT, Detection, detections_in
from sorter.vision.planes import Planes
from sorter.vision.shadow import Shadow
from sorter.vision.view import STRIDE_CELLS, BeltView

MAPS, BLOCK_CELLS = 3, 4  # each of its outputs holds a square block of cells of each map
ITEM, CORE, TOP = range(MAPS)


def one_thread_session(network_onnx: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # no pool, so nothing spins between cartons
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(network_onnx, options, ["CPUExecutionProvider"])


@cache
def _network() -> onnxruntime.InferenceSession:
    return one_thread_session(SHIPPED_DETECTOR.read_bytes())


class Detections(NamedTuple):
    found: list[Detection]
    covered: Array  # 1 in each cell that may hold an item
    tops: Array  # 1 where an item shows its top, and not a wall


class Detector:
    def __init__(self, view: BeltView) -> None:
        self._view, self._network = view, _network()

    def detect(self, planes: Planes, shadow: Shadow | None = None) -> Detections:
        rows, columns = planes.picture_bgr.shape[:2]
        padded = cv2.copyMakeBorder(
            planes.stacked(), 0, -rows % STRIDE_CELLS, 0, -columns % STRIDE_CELLS, cv2.BORDER_REFLECT
        )
        blocks = self._network.run(None, {"planes": padded[None]})[0][0]
        item, core, top = (_map(blocks, number)[:rows, :columns] for number in (ITEM, CORE, TOP))
        covered = (item > JOINED_LOGIT).view(np.uint8)
        if shadow and (in_shadow := shadow.taken_for_items(planes.difference_bgr, covered)) is not None:
            covered[in_shadow] = 0
            item[in_shadow] = -np.inf
        found = list(detections_in(covered, item, core, self._view))
        return Detections(found, covered, (top > SURE_LOGIT).view(np.uint8))


def _map(blocks: Array, number: int) -> Array:
    # Each block's row is moved as one value, which is many times quicker than cell by cell.
    block_rows = blocks.view(np.complex128)[..., number * BLOCK_CELLS : (number + 1) * BLOCK_CELLS]
    return np.ascontiguousarray(block_rows.swapaxes(1, 2)).view(np.float32).reshape(BLOCK_CELLS * len(blocks), -1)
