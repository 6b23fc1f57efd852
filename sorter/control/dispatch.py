"""Takes each item to exactly one outcome: plans its stroke, has the PLC make it, and learns the result."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from sorter.config.station import GateConfig, StationConfig
from sorter.control.budget import Delays
from sorter.control.gates import Gates, Report
from sorter.control.messages import Command, Kind, Result
from sorter.control.plan import Stroke, clear_around, plan_stroke
from sorter.records import Obstacle, Outcome, Reason, Span, TrackedItem

NOTICEABLE = 0.015  # of the view: how much nearer a neighbour must prove before a command is taken back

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
    Result.CUT_SHORT: Reason.UNCONFIRMED,
    None: Reason.UNCONFIRMED,
}


@dataclass(slots=True)
class Order:
    item: TrackedItem
    lane: int
    promised_clear: Span | None = None  # what the PLC was told, once it was
    cancelled_for: Reason | None = None
    gate: GateConfig | None = None  # as it was then
    checked_against: list[Obstacle] | None = None


class Dispatcher:
    def __init__(self, config: StationConfig, gates: Gates) -> None:
        self.outcomes: list[Outcome] = []
        self._gates: Mapping[int, GateConfig] = {gate.lane: gate for gate in config.gates}
        self._config, self._driver = config, gates
        self._orders: dict[int, Order] = {}
        self._distrust = (-math.inf, Reason.NO_PLC)
        self._top_speed_mm_s = 0.0

    def take(self, item: TrackedItem, lane: int | Reason) -> None:
        """With a reason in place of a lane, the item runs to reject."""
        if isinstance(lane, int):
            self._orders[item.id] = Order(item, lane)
            self.outcomes.append(Outcome(item, None, Reason.UNCONFIRMED, lane, is_final=False))
            self._reject_distrusted()
        else:
            self.outcomes.append(Outcome(item, None, lane))

    def bound_for(self, lane: int) -> set[str | None]:
        """The products that are on their way there."""
        return {order.item.identification.product for order in self._orders.values() if order.lane == lane}

    def distrust(self, until_mm: float, reason: Reason) -> None:
        """Whatever starts before this place on the belt may no longer be where it was seen."""
        self._distrust = (until_mm, reason)
        self._reject_distrusted()

    def recall(self, from_mm: float, reason: Reason) -> None:
        """Takes back the commands for what ends after this place on the belt."""
        for order in list(self._orders.values()):
            if order.promised_clear and not order.cancelled_for and order.item.span.tail_mm > from_mm:
                order.cancelled_for = reason
                self.hear(self._driver.cancel(order.item.id))

    def use_gates(self, gates: Mapping[int, GateConfig]) -> None:
        """Only these may be fired. A command for a gate that has proved to be elsewhere, or slower, is made anew."""
        if gates is self._gates:
            return
        self._gates = gates
        for order in list(self._orders.values()):
            gate = gates.get(order.lane)
            if order.gate and not order.cancelled_for and not (gate and self._is_much_the_same(gate, order.gate)):
                order.cancelled_for = Reason.TOO_CLOSE if gate else Reason.SELF_CHECK
                self.hear(self._driver.cancel(order.item.id))

    def plan(
        self,
        obstacles: Callable[[], list[Obstacle]],
        belt_mm: float,
        speed_mm_s: float,
        to_count: Callable[[float], int],
        stop_count: int,
        delays: Delays,
    ) -> None:
        self._top_speed_mm_s = max(self._top_speed_mm_s, speed_mm_s)
        # Once the belt behind a carton has left the view, nothing new can be learned about it.
        watched_mm = belt_mm - self._config.belt.length_mm
        for order in list(self._orders.values()):
            if order.promised_clear is None:
                around = obstacles()
                if order.lane not in self._gates or _has_moved(order.item, around):
                    self._close(order, Reason.MOVED if order.lane in self._gates else Reason.SELF_CHECK)
                    continue
                clear = clear_around(order.item, around)
                plan = plan_stroke(
                    order.item.span,
                    clear,
                    self._gates[order.lane],
                    self._config,
                    belt_mm,
                    speed_mm_s,
                    self._top_speed_mm_s,
                    delays,
                )
                if isinstance(plan, Reason):
                    self._close(order, plan)
                elif plan is not None:
                    order.promised_clear, order.gate = plan.clear, plan.gate
                    self._driver.send(order.item.id, _command(plan, to_count, stop_count))
            elif order.item.span.tail_mm > watched_mm and not order.cancelled_for:
                if order.checked_against is not (around := obstacles()):
                    order.cancelled_for = self._disturbance(order.item, order.promised_clear, around)
                    order.checked_against = around
                if order.cancelled_for:
                    self.hear(self._driver.cancel(order.item.id))

    def hear(self, reports: Iterable[Report]) -> None:
        for item_id, result in reports:
            order = self._orders[item_id]
            if result is Result.CANCELLED and order.cancelled_for is Reason.TOO_CLOSE:
                order.promised_clear = order.cancelled_for = order.gate = None  # less clear belt may still be enough
                self._reject_distrusted()
            else:
                reason = (result is Result.CANCELLED and order.cancelled_for) or REASON_FOR[result]
                self._close(order, reason, None if result in (None, Result.CANCELLED) else result)

    def _is_much_the_same(self, gate: GateConfig, other: GateConfig) -> bool:
        moved_mm = abs(gate.from_camera_mm - other.from_camera_mm) + max(0, gate.length_mm - other.length_mm) / 2
        slower_mm = self._top_speed_mm_s * max(0, gate.return_ms - other.return_ms) / 1000
        return moved_mm + slower_mm < 2 * NOTICEABLE * self._config.belt.length_mm

    def _disturbance(self, item: TrackedItem, promised: Span, obstacles: list[Obstacle]) -> Reason | None:
        if _has_moved(item, obstacles):
            return Reason.MOVED
        clear, error_mm = clear_around(item, obstacles), NOTICEABLE * self._config.belt.length_mm
        if clear.lead_mm > promised.lead_mm + error_mm or clear.tail_mm < promised.tail_mm - error_mm:
            return Reason.TOO_CLOSE
        return None

    def _reject_distrusted(self) -> None:
        until_mm, reason = self._distrust
        for order in list(self._orders.values()):
            if order.promised_clear is None and order.item.span.lead_mm < until_mm:
                self._close(order, reason)

    def _close(self, order: Order, reason: Reason | None, result: Result | None = None) -> None:
        del self._orders[order.item.id]
        lane, plc_said = None if reason else order.lane, result.name.lower() if result else None
        self.outcomes.append(Outcome(order.item, lane, reason, order.lane, plc_said))


def _has_moved(item: TrackedItem, obstacles: list[Obstacle]) -> bool:
    return any(obstacle.item_id == item.id and obstacle.has_moved for obstacle in obstacles)


def _command(stroke: Stroke, to_count: Callable[[float], int], stop_count: int) -> Command:
    gate = stroke.gate
    return Command(
        Kind.DIVERT, gate.lane, stop_count, gate.stroke_ms, gate.return_ms, *map(to_count, stroke.marks_mm())
    )
