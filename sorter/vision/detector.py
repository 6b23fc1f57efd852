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
from sorter.vision.detection import FAINT_LOGIT, SURE_LOGIT, Detection, detections_in
from sorter.vision.shadow import Shadow
from sorter.vision.view import BeltView

# The network reads logarithms, so that a change of light adds the same to a dark belt as to a pale carton.
LEVEL_ZERO, LEVELS_PER_LOG = 128, 56
DARK_LEVELS = 8  # added first, or the noise in black would fill the whole range
GREYS = np.arange(256, dtype=np.float32)[:, None, None]
ROUGHNESS_LEVELS = (64 + 32 * np.log1p(np.arange(256))).astype(np.uint8)
PLANES, MAPS, BLOCK_CELLS = 8, 3, 4  # each of its outputs holds a square block of cells of each map
ITEM, CORE, TOP = range(MAPS)
STRIDE = 16  # the network takes pictures whose sides are multiples of this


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


def look_in(planes: Array) -> Array:
    """The logarithm of the picture over the background."""
    return np.asarray((planes[..., 3:6] - np.float32(LEVEL_ZERO)) / LEVELS_PER_LOG)


class Detections(NamedTuple):
    found: list[Detection]
    covered: Array  # 1 in each cell that may hold an item
    tops: Array  # 1 where an item shows its top, and not a wall


class Detector:
    def __init__(self, view: BeltView) -> None:
        self._view, self._network = view, _network()

    def detect(self, planes: Array, shadow: Shadow | None = None) -> Detections:
        rows, columns = planes.shape[:2]
        padded = cv2.copyMakeBorder(planes, 0, -rows % STRIDE, 0, -columns % STRIDE, cv2.BORDER_REFLECT)
        blocks = self._network.run(None, {"planes": padded[None]})[0][0]
        item, core, top = (_map(blocks, number)[:rows, :columns] for number in (ITEM, CORE, TOP))
        if shadow and shadow.is_known:
            item[shadow.cells(look_in(planes), (item > FAINT_LOGIT).view(np.uint8))] = -np.inf
        covered = (item > FAINT_LOGIT).view(np.uint8)
        found = list(detections_in(covered, item, core, self._view))
        return Detections(found, covered, (top > SURE_LOGIT).view(np.uint8))


def _map(blocks: Array, number: int) -> Array:
    # Each block's row is moved as one value, which is many times quicker than cell by cell.
    block_rows = blocks.view(np.complex128)[..., number * BLOCK_CELLS : (number + 1) * BLOCK_CELLS]
    return np.ascontiguousarray(block_rows.swapaxes(1, 2)).view(np.float32).reshape(BLOCK_CELLS * len(blocks), -1)
