"""Refines the detector's rectangle on the full frame, to a fraction of a cell."""

import math

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.view import BeltView, sample

STATIONS = 16  # places along each side at which the picture is read across it
READINGS = 3  # averaged for each, against noise
ALONG = np.linspace(-0.85, 0.85, STATIONS * READINGS)
NEXT = [1, 2, 3, 0]  # side
TURNS_RAD = np.radians(np.arange(-3, 3.1, 0.5))
FLANK = 3  # steps from an edge to where the colours on its two sides are read


def fit_outline(frame_bgr: Array, hull_mm: Array, view: BeltView) -> Array:
    """The item's four corners in view mm, clockwise. A side with no clear edge stays where it was."""
    centre, (width, height), angle_deg = cv2.minAreaRect(hull_mm)
    normals, tangents = _axes(math.radians(angle_deg))
    reach_mm = np.array([width, height, width, height]) / 2  # from the centre to each side
    step_mm = max(view.mm_per_px, view.cell_mm / 4)
    steps = math.ceil(limits.OUTLINE_SEARCH_CELLS * view.cell_mm / step_mm)
    offsets_mm = np.arange(-steps - FLANK, steps + FLANK + 1) * step_mm
    along_mm = reach_mm[NEXT, None] * ALONG

    # Points are (side, reading, offset, xy).
    on_sides = np.add(centre, normals * reach_mm[:, None])[:, None] + tangents[:, None] * along_mm[..., None]
    across_mm = normals[:, None] * offsets_mm[:, None]
    # As complex numbers, which numpy adds by the row and not by the pair.
    starts, strides = (mm.astype(np.float32).view(np.complex64)[..., 0] for mm in (on_sides, across_mm))
    points_mm = (starts[:, :, None] + strides[:, None]).view(np.float32).reshape(-1, len(offsets_mm), 2)
    colours: Array = sample(frame_bgr, view.to_px(points_mm)).astype(np.float32)
    colours = cv2.resize(colours, (len(offsets_mm), 4 * STATIONS), interpolation=cv2.INTER_AREA)

    support = _support(_sharpness(colours).reshape(4, STATIONS, -1), along_mm[:, 1::READINGS] / step_mm)
    likely = support * (1 - 0.4 * np.linspace(-1, 1, 2 * steps + 1) ** 2)  # print and the belt have lines too
    turn = int((likely.max(axis=2).sum(axis=1) - 0.5 * np.abs(TURNS_RAD)).argmax())
    best = likely[turn].argmax(axis=1)
    reach_mm += np.where(support[turn].max(axis=1) >= limits.LEAST_EDGE_SHARE, offsets_mm[FLANK + best], 0)
    sides = _axes(math.radians(angle_deg) + TURNS_RAD[turn])[0] * np.maximum(reach_mm, step_mm)[:, None]
    return np.asarray(np.add(centre, sides + sides[NEXT]), np.float32)


def _axes(angle_rad: float) -> tuple[Array, Array]:
    """Each side's outward direction, and the direction along it."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    normals = np.array([[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]])
    return normals, normals[NEXT]


def _sharpness(colours: Array) -> Array:
    """For each reading along rows of colours, 0 to 1: does the colour change here, and all at once?"""

    def change(steps: int) -> Array:
        end = colours.shape[1] - FLANK
        sides = colours[:, FLANK - steps : end - steps], colours[:, FLANK + steps : end + steps]
        blue, green, red = cv2.split(cv2.absdiff(*sides))
        return np.asarray(np.maximum(np.maximum(blue, green), red))

    near, far = change(1), change(FLANK)
    grain = 2 + 1.5 * np.sort(near[:, -2:], axis=None)[len(near)]  # the median at the rows' ends, on the belt
    return np.asarray(np.clip(near / grain - 1, 0, 1) * np.clip(3 * near / (far + 1) - 1, 0, 1))


def _support(evidence: Array, along_steps: Array) -> Array:
    """The mean evidence along each straight line, as (turn, side, offset)."""
    shifts = np.rint(-np.tan(TURNS_RAD)[:, None, None] * along_steps).astype(int)
    margin = int(np.abs(shifts).max())
    padded = np.zeros((4, STATIONS, evidence.shape[2] + 2 * margin), np.float32)
    padded[..., margin : margin + evidence.shape[2]] = evidence
    windows = np.lib.stride_tricks.sliding_window_view(padded, evidence.shape[2], axis=2)
    return np.asarray(windows[np.arange(4)[:, None], np.arange(STATIONS), shifts + margin].mean(axis=2))
