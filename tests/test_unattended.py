"""The real service, left alone: systemd's messages, signals, crashes, hangs and a full disk."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, json_lines, needs, refusal, sorter, until

from sorter.cli.common import start_logging
from sorter.config.edit import edit_station
from sorter.faults import Fault
from sorter.files import SHIPPED_MODEL
from sorter.journal.writer import FaultChange
from sorter.service.faultlog import PERIOD_S, FaultLog
from sorter.sim.score import is_in_own_lane

UNIT = ROOT / "systemd" / "sorter.service"


@pytest.fixture
def systemd(tmp_path):
    """The environment for a service, and a function that returns what it has told systemd since the last call."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # a free abstract name
        listener.setblocking(False)

        def messages():
            told = []
            while True:
                try:
                    told.append(listener.recv(100).decode())
                except BlockingIOError:
                    return told

        yield os.environ | {"NOTIFY_SOCKET": "@" + listener.getsockname()[1:].decode()}, messages


def with_patch(code):
    """Runs `sorter` after `code`, in place of `python -m sorter`."""
    return [
        sys.executable,
        "-c",
        f"import sys, time\n{code}\nsys.argv[:4] = ['sorter']\nfrom sorter.cli import main\nmain()",
    ]


@needs("systemd-analyze")
def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/sorter/bin", str(Path(sys.executable).parent)))
    verified = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True)
    assert (verified.returncode, verified.stderr) == (0, b"")
    assert (
        subprocess.run(
            ["systemd-analyze", "security", "--offline=true", "--threshold=25", unit], capture_output=True
        ).returncode
        == 0
    )


def test_s1_ready_comes_only_once_the_model_is_loaded(rig, systemd, tmp_path):
    environment, messages = systemd
    gate = f"""import pathlib, sorter.identify.comparison
folder, logits = pathlib.Path({str(tmp_path)!r}), sorter.identify.comparison.Comparer.logits
def slow(*a):
    (folder / "loading").touch()
    while not (folder / "go").exists(): time.sleep(0.05)
    return logits(*a)
sorter.identify.comparison.Comparer.logits = slow"""
    station = rig()
    command = [*with_patch(gate), "python", "-m", "sorter", "run", "-c", station.path]
    station.process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    until((tmp_path / "loading").exists)
    time.sleep(1)
    assert (messages(), station.line.plc.session) == ([], 0)
    (tmp_path / "go").touch()
    told = []
    until(lambda: told.extend(messages()) or told.count("WATCHDOG=1") >= 2)
    station.stop()
    assert (told[0], messages()[-1]) == ("READY=1", "STOPPING=1")


@pytest.mark.parametrize(
    ("place", "mishap", "message"),
    [
        ("sorter.station.Station.on_frame", "time.sleep(1000)", "core thread hangs"),
        ("sorter.devices.plc.PlcLink.step", "time.sleep(1000)", "link thread hangs"),
        ("sorter.journal.writer.Journal.write", "1 / 0", "ZeroDivisionError"),
    ],
)
def test_s2_a_worker_that_hangs_or_dies_ends_the_service(rig, systemd, tmp_path, place, mishap, message):
    environment, messages = systemd
    code = f"""import os, sorter.service.running
sorter.service.running.DEVICE_TIMEOUT_S = 2
work = {place}
{place} = lambda *a: {mishap} if os.path.exists({str(tmp_path / "now")!r}) else work(*a)"""
    station = rig().start(*with_patch(code), env=environment)
    until(lambda: station.line.plc.session and "WATCHDOG=1" in messages())
    (tmp_path / "now").touch()
    assert station.process.wait(60) == 1
    assert message in station.log
    assert messages()[-1] == "STOPPING=1"
    until(lambda: station.server.is_finished() or station.line.plc.registers[12] & 2)  # the heartbeat is lost


def test_s3_absent_devices_are_faults_that_clear_by_themselves(rig, systemd):
    environment, messages = systemd
    station = rig()
    station.inject("link_down", for_s=5)
    station.inject("camera_down", for_s=5)
    station.start(env=environment).sorted_after(1)
    station.stop()
    assert messages().count("READY=1") == 1
    assert {"no_plc", "no_frames"} <= {
        row["fault"] for row in station.rows("SELECT * FROM faults WHERE end_s > start_s + 1")
    }


def test_s4_a_full_disk_is_a_warning_and_loses_no_record(rig):
    station = rig(cartons=300).start(stdout=subprocess.DEVNULL)
    station.sorted_after(1)
    full, free = (100_000, resource.RLIM_INFINITY), (resource.RLIM_INFINITY,) * 2
    resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, full)
    until(lambda: station.logged("fault", fault="journal"))
    strokes = station.line.gates.strokes
    until(lambda: station.line.gates.strokes > strokes + 3)
    resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, free)
    until(lambda: station.logged("fault cleared", fault="journal"))
    station.stop()
    assert len(station.rows("SELECT id FROM cartons WHERE lane")) == station.line.gates.strokes


def test_a_damaged_journal_is_set_aside_and_no_id_is_used_again(rig):
    station = rig(cartons=300, feed={"strangers": 0.5}).start()
    until(lambda: list(station.folder.glob("rejects/*.jpg")))
    station.stop()
    last_id, journal = station.rows()[-1]["id"], station.folder / "journal.sqlite"
    damaged = journal.read_bytes()[:4096] + b"\xff" * 40_000
    journal.write_bytes(damaged)
    station.start()
    until(lambda: station.logged("fault", fault="journal") and journal.exists() and station.rows())
    assert station.rows()[0]["id"] > last_id
    assert next(station.folder.glob("damaged-*.sqlite")).read_bytes() == damaged


def test_s5_no_thread_spins_between_cartons(recogniser):
    def other_threads_running():
        tasks = Path("/proc/self/task").iterdir()
        return {task.name for task in tasks if task.name != str(os.getpid()) and ") R " in (task / "stat").read_text()}

    running = []
    for _ in range(10):
        recogniser.look(np.zeros((200, 100, 3), np.uint8))
        running.append(other_threads_running())
    assert set.intersection(*running) == set()


def test_p8_kills_under_load_misroute_nothing_and_ids_never_repeat(rig):
    station = rig(cartons=44).start()
    for _ in range(3):
        station.sorted_after(2)
        station.process.kill()
        station.process.wait()
        station.start()
    result = station.finish()
    assert (
        result.score.misrouted,
        result.audit.fired_twice,
        result.audit.recorded_twice,
        result.audit.untrue_records,
    ) == (0, 0, 0, 0)
    assert len(station.rows("SELECT id FROM cartons WHERE reason = 'unconfirmed'")) >= 3
    [total] = json_lines("report", "-c", station.path, "--last", "1h", "--by", "total")
    assert total["cartons"] == result.records == max(row["id"] for row in station.rows()) > 20


def test_a_second_station_in_the_same_folder_is_refused(rig):
    station = rig().start()
    session = until(lambda: station.line.plc.session)
    for command in ("run", "check"):
        second = sorter(command, "-c", station.path)
        assert (second.returncode, "already running" in second.stderr) == (1, True)
    assert station.line.plc.session == session


def test_sighup_loses_no_carton_and_a_bad_file_changes_nothing(rig, tmp_path):
    station = rig(cartons=30, feed={"products": ["peach"], "gap_mm": [500, 500]}).start()
    station.sorted_after(1)
    good = station.path.read_text()
    (tmp_path / "other.model").write_bytes(SHIPPED_MODEL.read_bytes() + b" ")
    (tmp_path / "cut.model").write_bytes(SHIPPED_MODEL.read_bytes()[:9999])
    for text, cause in [
        (good + "[[", "TOML"),
        ('model = "cut.model"\n' + good, "damaged"),
        (good.replace("= 1800.0", "= 1900"), "restart"),
    ]:
        station.path.write_text(text)
        station.process.send_signal(signal.SIGHUP)
        until(
            lambda cause=cause: any(cause in entry["detail"] for entry in station.logged("fault", fault="bad_reload"))
        )
    station.path.write_text('model = "other.model"\n' + good.replace("peach = 2", "peach = 3"))
    station.process.send_signal(signal.SIGHUP)
    result = station.finish()
    rows = station.rows("SELECT * FROM cartons ORDER BY time_s")
    assert (len(rows), result.audit.untrue_records, result.score.rejected) == (30, 0, 0)
    assert [row["lane"] for row in rows] == sorted(row["lane"] for row in rows)
    assert (rows[0]["lane"], rows[-1]["lane"], len({row["model"] for row in rows})) == (2, 3, 2)


@pytest.mark.parametrize("scenario", ["standard", "relay-by-sight"])
def test_a_black_box_replays_to_the_same_decisions(rig, scenario, tmp_path):
    station = rig(scenario, cartons=300, feed={"strangers": 0.3, "gap_mm": [150, 500]}).start()
    until(lambda: len(station.rows()) >= 16)
    asked = Path(sorter("blackbox", "-c", station.path).stdout.strip())
    station.inject("cover", for_s=1)
    [on_fault] = until(lambda: list(asked.parent.glob("[!.]*-blind.blackbox")))
    station.stop()
    for box in (asked, on_fault):
        lines = json_lines("replay", box, "--annotate", tmp_path / "seen.mp4")
        assert len(lines) >= 6
        assert all(line["as_recorded"] for line in lines), lines
        assert len({line["reason"] for line in lines}) > 1
    asked.write_bytes(asked.read_bytes()[:-500])
    assert "damaged" in sorter("replay", asked).stderr


@needs("strace")
def test_a_run_connects_only_to_its_camera_and_plc(rig, tmp_path):
    trace = ["strace", "-f", "--seccomp-bpf", "-o", tmp_path / "trace", "-e", "trace=connect,sendmsg,sendmmsg,bind"]
    station = rig(cartons=300).start(*trace, start_new_session=True)
    station.sorted_after(2)
    os.killpg(station.process.pid, signal.SIGTERM)
    station.process.wait(20)
    calls = re.findall(
        r"(\w+)\(\d+, [^\n]*?AF_INET6?, sin6?_port=htons\((\d+)\), [^\n]*?\"(.+?)\"", (tmp_path / "trace").read_text()
    )
    ports = (station.server.plc_port, station.server.camera_port)
    assert set(calls) == {("bind", "0", "127.0.0.1")} | {("connect", str(port), "127.0.0.1") for port in ports}


def test_logs_stay_bounded_when_a_fault_repeats(capsys):
    start_logging()
    log = FaultLog(0)
    for second in range(2 * PERIOD_S + 1):
        log.tick(second)
        log.tell(FaultChange(Fault.BLIND, "", second))
        log.tell(FaultChange(Fault.BLIND, None, second))
    entries = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert len(entries) < 30
    assert [entry["times"] for entry in entries if "times" in entry] == [PERIOD_S] * 2


def test_check_works_out_the_line_and_moves_no_gate(rig):
    station = rig()
    found = {each["name"]: each for each in json_lines("check", "-c", station.path)}
    assert not any(station.line.plc.registers[20:])
    assert found["blur"]["blur_mm"] == 1.5
    assert found["position error"]["parts_mm"]["scan time"] == 15
    assert found["smallest gap"]["gap_mm"] == pytest.approx(268, abs=6)
    assert found["first gate"]["time_ms"] == pytest.approx(956, abs=5)
    gate = {"lane": 1, "from_camera_mm": 560, "length_mm": 100, "stroke_ms": 250, "return_ms": 60}
    routes = dict.fromkeys(station.line.lanes, 1)
    station.write({"gates": [gate], "routes": routes, "camera": {"exposure_ms": 10}, "belt": {"least_gap_mm": 200}})
    done = sorter("check", "-c", station.path, "--json")
    failed = {each["name"] for each in map(json.loads, done.stdout.splitlines()) if each["level"] == "fail"}
    assert (done.returncode, failed) == (1, {"blur", "smallest gap", "first gate"})


def test_a_model_that_cannot_refuse_runs_only_if_the_file_says_so(rig):
    station, model = rig(), ROOT / "models" / "produce.model"
    edit_station(station.path, {"model": str(model), "routes": dict.fromkeys(station.line.lanes)})
    assert "allow_strangers = true" in refusal("run", "-c", station.path)
    edit_station(station.path, {"allow_strangers": True})
    assert "Strangers will go to lanes" in sorter("check", "-c", station.path).stdout
    station.start().stop()


def test_c5_a_wall_clock_that_jumps_moves_no_gate(rig):
    hourly = "wall = time.time\ntime.time = lambda: wall() + 3600 * (int(wall()) % 3 - 1)"
    station = rig(cartons=300, feed={"gap_mm": [500, 500]}).start(*with_patch(hourly))
    station.sorted_after(6)
    station.stop()
    assert all(map(is_in_own_lane, station.line.cartons[:4]))
