"""All that is not an item: the background, what stands in the picture, and marks. It follows what the tracker finds."""

from collections import deque
from typing import NamedTuple

import cv2

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.belt_model import SHADOW_SQUARE, Background, BeltModel
from sorter.vision.detector import Detections, Detector
from sorter.vision.marks import BeltMarks, Loop, Mark, look_of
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
        self._marked: Array | None = None  # in the last look
        self._earlier: deque[Array] = deque(maxlen=2)  # the pictures that the model last adapted to
        self._at_middle: dict[Track, tuple[Glimpse, Array, Array, Array]] = {}  # picture, background and gain too

    @property
    def memory(self) -> BeltMemory:
        return BeltMemory(self.model.background, self.marks.loop)

    def detect(self, sample: Sample, detector: Detector) -> Detections:
        self._marked = None
        if self.marks.loop.lengths_mm:
            self._marked = self.marks.find(sample.cells_bgr, self.model.lit_bgr, sample.belt_mm)
        found, covered, tops = self.model.detect(sample.cells_bgr, detector, self._marked)
        for detection in list(found) if self._marked is not None else ():  # bold print can stand out all the same
            mask = detection.mask(self._view)
            if self._marked is not None and (self._marked[mask > 0] > 0).mean() > limits.MARK_PART_SHARE:
                found.remove(detection)
                covered[cv2.dilate(mask, SHADOW_SQUARE) > 0] = 0
        return Detections(found, covered, tops)

    def learn(self, sample: Sample, covered: Array, seen: list[Track]) -> list[Track]:
        """From the look that was just detected and tracked. Returns the tracks that have become background."""
        cells_bgr, belt_mm, time_s = sample
        model, earlier_bgr = self.model, (self._earlier or [cells_bgr])[0]
        for track in seen:
            if track.nearest[1] == time_s and track.detection.is_whole:
                self._at_middle[track] = track.last, cells_bgr, model.background.picture_bgr, model.gain_bgr
        structures = [track for track in seen if self._is_structure(track, cells_bgr, earlier_bgr)]
        for track in structures:
            model.absorb(cells_bgr, track.detection.mask(self._view))
        if abs(belt_mm - model.background.adapted_at_mm) >= limits.ADAPT_EVERY_VIEWS * self._view.length_mm:
            self._earlier.append(cells_bgr)
            model.adapt(cells_bgr, belt_mm, self._hidden(covered, seen))
            model.learn_shadow()
            self.marks.forget_old(belt_mm)
        return structures

    def find_marks(self, in_view: list[Track], is_counted: bool) -> None:
        """Whatever has left the view flat and with no name may be stuck to the belt. Only counted places can tell."""
        for track in [track for track in self._at_middle if track not in in_view]:
            (belt_mm, detection), picture_bgr, belt_bgr, gain_bgr = self._at_middle.pop(track)
            if is_counted and track.hits >= limits.SURE_HITS and track.is_flat(self._view) and not track.is_named_whole:
                look = look_of(picture_bgr, belt_bgr * gain_bgr)
                self.marks.add(Mark.cut(look, detection.mask(self._view), belt_mm, self._view))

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
