"""One identity for each item. An item keeps its place on the belt, so it is looked for there.

The detector may see one item as two in some look, or two as one. A track outvotes that for as long as it has support.
"""

import math
from collections import Counter, deque
from itertools import count

import cv2
import numpy as np

from sorter.records import Array, Obstacle, Position
from sorter.vision import limits
from sorter.vision.detection import Detection
from sorter.vision.track import Glimpse, Track
from sorter.vision.view import BeltView

Overlaps = dict[tuple[Track, Detection], float]  # in mm², of the expected and the found hull


class Tracker:
    def __init__(self, view: BeltView) -> None:
        self.tracks: list[Track] = []  # in view
        self.passed: dict[Track, Obstacle] = {}  # they still occupy the belt, and a belt that runs back returns them
        self._looks: deque[tuple[float, float]] = deque(
            maxlen=view.columns * round(limits.LONGEST_ITEM_VIEWS)
        )  # belt position and time
        self._view, self._ids, self._is_counted = view, count(1), False
        self._belt_mm = self._time_s = self._step_mm = 0.0

    def update(self, detections: list[Detection], position: Position, time_s: float) -> None:
        # An estimated position is too rough to know a returning item by, or to tell that one has moved.
        belt_mm, self._is_counted = position.belt_mm, position.is_counted
        recent, has_run_back = self.seen(), self._is_counted and belt_mm < self._belt_mm
        self._step_mm, self._belt_mm, self._time_s = abs(belt_mm - self._belt_mm), belt_mm, time_s
        if not self._looks or belt_mm > self._looks[-1][0] + self._view.cell_mm:
            self._looks.append((belt_mm, time_s))
        for track in list(self.passed) if has_run_back else ():
            if track.ends_at(belt_mm)[0] < self._view.length_mm / 2:
                del self.passed[track]
                self.tracks.append(track)
        tracks = list(self.tracks)
        overlaps = self._overlaps(tracks, detections)
        pairs = self._pair(overlaps)
        pieces, merged = self._parts(overlaps, pairs)
        taken = {*pairs.values(), *(piece for each in pieces.values() for piece in each)}
        strays = [each for each in detections if each not in taken]
        pairs |= self._pair_strays([each for each in recent if each not in pairs and each not in merged], strays)
        new = [each for each in strays if each not in pairs.values() and not self._is_remnant(each)]
        group_sizes = Counter(detection.group for detection in detections)
        for track, detection in pairs.items():
            others = [other for other, host in merged.items() if host is track]
            if others and self._stay_apart([track, *others]):
                continue
            own = [detection, *pieces.get(track, ())]
            if len(own) > 1 and not self._stays_whole(track):
                track.contact_votes = max(track.contact_votes, -all(each.is_faint for each in own[1:]))
                new, own = new + own[1:], own[:1]
            self._observe(track, own, group_sizes)
        for detection in new:
            self._observe(self._start(detection, overlaps), [detection], group_sizes)
        for track in tracks:
            if track not in pairs and track not in merged:
                self._miss(track)
        self.tracks = [track for track in self.tracks if track.is_real or track.misses < limits.SURE_HITS]

    def take_reportable(self) -> list[Track]:
        """The tracks that have passed the middle, or have left the view, and have no record yet."""
        half_mm, reportable = self._view.length_mm / 2, []
        for track in list(self.tracks):
            back_mm, front_mm = track.ends_at(self._belt_mm)
            # An estimated position may stand still once the last item is out of sight.
            has_left = back_mm > half_mm or bool(track.misses and not (self._is_counted or track.detection.shows_front))
            if has_left or (front_mm < -half_mm and not (self._is_counted and track.crossed_s is not None)):
                self.tracks.remove(track)  # if it has run back, it will come again
            if has_left and track.is_real:
                track.has_moved |= track.has_vanished  # it was lifted off
                track.early = []
                self.passed[track] = track.obstacle
            if track.is_owed_a_record and (has_left or track.has_passed(self._view)):
                track.spills |= self._is_counted and any(_rides_with(other, track) for other in self.tracks)
                if track.crossed_s is None or track.first_whole is None:
                    places_mm, times_s = zip(*self._looks, strict=True)
                    track.carried_over_s = float(np.interp(sum(track.span) / 2, places_mm, times_s))
                reportable.append(track)
        return reportable

    def forget_oldest(self) -> float:
        """Returns the place up to which the belt's items are no longer known."""
        oldest = [self.passed.pop(track) for track in list(self.passed)[: -limits.REMEMBERED_ITEMS]]
        return max((each.span.tail_mm for each in oldest), default=-math.inf)

    def obstacles(self) -> list[Obstacle]:
        return [*self.passed.values(), *(track.obstacle for track in self.tracks if track.is_real)]

    def seen(self) -> list[Track]:
        """Those that were not missed in the last look."""
        return [track for track in self.tracks if not track.misses]

    def with_group(self, track: Track) -> Detection:
        """For the largest of items that touch, all of them: they may prove to be parts of one face."""
        own = track.detection
        group = [each.detection for each in self.just_seen() if each.detection.group == own.group]
        if len(group) == 1 or not all(each.is_whole and each.area_mm2 <= own.area_mm2 for each in group):
            return own
        return self._joined(group)

    def join_within(self, track: Track, face_mm: Array) -> None:
        """What lies within a face that was named is that one item."""
        parts = [
            each
            for each in self.just_seen()
            if each is not track
            and not each.is_reported
            and cv2.intersectConvexConvex(face_mm, each.detection.hull_mm)[0]
            > limits.PART_SHARE * each.detection.area_mm2
        ]
        if parts:
            self.tracks = [each for each in self.tracks if each not in parts]
            track.first_whole, track.contact_votes = None, -1
            track.observe(
                self._joined([track.detection, *(each.detection for each in parts)]),
                self._belt_mm,
                self._time_s,
                self._view,
            )
            track.vote(
                any(each is not track and each.detection.group == track.detection.group for each in self.just_seen())
            )

    def just_seen(self) -> list[Track]:
        """Those that had a detection of their own in the last look."""
        return [track for track in self.tracks if not (track.misses or track.is_merged)]

    def _joined(self, parts: list[Detection]) -> Detection:
        contours, is_faint = (
            [contour for each in parts for contour in each.contours],
            all(each.is_faint for each in parts),
        )
        return Detection.of(contours, self._view, parts[0].group, is_faint, is_divided=True)

    def _overlaps(self, tracks: list[Track], detections: list[Detection]) -> Overlaps:
        """Largest first."""
        overlaps = {}
        for track in tracks:
            (back_mm, front_mm), hull_mm = track.ends_at(self._belt_mm), track.hull_at(self._belt_mm)
            for detection in detections:
                if back_mm < detection.front_mm and detection.back_mm < front_mm:
                    overlaps[track, detection] = cv2.intersectConvexConvex(hull_mm, detection.hull_mm)[0]
        return dict(sorted(overlaps.items(), key=lambda entry: -entry[1]))

    def _pair(self, overlaps: Overlaps) -> dict[Track, Detection]:
        pairs: dict[Track, Detection] = {}
        for (track, detection), mm2 in overlaps.items():
            is_enough = mm2 > limits.SAME_ITEM_SHARE * min(track.detection.area_mm2, detection.area_mm2)
            if (
                is_enough
                and not track.is_more_than(detection)
                and track not in pairs
                and detection not in pairs.values()
            ):
                pairs[track] = detection
        return pairs

    def _parts(
        self, overlaps: Overlaps, pairs: dict[Track, Detection]
    ) -> tuple[dict[Track, list[Detection]], dict[Track, Track]]:
        """Further detections within each track, and the tracks that lie within another's detection."""
        owners = {detection: track for track, detection in pairs.items()}
        pieces: dict[Track, list[Detection]] = {}
        merged: dict[Track, Track] = {}
        taken = set(owners)
        for (track, detection), mm2 in overlaps.items():
            if track in pairs and detection not in taken and mm2 > limits.PART_SHARE * detection.area_mm2:
                pieces.setdefault(track, []).append(detection)
                taken.add(detection)
            elif track not in pairs and detection in owners and mm2 > limits.PART_SHARE * track.detection.area_mm2:
                merged.setdefault(track, owners[detection])
        return pieces, merged

    def _pair_strays(self, lost: list[Track], strays: list[Detection]) -> dict[Track, Detection]:
        """What has just vanished has most likely turned up close by, or has not ridden on at all."""
        distances_mm = {}
        for track in lost:
            is_leaving = track.ends_at(self._belt_mm)[0] > self._view.length_mm / 2 - self._step_mm / 2
            middle_mm = track.detection.hull_mm.mean(axis=0)
            for stray in (each for each in strays if not track.is_more_than(each)):
                x_mm, y_mm = (stray.hull_mm.mean(axis=0) - middle_mm).tolist()
                if math.hypot(x_mm, y_mm) < 2 * self._view.cell_mm:
                    distances_mm[track, stray] = 0.0
                elif not is_leaving:
                    distances_mm[track, stray] = math.hypot(x_mm - self._belt_mm + track.last.belt_mm, y_mm)
        pairs: dict[Track, Detection] = {}
        for (track, stray), mm in sorted(distances_mm.items(), key=lambda entry: entry[1]):
            if mm < limits.SEARCH_VIEWS * self._view.length_mm and track not in pairs and stray not in pairs.values():
                pairs[track] = stray
        return pairs

    def _is_remnant(self, detection: Detection) -> bool:
        """A tall carton's wall lags behind its top as it leaves the view, and may pass for a new item there."""
        if detection.back_mm < limits.LEAVING_VIEWS * self._view.length_mm:
            return False
        place_mm, slip_mm = self._belt_mm - detection.back_mm, limits.SLIP_VIEWS * self._view.length_mm
        across_mm = detection.hull_mm[:, 1].mean()
        for track in (*self.tracks, *self.passed):
            if track.is_reported and track.span.lead_mm < place_mm < track.span.tail_mm + slip_mm:
                sides_mm = (track.last_whole or track.last).detection.hull_mm[:, 1]
                if sides_mm.min() < across_mm < sides_mm.max():
                    return True
        return False

    def _stay_apart(self, tracks: list[Track]) -> bool:
        """For tracks that share one detection. Those without support go, and the first one takes their place."""
        host, others = tracks[0], tracks[1:]
        for other in others:
            other.support_mm -= self._step_mm
        kept = [other for other in others if other.is_reported or (other.support_mm > 0 and not other.misses)]
        for other in others:
            if other not in kept:
                self.tracks.remove(other)
                host.spills |= other.is_sure and (host.is_reported or host.has_moved or other.has_moved)
                if other.sure_hits or (host.detection.shows_front and not host.is_named_whole):
                    self._crop_anew(host)
                if other.is_real:
                    host.lead, host.tail = (
                        host.lead.outermost(other.lead, self._view),
                        host.tail.outermost(other.tail, self._view),
                    )
                host.divided_votes += other.sure_hits > 0
        for track in [host, *kept] if kept else ():
            track.follow(self._belt_mm, self._time_s)
            track.vote(True)
            track.is_merged = True
        return bool(kept)

    def _stays_whole(self, track: Track) -> bool:
        """For a track in which several items were detected."""
        if track.is_named_whole or (
            track.is_reported and not track.detection.is_whole
        ):  # too little is left to judge by
            return True
        track.support_mm -= self._step_mm
        if track.support_mm < 0:
            track.support_mm = 0
            self._crop_anew(track)
            track.divided_votes = 2  # it may leave before it is seen whole again
        return track.support_mm > 0

    def _crop_anew(self, track: Track) -> None:
        """Its crops were those of more or less than it is now."""
        track.first_whole, track.early = None, []
        if not track.is_reported:
            track.size_mm, track.divided_votes = None, max(0, track.divided_votes)
            track.has_one_face = track.is_named_whole = False
            track.crops_left = len(limits.CROPS_AT_VIEWS)

    def _start(self, detection: Detection, overlaps: Overlaps) -> Track:
        glimpse = Glimpse(self._belt_mm, detection)
        track = Track(next(self._ids), glimpse, glimpse)
        track.has_appeared_late = detection.back_mm - self._step_mm > -limits.ENTERING_VIEWS * self._view.length_mm
        # What has parted from another item has ridden with it, and has crossed the middle if it lies beyond.
        for (parent, part), mm2 in overlaps.items():
            if part is detection and mm2 > limits.PART_SHARE * detection.area_mm2 and parent.has_ridden:
                track.has_ridden, track.first = True, Glimpse(parent.first.belt_mm, detection)
                track.crossed_s = self._time_s if detection.back_mm + detection.front_mm >= 0 else None
        self.tracks.append(track)
        return track

    def _observe(self, track: Track, own: list[Detection], group_sizes: Counter[int]) -> None:
        detection = own[0]
        if len(own) > 1:
            detection = self._joined(own)
        elif track.hits:
            most_mm = limits.MOST_SUPPORT_VIEWS * self._view.length_mm
            track.support_mm = min(track.support_mm + self._step_mm, most_mm)
        track.observe(detection, self._belt_mm, self._time_s, self._view)
        track.has_moved &= self._is_counted
        track.vote(group_sizes[detection.group] > sum(each.group == detection.group for each in own))

    def _miss(self, track: Track) -> None:
        back_mm, front_mm = track.ends_at(self._belt_mm)
        if not track.misses and front_mm > self._view.length_mm / 2 and track.sure_hits and track.is_real:
            track.hits = max(track.hits, limits.SURE_HITS)  # it was seen at every chance, however few there were
        track.misses += 1
        track.has_vanished |= abs(back_mm + front_mm) / 2 < limits.VANISHES_BEFORE_VIEWS * self._view.length_mm


def _rides_with(faint: Track, track: Track) -> bool:
    """Something beside it that is too faint for a record of its own. This record then speaks for both."""
    is_beside = faint.span.lead_mm < track.span.tail_mm and track.span.lead_mm < faint.span.tail_mm
    return is_beside and faint.is_real and faint.hits > 1 and not (faint.is_sure and faint.has_ridden)
