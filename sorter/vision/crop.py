"""A close look at one item: its top, cut upright from the full frame."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.belt_model import Background
from sorter.vision.detector import Detection
from sorter.vision.light import light_fields
from sorter.vision.outline import fit_outline
from sorter.vision.view import BeltView, cut_out

CLIPPED_LEVEL = 250


class Scene(NamedTuple):
    """What crops are taken from."""

    frame_bgr: Array
    previous_bgr: Array  # the camera's frame before it
    cells_bgr: Array
    tops: Array
    background: Background


class Crop:
    def __init__(self, item_id: int, number: int, detection: Detection, scene: Scene, view: BeltView) -> None:
        self.item_id, self.detection = item_id, detection
        self.number = number  # of this item's crops. It starts from 0 again when the item proves to be another shape.
        self.camera_height_mm = view.camera_height_mm
        self._scene, self._view, self._mask = scene, view, detection.mask(view)
        corners_mm = fit_outline(scene.frame_bgr, self._top_mm(), view)
        is_lying = math.dist(*corners_mm[:2]) > math.dist(*corners_mm[1:3])
        self.corners_mm = np.roll(corners_mm, is_lying, axis=0)  # the long side is up
        self.sides_mm = math.dist(*self.corners_mm[1:3]), math.dist(*self.corners_mm[:2])  # long, short
        self.image_bgr = view.crop(scene.frame_bgr, self.corners_mm)
        self.unevenness_log = 0.0  # of the light on it, as far as `restored` has looked

    def _top_mm(self) -> Array:
        """Walls are narrow under the camera. If much is missing, print was taken for a wall."""
        top = cv2.morphologyEx(self._mask * self._scene.tops, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        if cv2.countNonZero(top) < limits.LEAST_TOP_SHARE * cv2.countNonZero(self._mask):
            return self.detection.hull_mm
        return self._view.cells_to_mm(cv2.convexHull(cv2.findNonZero(top)).reshape(-1, 2))

    def restored(self) -> Iterator[Array]:
        """Guesses at the picture with no trail and in even light. Only those that differ from it."""
        image_bgr = self.image_bgr
        if (trail := self._trail()) > limits.LEAST_TRAIL_SHARE:
            before_bgr = self._view.crop(self._scene.previous_bgr, self.corners_mm)
            yield (image_bgr := cv2.addWeighted(image_bgr, 1 / (1 - trail), before_bgr, -trail / (1 - trail), 0))
        corners, tried = self._view.mm_to_cells(self.corners_mm), [np.zeros(1)]
        for field in light_fields(self._scene.cells_bgr, self._scene.background, self._view):
            light = cut_out(field, corners)
            logs = np.log(light[..., 1])
            if min(np.ptp(logs - other) for other in tried) > limits.RELIGHT_FROM_LOG:
                tried.append(logs)
                self.unevenness_log = max(self.unevenness_log, float(np.ptp(logs)))
                light = cv2.resize(light / light.min(axis=(0, 1)).mean(), image_bgr.shape[1::-1])
                relit_bgr = cv2.divide(image_bgr, light, dtype=cv2.CV_8U)
                # What was clipped stays so: it says only that the print is at least that bright.
                yield np.where(self.image_bgr >= CLIPPED_LEVEL, self.image_bgr, relit_bgr)

    def _trail(self) -> float:
        """The share of the last frame that a camera's temporal denoising has left in this one."""
        x, y, width, height = cv2.boundingRect(self._mask)
        cells_px = self._view.cells_px[y : y + height, x : x + width]
        now, before = (
            np.diff(cv2.remap(frame_bgr, cells_px, None, cv2.INTER_NEAREST).astype(np.float32), axis=1)
            for frame_bgr in (self._scene.frame_bgr, self._scene.previous_bgr)
        )
        share = float((now * before).sum() / ((before**2).sum() + 1))  # of its edges across the belt
        return share if share < limits.MOST_TRAIL_SHARE else 0

    def to_mm(self, shares_xy: Array) -> Array:
        """From shares of the picture's sides to the view."""
        first, second, _, last = self.corners_mm
        return np.asarray(first + shares_xy @ np.array([second - first, last - first]), np.float32)

    def spill(self, face_xy: Array, detection: Detection) -> float:
        """How much of the detection lies outside that face and its walls. Over 1, it is enough to be another item."""
        view = self._view
        top_mm = self.to_mm(face_xy + 2 * limits.FACE_SLACK_SHARE * (face_xy - face_xy.mean(axis=0)))
        # Walls reach from the top towards the axis. With no calibration, only the detector can tell where they are.
        is_calibrated = view.camera_height_mm is not None
        hull_mm = cv2.convexHull(np.vstack([top_mm, top_mm * (1 - view.parallax)]))
        outside = np.ones((view.rows, view.columns), np.uint8)
        cv2.fillConvexPoly(outside, np.rint(view.mm_to_cells(hull_mm)).astype(np.int32), 0)
        beyond = cv2.distanceTransform(outside, cv2.DIST_L2, 3) > limits.SPILL_BEYOND_CELLS
        own = detection.mask(view) & (is_calibrated or self._scene.tops)
        return int(np.count_nonzero(beyond & own)) / limits.MOST_SPILL_CELLS
