"""A close look at one item: its top, cut upright from the full frame."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.belt_model import Background
from sorter.vision.detection import Detection
from sorter.vision.light import flicker_bands, standing_light
from sorter.vision.outline import fit_outline
from sorter.vision.plain_box import has_plain_box_beside
from sorter.vision.view import BeltView, cut_out


class Scene(NamedTuple):
    """What crops are taken from."""

    frame_bgr: Array
    previous_bgr: Array  # the camera's frame before it
    cells_bgr: Array
    difference_bgr: Array  # of those from the belt
    tops: Array
    background: Background


class Face(NamedTuple):
    """A part of a crop, with all that may have spoilt it."""

    picture_bgr: Array
    before_bgr: Array  # the same pixels in the frame before; a camera's temporal denoising leaves a trail of it
    lights: list[Array]  # flicker and sun, as the belt shows them; only those that are uneven here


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
        self.unevenness_log = 0.0  # of the light on it, if `face` has looked

    def _top_mm(self) -> Array:
        """Walls are narrow under the camera. If much is missing, print was taken for a wall."""
        top = cv2.morphologyEx(self._mask * self._scene.tops, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        if cv2.countNonZero(top) < limits.LEAST_TOP_SHARE * cv2.countNonZero(self._mask):
            return self.detection.hull_mm
        return self._view.cells_to_mm(cv2.convexHull(cv2.findNonZero(top)).reshape(-1, 2))

    def earlier_crops(self) -> list[Crop]:
        """Of the same item, from further upstream. They are cut only now, since few items need them."""
        return [Crop(self.item_id, self.number, detection, scene, self._view) for detection, scene in self._earlier]

    def around(self, share: float) -> Array:
        """The picture with that share of each side added on all round."""
        return self._view.crop(
            self._scene.frame_bgr, self.corners_mm + 2 * share * (self.corners_mm - self.corners_mm.mean(axis=0))
        )

    def sides_of(self, face_xy: Array) -> tuple[float, float]:
        """The long and the short side, in mm, of what lies within those corners."""
        corners_mm = self.to_mm(face_xy)
        short_mm, long_mm = sorted(math.dist(*corners_mm[side : side + 2]) for side in (0, 1))
        return long_mm, short_mm

    def face(self, face_xy: Array) -> Face:
        """What lies within those corners, turned so that the first is at the top left."""
        scene, view, corners_mm = self._scene, self._view, self.to_mm(face_xy)
        fields = flicker_bands(scene.cells_bgr, scene.background, view), standing_light(scene.background, view)
        lights = [cut_out(field, view.mm_to_cells(corners_mm)) for field in fields]
        unevenness_logs = [math.log(light.max() / light.min()) for light in lights]
        self.unevenness_log = max(unevenness_logs)
        lights = [light for light, log in zip(lights, unevenness_logs, strict=True) if log > limits.RELIGHT_FROM_LOG]
        return Face(view.crop(scene.frame_bgr, corners_mm), view.crop(scene.previous_bgr, corners_mm), lights)

    def to_mm(self, shares_xy: Array) -> Array:
        """From shares of the picture's sides to the view."""
        first, second, _, last = self.corners_mm
        return np.asarray(first + shares_xy @ np.array([second - first, last - first]), np.float32)

    def has_plain_box_beside(self, face_xy: Array) -> bool:
        view, top_mm = self._view, self.to_mm(face_xy)
        top, base = view.mm_to_cells(top_mm), view.mm_to_cells(top_mm * (1 - view.parallax))
        return has_plain_box_beside(top, base, self._scene.difference_bgr)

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
