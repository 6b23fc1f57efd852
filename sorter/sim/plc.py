"""The virtual PLC. It follows docs/plc.md, and shares no code with the station's side of the handshake."""

import binascii
import struct
from collections import deque
from dataclasses import dataclass

STATUS_AT, COMMAND_AT, REGISTERS = 0, 20, 40
QUEUE_SLOTS = 128
HEARTBEAT_TIMEOUT_MS = 1000
SPEED_WINDOW_MS = 40

DIVERT, CANCEL, FLUSH, TEST_FIRE = 1, 2, 3, 4
FIRED, LATE, TOO_CLOSE, LANE_FULL, CANCELLED, FLUSHED, STOPPED, REFUSED = 1, 3, 4, 5, 6, 7, 8, 9
POWER_UP, EMERGENCY_STOP, RAN_BACK = 1 << 0, 1 << 1, 1 << 4
TEST_FIRE_HOLD_MS = 500


@dataclass(slots=True)
class Job:
    number: int
    lane: int
    stroke_ms: int
    return_ms: int
    clear_from: int
    lead: int
    tail: int
    clear_until: int
    firing: bool = False
    release_at_ms: int | None = None  # a test-fire ends by the clock


class VirtualPlc:
    def __init__(self, lanes: int, scan_ms: int, run_back_counts: int) -> None:
        self.registers = [0] * REGISTERS
        self.outputs: set[int] = set()  # the lanes whose gates are driven
        self.lanes_full: set[int] = set()
        self.emergency_stop = False
        self.maintenance_key = False
        self.stop_bits = POWER_UP
        self.session = 0
        self._lanes, self._scan_ms, self._run_back_counts = lanes, scan_ms, run_back_counts
        self._clock_ms = self._heartbeat = self._heard_at_ms = self._accepted = self._stop_count = 0
        self._jobs: list[Job] = []
        self._outcomes: deque[tuple[int, int]] = deque()
        self._encoders: deque[int] = deque(maxlen=1 + max(1, SPEED_WINDOW_MS // scan_ms))
        self._furthest: int | None = None

    def press_reset(self) -> None:
        if not self.emergency_stop:
            self.stop_bits, self._furthest = 0, None

    def scan(self, encoder: int) -> None:
        self._clock_ms += self._scan_ms
        self._encoders.append(encoder % 2**32)
        self._watch_stops()
        self._read_command_block()
        if self._is_deaf():
            self._drop_waiting(FLUSHED)
        window_ms = max(1, len(self._encoders) - 1) * self._scan_ms
        counts_per_ms = max(0, -self._counts_to(self._encoders[0])) / window_ms
        for job in list(self._jobs):
            self._run(job, counts_per_ms)
        self.outputs = {job.lane for job in self._jobs if job.firing}
        self._write_status_block()

    def _counts_to(self, target: int) -> int:
        return (target - self._encoders[-1] + 2**31) % 2**32 - 2**31

    def _is_deaf(self) -> bool:
        return self._clock_ms - self._heard_at_ms > HEARTBEAT_TIMEOUT_MS

    def _room(self) -> int:
        return QUEUE_SLOTS - len(self._jobs) - len(self._outcomes)

    def _watch_stops(self) -> None:
        if self._furthest is None or self._counts_to(self._furthest) < 0:
            self._furthest = self._encoders[-1]
        causes = EMERGENCY_STOP * self.emergency_stop
        causes |= RAN_BACK * (self._counts_to(self._furthest) > self._run_back_counts)
        if causes and not self.stop_bits:
            self._stop_count = (self._stop_count + 1) % 2**16
            for job in list(self._jobs):
                self._finish(job, STOPPED)
        self.stop_bits |= causes

    def _read_command_block(self) -> None:
        block = struct.pack(">20H", *self.registers[COMMAND_AT:])
        if binascii.crc_hqx(block, 0xFFFF) != 0:  # a block followed by its own CRC sums to zero
            return
        session, heartbeat, seen_outcome, _, number, kind, subject, stop_count = struct.unpack_from(">8H", block)
        if session != self.session and number == 0:
            self._drop_waiting(FLUSHED)
            for job in self._jobs:
                job.number = 0  # its stroke is finished, but no one is left to tell
            self._outcomes.clear()
            self.session, self._accepted = session, 0
        if session != self.session or session == 0:
            return
        if heartbeat != self._heartbeat:
            self._heartbeat, self._heard_at_ms = heartbeat, self._clock_ms
        if self._outcomes and self._outcomes[0][0] == seen_outcome:
            self._outcomes.popleft()
        if number != self._accepted % 65535 + 1 or (kind not in (CANCEL, FLUSH) and self._room() <= 0):
            return
        self._accepted = number
        if kind == CANCEL:
            for job in [job for job in self._jobs if job.number == subject and not job.firing]:
                self._finish(job, CANCELLED)
        elif kind == FLUSH:
            self._drop_waiting(FLUSHED)
        else:
            self._queue(Job(number, subject, *struct.unpack_from(">2H4I", block, 16)), kind, stop_count)

    def _queue(self, job: Job, kind: int, stop_count: int) -> None:
        self._jobs.append(job)
        if self.stop_bits or stop_count != self._stop_count:
            self._finish(job, STOPPED)
        elif not 1 <= job.lane <= self._lanes or kind != (TEST_FIRE if self.maintenance_key else DIVERT):
            self._finish(job, REFUSED)
        elif kind == TEST_FIRE:
            job.firing, job.release_at_ms = True, self._clock_ms + job.stroke_ms + TEST_FIRE_HOLD_MS

    def _run(self, job: Job, counts_per_ms: float) -> None:
        way_home = counts_per_ms * (job.return_ms + self._scan_ms)
        if job.release_at_ms is not None:
            if self._clock_ms >= job.release_at_ms:
                self._finish(job, FIRED)
        elif job.firing:
            if self._counts_to(job.tail) <= 0 or self._counts_to(job.clear_until) <= way_home:
                self._finish(job, FIRED)
        elif (to_lead := self._counts_to(job.lead)) <= counts_per_ms * (job.stroke_ms + self._scan_ms):
            if to_lead < counts_per_ms * (job.stroke_ms - self._scan_ms / 2):
                self._finish(job, LATE)
            elif job.lane in self.lanes_full:
                self._finish(job, LANE_FULL)
            elif (
                self._counts_to(job.clear_from) > 0
                or self._counts_to(job.clear_until) - self._counts_to(job.tail) < way_home
            ):
                self._finish(job, TOO_CLOSE)
            else:
                job.firing = True

    def _drop_waiting(self, outcome: int) -> None:
        for job in [job for job in self._jobs if not job.firing]:
            self._finish(job, outcome)

    def _finish(self, job: Job, outcome: int) -> None:
        self._jobs.remove(job)
        if job.number:
            self._outcomes.append((job.number, outcome))

    def _write_status_block(self) -> None:
        self.registers[STATUS_AT:COMMAND_AT] = [
            *(0x534F, 1, 0x1234, 0x5678, self.session, self._clock_ms % 2**16),
            *divmod(self._encoders[-1], 2**16),
            *(self._accepted, max(0, self._room()), self.stop_bits, self._stop_count),
            self.maintenance_key | self._is_deaf() << 1,
            *divmod(sum(1 << lane - 1 for lane in self.lanes_full), 2**16),
            *(self._outcomes[0] if self._outcomes else (0, 0)),
            *(0, 0, 0),
        ]
