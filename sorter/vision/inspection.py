"""Takes a close look at an item: outlines it, crops it, and asks whether it is one carton and which."""

import math

import cv2
import numpy as np

from sorter.identify.recognise import CLEAR_SHARE, CropResult, Recogniser
from sorter.identify.sizes import Scale
from sorter.records import Array, Reason
from sorter.vision.background import Background
from sorter.vision.outline import SHADOW_SHARE, fit_outline, on_sharp_edges
from sorter.vision.segment import MIN_ITEM_CELLS, SQUARE_5, Blob, Scene
from sorter.vision.view import BeltView

FEWEST_EDGE_CELLS = 3 * MIN_ITEM_CELLS
NEAR_CELLS = 14  # to the outline: how far out a neighbour's edges are looked for
SEAM_LEVELS = 8
FACE_SLACK = 0.03  # of each side: teaching photos are not all cut at the very edge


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
        self._frame_bgr, self._scene, self._blob = frame_bgr, scene, blob
        self._view, self._recogniser = view, recogniser
        self._inside = np.zeros(scene.vivid.shape, np.uint8)
        for contour_mm in blob.contours_mm:
            cv2.fillPoly(self._inside, [self._cells(contour_mm)], 1)
        for hull_mm in self._rough_outlines():
            self.corners_mm = fit_outline(frame_bgr, hull_mm, view, background, scene.comparison.gain_bgr)
            self.crop_bgr = view.crop(frame_bgr, self.corners_mm)
            self.opinion: CropResult = recogniser.look(self.crop_bgr, self._scale())
            self.is_named = self.opinion.product is not None
            if self.is_named:
                break

    @property
    def holds_it_all(self) -> bool:
        """Is the outline sure to have the whole carton in it?"""
        face_xy = self.opinion.face_xy
        return self.is_named and (face_xy is None or bool(np.abs(face_xy - 0.5).max() < 0.5 + FACE_SLACK))

    def _sides_mm(self) -> list[float]:
        return [math.dist(*self.corners_mm[side : side + 2]) for side in (0, 1)]

    def _scale(self) -> Scale | None:
        if self._view.camera_height_mm is None:
            return None
        short_mm, long_mm = sorted(self._sides_mm())
        return Scale(long_mm, short_mm, self._view.camera_height_mm)

    def _rough_outlines(self) -> list[Array]:
        """The blob, after its solid part if that is a box by itself: the rest may be a stain beside it."""
        if rims := cv2.findContours(self._inside & self._scene.solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            hull_mm = self._view.cells_to_mm(cv2.convexHull(np.vstack(rims)).reshape(-1, 2))
            solid_mm2, whole_mm2 = (math.prod(cv2.minAreaRect(h)[1]) for h in (hull_mm, self._blob.hull_mm))
            if 0.5 < solid_mm2 / whole_mm2 < 0.9 and cv2.contourArea(hull_mm) > 0.93 * solid_mm2:
                return [hull_mm, self._blob.hull_mm]
        return [self._blob.hull_mm]

    def spill(self) -> float:
        """How much that is no shadow sticks out of the outline. Over 1, it is an item that would ride along."""
        outline = self._mask_of(self.corners_mm)
        if self.opinion.face_xy is not None:  # the outline may have taken in a neighbour, or stopped at a stripe
            if self._view.camera_height_mm is not None:
                top_mm = self._face_mm(FACE_SLACK)  # and the walls that a carton of any height shows towards the axis
                outline &= self._mask_of(cv2.convexHull(np.vstack([top_mm, top_mm * (1 - self._view.parallax)]))[:, 0])
            outline |= self._mask_of(self._face_mm(0))
        cells_out = cv2.distanceTransform(1 - outline, cv2.DIST_L2, 3)
        vivid = np.count_nonzero((cells_out > 2) & self._scene.vivid & self._inside) / MIN_ITEM_CELLS**2
        # Something dark differs from a soft shadow by its sharp edges, and from a hard one by its shape.
        edges = (cells_out > 2.5) & ((cells_out < NEAR_CELLS) | self._inside.view(bool)) & self._scene.sharp
        if np.count_nonzero(edges) <= CLEAR_SHARE * FEWEST_EDGE_CELLS:
            return float(vivid)
        points_mm = self._view.cells_to_mm(np.argwhere(edges & self._hanging_together())[:, ::-1])
        if len(points_mm) > CLEAR_SHARE * FEWEST_EDGE_CELLS:
            is_explained = self._along_a_whole_side(points_mm) | self._on_the_belts_own_edges(points_mm)
            points_mm = points_mm[~is_explained][:500]
        if len(points_mm) > CLEAR_SHARE * FEWEST_EDGE_CELLS:
            points_mm = points_mm[on_sharp_edges(self._frame_bgr, points_mm, self._view)]
        return float(max(vivid, len(points_mm) / FEWEST_EDGE_CELLS))

    def _face_mm(self, slack: float) -> Array:
        """The corners of where the artwork was found."""
        face_xy = np.asarray(self.opinion.face_xy)
        height, width = self.crop_bgr.shape[:2]
        first, second, _, last = self.corners_mm[[3, 0, 1, 2] if width > height else [0, 1, 2, 3]]  # long side up
        grown_xy = face_xy + 2 * slack * (face_xy - face_xy.mean(axis=0))
        return np.asarray(first + grown_xy @ np.array([second - first, last - first]), np.float32)

    def _hanging_together(self) -> Array:
        """The cells that sharp edges join to the blob. The blob itself leaves out a rim that is broken."""
        others = np.zeros_like(self._inside)  # they are items of their own, and the planner keeps clear of them
        for blob in self._scene.blobs:
            if cv2.intersectConvexConvex(blob.hull_mm, self._blob.hull_mm)[0] <= 0:
                cv2.fillConvexPoly(others, self._cells(blob.hull_mm), 1)
        joined = (self._scene.sharp > cv2.dilate(others, SQUARE_5)) | self._inside
        groups = cv2.connectedComponents(cv2.dilate(joined, SQUARE_5))[1]
        is_own = np.bincount(groups[self._inside > 0], minlength=groups.max() + 1) > 0
        return np.asarray(is_own.take(np.asarray(groups, np.int32)) & joined)

    def _on_the_belts_own_edges(self, points_mm: Array) -> Array:
        """Which points lie on a side of the belt, or on a seam across it? In a shadow, those look like an item's."""
        view = self._view
        on_a_side = np.abs(np.abs(points_mm[:, 1]) - view.width_mm / 2) < 2.5 * view.cell_mm
        beside = view.cells(self._frame_bgr)[~self._inside.any(axis=1), :, 1].astype(np.int16)
        is_step = (np.abs(np.diff(beside)) > SEAM_LEVELS).sum(axis=0) > max(0.7 * len(beside), FEWEST_EDGE_CELLS)
        columns = view.mm_to_cells(points_mm)[:, :1]
        return np.asarray(on_a_side | (np.abs(columns - np.flatnonzero(is_step) - 0.5) < 2).any(axis=1))

    def _along_a_whole_side(self, points_mm: Array) -> Array:
        """Which points make a narrow band along a side of the outline, as the rim of a shadow does?"""
        in_band = np.zeros(len(points_mm), bool)
        for start, end in zip(self.corners_mm, np.roll(self.corners_mm, -1, axis=0), strict=True):
            length_mm = math.dist(start, end)
            x, y = (end - start) / length_mm
            along_mm, out_mm = ((points_mm - start) @ np.array([[x, y], [y, -x]])).T
            beside = (out_mm > 0) & (out_mm < SHADOW_SHARE * min(self._sides_mm()) + self._view.cell_mm)
            if beside.any() and np.ptp(along_mm[beside]) > 0.8 * length_mm:
                in_band |= beside
        return in_band

    def is_two(self) -> bool:
        """For what has no name: is its shape that of two items, or does half of it have a name?"""
        if self.opinion.reason is not Reason.UNKNOWN or self.opinion.evidence.differences:  # it has one face's print
            return False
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
        return any(self._recogniser.look(half, in_haste=True).margin >= 0 for half in halves)

    def _mask_of(self, hull_mm: Array) -> Array:
        return np.asarray(cv2.fillConvexPoly(np.zeros_like(self._inside), self._cells(hull_mm), 1))

    def _cells(self, points_mm: Array) -> Array:
        return np.rint(self._view.mm_to_cells(points_mm)).astype(np.int32)
