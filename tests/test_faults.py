"""Faults of the belt, camera, PLC and station in virtual time: each alone with its right result, and then all mixed."""

import pickle

import pytest
from helpers import make_run

from sorter.errors import BadInputError, SorterError
from sorter.faults import Fault
from sorter.sim.events import Event

CALM = {"chaos": {"every": 10**6}, "feed": {"strangers": 0}}


def run_with(recogniser, *events, cartons=24, seed=1, scenario="chaos", **changes):
    """The run, its result, and each fault that the station named, with its detail."""
    run = make_run(recogniser, scenario, seed, **CALM | {"cartons": cartons, "events": list(events)} | changes)
    faults = {}
    result = run.run(on_frame=lambda frame: frame.time_s > 1 and faults.update(run.station.faults))
    assert_safe(result)
    assert not run.station.faults
    return run, result, faults


def assert_safe(result):
    score, audit = result.score, result.audit
    assert (score.misrouted, score.strangers_passed, audit.fired_twice, audit.gates_left_out) == (0, 0, 0, 0), result
    assert (audit.seen_unrecorded, audit.recorded_twice, audit.untrue_records) == (0, 0, 0), result
    assert audit.right_lane_outside_faults >= 0.995 * audit.outside_faults > 0, result
    assert audit.slowest_recovery_s <= 2
    assert audit.longest_stroke_mm < 1000


@pytest.mark.parametrize("before_mm", [300, 100])
def test_b9_a_carton_that_is_lifted_off_gets_no_stroke(recogniser, before_mm):
    run, result, _ = run_with(
        recogniser, {"kind": "lift", "carton": 5, "before_mm": before_mm}, gates={"sensors": False}
    )
    assert run.line.gates.strokes == result.score.right_lane >= 21


@pytest.mark.parametrize("by_mm", [-200, 200])
def test_b9_a_carton_that_is_pushed(recogniser, by_mm):
    event = {"kind": "push", "carton": 5, "before_mm": 200, "by_mm": by_mm}
    run, result, _ = run_with(recogniser, event, gates={"sensors": False})
    assert run.line.cartons[4].moved_by_lane is None
    assert (result.score.jammed, result.score.right_lane >= 21) == (0, True)


@pytest.mark.parametrize("before_mm", [200, -100])
def test_b9_a_carton_that_is_put_down_in_view(recogniser, before_mm):
    _, result, _ = run_with(
        recogniser, {"kind": "put_down", "carton": 5, "before_mm": before_mm}, gates={"sensors": False}
    )
    assert (result.score.jammed, result.score.right_lane >= 21) == (0, True)


@pytest.mark.parametrize("for_s", [0.5, 1.5, 4])
def test_b9_a_belt_that_runs_backwards_counts_nothing_twice(recogniser, for_s):
    _, result, faults = run_with(recogniser, {"kind": "run_back", "carton": 8, "for_s": for_s, "speed_mm_s": 500})
    assert faults == {Fault.LINE_STOPPED: "belt ran back"}
    assert result.records == 24


@pytest.mark.parametrize(
    ("kind", "by_mm", "fault"),
    [
        ("knock", 12, Fault.CAMERA_MOVED),
        ("knock", -150, Fault.CAMERA_MOVED),
        ("defocus", 9, Fault.OUT_OF_FOCUS),
        ("cover", 0, Fault.BLIND),
    ],
)
def test_b11_a_spoilt_camera_is_named_and_sorts_nothing(recogniser, kind, by_mm, fault):
    run, _, faults = run_with(recogniser, {"kind": kind, "carton": 6, "before_mm": 200, "by_mm": by_mm, "for_s": 4})
    assert list(faults) == [fault]
    assert [carton.moved_by_lane for carton in run.line.cartons[5:12]] == [None] * 7


def test_b11_a_restart_does_not_forget_that_the_camera_was_knocked(recogniser):
    knock, kill = {"kind": "knock", "carton": 5, "by_mm": 60, "for_s": 8}, {"kind": "kill", "carton": 7, "for_s": 0.3}
    run, _, _ = run_with(recogniser, knock, kill, cartons=40)
    assert [carton.moved_by_lane for carton in run.line.cartons[5:19]] == [None] * 14


def test_b12_nothing_grows_with_the_cartons(recogniser):
    run = make_run(recogniser, "chaos", **CALM | {"cartons": 160, "camera": {"frames_per_s": 15}})
    sizes = []

    def weigh(outcome):
        if outcome.is_final and len(run.outcomes) in (90, 150):
            station, vision = run.station, run.station.vision
            gates = vars(station._gates) | {"_new_session": None}
            kept = [station.belt.encoder, vision._occupancy, vision._belt.memory, gates]
            sizes.append(len(pickle.dumps(kept)))
            assert len(vision.tracker.passed) + len(vision.tracker.tracks) < 32 + 4
            assert len(vision._belt._at_middle) + len(station.inspection.identifier._findings) < 8
            assert len(station._dispatcher._orders) < 12

    run.on_outcome = weigh
    assert run.run().score.right_lane >= 159
    assert sizes[1] < 1.005 * sizes[0]


@pytest.mark.parametrize(("by_mm", "is_sorted"), [(40, True), (150, False), (330, False)])
def test_b13_a_carton_that_slips_after_the_camera(recogniser, by_mm, is_sorted):
    slip = {"kind": "slip", "carton": 5, "before_mm": -700, "by_mm": by_mm}
    run, result, _ = run_with(recogniser, slip, feed={"strangers": 0, "gap_mm": [400, 450]})
    assert (run.line.cartons[4].moved_by_lane is not None, result.score.jammed) == (is_sorted, 0)
    assert {outcome.plc_said for outcome in run.outcomes if outcome.lane} == {"arrived"}


@pytest.mark.parametrize("before_mm", [250, -100, -600, -1200, -2000])
def test_b13_a_jam_stops_the_belt_and_is_named(recogniser, before_mm):
    jam = {"kind": "jam", "carton": 6, "before_mm": before_mm}
    run, _, faults = run_with(recogniser, jam, cartons=40, feed={"strangers": 0, "products": ["walnut-milk"]})
    assert Fault.JAM in faults
    assert sum(not carton.is_on_belt for carton in run.line.cartons) <= 10  # the pile, by the time that the belt stands


@pytest.mark.parametrize("before_mm", [0, -1500])  # at home, and while it is out
def test_b13_a_stuck_gate_stops_the_belt_and_is_named(recogniser, before_mm):
    stuck = {"kind": "stuck_gate", "carton": 4, "before_mm": before_mm, "lane": 1}
    _, result, faults = run_with(
        recogniser, stuck, cartons=14, feed={"strangers": 0, "products": ["iced-tea"], "gap_mm": [900, 900]}
    )
    assert faults == {Fault.GATE_STUCK: "lane 1"}
    assert result.score.right_lane >= 11


def test_b14_cartons_that_are_moved_during_an_emergency_stop(recogniser):
    stop = {"kind": "emergency_stop", "carton": 8, "for_s": 3}
    run = make_run(recogniser, "chaos", **CALM | {"cartons": 22, "events": [stop], "gates": {"sensors": False}})
    line, on_their_way = run.line, []

    def meddle(_):
        if line.plc.stop_bits and line.time_s > 1 and line.speed_mm_s == 0 and not on_their_way:
            on_their_way.extend(carton for carton in line.cartons[:7] if carton.moved_by_lane is None)
            for carton in on_their_way:
                carton.crossed_at_mm, carton.place_mm = carton.place_mm, carton.place_mm - 330
        assert not (line.plc.stop_bits and line.plc.outputs)

    assert_safe(run.run(meddle))
    assert {carton.moved_by_lane for carton in on_their_way} == {None}


def test_b15_a_lane_that_changes_hands_drains_first(recogniser):
    feed = {"strangers": 0, "products": ["walnut-milk", "iced-tea"]}
    run = make_run(recogniser, "chaos", **CALM | {"cartons": 50, "feed": feed})
    station = run.station

    def step_until(condition):
        while not condition():
            run.step()

    step_until(lambda: station._dispatcher.bound_for(4) and len(run.outcomes) > 4)
    station.change(station.plan._replace(routes={"iced-tea": 4}))
    with pytest.raises(SorterError, match="still on their way"):
        station.lane_cleared(4)
    step_until(lambda: len(run.outcomes) >= 25)
    assert station.faults == {Fault.LANE_DRAINING: "lane 4"}
    assert {carton.product for carton in run.line.cartons if carton.moved_by_lane == 4} == {"walnut-milk"}
    with pytest.raises(BadInputError, match="not waiting"):
        station.lane_cleared(2)
    assert station.lane_cleared(4) == {"walnut-milk"}
    assert set(run.run().reasons) == {"lane_draining", "no_lane"}
    tea_lanes = [carton.moved_by_lane for carton in run.line.cartons if carton.product == "iced-tea"]
    assert tea_lanes == sorted(tea_lanes, key=[1, None, 4].index)
    assert tea_lanes[-1] == 4


def test_c2_a_stall_fires_no_gate_at_a_wrong_place(recogniser):
    _, result, _ = run_with(recogniser, {"kind": "stall", "carton": 6, "for_s": 2}, gates={"sensors": False})
    assert result.score.jammed == 0


@pytest.mark.parametrize("kind", ["lost_reply", "half_write"])
def test_p1_p7_a_lost_reply_or_half_a_write_costs_nothing(recogniser, kind):
    run, result, faults = run_with(recogniser, {"kind": kind, "carton": 3, "every": 3})
    assert (result.score.right_lane, run.line.gates.strokes, faults) == (24, 24, {})


def test_p4_a_plc_restart_replays_nothing(recogniser):
    _, result, faults = run_with(
        recogniser, {"kind": "plc_restart", "carton": 8, "for_s": 1.5}, gates={"sensors": False}
    )
    assert result.reasons["unconfirmed"] >= 2
    assert Fault.NO_PLC in faults


@pytest.mark.parametrize(
    "event",
    [{"kind": "encoder_jump", "by_mm": by_mm} for by_mm in (25, 300, -700, 50_000)]
    + [{"kind": "encoder_stall", "for_s": 2}],
)
@pytest.mark.parametrize("speed_mm_s", [1500, 300])
def test_p6_an_encoder_that_jumps_or_stands_still_is_a_fault(recogniser, event, speed_mm_s):
    changes = {"gates": {"sensors": False, "count": 2}, "belt": {"speed_mm_s": speed_mm_s}}
    _, _, faults = run_with(
        recogniser, event | {"carton": 4}, cartons=12, camera={"frames_per_s": speed_mm_s / 50}, **changes
    )
    assert Fault.ENCODER in faults


def test_s3_cartons_are_recorded_while_the_plc_has_never_answered(recogniser):
    run = make_run(
        recogniser,
        "chaos",
        **CALM | {"cartons": 20, "events": [{"kind": "link_down", "carton": 1, "before_mm": 9999, "for_s": 6}]},
    )
    result = run.run()
    assert_safe(result)
    assert (result.records, result.reasons["no_plc"] >= 5) == (20, True)


@pytest.mark.parametrize("scenario", ["relay", "relay-by-sight"])
def test_relay_mode_sorts_through_its_faults(recogniser, scenario):
    events = [
        {"kind": "stop", "carton": 3, "before_mm": -1500, "for_s": 2},
        {"kind": "emergency_stop", "carton": 9, "for_s": 1},
        {"kind": "link_down", "carton": 16, "for_s": 2},
        {"kind": "lane_full", "carton": 24, "lane": 1, "for_s": 5},
        {"kind": "camera_down", "carton": 33, "for_s": 2},
    ]
    _, result, _ = run_with(recogniser, *events, cartons=44, scenario=scenario, camera={"frames_per_s": 30})
    assert result.reasons["lane_full"] >= 1


@pytest.mark.parametrize("scenario", ["relay", "relay-by-sight"])
def test_a_dead_pc_leaves_no_gate_out(recogniser, scenario):
    kill = {"kind": "kill", "carton": 3, "before_mm": -1500, "for_s": 4}
    run, _, _ = run_with(
        recogniser, kill, cartons=14, scenario=scenario, feed={"strangers": 0, "products": ["iced-tea"]}
    )
    assert run.line.cartons[2].moved_by_lane == 1
    assert run.line.cartons[3].moved_by_lane is None


@pytest.mark.parametrize("relay", [{}, {"watchdog_ms": None, "pulse_address": 8}])
def test_a_module_that_is_not_fail_safe_is_never_driven(recogniser, relay):
    run = make_run(recogniser, "relay", cartons=4, plc={"kind": "plain-module"}, station={"relay": relay})
    run.run()
    assert (run.line.gates.strokes, list(run.station.faults)) == (0, [Fault.NO_FAILSAFE])


def test_chaos(recogniser):
    result = make_run(recogniser, "chaos", cartons=500, chaos={"every": 16}).run()
    assert_safe(result)
    assert result.audit.faults >= 28


@pytest.mark.parametrize("places_px", [[15], [200, 420], [330, 560]])
def test_patches_of_sunlight_are_no_jam(recogniser, places_px):
    run = make_run(recogniser, "chaos", **CALM | {"cartons": 20})
    draw = run.line.camera.draw

    def sunlit(moment):
        frame = draw(moment)
        for x in places_px if moment.time_s > 4 else ():
            frame[200:260, max(0, x - 30) : x + 30] |= 0xC0
        return frame

    run.line.camera.draw = sunlit
    assert run.run().score.misrouted == 0
    assert run.line.injector.log == []


def test_a_long_row_of_cartons_that_touch_is_no_jam(recogniser):
    feed = {"strangers": 0, "gap_mm": [0, 0], "angle_deg": [0, 0]}
    run = make_run(recogniser, "chaos", **CALM | {"cartons": 8, "feed": feed, "gates": {"sensors": False}})
    assert (run.run().score.rejected, run.line.injector.log) == (8, [])


def test_b9_a_carton_that_is_slid_along_a_standing_belt_is_no_encoder_fault(recogniser):
    run = make_run(
        recogniser,
        "chaos",
        **CALM
        | {
            "cartons": 8,
            "events": [{"kind": "stop", "carton": 4, "before_mm": 200, "for_s": 3}],
            "feed": {"strangers": 0, "gap_mm": [900, 900]},
        },
    )
    stood = []

    def slide(frame):
        stood.extend([1] * (run.line.speed_mm_s == 0 and frame.time_s > 1))
        run.line.cartons[3].place_mm -= 12 * (30 < len(stood) < 60)

    assert run.run(slide).score.misrouted == 0
    assert [fault.kind for fault in run.line.injector.log] == ["stop"]


def test_a_plc_that_takes_no_commands_or_has_its_key_on_is_named(recogniser):
    run = make_run(recogniser, "chaos", **CALM | {"cartons": 2})
    run.line.plc.write_registers = lambda *_: None
    run.run()
    assert "does not take the command block" in run.station.faults[Fault.WRONG_MAP]
    run = make_run(recogniser, "chaos", **CALM | {"cartons": 2})
    run.line.plc.maintenance_key = True
    assert (run.run().reasons, list(run.station.faults)) == ({"plc_refused": 2}, [Fault.MAINTENANCE])


def test_position_by_sight_outlasts_a_wrap_of_its_clock_without_a_camera(recogniser):
    events = [{"kind": "stop", "carton": 2, "for_s": 72}]
    run = make_run(
        recogniser, "relay-by-sight", cartons=8, events=events, camera={"frames_per_s": 20}, feed={"strangers": 0}
    )

    def cut(frame):
        if run.line.speed_mm_s == 0 and 1 < frame.time_s < 30:
            run.line.injector.begin(Event(kind="camera_down", carton=1, for_s=70), None)

    assert run.run(cut).score.right_lane >= 5


def test_a_station_that_starts_in_a_jam_does_not_learn_it_as_belt(recogniser):
    events = [{"kind": "jam", "carton": 6, "before_mm": -590}, {"kind": "kill", "carton": 7, "for_s": 2}]
    run, _, faults = run_with(recogniser, *events, cartons=40, feed={"strangers": 0, "products": ["iced-tea"]})
    assert Fault.JAM in faults
    assert [fault.kind for fault in run.line.injector.log] == ["jam", "kill", "stoppage"]
