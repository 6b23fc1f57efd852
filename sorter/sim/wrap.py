"""Glare on shrink-wrap. A wrinkle flashes where its slope mirrors the lamp, so highlights change as the item rides."""

import math

import cv2
import numpy as np

from sorter.records import Array
from sorter.sim.carton import Carton
from sorter.sim.scenario import Scenario

LEVELS_PER_VIEW = 110  # a slope is kept as the place in the view at which it mirrors the lamp, in bytes
FLASH_LEVELS = 3.5  # the lamp's width


class ShrinkWrap:
    def __init__(self, shape: tuple[int, ...], carton: Carton, scenario: Scenario) -> None:
        """`shape` is that of the picture of the item's top."""
        rng, camera = np.random.default_rng(carton.wrap_seed), scenario.camera
        height, width = shape
        side_px = math.ceil(math.hypot(height, width))
        wrinkles = np.zeros((side_px, side_px), np.float32)
        for along_mm, across_mm, levels in [(160, 22, 20), (45, 9, 7)]:  # the film is pulled along the carton
            cells = [2 + round(side_px / camera.px_per_mm / size_mm) for size_mm in (across_mm, along_mm)]
            slopes = levels * rng.standard_normal(cells, np.float32)
            wrinkles += cv2.resize(slopes, wrinkles.shape, interpolation=cv2.INTER_CUBIC)
        turn: Array = cv2.getRotationMatrix2D((side_px / 2, side_px / 2), -math.degrees(carton.angle_rad), 1)
        turn[:, 2] += np.array([width - side_px, height - side_px]) / 2
        self._levels_per_px = LEVELS_PER_VIEW / camera.size_px[0]
        downstream = (np.arange(width) - width / 2) * self._levels_per_px
        self._mirrors_at = (
            (128 + cv2.warpAffine(wrinkles, turn, (width, height)) - downstream).clip(0, 255).astype(np.uint8)
        )
        self._lamp_px = rng.uniform(-0.3, 0.3) * camera.size_px[0]
        self._brightest = 255 * scenario.feed.glare

    def on(self, top_bgr: Array, from_axis_px: float) -> Array:
        level = 128 + (from_axis_px - self._lamp_px) * self._levels_per_px
        flash = self._brightest * np.exp(-(((np.arange(256) - level) / FLASH_LEVELS) ** 2))
        glare = cv2.LUT(self._mirrors_at, flash.astype(np.uint8))
        return cv2.add(top_bgr, cv2.cvtColor(glare, cv2.COLOR_GRAY2BGR))
