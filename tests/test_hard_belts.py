"""Other people's belts, light and items. Each case has its right result."""

from dataclasses import replace

import pytest
from helpers import DATA, make_run, needs_data

from sorter.faults import Fault
from sorter.sim.score import is_in_own_lane, lying_alone

QUICK = {"camera": {"frames_per_s": 30}, "gates": {"count": 3}}


def run_line(recogniser, scenario="standard", cartons=16, prepare=None, **changes):
    """The run, its result, and the faults that the station named once the belt ran."""
    settings = {key: QUICK.get(key, {}) | changes.pop(key, {}) for key in QUICK}
    run, faults = make_run(recogniser, scenario, cartons=cartons, **settings, **changes), set()
    if prepare:
        prepare(run.line)
    result = run.run(lambda frame: frame.time_s > 1 and faults.update(run.station.faults))
    assert (result.score.misrouted, result.score.strangers_passed, result.score.jammed) == (0, 0, 0), result
    assert result.audit.seen_unrecorded == 0, result
    return run, result, faults


def assert_one_record_each(result):
    assert (result.records, result.phantoms) == (result.score.cartons, 0), result


def assert_sorted(result):
    assert_one_record_each(result)
    assert result.score.right_lane == result.score.sortable > 0, result


@pytest.mark.parametrize(
    "scenario",
    ["modular-belt", "perforated-belt", "roller-bed", "bracket", "hard-shadows", "swaying-camera", "shrink-wrap"],
)
def test_it_sorts_as_on_a_plain_belt(recogniser, scenario):
    _, result, faults = run_line(recogniser, scenario)
    assert_sorted(result)
    assert not faults


@needs_data
@pytest.mark.parametrize("picture", ["modular-grey.png", "modular-blue.png", "white-perforated-belt.jpg"])
def test_it_sorts_on_pictures_of_belts_from_elsewhere(recogniser, picture):
    assert_sorted(run_line(recogniser, cartons=24, belt={"picture": str(DATA / "belts" / picture)})[1])


def assert_sorted_after_two_laps(run, faults):
    learned_mm = 2 * run.line.scenario.loop_mm + run.line.scenario.camera.view_mm / 2
    later = [carton for carton in run.line.cartons if carton.place_mm > learned_mm]
    assert len(later) > 15
    assert all(is_in_own_lane(carton) for carton in later if carton.is_sortable)
    assert sum(outcome.item.span.lead_mm > later[0].lead_mm - 100 for outcome in run.outcomes) == len(later)
    assert Fault.BELT_MARKED in faults


def test_a_label_and_tape_are_belt_after_two_laps_and_the_operator_is_told(recogniser):
    run, _, faults = run_line(recogniser, "stuck-label", cartons=30)
    assert_sorted_after_two_laps(run, faults)


@needs_data
def test_marks_in_a_picture_from_elsewhere_are_belt_after_two_laps(recogniser):
    run, _, faults = run_line(recogniser, cartons=30, belt={"picture": str(DATA / "belts" / "stuck-label.png")})
    assert_sorted_after_two_laps(run, faults)


@pytest.mark.parametrize("product", ["ambrosial-yoghurt", "spicy-beef-noodles"])  # white, and black
def test_a_carton_on_a_known_label_is_still_a_carton(recogniser, product):
    def onto_the_label(line):
        (label,) = line.marks
        for lap, carton in enumerate(line.cartons, 3):
            carton.place_mm, carton.across_mm = label.place_mm + lap * label.loop_mm, label.across_mm

    feed = {"strangers": 0, "products": [product]}
    run, _, faults = run_line(recogniser, cartons=4, prepare=onto_the_label, feed=feed, belt={"labels": 1})
    assert Fault.BELT_MARKED in faults
    assert all(map(is_in_own_lane, run.line.cartons))


def test_a_label_that_is_hidden_on_its_second_lap_is_belt_on_its_third(recogniser):
    def hide_the_label_once(line):
        (label,) = line.marks
        for lap, carton in zip((1, 4.5), line.cartons, strict=True):
            carton.place_mm, carton.across_mm = label.place_mm + lap * label.loop_mm, label.across_mm

    feed = {"strangers": 0, "products": ["peach"]}
    _, result, faults = run_line(recogniser, cartons=2, prepare=hide_the_label_once, feed=feed, belt={"labels": 1})
    assert (result.phantoms, faults) == (1, {Fault.BELT_MARKED})


@pytest.mark.parametrize(("pitch_mm", "height_mm"), [(500, 1), (1000, 60), (4000, 100)])  # the loop has 4000
def test_identical_unknown_items_at_an_even_pitch_are_never_belt(recogniser, pitch_mm, height_mm):
    def in_one_row(line):
        for number in range(len(line.cartons)):
            line.cartons[number] = replace(line.cartons[0], place_mm=2500 + number * pitch_mm, across_mm=40)

    feed = {"strangers": 1, "size_mm": [200, 120, height_mm], "angle_deg": [0, 0]}
    _, result, faults = run_line(recogniser, cartons=max(6, 15_000 // pitch_mm), prepare=in_one_row, feed=feed)
    assert_one_record_each(result)
    assert Fault.BELT_MARKED not in faults


def test_an_empty_black_belt_under_a_noisy_camera_has_no_items(recogniser):
    _, result, faults = run_line(recogniser, "noisy-camera", cartons=2, feed={"first_mm": 20_000, "strangers": 0})
    assert_sorted(result)
    assert not faults


def test_a_bracket_that_is_fitted_later_captures_no_bag(recogniser):
    def fit_bracket(line):
        draw = line.camera.draw

        def with_bracket(moment):
            frame = draw(moment)
            if moment.time_s > 3:
                frame[:75, 290:350] = (40, 170, 220)
            return frame

        line.camera.draw = with_bracket

    _, result, faults = run_line(recogniser, "bags", prepare=fit_bracket, belt={"surface": "rollers"})
    assert_one_record_each(result)
    assert Fault.JAM not in faults


def test_a_belt_that_is_never_empty_has_each_round_item_once_and_none_touching(recogniser):
    feed = {"goods": "produce", "first_mm": 0, "gap_mm": [15, 30], "strangers": 0}
    run, result, _ = run_line(recogniser, cartons=40, feed=feed, belt={"width_mm": 160, "speed_mm_s": 600})
    assert_one_record_each(result)
    assert "touching" not in {outcome.reason for outcome in run.outcomes}


@pytest.mark.parametrize("scenario", ["flicker", "sun-patch"])
def test_flicker_and_sunlight_are_sorted_through(recogniser, scenario):
    assert_sorted(run_line(recogniser, scenario, cartons=24, feed={"strangers": 0})[1])


def test_damage_still_shows_through_sun_glare_and_a_trail_and_the_light_is_named(recogniser):
    feed = {"strangers": 0, "damaged": 0.5, "damage_area": [0.1, 0.2], "wrapped": 0.5}
    _, result, faults = run_line(recogniser, "sun-patch", cartons=24, feed=feed, camera={"trail": 0.15})
    assert_sorted(result)
    assert (result.score.damaged > 7, result.score.damaged_passed) == (True, 0)
    assert faults == {Fault.UNEVEN_LIGHT}


@pytest.mark.parametrize(("gain", "fault"), [(0.3, None), (0.12, Fault.POOR_LIGHT)])
def test_light_that_fails_leaves_one_record_each(recogniser, gain, fault):
    _, result, faults = run_line(recogniser, events=[{"kind": "light", "carton": 4, "gain": gain}])
    assert_one_record_each(result)
    assert faults == {fault} - {None}
    assert result.reasons.get("camera_fault", 0) >= 12 if fault else result.score.right_lane == result.score.sortable


def test_a_station_that_starts_in_the_dark_says_so_and_sorts_once_there_is_light(recogniser):
    events = [{"kind": "light", "carton": 1, "before_mm": 9000, "gain": 0.1}, {"kind": "light", "carton": 7, "gain": 1}]
    run, result, faults = run_line(recogniser, events=events, feed={"strangers": 0})
    assert_one_record_each(result)
    assert faults == {Fault.POOR_LIGHT}
    assert all(map(is_in_own_lane, run.line.cartons[-5:]))


def test_a_trail_behind_each_item_makes_no_second_record(recogniser):
    assert_sorted(run_line(recogniser, "trails")[1])


def test_an_item_longer_than_the_view_has_one_record_with_its_length(recogniser):
    run, result, _ = run_line(recogniser, "long-items", cartons=5)
    assert_one_record_each(result)
    assert [outcome.item.size_mm[0] for outcome in run.outcomes] == pytest.approx([3000] * 5, abs=40)


@pytest.mark.parametrize("scenario", ["belt-coloured-box", "stacked", "side-by-side"])
def test_nothing_rides_into_a_lane_with_a_carton(recogniser, scenario):
    run, result, _ = run_line(recogniser, scenario, cartons=24)
    alone = lying_alone(run.line.cartons, run.line.scenario)
    assert len(alone) <= 18
    assert all(carton.moved_by_lane is None for carton in run.line.cartons if carton not in alone)
    assert all(is_in_own_lane(carton) for carton in alone if carton.is_sortable)
    assert result.reasons["touching"] >= 4


def test_a_carton_that_hides_another_beneath_it_is_known_by_its_size(recogniser):
    def put_one_beneath(line):
        lower = replace(line.cartons[-1], own_lane=None, size_mm=(120, 90, 110))
        line.cartons[-1:] = lower, replace(line.cartons[-1], lies_on=lower)

    run, _, _ = run_line(recogniser, cartons=4, prepare=put_one_beneath, feed={"strangers": 0, "products": ["peach"]})
    assert [outcome.reason for outcome in sorted(run.outcomes, key=lambda each: each.item.id)] == [None] * 3 + [
        "touching"
    ]


def test_a_station_that_starts_with_its_lens_capped_says_so_and_learns_the_belt_later(recogniser):
    events = [
        {"kind": "light", "carton": 1, "before_mm": 9000, "gain": 0.01},
        {"kind": "light", "carton": 4, "gain": 1},
    ]
    run, faults = make_run(recogniser, cartons=12, events=events, feed={"strangers": 0}, **QUICK), set()
    result = run.run(lambda frame: frame.time_s > 1 and faults.update(run.station.faults))
    assert (faults, result.phantoms, result.score.misrouted) == ({Fault.BLIND}, 0, 0)
    assert all(map(is_in_own_lane, run.line.cartons[-5:]))


def test_spans_are_as_tight_after_a_year_of_belt_travel(recogniser):
    def after_a_year(run):
        run.station.belt._estimator.restart(0, 3e10, 0)
        run.run()
        return [outcome.item.span.tail_mm - outcome.item.span.lead_mm for outcome in run.outcomes]

    new, old = (make_run(recogniser, cartons=5, **QUICK) for _ in range(2))
    new.run()
    spans_mm = [outcome.item.span.tail_mm - outcome.item.span.lead_mm for outcome in new.outcomes]
    assert after_a_year(old) == pytest.approx(spans_mm, abs=7)
