"""The simulator can fail a station, repeats from a seed, and draws what its settings say."""

import json
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import cv2
import numpy as np
import pytest
from helpers import ROOT, make_line, make_run

from sorter.config.toml import overlaid
from sorter.errors import BadInputError
from sorter.sim.camera import Moment
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.feed import lay_cartons
from sorter.sim.random_line import hardships, random_line
from sorter.sim.scenario import load_scenario
from sorter.sim.score import lying_alone, score, stroke_gap_mm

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


PX_PER_MM, AXIS_PX = 0.64, np.array([319.5, 255.5])
CLEAN = {
    "cartons": 20,
    "camera": {"noise": 0, "uneven_light": 0, "exposure_ms": 0},
    "belt": {"colour_rgb": [120, 120, 120], "texture": 0, "seam": False, "stains": 0},
}


def clean_line(**changes):
    """An even grey belt under even light, so that only the changes show."""
    return make_line(**overlaid(CLEAN, changes))


def picture(line, belt_mm=0.0, time_s=0.0, cartons=()):
    return line.camera.draw(Moment(time_s, belt_mm, 0, list(cartons))).astype(int)


def belt_of(line, belt_mm=0.0, time_s=0.0):
    return picture(line, belt_mm, time_s)[line.camera.belt_rows]


def covered(line, *cartons):
    """The pixels that those cartons change, when the first is under the camera."""
    return (picture(line, cartons[0].place_mm, cartons=cartons) != picture(line, cartons[0].place_mm)).any(axis=2)


def period_px(profile):
    return len(profile) / np.abs(np.fft.rfft(profile - profile.mean()))[:40].argmax()


@pytest.mark.parametrize("surface", ["modular", "perforated"])
@pytest.mark.parametrize("pitch_mm", [25, 50])
def test_hinges_and_holes_ride_with_the_belt_at_their_pitch(surface, pitch_mm):
    line = clean_line(belt={"surface": surface, "pitch_mm": pitch_mm})
    first, later = belt_of(line), belt_of(line, 7 / PX_PER_MM)
    assert (first[:, :-7] == later[:, 7:]).all()
    spectrum = np.abs(np.fft.rfft(first.mean(axis=(0, 2)) - first.mean()))
    assert spectrum[1000 // pitch_mm] > 2 * spectrum[: 1000 // pitch_mm].max()
    assert first.min() < 75


def test_unequal_hole_shares_give_slots():
    is_hole = belt_of(clean_line(belt={"surface": "perforated", "hole_share": [0.75, 0.25]}))[..., 0] < 90
    sizes_px = cv2.connectedComponentsWithStats(is_hole.astype(np.uint8))[2][1:, 2:4]
    assert np.median(sizes_px, axis=0) == pytest.approx([24, 8], abs=1)


def test_rollers_stand_still_and_only_their_scuffs_turn():
    line = clean_line(belt={"surface": "rollers", "pitch_mm": 100, "texture": 0.06})
    first, later = belt_of(line), belt_of(line, 50)
    profile = first.mean(axis=(0, 2))
    assert period_px(profile) == 64
    assert profile.min() < 40 and profile.max() > 145
    assert np.abs(profile - later.mean(axis=(0, 2))).mean() < 2 < np.abs(first - later).mean()


@pytest.mark.parametrize("views", [4, 2.7])
def test_the_belt_repeats_after_one_loop(views):
    line = clean_line(belt={"texture": 0.1} | ({} if views == 4 else {"loop_views": views}))
    assert line.scenario.loop_mm == 1000 * views
    assert (belt_of(line) == belt_of(line, 1000 * views)).all()
    assert (belt_of(line) != belt_of(line, 2000)).any()


@pytest.mark.parametrize("kind", ["labels", "tapes"])
def test_a_mark_is_where_the_truth_says_on_every_lap(kind):
    line, bare = clean_line(belt={kind: 1, "loop_views": 3.3}), picture(clean_line())
    [mark] = line.marks
    for lap in (0, 1, 5):
        rows, columns = np.nonzero((picture(line, mark.place_mm + 3300 * lap) != bare).any(axis=2))
        assert [columns.mean(), rows.mean()] == pytest.approx(
            AXIS_PX + np.array([0, mark.across_mm]) * PX_PER_MM, abs=2
        )
        assert np.ptp(columns) / 2 == pytest.approx(mark.reach_mm * PX_PER_MM, abs=2)
        assert mark.distance_mm(mark.place_mm + 3300 * lap - mark.reach_mm - 30) == pytest.approx(30)


def test_a_bracket_stands_over_the_belt_and_clear_of_the_cartons():
    line = clean_line(cartons=200, belt={"bracket_mm": 60}, camera={"shadow": 0})
    assert (belt_of(line) == belt_of(line, 333)).all()
    assert (belt_of(line) != 120).any(axis=(1, 2)).sum() == pytest.approx(60 * PX_PER_MM, abs=2)
    assert max(abs(carton.across_mm) + carton.reach_mm[1] for carton in line.cartons) < 350 - 60


def test_a_shadow_has_its_direction_length_edge_and_colour():
    shadow = {"shadow": 0.5, "shadow_slant": [-1, 0], "shadow_blur": 0, "shadow_tint_rgb": [1, 1, 0.5]}
    line = clean_line(camera=shadow, feed={"size_mm": [200, 600, 200], "angle_deg": [0, 0]})
    row = picture(line, line.cartons[0].place_mm, cartons=line.cartons[:1])[256]
    end_px = round(320 - 300 * PX_PER_MM)
    assert row[end_px + 4] == pytest.approx([90, 60, 60], abs=1)
    assert (row[: end_px - 4] == 120).all() and (row[400:] == 120).all()


def test_a_long_shadow_comes_into_view_before_its_carton():
    line = clean_line(camera={"shadow_slant": [2, 0]}, feed={"size_mm": [200, 200, 250], "first_mm": 800})
    assert (line.camera.draw(line.moment(0))[line.camera.belt_rows] < 100).any()


def test_a_sun_patch_appears_on_time_and_stands_warm_with_a_penumbra():
    sun = {"sun_gain": 1.5, "sun_from_s": 5, "sun_at_mm": [0, 0], "sun_angle_deg": 0, "sun_penumbra_mm": 50}
    line = clean_line(light=sun)
    assert (belt_of(line, time_s=4.9) == 120).all()
    row = picture(line, time_s=5)[256]
    assert (row == picture(line, 700, time_s=9)[256]).all()
    assert row[320, 0] < row[320, 2] == 180 and (row[0] == 120).all()
    assert ((row[:320, 2] > 120) & (row[:320, 2] < 180)).sum() == pytest.approx(50 * PX_PER_MM, abs=2)


def test_flicker_bands_lie_along_rows_and_move():
    line = clean_line(light={"flicker": 0.25, "flicker_period_px": 112})
    first = belt_of(line)
    assert (first == first[:, :1]).all()
    assert (first.min(), first.max(), period_px(first[:, 0, 0])) == (90, 120, 112)
    assert np.abs(first - belt_of(line, time_s=1 / 60)).max() > 5


def test_glare_brightens_only_the_top_and_changes_as_the_carton_rides():
    line, glares = clean_line(feed={"wrapped": 1, "size_mm": [300, 200, 0.1]}), []
    dull = clean_line(feed={"wrapped": 1, "size_mm": [300, 200, 0.1], "glare": 0})
    for shift_px in (-60, 60):
        at_mm = line.cartons[0].place_mm + shift_px / PX_PER_MM
        glare = picture(line, at_mm, cartons=line.cartons[:1]) - picture(dull, at_mm, cartons=dull.cartons[:1])
        glares.append(np.roll(glare, -shift_px, axis=1).max(axis=2) > 40)
        assert glare.min() == 0
    assert not (glares[0] & ~covered(dull, dull.cartons[0])).any()
    assert (glares[0] ^ glares[1]).sum() > max(200, (glares[0] & glares[1]).sum())


def test_colour_noise_is_blotchy_new_in_each_frame_and_leaves_brightness_alone():
    line = clean_line(camera={"colour_noise": 6})
    noise, later = belt_of(line) - 120, belt_of(line) - 120
    assert noise.std() == pytest.approx(6, rel=0.1)
    assert (noise @ [0.114, 0.587, 0.299]).std() < 1
    assert np.diff(noise, axis=1).std() < 3 < (noise - later).std()


def test_jpeg_is_that_of_the_uncompressed_frame():
    plain, packed = (clean_line(belt={"texture": 0.1}, camera={"jpeg_quality": quality}) for quality in (0, 40))
    jpeg = cv2.imencode(".jpg", picture(plain).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 40])[1]
    assert (picture(packed) == cv2.imdecode(jpeg, cv2.IMREAD_COLOR)).all()
    assert (picture(packed) != picture(plain)).any()


def test_a_trail_is_a_faint_copy_of_the_last_frame():
    line = clean_line(camera={"trail": 0.2})
    last = picture(line, line.cartons[0].place_mm, cartons=line.cartons[:1])
    assert np.abs(picture(line) - 0.2 * last - 0.8 * picture(clean_line())).max() <= 1


def test_a_swaying_camera_moves_the_picture_by_up_to_its_amplitude():
    line = clean_line(belt={"labels": 1}, camera={"sway_mm": 3})
    still, at_mm = clean_line(belt={"labels": 1}), line.marks[0].place_mm

    def label_px(frame):
        moments = cv2.moments((frame[50:-50, :, 2] - 120).astype(np.float32))
        return np.array([moments["m10"], moments["m01"]]) / moments["m00"]

    home_px = label_px(picture(still, at_mm))
    swings_px = [np.hypot(*(label_px(picture(line, at_mm, step / 23)) - home_px)) for step in range(30)]
    assert 2.5 < max(swings_px) / PX_PER_MM < 3.1


def test_bags_are_unknown_items_with_uneven_outlines():
    line = clean_line(cartons=200, feed={"bags": 0.3}, camera={"shadow": 0, "height_mm": 100_000})
    bags = [carton for carton in line.cartons if carton.product == "bag"]
    assert 40 < len(bags) < 80 and not any(bag.own_lane for bag in bags)
    for bag in bags[:5]:
        assert 0.7 < covered(line, bag).sum() / PX_PER_MM**2 / (bag.size_mm[0] * bag.size_mm[1]) < 0.95


def test_overlong_items_are_unknown_and_longer_than_the_view():
    line = clean_line(feed={"overlong": 1, "touching": 1, "stacked": 1})
    assert all(carton.tail_mm - carton.lead_mm > 1000 and not carton.own_lane for carton in line.cartons)
    assert covered(line, line.cartons[0]).any(axis=0).all()


def test_a_stacked_carton_is_drawn_at_its_height_and_the_lower_one_shows():
    line = clean_line(feed={"stacked": 1, "size_mm": [200, 150, 200]}, camera={"shadow": 0})
    uppers = [carton for carton in line.cartons if carton.lies_on]
    assert len(uppers) == 10 and not lying_alone(line.cartons, line.scenario)
    for upper in uppers:
        at_mm = upper.lies_on.place_mm
        shows = picture(line, at_mm, cartons=[upper, upper.lies_on]) != picture(line, at_mm, cartons=[upper])
        assert shows.any(axis=2).sum() > 0.1 * covered(line, upper.lies_on).sum()
    upper = min(uppers, key=lambda carton: abs(carton.across_mm))  # no wall shows under the camera
    assert covered(line, upper).sum() == pytest.approx(200 * 150 * (PX_PER_MM * 1800 / 1400) ** 2, rel=0.04)


@pytest.mark.parametrize("gap_mm", [0, 25])
def test_items_side_by_side_keep_their_gap_and_do_not_lie_alone(gap_mm):
    line = clean_line(cartons=60, feed={"side_by_side": 0.5, "side_gap_mm": [gap_mm, gap_mm]})
    abreast = [carton for carton in line.cartons if carton.is_abreast]
    assert len(abreast) > 20
    assert set(lying_alone(line.cartons, line.scenario)) == set(line.cartons) - set(abreast)
    for one, other in zip(abreast[::2], abreast[1::2], strict=True):
        apart_mm = (other.place_mm - one.place_mm) * np.sin(one.angle_rad)
        apart_mm += (other.across_mm - one.across_mm) * np.cos(one.angle_rad)
        assert abs(apart_mm) - (one.size_mm[1] + other.size_mm[1]) / 2 == pytest.approx(gap_mm, abs=1e-6)


def test_a_belt_coloured_box_shows_only_by_its_walls_and_shadow():
    line = clean_line(feed={"belt_coloured_boxes": 1})
    box = next(carton for carton in line.cartons if carton.product == "belt-coloured-box")
    assert box.size_mm[:2] == (300, 200) and box.own_lane is None and box.is_abreast
    frame = picture(line, box.place_mm + 300, cartons=[box])[line.camera.belt_rows]
    assert frame.max() == 120 and 1000 < (frame[..., 0] < 100).sum() < 12_000


def test_a_carton_lies_alone_only_with_clear_belt_for_a_stroke():
    assert stroke_gap_mm(load_scenario("standard")) == pytest.approx(100 + 50 + 1500 * 0.07)
    for gap_mm, alone in [(254, 0), (256, 20)]:
        line = clean_line(feed={"gap_mm": [gap_mm, gap_mm]})
        assert len(lying_alone(line.cartons, line.scenario)) == alone


def test_settings_that_are_off_leave_the_released_cartons_where_they_were():
    assert make_line("touching", 7).cartons[-1].place_mm == pytest.approx(70319.735)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"belt": {"surface": "mesh"}}, "belt.surface.*'modular'"),
        ({"belt": {"surface": "modular", "picture": "belt.png"}}, "`picture` or `surface`"),
        ({"belt": {"surface": "rollers", "labels": 1}}, "rollers have no loop"),
        ({"belt": {"loop_views": 1}}, "belt.loop_views.*2"),
        ({"belt": {"bracket_mm": 300}}, "Lower `bracket_mm`"),
        ({"light": {"flicker": 25}}, "light.flicker.*1, not 25"),
        ({"light": {"sun_gian": 2}}, "Did you mean `sun_gain`"),
        ({"camera": {"jpeg_quality": 101}}, "camera.jpeg_quality.*100"),
        ({"camera": {"sway_mm": -1}}, "camera.sway_mm"),
        ({"feed": {"stacked": 0.6, "side_by_side": 0.6}}, "more than 1"),
        ({"feed": {"stacked": 0.1, "goods": "produce"}}, "cannot be stacked"),
        ({"feed": {"side_gap_mm": [30, 0]}}, "smaller number first"),
    ],
)
def test_a_bad_setting_gets_a_clear_error(changes, message):
    with pytest.raises(BadInputError, match=message):
        load_scenario("standard", changes)


def test_random_lines_repeat_vary_and_can_be_served():
    assert random_line(1) == random_line(1) != random_line(2)
    catalogue, seen = drawn_catalogue(), Counter()
    for seed in range(100):
        scenario = load_scenario("standard", random_line(seed) | {"cartons": 30})
        seen.update(hardships(scenario))
        cartons = lay_cartons(scenario, catalogue, np.random.default_rng(seed))
        free_mm = scenario.belt.width_mm / 2 - scenario.belt.bracket_mm
        assert len(cartons) == 30 and all(abs(each.across_mm) + each.reach_mm[1] < free_mm for each in cartons)
        if not {"touching", "stacked", "side-by-side", "belt-coloured-boxes"} & set(hardships(scenario)):
            assert min(b.lead_mm - a.tail_mm for a, b in pairwise(cartons)) > stroke_gap_mm(scenario)
    assert len(seen) == 25 and 5 <= min(seen.values()) <= max(seen.values()) <= 50


def random_lines(*arguments):
    command = [sys.executable, ROOT / "benchmarks" / "random_lines.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=200)


def test_the_benchmark_shows_a_line_as_a_scenario_file(tmp_path):
    seed = next(seed for seed in range(100) if "events" in random_line(seed))
    (tmp_path / "line.toml").write_text(random_lines("--show", seed).stdout, encoding="utf-8")
    assert load_scenario(str(tmp_path / "line.toml")) == load_scenario("standard", random_line(seed) | {"cartons": 50})


def test_the_benchmark_counts_every_carton_and_fails_only_on_a_missed_target():
    done = random_lines("--first-seed", 6, "--lines", 1, "--cartons", 8, "--json")
    report = json.loads(done.stdout)
    counts = report["counts"]
    assert (report["seed"], counts["cartons"]) == (6, 8) and counts["first_laps_good"] > 0
    assert sum(report["reasons"].values()) == counts["good"] - counts["good_in_lane"]
    assert done.returncode == any(
        [counts["misrouted"], counts["seen_unrecorded"], counts["phantoms"], report["reasons"]]
    )
    assert random_lines("--lines", 0).returncode == 2
