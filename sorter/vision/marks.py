"""Labels and tape that are stuck to the belt, and so come round on every lap.

Whatever is flat and has no name may be one. The distances at which such things repeat vote for the loop's length.
Each is then expected a lap later. Only cells that look the same, at the very same place on the belt, count as belt.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.planes import DARK_LEVELS, SQUARE_3
from sorter.vision.view import BeltView

Window = tuple[slice, slice]
SLACK = limits.MARK_SLACK_CELLS
SLACK_SQUARE = np.ones((2 * SLACK + 1,) * 2, np.uint8)


class Mark(NamedTuple):
    place_mm: float  # the belt's position when its first column is the view's first
    row: int
    look: Array  # for each cell of its box, the logarithm of its colour over the belt's; 0 outside it
    returns: int = 0

    @classmethod
    def cut(cls, look: Array, mask: Array, belt_mm: float, view: BeltView) -> Self:
        left, top, width, height = cv2.boundingRect(mask)
        box = np.s_[top : top + height, left : left + width]
        inside = np.pad(look[box] * mask[box][..., None], ((SLACK, SLACK), (SLACK, SLACK), (0, 0)))
        return cls(belt_mm - (left - SLACK) * view.cell_mm, top - SLACK, inside)

    @property
    def mask(self) -> Array:
        return np.asarray(self.look[..., 1] != 0).view(np.uint8)


class Loop(NamedTuple):
    """All that is known of the loop. Nothing in it changes, so a reference is a snapshot."""

    marks: tuple[Mark, ...] = ()
    lengths_mm: tuple[float, ...] = ()  # the likeliest. A wrong one does no harm: the picture does not bear it out.


def look_of(picture_bgr: Array, belt_bgr: Array) -> Array:
    return np.asarray(np.log((picture_bgr + np.float32(DARK_LEVELS)) / (belt_bgr + DARK_LEVELS)))


def _bold(look: Array) -> Array:
    """1 where it is unlike the belt."""
    return np.asarray(cv2.inRange(look, (-limits.BOLD_LOG,) * 3, (limits.BOLD_LOG,) * 3) == 0).view(np.uint8)


def _showing(mark: Mark, part: Window, seen: Array) -> Array:
    """The cells near it that have its colours. The cells fall on other parts of its print on each lap."""
    least, most = cv2.erode(mark.look, SLACK_SQUARE)[part], cv2.dilate(mark.look, SLACK_SQUARE)[part]
    unshaded = seen + (least - seen).max(axis=2, keepdims=True).clip(0, limits.DEEPEST_SHADOW_LOG)
    fits = cv2.medianBlur(cv2.inRange(unshaded, least - limits.SAME_LOOK_LOG, most + limits.SAME_LOOK_LOG), 3)
    near_bold = cv2.dilate(cv2.medianBlur(_bold(seen) * _bold(unshaded), 3), SQUARE_3)
    return np.asarray((fits > 0) * near_bold * cv2.dilate(mark.mask, SLACK_SQUARE)[part])


def _is_back(mark: Mark, part: Window, seen: Array, own: Array) -> bool:
    off = np.abs(np.subtract(cv2.mean(seen, own), cv2.mean(mark.look[part], own))).max()
    return bool(own.sum() > limits.MARK_SEEN_SHARE * mark.mask.sum() and off < limits.SAME_LOOK_LOG)


def _offset(mark: Mark, seen: Array, own: Array) -> tuple[int, int]:
    """Cells to the right and down from where it was expected. A mark that is partly hidden cannot tell."""
    if seen.shape != mark.look.shape or own.sum() < limits.MARK_PART_SHARE * mark.mask.sum():
        return 0, 0
    inner = np.s_[SLACK:-SLACK, SLACK:-SLACK]
    right, down = cv2.minMaxLoc(cv2.matchTemplate(seen, mark.look[inner], cv2.TM_SQDIFF, mask=mark.mask[inner]))[2]
    return right - SLACK, down - SLACK


def _is_multiple(length: int, other: int) -> bool:
    laps = round(length / other)
    return 1 < laps <= limits.MARK_MISSED_LAPS and abs(length - laps * other) <= SLACK * laps


class BeltMarks:
    def __init__(self, view: BeltView, loop: Loop | None = None) -> None:
        self.loop, self._view = loop or Loop(), view
        self._votes = np.zeros(round(limits.LONGEST_LOOP_VIEWS * view.columns), np.float32)  # by length in cells
        self._votes[[round(mm / view.cell_mm) for mm in self.loop.lengths_mm]] = sum(
            mark.mask.sum() for mark in self.loop.marks
        )
        self._checked_at_mm = -np.inf

    @property
    def has_confirmed(self) -> bool:
        """Has one come round often enough to tell the operator?"""
        return any(mark.returns >= limits.MARK_RETURNS for mark in self.loop.marks)

    def add(self, new: Mark) -> None:
        """For something flat that had no name."""
        self._votes *= limits.LOOP_VOTES_KEPT
        for old in self.loop.marks:
            self._vote(old, new)
        marks = [*self.loop.marks, new]
        if len(marks) > limits.MOST_MARKS:
            marks.pop(min(range(len(marks) // 2), key=lambda index: marks[index].returns))
        self.loop = Loop(tuple(marks), self._likely_lengths_mm())

    def find(self, picture_bgr: Array, belt_bgr: Array, belt_mm: float) -> Array | None:
        """1 in each cell that shows a mark, in light or in shadow. None if none is due."""
        before_mm, self._checked_at_mm = self._checked_at_mm, max(belt_mm, self._checked_at_mm)
        if not (due := sorted(self._due(belt_mm), key=lambda each: (-each[0].returns, -each[0].look.size))):
            return None
        shown, renewed = np.zeros((2, *picture_bgr.shape[:2]), np.uint8)
        for mark, column in due:
            window, part = self._overlap(mark, column)
            seen = look_of(picture_bgr[window], belt_bgr[window])
            shown[window] |= (cells := _showing(mark, part, seen))
            past_middle_mm = (column + (mark.look.shape[1] - self._view.columns) / 2) * self._view.cell_mm
            own = cells * mark.mask[part]
            is_passing = 0 <= past_middle_mm < belt_mm - before_mm + self._view.cell_mm
            is_new_lap = belt_mm - mark.place_mm > self._view.length_mm
            if is_passing and is_new_lap and _is_back(mark, part, seen, own):
                is_copy = (own & renewed[window]).sum() > limits.MARK_PART_SHARE * own.sum()
                renewed[window] |= own
                self._renew(mark, is_copy, belt_mm - column * self._view.cell_mm, _offset(mark, seen, own))
        return np.asarray(shown)

    def _renew(self, mark: Mark, is_copy: bool, place_mm: float, offset: tuple[int, int]) -> None:
        """It has come round. Its new place follows a belt that wanders."""
        if not is_copy:
            right, down = offset
            self.add(Mark(place_mm - right * self._view.cell_mm, mark.row + down, mark.look, mark.returns + 1))
        if mark.returns:  # the first return may have been that of a twin, at a wrong guess of the length
            self.loop = self.loop._replace(marks=tuple(each for each in self.loop.marks if each is not mark))

    def forget_old(self, belt_mm: float) -> None:
        """One that has missed some laps has been cleaned off."""
        marks, lengths_mm = self.loop
        longest_mm = limits.LONGEST_LOOP_VIEWS * self._view.length_mm

        def is_kept(mark: Mark) -> bool:
            kept_mm = (limits.MARK_MISSED_LAPS + 0.5) * min(lengths_mm) if mark.returns and lengths_mm else longest_mm
            return belt_mm - mark.place_mm < min(kept_mm, longest_mm * limits.MARK_MISSED_LAPS)

        if not all(map(is_kept, marks)):
            self.loop = Loop(tuple(filter(is_kept, marks)), lengths_mm)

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

    def _likely_lengths_mm(self) -> tuple[float, ...]:
        votes, shortest = self._votes.copy(), round(limits.SHORTEST_LOOP_VIEWS * self._view.columns)
        best = votes[shortest:].max()
        if best < limits.LEAST_MARK_CELLS or votes[:shortest].max() > limits.EVEN_PITCH_SHARE * best:
            return ()  # what repeats sooner than any loop is a row of identical cartons
        votes[:shortest] = 0
        lengths: list[int] = []
        while len(lengths) < limits.MOST_LOOP_GUESSES and votes[length := int(votes.argmax())] > best / 3:
            lengths.append(length)
            votes[length - self._view.columns // 8 : length + self._view.columns // 8] = 0
        lengths = [each for each in lengths if not any(_is_multiple(each, other) for other in lengths)]
        # Cartons may have hidden every mark on the lap between.
        halves = [length / 2 for length in lengths[:1] if length > 2 * shortest and not self.has_confirmed]
        return tuple(length * self._view.cell_mm for length in (*lengths, *halves))

    def _due(self, belt_mm: float) -> Iterator[tuple[Mark, int]]:
        """Each mark that is expected in view, and its column."""
        for mark in self.loop.marks:
            width_mm, columns = mark.look.shape[1] * self._view.cell_mm, set()
            for length_mm in self.loop.lengths_mm:
                laps, x_mm = divmod(belt_mm + width_mm - mark.place_mm, length_mm)
                if (0 if mark.returns else 1) <= laps <= limits.MARK_MISSED_LAPS:
                    columns.add(round((x_mm - width_mm) / self._view.cell_mm))
            yield from ((mark, each) for each in columns if -mark.look.shape[1] < each < self._view.columns)

    def _overlap(self, mark: Mark, column: int) -> tuple[Window, Window]:
        """The cells of the view that it covers from that column on, and the same cells of the mark."""
        top, bottom = max(mark.row, 0), min(mark.row + mark.look.shape[0], self._view.rows)
        left, right = max(column, 0), min(column + mark.look.shape[1], self._view.columns)
        return np.s_[top:bottom, left:right], np.s_[top - mark.row : bottom - mark.row, left - column : right - column]
