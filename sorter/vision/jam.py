"""Notices cartons piling up in view: one rides in and stops while the belt runs on, and then another stops behind it.

What stands still without having ridden in is no jam. It is learned as part of the machine.
"""

import math
from itertools import compress
from typing import NamedTuple

from sorter.vision import limits
from sorter.vision.detection import Detection
from sorter.vision.view import BeltView


class Extent(NamedTuple):
    back_mm: float
    front_mm: float
    across_mm: float
    since_mm: float  # the belt's position when it came to be there
    ridden_mm: float


class JamDetector:
    def __init__(self, view: BeltView) -> None:
        self._alarm = False
        self._view_mm, self._cut_mm = view.length_mm, view.length_mm / 2 - view.cell_mm
        self._extents: list[Extent] = []
        self._watched_at_mm = -math.inf
        self._stood = (-math.inf, -math.inf)  # the back of what last stood, and the belt's position then

    def update(self, detections: list[Detection], belt_mm: float) -> None:
        self._alarm |= self._is_piling_up(detections, belt_mm)

    def raise_alarm(self) -> None:
        self._alarm = True

    def take_alarm(self) -> bool:
        alarm, self._alarm = self._alarm, False
        return alarm

    def _is_piling_up(self, detections: list[Detection], belt_mm: float) -> bool:
        view_mm, step_mm = self._view_mm, belt_mm - self._watched_at_mm
        if abs(step_mm) < limits.JOSTLED_VIEWS * view_mm:
            return False
        sure = ((each, each.hull_mm[:, 1].tolist()) for each in detections if not each.is_faint)
        ends_mm = [(each.back_mm, each.front_mm, (min(ys) + max(ys)) / 2) for each, ys in sure]
        if 0 < step_mm < (limits.LONGEST_JAM_STEP_VIEWS + limits.REST_STEP_VIEWS * (not self._extents)) * view_mm:
            self._extents = [self._followed(*ends, belt_mm, step_mm) for ends in ends_mm]
        else:  # what has come while no one looked has most likely ridden in
            self._extents = [Extent(*ends, belt_mm, view_mm) for ends in ends_mm]
        self._watched_at_mm = belt_mm
        standing = [
            each
            for each in self._extents
            if each.ridden_mm > limits.RIDES_IN_VIEWS * view_mm
            and belt_mm - each.since_mm > limits.JAM_STANDS_AFTER_VIEWS * view_mm
        ]
        if not standing:
            return False
        last = min(standing)
        (before_mm, before_at_mm), self._stood = self._stood, (last.back_mm, belt_mm)
        if (
            last.back_mm < (limits.NEAR_ENTRY_VIEWS - 0.5) * view_mm
            and belt_mm - last.since_mm > limits.JAM_BLOCKS_ENTRY_AFTER_VIEWS * view_mm
        ):
            self._extents = []  # there is no room in view for a second
            return True
        return (
            belt_mm - before_at_mm < limits.JAM_REMEMBERED_VIEWS * view_mm
            and last.back_mm < before_mm - limits.FURTHER_BACK_VIEWS * view_mm
        )

    def _followed(self, back_mm: float, front_mm: float, across_mm: float, belt_mm: float, step_mm: float) -> Extent:
        jostled_mm, ridden_mm = limits.JOSTLED_VIEWS * self._view_mm, 0.0
        is_seen = (back_mm > -self._cut_mm, front_mm < self._cut_mm)  # an end that the view cuts off says nothing
        standing, has_ridden = None, False
        for old in self._extents if any(is_seen) else ():
            moves_mm = (back_mm - old.back_mm, front_mm - old.front_mm)
            seen_moves_mm = list(compress(moves_mm, is_seen))
            if abs(across_mm - old.across_mm) < 2 * jostled_mm:
                standing = old if max(map(abs, moves_mm)) < jostled_mm else standing
                has_ridden |= 0.7 * step_mm < min(seen_moves_mm) <= max(seen_moves_mm) < 1.5 * step_mm
            # One that runs into the pile moves less than a step.
            move_mm = min(seen_moves_mm)
            if 0 < move_mm < 1.5 * step_mm + jostled_mm and min(moves_mm) > -jostled_mm:
                ridden_mm = max(ridden_mm, old.ridden_mm + move_mm)
            elif abs(moves_mm[1]) < jostled_mm and moves_mm[0] < 1.5 * step_mm + jostled_mm:  # the pile has grown
                ridden_mm = max(ridden_mm, old.ridden_mm)
        # In a dense train, a follower may ride into just the place that another has left.
        return standing if standing and not has_ridden else Extent(back_mm, front_mm, across_mm, belt_mm, ridden_mm)
