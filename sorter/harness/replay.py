"""Runs a recording through the station's vision, with no PLC. Belt travel is taken from the picture."""

import math
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from sorter.belt.estimate import PositionEstimator
from sorter.devices.video import Recording
from sorter.identify.identifier import Identifier
from sorter.identify.recognise import Recogniser
from sorter.inspection import Inspection
from sorter.records import Array, Frame, TrackedItem
from sorter.vision.belt_model import BeltModel
from sorter.vision.detector import Detector
from sorter.vision.empty_belt import BeltMemory
from sorter.vision.marks import Loop
from sorter.vision.pipeline import FrameResult, VisionPipeline
from sorter.vision.view import BeltView

LOOK_AHEAD, SAMPLES = 250, 48  # frames in which something changed, and how many of them the belt is learned from
CHANGED_LEVELS, CHANGED_SHARE = 20, 0.004
NAMED_BGR, REJECTED_BGR, PENDING_BGR, BELT_BGR = (80, 220, 80), (70, 70, 255), (0, 215, 255), (255, 190, 90)


def replay(
    recording: Recording, view: BeltView, recogniser: Recogniser, write: Callable[[Array], object] | None = None
) -> Iterator[TrackedItem]:
    """The items that crossed the middle of the view, in time order. `write` gets each frame, annotated."""
    view.check_fits(recording.first_bgr)
    # A live station spends its first stretch of belt on learning. A recording can be read twice instead.
    belt = BeltModel.learned(_opening_samples(recording.frames(), view), Detector(view), 0)
    vision = VisionPipeline(view, memory=BeltMemory(belt.background, Loop()))
    inspection, estimator = Inspection(vision, Identifier(recogniser)), PositionEstimator(view)
    if write:
        inspection.on_result = lambda result: write(annotated(result, view))
    waiting: list[TrackedItem] = []
    for frame in recording.frames():
        waiting += inspection.see(frame, estimator.place(frame, vision.has_items()))
        # An item is reported once its back has passed, so a short one overtakes a long one that crossed before it.
        open_s = [track.time_s for track in vision.tracker.tracks if not track.is_reported]
        yield from _take_before(waiting, min(open_s, default=math.inf))
    yield from _take_before(waiting + inspection.finish(), math.inf)


def _take_before(items: list[TrackedItem], time_s: float) -> Iterator[TrackedItem]:
    items.sort(key=lambda item: item.time_s)
    while items and items[0].time_s < time_s:
        if (item := items.pop(0)).has_crossed:
            yield item


def _opening_samples(frames: Iterable[Frame], view: BeltView) -> list[Array]:
    """Pictures spread over the opening of a recording. However long the belt stands still, that gives one."""
    samples: list[Array] = []
    last_kept = None
    for frame in frames:
        cells_bgr = view.cells(frame.image_bgr)
        coarse = cv2.blur(cells_bgr, (7, 7))[::3, ::3]  # blurred, so that a shaking belt has not changed
        if last_kept is None or (cv2.absdiff(coarse, last_kept) > CHANGED_LEVELS).mean() > CHANGED_SHARE:
            samples.append(cells_bgr)
            last_kept = coarse
            if len(samples) == LOOK_AHEAD:
                break
    # Not every n-th, which could fall in step with evenly spaced cartons.
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))[:SAMPLES]]


def annotated(result: FrameResult, view: BeltView) -> Array:
    picture = result.frame.image_bgr.copy()
    thickness, text_px = 1 + len(picture) // 500, max(12, len(picture) // 26)
    corners_px = np.rint(view.corners_px).astype(np.int32)
    middle_px = view.to_px(np.array([[0, -view.width_mm / 2], [0, view.width_mm / 2]])).astype(np.int32)
    cv2.polylines(picture, [corners_px, middle_px], True, BELT_BGR, 1, cv2.LINE_AA)
    for item in result.outlines:
        colour, label = PENDING_BGR, str(item.item_id)
        if item.identification:
            colour = NAMED_BGR if item.identification.product else REJECTED_BGR
            label += f" {item.identification.product or item.identification.reason}"
        outline_px = np.rint(view.to_px(item.hull_mm)).astype(np.int32)
        cv2.polylines(picture, [outline_px], True, colour, thickness, cv2.LINE_AA)
        left, top = outline_px.min(axis=0).tolist()
        cv2.putText(picture, label, (max(left, 0), max(top - 4, text_px)), colour, cv2.FontFace("uni"), text_px)
    return picture
