"""Draws the belt's surface: one loop of it, with grain, hinges or holes, a seam and stains."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.files import read_picture
from sorter.records import Array
from sorter.sim.scenario import Belt

SEAM_MM = 6
MODULE_WIDTH_MM = 150  # modules are laid like bricks


def draw_belt_loop(belt: Belt, length_px: int, px_per_mm: float, rng: Generator) -> Array:
    width_px = round(belt.width_mm * px_per_mm)
    shade = np.ones((width_px, length_px), np.float32)
    if belt.picture is None:
        surface: Array = np.full((width_px, length_px, 3), belt.colour_rgb[::-1], np.uint8)
        for along_mm, across_mm, share in [
            (2, 2, 0.8),
            (400, 6, 0.4),
            (90, 90, 0.3),
        ]:  # grain, wear, blotches
            cells = (2 + int(width_px / px_per_mm / across_mm), 2 + int(length_px / px_per_mm / along_mm))
            grain = rng.standard_normal(cells, np.float32) * np.float32(belt.texture * share)
            shade += cv2.resize(grain, (length_px, width_px), interpolation=cv2.INTER_CUBIC)
    else:
        tile = read_picture(belt.picture)
        tile = cv2.resize(tile, (round(tile.shape[1] * width_px / tile.shape[0]), width_px))
        surface = cv2.copyMakeBorder(tile, 0, 0, 0, length_px, cv2.BORDER_REFLECT)[:, :length_px]
    if belt.seam:
        shade[:, length_px // 2 : length_px // 2 + max(1, round(SEAM_MM * px_per_mm))] *= 0.6
    shade *= _stains(belt.stains, length_px, width_px, rng)
    if belt.surface != "plain":
        # A loop closes on a whole number of rows; an even number, as every second row is staggered.
        rows = 2 * max(1, round(length_px / px_per_mm / belt.pitch_mm / 2))
        along = (np.arange(length_px, dtype=np.float32) * (rows / length_px))[None]
        across = (np.arange(width_px, dtype=np.float32) / (px_per_mm * belt.pitch_mm))[:, None]
        pattern = _modules if belt.surface == "modular" else _holes
        shade *= pattern(belt, along, across, belt.pitch_mm * px_per_mm, rng)
    return cv2.multiply(surface, cv2.cvtColor(shade, cv2.COLOR_GRAY2BGR), dtype=cv2.CV_8U)


def _modules(belt: Belt, along: Array, across: Array, pitch_px: float, rng: Generator) -> Array:
    """Hinge lines that step round the knuckles, and joints between modules. Places are in pitches."""
    knuckle = rng.uniform(0.25, 0.7)
    stepped = along + rng.choice([0, 0.06, 0.12]) * np.sign(np.sin(np.pi * across / knuckle), dtype=np.float32)
    row = np.floor(stepped).astype(int) % round(float(along.max()) + 0.49)
    from_hinge_px = ((stepped + 0.5) % 1 - 0.5) * pitch_px
    half_gap_px = max(0.4, rng.uniform(0.02, 0.05) * pitch_px)
    module = MODULE_WIDTH_MM / belt.pitch_mm
    bricks = across / module + row % 2 / 2
    joints = _covered(abs((bricks + 0.5) % 1 - 0.5) * module * pitch_px - 0.2)
    gaps = np.maximum(_covered(abs(from_hinge_px) - half_gap_px), 0.6 * joints)
    bevels = _covered(abs(from_hinge_px - 2.5 * half_gap_px) - half_gap_px)  # the rounded edge catches the light
    tones = rng.normal(1, 0.02, (row.max() + 1, int(bricks.max()) + 1))[row, bricks.astype(int)]
    return np.asarray(tones * (1 - belt.relief * gaps) * (1 + 0.25 * belt.relief * bevels), np.float32)


def _holes(belt: Belt, along: Array, across: Array, pitch_px: float, rng: Generator) -> Array:
    """Round holes or round-ended slots, in straight or staggered rows. Places are in pitches."""
    across = across + rng.choice([0, 0.5]) * (np.floor(along) % 2)
    radius = min(belt.hole_share) / 2
    beyond = [
        np.maximum(abs(place % 1 - 0.5) - (share / 2 - radius), 0)
        for place, share in zip((along, across), belt.hole_share, strict=True)
    ]
    return np.asarray(1 - belt.relief * _covered((np.hypot(*beyond) - radius) * pitch_px), np.float32)


def _covered(outside_px: Array) -> Array:
    """The share of each pixel that a shape covers, from how far outside the shape its middle is."""
    return np.asarray(np.clip(0.5 - outside_px, 0, 1))


def _stains(count: int, length_px: int, width_px: int, rng: Generator) -> Array:
    stains = np.ones((width_px, length_px), np.float32)
    for _ in range(count):
        centre = (int(rng.integers(length_px)), int(rng.integers(width_px)))
        radii = [round(width_px * share) for share in rng.uniform(0.01, 0.07, 2)]
        cv2.ellipse(stains, centre, radii, rng.uniform(0, 180), 0, 360, rng.uniform(0.7, 1.2), cv2.FILLED)
    return cv2.GaussianBlur(stains, (0, 0), width_px / 250)
