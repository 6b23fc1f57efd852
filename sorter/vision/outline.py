"""Refines a blob's rough rectangle on the full frame, so that a crop holds the carton and not its shadow."""

import math

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.background import Background
from sorter.vision.view import BeltView, sample

STATIONS = 16  # places along each side at which the picture is read across it
READINGS = 3  # averaged for each, against noise
ALONG = np.linspace(-0.85, 0.85, STATIONS * READINGS)
NEXT = [1, 2, 3, 0]  # side
TURNS_RAD = np.radians(np.arange(-4, 4.1, 0.5))
SHADOW_SHARE = 0.25  # of the short side: how much of a rough rectangle may be shadow
LEAST_SUPPORT = 0.35
FLANK = 3  # steps from an edge to where the colours on its two sides are read


def fit_outline(frame_bgr: Array, hull_mm: Array, view: BeltView, background: Background, gain_bgr: Array) -> Array:
    """The carton's four corners in view mm, clockwise. A side with no clear edge stays where it was."""
    centre, (width, height), angle_deg = cv2.minAreaRect(hull_mm)
    normals, tangents = _axes(math.radians(angle_deg))
    reach_mm = np.array([width, height, width, height]) / 2  # from the centre to each side
    step_mm = _step_mm(view)
    inward = math.ceil((SHADOW_SHARE * min(width, height) + view.cell_mm) / step_mm)
    outward = math.ceil(3 * view.cell_mm / step_mm)
    offsets_mm = np.arange(-inward - FLANK, outward + FLANK + 1) * step_mm
    along_mm = reach_mm[NEXT, None] * ALONG

    # Points are (side, reading, offset, xy).
    on_sides = np.add(centre, normals * reach_mm[:, None])[:, None] + tangents[:, None] * along_mm[..., None]
    across_mm = normals[:, None] * offsets_mm[:, None]
    # As complex numbers, which numpy adds by the row and not by the pair.
    starts, steps = (mm.astype(np.float32).view(np.complex64)[..., 0] for mm in (on_sides, across_mm))
    points_mm = (starts[:, :, None] + steps[:, None]).view(np.float32).reshape(-1, len(offsets_mm), 2)
    colours: Array = sample(frame_bgr, view.to_px(points_mm)).astype(np.float32)
    colours = cv2.resize(colours, (len(offsets_mm), 4 * STATIONS), interpolation=cv2.INTER_AREA)
    is_belt = background.looks_like_belt(colours, view.mm_to_cells(points_mm[1::READINGS]), gain_bgr)
    evidence = _edge_evidence(colours / gain_bgr.astype(np.float32), is_belt).reshape(4, STATIONS, -1)

    support = _support(evidence, along_mm[:, 1::READINGS] / step_mm)
    turn = int((support.max(axis=2).sum(axis=1) - 0.5 * np.abs(TURNS_RAD)).argmax())
    best = support[turn].argmax(axis=1)
    reach_mm += np.where(support[turn].max(axis=1) >= LEAST_SUPPORT, offsets_mm[FLANK + best], 0)
    sides = _axes(math.radians(angle_deg) + TURNS_RAD[turn])[0] * reach_mm[:, None]
    return np.asarray(np.add(centre, sides + sides[NEXT]), np.float32)


def _axes(angle_rad: float) -> tuple[Array, Array]:
    """Each side's outward direction, and the direction along it."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    normals = np.array([[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]])
    return normals, normals[NEXT]


def on_sharp_edges(frame_bgr: Array, points_mm: Array, view: BeltView) -> Array:
    """Which points have an edge within a cell of them that is too sharp for a usual shadow?"""
    step_mm = _step_mm(view)
    reach = math.ceil(view.cell_mm / step_mm) + FLANK
    across_mm, along_mm = np.meshgrid(np.arange(-reach, reach + 1) * step_mm, (np.arange(READINGS) - 1) * step_mm)
    patches_mm = np.stack([np.dstack([across_mm, along_mm]), np.dstack([along_mm, across_mm])])  # both ways
    colours = sample(frame_bgr, view.to_px((points_mm[:, None, None, None] + patches_mm).reshape(-1, 2 * reach + 1, 2)))
    sharpness = _sharpness(colours.reshape(-1, READINGS, 2 * reach + 1, 3).mean(axis=1, dtype=np.float32))
    return np.asarray(sharpness.reshape(len(points_mm), -1).max(axis=1) > 0.95)


def _step_mm(view: BeltView) -> float:
    return max(view.mm_per_px, view.cell_mm / 4)


def _flanks(values: Array, steps: int) -> tuple[Array, Array]:
    end = values.shape[1] - FLANK
    return values[:, FLANK - steps : end - steps], values[:, FLANK + steps : end + steps]


def _sharpness(colours: Array) -> Array:
    """For each reading along rows of colours, 0 to 1: does the colour change here, and all at once?"""

    def change(steps: int) -> Array:
        blue, green, red = cv2.split(cv2.absdiff(*_flanks(colours, steps)))
        return np.asarray(np.maximum(np.maximum(blue, green), red))

    near, far = change(1), change(FLANK)
    grain = 2 + 1.5 * np.sort(near[:, -4:], axis=None)[len(near) * 2]  # the median at the rows' ends, on the belt
    return np.asarray(np.clip(near / grain - 1, 0, 1) * np.clip(3 * near / (far + 1) - 1, 0, 1))


def _edge_evidence(colours: Array, is_belt: Array) -> Array:
    """For each reading, 0 to 1: is this a sharp edge with belt outside it and something else inside?"""
    belt_inside, belt_outside = _flanks(is_belt, 2)
    return np.asarray(_sharpness(colours) * np.where(belt_outside, np.where(belt_inside, 0.6, 1), 0.3), np.float32)


def _support(evidence: Array, along_steps: Array) -> Array:
    """The mean evidence along each straight line, as (turn, side, offset)."""
    shifts = np.rint(-np.tan(TURNS_RAD)[:, None, None] * along_steps).astype(int)
    margin = int(np.abs(shifts).max())
    padded = np.zeros((4, STATIONS, evidence.shape[2] + 2 * margin), np.float32)
    padded[..., margin : margin + evidence.shape[2]] = evidence
    windows = np.lib.stride_tricks.sliding_window_view(padded, evidence.shape[2], axis=2)
    return np.asarray(windows[np.arange(4)[:, None], np.arange(STATIONS), shifts + margin].mean(axis=2))
