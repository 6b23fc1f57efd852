"""Notices cartons piling up in view: one rides in and stops while the belt runs on, and then another stops behind it.

What stands still without having ridden in is no jam. It may be a patch of sunlight, which is learned as belt.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.segment import Blob
from sorter.vision.view import BeltView

# These are shares of the view's length.
STANDS_AFTER, BLOCKS_ENTRY_AFTER, REMEMBERED_FOR = 0.12, 1.0, 2.0  # of belt travel
RIDES_IN, FURTHER_BACK, NEAR_ENTRY, JOSTLED = 0.12, 0.08, 0.15, 0.025
EDGE_LEVELS, PILE_EDGES = 25, 0.04  # of all cells; a bracket across the belt makes under 0.03
ALIKE = 0.85
LONGEST_STEP = 0.12  # with more belt between looks, evenly spaced cartons can seem to stand still
REST_STEP = 0.19  # from a look at an empty belt until the next frame is wanted


def shows_a_pile(small_pictures: Sequence[Array]) -> bool:
    """For a station that starts in a jam. The belt has run between these, yet they hold the same outlines and print."""
    last = small_pictures[-1]
    edges = cv2.absdiff(last[:, 2:], last[:, :-2]).max(axis=2) > EDGE_LEVELS
    coarse = np.array([cv2.resize(each, (12, 8), interpolation=cv2.INTER_AREA) for each in small_pictures], float)
    along = (coarse - coarse.mean(axis=2, keepdims=True)).reshape(len(coarse), -1)  # coarse, since a pile is jostled
    return bool(edges.mean() > PILE_EDGES and np.corrcoef(along).min() > ALIKE)


class Extent(NamedTuple):
    back_mm: float
    front_mm: float
    across_mm: float
    since_mm: float  # the belt's position when it came to be there
    ridden_mm: float


class PileWatch:
    def __init__(self, view: BeltView) -> None:
        self._view_mm, self._cut_mm = view.length_mm, view.length_mm / 2 - view.cell_mm
        self._extents: list[Extent] = []
        self._watched_at_mm = -math.inf
        self._stood = (-math.inf, -math.inf)  # the back of what last stood, and the belt's position then

    def is_piling_up(self, blobs: list[Blob], belt_mm: float) -> bool:
        view_mm, step_mm = self._view_mm, belt_mm - self._watched_at_mm
        if abs(step_mm) < JOSTLED * view_mm:
            return False
        hulls_mm = (blob.hull_mm.T.tolist() for blob in blobs)
        ends_mm = [(min(xs), max(xs), (min(ys) + max(ys)) / 2) for xs, ys in hulls_mm]
        if 0 < step_mm < (LONGEST_STEP + REST_STEP * (not self._extents)) * view_mm:
            self._extents = [self._followed(*ends, belt_mm, step_mm) for ends in ends_mm]
        else:  # what has come while no one looked has most likely ridden in
            self._extents = [Extent(*ends, belt_mm, view_mm) for ends in ends_mm]
        self._watched_at_mm = belt_mm
        standing = [
            each
            for each in self._extents
            if each.ridden_mm > RIDES_IN * view_mm and belt_mm - each.since_mm > STANDS_AFTER * view_mm
        ]
        if not standing:
            return False
        last = min(standing)
        (before_mm, before_at_mm), self._stood = self._stood, (last.back_mm, belt_mm)
        if last.back_mm < (NEAR_ENTRY - 0.5) * view_mm and belt_mm - last.since_mm > BLOCKS_ENTRY_AFTER * view_mm:
            self._extents = []  # there is no room in view for a second
            return True
        return belt_mm - before_at_mm < REMEMBERED_FOR * view_mm and last.back_mm < before_mm - FURTHER_BACK * view_mm

    def _followed(self, back_mm: float, front_mm: float, across_mm: float, belt_mm: float, step_mm: float) -> Extent:
        jostled_mm, ridden_mm = JOSTLED * self._view_mm, 0.0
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
