"""When the PLC fires and what it reports, with coarse encoders, a runtime that stalls, and cartons out of place.

The block runs beside the virtual PLC in the cases of photo-eyes; test_plc_program.py compares the two in the rest.
"""

import random
from functools import partial

import pytest
from helpers import make_run
from plc_bench import ERROR_MM, Carton, PlcBench
from plc_program import Twins
from structured_text import InterpretedBlock

from sorter.control.messages import Result, Stop
from sorter.sim.plc import VirtualPlc

HOME_SWITCH = {"eye_to_gate": 0, "has_lane_eye": False}
either_clock = pytest.mark.parametrize("counts_scans", [False, True], ids=["real clock", "clock counts scans"])
twin_bench = partial(PlcBench, partial(Twins, InterpretedBlock))


def random_benches(count, scans_ms=(1, 3, 7, 10, 20), least_mm_s=30, **more):
    rng = random.Random(1)
    for _ in range(count):
        speed_mm_s = least_mm_s * (3000 / least_mm_s) ** rng.random()
        settings = rng.choice(scans_ms), rng.choice([0.5, 1, 4, 50]), speed_mm_s, rng.choice([20, 60, 200, 500])
        yield PlcBench(VirtualPlc, *settings, **more), rng


def travel_mm(bench, for_ms):
    return bench.speed_mm_s * for_ms / 1000


def due_in(bench, ms):
    """Sends a command whose gate must start to move that soon. Returns where the belt will be then."""
    stroke_mm = travel_mm(bench, bench.gate_ms)
    bench.divert(ERROR_MM + stroke_mm + travel_mm(bench, ms), length_mm=20, gap_mm=500 + 2 * stroke_mm)
    return bench.belt_mm + travel_mm(bench, ms)


def test_slow_gates_and_a_coarse_encoder_make_no_carton_late(recogniser):
    changes = {"belt": {"speed_mm_s": 530}, "gates": {"stroke_ms": 200, "pitch_mm": 800}, "plc": {"counts_per_mm": 1}}
    run = make_run(recogniser, cartons=16, camera={"frames_per_s": 10}, feed={"strangers": 0}, **changes)
    assert run.run().score.right_lane == 16


def test_at_any_steady_speed_a_gate_fires_in_time():
    for bench, rng in random_benches(150, scans_ms=(1, 3, 7, 10, 20, 50)):
        due_mm = due_in(bench, rng.uniform(100, 200))
        bench.run(300 + 2000 / bench.counts_per_mm / bench.speed_mm_s)
        [fired_at_mm] = bench.fired_at_mm
        assert (
            -2 / bench.counts_per_mm
            <= due_mm - fired_at_mm
            <= travel_mm(bench, bench.scan_ms + 4) + 6 / bench.counts_per_mm
        )


def test_a_command_that_is_really_late_is_refused():
    for bench, _ in random_benches(60):
        due_in(bench, -4 - 7000 / bench.counts_per_mm / bench.speed_mm_s)
        bench.run(50)
        assert (bench.results, bench.fired_at_mm) == ({1: Result.LATE}, [])


@either_clock
def test_a_stall_costs_only_a_carton_whose_moment_it_takes(counts_scans):
    for bench, rng in random_benches(120, least_mm_s=200, counts_scans=counts_scans, sensors=HOME_SWITCH):
        due_mm, stall_ms = due_in(bench, 200), rng.randint(20, 60)
        drops_in_ms = 200 + bench.gate_ms + 250_000 / bench.speed_mm_s
        bench.run(rng.choice([200, drops_in_ms]) + rng.uniform(-120, 60))
        before_mm = bench.belt_mm
        bench.scan(stall_ms)
        is_forced = before_mm < due_mm < bench.belt_mm - travel_mm(bench, bench.scan_ms / 2)
        bench.run(drops_in_ms + bench.gate_ms)
        assert bench.results[1] in (Result.FIRED, Result.LATE if is_forced else Result.FIRED)
        assert not any(status.stop_bits or status.heartbeat_lost for status in bench.statuses)
        assert bench.plc.registers[40] <= bench.gate_ms + bench.scan_ms + 10


def test_the_station_is_shown_no_count_that_is_out_of_step_with_the_clock():
    bench = PlcBench(counts_scans=True)
    bench.scan(stall_ms=60)
    bench.run(200)
    assert len({(status.encoder - 6 * status.clock_ms) % 2**32 for status in bench.statuses}) == 1


@either_clock
def test_a_stall_on_a_standing_belt_is_no_stuck_gate(counts_scans):
    bench = PlcBench(counts_scans=counts_scans, speed_mm_s=0, stated_ms=40, sensors=HOME_SWITCH)
    bench.plc.maintenance_key = True
    bench.test_fire()
    bench.run(540)  # the gate drops in the next scan
    bench.scan(stall_ms=60)
    bench.run(1000)
    assert (bench.results, bench.plc.stop_bits) == ({0: Result.FIRED}, 0)


@pytest.mark.parametrize("jump_mm", [25, -25, 90, 3000])
def test_a_jump_stops_the_line_and_fires_no_gate(jump_mm):
    for bench, rng in random_benches(60, least_mm_s=200):
        due_in(bench, 2 * bench.scan_ms + rng.uniform(60, 80))
        bench.run(bench.scan_ms)
        bench.miscounted_mm = jump_mm
        bench.run(150)
        assert (bench.plc.stop_bits & Stop.ENCODER, bench.fired_at_mm) == (Stop.ENCODER, [])


def test_an_encoder_that_dies_at_speed_stops_the_line():
    for bench, _ in random_benches(60, least_mm_s=1000):
        bench.is_encoder_dead = True
        bench.run(30)
        assert bench.plc.stop_bits == Stop.ENCODER


def test_the_hardest_braking_is_no_jump():
    for bench, _ in random_benches(60):
        bench.acceleration_mm_s2 = -15_000
        bench.run(300)
        assert not bench.plc.stop_bits


def test_a_carton_that_slips_into_the_next_ones_place_is_not_taken_for_it():
    bench = twin_bench(sensors={})
    first, second = bench.divert(1000, lane=1), bench.divert(1800, lane=2)
    first.front_mm, second.front_mm = second.front_mm, second.front_mm + 700
    bench.divert(3400, lane=2)
    bench.run(3600)
    assert bench.results == {1: Result.NOT_AT_EYE, 2: Result.NOT_AT_EYE, 3: Result.ARRIVED}
    assert first.lane is second.lane is None


@pytest.mark.parametrize(
    ("length_mm", "result", "stop"), [(300, Result.CUT_SHORT, Stop.JAM), (40, Result.NOT_AT_EYE, 0)]
)
def test_two_cartons_that_have_run_together_are_not_reported_as_one(length_mm, result, stop):
    """A short one has passed the eye before its gate is due."""
    bench = twin_bench(sensors={})
    ours = bench.divert(1000, length_mm=length_mm, gap_mm=900)
    bench.cartons.append(Carton(ours.front_mm))
    ours.front_mm += 300
    bench.run(1500)
    assert (bench.results, bench.plc.stop_bits) == ({1: result}, stop)


@pytest.mark.parametrize(("slip_mm", "result"), [(30, Result.ARRIVED), (80, Result.TOO_CLOSE)])
def test_a_gate_fires_only_if_it_can_stay_out_for_a_carton_that_has_slipped(slip_mm, result):
    bench = twin_bench(sensors={})
    bench.divert(1000, gap_mm=345).front_mm += slip_mm
    bench.run(1500)
    assert bench.results == {1: result}


def test_a_stroke_that_gives_way_to_the_next_carton_is_not_reported_as_fired():
    bench = twin_bench(sensors={"has_lane_eye": False})
    bench.cartons.append(follower := Carton(bench.divert(1000).front_mm + 300 + 150))
    bench.run(1500)
    assert (bench.results, follower.lane) == ({1: Result.CUT_SHORT}, None)


def test_a_gate_that_stays_home_through_a_short_stroke_is_stuck():
    bench = twin_bench(speed_mm_s=6000, sensors=HOME_SWITCH)
    bench.stuck = {1}
    bench.divert(1000, length_mm=20, gap_mm=1000)
    bench.run(500)
    assert (bench.results, bench.plc.stop_bits) == ({1: Result.CUT_SHORT}, Stop.GATE_STUCK)


def test_a_lane_eye_alone_finds_a_gate_that_is_stuck_out():
    bench = twin_bench(sensors={"has_home_switch": False})
    bench.raised[2], bench.stuck = 1, {2}
    bench.cartons.append(Carton(bench.belt_mm))
    bench.run(1000)
    assert (bench.plc.stop_bits, bench.statuses[-1].stop_lane) == (Stop.GATE_STUCK, 2)


@pytest.mark.parametrize("lane_eye_ms", [100, 1200])
@pytest.mark.parametrize("is_first_lost", [False, True])
def test_a_carton_is_not_reported_as_arrived_for_the_edge_of_the_next(lane_eye_ms, is_first_lost):
    bench = twin_bench(sensors={"eye_to_gate": 0}, lane_eye_ms=lane_eye_ms)
    bench.divert(500).front_mm += 100_000 * is_first_lost
    bench.divert(1300)
    bench.run(3400)
    assert bench.results == dict.fromkeys([1, 2], Result.NOT_ARRIVED if is_first_lost else Result.ARRIVED)


def test_what_passes_a_lane_eye_during_a_stop_is_no_arrival():
    bench = twin_bench(sensors={}, lane_eye_ms=1500)
    bench.divert(500)
    bench.run(900)
    bench.plc.guard_open = True
    bench.run(1500)
    assert bench.results == {1: Result.CUT_SHORT}


@pytest.mark.parametrize(("gate_ms", "timed_ms"), [(60, 60), (300, 300), (10**6, 0)])
def test_a_slow_gate_is_timed_through_the_stop_and_a_stuck_one_is_not(gate_ms, timed_ms):
    bench = twin_bench(sensors={})
    bench.divert(500)
    bench.run(500)
    bench.gate_ms = gate_ms
    bench.run(1500)
    bench.gate_ms = 60
    bench.run(100)
    assert (bench.plc.registers[40:42], bench.plc.stop_bits) == ([timed_ms, 0], Stop.GATE_STUCK * (gate_ms > 60))
