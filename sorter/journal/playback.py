"""Makes whole frames again from the pixels that a black box kept."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from sorter.control.gates import Reading
from sorter.journal.blackbox import KeptLook, Saved
from sorter.records import Array, Frame
from sorter.vision.view import BeltView

BORROW_WITHIN_VIEWS = 0.25  # of belt travel


class Patch(NamedTuple):
    belt_mm: float
    at_px: Array
    pixels_bgr: Array


def played(saved: Saved, view: BeltView) -> Iterator[Reading | tuple[Frame, KeptLook]]:
    """Each frame is true round the crops that were taken from it, and filled in from the cells elsewhere.

    Another release or another model may crop a carton a look earlier or later than the station did. So a frame
    borrows the sharp patches of its neighbours, moved to where their cartons are.
    """
    pictures, cells, patches = iter(saved.pictures), [], []
    for look in (event for event in saved.contents.events if isinstance(event, KeptLook)):
        cells.append(next(pictures))
        patches += [Patch(look.belt_mm, np.array(at_px), next(pictures)) for at_px in look.patches_at_px]
    cells.reverse()
    for event in saved.contents.events:
        if not isinstance(event, KeptLook):
            yield event
            continue
        cells_bgr = cells.pop()
        image_bgr = _spread(cells_bgr, view, event.size_px)
        near = [each for each in patches if abs(each.belt_mm - event.belt_mm) < BORROW_WITHIN_VIEWS * view.length_mm]
        coarse_bgr = image_bgr.copy()
        for patch in sorted(near, key=lambda patch: -abs(patch.belt_mm - event.belt_mm)):
            at_px = _moved_px(patch, event.belt_mm - patch.belt_mm, coarse_bgr, view)
            window, part = _overlap(image_bgr, patch.pixels_bgr, at_px)
            window[:] = part
        x, y = (np.rint(view.cells_px[..., axis]).astype(int).clip(0, event.size_px[axis] - 1) for axis in (0, 1))
        image_bgr[y, x] = cells_bgr
        yield Frame(image_bgr, event.time_s, event.uncertainty_s), event


def _spread(cells_bgr: Array, view: BeltView, size_px: tuple[int, int]) -> Array:
    corners = np.array([[0, 0], [view.columns - 1, 0], [view.columns - 1, view.rows - 1], [0, view.rows - 1]])
    warp = cv2.getPerspectiveTransform(corners.astype(np.float32), view.cells_px[corners[:, 1], corners[:, 0]])
    return cv2.warpPerspective(cells_bgr, warp, size_px)


def _moved_px(patch: Patch, travel_mm: float, image_bgr: Array, view: BeltView) -> Array:
    """The carton's top runs faster than the belt, by as much as its height makes it. The best match tells."""

    def difference(at_px: Array) -> float:
        window, part = _overlap(image_bgr, patch.pixels_bgr, at_px)
        return float(cv2.absdiff(window, part).mean()) if window.size else np.inf

    steps = 2 + round(abs(travel_mm) * view.parallax / view.mm_per_px)
    travels_mm = np.linspace((travel_mm, 0), (travel_mm / (1 - view.parallax), 0), steps)
    moves_px = np.rint(view.to_px(travels_mm / 2) - view.to_px(-travels_mm / 2)).astype(int)
    return np.asarray(min(patch.at_px + moves_px, key=difference))


def _overlap(image_bgr: Array, pixels_bgr: Array, at_px: Array) -> tuple[Array, Array]:
    (left, top), (right, bottom) = (
        each.clip(0, image_bgr.shape[1::-1]) for each in (at_px, at_px + pixels_bgr.shape[1::-1])
    )
    window = image_bgr[top:bottom, left:right]
    return window, pixels_bgr[max(0, -at_px[1]) :, max(0, -at_px[0]) :][: window.shape[0], : window.shape[1]]
