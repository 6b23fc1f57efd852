"""The real service, over real sockets."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from helpers import ROOT, SORTER, json_lines, make_line, refusal, sorter

from sorter.sim.score import score
from sorter.sim.server import LineServer


def station_file(folder, server=None, *edits):
    assert sorter("init", folder).returncode == 0
    path = folder / "station.toml"
    text = path.read_text(encoding="utf-8")
    if server:
        edits = (("5020", str(server.plc_port)), ("5021", str(server.camera_port)), *edits)
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text, encoding="utf-8")
    return path


def start(path):
    command = [*SORTER, "run", "-c", str(path), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")


def stop(station):
    station.send_signal(signal.SIGTERM)
    out, log = station.communicate(timeout=20)
    assert station.returncode == 0, log
    return [json.loads(line) for line in out.splitlines()]


def full_size_line(**changes):
    return make_line(camera={"size_px": [1280, 1024]}, **changes)


def test_run_sorts_with_the_file_that_init_writes(tmp_path):
    line = full_size_line(cartons=6, feed={"strangers": 0, "products": ["iced-tea", "ambrosial-yoghurt"]})
    line.end_mm = 4500
    server = LineServer(line)
    station = start(station_file(tmp_path, server))
    deadline_s = time.monotonic() + 120
    while not server.is_finished() and time.monotonic() < deadline_s:
        time.sleep(0.1)
    records = stop(station)
    assert score(line.cartons).right_lane == 6
    assert [record["lane"] for record in sorted(records, key=lambda r: r["id"])] == [c.own_lane for c in line.cartons]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("stroke_ms", "strok_ms"), "Did you mean `stroke_ms`?"),
        (("peach = 5", "peach = 14"), "lane 14, which has no gate"),
        (("peach = 5", "paech = 5"), "Did you mean peach?"),
        (("counts_per_mm = 4", "counts_per_mm = 4,5"), " at line "),
        (("version = 2", "version = 3"), "Upgrade"),
        (("# model = ", "model = "), "cartons.model"),
        (('# model = "cartons.model"', 'model = "station.toml"'), "not a sorter model"),
        (('"sim://127.0.0.1:', '"missing.mp4" #'), "missing.mp4"),
        (("[1280, 960], [1280, 64]", "[1280, 64], [1280, 960]"), "go round the belt"),
        (("from_camera_mm = 2500", "from_camera_mm = 1550"), "overlaps the gate of lane 1"),
    ],
)
def test_wrong_station_file_is_refused_before_the_plc_is_touched(tmp_path, edit, message):
    with socket.create_server(("127.0.0.1", 0)) as plc:
        path = station_file(tmp_path, None, ("5020", str(plc.getsockname()[1])), edit)
        assert message in refusal("run", "-c", path)
        plc.setblocking(False)
        with pytest.raises(BlockingIOError):
            plc.accept()


def test_init_keeps_an_existing_file(tmp_path):
    (tmp_path / "station.toml").write_text("mine")
    assert "already" in refusal("init", tmp_path)
    assert (tmp_path / "station.toml").read_text() == "mine"


def test_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    python = [sys.executable, "-m"]
    subprocess.run([*python, "build", "--no-isolation", "-o", tmp_path, ROOT], check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    subprocess.run([*python, "pip", "install", "--no-deps", "--no-index", "-t", site, wheel], check=True)
    (site / "torch.py").write_text("raise ImportError('the demo must not need torch')")
    [result] = json_lines("demo", "--cartons", 5, cwd=site, env=os.environ | {"PYTHONPATH": str(site)})
    assert (result["cartons"], result["records"], result["misrouted"]) == (5, 5, 0)
    assert result["right_lane"] == result["sortable"] > 0
    assert (site / "sorter" / "assets" / "models" / "cartons.model").is_file()
