"""Teaching and the catalogue on a running station, through its commands and its API."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import json_lines, refusal, sorter, until
from test_training import add_photos
from test_unattended import with_patch

from sorter.cli.client import Client
from sorter.config.edit import edit_station
from sorter.config.station import load_station
from sorter.errors import BadInputError
from sorter.journal.state import State
from sorter.journal.writer import Journal
from sorter.service.moves import moving, settle_moves
from sorter.service.trainer import Job, Trainer
from sorter.sim.catalogue import drawn_catalogue

SLOW = {"camera": {"frames_per_s": 15}, "belt": {"speed_mm_s": 800}, "cartons": 400}


def client_of(station):
    until(lambda: station.logged("page"))
    return Client(station.folder)


def trained(client):
    client.change("teach/train")
    return finished(client)


def finished(client):
    return until(lambda: (status := client.state()["teaching"])["training"] != "running" and status, 200)


def listing(client):
    return {each["name"]: each for each in client.get("products")}


def test_t1_to_t4_faces_need_confirming_products_can_be_mended_and_any_version_comes_back(rig):
    station = rig(**SLOW, feed={"products": ["peach"]})
    photos, at = station.folder / "photos", ("-c", station.folder)
    add_photos(photos / "green tae", "iced-green-tea", 4)
    add_photos(photos / "yellow", "yellow-peach", 4)
    client = client_of(station.start())
    station.sorted_after(1)
    trained(client)
    client.change("teach/approve")
    assert len(client.state()["routes"]) == 15
    assert sorted(path.name for path in photos.iterdir()) == ["green tae", "yellow"]  # T4: no drawn photos

    # T1: another product's cartons under a taught name.
    add_photos(photos / "yellow" / "more", "pickled-cabbage-noodles", 3)
    [face] = trained(client)["new_faces"]
    assert (face["product"], (station.folder / "models" / "candidate" / face["picture"]).exists()) == ("yellow", True)
    assert "--confirm-faces" in refusal("teach", "approve", *at)
    client.change("teach/discard")
    wrong = [name for name in listing(client)["yellow"]["photos"] if name.startswith("more")]
    assert sorter("product", "remove-photos", "yellow", *wrong, *at).returncode == 0

    # T2: a typo that was taught again, a new name, and a product that is no longer sold.
    add_photos(photos / "green tea", "iced-green-tea", 3)
    assert "the same artwork" in trained(client)["error"]
    assert sorter("product", "merge", "green tae", "green tea", *at).returncode == 0
    assert sorter("product", "rename", "peach", "桃/1", *at).returncode == 0
    assert sorter("product", "remove", "yellow", *at).returncode == 0
    assert sorter("product", "set", "桃/1", "--damage", "record", "--code", "4006381333931", *at).returncode == 0
    with pytest.raises(BadInputError, match="belongs to 桃/1"):
        client.change("product/set", product="iced-tea", settings={"codes": ["4006381333931"]})
    assert trained(client)["changed"] == ["green tea"]
    client.change("teach/approve")
    [renamed] = json_lines("product", "show", "桃/1", *at)
    assert (renamed["lane"], renamed["damage"], len(renamed["faces"])) == (station.line.lanes["peach"], "record", 1)
    assert (len(listing(client)["green tea"]["photos"]), "yellow" in listing(client)) == (7, False)
    until(lambda: station.rows("SELECT id FROM cartons WHERE lane AND product = '桃/1'"))
    assert client.state()["draining"] == []

    # T3: going back lifts no hold, and a second press goes further back.
    client.change("route", product="iced-tea", lane=None)
    assert [client.change("teach/undo")["version"] for _ in range(2)] == [6, 5]
    [change] = json_lines("teach", "undo", "--to", 1, "--dry-run", *at)
    assert (change["added"], set(change["removed"])) == ({"peach": renamed["lane"]}, {"桃/1", "green tea"})
    assert [each["number"] for each in json_lines("teach", "versions", *at) if each["current"]] == [5]
    client.change("teach/undo", version=1)
    photos_of = {name: len(each["photos"]) for name, each in listing(client).items() if each["photos"]}
    assert photos_of == {"green tae": 4, "green tea": 3, "yellow": 4}  # the merge and the removal are undone
    config = load_station(station.path)
    assert (config.model, config.routes["peach"], "iced-tea" in config.routes) == (None, renamed["lane"], False)
    assert len(station.logged("ready")) == 1


def test_t5_a_kill_while_collecting_training_waiting_or_switching_loses_nothing(rig):
    station = rig(**SLOW, feed={"products": ["peach"]})

    def restarted(*command):
        station.process.kill()
        station.process.wait()
        return client_of(station.start(*command))

    client = client_of(station.start())
    client.change("teach/collect", product="mine")
    until((station.folder / "photos" / ".collecting" / "3.png").exists)
    client = restarted()
    collected = client.state()["teaching"]["collected"]
    assert (collected["interrupted"], collected["kept"] >= 3) == (True, True)
    assert listing(client)["mine"]["collections"] == {collected["collection"]: collected["kept"]}

    client.change("teach/train")
    waiting = finished(restarted())
    assert waiting["training"] == "done", waiting
    dying = "import os, sorter.service.versions as v; v.edit_station = lambda *_: os.kill(os.getpid(), 9)"
    client = restarted(*with_patch(dying))
    assert client.state()["teaching"]["new"] == waiting["new"]
    assert sorter("teach", "approve", "-c", station.folder).returncode == 1
    assert station.process.wait() == -signal.SIGKILL
    client = restarted()
    client.change("teach/approve")
    client = restarted()
    assert (list(client.state()["routes"]), client.state()["teaching"]["training"]) == (["mine"], None)
    assert client.change("teach/undo")["added"]["peach"] == station.line.lanes["peach"]
    removed = client.change("product/remove-photos", product="mine", collection=collected["collection"])
    assert removed == collected["kept"]
    assert "mine" not in listing(client)


@pytest.mark.parametrize("is_switched", [False, True])
def test_photos_move_all_or_not_at_all_whenever_the_process_dies(tmp_path, monkeypatch, is_switched):
    def files():
        return sorted(str(path.relative_to(state.photos)) for path in state.photos.rglob("*"))

    for steps in range(4):
        state, model = State(tmp_path / str(steps) / "station.toml"), Path("new.model")
        moves = [(state.photos / "a" / name, state.photos / "b" / name) for name in "123"]
        moves[0][0].parent.mkdir(parents=True)
        for source, _ in moves:
            source.touch()
        before, calls, rename = files(), itertools.count(), Path.rename
        with monkeypatch.context() as patch:  # a killed process cleans nothing up
            patch.setattr(Path, "rename", lambda *paths: rename(*paths) if next(calls) < steps else sys.exit())  # noqa: B023
            with pytest.raises(SystemExit), moving(state, moves, model):
                sys.exit()
        is_done = is_switched and steps == len(moves)
        settle_moves(state, model if is_done else None)
        assert files() == (["b", "b/1", "b/2", "b/3"] if is_done else before)
        assert list(state.models.iterdir()) == []


def test_the_way_back_that_release_0_1_0_stored_still_works(rig):
    station = rig(**SLOW)
    (models := station.folder / "models").mkdir()
    (models / "20270102-100000.model").write_bytes(
        (Path(__file__).parent / "released/0.1.0/cartons.model").read_bytes()
    )
    (models / "earlier.json").write_text(json.dumps({"version": 1, "model": None, "routes": {"peach": 2}}))
    edit_station(station.path, {"model": "models/20270102-100000.model", "routes": dict.fromkeys(station.line.lanes)})
    client = client_of(station.start())
    client.change("product/remove", product="iced-tea")
    assert "iced-tea" not in client.state()["routes"]
    assert client.change("teach/undo")["added"] == {"iced-tea": None}
    assert client.change("teach/undo")["version"] == 2
    assert load_station(station.path).model is None


def test_t11_teaching_ends_while_other_work_keeps_its_core_busy(tmp_path):
    state = State(tmp_path / "station.toml")
    Journal(tmp_path, 1e9).close()
    add_photos(state.photos / "peach", "peach", 3)
    trainer, core = Trainer(state), {min(os.sched_getaffinity(0))}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            os.sched_setaffinity(hog.pid, core)
            trainer.start(Job(current=None, in_use=[]))
            process = until(lambda: trainer._helper._process)
            until(lambda: os.getpriority(os.PRIO_PROCESS, process.pid))
            os.sched_setaffinity(process.pid, core)
            assert os.sched_getscheduler(process.pid) != os.SCHED_IDLE
            until(lambda: process.poll() is not None, 200)
        finally:
            hog.kill()
    until(lambda: trainer.status()["training"] != "running")
    assert trainer.status()["new"]["products"]["peach"]["named"] == 3


def test_t6_a_group_of_unknown_cartons_goes_to_its_lane_while_the_others_are_sorted(rig):
    station = rig(**SLOW, feed={"products": ["peach"], "strangers": 0})
    green_tea = next(each for each in drawn_catalogue().untaught if each.name == "iced-green-tea")
    for carton in station.line.cartons[1::2]:
        carton.product, carton.face, carton.own_lane = green_tea.name, green_tea.faces[0], 3
    client, at = client_of(station.start()), ("-c", station.folder)
    until(lambda: len(station.rows("SELECT id FROM cartons WHERE reason = 'unknown'")) >= 2)
    [group] = until(lambda: json_lines("teach", "groups", *at))
    done = sorter("teach", "group", group["records"][0], "green tea", "--lane", 3, *at)
    assert "goes to lane 3" in done.stdout, done.stdout + done.stderr
    until(lambda: any(each.product == green_tea.name and each.moved_by_lane == 3 for each in station.line.cartons))
    assert (client.change("teach/groups"), client.state()["routes"]["peach"]) == ([], station.line.lanes["peach"])
    assert station.rows("SELECT id FROM cartons WHERE reason = 'teaching'") == []
