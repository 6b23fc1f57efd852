"""Compares encoder and picture: notices an encoder that stands still while the belt runs."""

import math

from sorter.belt import limits
from sorter.belt.picture import PictureOdometer
from sorter.records import Frame
from sorter.vision.view import BeltView


class StallMonitor:
    def __init__(self, view: BeltView) -> None:
        self._view_mm, self._odometer = view.length_mm, PictureOdometer(view)
        self._checked_at_s, self._belt_mm = -math.inf, 0.0
        self._speed_mm_s = self._uncounted_mm = 0.0
        self._still_checks = 0

    def has_stalled(self, frame: Frame, belt_mm: float) -> bool:
        elapsed_s, still_mm = frame.time_s - self._checked_at_s, limits.STILL_VIEWS * self._view_mm
        if abs(belt_mm - self._belt_mm) > still_mm:
            self._speed_mm_s = (belt_mm - self._belt_mm) / max(elapsed_s, 1e-3)
            self._checked_at_s, self._belt_mm = frame.time_s, belt_mm
            self._uncounted_mm = self._still_checks = 0
            self._odometer.forget()
            return False
        expected_mm = self._speed_mm_s * min(elapsed_s, 1)
        if 0 <= elapsed_s < limits.CHECK_EVERY_S and expected_mm < limits.CHECK_EVERY_VIEWS * self._view_mm / 2:
            return False
        self._checked_at_s, self._belt_mm = frame.time_s, belt_mm
        self._odometer.add(frame.image_bgr)
        travel_mm = self._odometer.rough_travel_mm(expected_mm) or 0
        if travel_mm > 2 * still_mm:
            was_seen_to_stand = self._still_checks > limits.STANDS_AFTER_CHECKS
            self._uncounted_mm += travel_mm * (limits.PUSHED_WEIGHT if was_seen_to_stand else 1)
        else:
            self._uncounted_mm, self._still_checks = 0.8 * self._uncounted_mm, self._still_checks + 1
        has_stalled = self._uncounted_mm > limits.MOST_UNCOUNTED_VIEWS * self._view_mm
        self._uncounted_mm *= not has_stalled
        return has_stalled
