"""plc/SorterLink.st parses, and does in every scan what the virtual PLC does."""

import subprocess
import sys

import pytest
import structured_text
from helpers import ROOT, make_run

from sorter.control.messages import Result
from sorter.sim import line as sim_line
from sorter.sim.plc import VirtualPlc

PROGRAM = ROOT / "plc" / "SorterLink.st"


def parses(path):
    return subprocess.run([sys.executable, "-m", "blark", "parse", path], capture_output=True).returncode == 0


def test_syntax(tmp_path):
    assert parses(PROGRAM)
    (tmp_path / "bad.st").write_text(PROGRAM.read_text().replace("END_FOR;", "", 1))
    assert not parses(tmp_path / "bad.st")


class Twins(VirtualPlc):
    """The virtual PLC, with the Structured Text beside it on the same signals."""

    results = None

    def power_up(self):
        super().power_up()
        self.st, self.st_scan = structured_text.load(PROGRAM)
        self.st |= {"Lanes": self._lane_count, "ScanMs": self._scan_ms}
        self.st |= {"RunBackCounts": self._run_back_counts, "JumpCounts": self._jump_counts}
        if sensors := self._sensors:
            self.st |= {"SlipCounts": sensors.most_slip, "JamCounts": sensors.jam}
            wired = {"EyeCounts": sensors.eye_to_gate, "GateCounts": sensors.gate_length}
            for name, value in (wired | {"HasHomeSwitch": True, "HasLaneEye": True}).items():
                self.st[name] = dict.fromkeys(range(1, 33), value)
        self.results = self.results or set()

    def press_reset(self):
        super().press_reset()
        self.st["ResetButton"] = True

    def scan(self, encoder, elapsed_ms=None):
        st = self.st
        st["Registers"].update(enumerate(self.registers))
        super().scan(encoder, elapsed_ms)
        st |= {"ClockMs": self._clock_ms, "Encoder": encoder % 2**32, "MaintenanceKey": self.maintenance_key}
        st |= {"EmergencyStop": self.emergency_stop, "GuardOpen": self.guard_open}
        st |= {"HasEndEye": self._has_end_eye, "EndEyeBlocked": self.end_eye_blocked}
        signals = {
            "LaneFull": self.lanes_full,
            "EyeBlocked": self.eyes_blocked,
            "LaneEyeBlocked": self.lane_eyes_blocked,
        }
        for name, lanes in (signals | {"GateHome": set(range(33)) - self.gates_out}).items():
            st[name] = {lane: lane in lanes for lane in range(1, 33)}
        self.st_scan()
        st["ResetButton"] = False
        assert list(st["Registers"].values()) == self.registers
        assert {lane for lane, is_on in st["Gate"].items() if is_on} == self.outputs
        self.results.add(self.registers[16])


@pytest.mark.parametrize(
    ("sensors", "results"),
    [(True, {Result.ARRIVED, Result.NOT_AT_EYE, Result.CUT_SHORT}), (False, {Result.FIRED, Result.FLUSHED})],
)
def test_same_registers_and_gates_through_a_chaos_run(recogniser, monkeypatch, sensors, results):
    monkeypatch.setattr(sim_line, "VirtualPlc", Twins)
    kinds = ["emergency_stop", "lane_full", "encoder_jump", "encoder_stall", "plc_restart", "link_down", "half_write"]
    kinds += ["run_back", "kill", "lift", "speed"] + ["slip", "jam", "stuck_gate"] * sensors
    chaos = {"every": 7, "kinds": kinds}
    events = [{"kind": "link_down", "carton": 4, "every": 40, "for_s": 2}]
    events += [{"kind": "slip", "carton": 2, "every": 19, "before_mm": -650, "by_mm": 200}] * sensors
    run = make_run(
        recogniser,
        "chaos",
        cartons=120,
        chaos=chaos,
        events=events,
        gates={"sensors": sensors},
        camera={"frames_per_s": 15},
    )
    run.run()
    assert run.line.plc.results >= results | {Result.STOPPED}


@pytest.mark.parametrize("has_key", [False, True])
def test_same_test_fire(has_key, monkeypatch):
    import test_handshake

    monkeypatch.setattr(test_handshake, "VirtualPlc", Twins)
    test_handshake.test_test_fire_needs_the_maintenance_key(has_key, Result.FIRED if has_key else Result.REFUSED)


def test_both_fault_words_are_shown_and_gates_still_fire(monkeypatch):
    import test_handshake

    monkeypatch.setattr(test_handshake, "VirtualPlc", Twins)
    bench = test_handshake.Bench()
    bench.faults = 0x8005_0102
    bench.divert(7)
    bench.exchange(100)
    assert (bench.plc.st["StationFaults"], bench.plc.st["StationFaults2"]) == (0x0102, 0x8005)
    assert bench.results == [(7, Result.FIRED)]
