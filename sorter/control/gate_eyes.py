"""Where the photo-eyes before the gates see the cartons' fronts, against where the camera said that they would be."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from statistics import median

from sorter.config.station import StationConfig
from sorter.control import limits
from sorter.control.messages import Status
from sorter.records import TrackedItem

EYE_COUNT_BEHIND = 8192  # an eye's count has 16 bits, and lies ahead of the encoder's, or a little behind


def eye_counts_ahead(status: Status) -> int:
    """From the encoder's count to where the last front that a photo-eye saw reaches the middle of its gate."""
    return (status.eye_count - (status.encoder or 0) + EYE_COUNT_BEHIND) % 2**16 - EYE_COUNT_BEHIND


class GateEyes:
    def __init__(self, config: StationConfig) -> None:
        self.shifts_mm: dict[
            int, int
        ] = {}  # by lane: how much later than planned cartons get there; a new dict each time
        self._config, self._distances_mm = config, {gate.lane: gate.from_camera_mm for gate in config.gates}
        self.trusted_from_mm = -math.inf  # what starts before this may have been moved, or misplaced by the camera
        self._lates_mm: defaultdict[int, deque[float]] = defaultdict(lambda: deque(maxlen=limits.EYE_SAMPLES))

    def hear(self, lane: int, at_gate_mm: float, speed_mm_s: float, items: Iterable[TrackedItem]) -> None:
        """A front reaches the middle of that gate at that belt position. The PLC sees it up to a scan late."""
        if lane not in self._distances_mm:
            return
        place_mm = at_gate_mm - self._distances_mm[lane] - speed_mm_s * self._config.plc.scan_ms / 2000
        item = min(items, key=lambda item: abs(place_mm - item.span.lead_mm), default=None)
        # An item that was not named may have a poor outline.
        if item is None or not item.identification.product or item.span.lead_mm < self.trusted_from_mm:
            return
        if abs(place_mm - item.span.lead_mm) > limits.EYE_REACH_MM:
            return
        lates_mm = self._lates_mm[lane]
        lates_mm.append(place_mm - item.span.lead_mm)
        if len(lates_mm) >= limits.FEWEST_EYE_SAMPLES:
            late_mm, usual_mm = median(lates_mm), limits.EYE_LATE_VIEWS * self._config.belt.length_mm
            self.shifts_mm = self.shifts_mm | {lane: round(late_mm - min(max(late_mm, 0), usual_mm))}
