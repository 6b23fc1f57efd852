"""Frames and their belt positions go in. Out come crops to identify, and one tracked item for each that passed."""

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from sorter.config.station import NEAR_AXIS
from sorter.faults import Fault
from sorter.records import Array, Frame, Identification, Obstacle, Position, PositionState, Reason, TrackedItem
from sorter.vision import limits
from sorter.vision.belt_model import SHADOW_SQUARE, Background, BeltModel
from sorter.vision.crop import Crop, Scene
from sorter.vision.detector import Detections, Detector
from sorter.vision.health import CameraCheck, LightMonitor
from sorter.vision.jam import JamDetector
from sorter.vision.marks import BeltMarks, Loop, Mark, look_of
from sorter.vision.occupancy import Occupancy
from sorter.vision.startup import Sample, StartUp
from sorter.vision.track import Glimpse, Track
from sorter.vision.tracker import Tracker
from sorter.vision.view import BeltView


class BeltMemory(NamedTuple):
    """What was known of the empty belt before a frame."""

    background: Background
    loop: Loop


class Outline(NamedTuple):
    item_id: int
    hull_mm: Array
    identification: Identification | None = None  # so far


class FrameResult(NamedTuple):
    """All that was taken from one frame, which is what it takes to decide the same again."""

    frame: Frame
    belt_mm: float
    cells_bgr: Array
    memory: BeltMemory | None
    camera_fault: Fault | None
    crops: list[Crop]
    outlines: list[Outline]


class VisionPipeline:
    def __init__(self, view: BeltView, camera: CameraCheck | None = None, memory: BeltMemory | None = None) -> None:
        """Without a memory, it learns the belt from the first stretch that goes by."""
        self.view, self.camera = view, camera
        self.position = Position(0.0, PositionState.LOST)  # at the last look
        self.camera_fault: Fault | None = None
        self.tracker, self.jam = Tracker(view), JamDetector(view)
        self._detector, self._occupancy, self._light = Detector(view), Occupancy(view), LightMonitor()
        self._start_up = StartUp(view, self._detector)
        self._belt = BeltModel(memory.background) if memory else None
        self._marks = BeltMarks(view, memory.loop if memory else None)
        self._at_middle: dict[Track, tuple[Glimpse, Array, Array, Array]] = {}  # picture, background and gain too
        self._passed: list[TrackedItem] = []
        self._obstacles: list[Obstacle] = []
        self._looked_at_s, self._busy_at_s = -math.inf, 0.0
        self._offered: deque[Frame] = deque(maxlen=2)
        self._offered_at_mm = 0.0
        self._earlier: deque[Array] = deque(maxlen=2)  # the pictures that the belt model last adapted to

    def has_items(self) -> bool:
        """As of the last look. Until the belt is learned, it may."""
        return self._belt is None or bool(self._seen())

    def rest_s(self, speed_mm_s: float) -> float:
        """For how long no frame is needed. Most lines run empty for much of the day."""
        if self._looked_at_s - self._busy_at_s <= limits.REST_AFTER_S:
            return 0
        return min(limits.REST_STEP_VIEWS * self.view.length_mm / max(abs(speed_mm_s), 1), limits.LONGEST_REST_S)

    def warnings(self) -> dict[Fault, str]:
        warnings = {Fault.BELT_MARKED: ""} if self._marks.has_confirmed else {}
        return warnings | ({Fault.UNEVEN_LIGHT: ""} if self._light.is_uneven(self._looked_at_s) else {})

    def obstacles(self) -> list[Obstacle]:
        """It is the same list until something in it changes."""
        self._obstacles = self._obstacles or self._occupancy.obstacles(self.tracker.tracks)
        return self._obstacles

    def forget_places(self) -> None:
        """For when the belt's position was lost: what has left the view may be anywhere."""
        self._occupancy.forget_all()
        self._obstacles = []

    def wants(self, frame: Frame, position: Position) -> bool:
        """Work follows the belt, not the frame rate: a frame is passed over if the next one will do."""
        self._offered.append(frame)
        frame_step_mm, self._offered_at_mm = abs(position.belt_mm - self._offered_at_mm), position.belt_mm
        step_mm = abs(position.belt_mm - self.position.belt_mm) + frame_step_mm
        if not position.is_counted or step_mm > limits.LOOK_EVERY_VIEWS * self.view.length_mm:
            return True
        # An end is measured near the middle, where height does not displace it.
        near_mm, seeming_mm = NEAR_AXIS * self.view.length_mm, step_mm / (1 - self.view.parallax)
        ends_mm = (mm for track in self._seen() for mm in (track.detection.back_mm, track.detection.front_mm))
        is_due = not 0 <= frame.time_s - self._looked_at_s < limits.LOOK_EVERY_S
        return is_due or any(near_mm - seeming_mm < mm < -near_mm for mm in ends_mm)

    def process(self, frame: Frame, position: Position) -> FrameResult:
        """Answer each crop of the result with `take_answer`, and then call `take_passed`."""
        step_mm, self.position = position.belt_mm - self.position.belt_mm, position
        self._looked_at_s, self._obstacles = frame.time_s, []
        cells_bgr, belt_mm = self.view.cells(frame.image_bgr), position.belt_mm
        memory = BeltMemory(self._belt.background, self._marks.loop) if self._belt else None
        self.camera_fault = self._check_camera(frame, cells_bgr)
        crops = []
        if self._belt is None:
            self._learn(Sample(cells_bgr, belt_mm, frame.time_s))
        elif self.camera_fault is not Fault.BLIND:
            detections = self._track(self._belt, Sample(cells_bgr, belt_mm, frame.time_s))
            scene = Scene(
                frame.image_bgr,
                (self._offered or [frame])[0].image_bgr,
                cells_bgr,
                detections.tops,
                self._belt.background,
            )
            due = [track for track in self.tracker.just_seen() if self._is_crop_due(track, step_mm)]
            crops = [self._crop(track, scene) for track in due]
            for track in self.tracker.just_seen():
                if track not in due:
                    track.keep_early(scene, self.view)
            if position.is_counted and not self.camera_fault:
                self.jam.update(detections.found, belt_mm)
        if self._belt is None or self.camera_fault or self.tracker.in_view():
            self._busy_at_s = frame.time_s
        outlines = [Outline(track.id, track.hull_at(belt_mm)) for track in self._seen() if track.sure_hits]
        return FrameResult(frame, belt_mm, cells_bgr, memory, self.camera_fault, crops, outlines)

    def take_answer(self, crop: Crop, face_xy: Array | None, is_named: bool, is_enough: bool) -> None:
        """`face_xy` is where a known face lies in the crop, in shares of its sides. It may be tighter than the crop."""
        track = next((track for track in self.tracker.tracks if track.id == crop.item_id), None)
        if track is None:  # another answer has shown it to be a part of that item
            return
        spill = 0.0
        track.unevenness_log = 0 if is_named else max(track.unevenness_log, crop.unevenness_log)
        if face_xy is not None:
            if is_named:
                self.tracker.join_within(track, crop.to_mm(face_xy))
            spill, xs_mm = crop.spill(face_xy, track.detection), crop.to_mm(face_xy)[:, 0].tolist()
            track.spills |= spill > 1
            track.has_one_face |= is_named and spill <= 1
            # The detector may have missed a part that has the belt's colour.
            places_mm = [[track.last.belt_mm - x_mm * share for x_mm in xs_mm] for share in (1, 1 - self.view.parallax)]
            track.lead.widen(max(map(min, places_mm)))
            track.tail.widen(min(map(max, places_mm)))
        if is_enough and not (crop.number == 0 and spill > limits.CLEAR_SPILL_SHARE):
            track.crops_left = 0

    def take_passed(self) -> list[TrackedItem]:
        """The items that have passed the middle. The identification of each says only why it must have no name."""
        self._settle(self.position.belt_mm)
        passed, self._passed = self._passed, []
        return passed

    def finish(self) -> list[TrackedItem]:
        """The items that are still in view, for when no more frames will come."""
        return [self._report(track) for track in self.tracker.tracks if track.is_sure and not track.is_reported]

    def _seen(self) -> list[Track]:
        return [track for track in self.tracker.tracks if not track.misses]

    def _check_camera(self, frame: Frame, cells_bgr: Array) -> Fault | None:
        fault = None
        if self._belt:
            self._belt.judge_light(cells_bgr)
            fault = self._light.check(cells_bgr, self._belt.light, bool(self._seen()), frame.time_s)
            if self._belt.light > limits.RELEARN_GAIN and not fault:
                self._belt = None
        return fault or (self.camera.check(frame.image_bgr, self.position.belt_mm) if self.camera else None)

    def _learn(self, sample: Sample) -> None:
        samples = self._start_up.add(sample, is_usable=not self.camera_fault)
        if samples and self._start_up.is_jammed(samples):
            self.jam.raise_alarm()
        elif samples:
            self._belt = BeltModel.learned([each.cells_bgr for each in samples], self._detector, sample.belt_mm)
            for each in samples:  # once more, so that their items are recorded
                self._belt.judge_light(each.cells_bgr)
                self._track(self._belt, each)
                self._settle(each.belt_mm)

    def _track(self, belt: BeltModel, sample: Sample) -> Detections:
        cells_bgr, belt_mm, time_s = sample
        marked = self._marks.find(cells_bgr, belt.lit_bgr, belt_mm) if self._marks.loop.lengths_mm else None
        detections = belt.detect(cells_bgr, self._detector, marked)
        self._occupancy.see(belt_mm)
        self.tracker.update(detections.found, belt_mm, time_s)
        if not self.position.is_counted:  # the picture's travel is too rough to judge an item's by
            for track in self._seen():
                track.has_moved = False
        if self.camera_fault:  # a covered or shifted lens is not a new belt
            return detections
        if marked is not None:
            self._marks.renew(marked, 1 - detections.covered, cells_bgr, belt.lit_bgr, belt_mm)
        for track in self._seen():
            if track.nearest[1] == time_s and track.detection.is_whole and self.position.is_counted:
                self._at_middle[track] = track.last, cells_bgr, belt.background.picture_bgr, belt.gain_bgr
            if track.is_structure(self.view) and belt.absorb(
                cells_bgr, (self._earlier or [cells_bgr])[0], track.detection.mask(self.view)
            ):
                self._drop(track)
        if abs(belt_mm - belt.background.adapted_at_mm) >= limits.ADAPT_EVERY_VIEWS * self.view.length_mm:
            self._earlier.append(cells_bgr)
            belt.adapt(cells_bgr, belt_mm, self._hidden(detections, marked))
            self._marks.forget_old(belt_mm)
        return detections

    def _hidden(self, detections: Detections, marked: Array | None) -> Array:
        """The cells that show something that rides. Sunlight that was taken for an item does not."""
        hidden = detections.covered if marked is None else detections.covered | (marked > 0)
        for track in self.tracker.just_seen():
            if track.hits >= limits.SURE_HITS and not track.has_ridden and track.detection.is_whole:
                hidden = hidden > track.detection.mask(self.view)
        return np.asarray(cv2.dilate(hidden.view(np.uint8), SHADOW_SQUARE))

    def _is_crop_due(self, track: Track, step_mm: float) -> bool:
        has_appeared_late = track.crossed_s is None and track.middle_mm >= 0
        if track.is_reported or not track.crops_left or has_appeared_late or not track.sure_hits:
            return False
        due_mm = limits.CROPS_AT_VIEWS[-track.crops_left] * self.view.length_mm
        is_last_chance = track.middle_mm > 0 and track.detection.front_mm + 1.3 * step_mm > self.view.length_mm / 2
        return track.detection.is_whole and (track.middle_mm + step_mm / 2 >= due_mm or is_last_chance)

    def _crop(self, track: Track, scene: Scene) -> Crop:
        number, track.crops_left = len(limits.CROPS_AT_VIEWS) - track.crops_left, track.crops_left - 1
        crop = Crop(track.id, number, self.tracker.with_group(track), scene, self.view, track.early)
        track.size_mm = crop.sides_mm if number == 0 else track.size_mm
        return crop

    def _settle(self, belt_mm: float) -> None:
        """Reports the items that have passed the middle, and forgets those that are long gone."""
        half_mm, gone = self.view.length_mm / 2, []
        for track in list(self.tracker.tracks):
            back_mm, front_mm = track.ends_at(belt_mm)
            has_left = track.is_gone or back_mm > half_mm or front_mm < -half_mm
            if front_mm < -half_mm and track.crossed_s is None:  # it has run back, and will come again
                self._drop(track, is_gone=False)
                continue
            track.has_moved |= has_left and track.has_vanished  # it was lifted off
            is_cropped = not (track.crops_left and track.detection.is_whole and track.detected_s == track.seen_s)
            # One that touches another is in no hurry, and may yet prove to be a part of it.
            is_past = back_mm >= limits.LEAVING_VIEWS * self.view.length_mm * track.is_touching
            has_passed = track.crossed_s is not None and is_past and not track.misses and is_cropped
            if (has_passed or has_left) and track.is_sure and track.has_ridden and not track.is_reported:
                self._passed.append(self._report(track))
            if has_left:
                gone.append(track)
                track.early = []
                track.is_gone |= not self.position.is_counted
                self._suspect(track)
        for track in gone[: -limits.REMEMBERED_ITEMS]:
            self._occupancy.forget_before(track.span.tail_mm)
            self._drop(track)

    def _suspect(self, track: Track) -> None:
        """What has no name may be stuck to the belt."""
        seen = self._at_middle.pop(track, None)
        if seen and track.is_sure and track.is_flat() and not track.has_one_face:
            (belt_mm, detection), picture_bgr, belt_bgr, gain_bgr = seen
            look, mask = look_of(picture_bgr, belt_bgr * gain_bgr), detection.mask(self.view)
            self._marks.add(Mark.cut(look, mask, belt_mm, self.view))

    def _drop(self, track: Track, is_gone: bool = True) -> None:
        if is_gone and track.is_sure and track.has_ridden and not track.is_reported:
            self._passed.append(self._report(track))
        self.tracker.tracks.remove(track)
        self._at_middle.pop(track, None)

    def _report(self, track: Track) -> TrackedItem:
        track.is_reported, track.early, reason = True, [], None
        self._light.note_unnamed(track.unevenness_log, self._looked_at_s)
        if track.is_touching or track.has_moved:
            reason = Reason.TOUCHING if track.is_touching else Reason.MOVED
        elif track.crossed_s is None:
            reason = Reason.NO_VIEW
        has_crossed = track.crossed_s is not None
        return TrackedItem(
            track.id, track.span, Identification(None, reason), track.time_s, has_crossed, track.sides_mm()
        )
