"""Runs the station's core against a simulated line in virtual time. The same seed gives the same result."""

from collections import deque
from collections.abc import Callable
from itertools import count

from sorter.config.station import StationConfig
from sorter.control.registers import BLOCK_REGISTERS, COMMAND_OFFSET, STATUS_OFFSET
from sorter.records import Frame, Outcome
from sorter.sim.line import Line
from sorter.station import Station
from sorter.trials.result import Result, judge
from sorter.vision.recognise import Recogniser

RESET_AT_S = 0.2


def _ignore(_: object) -> None:
    pass


class VirtualRun:
    """The station sees only pixels and registers."""

    def __init__(self, line: Line, config: StationConfig, recogniser: Recogniser) -> None:
        self.line = line
        self.station = Station(config, recogniser, count(1).__next__, now_s=0)
        self.outcomes: list[Outcome] = []
        self._writes: deque[tuple[float, list[int]]] = deque()
        self._frames = 0
        self._next_poll_s = 0.0
        self._started = False
        self._on_outcome: Callable[[Outcome], object] = _ignore

    def step(self) -> Frame | None:
        """Does the next thing that is due: a write arrives, the PLC is read, or a frame is taken."""
        next_frame_s = self._frames / self.line.scenario.camera.frames_per_s
        now_s = min(next_frame_s, self._next_poll_s)
        if self._writes and self._writes[0][0] <= now_s:
            arrives_s, block = self._writes.popleft()
            self.line.advance_to(arrives_s)
            self.line.plc.registers[COMMAND_OFFSET : COMMAND_OFFSET + BLOCK_REGISTERS] = block
            return None
        self.line.advance_to(now_s)
        if now_s >= RESET_AT_S and not self._started:
            self.line.start()
            self._started = True
        frame = None
        if now_s == self._next_poll_s:
            self.station.on_status(self.line.plc.registers[STATUS_OFFSET : STATUS_OFFSET + BLOCK_REGISTERS], now_s)
            self._next_poll_s += self.station.poll_s
        else:
            self._frames += 1
            if moment := self.line.moment(now_s):
                frame = Frame(self.line.camera.draw(moment), now_s)
                self.station.on_frame(frame)
        if to_write := self.station.cycle(now_s):
            self._writes.append((now_s + self.line.scenario.plc.write_delay_ms / 1000, to_write))
        self._keep_outcomes()
        return frame

    def run(
        self, on_frame: Callable[[Frame], object] = _ignore, on_outcome: Callable[[Outcome], object] = _ignore
    ) -> Result:
        self._on_outcome = on_outcome
        while not self.line.finished:
            if frame := self.step():
                on_frame(frame)
        self.station.finish()
        self._keep_outcomes()
        return judge(self.line.cartons, self.outcomes, self.line.first_count, self.line.scenario.plc.counts_per_mm)

    def _keep_outcomes(self) -> None:
        for outcome in self.station.take_outcomes():
            self.outcomes.append(outcome.without_picture())
            self._on_outcome(outcome)
