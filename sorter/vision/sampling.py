"""Which frames are looked at. Work follows the belt, not the frame rate."""

import math
from collections.abc import Iterable

from sorter.config.station import NEAR_AXIS
from sorter.records import Frame, Position
from sorter.vision import limits
from sorter.vision.track import Track
from sorter.vision.view import BeltView


class FrameSampler:
    def __init__(self, view: BeltView) -> None:
        self.previous: Frame | None = None  # the camera's frame before the last that was offered
        self._view = view
        self._offered: tuple[Frame | None, float] = None, 0.0  # and the belt's position
        self._looked_at_mm, self._looked_at_s, self._busy_at_s = 0.0, -math.inf, 0.0

    def wants(self, frame: Frame, position: Position, tracks: Iterable[Track]) -> bool:
        """Call it for every frame. One is passed over if the next one will do."""
        (self.previous, previous_mm), self._offered = self._offered, (frame, position.belt_mm)
        step_mm = abs(position.belt_mm - self._looked_at_mm) + abs(position.belt_mm - previous_mm)
        is_due = not 0 <= frame.time_s - self._looked_at_s < limits.LOOK_EVERY_S
        if is_due or not position.is_counted or step_mm > limits.LOOK_EVERY_VIEWS * self._view.length_mm:
            return True
        # An end is measured near the middle, where height does not displace it.
        near_mm, seeming_mm = NEAR_AXIS * self._view.length_mm, step_mm / (1 - self._view.parallax)
        ends_mm = (mm for track in tracks for mm in (track.detection.back_mm, track.detection.front_mm))
        return any(near_mm - seeming_mm < mm < -near_mm for mm in ends_mm)

    def note_look(self, time_s: float, belt_mm: float, is_empty: bool) -> None:
        self._looked_at_s, self._looked_at_mm = time_s, belt_mm
        self._busy_at_s = self._busy_at_s if is_empty else time_s

    def rest_s(self, speed_mm_s: float) -> float:
        """For how long no frame is needed. Most lines run empty for much of the day."""
        if self._looked_at_s - self._busy_at_s <= limits.REST_AFTER_S:
            return 0
        return min(limits.REST_STEP_VIEWS * self._view.length_mm / max(abs(speed_mm_s), 1), limits.LONGEST_REST_S)
