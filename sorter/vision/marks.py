"""Labels and tape that are stuck to the belt, and so come round on every lap.

Whatever has no name and shows no height may be one, and is expected a lap later. It counts as belt where it then has
the same colours within the same outline.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.detector import Detections
from sorter.vision.loop import LoopGauge, LoopVotes
from sorter.vision.mark import Mark, is_explained, look_of
from sorter.vision.view import BeltView


class Loop(NamedTuple):
    """All that is known of the loop. Nothing in it changes, so a reference is a snapshot."""

    marks: tuple[Mark, ...] = ()
    lengths_mm: tuple[float, ...] = ()  # one if it was measured, or else a few guesses


class BeltMarks:
    def __init__(self, view: BeltView, loop: Loop) -> None:
        self.loop, self._view, self._gauge = loop, view, LoopGauge(view)
        self._votes = LoopVotes(view, loop.lengths_mm, sum(mark.mask.sum() for mark in loop.marks))
        self._checked_at_mm = -np.inf

    @property
    def has_confirmed(self) -> bool:
        """Has one come round often enough to tell the operator?"""
        return any(mark.returns >= limits.MARK_RETURNS for mark in self.loop.marks)

    def add(self, new: Mark) -> None:
        self._votes.add(new, self.loop.marks)
        marks = []
        for old in self.loop.marks:
            if (old.place_mm, old.row) == (new.place_mm, new.row):  # pieces of one mark, now seen whole
                new = new._replace(returns=max(old.returns, new.returns))
            else:
                marks.append(old)
        if len(marks) == limits.MOST_MARKS:
            marks.pop(min(range(len(marks) // 2), key=lambda index: marks[index].returns))
        self._keep([*marks, new])

    def follow(self, difference_bgr: Array, bare: Array, belt_mm: float) -> None:
        """Give it a few pictures for each view of belt."""
        self._gauge.add(difference_bgr, bare, belt_mm)
        if self.loop.marks:
            self._gauge.measure()
            self._keep([mark for mark in self.loop.marks if not self._is_stale(mark, belt_mm)])

    def find(self, picture_bgr: Array, belt_bgr: Array, detections: Detections, belt_mm: float) -> Array:
        """1 in each cell that shows a mark. `detections` took the marks for items."""
        step_mm, self._checked_at_mm = belt_mm - self._checked_at_mm, max(belt_mm, self._checked_at_mm)
        if not (due := list(self._due(belt_mm))):
            return np.zeros_like(detections.covered)
        look, view = look_of(picture_bgr, belt_bgr), self._view
        sightings = [mark.sight(column, look, detections.covered) for mark, column in due]
        shown = np.bitwise_or.reduce([each.shown for each in sightings])
        masks = [each.mask(view) for each in detections.found]
        for (mark, column), sighting in zip(due, sightings, strict=True):
            past_middle_mm = (column + (mark.look.shape[1] - view.columns) / 2) * view.cell_mm
            is_passing = step_mm > 0 and 0 <= past_middle_mm < step_mm + view.cell_mm
            if not is_passing or belt_mm - mark.place_mm < view.length_mm:
                continue
            if sighting.own.any():
                # Seen anew, it follows a belt that wanders, and gains the parts that a carton hid before.
                new = mark._replace(place_mm=belt_mm - column * view.cell_mm)
                for mask in masks:
                    is_all_of_it = (mask & sighting.own).any() and mask.sum() > limits.RENEWED_SHARE * mark.mask.sum()
                    if is_all_of_it and is_explained(mask, shown):
                        new = Mark.cut(look, mask, belt_mm, view)
                    elif is_all_of_it and cv2.mean(shown, mask)[0] > limits.MARK_SEEN_SHARE:
                        self.add(Mark.cut(look, mask, belt_mm, view))  # the rest has yet to come round
                self._renew(mark, new)
            elif sighting.is_bare and self._gauge.length_mm and not mark.returns:
                self._forget(mark)  # it was cargo
        return np.asarray(np.bitwise_or.reduce([shown, *(mask for mask in masks if is_explained(mask, shown))]))

    def _renew(self, old: Mark, new: Mark) -> None:
        self.add(new._replace(returns=old.returns + 1))
        if old.returns or self._gauge.length_mm:  # or else it may be a twin, at a wrong guess of the length
            self._forget(old)

    def _keep(self, marks: list[Mark]) -> None:
        measured_mm = self._gauge.length_mm
        lengths_mm = (measured_mm,) if measured_mm else self._votes.lengths_mm(self.has_confirmed)
        self.loop = Loop(tuple(marks), () if self._votes.shows_cargo(marks) else lengths_mm)

    def _forget(self, mark: Mark) -> None:
        self.loop = self.loop._replace(marks=tuple(each for each in self.loop.marks if each is not mark))

    def _is_stale(self, mark: Mark, belt_mm: float) -> bool:
        """One that has missed some laps has been cleaned off."""
        is_lap_known = self.loop.lengths_mm and (mark.returns or self._gauge.length_mm)
        lap_mm = min(self.loop.lengths_mm) if is_lap_known else limits.LONGEST_LOOP_VIEWS * self._view.length_mm / 2
        return belt_mm - mark.place_mm > (limits.MARK_MISSED_LAPS + 0.5) * lap_mm

    def _due(self, belt_mm: float) -> Iterator[tuple[Mark, int]]:
        """Each mark that is expected in view, and its column."""
        for mark in self.loop.marks:
            width_mm, columns = mark.look.shape[1] * self._view.cell_mm, set()
            for length_mm in self.loop.lengths_mm:
                laps, x_mm = divmod(belt_mm + width_mm - mark.place_mm, length_mm)
                if (0 if mark.returns else 1) <= laps <= limits.MARK_MISSED_LAPS:
                    columns.add(round((x_mm - width_mm) / self._view.cell_mm))
            yield from ((mark, each) for each in columns if -mark.look.shape[1] < each < self._view.columns)
