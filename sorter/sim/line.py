"""The line: a belt with cartons on it, a PLC that scans, and gates. What goes wrong is in `fault_injection.py`."""

import math
from array import array
from bisect import bisect_left

import numpy as np

from sorter.sim.camera import Camera, Moment
from sorter.sim.catalogue import Catalogue
from sorter.sim.controller import Controller
from sorter.sim.fault_injection import FaultInjector
from sorter.sim.feed import Carton, lay_cartons
from sorter.sim.gates import EYE_MM, GateRow
from sorter.sim.marks import stick_marks
from sorter.sim.module import IoModule
from sorter.sim.plc import Sensors, VirtualPlc
from sorter.sim.scenario import Scenario

RUN_BACK_MM, JUMP_MM, MOST_SLIP_MM, JAM_MM = 20, 10, 100, 1500  # the PLC's settings
RUN_OFF_MM = 500  # from the last gate to the reject bin
HISTORY_S = 0.05


class Line:
    def __init__(self, scenario: Scenario, catalogue: Catalogue, seed: int) -> None:
        feed_rng, camera_rng, self._rng, chaos_rng, marks_rng = np.random.default_rng(seed).spawn(5)
        self.scenario = scenario
        self.lanes = catalogue.lanes(scenario.gates.count)
        self.cartons = lay_cartons(scenario, catalogue, feed_rng)
        self.marks = stick_marks(scenario, marks_rng)
        self.camera = Camera(scenario, camera_rng, self.marks)
        self.plc = _controller(scenario)
        self.gates = GateRow(scenario.gates, self.cartons_near)
        self.time_s = self.belt_mm = self.speed_mm_s = 0.0
        self.set_speed_mm_s, self.speed_limit_mm_s = scenario.belt.speed_mm_s, math.inf
        self.stop_at_mm = math.inf  # where an operator is jogging the belt to
        self.end_mm = scenario.gates.centre_mm(scenario.gates.count) + RUN_OFF_MM
        self.history_mm = array("d")  # the belt's position every HISTORY_S
        self._longest_mm = max(carton.reach_mm[0] for carton in self.cartons)
        slant = abs(scenario.camera.shadow_slant[0]) + 3 * scenario.camera.shadow_blur
        self._shadow_mm = max(100, slant * max(carton.top_mm for carton in self.cartons))
        # The encoder wraps at some point of every run.
        self.first_count = -round(self._rng.uniform(0, 1) * self.cartons[-1].place_mm * scenario.plc.counts_per_mm)
        self._stamp_s, self._missed_scans = -math.inf, 0
        self.injector = FaultInjector(self, chaos_rng)
        self.plc.scan(self.first_count)

    @property
    def finished(self) -> bool:
        return self.belt_mm > self.cartons[-1].place_mm + self._longest_mm + self.end_mm

    def lay_more(self, scenario: Scenario, catalogue: Catalogue) -> None:
        """Behind the last carton, and out of sight."""
        more = lay_cartons(scenario, catalogue, self._rng)
        free_mm = max(self.cartons[-1].tail_mm + max(scenario.feed.gap_mm), self.belt_mm + 2 * scenario.camera.view_mm)
        shift_mm = free_mm - more[0].lead_mm
        for carton in more:
            carton.place_mm += shift_mm
        self._longest_mm = max(self._longest_mm, *(carton.reach_mm[0] for carton in more))
        self.cartons += more

    def start(self) -> None:
        """The operator presses reset, and the belt runs."""
        self.plc.press_reset()
        self.injector.has_operator = True

    def cartons_near(self, first_mm: float, last_mm: float) -> list[Carton]:
        """At least the cartons that overlap that stretch of belt."""
        start, end = (
            bisect_left(self.cartons, place_mm, key=lambda carton: carton.place_mm)
            for place_mm in (first_mm - self._longest_mm, last_mm + self._longest_mm)
        )
        return [carton for carton in self.cartons[start:end] if carton.is_on_belt]

    def advance_to(self, time_s: float) -> None:
        while self.time_s + self.scenario.plc.scan_ms / 1000 <= time_s + 1e-9:
            self._scan()

    def moment(self, time_s: float) -> Moment | None:
        """What there is to see at `time_s`, or None if that frame is lost."""
        self.advance_to(time_s)
        injector = self.injector
        if injector.loses_frame():
            return None
        belt_mm = self.belt_mm + self.speed_mm_s * (time_s - self.time_s)
        if self.speed_mm_s == 0 and injector.shake_px:
            belt_mm += self._rng.uniform(-1, 1) * injector.shake_px / self.scenario.camera.px_per_mm
        half_mm = self.scenario.camera.view_mm / 2 + self._shadow_mm  # shadows fall into view too
        cartons = [each for each in self.cartons_near(belt_mm - half_mm, belt_mm + half_mm) if not injector.hides(each)]
        return Moment(time_s, belt_mm, self.speed_mm_s, cartons, injector.hand_on, injector.lasts("freeze"))

    def stamp_s(self, exposed_s: float) -> float:
        """Of the next frame. Frames keep their order, so after a late one they come in a bunch."""
        camera = self.scenario.camera
        delay_ms = camera.delay_ms + self.injector.late_ms
        if camera.jitter_ms:
            delay_ms = max(0, delay_ms + self._rng.uniform(-camera.jitter_ms, camera.jitter_ms))
        self._stamp_s = max(exposed_s + delay_ms / 1000, self._stamp_s + 0.001)
        return self._stamp_s

    def _scan(self) -> None:
        step_s, acceleration_mm_s2 = self.scenario.plc.scan_ms / 1000, self.scenario.belt.acceleration_mm_s2
        jog_mm_s = math.sqrt(acceleration_mm_s2 * max(0, self.stop_at_mm - self.belt_mm))
        wanted_mm_s = 0 if self.plc.stop_bits else min(self.set_speed_mm_s, self.speed_limit_mm_s, jog_mm_s)
        wanted_mm_s = wanted_mm_s if self.injector.forced_mm_s is None else self.injector.forced_mm_s
        most_mm_s = acceleration_mm_s2 * step_s
        change_mm_s = min(max(wanted_mm_s - self.speed_mm_s, -most_mm_s), most_mm_s)
        before_mm = self.belt_mm
        self.belt_mm += (self.speed_mm_s + change_mm_s / 2) * step_s
        self.speed_mm_s += change_mm_s
        self.time_s += step_s
        while (next_s := len(self.history_mm) * HISTORY_S) <= self.time_s:
            self.history_mm.append(self.belt_mm - self.speed_mm_s * (self.time_s - next_s))
        self.gates.step(self.plc.outputs, self.scenario.plc.scan_ms, before_mm, self.belt_mm)
        self.injector.step(self.belt_mm - before_mm)
        self.gates.feed_sensors(self.plc, self.belt_mm)
        counted_mm = self.belt_mm - self.injector.uncounted_mm
        count = self.first_count + math.floor(counted_mm * self.scenario.plc.counts_per_mm)
        if isinstance(self.plc, IoModule):
            self.plc.scan(count)
            return
        self._missed_scans += 1
        if not self.injector.lasts("plc_stall"):  # or its runtime will run the missed scans back to back
            for scan in range(self._missed_scans):
                self.plc.scan(count, 0 if scan else self._missed_scans * self.scenario.plc.scan_ms)
            self._missed_scans = 0


def _controller(scenario: Scenario) -> Controller:
    plc, gates = scenario.plc, scenario.gates
    if plc.kind != "plc":
        return IoModule(plc.scan_ms, plc.kind == "pulse-module", plc.kind == "watchdog-module")

    def counts(*lengths_mm: float) -> list[int]:
        return [round(length_mm * plc.counts_per_mm) for length_mm in lengths_mm]

    sensors = Sensors(*counts(EYE_MM, gates.length_mm, MOST_SLIP_MM, JAM_MM)) if gates.sensors else None
    run_back_counts, jump_counts = counts(RUN_BACK_MM, JUMP_MM)
    return VirtualPlc(gates.count, plc.scan_ms, run_back_counts, jump_counts, sensors, gates.end_eye)
