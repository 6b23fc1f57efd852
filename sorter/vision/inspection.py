"""Takes a close look at an item: outlines it, crops it, and asks whether it is one carton and which."""

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.background import Background
from sorter.vision.outline import fit_outline
from sorter.vision.recognise import Opinion, Recogniser
from sorter.vision.segment import MIN_ITEM_CELLS, Blob, Scene
from sorter.vision.track import Track
from sorter.vision.view import BeltView

LONGEST_ASPECT = 5


class Inspection:
    """One view of one blob."""

    def __init__(
        self,
        frame_bgr: Array,
        scene: Scene,
        blob: Blob,
        view: BeltView,
        background: Background,
        recogniser: Recogniser,
    ) -> None:
        self._scene, self._blob, self._view, self._recogniser = scene, blob, view, recogniser
        self.corners_mm = fit_outline(frame_bgr, blob.hull_mm, view, background, scene.comparison.gain_bgr)
        self.crop_bgr = view.crop(frame_bgr, self.corners_mm)
        self.opinion: Opinion = recogniser.look(self.crop_bgr)
        self.is_named = recogniser.is_sure(self.opinion)

    def spills_over(self) -> bool:
        """Does something that is no shadow stick out of the outline? It would ride into the lane too."""
        outside = np.zeros(self._scene.vivid.shape, np.uint8)
        for contour_mm in self._blob.contours_mm:
            cv2.fillPoly(outside, [self._cells(contour_mm)], 1)
        corners = self._cells(self.corners_mm)
        cv2.fillConvexPoly(outside, corners, 0)
        cv2.polylines(outside, [corners], True, 0, thickness=4)
        return bool(np.count_nonzero(outside & self._scene.vivid) > MIN_ITEM_CELLS**2)

    def is_two(self) -> bool:
        """For what has no name: is its shape that of two items, or does half of it have a name?"""
        hull_area_mm2 = cv2.contourArea(self._blob.hull_mm)
        if self._blob.area_mm2 < 0.95 * hull_area_mm2 and hull_area_mm2 < 0.95 * cv2.contourArea(
            self.corners_mm
        ):
            return True
        halves = [half for axis in (0, 1) for half in np.array_split(self.crop_bgr, 2, axis)]
        return any(self._recogniser.is_sure(self._recogniser.look(half)) for half in halves)

    def _cells(self, points_mm: Array) -> Array:
        return np.rint(self._view.mm_to_cells(points_mm)).astype(np.int32)


def other_piece(track: Track, others: list[Track]) -> Track | None:
    """A neighbour that makes one rectangle with it: the rest of a carton that belt-coloured print cuts up."""
    own_area_mm2 = cv2.contourArea(track.blob.hull_mm)
    for other in others:
        hull_mm = track.blob.joined(other.blob).hull_mm
        short_mm, long_mm = sorted(cv2.minAreaRect(hull_mm)[1])
        hull_area_mm2 = cv2.contourArea(hull_mm)
        gap_mm2 = hull_area_mm2 - own_area_mm2 - cv2.contourArea(other.blob.hull_mm)
        if (
            hull_area_mm2 > 0.85 * short_mm * long_mm
            and long_mm < LONGEST_ASPECT * short_mm
            and gap_mm2 < min(0.25 * hull_area_mm2, 0.5 * short_mm**2)
        ):
            return other
    return None
