"""Notices cartons piling up in view while the belt runs on.

One thing that stands still is no jam: it may be a patch of sunlight, which is learned as belt. It is a jam when a
second comes to stand behind it, or when something rides in and never leaves the entry clear again.
"""

import math

from sorter.vision.segment import Blob
from sorter.vision.view import BeltView

# These are shares of the view's length.
STANDS_AFTER, BLOCKS_ENTRY_AFTER, REMEMBERED_FOR = 0.12, 1.3, 2.0  # of belt travel
FURTHER_BACK = 0.08
JUST_IN = 0.15
LONGEST_STEP = 0.1  # with more belt between looks, evenly spaced cartons can seem to stand still


class PileWatch:
    def __init__(self, view: BeltView) -> None:
        self._view_mm, self._cell_mm = view.length_mm, view.cell_mm
        self._backs: list[tuple[float, float]] = []  # where each blob ends upstream, and since which belt position
        self._stood = (-math.inf, -math.inf)  # the last back that stood, and the belt position then
        self._watched_at_mm, self._reach_mm = -math.inf, 0.0
        self._just_in_at_mm: float | None = None  # the belt position when what is in the entry had only just come in

    def is_piling_up(self, blobs: list[Blob], belt_mm: float) -> bool:
        step_mm, self._watched_at_mm = belt_mm - self._watched_at_mm, belt_mm
        if step_mm > LONGEST_STEP * self._view_mm:
            self._backs, self._just_in_at_mm = [], None
            return False
        entry_mm = self._cell_mm - self._view_mm / 2
        ends_mm = [(min(xs), max(xs)) for xs in (blob.hull_mm[:, 0].tolist() for blob in blobs)]
        reach_mm = max((front_mm - entry_mm for back_mm, front_mm in ends_mm if back_mm <= entry_mm), default=0)
        backs_mm = [back_mm for back_mm, _ in ends_mm if back_mm > entry_mm]
        has_grown = self._has_grown(backs_mm, belt_mm)
        if reach_mm == 0 or (self._reach_mm == 0 and reach_mm < JUST_IN * self._view_mm):
            self._just_in_at_mm = belt_mm if reach_mm else None
        self._reach_mm = reach_mm
        is_blocked = (
            self._just_in_at_mm is not None and belt_mm - self._just_in_at_mm > BLOCKS_ENTRY_AFTER * self._view_mm
        )
        if is_blocked and (reach_mm > JUST_IN * self._view_mm or self._stood[1] == belt_mm):
            self._just_in_at_mm = None
            return True
        return has_grown

    def _has_grown(self, backs_mm: list[float], belt_mm: float) -> bool:
        self._backs = [
            next((old for old in self._backs if abs(old[0] - back_mm) < 1.5 * self._cell_mm), (back_mm, belt_mm))
            for back_mm in backs_mm
        ]
        standing = [back_mm for back_mm, since_mm in self._backs if belt_mm - since_mm > STANDS_AFTER * self._view_mm]
        if not standing:
            return False
        (before_mm, before_at_mm), self._stood = self._stood, (min(standing), belt_mm)
        is_recent = belt_mm - before_at_mm < REMEMBERED_FOR * self._view_mm
        return is_recent and min(standing) < before_mm - FURTHER_BACK * self._view_mm
