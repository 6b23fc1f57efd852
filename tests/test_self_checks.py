"""Wrong settings and faults that leave no other trace, in virtual time: each is corrected, or named before harm."""

import math
from contextlib import closing

import pytest
from helpers import make_run

from sorter.config.toml import overlaid
from sorter.control.recall import Recaller
from sorter.devices.relay import link_for
from sorter.errors import InUseError
from sorter.faults import Fault
from sorter.harness.search import run_trial, shrunk
from sorter.harness.wire import Wire
from sorter.journal.writer import Journal
from sorter.records import Drift, Identification, Outcome, Proof, Reason, Recall, Span, TrackedItem
from sorter.sim.random_faults import faulty_line, healthy_line

QUICK = {
    "cartons": 12,
    "camera": {"size_px": [480, 384], "frames_per_s": 15},
    "gates": {"count": 4},
    "feed": {"strangers": 0},
}
RELAY = {"belt": {"speed_mm_s": 800}, "plc": {"kind": "pulse-module", "scan_ms": 2}}


def quick_run(recogniser, *events, **changes):
    return make_run(recogniser, **overlaid(QUICK, changes | {"events": list(events)}))


def result_of(recogniser, *events, **changes):
    """Whatever else happens, no carton is misrouted in silence, and every record is true."""
    result = quick_run(recogniser, *events, **changes).run()
    assert (result.audit.silent_misroutes, result.audit.untrue_records) == (0, 0), result
    return result


def gate_entries(**wrong):
    """Four true gates, but for the second."""
    gate = {"length_mm": 100, "stroke_ms": 60, "return_ms": 60}
    gates = [gate | {"lane": lane, "from_camera_mm": 500 + 1000 * lane} for lane in range(1, 5)]
    return {"gates": [gates[0], gates[1] | wrong, *gates[2:]]}


@pytest.mark.parametrize(("error", "gates"), [(0.03, 4), (-0.03, 4), (0.012, 13)])
def test_a_wrong_encoder_scale_is_a_fault_before_a_gate_fires(recogniser, error, gates):
    station = {"belt": {"counts_per_mm": 4 * (1 + error)}}
    result = result_of(recogniser, station=station, gates={"count": gates}, cartons=6)
    assert result.reasons == {"self_check": 6}
    assert float(result.faults_raised["encoder_scale"].split(" is ")[1].split(",")[0]) == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize("wrong", [{"counts_per_mm": 4.05}, {"length_mm": 1012}])
def test_a_small_difference_is_allowed_for_whether_encoder_or_picture_is_wrong(recogniser, wrong):
    result = result_of(recogniser, station={"belt": wrong}, feed={"gap_mm": [400, 450]})
    assert (result.score.right_lane, list(result.faults_raised)) == (12, ["drift"])


def test_a_wheel_that_wears_is_followed_recorded_and_remembered(recogniser):
    wear = {"kind": "wheel_wear", "carton": 1, "for_s": 30, "gain": 1.008}
    kill = {"kind": "kill", "carton": 66, "for_s": 0.2}
    run, drifts = quick_run(recogniser, wear, kill, cartons=70, gates={"count": 13}), []
    result = run.run(lambda _: run.line.injector.lasts("kill") and drifts.extend(run.journal.drifts()))
    assert (drifts[0].name, drifts[0].measured) == ("belt.counts_per_mm", pytest.approx(4.026, abs=0.008))
    assert (result.score.misrouted, result.score.jammed) == (0, 0)
    assert result.audit.right_lane_outside_faults == result.audit.outside_faults > 40
    assert run.station.checks.gates[13].from_camera_mm == pytest.approx(13_500 * 1.008, abs=35)


@pytest.mark.parametrize("controller", [{}, RELAY])
@pytest.mark.parametrize(
    "event", [{"kind": "encoder_stall", "for_s": 0.3}, {"kind": "encoder_slip", "for_s": 2, "gain": 0.85}]
)
def test_an_encoder_that_misses_a_little_withdraws_the_waiting_commands(recogniser, event, controller):
    line = controller | {"belt": {"speed_mm_s": 500}, "feed": {"gap_mm": [200, 230]}, "cartons": 8}
    result = result_of(recogniser, event | {"carton": 6}, **line)
    assert (result.score.misrouted, "encoder" in result.faults_raised) == (0, True)
    assert result.reasons["line_stopped"] >= 2


@pytest.mark.parametrize("entered_ms", [0, 40, 300])
def test_the_cameras_delay_is_measured_as_the_belt_starts(recogniser, entered_ms):
    result = result_of(recogniser, camera={"delay_ms": 150}, station={"camera": {"delay_ms": entered_ms}})
    assert result.score.right_lane == 12
    assert float(result.faults_raised["drift"].split(" is ")[1].split(",")[0]) == pytest.approx(150, abs=10)


def test_no_gate_fires_on_a_delay_that_was_never_measured(recogniser):
    line = {"camera": {"delay_ms": 150}, "station": {"camera": {"delay_ms": 0}}, "belt": {"surface": "rollers"}}
    result = result_of(recogniser, **line, cartons=6)
    assert (result.reasons, result.faults_raised) == ({"self_check": 6}, {"unmeasured": "camera.delay_ms"})


@pytest.mark.parametrize("for_s", [0.3, 1.5, 1000])
def test_frames_that_become_late_fire_no_gate_until_the_delay_is_right_again(recogniser, for_s):
    run = quick_run(recogniser, {"kind": "late_frames", "carton": 4, "by_ms": 150, "for_s": for_s}, cartons=22)
    result = run.run()
    assert (result.score.misrouted, result.audit.untrue_records) == (0, 0)
    assert all(carton.moved_by_lane == carton.own_lane for carton in run.line.cartons[-3:])
    assert "self_check" in result.reasons
    assert ("drift" in result.faults_raised) == (for_s > 10)


@pytest.mark.parametrize("counter", [True, False])
def test_a_belt_that_runs_back_in_the_relay_mode_brings_the_gates_home(recogniser, counter):
    event = {"kind": "run_back", "carton": 3, "every": 6, "before_mm": -1400, "for_s": 2, "speed_mm_s": 600}
    result = result_of(recogniser, event, **overlaid(RELAY, {"plc": {"counter": counter}}), camera={"frames_per_s": 20})
    assert (result.score.misrouted, result.faults_raised["line_stopped"]) == (0, "belt ran back")
    assert result.score.right_lane >= 3


def test_a_gate_that_slows_down_is_timed_and_allowed_for(recogniser):
    slow = {"kind": "slow_gate", "carton": 1, "lane": 1, "gain": 1.6, "for_s": 1000}
    run = quick_run(recogniser, slow, gates={"sensors": True}, feed={"products": ["iced-tea"], "gap_mm": [400, 450]})
    result = run.run()
    assert (result.score.right_lane, list(result.faults_raised)) == (12, ["drift"])
    assert run.station.checks.gates[1].stroke_ms == pytest.approx(96, abs=12)


@pytest.mark.parametrize("wrong", [{"stroke_ms": 10, "return_ms": 10}, {"from_camera_mm": 2650}])
def test_a_gate_that_is_far_from_its_settings_is_named_and_no_longer_fired(recogniser, wrong):
    line = {"gates": {"sensors": True}, "feed": {"products": ["braised-beef-noodles", "walnut-milk"]}, "cartons": 20}
    run = quick_run(recogniser, station=gate_entries(**wrong), **line)
    result = run.run()
    assert (result.score.misrouted, result.audit.untrue_records) == (0, 0)
    assert "lane 2" in run.station.faults[Fault.GATE_SETTING]
    assert {(carton.own_lane, carton.moved_by_lane) for carton in run.line.cartons[-7:]} == {(2, None), (4, 4)}


def test_a_gate_that_is_a_little_off_is_followed_by_its_photo_eye(recogniser):
    line = {"gates": {"sensors": True}, "feed": {"products": ["braised-beef-noodles", "walnut-milk"]}}
    run = quick_run(recogniser, station=gate_entries(from_camera_mm=2545), **line)
    assert run.run().score.right_lane >= 9
    assert run.station.checks.gates[2].from_camera_mm == pytest.approx(2500, abs=20)


@pytest.mark.parametrize("controller", [{}, RELAY])
def test_with_no_sensors_nothing_is_sorted_unless_that_is_allowed(recogniser, controller):
    result = result_of(recogniser, station={"allow_unverified": False}, cartons=4, **controller)
    assert (result.reasons, list(result.faults_raised)) == ({"self_check": 4}, ["no_proof"])


@pytest.mark.parametrize(
    ("line", "sorted_by", "rejected_by"),
    [
        ({}, None, None),
        ({"gates": {"sensors": True}}, Proof.LANE_EYE, None),
        ({"gates": {"end_eye": True}}, Proof.END_EYE, Proof.END_EYE),
        (RELAY | {"gates": {"end_eye": True}}, Proof.END_EYE, Proof.END_EYE),
    ],
)
def test_each_outcome_names_the_sensor_that_verified_it(recogniser, line, sorted_by, rejected_by):
    run = quick_run(recogniser, **line, feed={"strangers": 0.4}, cartons=8)
    assert run.run().faults_raised == {}
    assert {(bool(each.lane), each.verified) for each in run.outcomes} == {(True, sorted_by), (False, rejected_by)}


@pytest.mark.parametrize("controller", [{}, RELAY])
@pytest.mark.parametrize(
    "event",
    [
        {"kind": "stuck_gate", "lane": 1, "at_home": True},
        {"kind": "stuck_gate", "lane": 1, "while_out": True},
        {"kind": "slip", "before_mm": -800, "by_mm": 500},
    ],
)
def test_an_end_eye_stops_the_line_for_a_stuck_gate_or_a_slip(recogniser, event, controller):
    feed = {"strangers": 0.2, "products": ["iced-tea", "walnut-milk"], "gap_mm": [800, 850]}
    result = result_of(recogniser, event | {"carton": 2}, **controller, gates={"end_eye": True}, feed=feed, cartons=26)
    assert "end_eye" in result.faults_raised
    assert result.audit.records_to_check >= 1
    assert result.audit.faults == 2  # the event, and the stop


def test_with_no_rejects_a_test_run_finds_a_gate_that_is_stuck_out(recogniser, monkeypatch):
    monkeypatch.setattr("sorter.control.limits.TEST_RUN_EVERY", 6)
    stuck = {"kind": "stuck_gate", "carton": 1, "lane": 1, "while_out": True}
    feed = {"products": ["iced-tea", "walnut-milk"]}
    run = quick_run(recogniser, stuck, gates={"end_eye": True}, feed=feed, cartons=26)
    result = run.run()
    assert Reason.TEST_RUN in [outcome.reason for outcome in run.outcomes]
    assert (result.audit.silent_misroutes, result.audit.reported_misroutes >= 3) == (0, True)


def test_what_a_stuck_gate_takes_while_the_belt_brakes_is_reported_with_its_lane(recogniser):
    stuck = {"kind": "stuck_gate", "carton": 2, "lane": 1, "while_out": True}
    line = {"gates": {"sensors": True}, "belt": {"acceleration_mm_s2": 700}}
    result = result_of(recogniser, stuck, **line, feed={"products": ["iced-tea", "walnut-milk"], "strangers": 0.4})
    assert 1 <= result.audit.reported_misroutes <= result.audit.records_to_check <= 5


@pytest.mark.parametrize("controller", [{}, overlaid(RELAY, {"plc": {"counter": False}})])
def test_a_camera_that_repeats_one_picture_of_an_empty_belt_is_a_fault_within_a_second(recogniser, controller):
    freeze = {"kind": "freeze", "carton": 1, "before_mm": 2000, "for_s": 4}
    run, times_s = quick_run(recogniser, freeze, **controller, feed={"first_mm": 6000}), []
    result = run.run(lambda frame: Fault.NO_FRAMES in run.station.faults and times_s.append(frame.time_s))
    assert times_s[0] - run.line.injector.log[0].start_s < 1
    assert result.faults_raised["no_frames"] == "It repeats one picture."
    assert (result.score.misrouted, run.line.cartons[-1].moved_by_lane) == (0, run.line.cartons[-1].own_lane)


def test_a_picture_with_no_landmarks_is_a_warning(recogniser):
    result = result_of(recogniser, belt={"width_mm": 800}, cartons=3)
    assert (list(result.faults_raised), result.score.right_lane) == (["no_landmarks"], 3)


@pytest.mark.parametrize("kind", ["pulse-module", "watchdog-module"])
def test_a_second_station_on_an_io_module_is_refused(recogniser, kind):
    first = quick_run(recogniser, **overlaid(RELAY, {"plc": {"kind": kind}}), cartons=4)
    wire, errors = Wire(first.line), []
    newcomer = link_for(first._config, wire, lambda: first.line.time_s)

    def intrude(frame):
        try:
            assert frame.time_s < 2 or newcomer.step(first._schedule.output) is None
        except InUseError as error:
            errors.append(error)

    result = first.run(intrude)
    assert (result.score.right_lane, result.faults_raised, bool(errors)) == (4, {}, True)


@pytest.mark.parametrize("seed", range(4))
def test_a_short_search_finds_no_silent_misroute_and_no_false_alarm(recogniser, seed):
    trial = run_trial(faulty_line(seed, 32), seed, recogniser)
    assert (trial.has_failed, trial.counts["faults"] >= 2) == (False, True), trial
    trial = run_trial(healthy_line(seed, 24), seed, recogniser)
    assert (trial.has_failed, trial.alarms, trial.counts["right_lane"] >= 10) == (False, [], True), trial


def test_the_search_finds_a_silent_misroute_and_shrinks_it_to_its_cause(recogniser):
    """With no sensors, nothing can notice a gate that is stuck out."""
    stuck = {"kind": "stuck_gate", "carton": 1, "lane": 1, "while_out": True}
    others = [{"kind": "light", "carton": 2, "gain": 0.9}, {"kind": "lane_full", "carton": 3, "lane": 4, "for_s": 1}]
    feed = {"products": ["iced-tea", "walnut-milk"]}
    line = overlaid(QUICK, {"events": [*others, stuck], "feed": feed, "station": {"camera": {"delay_ms": 5}}})
    small = shrunk(line, lambda changes: run_trial(changes, 1, recogniser).has_failed)
    assert (small["events"], small["station"], small["cartons"]) == ([stuck], {}, 9)


def test_a_camera_that_comes_back_with_another_delay_is_tried_at_the_end_eye_first(recogniser):
    away = {"kind": "camera_down", "carton": 6, "for_s": 2}
    late = {"kind": "late_frames", "carton": 7, "by_ms": 120, "for_s": 1000}
    run = quick_run(recogniser, away, late, gates={"count": 2, "end_eye": True}, cartons=32)
    result = run.run()
    assert (result.score.misrouted, result.score.jammed, "end_eye" in result.faults_raised) == (0, 0, True)
    assert all(carton.moved_by_lane == carton.own_lane for carton in run.line.cartons[-3:])


def test_stamps_that_jitter_raise_no_alarm(recogniser):
    stop = {"kind": "stop", "carton": 9, "for_s": 1}
    result = result_of(recogniser, stop, camera={"delay_ms": 60, "jitter_ms": 10}, cartons=20)
    assert (result.score.right_lane, result.faults_raised) == (20, {})


def test_a_flat_picture_that_repeats_is_no_fault(recogniser):
    belt = {"texture": 0, "seam": False, "stains": 0}
    result = result_of(recogniser, camera={"noise": 0}, belt=belt, feed={"gap_mm": [3000, 3000]}, cartons=3)
    assert (result.score.right_lane, result.faults_raised) == (3, {})


def test_a_gate_that_was_far_too_slow_for_a_while_sorts_again(recogniser):
    slow = {"kind": "slow_gate", "carton": 1, "lane": 1, "gain": 2.6, "for_s": 3}
    feed = {"products": ["iced-tea"], "gap_mm": [550, 600]}
    run = quick_run(recogniser, slow, gates={"count": 1, "sensors": True}, feed=feed, cartons=34)
    assert "gate_setting" in run.run().faults_raised
    assert (run.station.faults, run.line.cartons[-1].moved_by_lane) == ({}, 1)


def test_a_new_wheel_ends_the_drift_that_was_followed(recogniser):
    run = quick_run(recogniser, gates={"count": 13}, cartons=4)
    run.journal.write([Drift("belt.counts_per_mm", 4, 4.05, 0)], 0, 0)
    run._start(None)
    assert (run.run().score.right_lane, run.station.faults) == (4, {})


def test_a_recall_finds_its_records_after_the_wall_clock_was_set_and_after_a_restart(tmp_path):
    def outcome(number, lane):
        item = TrackedItem(number, Span(0, 1), Identification("peach", None), number)
        return Outcome(item, lane, None if lane else Reason.TEST_RUN, verified=Proof.END_EYE)

    def recalled(journal):
        return [row["id"] for row in journal.database.execute("SELECT id FROM cartons WHERE check_lanes")]

    with closing(Journal(tmp_path, 1e9)) as journal:
        journal.write([outcome(number, None if number == 4 else 1) for number in range(1, 7)], 7, 1000)
        journal.write([Recall(1, 2, (1,))], 8, 1005)
        assert recalled(journal) == [1, 2]
    with closing(Journal(tmp_path, 1e9)) as journal:
        journal.write([outcome(1, 1), Recall(-math.inf, 1, (1,))], 2, 90_000)
        assert recalled(journal) == [1, 2, 5, 6, 7]


@pytest.mark.parametrize("kind", ["camera_down", "cover"])
def test_a_pile_that_fills_the_view_while_the_camera_sees_nothing_is_a_jam(recogniser, kind):
    events = {"kind": kind, "carton": 6, "for_s": 3}, {"kind": "jam", "carton": 6, "before_mm": -1000}
    run = quick_run(recogniser, *events, cartons=32)
    assert "jam" in run.run().faults_raised
    assert run.line.cartons[-1].moved_by_lane == run.line.cartons[-1].own_lane


@pytest.mark.parametrize("before_mm", [300, 150])
def test_frames_so_late_that_the_track_is_lost_are_noticed_on_rollers(recogniser, before_mm):
    late = {"kind": "late_frames", "carton": 4, "before_mm": before_mm, "by_ms": 290, "for_s": 2.5}
    result = result_of(recogniser, late, belt={"surface": "rollers"}, gates={"count": 2})
    assert "camera_delay" in result.faults_raised
    assert (result.score.misrouted, result.score.jammed) == (0, 0)


@pytest.mark.parametrize(("kind", "slip_s"), [("camera_down", 2), ("camera_down", 0.6), ("cover", 2)])
def test_an_encoder_that_slips_while_the_camera_is_away_fires_no_gate(recogniser, kind, slip_s):
    away = {"kind": kind, "carton": 5, "before_mm": 300, "for_s": 2.5}
    slip = {"kind": "encoder_slip", "carton": 5, "before_mm": 200, "gain": 0.5, "for_s": slip_s}
    line = overlaid(RELAY, {"gates": {"first_mm": 2500}})
    result = result_of(recogniser, away, slip, **line)
    assert (result.score.misrouted, result.reasons["self_check"] >= 2, result.score.right_lane >= 3) == (0, True, True)


def test_a_belt_that_brakes_on_a_failed_encoder_recalls_all_that_was_seen(recogniser):
    stall = {"kind": "encoder_stall", "carton": 6, "before_mm": -450, "for_s": 3}
    stuck = {"kind": "stuck_gate", "carton": 6, "before_mm": -440, "lane": 1, "while_out": True}
    line = {"gates": {"sensors": True}, "belt": {"acceleration_mm_s2": 500}, "feed": {"products": ["iced-tea"]}}
    run = quick_run(recogniser, stall, stuck, **line, cartons=8)
    result = run.run()
    assert run.line.cartons[5].moved_by_lane == 1
    assert (result.audit.untrue_records, result.audit.records_to_check >= 2) == (0, True)


@pytest.mark.parametrize("kind", ["kill", "link_down"])
def test_what_a_gate_takes_until_a_watchdog_drops_it_is_recalled(recogniser, kind, monkeypatch):
    monkeypatch.setattr("sorter.sim.module.WATCHDOG_MS", 900)
    line = overlaid(
        RELAY, {"plc": {"kind": "watchdog-module"}, "feed": {"products": ["iced-tea"], "gap_mm": [250, 260]}}
    )
    run = quick_run(recogniser, {"kind": kind, "carton": 4, "before_mm": -1550, "for_s": 2}, **line, cartons=7)
    result = run.run()
    assert run.line.cartons[4].moved_by_lane == 1
    assert (result.audit.untrue_records, result.audit.records_to_check >= 1) == (0, True)


def test_strokes_between_the_last_picture_and_the_fault_are_recalled_if_the_count_has_strayed(recogniser):
    away = {"kind": "camera_down", "carton": 5, "before_mm": 300, "for_s": 2}
    slip = {"kind": "encoder_slip", "carton": 5, "before_mm": 250, "gain": 0.5, "for_s": 0.6}
    assert result_of(recogniser, away, **RELAY).audit.records_to_check == 0
    assert result_of(recogniser, away, slip, **RELAY).audit.records_to_check >= 3


def test_a_slip_that_two_cartons_show_on_rollers_stops_the_line(recogniser):
    slip = {"kind": "encoder_slip", "carton": 4, "before_mm": 300, "gain": 0.8, "for_s": 1.5}
    result = result_of(recogniser, slip, belt={"surface": "rollers"}, plc={"scan_ms": 15, "counts_per_mm": 2})
    assert "encoder" in result.faults_raised


@pytest.mark.parametrize(
    ("leads_mm", "recall"), [([200, 2000, 4500], Recall(1, 1, (1,))), ([4500, 5200], Recall(-math.inf, 0, (1,)))]
)
def test_a_recall_also_reaches_items_that_are_reported_late_and_the_last_run(recogniser, leads_mm, recall):
    recaller = Recaller(quick_run(recogniser)._config)
    recaller.begin_sweep(1000, [1])
    recaller.advance(5000, is_stopped=False, clear_until_mm=math.inf)
    for time_s, lead_mm in enumerate(leads_mm):
        span = Span(lead_mm, lead_mm + 300)
        recaller.note_item(TrackedItem(time_s, span, Identification(None, None), time_s, True, (300, 200)))
    assert recaller.recalls == [recall]
