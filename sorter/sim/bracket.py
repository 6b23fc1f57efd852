"""Draws a bracket that is bolted to the frame, and reaches over the belt's edge just above it."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.scenario import Scenario

FINISHES_BGR = [(185, 182, 178), (38, 36, 36), (30, 190, 235), (150, 80, 30)]  # steel, black, yellow, blue
ABOVE_BELT_MM = 20


class Bracket:
    def __init__(self, scenario: Scenario, belt_rows: slice, rng: Generator) -> None:
        camera, px_per_mm = scenario.camera, scenario.camera.px_per_mm
        width, height = camera.size_px
        x, half_px = rng.uniform(0.15, 0.85) * width, rng.uniform(20, 55) * px_per_mm
        reach_px = scenario.belt.bracket_mm * px_per_mm
        root, tip = [(-half_px, belt_rows.start + reach_px), (height + half_px, belt_rows.stop - reach_px)][
            rng.integers(2)
        ]
        outline = np.array(
            [[x - half_px, root], [x + half_px, root], [x + 0.7 * half_px, tip], [x - 0.7 * half_px, tip]]
        )
        finish_bgr = np.array(FINISHES_BGR[rng.integers(len(FINISHES_BGR))])
        body, mask = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
        body[:] = finish_bgr
        cv2.polylines(body, [_whole(outline)], True, (0.6 * finish_bgr).tolist(), 3)
        for share in (0.5, 0.8):
            bolt_px = _whole(np.array([x, root + share * (tip - root)])).tolist()
            cv2.circle(body, bolt_px, max(1, round(half_px / 4)), (95, 95, 98), cv2.FILLED, cv2.LINE_AA)
        cv2.fillConvexPoly(mask, _whole(outline), 1)
        light = np.full((height, width, 3), 255, np.uint8)
        fallen_px = np.array(camera.shadow_slant) * ABOVE_BELT_MM * px_per_mm
        shade_bgr = 255 * (1 - camera.shadow * np.array(camera.shadow_tint_rgb[::-1]))
        cv2.fillConvexPoly(light, _whole(outline + fallen_px), shade_bgr.tolist())
        light = np.asarray(cv2.blur(light, (3, 3)))
        left, top, columns, rows = cv2.boundingRect(mask | (light.min(axis=2) < 255))
        self._area = slice(top, top + rows), slice(left, left + columns)
        self._body, self._mask, self._light = body[self._area], mask[self._area], light[self._area]

    def draw(self, frame: Array) -> None:
        area = frame[self._area]
        cv2.multiply(area, self._light, area, 1 / 255)
        cv2.copyTo(self._body, self._mask, area)


def _whole(points_px: Array) -> Array:
    return np.asarray(np.rint(points_px), np.int32)
