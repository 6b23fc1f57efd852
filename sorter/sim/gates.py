"""Gates that take time to move, and move whatever is in front of them; and the sensors round them."""

from collections.abc import Callable

from sorter.sim.controller import Controller
from sorter.sim.feed import Carton
from sorter.sim.scenario import Gates

EYE_MM = 250  # from a photo-eye to the start of its gate


class GateRow:
    def __init__(self, gates: Gates, cartons_near: Callable[[float, float], list[Carton]]) -> None:
        self.strokes = 0
        self.longest_out_mm = 0.0  # the most belt that has passed a gate in one stroke
        self.stuck: set[int] = set()
        self.slowed: dict[int, float] = {}  # by lane: how many times as long it takes to move
        self._gates = gates
        self._driven: set[int] = set()
        self._cartons_near = cartons_near
        self._raised: dict[int, float] = {}  # by lane: 0 is home, 1 fully up
        self._began_at_mm: dict[int, float] = {}
        self._delivering: set[int] = set()

    @property
    def out(self) -> set[int]:
        return set(self._raised)

    def step(self, driven: set[int], step_ms: float, from_mm: float, to_mm: float) -> None:
        """Moves the gates while the belt goes from one position to the next."""
        travel_mm = to_mm - from_mm
        self.strokes += len(driven - self._driven)
        self._began_at_mm |= dict.fromkeys(driven - self._driven, from_mm)
        self._driven, self._delivering = driven, set()
        for lane in sorted(driven | self.out):
            if lane in self.stuck:
                if lane in self._raised:
                    self._sweep(lane, from_mm, to_mm, up_from_mm=from_mm)
                continue
            raised, slowed = self._raised.pop(lane, 0.0), self.slowed.get(lane, 1)
            stroke_ms, return_ms = slowed * self._gates.stroke_ms, slowed * self._gates.return_ms
            if lane in driven:
                rising = min(1, (1 - raised) * stroke_ms / step_ms)
                self._raised[lane] = min(1, raised + step_ms / stroke_ms)
                self.longest_out_mm = max(self.longest_out_mm, to_mm - self._began_at_mm[lane])
                self._sweep(lane, from_mm, to_mm, up_from_mm=from_mm + rising * travel_mm)
            else:
                falling = raised * return_ms / step_ms
                if falling > 1:
                    self._raised[lane] = raised - step_ms / return_ms
                until_mm = from_mm + min(1, falling) * travel_mm
                self._sweep(lane, from_mm, until_mm, up_from_mm=until_mm)

    def feed_sensors(self, controller: Controller, belt_mm: float) -> None:
        gates = self._gates
        if gates.sensors:
            controller.gates_out, controller.lane_eyes_blocked = self.out, self._delivering
            controller.eyes_blocked = {
                lane for lane in range(1, gates.count + 1) if self._is_blocked(belt_mm - self.eye_mm(lane), lane)
            }
        if gates.end_eye:
            controller.end_eye_blocked = self._is_blocked(belt_mm - gates.end_eye_mm, gates.count + 1)

    def _is_blocked(self, place_mm: float, before_lane: int) -> bool:
        return any(
            carton.lead_mm <= place_mm <= carton.tail_mm and (carton.moved_by_lane or before_lane) >= before_lane
            for carton in self._cartons_near(place_mm, place_mm)
        )

    def eye_mm(self, lane: int) -> float:
        return self._gates.centre_mm(lane) - self._gates.length_mm / 2 - EYE_MM

    def _sweep(self, lane: int, from_mm: float, to_mm: float, up_from_mm: float) -> None:
        centre_mm, half_mm = self._gates.centre_mm(lane), self._gates.length_mm / 2
        first_mm, last_mm = from_mm - centre_mm - half_mm, to_mm - centre_mm + half_mm
        for carton in self._cartons_near(first_mm, last_mm):
            if carton.lead_mm < last_mm and carton.tail_mm > first_mm and carton.moved_by_lane in (None, lane):
                carton.moved_by_lane = lane
                if (began_at_mm := self._began_at_mm[lane]) not in carton.strokes_at_mm:
                    carton.strokes_at_mm += (began_at_mm,)
                carried_mm = min(carton.tail_mm, to_mm - centre_mm) - max(carton.lead_mm, up_from_mm - centre_mm)
                carton.carried_mm += max(0, carried_mm)
                if carton.carried_mm > carton.reach_mm[0]:
                    self._delivering.add(lane)
