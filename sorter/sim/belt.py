"""Draws the belt's surface: one loop of it, with grain, a seam and stains."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.files import read_picture
from sorter.records import Array
from sorter.sim.scenario import Belt

LOOP_VIEWS = 4  # the loop's length, in views
SEAM_MM = 6


def draw_belt_loop(belt: Belt, view_px: int, px_per_mm: float, rng: Generator) -> Array:
    length_px, width_px = LOOP_VIEWS * view_px, round(belt.width_mm * px_per_mm)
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
    return cv2.multiply(surface, cv2.cvtColor(shade, cv2.COLOR_GRAY2BGR), dtype=cv2.CV_8U)


def _stains(count: int, length_px: int, width_px: int, rng: Generator) -> Array:
    stains = np.ones((width_px, length_px), np.float32)
    for _ in range(count):
        centre = (int(rng.integers(length_px)), int(rng.integers(width_px)))
        radii = [round(width_px * share) for share in rng.uniform(0.01, 0.07, 2)]
        cv2.ellipse(stains, centre, radii, rng.uniform(0, 180), 0, 360, rng.uniform(0.7, 1.2), cv2.FILLED)
    return cv2.GaussianBlur(stains, (0, 0), width_px / 250)
