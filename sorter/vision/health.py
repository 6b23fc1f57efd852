"""Whether the picture can be trusted: that frames come and fit the view, and the light."""

import math
from typing import Protocol

import cv2

from sorter.errors import BadInputError
from sorter.faults import SILENCE_S, Fault
from sorter.records import Array, Frame
from sorter.vision import limits
from sorter.vision.view import BeltView


class CameraCheck(Protocol):
    def check(self, frame_bgr: Array, belt_mm: float) -> Fault | None: ...


class FrameMonitor:
    def __init__(self, view: BeltView, now_s: float) -> None:
        self.frame_at_s, self.uncertainty_s = now_s, 0.0
        self.error = ""  # what the camera said last, should the frames stay away
        self._view, self._misfit = view, ""

    def accepts(self, frame: Frame) -> bool:
        """False if it cannot be a picture of the calibrated view."""
        self.frame_at_s, self.uncertainty_s, self.error, self._misfit = frame.time_s, frame.uncertainty_s, "", ""
        try:
            self._view.check_fits(frame.image_bgr)
        except BadInputError as error:
            self._misfit = str(error)
        return not self._misfit

    def faults(self, now_s: float, in_picture: Fault | None) -> dict[Fault, str]:
        if now_s - self.frame_at_s > SILENCE_S:
            return {Fault.NO_FRAMES: self.error}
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
