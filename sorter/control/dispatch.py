"""Takes each sighting to exactly one outcome: plans its stroke, has the PLC make it, and learns the result."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sorter.config.station import StationConfig
from sorter.control.handshake import Handshake, Report
from sorter.control.plan import Stroke, clear_around, plan_stroke
from sorter.control.registers import Command, Kind, Result
from sorter.records import Obstacle, Outcome, Reason, Sighting, Span

REASON_FOR: dict[Result | None, Reason | None] = {
    Result.FIRED: None,
    Result.ARRIVED: None,
    Result.LATE: Reason.TOO_LATE,
    Result.TOO_CLOSE: Reason.TOO_CLOSE,
    Result.LANE_FULL: Reason.LANE_FULL,
    Result.CANCELLED: Reason.MOVED,
    Result.FLUSHED: Reason.NO_PLC,
    Result.STOPPED: Reason.LINE_STOPPED,
    Result.REFUSED: Reason.PLC_REFUSED,
    Result.NOT_AT_EYE: Reason.PLC_REFUSED,
    Result.NOT_ARRIVED: Reason.UNCONFIRMED,
    None: Reason.UNCONFIRMED,
}


@dataclass(slots=True)
class Order:
    sighting: Sighting
    lane: int
    promised_clear: Span | None = None  # what the PLC was told, once it was
    cancelled_for: Reason | None = None


class Dispatcher:
    def __init__(self, config: StationConfig, handshake: Handshake) -> None:
        self.outcomes: list[Outcome] = []
        self._config, self._handshake = config, handshake
        self._gates = {gate.lane: gate for gate in config.gates}
        self._orders: dict[int, Order] = {}
        self._distrust = (-math.inf, Reason.NO_PLC)
        self._top_speed_mm_s = 0.0

    def take(self, sighting: Sighting) -> None:
        product = sighting.verdict.product
        if product is None or product not in self._config.routes:
            self.outcomes.append(Outcome(sighting, None, sighting.verdict.reason or Reason.NO_LANE))
        else:
            self._orders[sighting.id] = Order(sighting, self._config.routes[product])
            self._reject_distrusted()

    def distrust(self, until_mm: float, reason: Reason) -> None:
        """Whatever starts before this place on the belt may no longer be where it was seen."""
        self._distrust = (until_mm, reason)
        self._reject_distrusted()

    def plan(
        self,
        obstacles: Callable[[], list[Obstacle]],
        belt_mm: float,
        speed_mm_s: float,
        to_count: Callable[[float], int],
        stop_count: int,
    ) -> None:
        self._top_speed_mm_s = max(self._top_speed_mm_s, speed_mm_s)
        # Once the belt behind a carton has left the view, nothing new can be learned about it.
        watched_mm = belt_mm - self._config.belt.length_mm
        for order in list(self._orders.values()):
            if order.promised_clear is None:
                around = obstacles()
                if _has_moved(order.sighting, around):
                    self._close(order, Reason.MOVED)
                    continue
                clear = clear_around(order.sighting, around)
                plan = plan_stroke(
                    order.sighting.span,
                    clear,
                    self._gates[order.lane],
                    self._config,
                    belt_mm,
                    speed_mm_s,
                    self._top_speed_mm_s,
                )
                if isinstance(plan, Reason):
                    self._close(order, plan)
                elif plan is not None:
                    order.promised_clear = plan.clear
                    self._handshake.send(order.sighting.id, _command(plan, to_count, stop_count))
            elif order.sighting.span.tail_mm > watched_mm and order.cancelled_for is None:
                order.cancelled_for = self._disturbance(order.sighting, order.promised_clear, obstacles())
                if order.cancelled_for:
                    self.hear(self._handshake.cancel(order.sighting.id))

    def hear(self, reports: Iterable[Report]) -> None:
        for item_id, result in reports:
            order = self._orders[item_id]
            if result is Result.CANCELLED and order.cancelled_for is Reason.TOO_CLOSE:
                order.promised_clear = order.cancelled_for = None  # less clear belt may still be enough
                self._reject_distrusted()
            else:
                self._close(order, REASON_FOR[result])

    def _disturbance(self, sighting: Sighting, promised: Span, obstacles: list[Obstacle]) -> Reason | None:
        if _has_moved(sighting, obstacles):
            return Reason.MOVED
        clear, error_mm = clear_around(sighting, obstacles), self._config.belt.position_error_mm
        if clear.lead_mm > promised.lead_mm + error_mm or clear.tail_mm < promised.tail_mm - error_mm:
            return Reason.TOO_CLOSE
        return None

    def _reject_distrusted(self) -> None:
        until_mm, reason = self._distrust
        for order in list(self._orders.values()):
            if order.promised_clear is None and order.sighting.span.lead_mm < until_mm:
                self._close(order, reason)

    def _close(self, order: Order, reason: Reason | None) -> None:
        del self._orders[order.sighting.id]
        self.outcomes.append(Outcome(order.sighting, None if reason else order.lane, reason))


def _has_moved(sighting: Sighting, obstacles: list[Obstacle]) -> bool:
    return any(obstacle.item_id == sighting.id and obstacle.has_moved for obstacle in obstacles)


def _command(stroke: Stroke, to_count: Callable[[float], int], stop_count: int) -> Command:
    gate = stroke.gate
    return Command(
        Kind.DIVERT, gate.lane, stop_count, gate.stroke_ms, gate.return_ms, *map(to_count, stroke.marks_mm())
    )
