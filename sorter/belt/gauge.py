"""Measures the belt's travel between two looks, for the monitor: from the belt's grain, or else from its items."""

from bisect import bisect
from typing import NamedTuple

import cv2
import numpy as np

from sorter.belt import limits
from sorter.belt.picture import peak
from sorter.records import Array, ItemBox
from sorter.vision.view import BeltView, sample

BANDS, LINES_IN_A_BAND, POINTS = 12, 3, 512  # a band is wide enough to stay on the same grain if the camera sways
SHIFTS = np.arange(-100, 380)  # in points: a fifth of the view back, and 0.7 of it forward
SMALLEST_SHIFT = 3


class Travel(NamedTuple):
    mm: float
    slack_mm: float = 0.0  # it may be this much more or less


class GrainGauge:
    def __init__(self, view: BeltView) -> None:
        along_mm, point_mm = np.linspace(-0.48 * view.length_mm, 0.48 * view.length_mm, POINTS, retstep=True)
        self._point_mm = float(point_mm)
        within_mm = (np.arange(LINES_IN_A_BAND) - LINES_IN_A_BAND // 2) * self._point_mm
        bands_mm = np.linspace(-0.44, 0.44, BANDS) * view.width_mm
        self._along_mm, self._bands_mm = along_mm.tolist(), bands_mm.tolist()
        across_mm = np.add.outer(bands_mm, within_mm).ravel()
        self._points_px = view.to_px(np.dstack(np.meshgrid(along_mm, across_mm)))

    def read(self, frame_bgr: Array, items: list[ItemBox]) -> Array:
        """The spectrum of each band's fine detail, where it shows bare belt. A carton's top runs too fast."""
        bands_bgr = cv2.resize(sample(frame_bgr, self._points_px), (POINTS, BANDS), interpolation=cv2.INTER_AREA)
        belt_bgr = np.sort(bands_bgr[:, ::16].reshape(-1, 3), axis=0)[BANDS * POINTS // 32]
        is_belt = cv2.inRange(cv2.blur(bands_bgr, (9, 1)), 0.65 * belt_bgr - 4, 1.35 * belt_bgr + 4)
        for item in items:
            first, last = (bisect(self._along_mm, mm) for mm in item.along_mm)
            left, right = (bisect(self._bands_mm, mm) for mm in item.across_mm)
            is_belt[left:right, first:last] = 0
        grey = cv2.cvtColor(bands_bgr, cv2.COLOR_BGR2GRAY).astype(np.float32)
        is_bare = cv2.erode(is_belt, np.ones((1, 11), np.uint8)) > 0
        detail = (grey - cv2.blur(grey, (9, 1))) * is_bare
        common = detail.sum(axis=0) / np.maximum(is_bare.sum(axis=0, dtype=np.float32), 1)  # hinges and rollers
        detail = np.clip(detail - common, -6, 6)
        return np.fft.rfft(detail * is_bare, 2 * POINTS)

    def travel_mm(self, before: Array, now: Array) -> float | None:
        """None if the belt stands, or there is not one clear match."""
        products = now * before.conj()
        power = np.abs(products).sum(axis=0)
        # Each frequency counts alike, or holes would match at every pitch.
        both_ways = np.fft.irfft(products.sum(axis=0) / (np.maximum(power, 0.3 * power.mean()) + 1))
        # What stands still in the picture, such as rollers, matches as well backward as forward.
        match = both_ways[SHIFTS] - np.maximum(both_ways[-SHIFTS], 0)
        match[np.abs(SHIFTS) < SMALLEST_SHIFT] = 0
        height, shift = peak(match, SHIFTS, match)
        chance = np.abs(both_ways[SHIFTS])
        is_clear = height > limits.CLEAR_PROMINENCE * 1.25 * chance.mean() and abs(shift) > SMALLEST_SHIFT + 1
        rival = max(match[np.abs(SHIFTS - shift) > 5].max(), limits.STANDING_SHARE * both_ways[0])
        return shift * self._point_mm if is_clear and rival < limits.RIVAL_SHARE * height else None


def item_travel(before: list[ItemBox], now: list[ItemBox], counted_mm: float, view: BeltView) -> Travel | None:
    """By the end that agrees best with the encoder, since an outline can be poor. A top may outrun the belt."""
    advances_mm = [
        new.along_mm[end] - old.along_mm[end]
        for old in before
        for new in now
        for end in (0, 1)
        if old.id == new.id and old.sure_ends[end] and new.sure_ends[end]
    ]
    return _nearest(advances_mm, counted_mm, view) if len(advances_mm) > 1 else None


def item_travel_over_gap(before: list[ItemBox], now: list[ItemBox], counted_mm: float, view: BeltView) -> Travel | None:
    """One end must do. An item that is far from where the encoder puts it has a new track, in the same row."""
    inner_mm, ids = (0.5 - limits.STEP_NOISE_VIEWS) * view.length_mm, {new.id for new in now}
    due = [old for old in before if old.along_mm[0] + counted_mm < limits.STILL_IN_VIEWS * view.length_mm]
    advances_mm = [
        new.along_mm[end] - old.along_mm[end]
        for old in due
        for new in now
        if (new.id == old.id if old.id in ids else _is_in_one_row(old, new))
        for end in (0, 1)
        if old.sure_ends[end] and abs(new.along_mm[end]) < inner_mm and new.along_mm[end] > old.along_mm[end]
    ]
    return _nearest(advances_mm, counted_mm, view) if advances_mm else None


def _is_in_one_row(one: ItemBox, other: ItemBox) -> bool:
    left, inner_left, inner_right, right = sorted(one.across_mm + other.across_mm)
    overlaps = one.across_mm[0] < other.across_mm[1] and other.across_mm[0] < one.across_mm[1]
    return overlaps and inner_right - inner_left > (right - left) / 2


def _nearest(advances_mm: list[float], counted_mm: float, view: BeltView) -> Travel:
    middle = 1 - view.parallax / 2
    advance_mm = min(advances_mm, key=lambda mm: abs(middle * mm - counted_mm))
    return Travel(middle * advance_mm, abs(advance_mm) * view.parallax / 2 + limits.END_SLACK_CELLS * view.cell_mm)
