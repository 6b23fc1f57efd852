"""Threads and queues around the core. Camera, PLC and core each have a thread; the caller's does the reporting.

Nothing that the core waits for can be held up by a slow log or terminal.
"""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing

import structlog

from sorter.config.station import StationConfig
from sorter.control.registers import BLOCK_REGISTERS, COMMAND_OFFSET, STATUS_OFFSET
from sorter.devices.camera import open_camera
from sorter.devices.modbus import ModbusLink
from sorter.errors import DeviceError
from sorter.records import FAULTS, Fault, Frame, Outcome
from sorter.station import Station
from sorter.vision.recognise import Recogniser

RETRY_S = 0.25
HEARTBEAT_S = 0.1
REPORT_S = 0.05
MOST_PICTURES = 32
SHUTDOWN_S = 1.0  # to learn from the PLC what became of the cartons on their way

log = structlog.get_logger()


class Service:
    def __init__(self, config: StationConfig, recogniser: Recogniser) -> None:
        """Refuses bad settings here, before there is any connection to the PLC."""
        self._station = Station(config, recogniser, lambda: secrets.randbits(16), time.monotonic())
        self._camera = open_camera(config.camera.source)
        self._link = ModbusLink(config.plc)
        # When a queue is full its oldest entry is dropped, so no thread ever waits for another.
        self._frames: deque[Frame] = deque(maxlen=4)
        self._statuses: deque[tuple[list[int], float]] = deque(maxlen=512)
        self._outcomes: deque[Outcome] = deque(maxlen=100_000)
        self._block: list[int] | None = None
        self._device_errors: dict[Fault, str] = {}
        self._failure: Exception | None = None
        self._stopping = self._stopped = False
        self._wake_core, self._wake_link = threading.Event(), threading.Event()

    def stop(self) -> None:
        """Safe to call from a signal handler or another thread."""
        self._stopping = True

    def run(self, on_outcome: Callable[[Outcome], None]) -> None:
        """Sorts until `stop` is called or a recording ends."""
        core, *_ = (self._start(work) for work in (self._run_core, self._run_camera, self._run_link))
        log.info("ready")
        faults: dict[Fault, str] = {}
        try:
            while core.is_alive() or self._outcomes:
                core.join(REPORT_S)
                faults = self._log_faults(faults)
                while self._outcomes:
                    on_outcome(self._outcomes.popleft())
        finally:
            self.stop()
            core.join()
        if self._failure:
            raise self._failure

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:  # noqa: BLE001 - `run` raises it again
                self._failure = self._failure or error
            self.stop()  # the station cannot do without any of its threads

        thread = threading.Thread(target=guarded, name=work.__name__, daemon=True)
        thread.start()
        return thread

    def _log_faults(self, before: dict[Fault, str]) -> dict[Fault, str]:
        faults = self._station.faults
        for fault in faults.keys() - before.keys():
            detail = faults[fault] or self._device_errors.get(fault)
            log.warning("fault", fault=str(fault), **FAULTS[fault]._asdict(), **({"detail": detail} if detail else {}))
        for fault in before.keys() - faults.keys():
            log.info("fault cleared", fault=str(fault))
        return faults

    def _run_core(self) -> None:
        try:
            while not self._stopping:
                self._cycle()
            self._station.begin_shutdown()
            deadline_s = time.monotonic() + SHUTDOWN_S
            while not self._station.is_settled and time.monotonic() < deadline_s:
                self._cycle()
        finally:
            self._stopped = True
            self._station.finish()
            self._hand_over_outcomes()

    def _cycle(self) -> None:
        if not self._frames:
            self._wake_core.wait(HEARTBEAT_S)
        self._wake_core.clear()
        while self._statuses:
            self._station.on_status(*self._statuses.popleft())
        if self._frames:
            frame = self._frames.popleft()
            if not self._stopping:
                self._station.on_frame(frame)
        before, self._block = self._block, self._station.cycle(time.monotonic())
        if _news(self._block) != _news(before):
            self._wake_link.set()
        self._hand_over_outcomes()

    def _hand_over_outcomes(self) -> None:
        for outcome in self._station.take_outcomes():  # a backlog keeps its records, but not their pictures
            self._outcomes.append(outcome if len(self._outcomes) < MOST_PICTURES else outcome.without_picture())

    def _run_camera(self) -> None:
        while not self._stopping:
            try:
                for frame in self._camera.frames():
                    self._frames.append(frame)
                    self._wake_core.set()
                    if self._stopping:
                        break
                return
            except DeviceError as error:
                self._device_errors[Fault.NO_FRAMES] = str(error)
                time.sleep(RETRY_S)

    def _run_link(self) -> None:
        written: list[int] | None = None
        written_s, answering = 0.0, False
        with closing(self._link):
            while not self._stopped:
                self._wake_link.wait(self._station.poll_s)
                self._wake_link.clear()
                block, now_s = self._block, time.monotonic()
                try:
                    if block and answering and (_news(block) != _news(written) or now_s - written_s > HEARTBEAT_S):
                        self._link.write(COMMAND_OFFSET, block)
                        written, written_s = block, now_s
                    registers = self._link.read(STATUS_OFFSET, BLOCK_REGISTERS)
                    self._statuses.append((registers, time.monotonic()))
                    self._wake_core.set()
                    answering = self._station.is_sorter_plc(registers)
                except DeviceError as error:
                    self._device_errors[Fault.NO_PLC] = str(error)
                    answering = False  # look before writing again: another program may be running there now
                    time.sleep(RETRY_S)


def _news(block: list[int] | None) -> list[int] | None:
    """A block less its heartbeat and checksum."""
    return block and [block[0], *block[2:-1]]
