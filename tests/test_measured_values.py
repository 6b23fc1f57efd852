"""Through the real commands: no physical value is inherited, and `check` catches those that are wrong."""

import json
import shutil
import threading
import time

import numpy as np
import pytest
from helpers import ROOT, json_lines, refusal, sorter, until

from sorter.calibration.marks import marks_after
from sorter.config.edit import edit_station
from sorter.config.station import load_station, station_from
from sorter.config.toml import overlaid, read_toml
from sorter.files import write_picture

TEMPLATE, RELEASED = ROOT / "calibration" / "station.toml", ROOT / "tests" / "released" / "0.1.0" / "station.toml"
BY_TAPE = ["calibrate", "gates", "--lanes", 2, "--distances-mm", "1400,2300"]
DISTANCES = ["gates.from_camera_mm", "belt.end_eye_mm"]


def findings_of(*arguments):
    """By name. The exit code follows them."""
    done = sorter(*arguments, "--json")
    findings = {each["name"]: each for each in map(json.loads, done.stdout.splitlines())}
    assert findings, done.stderr
    assert done.returncode == any(each["level"] == "fail" for each in findings.values()), done.stderr
    return findings


def start(station):
    with station.server.now() as line:
        line.start()


@pytest.mark.parametrize("template", [TEMPLATE, RELEASED], ids=["new", "released"])
def test_gate_times_are_given_or_kept_and_never_inherited(tmp_path, template):
    path = shutil.copy(template, tmp_path / "station.toml")
    assert "--length-mm, --stroke-ms, --return-ms" in refusal(*BY_TAPE, "-c", path)
    assert "Give --stroke-ms," in refusal(*BY_TAPE, "-c", path, "--length-mm", 100, "--return-ms", 60)
    assert path.read_bytes() == template.read_bytes()
    json_lines(*BY_TAPE, "-c", path, "--length-mm", 100, "--stroke-ms", 300, "--return-ms", 60)
    json_lines(*BY_TAPE, "-c", path, "--end-eye-mm", 2800)
    config = load_station(path)
    assert [(gate.length_mm, gate.stroke_ms, gate.return_ms) for gate in config.gates] == [(100, 300, 60)] * 2
    assert (read_toml(path)["version"], config.belt.end_eye_mm, config.needs_proof) == (2, 2800, True)
    assert {"belt", "belt.counts_per_mm", "camera.delay_ms"} == set(config.unmeasured) - {"plc.scan_ms"}
    assert "--stroke-ms" in refusal("calibrate", "gates", "-c", path, "--lanes", 3, "--distances-mm", "1400,2300,2600")


def test_nothing_is_measured_from_a_guess(tmp_path):
    shutil.copy(TEMPLATE, tmp_path)
    sizes = ["--length-mm", 100, "--stroke-ms", 80, "--return-ms", 80]
    assert "not measured: belt." in refusal("calibrate", "motion", "-c", tmp_path)
    assert "camera.delay_ms" in refusal("calibrate", "gates", "-c", tmp_path, "--lanes", 2, *sizes)


def test_the_guide_has_no_default_for_a_gates_time(rig):
    station = rig(plc={"kind": "pulse-module", "counter": False})
    answers = ["n"] * 4 + ["y", "2", "", "120", "", "300", "", "250", "", "n", "n", "y", "1400,2300", "n", "n"]
    done = sorter("calibrate", "-c", station.path, input="\n".join(answers) + "\n")
    assert done.returncode == 0, done.stdout + done.stderr
    config = load_station(station.path)
    assert [(gate.length_mm, gate.stroke_ms, gate.return_ms) for gate in config.gates] == [(120, 300, 250)] * 2
    assert not config.needs_proof


@pytest.mark.parametrize(
    ("changes", "marked"),
    [
        ({"belt": {"counts_per_mm": 4.002, "length_mm": 1001}, "camera": {"delay_ms": 4}}, []),
        ({"belt": {"counts_per_mm": 4.04}}, DISTANCES),
        ({"camera": {"delay_ms": 80}}, DISTANCES),
        ({"belt": {"length_mm": 1020}}, ["belt.counts_per_mm", *DISTANCES]),
        ({"belt": {"corners_px": [[40, 64], [40, 960], [1320, 960], [1320, 64]]}}, DISTANCES),
        ({"camera": {"source": "sim://127.0.0.1:5022"}}, ["camera.delay_ms"]),
    ],
)
def test_what_was_built_on_a_changed_value_is_unmeasured_again(changes, marked):
    table = overlaid(read_toml(TEMPLATE), {"unmeasured": [], "belt": {"end_eye_mm": 14_000}})
    assert marks_after(station_from(table, TEMPLATE), station_from(overlaid(table, changes), TEMPLATE), []) == marked


def test_what_was_measured_in_practice_does_not_count_for_a_real_camera(rig, tmp_path):
    station = rig()
    write_picture(tmp_path / "frames" / "1.png", station.server.next_frame()[1])
    json_lines("calibrate", "camera", "-c", station.path, "--source", tmp_path / "frames")
    config = load_station(station.path)
    assert config.unmeasured == load_station(TEMPLATE).unmeasured
    assert (len(config.guessed_settings), config.needs_proof) == (8, True)


def test_the_test_fire_times_the_gates_and_doubts_a_quick_stroke(rig):
    gate = {"lane": 1, "from_camera_mm": 1500, "length_mm": 100, "stroke_ms": 60, "return_ms": 60}
    slow = {"count": 1, "sensors": True, "stroke_ms": 300, "return_ms": 300}
    station = rig(gates=slow, settings={"gates": [gate]})
    start(station)
    station.line.plc.maintenance_key = True
    assert findings_of("calibrate", "fire", "-c", station.path)["lane 1"]["level"] == "fail"
    assert load_station(station.path).gates[0].return_ms == 60
    edit_station(station.path, {"gates": {0: {"stroke_ms": 300}}})
    assert findings_of("calibrate", "fire", "-c", station.path)["lane 1"]["level"] == "ok"
    assert load_station(station.path).gates[0].return_ms == pytest.approx(300, abs=20)


def levels(findings, *names):
    return [findings[name]["level"] for name in names]


@pytest.mark.parametrize("share", [0.97, 1.01])
def test_check_fails_on_a_wrong_encoder_scale_and_says_when_it_could_not_tell(rig, share):
    station = rig(cartons=40, settings={"belt": {"counts_per_mm": 4 * share}})
    if share < 1:
        standing = findings_of("check", "-c", station.path, "--seconds", 1)
        assert all("NOT checked" in standing[name]["text"] for name in ("encoder", "camera delay"))
    start(station)
    found = findings_of("check", "-c", station.path)["encoder"]
    assert (found["level"], found["scale_error"]) == ("fail", pytest.approx(share - 1, abs=0.004))


@pytest.mark.parametrize(("setting_ms", "level"), [(80, "ok"), (10, "fail")])
def test_check_measures_the_delay_as_the_belt_starts(rig, setting_ms, level):
    # The simulator sends one frame at a time. At 12 a second it would keep skipping some, which looks like jitter.
    late = {"delay_ms": 80, "frames_per_s": 6}
    station = rig(cartons=40, camera=late, belt={"speed_mm_s": 700}, settings={"camera": {"delay_ms": setting_ms}})
    threading.Thread(target=lambda: start_when_watched(station), daemon=True).start()
    found = findings_of("check", "-c", station.path, "--seconds", 8)
    assert levels(found, "encoder", "camera delay") == ["ok", level]
    assert found["camera delay"]["delay_ms"] == pytest.approx(80, abs=20)


def start_when_watched(station):
    """Then it stops and starts again, as `check` asks: a start lasts two frames, and a busy machine loses some."""
    until(lambda: station.server._frame_at_s)
    time.sleep(0.7)
    start(station)
    for speed_mm_s in (0, station.line.set_speed_mm_s):
        time.sleep(2)
        station.line.set_speed_mm_s = speed_mm_s


def test_check_fails_on_guesses_no_delay_and_no_proof_and_warns_of_no_landmarks(rig, tmp_path):
    station = rig()
    for number in range(45):
        write_picture(tmp_path / "frames" / f"{number}.png", np.full((1024, 1280, 3), 90 + number % 2, np.uint8))
    shutil.copy(RELEASED, station.path)
    edit_station(station.path, {"camera": {"source": "frames"}, "plc": {"port": station.server.plc_port}})
    found = findings_of("check", "-c", station.path)
    assert levels(found, "settings", "camera delay", "proof", "landmarks") == ["fail", "fail", "fail", "warn"]
    assert found["landmarks"]["landmarks"] == 0
    edit_station(station.path, {"version": 2, "allow_unverified": True, "camera": {"delay_ms": 40}})
    assert levels(findings_of("check", "-c", station.path), "settings", "camera delay", "proof") == [
        "ok",
        "warn",
        "warn",
    ]


def test_check_warns_of_an_end_eye_that_cannot_stop_the_belt(rig):
    station = rig("relay", gates={"end_eye": True}, settings={"relay": {"stop_coil": None}})
    found = findings_of("check", "-c", station.path, "--seconds", 1)["proof"]
    assert (found["level"], "relay.stop_coil" in found["text"]) == ("warn", True)


def test_check_finds_another_station_a_slow_gate_and_what_the_last_run_measured(rig, tmp_path):
    gate = {"lane": 1, "from_camera_mm": 1500, "length_mm": 100, "stroke_ms": 60, "return_ms": 60}
    slower = {"count": 1, "sensors": True, "return_ms": 100}
    station = rig(cartons=100, gates=slower, settings={"gates": [gate]}).start()
    until(lambda: station.rows("SELECT * FROM drift WHERE name = 'gates.1.return_ms'"))
    (tmp_path / "other").mkdir()
    other = findings_of("check", "-c", shutil.copy(station.path, tmp_path / "other"), "--seconds", 1)
    assert (other["plc"]["level"], other["plc"]["fault"]) == ("fail", "plc_in_use")
    station.stop()
    found = findings_of("check", "-c", station.path)
    assert levels(found, "plc", "proof", "landmarks", "gate times", "last run") == ["ok", "ok", "ok", "fail", "warn"]


def test_check_fails_on_a_gate_that_is_elsewhere(rig):
    gate = {"lane": 1, "from_camera_mm": 1400, "length_mm": 100, "stroke_ms": 60, "return_ms": 60}
    station = rig(cartons=100, gates={"count": 1, "sensors": True}, settings={"gates": [gate]})
    start(station)
    found = findings_of("check", "-c", station.path, "--seconds", 6)["gate distances"]
    assert (found["level"], "not 1400" in found["text"]) == ("fail", True)
