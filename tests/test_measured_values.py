"""Through the real commands: no physical value is inherited, and `check` catches those that are wrong."""

import json
import shutil

import pytest
from helpers import ROOT, json_lines, refusal, sorter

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
    assert "--length-mm and --stroke-ms and --return-ms" in refusal(*BY_TAPE, "-c", path)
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
