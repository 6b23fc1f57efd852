"""Runs a recording through the station's vision, with no PLC. Belt travel is taken from the picture."""

from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from sorter.devices.video import Recording
from sorter.identify.recognise import Recogniser
from sorter.records import Array, Frame, TrackedItem
from sorter.vision.look import Look
from sorter.vision.view import BeltView, smoothed
from sorter.vision.watcher import SAMPLES, Watcher

LOOK_AHEAD = 250  # frames in which something changed
CHANGED_LEVELS, CHANGED_SHARE = 20, 0.004
NAMED_BGR, REJECTED_BGR, PENDING_BGR, BELT_BGR = (80, 220, 80), (70, 70, 255), (0, 215, 255), (255, 190, 90)


def replay(
    recording: Recording, view: BeltView, recogniser: Recogniser, write: Callable[[Array], object] | None = None
) -> Iterator[TrackedItem]:
    """The items that crossed the middle of the view. `write` gets each frame with outlines and names on it."""
    view.check_fits(recording.first_bgr)
    watcher = Watcher(view, recogniser)
    # A live station spends its first stretch of belt on learning. A recording can be read twice instead.
    watcher.learn_belt(_opening_samples(recording.frames(), view))
    if write:
        watcher.on_look = lambda look: write(annotated(look, view))
    for frame in recording.frames():
        yield from (item for item in watcher.see(frame, None) if item.has_crossed)
    yield from (item for item in watcher.finish() if item.has_crossed)


def _opening_samples(frames: Iterable[Frame], view: BeltView) -> list[Array]:
    """Pictures spread over the opening of a recording. However long the belt stands still, that gives one."""
    samples: list[Array] = []
    last_kept = None
    for frame in frames:
        small_bgr = smoothed(view.cells(frame.image_bgr))
        coarse = cv2.blur(small_bgr, (7, 7))[::3, ::3]  # blurred, so that a shaking belt has not changed
        if last_kept is None or (cv2.absdiff(coarse, last_kept) > CHANGED_LEVELS).mean() > CHANGED_SHARE:
            samples.append(small_bgr)
            last_kept = coarse
            if len(samples) == LOOK_AHEAD:
                break
    # Not every n-th, which could fall in step with evenly spaced cartons.
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))[: 2 * SAMPLES]]


def annotated(look: Look, view: BeltView) -> Array:
    picture = look.frame.image_bgr.copy()
    thickness, text_px = 1 + len(picture) // 500, max(12, len(picture) // 26)
    corners_px = np.rint(view.corners_px).astype(np.int32)
    middle_px = view.to_px(np.array([[0, -view.width_mm / 2], [0, view.width_mm / 2]])).astype(np.int32)
    cv2.polylines(picture, [corners_px, middle_px], True, BELT_BGR, 1, cv2.LINE_AA)
    for item in look.items:
        colour, label = PENDING_BGR, str(item.id)
        if item.verdict:
            colour = NAMED_BGR if item.verdict.product else REJECTED_BGR
            label += f" {item.verdict.product or item.verdict.reason}"
        outline_px = np.rint(view.to_px(item.hull_mm)).astype(np.int32)
        cv2.polylines(picture, [outline_px], True, colour, thickness, cv2.LINE_AA)
        left, top = outline_px.min(axis=0).tolist()
        cv2.putText(picture, label, (max(left, 0), max(top - 4, text_px)), colour, cv2.FontFace("uni"), text_px)
    return picture
