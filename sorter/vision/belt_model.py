"""What the empty belt looks like in each cell, with all that stands still in the picture, and how bright it is now."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.detector import Detections, Detector
from sorter.vision.planes import DARK_LEVELS, NetworkInput, Planes
from sorter.vision.shadow import Shadow

BLOCK_CELLS = 6  # the light is judged on blocks of this side, in which noise and pattern average out
BLOCK_MIDDLES = np.s_[BLOCK_CELLS // 2 :: BLOCK_CELLS, BLOCK_CELLS // 2 :: BLOCK_CELLS]
SHADOW_SQUARE = np.ones((2 * limits.SHADOW_CELLS + 1,) * 2, np.uint8)
LEARNING_ROUNDS = 2


class Background(NamedTuple):
    """All that was learned. Its arrays are replaced and never changed, so a reference is a snapshot."""

    picture_bgr: Array  # float32, in the light of the last adaptation
    learned_level: float  # its mean when it was first learned
    bare: Array  # 1 in the cells that showed belt at the last look
    adapted_at_mm: float
    shadow: Shadow = Shadow()


class BeltModel:
    background: Background
    _input: NetworkInput
    _blocks_bgr: Array

    def __init__(self, background: Background) -> None:
        self.gain_bgr: Array = np.ones(3, np.float32)  # the light at the last look, over the background's
        self._take(background)
        self._ratios = np.ones_like(self._blocks_bgr)  # of the last look to the background, in each block
        self._last: tuple[Planes, Detections] | None = None
        self._times_lit = np.zeros(self._ratios.shape[:2], int)

    @classmethod
    def of(cls, picture_bgr: Array, belt_mm: float = 0.0) -> Self:
        bare = np.ones(picture_bgr.shape[:2], np.uint8)
        return cls(Background(picture_bgr.astype(np.float32), float(picture_bgr.mean()), bare, belt_mm))

    @classmethod
    def learned(cls, pictures_bgr: Sequence[Array], detector: Detector, belt_mm: float) -> Self:
        """From pictures of different stretches of belt, which may all hold items.

        The first guess has ghosts of items in it. The detector sees through most, and each round leaves out what
        it found.
        """
        downs = (cls.of(pictures_bgr[0]).follow_sway(each) for each in pictures_bgr)
        stack = np.stack([_shifted(each, -down) for each, down in zip(pictures_bgr, downs, strict=True)])
        model = cls._first_guess(stack, detector)
        for _ in range(LEARNING_ROUNDS):
            total, count = np.zeros(stack.shape[1:], np.float32), np.zeros(stack.shape[1:3], np.float32)
            for picture_bgr in stack:
                model.judge_light(picture_bgr)
                model.detect(picture_bgr, detector)
                model.judge_light(picture_bgr)  # again, now that it is known where this picture shows belt
                cv2.accumulate(picture_bgr / model.gain_bgr, total, model.background.bare)
                count += model.background.bare
            model = cls.of(_filled(total, count[..., None], model.background.picture_bgr), belt_mm)
        return model

    @classmethod
    def _first_guess(cls, stack: Array, detector: Detector) -> Self:
        """The median, unless the belt is more often covered than not. Then it is the darker or the paler part."""
        median = cls.of(np.median(stack, axis=0))
        if (unexplained := median._unexplained(stack, detector)) < limits.UNEXPLAINED_SHARE:
            return median
        ranks = np.argsort(stack.sum(axis=3, keepdims=True), axis=0)
        count = max(1, len(stack) // 5)
        rivals = [cls.of(np.take_along_axis(stack, each, 0).mean(axis=0)) for each in (ranks[:count], ranks[-count:])]
        least, rival = min(((each._unexplained(stack, detector), each) for each in rivals), key=lambda pair: pair[0])
        return rival if least < unexplained - limits.UNEXPLAINED_SHARE else median

    def _unexplained(self, stack: Array, detector: Detector) -> float:
        """The share of cells that are neither like this background nor in an item whose end shows."""
        shares = []
        for picture_bgr in stack[:: 1 + len(stack) // limits.FEWEST_SAMPLES]:
            found, covered, _ = detector.detect(self._input.planes(picture_bgr, np.ones(3)))
            difference = cv2.blur(picture_bgr - self.background.picture_bgr, (BLOCK_CELLS,) * 2)
            odd = (np.abs(difference).max(axis=2) > limits.UNEXPLAINED_LEVELS) > covered
            endless = [each for each in found if each.is_faint or not (each.shows_back or each.shows_front)]
            cv2.drawContours(odd.view(np.uint8), [contour for each in endless for contour in each.contours], -1, 1, -1)
            shares.append(odd.mean())
        return float(np.mean(shares))

    @property
    def light(self) -> float:
        """The belt's brightness at the last look, over its brightness when it was learned."""
        return float((self._mean_bgr @ self.gain_bgr / 3 + 1) / (self.background.learned_level + 1))

    @property
    def difference_bgr(self) -> Array:
        """Of the last look from the background, as the detector read it."""
        assert self._last
        return self._last[0].difference_bgr

    @property
    def lit_bgr(self) -> Array:
        """The background in the light of the last look."""
        return np.asarray(cv2.transform(self.background.picture_bgr, np.diag(self.gain_bgr)))

    def follow_sway(self, picture_bgr: Array) -> int:
        """Shifts the background across the belt, to where the lines along it are now. Returns by how many cells."""
        now, usual = (_line_profile(each) for each in (picture_bgr, self.background.picture_bgr))
        reach = min(limits.MOST_SWAY_CELLS, len(now) // 8)
        inner = np.s_[reach : len(now) - reach]
        errors = [np.abs(now - np.roll(usual, down))[inner].mean() for down in range(-reach, reach + 1)]
        if min(errors) >= limits.SWAY_GAIN_SHARE * errors[reach]:
            return 0
        down = int(np.argmin(errors)) - reach
        self._take(self.background._replace(picture_bgr=_shifted(self.background.picture_bgr, down)))
        return down

    def judge_light(self, picture_bgr: Array) -> None:
        ratios = self._ratios = (_blocks(picture_bgr) + np.float32(0.5)) / self._blocks_bgr
        is_bare = self.background.bare[BLOCK_MIDDLES][: len(ratios), : ratios.shape[1]].view(bool)
        on_belt = np.compress(is_bare.ravel(), ratios.reshape(-1, 3), axis=0)
        if len(on_belt) >= limits.LEAST_BARE_SHARE * is_bare.size:  # or else the light is taken to be the same
            self.gain_bgr = np.sort(on_belt.T.copy())[:, len(on_belt) // 2]

    def detect(self, picture_bgr: Array, detector: Detector, marked: Array | None = None) -> Detections:
        """The cells that are `marked` show something that is stuck to the belt."""
        network_input = self._input
        if marked is not None:
            background_bgr = self.background.picture_bgr.copy()
            network_input = NetworkInput(cv2.copyTo(picture_bgr / self.gain_bgr, marked, background_bgr))
        planes = network_input.planes(picture_bgr, self.gain_bgr)
        detections = detector.detect(planes, self.background.shadow)
        self._last = planes, detections
        self.background = self.background._replace(bare=1 - cv2.dilate(detections.covered, SHADOW_SQUARE))
        return detections

    def adapt(self, picture_bgr: Array, belt_mm: float, hidden: Array) -> None:
        """Follows the belt wherever it is not `hidden`: hardly at all in a shadow, and at once in lasting sunlight."""
        is_seen, ratios = _blocks(hidden * np.uint8(255)) == 0, self._ratios[..., 1] / self.gain_bgr[1]
        is_lit = ratios > limits.SUNLIT_RATIO
        shares = np.where(ratios < limits.SHADED_RATIO, limits.ADAPT_SHARE / 4, limits.ADAPT_SHARE)
        shares[is_lit & (self._times_lit >= limits.SUNLIT_TIMES - 1)] = 0.8
        self._times_lit = np.where(is_seen, (self._times_lit + 1) * is_lit, self._times_lit)
        weights = cv2.resize(shares.astype(np.float32), hidden.shape[::-1]) * (hidden == 0)
        blended = cv2.blendLinear(picture_bgr.astype(np.float32), self.lit_bgr, weights, 1 - weights)
        self.gain_bgr = np.ones(3, np.float32)
        self._take(self.background._replace(picture_bgr=blended, adapted_at_mm=belt_mm))

    def learn_shadow(self) -> None:
        """From the last look."""
        if self._last and self._last[1].found:
            shadow = self.background.shadow.learned(self._last[0].difference_bgr, self._last[1].covered)
            self.background = self.background._replace(shadow=shadow)

    def absorb(self, picture_bgr: Array, mask: Array) -> None:
        """Takes what stands in these cells for a part of the machine."""
        around = cv2.dilate(mask, SHADOW_SQUARE)[..., None]
        merged = np.where(around, picture_bgr / self.gain_bgr, self.background.picture_bgr)
        self._take(self.background._replace(picture_bgr=merged))

    def _take(self, background: Background) -> None:
        self.background = background
        self._input = NetworkInput(background.picture_bgr)
        self._blocks_bgr = _blocks(background.picture_bgr) + np.float32(0.5)
        self._mean_bgr = np.array(cv2.mean(background.picture_bgr)[:3])


def _line_profile(picture_bgr: Array) -> Array:
    """The steps in brightness from row to row, along the whole view."""
    logs: Array = np.log(cv2.reduce(picture_bgr, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F)[:, 0, 1] + DARK_LEVELS)
    return np.diff(logs)


def _shifted(picture: Array, down: int) -> Array:
    return np.asarray(picture[(np.arange(len(picture)) - down).clip(0, len(picture) - 1)])


def _blocks(picture: Array) -> Array:
    rows, columns = (side // BLOCK_CELLS for side in picture.shape[:2])
    whole = picture[: rows * BLOCK_CELLS, : columns * BLOCK_CELLS]
    return np.asarray(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))


def _filled(total: Array, count: Array, otherwise: Array) -> Array:
    """The mean of each cell. One that was never bare is like the rest of its row, or else like the whole belt."""
    if not count.any():
        return otherwise
    overall = total.sum(axis=(0, 1)) / count.sum()
    by_row = (total.sum(axis=1, keepdims=True) + overall) / (count.sum(axis=1, keepdims=True) + 1)
    return np.asarray(np.where(count > 0, total / np.maximum(count, 1), by_row))
