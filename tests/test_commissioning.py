"""From `sorter init` to sorted cartons, through the real commands, on a line whose geometry they are not told."""

import shutil
import subprocess

import cv2
import numpy as np
import pytest
from commissioning import Crew
from helpers import ROOT, json_lines, needs, refusal, sorter

from sorter.calibration.target import TargetFinder, target_pdf, target_picture
from sorter.config.edit import edit_station
from sorter.config.station import load_station
from sorter.errors import BadInputError
from sorter.files import read_picture, write_picture
from sorter.identify.selection import select
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.photos import photograph

UNKNOWN_LINE = {"cartons": 1, "events": [], "feed": {"first_mm": -3000}, "camera": {"size_px": [960, 768]}}
NAMES = {"iced-tea": "冰红茶", "braised-beef-noodles": "<b>1</b>", "ambrosial-yoghurt": "=1+1"}


def test_commission_teach_and_sort(rig):
    station = rig("commissioning", **UNKNOWN_LINE)
    crew = Crew(station)
    crew.connect()
    unmeasured = sorter(
        "calibrate", "belt", *crew.at, "--camera-height-mm", 1800, "--tallest-carton-mm", 250, "--seconds", 1
    )
    assert (unmeasured.returncode, "seen in 0 places" in unmeasured.stderr) == (1, True)
    crew.calibrate_belt()
    assert "FAIL encoder" in sorter("check", *crew.at).stdout  # until its scale is measured
    crew.calibrate_motion()
    crew.calibrate_gates("eyes")
    scale_error, gate_errors_mm = crew.errors()
    assert abs(scale_error) < 0.005
    assert max(map(abs, gate_errors_mm)) < 10
    assert load_station(station.path).camera.delay_ms == pytest.approx(25, abs=6)
    assert "maintenance key" in sorter("calibrate", "fire", *crew.at).stderr
    assert station.line.gates.strokes == 0
    crew.test_fire()
    assert station.line.gates.strokes == 3
    assert "# of the PLC's encoder" in station.path.read_text()
    assert len(list((station.folder / "backups").iterdir())) == 6
    assert (load_station(station.path).unmeasured, load_station(station.path).allow_unverified) == ([], False)
    assert {path.stem for path in (station.folder / "calibration").iterdir()} == {"camera", "belt", "motion", "gates"}
    json_lines("check", *crew.at)

    station.line.set_speed_mm_s = 1500
    comparison = crew.teach(NAMES)
    assert station.line.gates.strokes == 3  # all went to reject meanwhile
    assert comparison["new"]["products"].keys() == set(NAMES.values())
    assert crew.sort(2, NAMES).rejected == 2  # no lanes yet
    crew.route(NAMES)
    result = crew.sort(40, NAMES)
    assert (result.misrouted, result.right_lane) == (0, 40)

    assert sorter("teach", "undo", *crew.at).returncode == 0
    assert crew.sort(2, NAMES).misrouted == 0
    assert load_station(station.path).model is None
    assert len(station.logged("ready")) == 1


@pytest.mark.parametrize("by", ["enter", "pause"])
def test_four_corners_the_wrong_way_round_and_gates_by_jogging(rig, by):
    straight = {
        "camera": {"size_px": [640, 512], "tilt_deg": [0, 0, 0], "distortion": 0},
        "gates": {"count": 2, "sensors": False, "end_eye": by == "enter"},
    }
    station = rig("commissioning", **UNKNOWN_LINE | straight | {"belt": {"speed_mm_s": 1000}})
    crew = Crew(station)
    crew.connect()
    heights = ["--camera-height-mm", 1800, "--tallest-carton-mm", 250]
    json_lines("calibrate", "belt", *crew.at, *heights, "--corners", "620,51,620,460,30,460,30,51", "--width-mm", 640)
    if by == "enter":
        findings = crew.calibrate_motion()
    else:  # as on a belt with no grain
        findings = crew.calibrate_motion("--carton-height-mm", 80, count=5, size_mm=(300, 200, 80), gap_mm=(150, 150))
    assert "turned now" in findings[0]["text"]
    crew.calibrate_gates(by, *["--allow-unverified"] * (by == "pause"))
    config = load_station(station.path)
    assert (config.unmeasured, config.allow_unverified) == ([], by == "pause")
    if by == "enter":
        assert config.belt.end_eye_mm == pytest.approx(station.line.scenario.gates.end_eye_mm, abs=10)
    scale_error, gate_errors_mm = crew.errors()
    assert abs(scale_error) < 0.005
    assert max(map(abs, gate_errors_mm)) < 10


@pytest.mark.parametrize(
    ("spoil", "name"),
    [
        (lambda picture: picture, None),
        (lambda picture: cv2.GaussianBlur(picture, (0, 0), 3), "focus"),
        (lambda picture: picture // 3, "exposure"),
        (lambda picture: cv2.circle(picture, (99, 99), 60, (255, 255, 255), -1), "glare"),
        (lambda picture: (picture * (0.7, 1, 1)).astype(np.uint8), "white balance"),
    ],
)
def test_the_camera_step_names_what_is_wrong(tmp_path, spoil, name):
    write_picture(tmp_path / "frames" / "1.png", spoil(cv2.cvtColor(target_picture(2), cv2.COLOR_GRAY2BGR)))
    sorter("init", tmp_path)
    findings = json_lines("calibrate", "camera", "-c", tmp_path, "--source", tmp_path / "frames")
    assert [each["name"] for each in findings if each["level"] != "ok"] == [name] * bool(name)


def test_the_guide_runs_the_steps_that_are_agreed_to(rig):
    station = rig(settings={"plc": {"word_order": "low-first", "scan_ms": 3}})
    done = sorter("calibrate", "-c", station.path, input="n\ny\n\nn\nn\nn\nn\nn\n")
    assert done.returncode == 0, done.stderr
    assert (load_station(station.path).plc.word_order, load_station(station.path).plc.scan_ms) == ("high-first", 10)


@needs("pdftoppm")
def test_the_printed_target_is_true_to_size(tmp_path):
    assert (ROOT / "calibration" / "target.pdf").read_bytes() == target_pdf()
    assert (read_picture(ROOT / "calibration" / "target.png")[..., 0] == target_picture()).all()
    sorter("calibrate", "target", "-o", tmp_path / "target.pdf")
    subprocess.run(["pdftoppm", "-r", "127", "-png", "-singlefile", "target.pdf", "page"], cwd=tmp_path, check=True)
    sheet_mm, seen_px = TargetFinder(54).find(read_picture(tmp_path / "page.png"))
    assert len(sheet_mm) == 24
    assert np.ptp(seen_px / 5 - sheet_mm, axis=0) == pytest.approx([0, 0], abs=0.3)


def test_a_windows_file_loads_and_is_edited_like_a_clean_one(tmp_path):
    clean, saved = tmp_path / "clean.toml", tmp_path / "saved.toml"
    shutil.copy(ROOT / "calibration" / "station.toml", clean)
    saved.write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"\r\n"))
    saved.chmod(0o600)
    changes = {"routes": {"peach": None, "冰红茶": 5}, "model": "a.model", "belt": {"width_mm": 650}}
    assert edit_station(saved, changes) == edit_station(clean, changes) == load_station(saved)
    assert saved.read_bytes() == clean.read_bytes().replace(b"\n", b"\r\n")
    assert saved.stat().st_mode & 0o777 == 0o600
    before = saved.read_bytes()
    with pytest.raises(BadInputError, match="has no gate"):
        edit_station(saved, {"routes": {"peach": 30}})
    assert saved.read_bytes() == before
    saved.write_text(clean.read_text(encoding="utf-8"), encoding="utf-16")
    assert "UTF-8" in refusal("check", "-c", saved)


def test_blurred_odd_and_repeated_crops_are_dropped():
    rng = np.random.default_rng(0)
    own, other = (read_picture(product.faces[0]) for product in drawn_catalogue().taught[3:5])
    good = [photograph(own, rng) for _ in range(6)]
    kept, dropped = select([*good, good[0].copy(), cv2.GaussianBlur(good[1], (0, 0), 6), photograph(other, rng)])
    assert dropped == {"duplicate": 1, "blurred": 1, "odd": 1}
    assert len(kept) == 6
    assert max(kept) <= 6
