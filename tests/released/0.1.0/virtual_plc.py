"""The virtual PLC. It follows docs/plc.md, and shares no code with the station's side of the handshake."""

import binascii
import struct
from collections import deque
from dataclasses import dataclass

from sorter.sim.controller import Controller

STATUS_AT, COMMAND_AT, REGISTERS = 0, 20, 40
QUEUE_SLOTS = 128
HEARTBEAT_TIMEOUT_MS = 1000
HALF_WINDOW_MS = 20  # of the window over which the speed is taken
TEST_FIRE_HOLD_MS, HOME_GRACE_MS, ARRIVAL_MS = 500, 50, 2000
MISSES_FOR_A_JAM = 3

DIVERT, CANCEL, FLUSH, TEST_FIRE, STOP = range(1, 6)
FIRED, ARRIVED, LATE, TOO_CLOSE, LANE_FULL, CANCELLED, FLUSHED, STOPPED, REFUSED = range(1, 10)
NOT_AT_EYE, NOT_ARRIVED, CUT_SHORT = range(10, 13)
POWER_UP, EMERGENCY_STOP, GUARD_OPEN, JAM, RAN_BACK, GATE_STUCK, ENCODER = (1 << bit for bit in range(7))
WAITING, FIRING, TESTING, ARRIVING = range(4)


@dataclass(frozen=True)
class Sensors:
    """Each gate has a photo-eye before it, a home switch, and an eye in its lane. Distances are in counts."""

    eye_to_gate: int
    gate_length: int
    most_slip: int
    jam: int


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
    state: int = WAITING
    until_ms: int = 0
    slip: int | None = None  # once its eye has seen it
    has_arrived: bool = False
    result: int = 0  # if the command block has ended it


@dataclass(slots=True)
class Lane:
    eye_blocked: bool = False
    eye_changed_at: int | None = None
    lane_eye_blocked: bool = False
    settled_at_ms: int = 0  # by when the gate must be where it was told to go


class VirtualPlc(Controller):
    def __init__(
        self, lanes: int, scan_ms: int, run_back_counts: int, jump_counts: int, sensors: Sensors | None = None
    ) -> None:
        super().__init__()
        self._lane_count, self._scan_ms, self._sensors = lanes, scan_ms, sensors
        self._run_back_counts, self._jump_counts = run_back_counts, jump_counts
        self._half_window = max(1, HALF_WINDOW_MS // scan_ms)
        self.power_up()

    def power_up(self) -> None:
        self.registers, self.outputs, self.stop_bits, self.session = [0] * REGISTERS, set(), POWER_UP, 0
        self._clock_ms = self._heartbeat = self._heard_at_ms = self._accepted = self._stop_count = 0
        self._stop_lane = self._misses = self._eye_lane = self._eye_count = 0
        self._lanes = {lane: Lane() for lane in range(1, self._lane_count + 1)}
        self._jobs: list[Job] = []
        self._outcomes: deque[tuple[int, int]] = deque()
        self._encoders: deque[int] = deque(maxlen=1 + 2 * self._half_window)
        self._furthest: int | None = None

    @property
    def is_in_use(self) -> bool:
        return self.session != 0

    def press_reset(self) -> None:
        if self.stop_bits and not (self.emergency_stop or self.guard_open):
            self.stop_bits = self._stop_lane = self._misses = 0
            self._furthest = None
            for lane in self._lanes.values():
                lane.eye_blocked, lane.eye_changed_at = False, None

    def write_registers(self, address: int, values: list[int]) -> None:
        if address < COMMAND_AT:
            raise IndexError(address)
        super().write_registers(address, values)

    def scan(self, encoder: int) -> None:
        self._clock_ms += self._scan_ms
        self._encoders.append(encoder % 2**32)
        self._watch_stops()
        if self._sensors:
            for number, lane in self._lanes.items():
                self._read_sensors(number, lane, self._sensors)
        self._is_flush = False
        self._read_command_block()
        window_ms = max(1, len(self._encoders) - 1) * self._scan_ms
        counts_per_ms = max(0, -self._counts_to(self._encoders[0])) / window_ms
        for job in list(self._jobs):
            if job.result:
                self._finish(job, job.result)
            else:
                self._run(job, counts_per_ms)
        self.outputs = {job.lane for job in self._jobs if job.state in (FIRING, TESTING)}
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
        causes = EMERGENCY_STOP * self.emergency_stop | GUARD_OPEN * self.guard_open
        causes |= RAN_BACK * (self._counts_to(self._furthest) > self._run_back_counts)
        if len(self._encoders) == self._encoders.maxlen:
            surge = self._counts_to(self._encoders[0]) - 2 * self._counts_to(self._encoders[self._half_window])
            causes |= ENCODER * (abs(surge) > self._jump_counts)
        self._stop(causes | JAM * (self._misses >= MISSES_FOR_A_JAM))

    def _stop(self, causes: int, lane: int = 0) -> None:
        if causes and not self.stop_bits:
            self._stop_count = (self._stop_count + 1) % 2**16
        self.stop_bits |= causes
        self._stop_lane = self._stop_lane or lane

    def _read_sensors(self, number: int, lane: Lane, sensors: Sensors) -> None:
        encoder, jobs = self._encoders[-1], [job for job in self._jobs if job.lane == number]
        if (number in self.eyes_blocked) != lane.eye_blocked:
            lane.eye_blocked = not lane.eye_blocked
            if lane.eye_blocked:
                self._front_at_eye(number, jobs, lane.eye_changed_at, sensors)
            lane.eye_changed_at = encoder
        if lane.eye_blocked and -self._counts_to(lane.eye_changed_at or 0) > sensors.jam:
            self._stop(JAM, number)
        if number in self.lane_eyes_blocked and not lane.lane_eye_blocked:
            for job in [job for job in jobs if job.state in (FIRING, ARRIVING) and not job.has_arrived][:1]:
                job.has_arrived = True
        lane.lane_eye_blocked = number in self.lane_eyes_blocked
        if (number in self.gates_out) != (number in self.outputs) and self._clock_ms > lane.settled_at_ms:
            self._stop(GATE_STUCK, number)

    def _front_at_eye(self, number: int, jobs: list[Job], cleared_at: int | None, sensors: Sensors) -> None:
        reaches_gate = self._encoders[-1] + sensors.eye_to_gate
        self._eye_lane, self._eye_count = number, (reaches_gate + sensors.gate_length // 2) % 2**16
        for job in jobs:
            if job.slip is not None:  # this is what follows it
                if self._counts_to(job.clear_until) > sensors.eye_to_gate:
                    job.clear_until = reaches_gate
            elif 0 <= (slip := sensors.eye_to_gate - self._counts_to(job.lead)) <= sensors.most_slip:
                job.slip = slip
                if cleared_at is not None:
                    leaves_gate = cleared_at + sensors.eye_to_gate + sensors.gate_length
                    job.clear_from = max(job.clear_from, leaves_gate, key=self._counts_to)

    def _read_command_block(self) -> None:
        block = struct.pack(">20H", *self.registers[COMMAND_AT:])
        if binascii.crc_hqx(block, 0xFFFF) != 0:  # a block followed by its own CRC sums to zero
            return
        session, heartbeat, seen_outcome, _, number, kind, subject, stop_count = struct.unpack_from(">8H", block)
        if session != self.session and number == 0:
            self._is_flush = True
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
        if number != self._accepted % 65535 + 1 or (kind not in (CANCEL, FLUSH, STOP) and self._room() <= 0):
            return
        self._accepted = number
        if kind == CANCEL:
            for job in [job for job in self._jobs if job.number == subject and job.state == WAITING]:
                job.result = CANCELLED
        elif kind == FLUSH:
            self._is_flush = True
        elif kind == STOP:
            self._stop(JAM if subject == JAM else ENCODER)
        else:
            self._queue(Job(number, subject, *struct.unpack_from(">2H4I", block, 16)), kind, stop_count)

    def _queue(self, job: Job, kind: int, stop_count: int) -> None:
        self._jobs.append(job)
        if self.stop_bits or stop_count != self._stop_count:
            job.result = STOPPED
        elif job.lane not in self._lanes or kind != (TEST_FIRE if self.maintenance_key else DIVERT):
            job.result = REFUSED
        elif kind == TEST_FIRE:
            job.until_ms = self._clock_ms + job.stroke_ms + TEST_FIRE_HOLD_MS
            self._enter(job, TESTING)

    def _run(self, job: Job, counts_per_ms: float) -> None:
        way_home = counts_per_ms * (job.return_ms + self._scan_ms)
        if self.stop_bits and job.state != ARRIVING:
            self._finish(job, STOPPED if job.state == WAITING else CUT_SHORT)
        elif job.state == WAITING:
            if self._is_flush or self._is_deaf():
                self._finish(job, FLUSHED)
            elif self._counts_to(job.lead) <= counts_per_ms * (job.stroke_ms + self._scan_ms):
                self._fire(job, counts_per_ms, way_home)
        elif job.state == FIRING:
            if self._counts_to(job.tail) <= 0 or self._counts_to(job.clear_until) <= way_home:
                if self._sensors:
                    job.until_ms = self._clock_ms + ARRIVAL_MS
                    self._enter(job, ARRIVING)
                else:
                    self._finish(job, FIRED)
        elif job.has_arrived:
            self._finish(job, ARRIVED)
        elif self._clock_ms >= job.until_ms:
            self._finish(job, FIRED if job.state == TESTING else NOT_ARRIVED)

    def _fire(self, job: Job, counts_per_ms: float, way_home: float) -> None:
        room_behind = self._counts_to(job.clear_until) - self._counts_to(job.tail)
        if self._counts_to(job.lead) < counts_per_ms * (job.stroke_ms - self._scan_ms / 2):
            self._finish(job, LATE)
        elif self.maintenance_key:
            self._finish(job, REFUSED)
        elif self._sensors and job.slip is None:
            self._misses += 1
            self._finish(job, NOT_AT_EYE)
        elif job.lane in self.lanes_full:
            self._finish(job, LANE_FULL)
        elif self._counts_to(job.clear_from) > 0 or room_behind < way_home:
            self._finish(job, TOO_CLOSE)
        else:
            self._misses, job.tail = 0, job.tail + (job.slip or 0)
            self._enter(job, FIRING)

    def _enter(self, job: Job, state: int) -> None:
        moving_ms = job.return_ms if state == ARRIVING else job.stroke_ms
        job.state, self._lanes[job.lane].settled_at_ms = state, self._clock_ms + moving_ms + HOME_GRACE_MS

    def _finish(self, job: Job, outcome: int) -> None:
        if job.state in (FIRING, TESTING):
            self._enter(job, ARRIVING)
        self._jobs = [other for other in self._jobs if other is not job]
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
            *(self._stop_lane, self._eye_lane, self._eye_count),
        ]
