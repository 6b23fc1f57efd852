"""Runs the station's core, links and journal against a simulated line in virtual time.

The same seed gives the same result. The station sees only pixels and registers.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from sorter.config.station import StationConfig
from sorter.control.gates import Reading
from sorter.control.schedule import MOST_WAITING_FRAMES, CycleSchedule
from sorter.devices.relay import link_for
from sorter.errors import DeviceError, SorterError
from sorter.faults import Fault
from sorter.harness.result import Result, Truth, judge
from sorter.harness.wire import Wire
from sorter.identify.recognise import Recogniser
from sorter.journal.writer import Entry, Journal
from sorter.records import Frame, Outcome
from sorter.routing.plan import SortPlan
from sorter.sim.line import Line
from sorter.station import Station, gates_for
from sorter.vision.camera_shift import CameraShiftMonitor, Landmarks
from sorter.vision.pipeline import VisionPipeline
from sorter.vision.view import BeltView

RESET_AT_S = 0.4
JOURNAL_S = 0.05  # as in the service, so that a crash loses as much
TIMEOUT_S = 60
STARTED_MM = 100  # until the belt runs, the line is rightly reported as stopped


def _ignore(_: object) -> None:
    pass


class VirtualRun:
    def __init__(self, line: Line, config: StationConfig, recogniser: Recogniser) -> None:
        self.line = line
        self.outcomes: list[Outcome] = []
        self.faults: dict[Fault, str] = {}  # each that was raised, with its last detail
        self.on_reading: Callable[[Reading], object] = _ignore
        self.on_outcome: Callable[[Outcome], object] = _ignore  # also for those that are not final
        self._config, self._plan = config, SortPlan(recogniser, "", config.routes)
        self._folder = TemporaryDirectory(prefix="sorter-")
        self._wire, self._sessions = Wire(line), count(1)
        self._frames = 0
        self._now_s = self._next_link_s = self._next_journal_s = 0.0
        self._is_dead = False
        self._piled_up: deque[Frame] = deque(maxlen=MOST_WAITING_FRAMES)
        self._in_the_camera: deque[Frame] = deque()  # until their stamps
        self._start(None)

    def step(self) -> Frame | None:
        """Does the next thing that is due: the link takes its turn, or a frame is taken or arrives."""
        next_frame_s = self._frames / self.line.scenario.camera.frames_per_s
        arrival_s = self._in_the_camera[0].time_s if self._in_the_camera else math.inf
        now_s = self._now_s = min(next_frame_s, self._next_link_s, arrival_s)
        self._wire.advance_to(now_s)
        if now_s >= RESET_AT_S and not self.line.injector.has_operator:
            self.line.start()
        is_running, frame, has_reading = self._is_running(), None, False
        if now_s == next_frame_s:
            self._frames += 1
            if moment := self.line.moment(now_s):
                jitter_s = self.line.scenario.camera.jitter_ms / 1000  # which a real camera's driver measures
                frame = Frame(self.line.camera.draw(moment), self.line.stamp_s(now_s), jitter_s)
                self._in_the_camera.append(frame)
        elif now_s == self._next_link_s:
            self._next_link_s = now_s + 0.01
            if is_running:
                has_reading = self._step_link()
        while self._in_the_camera and self._in_the_camera[0].time_s <= now_s:
            if self._schedule.wants(arrived := self._in_the_camera.popleft()):
                self._piled_up.append(arrived)
        while is_running and self._schedule.is_due(now_s, has_frame=bool(self._piled_up), has_reading=has_reading):
            self._cycle()
            has_reading = False
        return frame

    def run(self, on_frame: Callable[[Frame], object] = _ignore) -> Result:
        timeout_s = TIMEOUT_S + sum(event.for_s for event in self.line.scenario.events)
        moved_s, moved_mm = 0.0, -math.inf
        while not self.line.finished or self._is_dead:
            last_mm = self.line.belt_mm - self.line.cartons[-1].place_mm  # it may stand in a pile while the belt runs
            if last_mm > moved_mm + 100:
                moved_s, moved_mm = self._now_s, last_mm
            elif self._now_s > moved_s + timeout_s:
                raise SorterError(
                    f"The last carton no longer moves. Faults: {self.station.faults}. Check the scenario."
                )
            if frame := self.step():
                on_frame(frame)
        self.station.finish()
        self._keep_outcomes(True)
        with self._folder:
            result = judge(Truth.of(self.line), self.journal.database)
            self.journal.close()
        return replace(result, faults_raised={str(fault): detail for fault, detail in self.faults.items()})

    def _start(self, landmarks: Landmarks | None) -> None:
        self.journal = Journal(Path(self._folder.name), math.inf, bool(self._config.linger_ms))
        gates = gates_for(self._config, self._sessions.__next__)
        view = BeltView.measured(self._config.belt)
        self._shift_monitor = CameraShiftMonitor(view, landmarks)
        vision = VisionPipeline(view, self._shift_monitor)
        stored = self.journal.lane_contents(), self.journal.drifts()
        self.station = Station(self._config, self._plan, vision, gates, self._now_s, *stored)
        self._link = link_for(self._config, self._wire, lambda: self._wire.now_s)
        self._schedule = CycleSchedule(self._now_s)
        self._unwritten: list[Entry] = []
        self._piled_up.clear()

    def _is_running(self) -> bool:
        was_dead, self._is_dead = self._is_dead, self.line.injector.lasts("kill")
        if was_dead and not self._is_dead:
            self.journal.close()
            self._start(self._shift_monitor.landmarks)
        return not (self._is_dead or self.line.injector.lasts("stall"))

    def _cycle(self) -> None:
        now_s = self._now_s
        if self._piled_up:
            self.station.on_frame(self._piled_up.popleft())
        if self._schedule.note_cycle(self.station.cycle(now_s), now_s):
            self._next_link_s = min(self._next_link_s, max(self._wire.free_at_s, now_s + 2e-4))
        if self.line.belt_mm > STARTED_MM:
            self.faults |= self.station.faults
        self._keep_outcomes(now_s >= self._next_journal_s)

    def _step_link(self) -> bool:
        """Returns whether the station got a reading."""
        if self._now_s < self._wire.free_at_s:
            self._next_link_s = self._wire.free_at_s
            return False
        output, reading = self._schedule.output, None
        try:
            if reading := self._link.step(output):
                self.on_reading(reading)
                self.station.on_reading(reading)
        except DeviceError as error:
            self.station.on_link_error(error)
        self._next_link_s = max(self._wire.free_at_s, self._now_s + max(self._link.wait_s(output), 2e-4))
        return reading is not None

    def _keep_outcomes(self, is_journal_due: bool) -> None:
        for outcome in self.station.take_outcomes():
            self._unwritten.append(kept := outcome.without_picture())
            if outcome.is_final:
                self.outcomes.append(kept)
            self.on_outcome(outcome)
        self._unwritten += self.station.take_findings()
        if is_journal_due:
            self._next_journal_s = self._now_s + JOURNAL_S
            if self._unwritten:
                self.journal.write(self._unwritten, self._now_s, 0)
                self._unwritten = []
