"""All that is not an item: the background, what stands in the picture, and marks. It follows what the tracker finds."""

from collections import deque
from typing import NamedTuple

import cv2

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.belt_model import SHADOW_SQUARE, Background, BeltModel
from sorter.vision.detector import Detections, Detector
from sorter.vision.mark import Mark, beside_cargo, is_explained, look_of
from sorter.vision.marks import BeltMarks, Loop
from sorter.vision.planes import SQUARE_3
from sorter.vision.startup import Sample
from sorter.vision.track import Glimpse, Track
from sorter.vision.view import BeltView


class BeltMemory(NamedTuple):
    """What was known of the empty belt before a frame."""

    background: Background
    loop: Loop


class EmptyBelt:
    def __init__(self, view: BeltView, memory: BeltMemory) -> None:
        self.model, self.marks = BeltModel(memory.background), BeltMarks(view, memory.loop)
        self._view = view
        self._marked: Array | None = None  # in the last look, with all that was detected beside the marks
        self._earlier: deque[Array] = deque(maxlen=2)  # the pictures that the model last adapted to
        self._at_middle: dict[Track, tuple[Glimpse, Array, Array, Array]] = {}  # picture, background and gain too

    @property
    def memory(self) -> BeltMemory:
        return BeltMemory(self.model.background, self.marks.loop)

    def detect(self, sample: Sample, detector: Detector) -> Detections:
        detections, self._marked = self.model.detect(sample.cells_bgr, detector), None
        if not (self.marks.loop.marks and self.marks.loop.lengths_mm):
            return detections
        marked = self.marks.find(sample.cells_bgr, self.model.lit_bgr, detections, sample.belt_mm)
        if not marked.any():
            return detections
        self._marked = marked | detections.covered
        found, covered, tops = self.model.detect(sample.cells_bgr, detector, marked)
        near_marks = cv2.dilate(marked, SQUARE_3)
        for detection in list(found):  # bold print can stand out all the same
            if is_explained(mask := detection.mask(self._view), near_marks):
                found.remove(detection)
                covered[cv2.dilate(mask, SHADOW_SQUARE) > 0] = 0
        return Detections(found, covered, tops)

    def learn(self, sample: Sample, covered: Array, seen: list[Track]) -> list[Track]:
        """From the look that was just detected and tracked. Returns the tracks that have become background."""
        cells_bgr, belt_mm, time_s = sample
        model, earlier_bgr = self.model, (self._earlier or [cells_bgr])[0]
        for track in seen:
            kept_mm2 = self._at_middle[track][0].detection.area_mm2 if track in self._at_middle else 0
            # A faint mark may be detected whole in only one look.
            share = limits.RENEWED_SHARE if track.nearest[1] == time_s else 1 / limits.MARK_PART_SHARE
            if track.detection.is_whole and track.detection.area_mm2 > share * kept_mm2:
                self._at_middle[track] = track.last, cells_bgr, model.background.picture_bgr, model.gain_bgr
        structures = [track for track in seen if self._is_structure(track, cells_bgr, earlier_bgr)]
        for track in structures:
            model.absorb(cells_bgr, track.detection.mask(self._view))
        if abs(belt_mm - model.background.adapted_at_mm) >= limits.ADAPT_EVERY_VIEWS * self._view.length_mm:
            self._earlier.append(cells_bgr)
            self.marks.follow(model.difference_bgr, model.background.bare, belt_mm)
            model.adapt(cells_bgr, belt_mm, self._hidden(covered, seen))
            model.learn_shadow()
        return structures

    def find_marks(self, in_view: list[Track], is_counted: bool) -> None:
        """What has left the view with no name and no height may be stuck to the belt. It takes counted places."""
        for track in [track for track in self._at_middle if track not in in_view]:
            (belt_mm, detection), picture_bgr, belt_bgr, gain_bgr = self._at_middle.pop(track)
            if not (is_counted and track.hits >= limits.SURE_HITS and track.is_real) or (
                track.is_named_whole and not track.is_touching
            ):
                continue
            mask = detection.mask(self._view)
            is_thick = cv2.distanceTransform(mask, cv2.DIST_L2, 3).max() > limits.WIDEST_TAPE_CELLS / 2
            if track.is_named_whole or track.has_height or (is_thick and not track.is_flat):
                mask = beside_cargo(mask)
            if cv2.countNonZero(mask) >= limits.LEAST_MARK_CELLS:
                mark = Mark.cut(look_of(picture_bgr, belt_bgr * gain_bgr), mask, belt_mm, self._view)
                if track.is_sure or mark.is_bold:
                    self.marks.add(mark)

    def _is_structure(self, track: Track, cells_bgr: Array, earlier_bgr: Array) -> bool:
        """A track can also seem to stand because it hops from one scrap of shadow to the next."""
        if not track.has_overstayed(self._view):
            return False
        if track.last.belt_mm - track.first.belt_mm > limits.STUCK_AFTER_VIEWS * self._view.length_mm:
            return True
        change = abs(look_of(cv2.blur(cells_bgr, (5, 5)), cv2.blur(earlier_bgr, (5, 5)).astype("float32"))).max(axis=2)
        return bool((change[track.detection.mask(self._view) > 0] < limits.SAME_LOOK_LOG).mean() > limits.STILL_SHARE)

    def _hidden(self, covered: Array, seen: list[Track]) -> Array:
        """The cells that show something that rides. Sunlight that was taken for an item does not."""
        hidden = covered > 0 if self._marked is None else (covered > 0) | (self._marked > 0)
        for track in seen:
            if track.hits >= limits.SURE_HITS and not track.has_ridden and track.detection.is_whole:
                hidden &= track.detection.mask(self._view) == 0
        return cv2.dilate(hidden.view("uint8"), SHADOW_SQUARE)
