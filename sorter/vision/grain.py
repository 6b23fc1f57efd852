"""Belt travel from the belt's own grain, exact enough to fire gates by.

Cartons are left out, since their tops are nearer the camera and seem to run faster than the belt.
"""

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.view import BeltView, sample

LINES, MOST_POINTS = 24, 1024  # lines along the belt, and points on each
LONGEST_STEP = 0.25  # of the view, from one frame to the next
LEAST_FOLLOWED = 0.02  # of the view
LEAST_PROMINENCE = 7  # of the best match over chance, in standard deviations


class GrainOdometer:
    def __init__(self, view: BeltView, with_cartons: bool = False) -> None:
        """With cartons, it follows their print alone, which the caller must correct for their height."""
        self._with_cartons = with_cartons
        points = min(MOST_POINTS, cv2.getOptimalDFTSize(round(view.length_mm / view.mm_per_px)))
        along_mm, self._step_mm = np.linspace(-0.48 * view.length_mm, 0.48 * view.length_mm, points, retstep=True)
        across_mm = np.linspace(-0.46, 0.46, LINES) * view.width_mm
        self._points_px = view.to_px(np.dstack(np.meshgrid(along_mm, across_mm)))
        self._shifts = np.arange(-points // 16, round(LONGEST_STEP * points))
        self._before: Array | None = None

    def travel_mm(self, frame_bgr: Array) -> float | None:
        """Since the last frame. None if the grain cannot be followed."""
        lines_bgr = sample(frame_bgr, self._points_px)
        belt_bgr = np.median(lines_bgr[:, ::16].reshape(-1, 3), axis=0)
        is_belt = cv2.inRange(cv2.blur(lines_bgr, (9, 1)), 0.75 * belt_bgr - 4, 1.25 * belt_bgr + 4)
        grey = cv2.cvtColor(lines_bgr, cv2.COLOR_BGR2GRAY).astype(np.float32)
        grain = cv2.GaussianBlur(grey, (5, 1), 1) - cv2.blur(grey, (15, 1))
        is_followed = (
            cv2.erode(cv2.bitwise_not(is_belt) if self._with_cartons else is_belt, np.ones((1, 21), np.uint8)) > 0
        )
        # Grain is clipped, so that one glint that stands still cannot outvote the belt.
        grain = (grain if self._with_cartons else np.clip(grain, -4, 4)) * is_followed
        before, self._before = self._before, np.fft.rfft(grain)
        if before is None:
            return None
        match = np.fft.irfft((self._before * before.conj()).sum(axis=0), grain.shape[1])[self._shifts]
        best = 1 + int(match[1:-1].argmax())
        left, peak, right = match[best - 1 : best + 2]
        if peak <= LEAST_PROMINENCE * 1.48 * np.median(np.abs(match)) or is_followed.mean() < LEAST_FOLLOWED:
            return None
        return float((self._shifts[best] + (right - left) / (2 * (2 * peak - left - right) + 1e-9)) * self._step_mm)
