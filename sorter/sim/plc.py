"""The virtual PLC. It follows docs/plc.md, and shares no code with the station's side of the handshake."""

import binascii
import struct
from collections import deque
from dataclasses import KW_ONLY, dataclass

from sorter.sim.controller import Controller
from sorter.sim.plc_encoder import EncoderMonitor, counts_between

STATUS_AT, COMMAND_AT, RETURN_TIMES_AT, REGISTERS = 0, 20, 40, 72
QUEUE_SLOTS = 128
HEARTBEAT_TIMEOUT_MS = 1000
TEST_FIRE_HOLD_MS, HOME_GRACE_MS, ARRIVAL_MS = 500, 50, 2000
SHARED_ARRIVAL_MS = 10_000  # how long a result waits for the cartons behind it to arrive too
STUCK_MS = 1000  # a gate that is out this long after its return time was stuck, not slow
LONG_AGO_MS = 100_000
JITTER_MS = 10  # a scan that comes later than this was stalled
CREEPING, HIDDEN_STALL_MS = 0.1, 60  # under so many counts a ms, the encoder does not show a stall
MISSES_FOR_A_JAM = 3
SPARE_PART = 8  # a stroke may end early by one part in so many, and the carton has still gone

DIVERT, CANCEL, FLUSH, TEST_FIRE, STOP = range(1, 6)
FIRED, ARRIVED, LATE, TOO_CLOSE, LANE_FULL, CANCELLED, FLUSHED, STOPPED, REFUSED = range(1, 10)
NOT_AT_EYE, NOT_ARRIVED, CUT_SHORT = range(10, 13)
POWER_UP, EMERGENCY_STOP, GUARD_OPEN, JAM, RAN_BACK, GATE_STUCK, ENCODER = (1 << bit for bit in range(7))
WAITING, FIRING, TESTING, ARRIVING = range(4)


@dataclass(frozen=True)
class Sensors:
    """What each gate has. Distances are in counts."""

    eye_to_gate: int  # 0 if there is no photo-eye before the gate
    gate_length: int
    most_slip: int
    jam: int
    _: KW_ONLY
    has_home_switch: bool = True
    has_lane_eye: bool = True


NO_SENSORS = Sensors(0, 0, 0, 0, has_home_switch=False, has_lane_eye=False)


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
    since_ms: int = 0
    slip: int | None = None  # once its eye has seen it
    is_at_eye: bool = False  # the eye has been blocked ever since
    is_in_doubt: bool = False  # what the eye saw may be another carton
    has_arrived: bool = False
    shares_arrival: bool = False  # what the lane eye saw may be the carton behind it
    result: int = 0  # once it has ended

    @property
    def length(self) -> int:
        return counts_between(self.lead, self.tail)

    @property
    def spare(self) -> int:
        return max(0, self.length) // SPARE_PART


@dataclass(slots=True)
class Lane:
    eye_blocked: bool = False
    eye_changed_at: int | None = None
    lane_eye_blocked: bool = False
    awaited: int = 0  # cartons that have reached the gate, and not yet the lane eye
    moving_ms: int = 0  # how long the gate may still be on its way
    off_ms: int = LONG_AGO_MS  # since its output dropped
    timed_until_ms: int = 0  # of `off_ms`, while its return is being timed
    has_stayed_home: bool = False  # through a whole stroke


class VirtualPlc(Controller):
    def __init__(
        self,
        lanes: int,
        scan_ms: int,
        run_back_counts: int,
        jump_counts: int,
        sensors: Sensors | None = None,
        has_end_eye: bool = False,
    ) -> None:
        super().__init__()
        self._lane_count, self._scan_ms, self._sensors = lanes, scan_ms, sensors or NO_SENSORS
        self._run_back_counts, self._jump_counts = run_back_counts, jump_counts
        self._has_end_eye = has_end_eye
        self.power_up()

    def power_up(self) -> None:
        self.registers, self.outputs, self.stop_bits, self.session = [0] * REGISTERS, set(), POWER_UP, 0
        self._clock_ms = self._heartbeat = self._silent_ms = self._accepted = self._stop_count = 0
        self._encoder = self._stop_lane = self._misses = self._eye_lane = self._eye_count = 0
        self._lanes = {lane: Lane() for lane in range(1, self._lane_count + 1)}
        self._jobs: list[Job] = []
        self._outcomes: deque[tuple[int, int]] = deque()
        self._belt = EncoderMonitor(self._scan_ms, self._jump_counts)
        self._furthest: int | None = None
        self._is_next_in_doubt = False

    @property
    def is_in_use(self) -> bool:
        return self.session != 0

    def press_reset(self) -> None:
        if self.stop_bits and not (self.emergency_stop or self.guard_open):
            self.stop_bits = self._stop_lane = self._misses = 0
            self._furthest, self._is_next_in_doubt = None, False
            for lane in self._lanes.values():
                lane.eye_blocked, lane.eye_changed_at = False, None

    def write_registers(self, address: int, values: list[int]) -> None:
        if address < COMMAND_AT or address + len(values) > RETURN_TIMES_AT:
            raise IndexError(address)
        super().write_registers(address, values)

    def scan(self, encoder: int, elapsed_ms: int | None = None) -> None:
        elapsed_ms = self._scan_ms if elapsed_ms is None else elapsed_ms
        self._clock_ms, self._silent_ms = self._clock_ms + elapsed_ms, self._silent_ms + elapsed_ms
        self._moved, self._encoder = self._counts_to(encoder), encoder % 2**32
        self._belt.update(self._clock_ms, self._encoder, elapsed_ms, self._moved)
        self._watch_stops()
        if self._sensors is not NO_SENSORS:
            for number, lane in self._lanes.items():
                jobs = [job for job in self._jobs if job.lane == number]
                self._read_eye(number, lane, jobs)
                self._read_home_switch(number, lane, elapsed_ms)
                self._read_lane_eye(number, lane, jobs)
        self._is_flush = False
        self._read_command_block()
        self._run_jobs()
        self.outputs = {job.lane for job in self._jobs if job.state in (FIRING, TESTING)}
        self._write_status_block()

    def _counts_to(self, target: int) -> int:
        return counts_between(self._encoder, target)

    def _has_lost_heartbeat(self) -> bool:
        return self._silent_ms > HEARTBEAT_TIMEOUT_MS

    def _room(self) -> int:
        return QUEUE_SLOTS - len(self._jobs) - len(self._outcomes)

    def _watch_stops(self) -> None:
        if self._furthest is None or self._counts_to(self._furthest) < 0:
            self._furthest = self._encoder
        causes = EMERGENCY_STOP * self.emergency_stop | GUARD_OPEN * self.guard_open
        causes |= RAN_BACK * (self._counts_to(self._furthest) > self._run_back_counts)
        causes |= ENCODER * (self._belt.is_off_course and not self._belt.is_ahead)
        self._stop(causes | JAM * (self._misses >= MISSES_FOR_A_JAM))

    def _stop(self, causes: int, lane: int = 0) -> None:
        if causes and not self.stop_bits:
            self._stop_count = (self._stop_count + 1) % 2**16
        self.stop_bits |= causes
        self._stop_lane = self._stop_lane or lane

    def _read_eye(self, number: int, lane: Lane, jobs: list[Job]) -> None:
        sensors = self._sensors
        if sensors.eye_to_gate and (number in self.eyes_blocked) != lane.eye_blocked:
            lane.eye_blocked = not lane.eye_blocked
            if lane.eye_blocked:
                self._front_at_eye(number, jobs, lane.eye_changed_at)
            lane.eye_changed_at = self._encoder
        if not lane.eye_blocked:
            return
        blocked_for = -self._counts_to(lane.eye_changed_at or 0)
        if blocked_for > sensors.jam:
            self._stop(JAM, number)
        for job in jobs:
            # Longer than the carton: two have run together, and either may be in front.
            if job.is_at_eye and blocked_for > job.length - sensors.gate_length + sensors.most_slip // 2:
                job.is_in_doubt = True
                if job.state != WAITING:
                    self._stop(JAM, number)

    def _front_at_eye(self, number: int, jobs: list[Job], cleared_at: int | None) -> None:
        """The edge passed the eye at some moment since the last scan."""
        sensors = self._sensors
        latest, earliest = sensors.eye_to_gate, sensors.eye_to_gate - self._moved  # from now until it is at the gate
        self._eye_lane, self._eye_count = number, (self._encoder + latest + sensors.gate_length // 2) % 2**16
        for job in jobs:
            to_lead = self._counts_to(job.lead)
            if job.slip is not None:  # this is what follows it
                job.is_at_eye = False
                if self._counts_to(job.clear_until) > earliest:
                    job.clear_until = self._encoder + earliest
            elif job.state == WAITING and latest >= to_lead and earliest <= to_lead + sensors.most_slip:
                job.slip, job.is_at_eye = min(latest - to_lead, sensors.most_slip), True
                if cleared_at is not None:
                    leaves_gate = cleared_at + sensors.eye_to_gate + sensors.gate_length
                    job.clear_from = max(job.clear_from, leaves_gate, key=self._counts_to)

    def _read_home_switch(self, number: int, lane: Lane, elapsed_ms: int) -> None:
        is_driven, is_out = number in self.outputs, number in self.gates_out
        # A stall may have held the output back, so its time does not count against the gate.
        counted_ms = 0 if self._belt.is_catching_up else min(elapsed_ms, self._scan_ms + JITTER_MS)
        lane.moving_ms = max(-1, lane.moving_ms - counted_ms)
        lane.off_ms = 0 if is_driven else min(lane.off_ms + elapsed_ms, LONG_AGO_MS)
        if lane.has_stayed_home or (self._sensors.has_home_switch and is_out != is_driven and lane.moving_ms < 0):
            self._stop(GATE_STUCK, number)
        lane.has_stayed_home = False
        is_stalled = counted_ms < elapsed_ms or (self._belt.is_ahead and not is_out)
        if is_driven or is_stalled or lane.off_ms > lane.timed_until_ms:
            lane.timed_until_ms = 0
        elif lane.timed_until_ms and not is_out:
            self.registers[RETURN_TIMES_AT + number - 1], lane.timed_until_ms = min(max(1, lane.off_ms), 0xFFFF), 0

    def _read_lane_eye(self, number: int, lane: Lane, jobs: list[Job]) -> None:
        is_blocked = self._sensors.has_lane_eye and number in self.lane_eyes_blocked
        is_front, lane.lane_eye_blocked = is_blocked and not lane.lane_eye_blocked, is_blocked
        awaited = [job for job in jobs if self._is_awaited(job)]
        if is_front and awaited:
            first = awaited.pop(0)
            first.has_arrived, first.shares_arrival = True, bool(awaited)
        elif is_front and lane.off_ms > ARRIVAL_MS and self._belt.slowest > 0 and not self._sensors.has_home_switch:
            self._stop(GATE_STUCK, number)  # no carton was sent there
        lane.awaited = len(awaited)

    def _is_awaited(self, job: Job) -> bool:
        return job.state in (FIRING, ARRIVING) and not job.has_arrived and self._counts_to(job.lead) <= 0

    def _read_command_block(self) -> None:
        block = struct.pack(">20H", *self.registers[COMMAND_AT:RETURN_TIMES_AT])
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
            self._heartbeat, self._silent_ms = heartbeat, 0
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
        job.is_in_doubt, self._is_next_in_doubt = self._is_next_in_doubt, False
        if self.stop_bits or stop_count != self._stop_count:
            job.result = STOPPED
        elif job.lane not in self._lanes or kind != (TEST_FIRE if self.maintenance_key else DIVERT):
            job.result = REFUSED
        elif kind == TEST_FIRE:
            self._move_gate(job, TESTING)

    def _run_jobs(self) -> None:
        self._is_one_missing = False  # a carton that has slipped back may take the place of the next
        for job in self._jobs:
            if job.result:
                continue
            if job.state == WAITING:
                job.is_in_doubt, self._is_one_missing = job.is_in_doubt or self._is_one_missing, False
                job.result = self._wait(job)
            else:
                job.result = self._arrive(job) if job.state == ARRIVING else self._hold(job)
        self._is_next_in_doubt |= self._is_one_missing
        for job in self._jobs:
            if job.result and job.number:
                self._outcomes.append((job.number, job.result))
            if job.result in (NOT_ARRIVED, CUT_SHORT) and not job.has_arrived:
                for other in self._jobs:  # the one that is missing may be any of these
                    other.has_arrived &= not (other.lane == job.lane and other.shares_arrival)
        self._jobs = [job for job in self._jobs if not job.result]

    def _wait(self, job: Job) -> int:
        """This and the next two return the job's result, or 0 while it goes on."""
        if self.stop_bits:
            return STOPPED
        if self._is_flush or self._has_lost_heartbeat():
            return FLUSHED
        belt, to_lead, due_ms = self._belt, self._counts_to(job.lead), job.stroke_ms + self._scan_ms
        if belt.is_off_course or to_lead > belt.fastest * due_ms:
            return 0
        if to_lead + 1 < belt.slowest * (job.stroke_ms - self._scan_ms / 2):
            return LATE
        if not (refusal := self._refusal(job)):
            self._misses = 0
            self._move_gate(job, FIRING)
        elif to_lead > belt.slowest * due_ms:
            return 0  # there may still be time
        elif refusal == NOT_AT_EYE and job.slip is None and self._sensors.eye_to_gate:
            self._misses += 1
            self._is_one_missing = not self._lanes[job.lane].eye_blocked
        return refusal

    def _refusal(self, job: Job) -> int:
        room_behind = counts_between(job.tail, job.clear_until) - max(0, (job.slip or 0) - job.spare)
        if self.maintenance_key:
            return REFUSED
        if job.is_in_doubt or (self._sensors.eye_to_gate and job.slip is None):
            return NOT_AT_EYE
        if job.lane in self.lanes_full:
            return LANE_FULL
        return TOO_CLOSE if self._counts_to(job.clear_from) > 0 or room_behind < self._way_home(job) else 0

    def _hold(self, job: Job) -> int:
        lane, to_tail = self._lanes[job.lane], self._counts_to(job.tail + (job.slip or 0))
        if job.state == TESTING:
            is_over = self._clock_ms - job.since_ms >= job.stroke_ms + TEST_FIRE_HOLD_MS
        else:
            is_over = to_tail <= 0 or self._counts_to(job.clear_until) <= self._way_home(job)
        if not self.stop_bits and (not is_over or self._belt.is_off_course):
            return 0
        was_test = job.state == TESTING
        self._move_gate(job, ARRIVING)
        # Such a gate may not have gone all the way out, so its return is not timed.
        if self.stop_bits or (not was_test and to_tail > job.spare):
            return CUT_SHORT
        if self._sensors.has_home_switch:
            if job.lane not in self.gates_out:
                lane.has_stayed_home = True
                return CUT_SHORT
            lane.timed_until_ms = job.return_ms + STUCK_MS
        return FIRED if was_test or not self._sensors.has_lane_eye else 0

    def _arrive(self, job: Job) -> int:
        waited_ms = self._clock_ms - job.since_ms
        if job.has_arrived and not (job.shares_arrival and self._lanes[job.lane].awaited):
            return ARRIVED
        if self.stop_bits:
            return CUT_SHORT
        if job.has_arrived:
            return FIRED if waited_ms >= SHARED_ARRIVAL_MS else 0
        return NOT_ARRIVED if waited_ms >= ARRIVAL_MS else 0

    def _way_home(self, job: Job) -> float:
        return self._belt.fastest * (job.return_ms + self._scan_ms)

    def _move_gate(self, job: Job, state: int) -> None:
        job.state, job.since_ms = state, self._clock_ms
        grace_ms = HOME_GRACE_MS + HIDDEN_STALL_MS * (self._belt.speed < CREEPING)
        self._lanes[job.lane].moving_ms = grace_ms + (job.return_ms if state == ARRIVING else job.stroke_ms)

    def _flags(self) -> int:
        sensors, has_end_eye = self._sensors, self._has_end_eye
        flags = [self.maintenance_key, self._has_lost_heartbeat(), True, has_end_eye]
        flags += [sensors.eye_to_gate > 0 and sensors.has_home_switch, sensors.has_lane_eye]
        flags += [has_end_eye and self.end_eye_blocked, sensors.has_home_switch]
        return sum(is_set << bit for bit, is_set in enumerate(flags))

    def _write_status_block(self) -> None:
        # The station places the belt by the clock and the encoder, so it is shown no pair that may be out of step.
        reading = [self._clock_ms % 2**16, *divmod(self._encoder, 2**16)]
        self.registers[STATUS_AT:COMMAND_AT] = [
            *(0x534F, 1, 0x1234, 0x5678, self.session),
            *(self.registers[5:8] if self._belt.is_ahead else reading),
            *(self._accepted, max(0, self._room()), self.stop_bits, self._stop_count, self._flags()),
            *divmod(sum(1 << lane - 1 for lane in self.lanes_full), 2**16),
            *(self._outcomes[0] if self._outcomes else (0, 0)),
            *(self._stop_lane, self._eye_lane, self._eye_count),
        ]
