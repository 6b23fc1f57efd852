"""Belt travel from the picture. Lines along the belt are read from each frame, and matched with those of the last."""

from functools import cached_property

import cv2
import numpy as np

from sorter.belt import limits
from sorter.records import Array
from sorter.vision.view import BeltView, sample

GRAIN_LINES, MOST_GRAIN_POINTS = 24, 1024


class Lines:
    """One frame. Each reading is made when it is first needed."""

    def __init__(self, frame_bgr: Array, view: BeltView, grain_px: Array) -> None:
        self._frame_bgr, self._view, self._grain_px = frame_bgr, view, grain_px

    @cached_property
    def coarse(self) -> Array:
        """Every other row of cells, with noise and specks taken out."""
        cells_bgr = sample(self._frame_bgr, self._view.cells_px[::2], cv2.INTER_NEAREST)
        return np.asarray(cv2.blur(cv2.medianBlur(cells_bgr, 3), (3, 1)), np.float32)

    @cached_property
    def _fine(self) -> tuple[Array, Array]:
        """The finest detail along each line, and where the line shows the belt's colour."""
        lines_bgr = sample(self._frame_bgr, self._grain_px)
        belt_bgr = np.median(lines_bgr[:, ::16].reshape(-1, 3), axis=0)
        is_belt = cv2.inRange(cv2.blur(lines_bgr, (9, 1)), 0.75 * belt_bgr - 4, 1.25 * belt_bgr + 4)
        grey = cv2.cvtColor(lines_bgr, cv2.COLOR_BGR2GRAY).astype(np.float32)
        return cv2.GaussianBlur(grey, (5, 1), 1) - cv2.blur(grey, (15, 1)), is_belt

    @cached_property
    def grain(self) -> Array:
        """Clipped, so that one glint that stands still cannot outvote the belt."""
        return _within(np.clip(self._fine[0], -4, 4), self._fine[1])

    @cached_property
    def print(self) -> Array:
        return _within(self._fine[0], cv2.bitwise_not(self._fine[1]))


class PictureOdometer:
    """After each `add`, it gives the travel since the frame before, or None where that cannot be followed."""

    def __init__(self, view: BeltView) -> None:
        self._view = view
        points = min(MOST_GRAIN_POINTS, cv2.getOptimalDFTSize(round(view.length_mm / view.mm_per_px)))
        along_mm, self._point_mm = np.linspace(-0.48 * view.length_mm, 0.48 * view.length_mm, points, retstep=True)
        across_mm = np.linspace(-0.46, 0.46, GRAIN_LINES) * view.width_mm
        self._grain_px = view.to_px(np.dstack(np.meshgrid(along_mm, across_mm)))
        self._frames: list[Lines] = []

    def add(self, frame_bgr: Array) -> None:
        self._frames = [*self._frames[-1:], Lines(frame_bgr, self._view, self._grain_px)]

    def forget(self) -> None:
        self._frames = []

    def grain_travel_mm(self) -> float | None:
        """Exact enough to fire gates by. Cartons are left out: their tops seem to run faster than the belt."""
        return self._fine_travel_mm([lines.grain for lines in self._frames])

    def print_travel_mm(self) -> float | None:
        """That of the cartons' tops, for a belt with no grain. The caller corrects it for their height."""
        return self._fine_travel_mm([lines.print for lines in self._frames])

    def rough_travel_mm(self, expected_mm: float) -> float | None:
        """That of whatever moves, and 0 if nothing does."""
        if len(self._frames) < 2:
            return None
        before, now = (lines.coarse for lines in self._frames)
        before = before * (cv2.mean(now)[1] / (cv2.mean(before)[1] + 1e-3))  # the light may have changed
        changed = cv2.bitwise_not(cv2.inRange(cv2.absdiff(now, before), (0,) * 3, (limits.CHANGED_LEVELS,) * 3))
        if cv2.countNonZero(changed) < limits.LEAST_CHANGED_CELLS / 2:
            return 0.0
        # Only what changed takes part, or things that stand still in the picture would vote for a stop.
        moving = cv2.dilate(changed, np.ones((3, 9), np.uint8))[..., None] > 0
        old, new = (np.vstack(cv2.split(cv2.Sobel(each, cv2.CV_32F, 1, 0) * moving)) for each in (before, now))
        columns = self._view.columns
        shifts = np.arange(-columns // 4, columns // 2)
        old_sums, new_sums = (
            np.cumulative_sum((edges**2).sum(axis=0), dtype=float, include_initial=True) for edges in (old, new)
        )
        forward, back = np.maximum(shifts, 0), np.maximum(-shifts, 0)
        shared = (old_sums[columns - forward] - old_sums[back]) * (new_sums[columns - back] - new_sums[forward])
        match = _correlation(old, new, shifts) / np.sqrt(shared + 0.02 * old_sums[-1] * new_sums[-1] + 1)
        # Evenly spaced cartons match at several shifts. Belts keep their speed, and seldom run back.
        off = np.abs(shifts - expected_mm / self._view.cell_mm) / columns
        height, shift = peak(match, shifts, match * (1 - off) * np.where(shifts < -2, 0.7, 1))
        return shift * self._view.cell_mm if height >= limits.LEAST_MATCH else None

    def _fine_travel_mm(self, signals: list[Array]) -> float | None:
        if len(signals) < 2 or np.count_nonzero(signals[1]) < limits.LEAST_GRAIN_SHARE * signals[1].size:
            return None
        points = signals[1].shape[1]
        shifts = np.arange(-points // 16, round(limits.LONGEST_GRAIN_STEP_VIEWS * points))
        match = _correlation(signals[0], signals[1], shifts)
        height, shift = peak(match, shifts, match)
        is_prominent = height > limits.LEAST_PROMINENCE * 1.48 * np.median(np.abs(match))
        return shift * float(self._point_mm) if is_prominent else None


def _within(detail: Array, mask: Array) -> Array:
    return np.asarray(detail * (cv2.erode(mask, np.ones((1, 21), np.uint8)) > 0))


def _correlation(before: Array, now: Array, shifts: Array) -> Array:
    """Summed over the lines, for each shift of `before` to the right."""
    size = cv2.getOptimalDFTSize(now.shape[1] + int(shifts[-1]))
    spectrum = (np.fft.rfft(now, size) * np.fft.rfft(before, size).conj()).sum(axis=0)
    return np.asarray(np.fft.irfft(spectrum, size)[shifts])


def peak(match: Array, shifts: Array, likelihood: Array) -> tuple[float, float]:
    """The match at the likeliest shift, and that shift to a fraction of a step."""
    best = 1 + int(likelihood[1:-1].argmax())
    left, height, right = match[best - 1 : best + 2]
    between = (right - left) / max(2 * (2 * height - left - right), 1e-9)
    return float(height), float(shifts[best] + np.clip(between, -0.5, 0.5))
