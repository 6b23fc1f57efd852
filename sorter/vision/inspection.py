"""Takes a close look at an item: outlines it, crops it, and asks whether it is one carton and which."""

import math

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.background import Background
from sorter.vision.outline import fit_outline
from sorter.vision.recognise import Opinion, Recogniser
from sorter.vision.segment import MIN_ITEM_CELLS, Blob, Scene
from sorter.vision.track import Track
from sorter.vision.view import BeltView, sample

LONGEST_ASPECT = 5
WIDEST_STRIPE = 0.17  # of the carton, measured across the stripe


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
        self._inside = np.zeros(scene.vivid.shape, np.uint8)
        for contour_mm in blob.contours_mm:
            cv2.fillPoly(self._inside, [self._cells(contour_mm)], 1)
        for hull_mm in self._rough_outlines():
            self.corners_mm = fit_outline(frame_bgr, hull_mm, view, background, scene.comparison.gain_bgr)
            self.crop_bgr = view.crop(frame_bgr, self.corners_mm)
            self.opinion: Opinion = recogniser.look(self.crop_bgr)
            self.is_named = recogniser.is_sure(self.opinion)
            if self.is_named:
                break

    def _rough_outlines(self) -> list[Array]:
        """The blob, after its solid part if that is a box by itself: the rest may be a stain beside it."""
        cells = cv2.findNonZero(self._inside & self._scene.solid)
        if cells is not None:
            hull_mm = self._view.cells_to_mm(cv2.convexHull(cells).reshape(-1, 2))
            solid_mm2, whole_mm2 = (math.prod(cv2.minAreaRect(h)[1]) for h in (hull_mm, self._blob.hull_mm))
            if 0.5 < solid_mm2 / whole_mm2 < 0.9 and cv2.contourArea(hull_mm) > 0.93 * solid_mm2:
                return [hull_mm, self._blob.hull_mm]
        return [self._blob.hull_mm]

    def spills_over(self) -> bool:
        """Does something that is no shadow stick out of the outline? It would ride into the lane too."""
        outside = self._inside.copy()
        corners = self._cells(self.corners_mm)
        cv2.fillConvexPoly(outside, corners, 0)
        cv2.polylines(outside, [corners], True, 0, thickness=4)
        return bool(np.count_nonzero(outside & self._scene.vivid) > MIN_ITEM_CELLS**2)

    def is_two(self) -> bool:
        """For what has no name: is its shape that of two items, or does half of it have a name?"""
        short_mm, long_mm = sorted(cv2.minAreaRect(self._blob.hull_mm)[1])
        is_box = cv2.contourArea(self._blob.hull_mm) > 0.93 * short_mm * long_mm
        notch_mm = max(
            min(cv2.pointPolygonTest(shape_mm, point, True) for shape_mm in (self._blob.hull_mm, self.corners_mm))
            for point in self._blob.contours_mm[0].tolist()
        )
        in_one_piece = len(self._blob.contours_mm) == 1
        if in_one_piece and not is_box and notch_mm > max(4 * self._view.cell_mm, 0.08 * short_mm):
            return True
        halves = [half for axis in (0, 1) for half in np.array_split(self.crop_bgr, 2, axis)]
        return any(self._recogniser.is_sure(self._recogniser.look(half)) for half in halves)

    def _cells(self, points_mm: Array) -> Array:
        return np.rint(self._view.mm_to_cells(points_mm)).astype(np.int32)


def other_piece(track: Track, others: list[Track], scene: Scene, view: BeltView) -> Track | None:
    """A neighbour that makes one rectangle with it: the rest of a carton that belt-coloured print cuts up."""
    for other in others:
        one, two = track.blob.hull_mm, other.blob.hull_mm
        both = track.blob.joined(other.blob).hull_mm
        short_mm, long_mm = sorted(cv2.minAreaRect(both)[1])
        if cv2.contourArea(both) < 0.82 * short_mm * long_mm or long_mm > LONGEST_ASPECT * short_mm:
            continue
        gap_mm = -max(cv2.pointPolygonTest(a, point, True) for a, b in ((one, two), (two, one)) for point in b.tolist())
        apart = np.subtract(cv2.minAreaRect(one)[0], cv2.minAreaRect(two)[0])
        across_gap_mm = np.ptp(both @ apart) / max(np.hypot(*apart), 1)
        is_near = gap_mm < min(WIDEST_STRIPE * across_gap_mm + view.cell_mm, short_mm / 2)
        if is_near and not _are_twins(track.blob, other.blob, scene, view):
            return other
    return None


def _are_twins(one: Blob, other: Blob, scene: Scene, view: BeltView) -> bool:
    """Two cartons of one product show the same print. The two pieces of one carton do not."""
    if not 0.8 < one.area_mm2 / other.area_mm2 < 1.25:
        return False
    middles = view.mm_to_cells(np.array([cv2.minAreaRect(blob.hull_mm)[0] for blob in (one, other)]))
    hull = view.mm_to_cells(one.hull_mm)
    inside = np.zeros(scene.solid.shape, np.uint8)
    cv2.fillConvexPoly(inside, np.rint(middles[0] + 0.7 * (hull - middles[0])).astype(np.int32), 1)
    cells = np.argwhere(inside)[None, :, ::-1].astype(np.float32)
    brightness = scene.comparison.planes[0]
    own, theirs = sample(brightness, cells)[0], sample(brightness, cells + middles[1] - middles[0])[0]
    return bool(min(own.std(), theirs.std()) > 5 and np.corrcoef(own, theirs)[0, 1] > 0.8)
