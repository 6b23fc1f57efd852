"""The cheapest proof: one photo-eye after the last gate. It must see every reject, and no carton that was sorted."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from sorter.control import limits
from sorter.records import Obstacle, Outcome, Proof, Reason, Span

STRAY = (
    "A carton has arrived where none should be. A gate has missed it, or it has slipped. "
    "If every carton does so, the scale, the delay or `belt.end_eye_mm` is wrong."
)
MISSING = (
    "Rejects do not arrive in their places. A gate is stuck out, the eye is dead, "
    "or the scale, the delay or `belt.end_eye_mm` is wrong."
)


@dataclass(slots=True)
class Awaited:
    outcome: Outcome
    was_watched: bool = False  # the eye was read while the item's middle passed it
    was_seen: bool = False
    came_as_alarm: bool = False


class Alarm(NamedTuple):
    stop_for: str  # empty if the line may run on
    doubted: Span  # the items on this stretch may be in any lane


class EndEye:
    def __init__(self, distance_mm: float) -> None:
        self.alarms: list[Alarm] = []
        self.clear_since_mm = -math.inf  # the place of the last item that got past all gates
        self.trouble = ""  # why it stopped the line, until a reject has arrived in its place
        self._distance_mm = distance_mm
        self._slack_mm = 0.0
        self._awaited: dict[int, Awaited] = {}
        self._occupied: dict[object, Span] = {}  # all that may block the eye, by item or by where unseen belt begins
        self._sorted: deque[int] = deque(maxlen=256)
        self._trusted_from_mm = -math.inf
        self._stray_from_mm: float | None = None
        self._proven_s = -math.inf  # when the camera saw the last item that arrived in its place
        self._since_arrival = limits.TEST_RUN_EVERY  # the last run may have left one due

    @property
    def awaits_items(self) -> bool:
        return bool(self._awaited)

    def take_test_run(self, unchecked_since_s: float | None) -> bool:
        """Should this carton go to the end? All do, until one has arrived in its place since the last doubt.

        And one does now and then: with no reject, a gate that is stuck out would never be noticed.
        """
        self._since_arrival += 1
        is_due = self._since_arrival > limits.TEST_RUN_EVERY
        self._since_arrival *= not is_due
        return is_due or bool(self.trouble) or (unchecked_since_s is not None and self._proven_s <= unchecked_since_s)

    def note_obstacles(self, obstacles: Iterable[Obstacle]) -> None:
        for span, item_id, _ in obstacles:
            if math.isfinite(span.tail_mm) and math.isfinite(span.lead_mm) and item_id not in self._sorted:
                self._occupied[span.lead_mm if item_id is None else item_id] = span

    def expect(self, outcome: Outcome) -> None:
        item = outcome.item
        self._awaited[item.id] = Awaited(outcome)
        if outcome.lane:
            self._sorted.append(item.id)
            self._occupied.pop(item.id, None)
        else:
            self._occupied.setdefault(item.id, item.span)
        if outcome.reason in (Reason.SELF_CHECK, Reason.CAMERA_FAULT):
            self.distrust(item.span.tail_mm)

    def distrust(self, until_mm: float) -> None:
        """What starts before this place may have been moved, or was not seen."""
        self._trusted_from_mm = max(self._trusted_from_mm, until_mm)

    def hear(self, belt_mm: float, is_blocked: bool, scale_error: float) -> None:
        """Either the encoder or the picture may have the true scale."""
        place_mm = belt_mm - self._distance_mm / (1 + scale_error / 2)
        slack_mm = limits.END_SLACK_MM + (limits.END_SLACK_SHARE + abs(scale_error) / 2) * self._distance_mm
        self._slack_mm = slack_mm
        is_stray = is_blocked and not any(
            lead_mm - slack_mm < place_mm < tail_mm + slack_mm for lead_mm, tail_mm in self._occupied.values()
        )
        is_alarming = is_stray and place_mm > self._trusted_from_mm + slack_mm
        for awaited in self._awaited.values():
            lead_mm, tail_mm = awaited.outcome.item.span
            if lead_mm < place_mm < tail_mm:
                is_middle = abs(2 * place_mm - lead_mm - tail_mm) < (tail_mm - lead_mm) / 2
                awaited.was_watched |= is_middle
                awaited.was_seen |= is_stray and is_middle if awaited.outcome.lane else is_blocked
                awaited.came_as_alarm |= is_alarming
        first_mm = self._stray_from_mm = (self._stray_from_mm or place_mm) if is_alarming else None
        if first_mm is not None and place_mm - first_mm > limits.LEAST_STRAY_MM:
            self._stop(STRAY, min(self.clear_since_mm, first_mm - limits.SLIDES_MM))
            self.distrust(first_mm + limits.SLIDES_MM)

    def release(self, belt_mm: float) -> list[Outcome]:
        """The final outcomes of what has passed the eye."""
        place_mm = belt_mm - self._distance_mm
        passed = [item_id for item_id, each in self._awaited.items() if each.outcome.item.span.tail_mm < place_mm]
        if passed:
            gone_mm = place_mm - 3 * self._slack_mm
            self._occupied = {key: span for key, span in self._occupied.items() if span.tail_mm > gone_mm}
        return [self._judged(self._awaited.pop(item_id)) for item_id in passed]

    def _judged(self, awaited: Awaited) -> Outcome:
        outcome, span = awaited.outcome, awaited.outcome.item.span
        is_trusted = awaited.was_watched and span.lead_mm > self._trusted_from_mm
        if outcome.lane and awaited.was_seen and not outcome.verified:
            return replace(
                outcome, lane=None, reason=Reason.NOT_DIVERTED if awaited.came_as_alarm else Reason.UNCONFIRMED
            )
        if not outcome.lane and awaited.was_watched and not awaited.was_seen and not is_trusted:
            self._doubt(outcome)
        if not is_trusted or outcome.reason is Reason.UNCONFIRMED:
            return outcome
        if bool(outcome.lane) != awaited.was_seen:
            if not outcome.lane:
                self.clear_since_mm, self._since_arrival = span.tail_mm, 0
                self.trouble, self._proven_s = "", outcome.item.time_s
            return replace(outcome, verified=outcome.verified or Proof.END_EYE)
        if not outcome.lane:
            self._miss(outcome)
        return outcome

    def _miss(self, outcome: Outcome) -> None:
        """One reject may have been lifted off, or may have been a stain. So a test run follows."""
        if outcome.reason is Reason.TEST_RUN:
            self._stop(MISSING, self.clear_since_mm)
        else:
            self._doubt(outcome)

    def _doubt(self, missing: Outcome) -> None:
        """A carton with a name was no stain. The gate that took it may have taken all since the last arrival."""
        lead_mm, tail_mm = missing.item.span
        from_mm = min(lead_mm, self.clear_since_mm) if missing.item.identification.product else lead_mm
        self.alarms.append(Alarm("", Span(from_mm, tail_mm)))
        self._since_arrival = limits.TEST_RUN_EVERY

    def _stop(self, cause: str, from_mm: float) -> None:
        self.alarms.append(Alarm(cause, Span(from_mm, math.inf)))
        self.trouble = cause
