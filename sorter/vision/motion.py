"""Rough belt travel from whatever moves in the small picture: enough to keep records by, and to check an encoder."""

import cv2
import numpy as np

from sorter.records import Array

CHANGED_LEVELS = 8
LEAST_CHANGED_CELLS = 12
LEAST_MATCH = 0.35


class PictureMotion:
    def __init__(self, columns: int, cell_mm: float) -> None:
        self.saw_motion = False  # rather than assumed it, in the last call
        self._cell_mm = cell_mm
        self._before: tuple[Array, float] | None = None
        self._cells_per_s = 0.0
        self._shifts = np.arange(-columns // 4, columns // 2)
        self._diagonals = (np.arange(columns) - np.arange(columns)[:, None] + columns).ravel()

    def forget(self, speed_mm_s: float) -> None:
        self._before, self._cells_per_s = None, speed_mm_s / self._cell_mm

    def travel_mm(self, contrast: Array, has_items: bool, time_s: float) -> float:
        """Since the last call. With nothing to go by, the belt is taken to keep its speed."""
        signal = contrast[::2]
        before, self._before, self.saw_motion = self._before, (signal, time_s), False
        if before is None or time_s <= before[1]:
            return 0.0
        elapsed_s = time_s - before[1]
        changed = (np.abs(signal - before[0]) > CHANGED_LEVELS).view(np.uint8)
        if cv2.countNonZero(changed) < LEAST_CHANGED_CELLS:
            if has_items:
                return 0.0
        elif (shift := self._best_shift(before[0], signal, changed, self._cells_per_s * elapsed_s)) is not None:
            self._cells_per_s, self.saw_motion = shift / elapsed_s, True
        return self._cells_per_s * elapsed_s * self._cell_mm

    def _best_shift(self, before: Array, now: Array, changed: Array, expected: float) -> float | None:
        # Only what changed takes part, or things that stand still in the picture would vote for a stop.
        moving = cv2.dilate(changed, np.ones((3, 9), np.uint8))
        old, new = (cv2.Sobel(signal, cv2.CV_32F, 1, 0) * moving for signal in (before, now))
        columns = old.shape[1]
        products = np.bincount(self._diagonals, (old.T @ new).ravel())[self._shifts + columns]
        old_sums, new_sums = (np.cumsum(np.append(0, (edges**2).sum(axis=0))) for edges in (old, new))
        forward, back = np.maximum(self._shifts, 0), np.maximum(-self._shifts, 0)
        shared = (old_sums[columns - forward] - old_sums[back]) * (new_sums[columns - back] - new_sums[forward])
        match = products / np.sqrt(shared + 0.02 * old_sums[-1] * new_sums[-1] + 1)
        # Evenly spaced cartons match at several shifts. Belts keep their speed, and seldom run back.
        likely = match * (1 - np.abs(self._shifts - expected) / columns) * np.where(self._shifts < -2, 0.7, 1)
        best = 1 + int(likely[1:-1].argmax())
        left, peak, right = match[best - 1 : best + 2]
        if peak < LEAST_MATCH:
            return None
        between = (right - left) / max(2 * (2 * peak - left - right), 1e-6)
        return float(self._shifts[best] + np.clip(between, -0.5, 0.5))
