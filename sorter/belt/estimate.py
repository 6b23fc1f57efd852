"""Keeps a belt position going while nothing counts it."""

from sorter.belt.picture import PictureOdometer
from sorter.records import Frame, Position, PositionState
from sorter.vision.view import BeltView


class PositionEstimator:
    def __init__(self, view: BeltView) -> None:
        self._odometer = PictureOdometer(view)
        self._time_s: float | None = None
        self._belt_mm = self._speed_mm_s = 0.0

    def restart(self, time_s: float, belt_mm: float, speed_mm_s: float) -> None:
        """From a position that is known."""
        self._odometer.forget()
        self._time_s, self._belt_mm, self._speed_mm_s = time_s, belt_mm, speed_mm_s

    def shift_clock(self, by_s: float) -> None:
        self._time_s = None if self._time_s is None else self._time_s + by_s

    def assumed_mm(self, time_s: float, speed_mm_s: float) -> float:
        return self._belt_mm + speed_mm_s * (0 if self._time_s is None else time_s - self._time_s)

    def place(self, frame: Frame, has_items: bool) -> Position:
        """A picture in which nothing moves shows a stop only if there are items in it: a plain belt looks the same."""
        expected_mm = self.assumed_mm(frame.time_s, self._speed_mm_s) - self._belt_mm
        elapsed_s, self._time_s = frame.time_s - (self._time_s or 0), frame.time_s
        self._odometer.add(frame.image_bgr)
        travel_mm = self._odometer.rough_travel_mm(expected_mm)
        if travel_mm is None or not (travel_mm or has_items):
            self._belt_mm += expected_mm
            return Position(self._belt_mm, PositionState.LOST)
        self._belt_mm += travel_mm
        if travel_mm and elapsed_s > 0:
            self._speed_mm_s = travel_mm / elapsed_s
        return Position(self._belt_mm, PositionState.ESTIMATED)
