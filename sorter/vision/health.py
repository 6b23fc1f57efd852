"""Whether the picture can be trusted: that frames come and fit the view, and the light."""

import math
from typing import Protocol

import cv2
import numpy as np

from sorter.errors import BadInputError
from sorter.faults import SILENCE_S, Fault
from sorter.records import Array, Frame
from sorter.vision import limits
from sorter.vision.view import BeltView


class CameraCheck(Protocol):
    @property
    def is_blind_to_knocks(self) -> bool: ...

    def check(self, frame_bgr: Array, belt_mm: float) -> Fault | None: ...


class FrameMonitor:
    def __init__(self, view: BeltView, now_s: float) -> None:
        self.frame_at_s, self.uncertainty_s = now_s, 0.0
        self.error = ""  # what the camera said last, should the frames stay away
        self._view, self._misfit = view, ""
        self._last, self._is_frozen = Frame(np.zeros((1, 1, 3), np.uint8), now_s), False

    def accepts(self, frame: Frame, belt_stands: bool) -> bool:
        """False if it cannot be a new picture of the calibrated view. A compressed picture may repeat at rest."""
        self.frame_at_s, self.uncertainty_s, self.error, self._misfit = frame.time_s, frame.uncertainty_s, "", ""
        try:
            self._view.check_fits(frame.image_bgr)
        except BadInputError as error:
            self._misfit = str(error)
        if self._misfit:
            return False
        is_repeat = not belt_stands and self._is_same(frame.image_bgr, self._last.image_bgr)
        self._last = self._last if is_repeat else frame
        self._is_frozen = frame.time_s - self._last.time_s > limits.FROZEN_AFTER_S
        return not is_repeat

    def _is_same(self, frame_bgr: Array, other_bgr: Array) -> bool:
        """Only the belt counts, since a clock in the picture's corner may run on. A flat picture may well repeat."""
        x, y = self._view.middle_px
        if (
            frame_bgr.shape != other_bgr.shape
            or frame_bgr[y, x : x + 64].tobytes() != other_bgr[y, x : x + 64].tobytes()
        ):
            return False
        cells_bgr = self._view.cells(frame_bgr)
        has_detail = cv2.absdiff(cells_bgr[:, 1:], cells_bgr[:, :-1]).mean() > limits.FLAT_LEVELS
        return bool(has_detail) and np.array_equal(cells_bgr, self._view.cells(other_bgr))

    def faults(self, now_s: float, in_picture: Fault | None) -> dict[Fault, str]:
        if now_s - self.frame_at_s > SILENCE_S:
            return {Fault.NO_FRAMES: self.error}
        if self._is_frozen:
            return {Fault.NO_FRAMES: "It repeats one picture."}
        return {in_picture or Fault.CAMERA_MOVED: self._misfit} if in_picture or self._misfit else {}


class LightMonitor:
    def __init__(self) -> None:
        self._uneven_at_s = self._dark_at_s = -math.inf
        self._time_s = 0.0

    def check(self, cells_bgr: Array, light: float, has_items: bool, time_s: float) -> Fault | None:
        """`light` is the belt's brightness over its brightness when it was learned."""
        self._time_s = time_s
        coarse = cv2.cvtColor(cells_bgr[::4], cv2.COLOR_BGR2GRAY)
        brightest = cv2.minMaxLoc(coarse)[1]
        if light < limits.BLIND_GAIN or brightest < limits.BLIND_LEVEL:
            return Fault.BLIND
        # A station that starts in the dark has no better light to compare with, and an empty black belt is no fault.
        if brightest >= limits.DARKEST_LEVEL:
            self._dark_at_s = -math.inf
        elif has_items:
            self._dark_at_s = time_s
        is_clipped = (
            light > 1
            and brightest >= 254
            and cv2.countNonZero(cv2.inRange(coarse, 254, 255)) > limits.CLIPPED_SHARE * coarse.size
        )
        is_dark = light < limits.POOR_GAIN or time_s - self._dark_at_s < limits.LIGHT_FAULT_S
        return Fault.POOR_LIGHT if is_dark or is_clipped else None

    @property
    def is_uneven(self) -> bool:
        return self._time_s - self._uneven_at_s < limits.LIGHT_FAULT_S

    def note_unnamed(self, unevenness_log: float) -> None:
        """For the light on an item that got no name."""
        if unevenness_log > limits.UNEVEN_LOG:
            self._uneven_at_s = self._time_s
