"""One identity for each item. An item keeps its place on the belt, so it is looked for there."""

import math
from dataclasses import dataclass, field
from itertools import count

import cv2
import numpy as np

from sorter.config.station import NEAR_AXIS
from sorter.identify.recognise import CropResult
from sorter.records import Array, Span
from sorter.vision.segment import Blob
from sorter.vision.view import BeltView

# These are shares of the view's length.
SLIP = 0.05
SEARCH = 0.15
LEAVING = 0.35
VANISHES_BEFORE = 0.3  # later than this, an item that is lost may simply have left

SAME_ITEM_OVERLAP = 0.3
SURE_HITS = 3


@dataclass(slots=True)
class Edge:
    """The place of an item's front or back. `outward` is -1 for the front, whose number is the lower."""

    outward: int
    place_mm: float = math.nan
    off_axis_mm: float = math.inf
    at_least_mm: float | None = None  # limits from the full frame
    at_most_mm: float | None = None

    def best_mm(self, has_moved: bool) -> float:
        reach_mm = self.place_mm * self.outward
        if self.at_most_mm is not None and not has_moved:
            reach_mm = min(reach_mm, self.at_most_mm * self.outward)
        if self.at_least_mm is not None:
            reach_mm = max(reach_mm, self.at_least_mm * self.outward)
        return reach_mm * self.outward

    def measure(self, x_mm: float, belt_mm: float, view: BeltView) -> None:
        near_mm = NEAR_AXIS * view.length_mm
        place_mm = belt_mm - x_mm + self.outward * view.parallax * max(0, abs(x_mm) - near_mm)
        if max(abs(x_mm), self.off_axis_mm) <= near_mm:
            self.widen(place_mm)
        elif abs(x_mm) <= self.off_axis_mm:
            self.place_mm, self.off_axis_mm = place_mm, abs(x_mm)

    def widen(self, place_mm: float) -> None:
        if (place_mm - self.place_mm) * self.outward > 0:
            self.place_mm = place_mm


@dataclass(slots=True, eq=False)
class Track:
    id: int
    blob: Blob  # as last seen
    seen_at_mm: float
    seen_s: float
    first_seen_at_mm: float
    ground_mm: Array  # the hull in which it is looked for, as of `seen_at_mm`
    back_mm: float = math.nan  # the blob's ends, in view mm
    front_mm: float = math.nan
    hits: int = 0
    misses: int = 0
    lead: Edge = field(default_factory=lambda: Edge(-1))
    tail: Edge = field(default_factory=lambda: Edge(+1))
    first_whole: tuple[float, float, float] | None = None  # belt_mm, back_mm, front_mm
    crossed_s: float | None = None
    nearest: tuple[float, float] = (math.inf, 0.0)  # to the middle of the view: mm, and when
    size_mm: tuple[float, float] | None = None
    vanished: bool = False  # in plain view, and has not been seen since
    opinions: list[CropResult] = field(default_factory=list)
    touching: bool = False
    moved: bool = False
    reported: bool = False

    @property
    def middle_mm(self) -> float:
        return (self.back_mm + self.front_mm) / 2

    @property
    def span(self) -> Span:
        return Span(self.lead.best_mm(self.moved), self.tail.best_mm(self.moved))

    @property
    def is_real(self) -> bool:
        """False for what flickered. At a low frame rate an item is seen seldom, but never missed."""
        return self.hits >= SURE_HITS or self.misses == 0

    def take_outline(self, corners_mm: Array, view: BeltView, is_sure: bool) -> None:
        """The outline of a named carton leaves out its shadow, and takes in print that the blob missed."""
        if is_sure or self.size_mm is None:
            self.size_mm = (math.dist(*corners_mm[:2]), math.dist(*corners_mm[1:3]))
        xs = corners_mm[:, 0].tolist()
        for edge, x_mm in ((self.lead, max(xs)), (self.tail, min(xs))):
            # The top is seen further from the axis than it is, by anything from nothing to the full parallax.
            places_mm = [self.seen_at_mm - x_mm, self.seen_at_mm - x_mm * (1 - view.parallax)]
            inner_mm, outer_mm = sorted(places_mm, reverse=edge.outward < 0)
            edge.at_least_mm = inner_mm
            if is_sure:
                edge.at_most_mm = outer_mm

    def would_skip_axis(self, step_mm: float, view: BeltView) -> bool:
        """Would a step that long take one of its ends past the place where height does not displace it?"""
        near_mm, seeming_mm = NEAR_AXIS * view.length_mm, step_mm / (1 - view.parallax)
        return not self.misses and any(near_mm - seeming_mm < x_mm < -near_mm for x_mm in (self.back_mm, self.front_mm))

    def hull_at(self, belt_mm: float) -> Array:
        return self.ground_mm + np.array([belt_mm - self.seen_at_mm, 0], np.float32)


class Tracker:
    def __init__(self, view: BeltView) -> None:
        self.tracks: list[Track] = []
        self._view = view
        self._ids = count(1)

    def update(self, blobs: list[Blob], belt_mm: float, time_s: float) -> list[Track]:
        """Returns the tracks that were seen."""
        expected = {track: track.hull_at(belt_mm) for track in self.tracks}
        ends_mm = {track: _ends_mm(hull) for track, hull in expected.items()}
        found: dict[Track, Blob] = {}
        strays = []
        for blob in sorted(blobs, key=lambda blob: -blob.area_mm2):
            back_mm, front_mm = _ends_mm(blob.hull_mm)
            overlaps = {
                track: _overlap(hull, blob.hull_mm)
                for track, hull in expected.items()
                if ends_mm[track][0] < front_mm and back_mm < ends_mm[track][1]
            }
            owners = [track for track, overlap in overlaps.items() if overlap > SAME_ITEM_OVERLAP]
            if not owners and back_mm > LEAVING * self._view.length_mm:
                # The last sliver of a carton may be outweighed by a seam that hangs on it.
                owners = [track for track, overlap in overlaps.items() if overlap > 0 and track.reported]
            if not owners:
                strays.append(blob)
                continue
            owner = max(owners, key=lambda track: _claim(track, expected[track], blob))
            if owner not in found:
                found[owner] = blob
            elif owner.opinions or owner.reported or _overlap(found[owner].hull_mm, blob.hull_mm) > 0:
                found[owner] = found[owner].joined(blob)
            else:
                found[self._start(blob, belt_mm, time_s)] = blob
            for other in owners:  # pieces of one item have grown together, or two items have met
                is_gone = other.opinions and other.misses >= SURE_HITS  # it keeps its right to a record
                if other not in found and not (other.reported or owner.reported or is_gone):
                    self._absorb(owner, other)
                    del expected[other]
        for blob in strays:
            lost = [track for track in expected if track not in found and track.misses == 0]
            found[self._nearest(blob, lost, expected) or self._start(blob, belt_mm, time_s)] = blob
        for track in self.tracks:
            if track in found:
                self._observe(track, found[track], belt_mm, time_s)
                continue
            if not track.misses and ends_mm[track][1] > self._view.length_mm / 2:
                track.hits = max(track.hits, SURE_HITS)  # seen at every chance, however few there were
            track.misses += 1
            track.vanished |= sum(ends_mm[track]) / 2 < VANISHES_BEFORE * self._view.length_mm
        self.tracks = [track for track in self.tracks if track.is_real or track.misses < SURE_HITS]
        return list(found)

    def join(self, track: Track, piece: Track) -> None:
        """Makes one item of two that were both seen in the last frame."""
        self._absorb(track, piece)
        self._observe(track, track.blob.joined(piece.blob), track.seen_at_mm, track.seen_s)

    def _start(self, blob: Blob, belt_mm: float, time_s: float) -> Track:
        self.tracks.append(Track(next(self._ids), blob, belt_mm, time_s, belt_mm, blob.hull_mm))
        return self.tracks[-1]

    def _absorb(self, track: Track, other: Track) -> None:
        if other.is_real and other.blob.area_mm2 > 0.1 * track.blob.area_mm2:
            track.opinions.clear()  # they were of a part
            track.touching |= track.moved or other.moved  # one was pushed against the other
            track.first_whole = track.lead.at_most_mm = track.tail.at_most_mm = None
        if track.crossed_s is None:
            track.crossed_s = other.crossed_s
        self.tracks.remove(other)

    def _nearest(self, blob: Blob, lost: list[Track], expected: dict[Track, Array]) -> Track | None:
        """An item that has just vanished close by has most likely jumped here."""
        for track in lost:  # or it has not ridden on at all
            if _overlap(track.blob.hull_mm, blob.hull_mm) > 0.8 and not track.reported:
                return track
        distances = {track: math.dist(expected[track].mean(axis=0), blob.hull_mm.mean(axis=0)) for track in lost}
        in_view = [track for track in lost if expected[track][:, 0].min() < 0.45 * self._view.length_mm]
        nearest = min(in_view, key=distances.__getitem__, default=None)
        return nearest if nearest and distances[nearest] < SEARCH * self._view.length_mm else None

    def _observe(self, track: Track, blob: Blob, belt_mm: float, time_s: float) -> None:
        back_mm, front_mm = _ends_mm(blob.hull_mm)
        middle_before_mm, before_s = track.middle_mm, track.seen_s
        track.back_mm, track.front_mm = back_mm - self._view.cell_mm, front_mm + self._view.cell_mm
        # A reported carton keeps its ground: no piece of it becomes a new item, and it swallows no follower.
        track.ground_mm = track.hull_at(belt_mm) if track.reported else blob.hull_mm
        track.blob, track.seen_at_mm, track.seen_s = blob, belt_mm, time_s
        track.hits, track.misses, track.vanished = track.hits + 1, 0, False
        track.nearest = min(track.nearest, (abs(track.middle_mm), time_s))
        if track.crossed_s is None and middle_before_mm < 0 <= track.middle_mm:
            share = -middle_before_mm / (track.middle_mm - middle_before_mm)
            track.crossed_s = before_s + share * (time_s - before_s)
        track.lead.measure(track.front_mm, belt_mm, self._view)
        track.tail.measure(track.back_mm, belt_mm, self._view)
        if blob.is_whole:
            track.first_whole = track.first_whole or (belt_mm, track.back_mm, track.front_mm)
            track.moved = track.moved or self._has_slipped(track, *track.first_whole)
        if track.moved:  # it may end up anywhere that it has been
            track.lead.widen(belt_mm - track.front_mm)
            track.tail.widen(belt_mm - track.back_mm)

    def _has_slipped(self, track: Track, belt_mm: float, back_mm: float, front_mm: float) -> bool:
        """Has it gone further or less far than the belt? Its top, being nearer the camera, may seem to."""
        travel_mm = track.seen_at_mm - belt_mm
        least_mm, most_mm = sorted([travel_mm, travel_mm / (1 - self._view.parallax)])
        slip_mm = SLIP * self._view.length_mm
        ends_mm = (track.back_mm - back_mm, track.front_mm - front_mm)
        return max(ends_mm) < least_mm - slip_mm or min(ends_mm) > most_mm + slip_mm


def _ends_mm(hull_mm: Array) -> tuple[float, float]:
    xs = hull_mm[:, 0].tolist()
    return min(xs), max(xs)


def _claim(track: Track, ground_mm: Array, blob: Blob) -> tuple[int, float]:
    """Orders the tracks that a blob overlaps. A reported one comes first if the blob is no more than itself."""
    if not track.reported:
        return 1, track.blob.area_mm2
    own_mm2 = cv2.intersectConvexConvex(ground_mm, blob.hull_mm)[0]
    return 2 if own_mm2 > 0.7 * cv2.contourArea(blob.hull_mm) else 0, own_mm2


def _overlap(hull_a: Array, hull_b: Array) -> float:
    """The shared area, as a share of the smaller one's."""
    shared = cv2.intersectConvexConvex(hull_a, hull_b)[0]
    return shared / max(min(cv2.contourArea(hull_a), cv2.contourArea(hull_b)), 1e-6) if shared > 0 else 0.0
