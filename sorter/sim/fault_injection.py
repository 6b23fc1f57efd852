"""What goes wrong on the line, and the operator who puts it right."""

import heapq
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

from numpy.random import Generator

from sorter.sim.events import Event, random_events
from sorter.sim.feed import Carton

if TYPE_CHECKING:
    from sorter.sim.line import Line

REPAIR_S = 1.5  # from the belt's standing still to the operator's reset, at least
HAND_S = 0.25
BLINDING = {"camera_down", "stall", "kill", "cover", "knock", "defocus", "drop_frames", "freeze"}


@dataclass(slots=True)
class InjectedFault:
    kind: str
    start_s: float
    end_s: float


class FaultInjector:
    def __init__(self, line: Line, rng: Generator) -> None:
        self.log: list[InjectedFault] = []
        self.has_operator = False
        self.forced_mm_s: float | None = None
        self.shake_px = self.uncounted_mm = self.late_ms = 0.0
        self._slip_gain = self._wear_gain = 1.0  # counts for each that is due
        self._wear_per_s = 0.0
        self.hand_on: Carton | None = None
        self._on_the_wire: deque[Event] = deque()
        self._line = line
        self._frames_to_drop = self._frames_hidden = 0
        self._hidden: Carton | None = None
        self._until_s: dict[str, float] = {}
        self._jammed: list[Carton] = []
        self._pushes: list[tuple[Carton, float, float]] = []  # with a speed, and until when
        self._jam = InjectedFault("jam", 0, 0)
        self._stoppage: InjectedFault | None = None
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._timer_numbers = count()
        due = [
            (carton.place_mm - event.before_mm, event, carton)
            for event in line.scenario.events + random_events(line.scenario.chaos, len(line.cartons), rng)
            for carton in line.cartons[event.carton - 1 :: event.every]
        ]
        for _, event, carton in due:
            carton.is_on_belt &= event.kind != "put_down"
        self._events = deque(sorted(due, key=lambda entry: entry[0]))

    def lasts(self, kind: str) -> bool:
        return self._line.time_s < self._until_s.get(kind, 0)

    def wire_mishap(self, is_command: bool) -> Event | None:
        """What befalls this message. Mishaps wait for a write that carries a command, where they do most harm."""
        return self._on_the_wire.popleft() if is_command and self._on_the_wire else None

    def loses_frame(self) -> bool:
        self._frames_to_drop -= 1
        self._frames_hidden -= 1
        return self._frames_to_drop >= 0 or self.lasts("camera_down")

    def hides(self, carton: Carton) -> bool:
        return self._frames_hidden >= 0 and carton is self._hidden

    def step(self, travel_mm: float) -> None:
        line = self._line
        while self._events and self._is_due(*self._events[0][:2]):
            self.begin(*self._events.popleft()[1:])
        while self._timers and self._timers[0][0] <= line.time_s:
            heapq.heappop(self._timers)[2]()
        self._wear_gain += self.lasts("wheel_wear") * self._wear_per_s * line.scenario.plc.scan_ms / 1000
        counted = 0 if self.lasts("encoder_stall") else self._slip_gain if self.lasts("encoder_slip") else 1
        self.uncounted_mm += travel_mm * (1 - counted * self._wear_gain)
        self._pushes = [push for push in self._pushes if push[2] > line.time_s]
        for carton, speed_mm_s, _ in self._pushes:
            self._hold_back(carton, speed_mm_s * line.scenario.plc.scan_ms / 1000)
        if self._jammed:
            self._jammed = self._hold_back(self._jammed[0], max(0, travel_mm))
            self._jam.end_s = line.time_s
        if self.has_operator and line.plc.stop_bits:
            self._attend()

    def _attend(self) -> None:
        line = self._line
        if self._stoppage is None:
            self._stoppage = InjectedFault("stoppage", line.time_s, line.time_s)
            self.log.append(self._stoppage)
        self._stoppage.end_s = line.time_s
        if line.speed_mm_s:
            self._until_s["repair"] = line.time_s + REPAIR_S
        elif not any(map(self.lasts, ("repair", "emergency_stop", "encoder_stall", "encoder_slip", "run_back"))):
            for carton in self._jammed:
                carton.is_on_belt = False
            self._jammed, self._stoppage = [], None
            line.gates.stuck.clear()
            line.plc.emergency_stop = False
            line.plc.press_reset()
            self._until_s["repair"] = line.time_s + 0.5  # before the button is pressed again

    def _hold_back(self, carton: Carton, by_mm: float) -> list[Carton]:
        """Returns it and those that have run into it."""
        self._slide(carton, by_mm)
        pile = [carton]
        while True:
            near = self._line.cartons_near(pile[-1].tail_mm, pile[-1].tail_mm + 1)
            follower = next((each for each in near if each.place_mm > pile[-1].place_mm), None)
            if follower is None or follower.lead_mm > pile[-1].tail_mm + 1e-6:
                return pile
            self._slide(follower, pile[-1].tail_mm - follower.lead_mm)
            pile.append(follower)

    def _slide(self, carton: Carton, by_mm: float) -> None:
        if carton.crossed_at_mm is None and carton.place_mm < self._line.belt_mm:
            carton.crossed_at_mm = carton.place_mm
        carton.place_mm += by_mm

    def _is_due(self, at_mm: float, event: Event) -> bool:
        braking_mm = self._line.speed_mm_s**2 / (2 * self._line.scenario.belt.acceleration_mm_s2)
        return self._line.belt_mm + (braking_mm if event.kind == "stop" else 0) >= at_mm

    def begin(self, event: Event, carton: Carton) -> None:
        line, for_s = self._line, event.for_s
        match event.kind:
            case "speed":
                line.set_speed_mm_s = event.speed_mm_s
            case "stop" | "run_back":
                self.forced_mm_s, self.shake_px = -event.speed_mm_s * (event.kind == "run_back"), event.shake_px
                for_s += line.speed_mm_s / line.scenario.belt.acceleration_mm_s2
                self._after(for_s, partial(setattr, self, "forced_mm_s", None))
            case "emergency_stop":
                line.plc.emergency_stop = True
            case "lane_full":
                line.plc.lanes_full.add(event.lane)
                self._after(for_s, partial(line.plc.lanes_full.discard, event.lane))
            case "light":
                line.camera.change_light(event.gain, event.frames)
            case "shadow":
                line.camera.sweep_shadow(event.gain, line.time_s, for_s)
            case "drop_frames":
                self._frames_to_drop, for_s = event.frames, event.frames / line.scenario.camera.frames_per_s
            case "hide_carton":
                self._hidden, self._frames_hidden, for_s = carton, event.frames, 0
            case "cover" | "defocus" | "knock":
                line.camera.mishaps[event.kind] = event.by_mm
                self._after(for_s, partial(line.camera.mishaps.pop, event.kind, None))
            case "lift" | "put_down" | "push" | "slip":
                for_s = HAND_S
                self._handle(event, carton)
            case "jam":
                self._jammed = [carton] if carton.moved_by_lane is None else []
            case "stuck_gate" if event.at_home if event.lane in line.gates.out else event.while_out:
                self._after(0.05, partial(self.begin, event, carton))
                return
            case "stuck_gate":
                line.gates.stuck.add(event.lane)
            case "slow_gate":
                line.gates.slowed[event.lane] = event.gain
                self._after(for_s, partial(line.gates.slowed.pop, event.lane, None))
            case "late_frames":
                self.late_ms = event.by_ms
                self._after(for_s, partial(setattr, self, "late_ms", 0))
            case "encoder_slip":
                self._slip_gain = event.gain
            case "wheel_wear":
                self._wear_per_s = (event.gain - 1) / for_s
            case "encoder_jump":
                self.uncounted_mm, for_s = self.uncounted_mm - event.by_mm, 0
            case "plc_restart":
                line.plc.power_up()
                self._until_s["link_down"] = line.time_s + for_s
            case "lost_reply" | "late_reply" | "half_write":
                self._on_the_wire.append(event)
        self._until_s[event.kind] = line.time_s + for_s
        self.log.append(InjectedFault(event.kind, line.time_s, line.time_s + for_s))
        if event.kind == "jam":
            self._jam = self.log[-1]  # it lasts until it is cleared

    def _handle(self, event: Event, carton: Carton) -> None:
        if event.kind != "slip":
            self.hand_on = carton
            self._after(HAND_S, partial(setattr, self, "hand_on", None))
        if event.kind == "lift":
            self._after(HAND_S, partial(setattr, carton, "is_on_belt", False))
        elif event.kind == "put_down":
            carton.is_on_belt = True
        else:
            self._pushes.append((carton, event.by_mm / HAND_S, self._line.time_s + HAND_S))

    def _after(self, delay_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (self._line.time_s + delay_s, next(self._timer_numbers), action))
