"""Tries the station file's encoder scale against the belt's grain, in passing."""

from sorter.belt.picture import PictureOdometer
from sorter.calibration.finding import Finding, judged
from sorter.records import Array
from sorter.vision.view import BeltView

LEAST_STEP, LEAST_TRAVEL = 0.03, 0.4  # of the view
MOST_ERROR = 0.015


class ScaleCheck:
    def __init__(self, view: BeltView) -> None:
        self._grain, self._view_mm = PictureOdometer(view), view.length_mm
        self._at_mm: float | None = None
        self._seen_mm = self._counted_mm = 0.0

    def add(self, frame_bgr: Array, encoder_mm: float | None) -> None:
        if encoder_mm is None or (
            self._at_mm is not None and abs(encoder_mm - self._at_mm) < LEAST_STEP * self._view_mm
        ):
            return
        self._grain.add(frame_bgr)
        if (travel_mm := self._grain.grain_travel_mm()) is not None and self._at_mm is not None:
            self._seen_mm, self._counted_mm = self._seen_mm + travel_mm, self._counted_mm + encoder_mm - self._at_mm
        self._at_mm = encoder_mm

    def findings(self) -> list[Finding]:
        """None if the belt stood, or has no grain."""
        if self._counted_mm < LEAST_TRAVEL * self._view_mm:
            return []
        error = self._seen_mm / self._counted_mm - 1
        text, remedy = (
            f"The picture and the encoder differ by {abs(error):.1%}.",
            "Calibrate belt, motion and gates, in that order.",
        )
        return [judged("encoder", text, remedy, fail=abs(error) > MOST_ERROR)]
