"""One item, as it has been seen on its way through the view."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from sorter.config.station import NEAR_AXIS
from sorter.records import Array, Identification, ItemBox, Obstacle, Reason, Span, TrackedItem
from sorter.vision import limits
from sorter.vision.crop import Scene
from sorter.vision.detection import Detection
from sorter.vision.view import BeltView


@dataclass(slots=True)
class End:
    """An item's front or back. `outward` is -1 for the front, whose place on the belt has the lower number."""

    outward: int
    place_mm: float = math.nan
    off_axis_mm: float = math.inf  # where it was measured
    rounded_mm: float = 0.0  # that the detector cuts off a corner, beyond the usual margin

    def measure(self, x_mm: float, shows: bool, belt_mm: float, view: BeltView) -> None:
        """Height displaces an end that is away from the middle, so the nearest measurement stands, with a margin."""
        near_mm = NEAR_AXIS * view.length_mm
        place_mm = belt_mm - x_mm + self.outward * (view.parallax * max(0, abs(x_mm) - near_mm) + view.cell_mm / 2)
        if max(abs(x_mm), self.off_axis_mm) <= near_mm or (not shows and abs(x_mm) <= self.off_axis_mm):
            self.widen(place_mm)  # an end that the view cuts off lies at least this far out
        elif abs(x_mm) <= self.off_axis_mm:
            self.place_mm, self.off_axis_mm = place_mm, abs(x_mm)

    def outermost(self, other: End, view: BeltView) -> End:
        """The other one only if it lies further out whatever its height."""
        beyond_mm = (other.place_mm - self.place_mm) * self.outward
        return other if beyond_mm > 2 * view.parallax * max(0, other.off_axis_mm - self.off_axis_mm) else self

    def widen(self, place_mm: float) -> None:
        if not (place_mm - self.place_mm) * self.outward <= 0:  # or it has no place yet
            self.place_mm = place_mm


class Glimpse(NamedTuple):
    belt_mm: float
    detection: Detection


@dataclass(slots=True, eq=False)
class Track:
    id: int
    first: Glimpse
    last: Glimpse
    first_whole: Glimpse | None = None
    last_whole: Glimpse | None = None
    whole_at_mm: list[tuple[float, float, float]] = field(default_factory=list)  # the belt, its back and its front
    seen_s: float = 0.0
    is_merged: bool = False  # in the last look it shared another's detection
    middle_mm: float = math.nan  # in the view, at the last look
    hits: int = 0
    sure_hits: int = 0  # those that were not faint
    misses: int = 0  # in a row
    support_mm: float = 0.0  # the belt travel over which the detector has agreed that this is one item
    lead: End = field(default_factory=lambda: End(-1))
    tail: End = field(default_factory=lambda: End(+1))
    crossed_s: float | None = None
    carried_over_s: float | None = None  # when the belt took it over the middle, if that was not seen whole
    nearest: tuple[float, float] = (math.inf, 0.0)  # to the middle of the view: mm, and when
    size_mm: tuple[float, float] | None = None  # from a crop
    crops_left: int = len(limits.CROPS_AT_VIEWS)
    early: list[tuple[Detection, Scene]] = field(default_factory=list)  # to crop later, if need be
    contact_votes: int = 0  # looks in which it touched something, less those in which it lay alone
    spills: bool = False  # there is more to it than the face that was identified
    seems_several: bool = False  # the same, for a face that got no name: a poor outline can do that
    has_one_face: bool = False  # a known face was found to cover it, be it damaged
    is_named_whole: bool = False  # and was named
    divided_votes: int = 0  # looks in which it seemed to be several items, less the others
    unevenness_log: float = 0.0  # of the light on it, if that may be why it has no name
    has_appeared_late: bool = False  # on belt that had just been seen bare, so one look is not believed
    has_ridden: bool = False
    has_moved: bool = False  # on the belt
    has_vanished: bool = False  # in plain view, and has not been seen since
    is_reported: bool = False

    @property
    def detection(self) -> Detection:
        return self.last.detection

    @property
    def span(self) -> Span:
        return Span(self.lead.place_mm - self.lead.rounded_mm, self.tail.place_mm + self.tail.rounded_mm)

    @property
    def obstacle(self) -> Obstacle:
        return Obstacle(self.span, self.id, self.has_moved or self.has_company)

    @property
    def is_real(self) -> bool:
        """False for what flickered. At a low frame rate an item is seen seldom, but never missed."""
        if self.detection.may_be_a_stain and 2 * self.sure_hits <= self.hits:
            return False
        if not self.sure_hits:
            return self.hits >= limits.FAINT_HITS
        is_believed = not self.has_appeared_late or self.hits > 1
        return self.hits >= limits.SURE_HITS or (self.misses == 0 and is_believed)

    @property
    def is_sure(self) -> bool:
        """Enough to record. Less than that only keeps the gates away."""
        return self.is_real and self.sure_hits > 1 and 2 * self.sure_hits >= self.hits

    @property
    def has_company(self) -> bool:
        return self.spills or (self.seems_several and not self.is_named_whole)

    @property
    def is_touching(self) -> bool:
        return self.has_company or self.contact_votes > 0 or (self.divided_votes > 0 and not self.has_one_face)

    @property
    def time_s(self) -> float:
        """When its middle crossed that of the view, or else when it was nearest to there."""
        return next(each for each in (self.carried_over_s, self.crossed_s, self.nearest[1]) if each is not None)

    @property
    def is_owed_a_record(self) -> bool:
        return self.is_sure and self.has_ridden and not self.is_reported

    def has_passed(self, view: BeltView) -> bool:
        """Has its back crossed the middle, with no crop still to come?"""
        is_cropping = self.crops_left and self.detection.is_whole and not self.is_merged
        # One that touches another is in no hurry, and may yet prove to be a part of it.
        line_mm = limits.LEAVING_VIEWS * view.length_mm if self.is_touching else 0
        back_mm = self.middle_mm - (self.detection.front_mm - self.detection.back_mm) / 2
        return self.crossed_s is not None and back_mm >= line_mm and not (self.misses or is_cropping)

    def report(self) -> TrackedItem:
        """Its identification says only why it must have no name, whatever it is."""
        self.is_reported, self.early, has_crossed = True, [], self.crossed_s is not None
        is_unseen = not has_crossed or self.crops_left == len(limits.CROPS_AT_VIEWS)
        reasons = {Reason.TOUCHING: self.is_touching, Reason.MOVED: self.has_moved, Reason.NO_VIEW: is_unseen}
        reason = next((reason for reason, holds in reasons.items() if holds), None)
        return TrackedItem(self.id, self.span, Identification(None, reason), self.time_s, has_crossed, self.sides_mm())

    def box(self) -> ItemBox:
        found, sides_mm = self.detection, self.detection.hull_mm[:, 1].tolist()
        is_sure = self.is_sure and self.has_ridden and not found.is_faint
        sure_ends = is_sure and found.shows_back, is_sure and found.shows_front
        return ItemBox(self.id, (found.back_mm, found.front_mm), (min(sides_mm), max(sides_mm)), sure_ends)

    def sides_mm(self) -> tuple[float, float]:
        """The long and the short side."""
        short_mm, long_mm = sorted(self.size_mm or cv2.minAreaRect(self.detection.hull_mm)[1])
        if self.first_whole is None:
            return self.tail.place_mm - self.lead.place_mm, float(np.ptp(self.detection.hull_mm[:, 1]))
        return long_mm, short_mm

    @property
    def expected(self) -> Glimpse:
        """What to look for. Of one that has been out of sight, the last look may have shown only a sliver."""
        return (self.misses and self.is_reported and self.last_whole) or self.last

    def ends_at(self, belt_mm: float) -> tuple[float, float]:
        """Where the belt has carried its back and its front."""
        seen_mm, detection = self.expected
        return detection.back_mm + belt_mm - seen_mm, detection.front_mm + belt_mm - seen_mm

    def is_more_than(self, detection: Detection) -> bool:
        """A faint scrap must not take the place, and so the size, of what was seen clearly."""
        is_small = detection.area_mm2 < limits.PART_SHARE * self.detection.area_mm2
        return detection.is_faint and detection.is_whole and is_small and not self.detection.is_faint

    def hull_at(self, belt_mm: float) -> Array:
        seen_mm, detection = self.expected
        return detection.hull_mm + np.array([belt_mm - seen_mm, 0], np.float32)

    def advances_mm(self, since: Glimpse) -> list[float]:
        """How far each end that shows has come through the picture."""
        now, then = self.detection, since.detection
        ends = ((now.shows_back, now.back_mm - then.back_mm), (now.shows_front, now.front_mm - then.front_mm))
        return [advance_mm for shows, advance_mm in ends if shows]

    def observe(self, detection: Detection, belt_mm: float, time_s: float, view: BeltView) -> None:
        self.last, self.is_merged = Glimpse(belt_mm, detection), False
        self.hits, self.sure_hits, self.has_vanished = self.hits + 1, self.sure_hits + (not detection.is_faint), False
        self.follow(belt_mm, time_s)
        self.lead.measure(detection.front_mm, detection.shows_front, belt_mm, view)
        self.tail.measure(detection.back_mm, detection.shows_back, belt_mm, view)
        slip_mm = limits.SLIP_VIEWS * view.length_mm
        self.has_ridden |= min(self.advances_mm(self.first), default=0) > slip_mm
        if detection.is_whole and not detection.is_faint:
            self.divided_votes += 1 if detection.is_divided else -1
            self.first_whole, self.last_whole = self.first_whole or self.last, self.last
            if not self.whole_at_mm or belt_mm > self.whole_at_mm[-1][0] + slip_mm:
                self.whole_at_mm.append((belt_mm, detection.back_mm, detection.front_mm))
            # Its top, being nearer the camera, may seem to run faster than the belt.
            travel_mm, advances_mm = belt_mm - self.first_whole.belt_mm, self.advances_mm(self.first_whole)
            least_mm, most_mm = sorted([travel_mm, travel_mm / (1 - view.parallax)])
            self.has_moved |= max(advances_mm) < least_mm - slip_mm or min(advances_mm) > most_mm + slip_mm
        if self.has_moved:  # it may end up anywhere that it has been
            self.lead.widen(belt_mm - detection.front_mm)
            self.tail.widen(belt_mm - detection.back_mm)

    def follow(self, belt_mm: float, time_s: float) -> None:
        """It is known to be where the belt has carried it."""
        before_mm, self.middle_mm = self.middle_mm, sum(self.ends_at(belt_mm)) / 2
        if self.crossed_s is None and before_mm < 0 <= self.middle_mm:
            self.crossed_s = self.seen_s + (time_s - self.seen_s) * before_mm / (before_mm - self.middle_mm)
        self.nearest = min(self.nearest, (abs(self.middle_mm), time_s))
        self.seen_s, self.misses = time_s, 0

    def vote(self, touches: bool) -> None:
        """Only the last few looks count, since items meet and part. As it leaves, too little shows to judge by."""
        if self.crossed_s is None or self.detection.is_whole or self.first_whole is None:
            self.contact_votes = max(-1, min(2, self.contact_votes + (1 if touches else -1)))

    @property
    def has_height(self) -> bool:
        """A top is nearer the camera than the belt, so both its ends seem to outrun the belt."""
        return min(self._gains()) > 0 and sum(self._gains()) / 2 >= limits.FLAT_SHARE

    @property
    def is_flat(self) -> bool:
        """Neither this nor `has_height` holds if its outline has changed too much to tell."""
        return all(abs(gain) < limits.FLAT_SLACK_SHARE for gain in self._gains()) and not self.has_height

    def _gains(self) -> list[float]:
        """By what share of the belt's travel its back and its front run ahead. One poor outline does not count."""
        steps_mm = np.reshape(self.whole_at_mm, (-1, 1, 3)) - np.reshape(self.whole_at_mm, (-1, 3))
        far_mm = steps_mm[steps_mm[..., 0] > steps_mm[..., 0].max(initial=0) / 2]
        return (np.median(far_mm[:, 1:] / far_mm[:, :1], axis=0) - 1).tolist() if len(far_mm) else [math.nan] * 2

    def has_overstayed(self, view: BeltView) -> bool:
        """Has it stayed in the picture for longer than anything that rides the belt?"""
        travel = (self.last.belt_mm - self.first.belt_mm) / view.length_mm
        if not (self.detection.shows_back or self.detection.shows_front):
            return travel > limits.LONGEST_ITEM_VIEWS
        if self.first_whole is None and self.has_ridden:
            return travel > limits.LONGEST_ITEM_VIEWS + 1
        return travel > (limits.STUCK_AFTER_VIEWS if self.has_ridden else limits.STANDS_AFTER_VIEWS)
