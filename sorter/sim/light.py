"""The light on the scene: one lamp, a patch of sunlight, and the bands that flicker leaves on a rolling shutter."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.scenario import Camera, Light, Scenario

SUN_BGR = np.array([0.6, 0.88, 1.0])  # warmer than the lamp that the camera is balanced for


class Lighting:
    def __init__(self, scenario: Scenario, rng: Generator) -> None:
        self._settings = light = scenario.light
        self._lamp = self._sunlit = _lamp(scenario.camera, rng)
        if light.sun_gain > 1:  # kept in bytes, as a share of the sun's gain
            sun = (light.sun_gain - 1) * _sun_patch(light, scenario.camera)[..., None] * SUN_BGR
            self._sunlit = np.rint(self._lamp * (1 + sun) / light.sun_gain).astype(np.uint8)
        self._bands = _bands(light, scenario.camera) if light.flicker else None

    def shine_on(self, frame: Array, gain: float, time_s: float) -> None:
        light = self._settings
        if self._bands is not None:
            first_row = round(time_s * light.flicker_beat_hz * light.flicker_period_px) % light.flicker_period_px
            cv2.multiply(frame, self._bands[first_row : first_row + len(frame)], frame, 1 / 255)
        if time_s >= light.sun_from_s:
            cv2.multiply(frame, self._sunlit, frame, gain * light.sun_gain / 255)
        else:
            cv2.multiply(frame, self._lamp, frame, gain / 255)


def _lamp(camera: Camera, rng: Generator) -> Array:
    """Brightest a little off the middle."""
    x, y = np.meshgrid(np.linspace(-1, 1, 32) + rng.uniform(-0.3, 0.3), np.linspace(-1, 1, 32) + rng.uniform(-0.3, 0.3))
    light = cv2.resize(1 - camera.uneven_light * (x**2 + y**2) / 2, camera.size_px).clip(0, 1)
    return np.asarray(cv2.cvtColor(np.rint(255 * light).astype(np.uint8), cv2.COLOR_GRAY2BGR))


def _sun_patch(light: Light, camera: Camera) -> Array:
    """A window's shape: 1 within it and 0 outside, with a penumbra between."""
    x_mm, y_mm = np.meshgrid(
        *(
            (np.arange(side_px) - (side_px - 1) / 2) / camera.px_per_mm - at_mm
            for side_px, at_mm in zip(camera.size_px, light.sun_at_mm, strict=True)
        )
    )
    cos, sin = np.cos(np.radians(light.sun_angle_deg)), np.sin(np.radians(light.sun_angle_deg))
    patch = np.ones_like(x_mm)
    for from_middle_mm, side_mm in zip(
        (x_mm * cos + y_mm * sin, y_mm * cos - x_mm * sin), light.sun_size_mm, strict=True
    ):
        patch *= np.clip(0.5 + (side_mm / 2 - abs(from_middle_mm)) / light.sun_penumbra_mm, 0, 1)
    return patch


def _bands(light: Light, camera: Camera) -> Array:
    """One period taller than a frame, so that each frame can start at another row."""
    width, height = camera.size_px
    rows = np.arange(height + light.flicker_period_px)
    gains = 1 - light.flicker * np.sin(np.pi * rows / light.flicker_period_px) ** 2
    levels: Array = np.rint(255 * gains).astype(np.uint8)
    return np.tile(levels[:, None, None], (1, width, 3))
