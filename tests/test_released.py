"""What a release stored still opens whole. The samples are never rewritten: a new format adds a folder."""

import io
import json
import shutil
import sqlite3
import tomllib
import zipfile
from contextlib import closing

import pytest
from helpers import ROOT, json_lines, make_run, sorter

from sorter.config.station import load_station
from sorter.identify.model import read_model, write_model
from sorter.journal.blackbox import Reel, pack, unpack
from sorter.journal.writer import Journal
from sorter.service.loading import load_recogniser

releases = pytest.mark.parametrize(
    "release", sorted((ROOT / "tests" / "released").iterdir()), ids=lambda path: path.name
)


@releases
def test_station_file(release):
    config, written = load_station(release / "station.toml"), tomllib.loads((release / "station.toml").read_text())
    assert config.routes == written["routes"]
    assert [gate.from_camera_mm for gate in config.gates] == [gate["from_camera_mm"] for gate in written["gates"]]


@releases
def test_model(release):
    assert "lemon" in load_recogniser(release / "produce.model").card.products  # loading checks its stored answers


def stored_json(file, name):
    with zipfile.ZipFile(file) as archive:
        return json.loads(archive.read(name))


@releases
def test_a_model_is_written_with_the_released_keys(release, tmp_path):
    def holds(ours, theirs):
        if isinstance(theirs, dict):
            return all(holds(ours[key], value) for key, value in theirs.items())
        return (
            all(holds(*pair) for pair in zip(ours, theirs, strict=True)) if isinstance(theirs, list) else ours == theirs
        )

    path = release / "produce.model"
    write_model(read_model(path), tmp_path / "again.model")
    assert holds(stored_json(tmp_path / "again.model", "card.json"), stored_json(path, "card.json"))
    write_model(read_model(release / "cartons.model"), tmp_path / "printed.model")  # produce has no templates
    written, stored = (
        stored_json(each, "card.json") for each in (tmp_path / "printed.model", release / "cartons.model")
    )
    assert holds(written["outputs"], stored["outputs"])


@releases
def test_a_model_still_sorts(release):
    run = make_run(load_recogniser(release / "cartons.model"), cartons=12, feed={"strangers": 0.25})
    score = run.run().score
    assert (score.right_lane, score.misrouted, score.strangers, score.strangers_passed) == (8, 0, 4, 0)


@releases
def test_a_black_box_is_written_with_the_released_keys(release):
    contents = unpack(release / "line.blackbox").contents
    packed = io.BytesIO(pack([Reel(0, events=contents.events)], contents.circumstances))
    written, stored = (stored_json(file, "contents.json") for file in (packed, release / "line.blackbox"))
    assert written.keys() >= stored.keys()
    assert written["circumstances"] == stored["circumstances"]
    for ours, theirs in zip(written["events"], stored["events"], strict=True):
        if isinstance(theirs, list):  # a reading, whose status has gained keys
            ours[0] = {key: ours[0][key] for key in theirs[0]}
        assert ours == theirs


@releases
def test_journal(release, tmp_path):
    shutil.copy(release / "station.toml", tmp_path)
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as database:
        database.executescript((release / "journal.sql").read_text())
        stored = database.execute("SELECT id, product, lane, reason FROM cartons").fetchall()
    with closing(Journal(tmp_path, 1e9)) as journal:
        assert list(map(tuple, journal.database.execute("SELECT id, product, lane, reason FROM cartons"))) == stored
    rows = json_lines("report", "-c", tmp_path, "--from", "2027-01-01 00:00", "--to", "2027-01-04 00:00")
    assert sum(row["cartons"] for row in rows) == len(stored) > 0


@releases
def test_black_box_plays_with_its_recorded_decisions(release):
    items = json_lines("replay", release / "line.blackbox")
    assert [(item["product"], item["lane"], item["reason"]) for item in items] == [
        ("peach", 5, None),
        ("rattan-pepper-beef-noodles", 10, None),
        (None, None, "unknown"),
        ("mizone-lime", 8, None),
    ]
    assert all(item["as_recorded"] for item in items)


def test_the_release_is_in_the_changelog():
    assert f"## {sorter('--version').stdout.split()[1]}\n" in (ROOT / "CHANGELOG.md").read_text()
