"""The simulator can fail a station, and repeats from a seed."""

import pytest
from helpers import make_line, make_run

from sorter.sim.score import score

TWO_PRODUCTS = {"cartons": 10, "feed": {"strangers": 0, "products": ["iced-tea", "braised-beef-noodles"]}}


def gates_off_by(error_mm):
    gate = {"length_mm": 100, "stroke_ms": 60, "return_ms": 60}
    return {"gates": [gate | {"lane": n, "from_camera_mm": 500 + 1000 * n + error_mm} for n in range(1, 14)]}


def test_true_settings_score_in_full(recogniser):
    assert make_run(recogniser, **TWO_PRODUCTS, station=gates_off_by(0)).run().score.right_lane == 10


@pytest.mark.parametrize("error_mm", [-200, 200, 700])
def test_wrong_gate_distance_lowers_the_score(recogniser, error_mm):
    result = make_run(recogniser, **TWO_PRODUCTS, station=gates_off_by(error_mm)).run().score
    assert result.right_lane <= 5
    assert result.misrouted + result.jammed > 0


def test_swapped_lanes_are_misroutes(recogniser):
    swapped = {"routes": {"iced-tea": 2, "braised-beef-noodles": 1}}
    result = make_run(recogniser, **TWO_PRODUCTS, station=swapped).run().score
    assert (result.misrouted, result.right_lane) == (10, 0)


def test_late_commands_lower_the_score_into_rejects(recogniser):
    result = make_run(recogniser, **TWO_PRODUCTS, plc={"write_delay_ms": 900}).run()
    assert result.score.right_lane <= 5
    assert result.score.misrouted == result.score.jammed == 0
    assert result.reasons["too_late"] >= 5


def test_a_gate_moves_whatever_is_in_front_of_it():
    line = make_line(cartons=20)
    for belt_mm in range(0, 30_000, 15):
        line.gates.step({2}, 10, belt_mm, belt_mm + 15)
    result = score(line.cartons)
    assert result.strangers_passed == result.strangers == 1
    assert result.right_lane == sum(carton.own_lane == 2 for carton in line.cartons)
    assert result.misrouted == result.sortable - result.right_lane


def test_same_seed_same_run(recogniser):
    runs = [make_run(recogniser, seed=seed, cartons=4, gates={"count": 2}) for seed in (5, 5, 6)]
    for run in runs:
        run.run()
    assert runs[0].outcomes == runs[1].outcomes != runs[2].outcomes
