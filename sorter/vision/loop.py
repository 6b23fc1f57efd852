"""The length of the belt's loop: from the belt's own blotches, or else from the distances between marks."""

import math
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.mark import SLACK, Mark
from sorter.vision.view import BeltView

BLOCK_CELLS = 4
STEP_BLOCKS = 2  # brightness is compared over this distance along the belt, which cancels flicker and wide shadows


class LoopGauge:
    """Nearly every belt has faint blotches, and they repeat once in each lap."""

    def __init__(self, view: BeltView) -> None:
        self.length_mm: float | None = None
        self._view, self._span = view, round(2 * limits.LONGEST_LOOP_VIEWS * view.columns / BLOCK_CELLS)
        self._pictures: deque[tuple[int, Array, Array]] = deque(  # its first block on the belt, greys, bare
            maxlen=round(2 * limits.LONGEST_LOOP_VIEWS / limits.ADAPT_EVERY_VIEWS)
        )
        self._fresh = 0  # of those, since the last measurement

    def add(self, difference_bgr: Array, bare: Array, belt_mm: float) -> None:
        """A picture of the belt against its background."""
        first, lag = divmod(round(belt_mm / self._view.cell_mm), BLOCK_CELLS)
        size = self._view.columns // BLOCK_CELLS - 1, self._view.rows // BLOCK_CELLS
        whole = np.s_[: size[1] * BLOCK_CELLS, lag : lag + size[0] * BLOCK_CELLS]
        grey = cv2.boxFilter(cv2.cvtColor(difference_bgr, cv2.COLOR_BGR2GRAY), cv2.CV_32F, (BLOCK_CELLS, 1))
        greys, bares = (cv2.resize(each[whole], size, interpolation=cv2.INTER_AREA) for each in (grey, bare * 255))
        self._pictures.append((first, greys[:, ::-1], bares[:, ::-1] == 255))
        self._fresh += 1

    def measure(self) -> None:
        """It takes a millisecond for each ten views, so it waits until there is enough that is new."""
        count, view = len(self._pictures), self._view
        if self._fresh > (count / 2 if count == self._pictures.maxlen else limits.REMEASURE_SHARE * count):
            self._fresh, shortest = 0, round(limits.SHORTEST_LOOP_VIEWS * view.columns / BLOCK_CELLS)
            strip = self._strip()
            echoes = (
                _echo(strip.clip(-most, most), shortest, self._span // 2 - 1)
                for most in (limits.FAINT_STEPS, limits.BOLD_STEPS)
            )
            if blocks := next(filter(None, echoes), None):
                self.length_mm = blocks * BLOCK_CELLS * view.cell_mm
            elif count == self._pictures.maxlen:  # it may be another belt by now
                self.length_mm = None

    def _strip(self) -> Array:
        """The steps in brightness along all the belt that went by, in usual steps. Items leave zeros."""
        pictures = [each for each in self._pictures if abs(each[0] - self._pictures[-1][0]) < self._span]
        firsts, greys, bares = (np.array(each) for each in zip(*pictures, strict=True))
        is_bare = bares[..., STEP_BLOCKS:] & bares[..., :-STEP_BLOCKS]
        steps = (greys[..., STEP_BLOCKS:] - greys[..., :-STEP_BLOCKS]) * is_bare
        _, rows, width = steps.shape
        total, count = np.zeros((2, rows, np.ptp(firsts) + width), np.float32)
        for first, step, is_known in zip(firsts - firsts.min(), steps, is_bare, strict=True):
            total[:, first : first + width] += step
            count[:, first : first + width] += is_known
        strip = total / np.maximum(count, 1)
        return np.asarray(strip * np.count_nonzero(count) / (np.abs(strip).sum() + 1))


def _echo(strip: Array, shortest: int, longest: int) -> float | None:
    """The distance in columns at which it repeats, if it clearly does.

    This is the peak of its cepstrum. In a plain correlation, hinges and holes would make a peak at every pitch.
    """
    if (columns := strip.shape[1]) < 1.2 * shortest:
        return None
    size = 2 * cv2.getOptimalDFTSize(columns)
    power = (np.abs(np.fft.rfft(strip, size)) ** 2).sum(axis=0)
    # The ripple is what is left of the spectrum without its slope, and without the spikes of a pattern.
    logs = np.log(power + 1e-3 * power.mean() + 1e-6)
    ripple = (logs - cv2.blur(logs[None], (41, 1))[0]).clip(-1, 1)
    cepstrum = np.fft.irfft(ripple * np.cos(np.linspace(0, math.pi / 2, len(ripple))))[:columns]
    peak = shortest + int(cepstrum[shortest : min(longest, columns - 1)].argmax())
    before, height, after = cepstrum[peak - 1 : peak + 2]
    least = limits.CLEAR_ECHO_SPREADS * 1.48 * np.median(np.abs(cepstrum[shortest // 2 : 2 * peak]))
    if height <= max(least, before, after):
        return None
    distance = float(peak + (before - after) / (2 * (before - 2 * height + after)))
    # It repeats after two laps and three as well, and any of those peaks may be the highest.
    laps = np.arange(1, peak // shortest + 1)
    heights = np.interp(distance / laps, np.arange(columns), cepstrum)
    return distance / int(laps[heights >= min(heights[0], max(least / 2, height / 3))].max())


class LoopVotes:
    """Each two marks that look alike vote for the distance between them."""

    def __init__(self, view: BeltView, lengths_mm: Sequence[float], votes: float) -> None:
        self._view, self._shortest = view, round(limits.SHORTEST_LOOP_VIEWS * view.columns)
        self._votes = np.zeros(round(limits.LONGEST_LOOP_VIEWS * view.columns), np.float32)  # by length in cells
        self._votes[[round(mm / view.cell_mm) for mm in lengths_mm]] = votes

    def add(self, new: Mark, earlier: Sequence[Mark]) -> None:
        self._votes *= limits.LOOP_VOTES_KEPT
        for old in earlier:
            self._vote(old, new)

    def shows_cargo(self, marks: Sequence[Mark]) -> bool:
        """What repeats sooner than any loop, and again, is a row of identical cartons."""
        pitch = int(self._votes[: self._shortest].argmax())
        short, long = self._votes[[pitch, 2 * pitch]].min(), self._votes[self._shortest :].max()
        area = max((mark.mask.sum() for mark in marks), default=0)
        return bool(short > max(limits.EVEN_PITCH_SHARE * long, limits.EVEN_PITCH_REPEATS * area))

    def lengths_mm(self, is_settled: bool) -> tuple[float, ...]:
        """The likeliest. Until that is settled, cartons may have hidden every mark on a lap between."""
        votes, near = self._votes.copy(), self._view.columns // 8
        votes[: self._shortest] = 0
        least, lengths = max(float(votes.max()) / 3, limits.LEAST_MARK_CELLS), list[int]()
        while len(lengths) < limits.MOST_LOOP_GUESSES and votes[length := int(votes.argmax())] > least:
            lengths.append(length)
            votes[length - near : length + near] = 0
        lengths = [each for each in lengths if not any(_is_multiple(each, other) for other in lengths)]
        halves = [length / 2 for length in lengths[:1] if length > 2 * self._shortest and not is_settled]
        return tuple(length * self._view.cell_mm for length in (*lengths, *halves))

    def _vote(self, old: Mark, new: Mark) -> None:
        """For each distance, the cells that the two would share."""
        top, bottom = max(old.row, new.row), min(old.row + len(old.look), new.row + len(new.look))
        old_bgr, new_bgr = (cv2.mean(mark.look, mark.mask)[:3] for mark in (old, new))
        if bottom <= top or np.ptp(np.subtract(old_bgr, new_bgr)) > 2 * limits.SAME_LOOK_LOG:
            return
        before, now = (mark.mask[top - mark.row : bottom - mark.row].astype(np.float32) for mark in (old, new))
        reach = now.shape[1] - 1
        shared = cv2.matchTemplate(np.pad(before, ((0, 0), (reach, reach))), now, cv2.TM_CCORR)[0]
        lengths = round((new.place_mm - old.place_mm) / self._view.cell_mm) + np.arange(len(shared)) - reach
        is_possible = (lengths > reach) & (lengths < len(self._votes))
        self._votes[lengths[is_possible]] += shared[is_possible]


def _is_multiple(length: int, other: int) -> bool:
    laps = round(length / other)
    return 1 < laps <= limits.MARK_MISSED_LAPS and abs(length - laps * other) <= SLACK * laps
