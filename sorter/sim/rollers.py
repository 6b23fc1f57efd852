"""Draws a roller bed. The rollers stand still in the picture, and only their scuffs turn."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.scenario import Scenario

UNSCUFFED = 128  # scuffs are kept in bytes, as a share of this


class RollerBed:
    def __init__(self, scenario: Scenario, rng: Generator) -> None:
        belt, self._px_per_mm = scenario.belt, scenario.camera.px_per_mm
        pitch_px, width_px = belt.pitch_mm * self._px_per_mm, round(belt.width_mm * self._px_per_mm)
        radius_px = pitch_px * rng.uniform(0.33, 0.45)
        places = np.arange(scenario.camera.size_px[0]) / pitch_px + rng.random()
        self._roller = places.astype(int)  # of each column of the picture
        from_axle = (places % 1 - 0.5) * pitch_px / radius_px
        angle_rad = np.arcsin(from_axle.clip(-1, 1))
        self._arc_px, self._round_px = angle_rad * radius_px, max(4, round(2 * np.pi * radius_px))
        on_roller = np.clip(0.5 + (1 - abs(from_axle)) * radius_px, 0, 1)[:, None]
        colour_bgr, rollers = np.array(belt.colour_rgb[::-1]), self._roller[-1] + 1
        shade = (0.55 + 0.45 * np.cos(angle_rad)) * rng.normal(1, 0.03, rollers)[self._roller]
        highlight = rng.uniform(40, 110) * np.exp(-(((angle_rad - rng.uniform(-0.4, 0.4)) / 0.16) ** 2))
        lit_bgr = shade[:, None] * colour_bgr + highlight[:, None]
        row_bgr = on_roller * lit_bgr + (1 - on_roller) * 0.55 * (1 - belt.relief) * colour_bgr
        self._still = np.tile(row_bgr.clip(0, 255).astype(np.uint8), (width_px, 1, 1))
        # Each roller's unrolled skin is a run of rows; a last, even row serves for the gaps.
        skins = [_skin(self._round_px, width_px, belt.texture, rng) for _ in range(rollers)]
        self._skins = np.vstack([*skins, np.full((1, width_px), UNSCUFFED, np.uint8)])
        self._is_gap = on_roller[:, 0] < 0.5

    def draw(self, belt_mm: float) -> Array:
        turned_px = np.rint(self._arc_px - belt_mm * self._px_per_mm).astype(int) % self._round_px
        scuffs = self._skins[np.where(self._is_gap, -1, self._roller * self._round_px + turned_px)]
        scuffs_bgr = cv2.cvtColor(cv2.transpose(scuffs), cv2.COLOR_GRAY2BGR)
        return np.asarray(cv2.multiply(self._still, scuffs_bgr, scale=1 / UNSCUFFED))


def _skin(round_px: int, width_px: int, texture: float, rng: Generator) -> Array:
    skin = np.ones((round_px, width_px), np.float32)
    for cells in ((1, width_px // 3), (round_px // 12, width_px // 5), (round_px // 4, width_px // 30)):
        grain = rng.standard_normal(np.add(cells, 1), np.float32)  # rings, scuffs and scratches
        skin += 0.6 * texture * cv2.resize(grain, (width_px, round_px), interpolation=cv2.INTER_CUBIC)
    return np.asarray((UNSCUFFED * skin).clip(0, 255).astype(np.uint8))
