"""Which records a fault has put in doubt, and the lanes to search for their cartons."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sorter.config.station import StationConfig
from sorter.control import limits
from sorter.records import Recall, Span, TrackedItem


@dataclass(slots=True)
class Sweep:
    """A gate may be out, and takes whatever reaches it until the belt stands."""

    from_mm: float
    gate_mm: float
    lanes: set[int]


class Recaller:
    def __init__(self, config: StationConfig) -> None:
        self.recalls: list[Recall] = []
        self.items: deque[TrackedItem] = deque()  # those that may still be on the belt
        self.gates = {gate.lane: gate for gate in config.gates}
        self.last_mm = max(config.belt.end_eye_mm or 0, *(gate.from_camera_mm for gate in config.gates))
        self._clear_since_s = -math.inf  # before those items, the last that is beyond doubt; none in this run yet
        self._sweep: Sweep | None = None
        self._swept: tuple[Span, tuple[int, ...]] = Span(math.inf, math.inf), ()  # by the last one, with its lanes

    def note_item(self, item: TrackedItem) -> None:
        """It may come after a stop that put it in doubt: the camera had lost it, or the run had only just begun."""
        (span, lanes), is_first = self._swept, not self.items and self._clear_since_s == -math.inf
        self.items.append(replace(item, identification=replace(item.identification, evidence=None)))
        if lanes and is_first:  # so the doubt reaches back to the last run's records
            self.recall(Span(span.lead_mm, item.span.tail_mm), lanes)
        elif item.span.tail_mm > span.lead_mm and item.span.lead_mm < span.tail_mm:
            self.recalls.append(Recall(item.time_s, item.time_s, lanes))

    def recall(self, span: Span, lanes: Iterable[int]) -> float:
        """The items on that stretch. Returns where the last of them ends."""
        items = [item for item in self.items if item.span.tail_mm > span.lead_mm and item.span.lead_mm < span.tail_mm]
        times_s = [item.time_s for item in items]
        if items and items[0] is self.items[0] and span.lead_mm < items[0].span.lead_mm - limits.SLIDES_MM:
            times_s.append(self._clear_since_s)  # it reaches back to items that are forgotten
        if times_s:
            self.recalls.append(Recall(min(times_s), max(times_s), tuple(sorted(lanes))))
        return max((item.span.tail_mm for item in items), default=-math.inf)

    def begin_sweep(self, from_mm: float, lanes: Iterable[int], is_counted: bool = True) -> None:
        """All from that place on that reaches one of those gates before the line is reset.

        If the belt's travel is not counted truly, any item that was seen may have got there.
        """
        gates = [self.gates[lane] for lane in lanes]
        first_mm = min(gate.from_camera_mm - gate.length_mm / 2 for gate in gates) if is_counted else -math.inf
        sweep = Sweep(from_mm - limits.RECALL_SLACK_MM, first_mm, {gate.lane for gate in gates})
        if other := self._sweep:
            sweep = Sweep(min(sweep.from_mm, other.from_mm), min(first_mm, other.gate_mm), sweep.lanes | other.lanes)
        self._sweep, self._swept = sweep, (Span(sweep.from_mm, -math.inf), ())

    def advance(self, belt_mm: float, is_stopped: bool, clear_until_mm: float) -> None:
        """What lies before `clear_until_mm` can no longer come into doubt once it has left the belt."""
        if sweep := self._sweep:
            until_mm = belt_mm - sweep.gate_mm + limits.RECALL_SLACK_MM
            sweep.from_mm = max(sweep.from_mm, self.recall(Span(sweep.from_mm, until_mm), sweep.lanes))
            self._swept = Span(self._swept[0].lead_mm, min(until_mm, belt_mm)), tuple(sorted(sweep.lanes))
            self._sweep = sweep if is_stopped else None
        while self.items and self.items[0].span.tail_mm < belt_mm - self.last_mm - 2 * limits.SLIDES_MM:
            if (item := self.items.popleft()).span.lead_mm < clear_until_mm:
                self._clear_since_s = item.time_s
