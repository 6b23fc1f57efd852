"""What goes wrong on real belts, each as a scenario with its right result."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import make_run

from sorter.faults import Fault
from sorter.files import write_picture


def assert_all_sorted(run):
    result = run.run()
    score = result.score
    assert (score.right_lane, score.misrouted, score.strangers_passed) == (score.sortable, 0, 0), result
    assert (result.records, result.phantoms) == (score.cartons, 0)
    assert run.line.gates.strokes == score.sortable
    assert len({outcome.item.id for outcome in run.outcomes}) == score.cartons


@pytest.mark.parametrize(
    "scenario",
    ["standard", "fast", "lost-frames", "dirty-belt", "even-pitch", "changing-light", "dark-belt", "pale-belt"],
)
def test_each_carton_has_one_record_one_stroke_and_its_own_lane(recogniser, scenario):
    assert_all_sorted(make_run(recogniser, scenario, cartons=26))


def test_five_minute_stop_under_the_camera(recogniser):
    run = make_run(recogniser, "long-stop", camera={"frames_per_s": 20})
    assert_all_sorted(run)
    assert run.line.time_s > 300


def test_touching_cartons_are_never_given_one_name(recogniser):
    result = make_run(recogniser, "touching", cartons=40, feed={"strangers": 0}).run()
    assert result.score.misrouted == result.score.jammed == 0
    assert result.reasons["touching"] >= 6
    assert set(result.reasons) <= {"touching", "too_close"}
    assert result.score.right_lane >= 15


def test_belt_that_is_never_empty(recogniser):
    run = make_run(recogniser, "busy-start", cartons=20, feed={"strangers": 0})
    result = run.run()
    assert (result.records, result.phantoms, result.score.misrouted) == (20, 0, 0)
    assert all(carton.moved_by_lane == carton.own_lane for carton in run.line.cartons[3:])


def test_belt_coloured_stripe_leaves_one_item_with_its_true_length(recogniser):
    run = make_run(recogniser, "striped", cartons=20)
    assert run.run().records == 20
    spans = sorted(outcome.item.span for outcome in run.outcomes)
    for carton, span in zip(run.line.cartons, spans, strict=True):
        assert span.tail_mm - span.lead_mm == pytest.approx(carton.tail_mm - carton.lead_mm + 20, abs=35)


def test_gaps_too_short_for_the_stroke(recogniser):
    result = make_run(recogniser, cartons=40, feed={"gap_mm": [100, 450], "strangers": 0}).run()
    assert result.score.misrouted == result.score.jammed == 0
    assert set(result.reasons) == {"too_close"}
    assert result.score.right_lane >= 5


def test_speed_changes_and_a_full_lane(recogniser):
    run = make_run(
        recogniser, "stop-and-go", cartons=30, feed={"strangers": 0, "products": ["peach", "braised-beef-noodles"]}
    )
    result = run.run()
    assert result.score.misrouted == result.score.jammed == 0
    assert set(result.reasons) <= {"lane_full", "too_close"}
    assert result.reasons["lane_full"] >= 1
    assert result.score.right_lane + result.reasons["lane_full"] >= 28


def test_cartons_on_their_way_at_an_emergency_stop_go_to_reject(recogniser):
    events = [{"kind": "emergency_stop", "carton": 10, "for_s": 2}]
    run = make_run(recogniser, cartons=16, events=events, feed={"strangers": 0, "products": ["spicy-beef-noodles"]})
    result = run.run()
    assert [carton.moved_by_lane for carton in run.line.cartons[:10]] == [None] * 10  # all short of lane 13
    assert [carton.moved_by_lane for carton in run.line.cartons[-3:]] == [13] * 3
    assert set(result.reasons) == {"line_stopped"}


def test_belt_that_was_not_seen_counts_as_occupied(recogniser):
    events = [{"kind": "drop_frames", "carton": 4, "before_mm": 300, "frames": 90}]
    run = make_run(recogniser, cartons=12, events=events, feed={"strangers": 0})
    result = run.run()
    assert result.score.misrouted == result.score.jammed == 0
    assert run.line.cartons[3].moved_by_lane is None
    assert run.line.cartons[-1].moved_by_lane is not None


def test_products_share_lanes_and_one_without_a_lane_is_rejected(recogniser):
    assert_all_sorted(make_run(recogniser, cartons=12, gates={"count": 3}))
    run = make_run(recogniser, cartons=3, feed={"strangers": 0, "products": ["peach"]})
    run.station.change(run.station.plan._replace(routes={}))
    assert run.run().reasons == {"no_lane": 3}


@pytest.mark.parametrize("frames_per_s", [2.5, 3])
def test_cartons_seen_only_once_or_twice_still_block_their_neighbours(recogniser, frames_per_s):
    run = make_run(recogniser, seed=2, cartons=24, camera={"frames_per_s": frames_per_s}, feed={"gap_mm": [60, 450]})
    result = run.run()
    assert result.score.misrouted == result.score.jammed == result.score.strangers_passed == 0
    assert "unrecorded" not in result.reasons


@pytest.mark.parametrize(  # the belt is about 72; these are the contrasts that the docs state
    ("grey", "size_mm", "gap_mm"),
    [(grey, (70, 120, 60), 0) for grey in (25, 40, 110)] + [(grey, (130, 150, 100), 120) for grey in (25, 40, 55, 110)],
)
def test_plain_grey_item_behind_a_carton_is_not_swept_into_its_lane(recogniser, tmp_path, grey, size_mm, gap_mm):
    write_picture(tmp_path / "grey.png", np.full((40, 40, 3), grey, np.uint8))
    feed = {"strangers": 0, "products": ["peach"], "angle_deg": [0, 0], "gap_mm": [900, 900]}
    run = make_run(recogniser, cartons=3 if gap_mm else 16, feed=feed)
    for carton in list(run.line.cartons):
        place_mm = carton.tail_mm + gap_mm + size_mm[0] / 2
        run.line.cartons.append(
            replace(carton, own_lane=None, face=tmp_path / "grey.png", size_mm=size_mm, place_mm=place_mm)
        )
    run.line.cartons.sort(key=lambda carton: carton.place_mm)
    assert run.run().score.strangers_passed == 0


def test_stop_just_after_the_camera_does_not_cost_a_slow_gate_its_carton(recogniser):
    events = [{"kind": "stop", "carton": 2, "before_mm": -260, "for_s": 1}]
    assert_all_sorted(
        make_run(recogniser, cartons=3, events=events, gates={"return_ms": 250}, feed={"gap_mm": [1500, 1500]})
    )


def test_cartons_are_recorded_while_the_plc_is_silent(recogniser):
    events = [{"kind": "link_down", "carton": 4, "for_s": 3}]
    run = make_run(recogniser, cartons=16, events=events, feed={"strangers": 0})
    result = run.run()
    assert (result.records, result.score.misrouted, result.score.jammed) == (16, 0, 0)
    assert result.reasons == {"no_plc": result.score.rejected}
    assert run.line.cartons[-1].moved_by_lane is not None


def test_covered_lens_is_a_fault_for_as_long_as_it_lasts(recogniser):
    events = [{"kind": "light", "carton": 2, "gain": 0.03}, {"kind": "light", "carton": 12, "gain": 1}]
    run = make_run(recogniser, cartons=16, events=events, feed={"strangers": 0})
    blind = []
    result = run.run(on_frame=lambda frame: blind.append(Fault.BLIND in run.station.faults))
    assert np.count_nonzero(np.diff(blind)) == 2
    assert sum(blind) > 250
    assert result.score.misrouted == 0
    assert all(carton.moved_by_lane for carton in run.line.cartons[13:])


def test_dense_train_whose_pitch_is_one_look_is_no_jam(recogniser):
    feed = {"size_mm": [70, 50, 20], "gap_mm": [5, 10]}
    result = make_run(recogniser, cartons=120, feed=feed).run()
    assert "line_stopped" not in result.reasons
    assert (result.audit.faults, result.score.misrouted) == (0, 0)
