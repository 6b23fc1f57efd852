"""What the PLC says of its sensors, and how the link reads it."""

import runpy

import pytest
from helpers import ROOT, make_run

from sorter.control.messages import Sensors
from sorter.devices.registers import decode_status
from sorter.sim import line as sim_line
from sorter.sim.plc import VirtualPlc

RELEASED = runpy.run_path(str(ROOT / "tests" / "released" / "0.1.0" / "virtual_plc.py"))


class ReleasedPlc(RELEASED["VirtualPlc"]):
    def scan(self, encoder, _elapsed_ms=None):
        super().scan(encoder)


def statuses_of(run):
    statuses = []
    run.on_reading = lambda reading: statuses.append(reading.status)
    return statuses


@pytest.mark.parametrize("has_end_eye", [False, True])
@pytest.mark.parametrize("is_blocked", [False, True])
def test_end_eye_is_shown_only_where_there_is_one(has_end_eye, is_blocked):
    plc = VirtualPlc(4, 10, 80, 40, has_end_eye=has_end_eye)
    plc.end_eye_blocked = is_blocked
    plc.scan(0)
    status = decode_status(plc.registers, True)
    assert status.sensors == Sensors.STATED | Sensors.END_EYE * has_end_eye
    assert status.end_eye_blocked == (has_end_eye and is_blocked)


def test_station_sorts_with_the_released_program(recogniser, monkeypatch):
    monkeypatch.setattr(sim_line, "VirtualPlc", lambda *settings, **_: ReleasedPlc(*settings[:5]))
    run = make_run(recogniser, cartons=6, gates={"sensors": True}, feed={"strangers": 0})
    statuses = statuses_of(run)
    assert run.run().score.right_lane == 6
    assert len(run.line.plc.registers) == 40
    assert {(status.sensors, status.return_times_ms) for status in statuses} == {(0, ())}


def test_gate_times_reach_the_station_about_once_a_second(recogniser):
    run = make_run(recogniser, cartons=6, gates={"sensors": True, "count": 24, "return_ms": 55})
    statuses = statuses_of(run)
    run.run()
    times_ms = [status.return_times_ms for status in statuses if status.return_times_ms]
    assert 0.8 * run.line.time_s < len(times_ms) < run.line.time_s + 1
    used = {outcome.lane for outcome in run.outcomes}
    assert times_ms[-1] == tuple(60 * (lane in used) for lane in range(1, 25))
    assert statuses[-1].sensors == Sensors.STATED | Sensors.GATE_SENSORS | Sensors.LANE_EYES
