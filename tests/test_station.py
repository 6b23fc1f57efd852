"""What the core shows to other threads, and when it cycles."""

import numpy as np
import pytest

from sorter.config.station import load_station
from sorter.control.gates import Output, Pulse
from sorter.control.schedule import CYCLE_S, CycleSchedule
from sorter.faults import Fault
from sorter.files import ASSETS
from sorter.records import Frame
from sorter.routing.plan import SortPlan
from sorter.station import Station, gates_for
from sorter.vision.pipeline import VisionPipeline
from sorter.vision.view import BeltView


def test_a_snapshot_stays_as_it_was_taken(recogniser):
    config = load_station(ASSETS / "calibration" / "station.toml")
    plan = SortPlan(recogniser, "first", {"peach": 1})
    station = Station(
        config, plan, VisionPipeline(BeltView.measured(config.belt)), gates_for(config, lambda: 1), 0, [(1, "peach")]
    )
    before = station.snapshot()
    station.change(SortPlan(recogniser, "second", {"iced-tea": 1}))
    station.set_teaching(True)
    station.on_camera_error("Unplugged.")
    station.cycle(5)
    after = station.snapshot()
    assert (before.faults, before.plan.model, before.draining, before.is_teaching) == ({}, "first", (), False)
    assert (after.plan.model, after.draining, after.is_teaching) == ("second", (1,), True)
    assert after.faults[Fault.NO_FRAMES] == "Unplugged."
    with pytest.raises(TypeError):
        after.faults[Fault.JAM] = ""


@pytest.mark.parametrize("is_answer_due", [False, True])
def test_the_core_cycles_for_a_frame_an_awaited_reading_or_the_time(is_answer_due):
    schedule = CycleSchedule(0)
    schedule.note_cycle(Output(is_answer_due=is_answer_due), 1)
    assert not schedule.is_due(1, has_frame=False, has_reading=False)
    assert schedule.is_due(1, has_frame=True, has_reading=False)
    assert schedule.is_due(1, has_frame=False, has_reading=True) == is_answer_due
    assert schedule.is_due(1 + CYCLE_S, has_frame=False, has_reading=False)


def test_a_rest_skips_frames_and_puts_off_the_next_cycle():
    schedule = CycleSchedule(0)
    schedule.note_cycle(Output(rest_until_s=1.15), 1)
    assert [schedule.wants(Frame(np.zeros(0), time_s)) for time_s in (1.1, 1.15)] == [False, True]
    assert schedule.due_s == 1.15 + CYCLE_S


def test_only_news_hurries_the_link():
    schedule = CycleSchedule(0)
    assert schedule.note_cycle(Output(pulses=(Pulse(1, 2, 2.3),)), 1)
    assert not schedule.note_cycle(Output(pulses=(Pulse(1, 2, 2.4),)), 1)
