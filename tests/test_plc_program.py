"""plc/SorterLink.st parses and compiles, and does in every scan what the virtual PLC does."""

import ctypes
import random
import shutil
import subprocess
import sys
from functools import partial

import pytest
import test_handshake
from helpers import make_run
from plc_bench import PlcBench
from plc_program import PROGRAM, CompiledBlock, Twins, compiled
from structured_text import InterpretedBlock

from sorter.control.messages import Result, Sensors, Stop
from sorter.devices.registers import decode_status
from sorter.sim import line as sim_line

needs_matiec = pytest.mark.skipif(not shutil.which("iec2c"), reason="needs iec2c; plc/README.md says how to build it")


@pytest.fixture(params=[InterpretedBlock, pytest.param(CompiledBlock, marks=needs_matiec)])
def twins(request, monkeypatch):
    make = partial(Twins, request.param)
    monkeypatch.setattr(sim_line, "VirtualPlc", make)
    monkeypatch.setattr(test_handshake, "VirtualPlc", make)
    return make


def parses(path):
    return subprocess.run([sys.executable, "-m", "blark", "parse", path], capture_output=True).returncode == 0


def test_syntax(tmp_path):
    assert parses(PROGRAM)
    (tmp_path / "bad.st").write_text(PROGRAM.read_text().replace("END_FOR;", "", 1))
    assert not parses(tmp_path / "bad.st")


@pytest.mark.parametrize(
    ("sensors", "results"),
    [(True, {Result.ARRIVED, Result.NOT_AT_EYE, Result.CUT_SHORT}), (False, {Result.FIRED, Result.FLUSHED})],
)
def test_same_registers_and_gates_through_a_chaos_run(recogniser, twins, sensors, results):
    """The encoder and the PLC's clock both wrap on the way."""
    kinds = ["emergency_stop", "lane_full", "encoder_jump", "encoder_stall", "plc_restart", "link_down", "half_write"]
    kinds += ["run_back", "kill", "lift", "speed", "plc_stall"] + ["slip", "jam", "stuck_gate"] * sensors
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


def rough_run(make_plc, seed):
    """Any wiring and scan time, with stalls, slips, stuck gates and false edges. Returns the PLC."""
    rng = random.Random(seed)
    wired = {"has_home_switch": rng.random() < 0.6, "has_lane_eye": rng.random() < 0.6}
    bench = PlcBench(
        make_plc,
        scan_ms=rng.choice([3, 10, 10, 20, 50]),
        counts_per_mm=rng.choice([0.5, 4, 50]),
        speed_mm_s=rng.uniform(1000, 2500),
        gate_ms=rng.choice([30, 60, 150]),
        counts_scans=rng.random() < 0.5,
        lane_eye_ms=rng.choice([100, 900]),
        sensors=wired | rng.choice([{}, {}, {"eye_to_gate": 0}]),
    )
    for _ in range(12):
        gap_mm = rng.uniform(350, 700)
        carton = bench.divert(rng.choice([900] * 9 + [50]), rng.choice([1, 1, 2]), gap_mm=gap_mm)
        carton.front_mm += rng.choice([0] * 9 + [80, 200, 600])
        bench.acceleration_mm_s2 = rng.choice([0, 0, 0, 3000 if bench.speed_mm_s < 1800 else -600])
        bench.stuck = rng.choice([set()] * 9 + [{1}])
        bench.miscounted_mm += rng.choice([0] * 20 + [8, 30, -30])
        bench.run(rng.uniform(0, 300))
        bench.scan(stall_ms=rng.choice([0, 20, 45, 60]))
        while bench.belt_mm + 900 < carton.front_mm + 300 + gap_mm:
            bench.scan()
        bench.plc.press_reset()
        bench.scan()
    bench.acceleration_mm_s2 = 0
    bench.run(2500)
    return bench.plc


def test_same_registers_and_gates_with_any_wiring_and_through_stalls(twins):
    results = set().union(*(rough_run(twins, seed).results for seed in range(8)))
    assert results >= {Result.FIRED, Result.ARRIVED, Result.LATE, Result.TOO_CLOSE, Result.NOT_AT_EYE, Result.CUT_SHORT}


@pytest.mark.usefixtures("twins")
@pytest.mark.parametrize("has_key", [False, True])
def test_same_test_fire(has_key):
    test_handshake.test_test_fire_needs_the_maintenance_key(has_key, Result.FIRED if has_key else Result.REFUSED)


@pytest.mark.usefixtures("twins")
def test_both_fault_words_are_shown_and_gates_still_fire():
    bench = test_handshake.Bench()
    bench.faults = 0x8005_0102
    bench.divert(7)
    bench.exchange(100)
    assert (bench.plc.twin.block["StationFaults"], bench.plc.twin.block["StationFaults2"]) == (0x0102, 0x8005)
    assert bench.results == [(7, Result.FIRED)]


@needs_matiec
def test_the_example_compiles_and_starts_its_belt_after_a_reset():
    library = compiled()

    def bit(address):
        return ctypes.c_bool.in_dll(library, f"at__{address}")

    def status_after_a_scan():
        library.scan_example()
        return decode_status([ctypes.c_uint16.in_dll(library, f"at__QW{at}").value for at in range(20)], True)

    library.start_example()
    for address in ("IX0_0", "IX0_1", "IX2_0", "IX2_1", "IX2_2", "IX2_3"):  # all is safe, and the gates are home
        bit(address).value = True
    assert (status_after_a_scan().stop_bits, bit("QX0_4").value) == (Stop.POWER_UP, False)
    bit("IX0_2").value = True
    status = status_after_a_scan()
    assert (status.stop_bits, status.clock_ms, status.sensors, bit("QX0_4").value) == (0, 20, ~Sensors(0), True)
