"""Frames and their belt positions go in. Out come crops to identify, and one tracked item for each that passed."""

import math
from typing import NamedTuple

from sorter.faults import Fault
from sorter.records import Array, Frame, Identification, ItemBox, Obstacle, Position, PositionState, TrackedItem
from sorter.vision.belt_model import BeltModel
from sorter.vision.crop import Crop, Scene
from sorter.vision.cropping import Cropper
from sorter.vision.detector import Detections, Detector
from sorter.vision.empty_belt import BeltMemory, EmptyBelt
from sorter.vision.health import CameraCheck, LightMonitor
from sorter.vision.jam import JamDetector
from sorter.vision.marks import Loop
from sorter.vision.occupancy import Occupancy
from sorter.vision.sampling import FrameSampler
from sorter.vision.startup import Sample, StartUp
from sorter.vision.track import Track
from sorter.vision.tracker import Tracker
from sorter.vision.view import BeltView


class Outline(NamedTuple):
    item_id: int
    hull_mm: Array
    is_touching: bool
    identification: Identification | None = None  # so far


class FrameResult(NamedTuple):
    """What was taken from one frame, for the black box and the page."""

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
        self.view, self._camera = view, camera
        self.position = Position(0.0, PositionState.LOST)  # at the last look
        self.camera_fault: Fault | None = None
        self.sampler, self.tracker, self.jam = FrameSampler(view), Tracker(view), JamDetector(view)
        self.cropper = Cropper(view, self.tracker)
        self._detector, self._occupancy, self._light = Detector(view), Occupancy(view), LightMonitor()
        self._start_up = StartUp(view, self._detector)
        self._belt = EmptyBelt(view, memory) if memory else None
        self._after_gap: StartUp | None = None
        self._watched_mm = math.inf if memory else -math.inf  # the belt's position at the last look for jams
        self._passed: list[TrackedItem] = []
        self._obstacles: list[Obstacle] = []

    def has_items(self) -> bool:
        """As of the last look. Until the belt is learned, it may."""
        return self._belt is None or bool(self.tracker.seen())

    def item_boxes(self) -> list[ItemBox]:
        return [track.box() for track in self.tracker.just_seen()]

    def warnings(self) -> dict[Fault, str]:
        present = {
            Fault.BELT_MARKED: self._belt and self._belt.marks.has_confirmed,
            Fault.UNEVEN_LIGHT: self._light.is_uneven,
            Fault.NO_LANDMARKS: self._camera and self._camera.is_blind_to_knocks,
        }
        return {fault: "" for fault, is_present in present.items() if is_present}

    def obstacles(self) -> list[Obstacle]:
        """It is the same list until something in it changes."""
        self._obstacles = self._obstacles or self._occupancy.around(self.tracker.obstacles())
        return self._obstacles

    def forget_places(self) -> None:
        """For when the belt's position was lost: what has left the view may be anywhere."""
        self._occupancy.forget_all()
        self._obstacles = []

    def wants(self, frame: Frame, position: Position) -> bool:
        return self.sampler.wants(frame, position, self.tracker.seen())

    def process(self, frame: Frame, position: Position) -> FrameResult:
        """Give the cropper an answer for each crop of the result, and then call `take_passed`."""
        step_mm, self.position, self._obstacles = position.belt_mm - self.position.belt_mm, position, []
        sample = Sample(self.view.cells(frame.image_bgr), position.belt_mm, frame.time_s)
        memory = self._belt.memory if self._belt else None
        self.camera_fault, crops = self._check_camera(frame, sample), []
        if self._belt is None:
            self._learn(sample)
        elif self.camera_fault is not Fault.BLIND:
            found, _, tops = self._track(self._belt, sample)
            previous_bgr = (self.sampler.previous or frame).image_bgr
            model = self._belt.model
            scene = Scene(frame.image_bgr, previous_bgr, sample.cells_bgr, model.difference_bgr, tops, model.background)
            crops = self.cropper.crops(scene, step_mm)
            if position.is_counted and not self.camera_fault:
                self.jam.update(found, position.belt_mm)
                self._look_for_pile(sample)
        is_empty = self._belt is not None and not (self.camera_fault or self.tracker.tracks)
        self.sampler.note_look(frame.time_s, position.belt_mm, is_empty)
        outlines = [
            Outline(each.id, each.hull_at(position.belt_mm), each.is_touching)
            for each in self.tracker.seen()
            if each.sure_hits
        ]
        return FrameResult(frame, position.belt_mm, sample.cells_bgr, memory, self.camera_fault, crops, outlines)

    def take_passed(self) -> list[TrackedItem]:
        """The items that have passed the middle. Each is given once."""
        self._settle()
        passed, self._passed = self._passed, []
        return passed

    def finish(self) -> list[TrackedItem]:
        """The items that are still in view, for when no more frames will come."""
        return [track.report() for track in self.tracker.tracks if track.is_owed_a_record]

    def _check_camera(self, frame: Frame, sample: Sample) -> Fault | None:
        if self._belt:
            if not self.position.is_counted:  # as in a video; a station's camera is fixed
                self._belt.model.follow_sway(sample.cells_bgr)
            self._belt.model.judge_light(sample.cells_bgr)
        light, has_items = self._belt.model.light if self._belt else 1, bool(self.tracker.seen())
        fault = self._light.check(sample.cells_bgr, light, has_items, frame.time_s)
        return fault or (self._camera.check(frame.image_bgr, sample.belt_mm) if self._camera else None)

    def _learn(self, sample: Sample) -> None:
        samples = self._start_up.add(sample, is_usable=not self.camera_fault)
        if samples and self._start_up.is_jammed(samples):
            self.jam.raise_alarm()
        elif samples:
            model = BeltModel.learned([each.cells_bgr for each in samples], self._detector, sample.belt_mm)
            self._belt = EmptyBelt(self.view, BeltMemory(model.background, Loop()))
            for each in samples:  # once more, so that their items are recorded
                self._belt.model.judge_light(each.cells_bgr)
                self._track(self._belt, each)
                self._settle()

    def _look_for_pile(self, sample: Sample) -> None:
        """One that grew while the camera was away, or the belt was being learned, was not seen to ride in."""
        if sample.belt_mm - self._watched_mm > self.view.length_mm:
            self._after_gap = StartUp(self.view, self._detector)
        self._watched_mm = sample.belt_mm
        if self._after_gap and (samples := self._after_gap.add(sample, is_usable=True)):
            if self._after_gap.is_jammed(samples):
                self.jam.raise_alarm()
            self._after_gap = None

    def _track(self, belt: EmptyBelt, sample: Sample) -> Detections:
        detections = belt.detect(sample, self._detector)
        self.tracker.update(detections.found, self.position._replace(belt_mm=sample.belt_mm), sample.time_s)
        self._occupancy.see(sample.belt_mm)  # last, so that an error above leaves this belt unseen
        if not self.camera_fault:  # a covered or shifted lens is not a new belt
            for structure in belt.learn(sample, detections.covered, self.tracker.just_seen()):
                self._report([structure] if structure.is_owed_a_record else [])
                self.tracker.tracks.remove(structure)
        return detections

    def _settle(self) -> None:
        self._report(self.tracker.take_reportable())
        self._occupancy.forget_before(self.tracker.forget_oldest())
        if self._belt:
            self._belt.find_marks(self.tracker.tracks, self.position.is_counted)

    def _report(self, tracks: list[Track]) -> None:
        for track in tracks:
            self._light.note_unnamed(track.unevenness_log)
            self._passed.append(track.report())
