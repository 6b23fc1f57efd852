"""Nothing is lost or forgotten in silence: the real service, when its files, threads or pictures fail."""

import json
import math
import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import cv2
import pytest
from helpers import ROOT, SORTER, Rig, json_lines, make_run, needs, refusal, sorter, until
from test_journal import outcome
from test_page import request, start
from test_unattended import with_patch

from sorter.config.station import load_station
from sorter.identify.identifier import Identifier
from sorter.journal.state import State
from sorter.journal.writer import Journal
from sorter.records import Reason
from sorter.service.journal_writer import JournalWriter
from sorter.vision import cropping
from sorter.vision.detector import Detector
from sorter.vision.tracker import Tracker

PEACHES = {"cartons": 600, "feed": {"products": ["peach"], "gap_mm": [450, 450]}}
LOSSES = {
    "damaged": lambda path: path.write_bytes(b"not a database" * 1000),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "moved": lambda path: path.rename(path.with_name("old.sqlite")),
}


def state(station):
    return json.loads(request(station, "/api/state")[1])


def test_a_command_reaches_only_the_station_of_its_own_folder(rig, tmp_path_factory):
    station, copy = start(rig(**PEACHES)), tmp_path_factory.mktemp("copy")
    shutil.copytree(station.folder, copy, dirs_exist_ok=True)
    before, route = station.path.read_text(), ["route", "peach", "reject", "-c"]
    stopped = sorter(*route, copy)
    with State(copy / "station.toml").locked():  # as while its own station starts, before that has an address
        starting = sorter(*route, copy)
    for done in (stopped, starting):
        assert (done.returncode, "No station is running" in done.stderr) == (1, True)
    assert station.path.read_text() == before
    (copy / "link").symlink_to(station.folder)
    assert sorter(*route, copy / "link").returncode == 0


def test_lanes_wait_to_be_emptied_once_the_journal_is_lost(rig):
    station = rig(**PEACHES).start()
    station.sorted_after(1)
    station.stop()
    last_id, lane = station.rows()[-1]["id"], station.line.lanes["peach"]
    LOSSES["emptied"](station.folder / "journal.sqlite")
    station.start().stop()
    assert state(start(station))["draining"] == [1, 2, 3]
    until(lambda: station.rows("SELECT id FROM cartons WHERE reason = 'lane_draining'"))
    assert request(station, "/health")[0] == 503
    assert station.rows("SELECT id FROM cartons WHERE lane") == []
    assert sorter("cleared", lane, "-c", station.path).returncode == 0
    station.sorted_after(1)
    assert request(station, "/health")[0] == 200
    assert station.rows()[0]["id"] > last_id


@pytest.fixture
def new_writer(tmp_path):
    """Gives the service's journal writer, and a function that has it write what waits."""
    shutil.copy(ROOT / "tests" / "released" / "0.1.0" / "station.toml", tmp_path)

    def new_writer(warnings=None):
        path = tmp_path / "station.toml"
        writer = JournalWriter(State(path), load_station(path), {} if warnings is None else warnings)
        return writer, writer.write_records().__next__

    return new_writer


@pytest.mark.parametrize("loss", LOSSES)
def test_lane_contents_are_unknown_after_any_loss_and_stay_so(new_writer, tmp_path, loss):
    writer, write = new_writer()
    assert writer.keeper.lane_contents == set()
    writer.add(outcome(1, is_final=False))
    write()
    writer.keeper.close()
    LOSSES[loss](tmp_path / "journal.sqlite")
    for _ in range(2):
        writer, _ = new_writer()
        assert {lane for lane, _ in writer.keeper.lane_contents} == set(range(1, 14))
        writer.keeper.close()


@pytest.mark.parametrize("loss", ["emptied", "deleted", "moved"])
def test_a_journal_that_is_lost_while_running_hands_over_the_lanes(new_writer, tmp_path, loss):
    warnings = {}
    writer, write = new_writer(warnings)
    for entry in (outcome(1, is_final=False), outcome(1)):
        writer.add(entry)
    write()
    LOSSES[loss](tmp_path / "journal.sqlite")
    writer.add(outcome(2, lane=None))
    write()
    assert "a new one was started" in warnings["journal"]
    writer.keeper.close()
    with closing(Journal(tmp_path, math.inf)) as journal:
        assert journal.lane_contents() == [(5, "peach")]
        assert [row["id"] > 1 for row in journal.database.execute("SELECT id FROM cartons")] == [True]
    if loss == "moved":
        with closing(sqlite3.connect(tmp_path / "old.sqlite")) as old:
            assert old.execute("SELECT id FROM cartons").fetchall() == [(1,)]


def test_records_that_a_full_disk_refuses_to_the_end_are_counted(rig):
    station = rig(**PEACHES).start(stdout=subprocess.DEVNULL)
    until(lambda: station.line.plc.session)
    resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    until(lambda: station.line.gates.strokes >= 3)
    station.process.terminate()
    assert station.process.wait(20) == 1
    lost = int(station.log.partition("Error: ")[2].partition(" records were lost")[0])
    assert lost + len(station.rows()) >= station.line.gates.strokes
    assert state(start(station))["draining"] == [station.line.lanes["peach"]]  # no record shows what went there
    until(lambda: station.rows(f"SELECT id FROM faults WHERE detail = '{lost} records were lost.'"))
    station.stop()
    assert list(station.folder.glob("unwritten*")) == []


@pytest.mark.realtime
def test_a_folder_that_is_moved_or_deleted_is_a_fault(tmp_path):
    (folder := tmp_path / "line").mkdir()
    with closing(Rig(folder, **PEACHES)) as station, (tmp_path / "log").open("w") as log:
        (folder / "log").symlink_to(log.name)
        station.start()
        station.folder = folder.rename(tmp_path / "moved")
        until(lambda: station.logged("fault", fault="journal"))
        station.sorted_after(1)
        assert "was moved" in sorter("route", "peach", "1", "-c", station.folder).stderr
        shutil.rmtree(station.folder)
        strokes = station.line.gates.strokes
        until(lambda: station.line.gates.strokes > strokes)
        station.process.terminate()
        assert station.process.wait(20) == 1
    assert "records were lost" in (tmp_path / "log").read_text()
    assert not folder.exists()


@pytest.mark.parametrize(("owner", "step"), [(cropping, "Crop"), (Identifier, "examine"), (Identifier, "identified")])
def test_an_error_on_one_carton_is_one_reject(recogniser, monkeypatch, owner, step):
    work, ids = getattr(owner, step), {}

    def failing(first, second, *others):
        item_id = first if step == "Crop" else second.item_id if step == "examine" else second.id
        if ids.setdefault(item_id, len(ids)) == 2:
            raise cv2.error("odd picture")
        return work(first, second, *others)

    monkeypatch.setattr(owner, step, failing)
    with pytest.warns(RuntimeWarning, match="odd picture"):
        result = make_run(recogniser, cartons=5, feed={"strangers": 0}, gates={"count": 3}).run()
    assert (result.reasons, result.score.right_lane, result.records) == ({"error": 1}, 4, 5)


@pytest.mark.parametrize(("owner", "step"), [(Detector, "detect"), (Tracker, "update")])
def test_a_carton_that_makes_whole_frames_fail_is_recorded_and_never_swept(recogniser, monkeypatch, owner, step):
    run = make_run(recogniser, cartons=5, feed={"strangers": 0, "gap_mm": [1300, 1300]}, gates={"count": 3})
    work, vision = getattr(owner, step), run.station.vision

    def failing(*arguments, **options):
        half_mm, belt_mm = run.line.scenario.camera.view_mm / 2, run.line.belt_mm
        if any(each.lead_mm - half_mm < belt_mm < each.tail_mm + half_mm for each in run.line.cartons[2:3]):
            raise cv2.error("odd picture")
        return work(*arguments, **options)

    monkeypatch.setattr(owner, step, failing)
    with pytest.warns(RuntimeWarning, match="odd picture"):
        result = run.run()
    assert (result.reasons, result.score.right_lane, result.score.misrouted) == ({"error": 1}, 4, 0)
    [lost] = [each.item.span for each in run.outcomes if each.reason is Reason.ERROR]
    assert any(each.span.lead_mm < sum(lost) / 2 < each.span.tail_mm for each in vision.obstacles())


def test_a_page_that_dies_ends_the_service_so_that_it_is_restarted(rig):
    code = "import uvicorn\nasync def fail(*_): raise OSError('no page')\nuvicorn.Server.main_loop = fail"
    command = [*with_patch(code), *SORTER, "run", "-c", rig().path]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)
    assert (done.returncode, "The page's server has ended" in done.stderr) == (1, True)


@pytest.mark.parametrize("error", [OSError, cv2.error])
def test_a_picture_that_cannot_be_saved_holds_up_no_record(new_writer, monkeypatch, error):
    def fail():
        raise error("no picture")

    warnings, waits_s = {}, []
    writer, write = new_writer(warnings)
    monkeypatch.setattr(writer._is_closing, "wait", waits_s.append)
    failed, chores = writer.later(fail), writer.do_chores()
    until(lambda: next(chores) or failed.done())
    for item in range(3):
        writer.add(outcome(item))
        write()
    assert (len(writer.recorded), len(set(waits_s)), warnings) == (3, 1, {"journal": "no picture"})


def test_report_explains_a_damaged_journal_and_leaves_it_alone(tmp_path):
    with closing(Journal(tmp_path, math.inf)) as journal:
        journal.write([outcome(item, 1e9 + item) for item in range(2000)], 0, 0)
    path = tmp_path / "journal.sqlite"
    whole = path.read_bytes()
    for content in (whole[:16384] + b"\xff" * (len(whole) - 16384), b""):
        path.write_bytes(content)
        assert "is damaged" in refusal("report", "-c", tmp_path, "--from", "2001-01-01")
        assert path.read_bytes() == content


@needs("setpriv")
def test_report_reads_a_released_journal_that_it_may_not_write(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "journal.sqlite")) as database:
        database.executescript("PRAGMA journal_mode = WAL;" + (ROOT / "tests/released/0.1.0/journal.sql").read_text())
    arguments = ["report", "-c", str(tmp_path), "--from", "2027-01-01", "--to", "2027-01-04", "--by", "total"]
    stored, [total] = path.read_bytes(), json_lines(*arguments)
    assert (total["unverified"], path.read_bytes() == stored) == (6, True)
    path.chmod(0o444)
    tmp_path.chmod(0o555)
    as_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)  # root may write anywhere
    done = subprocess.run([*as_user, *SORTER, *arguments, "--json"], capture_output=True)
    tmp_path.chmod(0o755)
    assert json.loads(done.stdout) == total


def test_odd_tokens_many_pages_and_odd_json_get_clear_answers(rig):
    station = rig(**PEACHES)
    (station.folder / "token").write_bytes(b"\xff\xd8\xff")
    assert "Delete it" in refusal("run", "-c", station.path)
    (station.folder / "token").write_text("from-notepad\r\n", encoding="utf-16")
    assert start(station).token == "from-notepad"
    for body in ("[" * 9000, '{"a":' * 1900, '{"func": 1}', '{"product": "\\ud800", "lane": 1}'):
        assert request(station, "/api/route", body, Authorization="Bearer from-notepad")[0] == 400
    with ExitStack() as stack:
        statuses = []
        for _ in range(130):
            page = stack.enter_context(closing(HTTPConnection(station.address.removeprefix("http://"), timeout=30)))
            page.request("GET", "/api/live")
            statuses.append(stack.enter_context(page.getresponse()).status)
        assert statuses == [200] * 128 + [503] * 2
        assert sorter("route", "peach", "reject", "-c", station.path).returncode == 0
    (station.folder / "token").write_text("another")
    assert "has changed" in sorter("blackbox", "-c", station.path).stderr
