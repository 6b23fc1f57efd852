"""A close look at one item: its top, cut upright from the full frame."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.belt_model import Background
from sorter.vision.detection import Detection
from sorter.vision.light import flicker_bands, standing_light
from sorter.vision.outline import fit_outline
from sorter.vision.view import BeltView, cut_out


class Scene(NamedTuple):
    """What crops are taken from."""

    frame_bgr: Array
    previous_bgr: Array  # the camera's frame before it
    cells_bgr: Array
    tops: Array
    background: Background


class Crop:
    def __init__(
        self,
        item_id: int,
        number: int,
        detection: Detection,
        scene: Scene,
        view: BeltView,
        earlier: Sequence[tuple[Detection, Scene]] = (),
    ) -> None:
        self._earlier = earlier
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

    def earlier_crops(self) -> list["Crop"]:
        """Of the same item, from further upstream. They are cut only now, since few items need them."""
        return [Crop(self.item_id, self.number, detection, scene, self._view) for detection, scene in self._earlier]

    def recut(self, face_xy: Array) -> tuple[Array, tuple[float, float]]:
        """The picture within other corners, which may lie beyond this one's; and its long and short side in mm."""
        corners_mm = self.to_mm(face_xy)
        short_mm, long_mm = sorted(math.dist(*corners_mm[side : side + 2]) for side in (0, 1))
        return self._view.crop(self._scene.frame_bgr, corners_mm), (long_mm, short_mm)

    def restored(self) -> Iterator[Array]:
        """Guesses at the picture with no trail and in even light, each on top of the last. Only those that differ."""
        if (image_bgr := self.without_trail()) is not self.image_bgr:
            yield image_bgr
        scene, corners = self._scene, self._view.mm_to_cells(self.corners_mm)
        bands = flicker_bands(scene.cells_bgr, scene.background, self._view)
        for field in (bands, standing_light(scene.background, self._view)):
            light = cut_out(field, corners)
            if (unevenness_log := math.log(light.max() / light.min())) > limits.RELIGHT_FROM_LOG:
                self.unevenness_log = max(self.unevenness_log, unevenness_log)
                light_bgr = cv2.cvtColor(cv2.resize(light / light.min(), image_bgr.shape[1::-1]), cv2.COLOR_GRAY2BGR)
                yield (image_bgr := cv2.divide(image_bgr, light_bgr, dtype=cv2.CV_8U))

    def without_trail(self) -> Array:
        if (trail := self._trail()) < limits.LEAST_TRAIL_SHARE:
            return self.image_bgr
        before_bgr = self._view.crop(self._scene.previous_bgr, self.corners_mm)
        return cv2.addWeighted(self.image_bgr, 1 / (1 - trail), before_bgr, -trail / (1 - trail), 0)

    def _trail(self) -> float:
        """The share of the last frame that a camera's temporal denoising has left in this one."""
        x, y, width, height = cv2.boundingRect(self._mask)
        cells_px = self._view.cells_px[y : y + height, x : x + width]
        now, before = (
            np.diff(cv2.remap(frame_bgr, cells_px, None, cv2.INTER_NEAREST).astype(np.float32), axis=1)
            for frame_bgr in (self._scene.frame_bgr, self._scene.previous_bgr)
        )
        before *= cv2.erode(self._mask, np.ones((5, 5), np.uint8))[y : y + height, x + 1 : x + width, None]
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
        mask = detection.mask(view)
        cells = self._beyond(top_mm, mask * self._scene.tops)
        if view.camera_height_mm is not None:
            cells = max(cells, self._beyond(np.vstack([top_mm, top_mm * (1 - view.parallax)]), mask))
        return cells / limits.MOST_SPILL_CELLS

    def _beyond(self, points_mm: Array, mask: Array) -> int:
        """How many of the mask's cells lie well outside the hull of those points."""
        hull = np.rint(self._view.mm_to_cells(cv2.convexHull(points_mm))).astype(np.int32)
        outside = cv2.fillConvexPoly(mask.copy(), hull, 0)
        return cv2.countNonZero(cv2.polylines(outside, [hull], True, 0, 2 * limits.SPILL_BEYOND_CELLS))
