"""The station skips work that it can do without. None of that may change a result."""

import numpy as np
import pytest
from helpers import make_run

from sorter.parallel import in_order
from sorter.service.timings import Timings


def looks_of(run):
    looks = []
    run.station.inspection.on_result = lambda look: looks.append((look.belt_mm, len(look.crops), len(look.outlines)))
    return looks


@pytest.mark.parametrize(("scenario", "gap_mm"), [("standard", 16_000), ("fast", 9000)])
def test_carton_that_comes_after_a_rest_is_sorted(recogniser, scenario, gap_mm):
    feed = {"gap_mm": [gap_mm, gap_mm + 200], "strangers": 0}
    run = make_run(recogniser, scenario, cartons=5, feed=feed, gates={"count": 2})
    looks = looks_of(run)
    result = run.run()
    assert (result.score.right_lane, result.records) == (5, 5)
    steps = np.diff([look[0] for look in looks]) / run.line.scenario.camera.view_mm
    with_carton = np.array([look[2] > 0 for look in looks[:-1]])
    assert 0.15 < steps.max() < 0.3
    assert steps[with_carton].max() < 0.11


def test_stop_and_lost_link_are_noticed_during_a_rest(recogniser):
    events = [
        {"kind": kind, "carton": 1, "before_mm": before_mm, "for_s": 2}
        for kind, before_mm in (("emergency_stop", 14_000), ("link_down", 8000))
    ]
    run, faults = make_run(recogniser, cartons=2, feed={"first_mm": 20_000, "strangers": 0}, events=events), set()
    result = run.run(on_frame=lambda frame: frame.time_s > 2 and faults.update(run.station.faults))
    assert faults == {"line_stopped", "no_plc"}
    assert result.score.right_lane == 2


@pytest.mark.parametrize(("feed", "least", "most"), [({}, 1, 1.2), ({"damaged": 1}, 2, 3), ({"strangers": 1}, 2, 3)])
def test_only_a_clear_carton_gets_by_with_one_view(recogniser, feed, least, most):
    run = make_run(recogniser, cartons=10, feed={"strangers": 0} | feed, gates={"count": 2})
    looks = looks_of(run)
    run.run()
    assert least <= sum(look[1] for look in looks) / 10 <= most


def test_seam_beside_a_small_pack_does_not_cost_it_its_lane(recogniser):
    run = make_run(recogniser, "fast", cartons=40, feed={"strangers": 0, "first_mm": 3000}, gates={"count": 2})
    loop_mm = run.line.camera._loop_px / run.line.scenario.camera.px_per_mm
    seam_mm = loop_mm / 2 + run.line.scenario.camera.view_mm / 2
    for lap, carton in enumerate(run.line.cartons):  # its front or its back lies at the seam, give or take
        end_mm = (-1) ** lap * (carton.reach_mm[0] + 0.8 * (lap - 25))
        carton.place_mm = (lap + 2) * loop_mm + seam_mm + end_mm
    assert run.run().score.right_lane >= 38


def test_parallel_work_keeps_its_order_and_its_errors_and_reads_little_ahead():
    jobs = iter(range(-50, 50))
    futures = in_order(lambda number: 100 // number, jobs)
    assert [next(futures).result() for _ in range(2)] == [-2, -3]
    rest = list(futures)
    assert [bool(future.exception()) for future in rest] == [number == 0 for number in range(-48, 50)]
    jobs = iter(range(1000))
    next(in_order(str, jobs))
    assert next(jobs) < 20


def test_command_is_timed_from_its_own_frame_though_it_waits_behind_another():
    timings = Timings()
    for arrived_s, waiting, status_s in ((1.0, [7], 0.5), (2.0, [7, 8], 1.5), (3.0, [8], 2.5), (4.0, [], 4.5)):
        timings.note_commands(waiting, arrived_s, status_s)
    assert list(timings.commands_s) == [1.5, 2.5]
