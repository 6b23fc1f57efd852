"""The line: a belt with cartons on it, a PLC that scans, gates, and the scenario's events."""

import heapq
import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np

from sorter.sim.camera import Camera, Moment
from sorter.sim.catalogue import Catalogue
from sorter.sim.feed import Carton, lay_cartons
from sorter.sim.gates import GateRow
from sorter.sim.plc import VirtualPlc
from sorter.sim.scenario import Event, Scenario

RUN_BACK_MM = 20
RUN_OFF_MM = 500  # from the last gate to the reject bin


class Line:
    def __init__(self, scenario: Scenario, catalogue: Catalogue, seed: int) -> None:
        feed_rng, camera_rng, self._rng = np.random.default_rng(seed).spawn(3)
        self.scenario = scenario
        self.lanes = catalogue.lanes(scenario.gates.count)
        self.cartons = lay_cartons(scenario, catalogue, feed_rng)
        self.camera = Camera(scenario, camera_rng)
        counts_per_mm = scenario.plc.counts_per_mm
        self.plc = VirtualPlc(scenario.gates.count, scenario.plc.scan_ms, round(RUN_BACK_MM * counts_per_mm))
        self.gates = GateRow(scenario.gates, self.cartons_near)
        self.time_s = self.belt_mm = self.speed_mm_s = 0.0
        self.speed_limit_mm_s = math.inf
        self.end_mm = scenario.gates.centre_mm(scenario.gates.count) + RUN_OFF_MM
        self._longest_mm = max(carton.reach_mm[0] for carton in self.cartons)
        # The encoder wraps at some point of every run.
        self.first_count = -round(self._rng.uniform(0, 1) * self.cartons[-1].place_mm * counts_per_mm)
        self._set_speed_mm_s = scenario.belt.speed_mm_s
        self._stop: Event | None = None
        self._frames_to_drop = self._frames_hidden = 0
        self._hidden: Carton | None = None
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._timer_numbers = count()
        due = [
            (carton.place_mm - event.before_mm, event, carton)
            for event in scenario.events
            for carton in self.cartons[event.carton - 1 :: event.every]
        ]
        self._events = deque(sorted(due, key=lambda entry: entry[0]))
        self.plc.scan(self.first_count)

    @property
    def finished(self) -> bool:
        return self.belt_mm > self.cartons[-1].place_mm + self._longest_mm + self.end_mm

    def start(self) -> None:
        """The operator presses reset, and the belt runs."""
        self.plc.press_reset()

    def cartons_near(self, first_mm: float, last_mm: float) -> list[Carton]:
        """At least the cartons that overlap that stretch of belt."""
        start, end = (
            bisect_left(self.cartons, place_mm, key=lambda carton: carton.place_mm)
            for place_mm in (first_mm - self._longest_mm, last_mm + self._longest_mm)
        )
        return self.cartons[start:end]

    def advance_to(self, time_s: float) -> None:
        while self.time_s + self.scenario.plc.scan_ms / 1000 <= time_s + 1e-9:
            self._scan()

    def moment(self, time_s: float) -> Moment | None:
        """What there is to see at `time_s`, or None if that frame is lost."""
        self.advance_to(time_s)
        self._frames_to_drop -= 1
        self._frames_hidden -= 1
        if self._frames_to_drop >= 0:
            return None
        belt_mm = self.belt_mm + self.speed_mm_s * (time_s - self.time_s)
        if self._stop and self.speed_mm_s == 0:
            belt_mm += self._rng.uniform(-1, 1) * self._stop.shake_px / self.scenario.camera.px_per_mm
        half_mm = self.scenario.camera.view_mm / 2 + 100  # shadows fall into view too
        cartons = self.cartons_near(belt_mm - half_mm, belt_mm + half_mm)
        if self._frames_hidden >= 0:
            cartons = [carton for carton in cartons if carton is not self._hidden]
        return Moment(time_s, belt_mm, self.speed_mm_s, cartons)

    def _scan(self) -> None:
        step_s = self.scenario.plc.scan_ms / 1000
        wanted_mm_s = 0 if self._stop or self.plc.stop_bits else min(self._set_speed_mm_s, self.speed_limit_mm_s)
        most_mm_s = self.scenario.belt.acceleration_mm_s2 * step_s
        change_mm_s = min(max(wanted_mm_s - self.speed_mm_s, -most_mm_s), most_mm_s)
        before_mm = self.belt_mm
        self.belt_mm += (self.speed_mm_s + change_mm_s / 2) * step_s
        self.speed_mm_s += change_mm_s
        self.time_s += step_s
        self.gates.step(self.plc.outputs, self.scenario.plc.scan_ms, before_mm, self.belt_mm)
        while self._events and self._is_due(*self._events[0][:2]):
            self._begin(*self._events.popleft()[1:])
        while self._timers and self._timers[0][0] <= self.time_s:
            heapq.heappop(self._timers)[2]()
        self.plc.scan(self.first_count + math.floor(self.belt_mm * self.scenario.plc.counts_per_mm))

    def _is_due(self, at_mm: float, event: Event) -> bool:
        braking_mm = self.speed_mm_s**2 / (2 * self.scenario.belt.acceleration_mm_s2)
        return self.belt_mm + (braking_mm if event.kind == "stop" else 0) >= at_mm

    def _begin(self, event: Event, carton: Carton) -> None:
        match event.kind:
            case "speed":
                self._set_speed_mm_s = event.speed_mm_s
            case "stop":
                self._stop = event
                self._after(event.for_s + self.speed_mm_s / self.scenario.belt.acceleration_mm_s2, self._go_on)
            case "emergency_stop":
                self.plc.emergency_stop = True
                self._after(event.for_s, self._release_emergency_stop)
            case "lane_full":
                self.plc.lanes_full.add(event.lane)
                self._after(event.for_s, partial(self.plc.lanes_full.discard, event.lane))
            case "light":
                self.camera.change_light(event.gain, event.frames)
            case "shadow":
                self.camera.sweep_shadow(event.gain, self.time_s, event.for_s)
            case "drop_frames":
                self._frames_to_drop = event.frames
            case "hide_carton":
                self._hidden, self._frames_hidden = carton, event.frames

    def _after(self, delay_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (self.time_s + delay_s, next(self._timer_numbers), action))

    def _go_on(self) -> None:
        self._stop = None

    def _release_emergency_stop(self) -> None:
        self.plc.emergency_stop = False
        self.plc.press_reset()
