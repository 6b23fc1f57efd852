"""The belt as the camera sees it.

View coordinates are mm on the belt's surface from the middle of the view: x downstream, y across.
"""

import math
from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np

from sorter.config.station import BeltConfig, Lens, Point
from sorter.errors import BadInputError
from sorter.records import Array
from sorter.vision.lens import distorted, undistorted

CELLS = 17_000  # in the rectified picture: enough to outline a carton, and few enough to take a fraction of a ms
STRIDE_CELLS = 16  # the detector works on whole multiples of this
MIN_CELL_PX = 2
NOMINAL_LENGTH_MM = 1000
AMPLE_PIXELS = 250_000  # of a crop: a pixel for each mm of a 600x400 mm case


def cut_out(picture_bgr: Array, corners_px: Array) -> Array:
    """What lies within four corners, taken clockwise, as a rectangle."""
    sides_px = [math.dist(corners_px[side], corners_px[side + 1]) for side in (0, 1)]
    # Down to a half, interpolation still takes in every pixel, so fine print does not turn into false patterns.
    scale = min(1, max(0.5, math.sqrt(AMPLE_PIXELS / max(math.prod(sides_px), 1))))
    width, height = (max(2, round(scale * side_px)) for side_px in sides_px)
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) - 0.5
    warp = cv2.getPerspectiveTransform(corners_px, corners)
    return cv2.warpPerspective(picture_bgr, warp, (width, height), borderMode=cv2.BORDER_REPLICATE)


class BeltView:
    def __init__(
        self,
        corners_px: Sequence[Point],
        length_mm: float,
        width_mm: float,
        parallax: float,
        camera_height_mm: float | None = None,
        lens: Lens | None = None,
        grid: tuple[int, int] | None = None,
    ) -> None:
        """`parallax` is how far the top of the tallest carton is displaced, for each mm from the middle.

        `grid`, the rows and columns of cells, is given only to match a recording.
        """
        self.corners_px = np.array(corners_px, np.float32)
        if cv2.contourArea(self.corners_px, oriented=True) > 0:  # or every face would be read in a mirror
            self.corners_px = self.corners_px[[1, 0, 3, 2]]
        self.length_mm, self.width_mm, self.parallax = length_mm, width_mm, parallax
        self.camera_height_mm = camera_height_mm  # None if the mm are only nominal
        corners_mm = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * (length_mm / 2, width_mm / 2)
        self._lens = lens
        straight_px = undistorted(self.corners_px, lens) if lens else self.corners_px
        self._mm_to_px = cv2.getPerspectiveTransform(corners_mm.astype(np.float32), straight_px)
        self.mm_per_px = math.sqrt(length_mm * width_mm / cv2.contourArea(self.corners_px))

        seen_width_mm = width_mm * (1 + parallax)  # a tall carton at the side leans out over the rail
        cell_mm = max(math.sqrt(length_mm * seen_width_mm / CELLS), MIN_CELL_PX * self.mm_per_px)
        rounded = round if camera_height_mm else math.ceil  # a video is in no hurry, and its items may be small
        self.columns = grid[1] if grid else STRIDE_CELLS * max(1, rounded(length_mm / cell_mm / STRIDE_CELLS))
        self.cell_mm = length_mm / self.columns
        rows = max(STRIDE_CELLS, round(seen_width_mm / self.cell_mm))
        if rows % STRIDE_CELLS < (seen_width_mm - width_mm) / self.cell_mm / 4:  # too little to be worth a stride
            rows -= rows % STRIDE_CELLS
        self.rows = grid[0] if grid else rows
        self._first_cell_mm = -(np.array([self.columns, self.rows], np.float32) - 1) / 2 * self.cell_mm
        cells = np.dstack(np.meshgrid(np.arange(self.columns), np.arange(self.rows)))
        self.cells_px = self.to_px(self.cells_to_mm(cells))
        self._nearest_px = np.rint(self.cells_px).astype(np.int16)  # which OpenCV would work out for each frame
        self.middle_px: list[int] = self._nearest_px[self.rows // 2, self.columns // 2].tolist()

    @classmethod
    def measured(cls, belt: BeltConfig, grid: tuple[int, int] | None = None) -> Self:
        parallax = belt.tallest_carton_mm / belt.camera_height_mm
        return cls(belt.corners_px, belt.length_mm, belt.width_mm, parallax, belt.camera_height_mm, belt.lens, grid)

    @classmethod
    def unmeasured(cls, corners_px: Sequence[Point]) -> Self:
        """For a video of an unknown belt. Its proportions are taken from the picture."""
        sides = [math.dist(corners_px[index - 1], corners_px[index]) for index in range(4)]
        width_share = (sides[1] + sides[3]) / (sides[0] + sides[2])
        return cls(corners_px, NOMINAL_LENGTH_MM, NOMINAL_LENGTH_MM * width_share, parallax=0)

    def check_fits(self, frame_bgr: Array) -> None:
        height, width = frame_bgr.shape[:2]
        for x, y in self.corners_px.tolist():
            if not (-1 <= x <= width and -1 <= y <= height):
                raise BadInputError(
                    f"The belt's corner {x:g},{y:g} lies outside the {width}x{height} picture. Correct the corners."
                )

    def cells_to_mm(self, cells_xy: Array) -> Array:
        return np.asarray(cells_xy * self.cell_mm + self._first_cell_mm, np.float32)

    def mm_to_cells(self, points_mm: Array) -> Array:
        return np.asarray((points_mm - self._first_cell_mm) / self.cell_mm, np.float32)

    def to_px(self, points_mm: Array) -> Array:
        flat = np.ascontiguousarray(points_mm, np.float32).reshape(1, -1, 2)
        straight_px = cv2.perspectiveTransform(flat, self._mm_to_px).reshape(points_mm.shape)
        return distorted(straight_px, self._lens) if self._lens else straight_px

    def outline_px(self) -> Array:
        """The belt region's rim, which a lens may bend."""
        along_mm = np.linspace(-0.5, 0.5, 9) * self.length_mm
        return self.to_px(np.array([(side * x, side * self.width_mm / 2) for side in (1, -1) for x in along_mm]))

    def cells(self, frame_bgr: Array) -> Array:
        """One pixel for each cell of the belt, running to the right."""
        return sample(frame_bgr, self._nearest_px, cv2.INTER_NEAREST)

    def crop(self, frame_bgr: Array, corners_mm: Array) -> Array:
        """A rectangle on the belt, upright, from the full frame."""
        return cut_out(frame_bgr, self.to_px(corners_mm))


def sample(picture: Array, points_xy: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """The picture's values at a grid (rows, columns, 2) of points."""
    return np.asarray(cv2.remap(picture, points_xy, None, interpolation, borderMode=cv2.BORDER_REPLICATE))
