"""A PLC alone on a small model of a line, where the runtime may stall and any sensor may be missing."""

import math
from dataclasses import dataclass

from sorter.control.handshake import Handshake
from sorter.control.messages import Command, Kind
from sorter.devices.registers import decode_status, encode_block
from sorter.sim.plc import Sensors, VirtualPlc

GATE_MM, EYE_MM, ERROR_MM, LANE_PITCH_MM, FIRST_GATE_MM = 200, 250, 15, 1000, 2000


@dataclass
class Carton:
    """It is at the start of the first gate once the belt has run `front_mm`."""

    front_mm: float
    length_mm: float = 300
    lane: int | None = None  # whose gate took it
    taken_ms: float = math.inf

    def covers(self, first_mm, last_mm):
        return self.front_mm <= last_mm and first_mm <= self.front_mm + self.length_mm


class PlcBench:
    """With `counts_scans`, the PLC's clock adds the scan time in each scan, as OpenPLC's does."""

    def __init__(self, make_plc=VirtualPlc, scan_ms=10, counts_per_mm=4, speed_mm_s=1500, gate_ms=60, **more):
        self.scan_ms, self.counts_per_mm, self.speed_mm_s = scan_ms, counts_per_mm, speed_mm_s
        self.stated_ms, self.gate_ms = more.pop("stated_ms", gate_ms), gate_ms
        self.counts_scans, self.lane_eye_ms = more.pop("counts_scans", False), more.pop("lane_eye_ms", 100)
        sensors = None
        if (wired := more.pop("sensors", None)) is not None:
            wired = {"eye_to_gate": self.counts(EYE_MM)} | wired
            sensors = Sensors(
                gate_length=self.counts(GATE_MM), most_slip=self.counts(100), jam=self.counts(1500), **wired
            )
        assert not more
        self.plc = make_plc(2, scan_ms, self.counts(20), self.counts(10), sensors)
        self.pc = Handshake(lambda: 1)
        self.time_ms = self.due_ms = self.clock_ms = 0
        self.belt_mm = self.acceleration_mm_s2 = self.miscounted_mm = 0.0
        self.is_encoder_dead = False
        self.raised, self.stuck = {1: 0.0, 2: 0.0}, set()
        self.cartons, self.results, self.statuses = [], {}, []
        self.fired_at_mm = []
        self.plc.press_reset()
        self.run(700)

    def counts(self, length_mm):
        return round(length_mm * self.counts_per_mm)

    def count_at(self, belt_mm):
        """The encoder wraps early in each run."""
        return math.floor((belt_mm - FIRST_GATE_MM) * self.counts_per_mm)

    def divert(self, in_mm, lane=1, length_mm=300, gap_mm=500):
        """Lays a carton that far before the first gate, and sends its command. Returns the carton."""
        self.cartons.append(carton := Carton(self.belt_mm + in_mm, length_mm))
        lead_mm = carton.front_mm + (lane - 1) * LANE_PITCH_MM - ERROR_MM
        tail_mm = lead_mm + length_mm + GATE_MM + 2 * ERROR_MM
        spare_mm = gap_mm - GATE_MM - 2 * ERROR_MM
        marks = map(self.count_at, (lead_mm - spare_mm, lead_mm, tail_mm, tail_mm + spare_mm))
        stop_count = self.statuses[-1].stop_count
        self.pc.send(len(self.cartons), Command(Kind.DIVERT, lane, stop_count, self.stated_ms, self.stated_ms, *marks))
        return carton

    def test_fire(self):
        self.pc.send(0, Command(Kind.TEST_FIRE, 1, 0, self.stated_ms, self.stated_ms))

    def run(self, for_ms):
        for _ in range(math.ceil(for_ms / self.scan_ms)):
            self.scan()

    def scan(self, stall_ms=0):
        """After a stall, the scans that are overdue follow at once."""
        self.due_ms += self.scan_ms
        self.move(max(0, self.due_ms + stall_ms - self.time_ms))
        if block := self.pc.block(0):
            self.plc.write_registers(20, encode_block(block, True))
        clock_ms, before = self.due_ms if self.counts_scans else self.time_ms, self.plc.outputs
        odd_ms = [] if clock_ms - self.clock_ms == self.scan_ms else [clock_ms - self.clock_ms]
        self.plc.scan(self.count_at(self.belt_mm + self.miscounted_mm), *odd_ms)
        self.clock_ms = clock_ms
        self.fired_at_mm += [self.belt_mm] * len(self.plc.outputs - before)
        self.statuses.append(decode_status(self.plc.registers, True))
        self.results |= dict(self.pc.on_status(self.statuses[-1]))

    def move(self, for_ms):
        last_mm_s, plc = self.speed_mm_s, self.plc
        self.speed_mm_s = max(0, last_mm_s + self.acceleration_mm_s2 * for_ms / 1000)
        travel_mm = (last_mm_s + self.speed_mm_s) / 2 * for_ms / 1000
        self.time_ms, self.belt_mm = self.time_ms + for_ms, self.belt_mm + travel_mm
        self.miscounted_mm -= travel_mm * self.is_encoder_dead
        for lane in self.raised.keys() - self.stuck:
            change = for_ms / self.gate_ms * (1 if lane in plc.outputs else -1)
            self.raised[lane] = min(1, max(0, self.raised[lane] + change))
        plc.gates_out = {lane for lane, share in self.raised.items() if share > 1e-9}
        plc.eyes_blocked, plc.lane_eyes_blocked = set(), set()
        for carton in self.cartons:
            for lane in self.raised:
                at_mm = self.belt_mm - (lane - 1) * LANE_PITCH_MM
                if not carton.lane and lane in plc.gates_out and carton.covers(at_mm - GATE_MM, at_mm):
                    carton.lane, carton.taken_ms = lane, self.time_ms
                if (carton.lane or lane) >= lane and carton.covers(at_mm + EYE_MM, at_mm + EYE_MM):
                    plc.eyes_blocked.add(lane)
            if 0 <= self.time_ms - carton.taken_ms - self.lane_eye_ms < 150:
                plc.lane_eyes_blocked.add(carton.lane)
