"""Records say what verified them, and reports, health and events follow what is really sorted."""

import json
import math
import random
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest
from helpers import json_lines, needs, sorter, until
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from test_events import broker  # noqa: F401 - a fixture
from test_journal import outcome, rows, times_s
from test_losses import PEACHES, state
from test_page import page, request, start  # noqa: F401 - page is a fixture
from test_unattended import UNIT, with_patch

from sorter.cli.client import Client
from sorter.config.edit import edit_station
from sorter.faults import Fault
from sorter.journal.totals import by_minute, summed, totals
from sorter.journal.writer import Journal
from sorter.records import Drift, Outcome, Proof, Reason, Recall
from sorter.service.reject_rate import IDLE_S, RejectRate

END_EYE = {"gates": {"sensors": False, "end_eye": True}}


def verified(item, time_s, lane, proof):
    return replace(outcome(item, time_s, lane=lane), verified=proof)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(times_s, st.sampled_from([None, 1]), st.sampled_from([None, *Proof])), max_size=20),
    st.lists(st.builds(Recall, times_s, times_s, st.sampled_from([(1,), (2, 3)])), max_size=3),
)
def test_totals_stay_true_after_recalls(tmp_path_factory, cartons, recalls):
    with closing(Journal(tmp_path_factory.mktemp("journal"), math.inf)) as journal:
        journal.write([verified(item, *carton) for item, carton in enumerate(cartons)] + recalls, 0, 0)
        found = [(row["verified"], row["to_check"]) for row in summed(totals(journal.database, 0, 90_000), [])]
        assert (found or [(0, 0)]) == rows(journal, "SELECT count(verified), count(check_lanes) FROM cartons")


def test_reports_name_the_cartons_and_lanes_to_check(tmp_path):
    day_s = 1_800_000_000
    written = [verified(1, 1, 5, Proof.END_EYE), verified(2, 2, 5, Proof.LANE_EYE), verified(3, 3, None, Proof.END_EYE)]
    underway = [outcome(item, item, is_final=False) for item in (4, 5)]
    later = [underway[0], verified(4, 4, 5, Proof.END_EYE), verified(5, 5, 5, Proof.GATE_SENSORS)]
    with closing(Journal(tmp_path, math.inf)) as journal:
        journal.write([*written, *underway, Recall(0, 9, (2,)), Recall(0, 1, (1,)), *later], 0, day_s)
    report = ["report", "-c", tmp_path, "--from", "2027-01-01", "--to", "2027-02-01"]
    [total] = json_lines(*report, "--by", "total")
    assert (total["verified"], total["unverified"], total["to_check"]) == (3, 2, 2)
    assert [(row["id"], row["check_lanes"]) for row in json_lines(*report, "--to-check")] == [(1, [1, 2]), (4, [2])]
    assert sorter(*report, "--to-check", "--csv", "-").stdout.splitlines()[1].endswith(",peach,5,,1 2")
    text = sorter(*report).stdout
    assert "3 verified, 2 unverified, 2 to check" in text
    assert text.splitlines()[-2].split()[-5:] == ["peach", "5", "-", "1", "2"]


def test_drift_stays_within_the_cap_and_keeps_the_last_of_each_name(tmp_path):
    with closing(Journal(tmp_path, 300_000)) as journal:
        journal.write([Drift("camera.delay_ms", 30, 45, 0)], 0, 0)
        for first in range(0, 20_000, 200):
            journal.write([Drift("belt.counts_per_mm", 4, step, step) for step in range(first, first + 200)], 0, 0)
            journal.prune()
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 450_000
        assert [drift.measured for drift in sorted(journal.drifts())] == [19_999, 45]


def test_a_reject_on_its_way_to_the_end_eye_is_in_the_trend(tmp_path):
    with closing(Journal(tmp_path, math.inf)) as journal:
        journal.write([outcome(1, 1, is_final=False), replace(outcome(2, 2, lane=None), is_final=False)], 0, 0)
        assert by_minute(journal.database, 60, 1) == [(2, 1)]


@pytest.mark.parametrize(("share", "reason"), [(0.33, Reason.UNKNOWN), (1, Reason.TEACHING)])
def test_unknown_items_and_teaching_raise_no_alarm(share, reason):
    rate, rng, good = RejectRate(), random.Random(1), outcome(1)
    bad = Outcome(good.item, None, reason)
    for _ in range(100_000):
        rate.add(bad if rng.random() < share else good, 0)
        assert not rate.warnings(0)


def test_the_alarm_comes_when_most_are_rejected_and_clears_by_itself():
    rate = RejectRate()
    for lane in [None, None, 5] * 20:
        rate.add(outcome(1, lane=lane), 0)
    assert (rate.warnings(0), rate.warnings(IDLE_S + 1)) == ({Fault.REJECT_RATE: "mostly unknown"}, {})
    for _ in range(10):
        rate.add(outcome(1), 0)
    assert rate.warnings(0) == {}


def test_health_follows_what_is_really_sorted(rig):
    station = rig(cartons=600, feed={"products": ["peach"], "gap_mm": [100, 100]})
    edit_station(station.path, {"routes": dict.fromkeys(station.line.lanes) | {"peach": 2}})
    start(station)

    def health_becomes(status, fault):
        until(lambda: (answer := request(station, "/health"))[0] == status and fault in answer[1])
        assert f"sorter_sorting {float(status == 200)}" in request(station, "/metrics")[1]

    health_becomes(200, "")
    station.inject("lane_full", lane=2, for_s=600)
    health_becomes(503, "lane_full")
    health_becomes(503, "reject_rate")
    with station.server.now() as line:
        line.plc.lanes_full.clear()
    until(lambda: "lane_full" not in request(station, "/health")[1])
    health_becomes(503, "reject_rate")


@needs("mosquitto", "mosquitto_sub", "chromium")
def test_a_recall_reaches_subscribers_the_log_the_metrics_and_the_page(rig, broker, page, tmp_path):  # noqa: F811
    code = f"""import os, sorter.station, sorter.records as records
take = sorter.station.Station.take_findings
def findings(station):
    if not os.path.exists({str(tmp_path / "now")!r}): return take(station)
    os.remove({str(tmp_path / "now")!r})
    return [records.Recall(0, time.monotonic(), (1, 3)), records.Drift("gates.3.return_ms", 60, 85, time.monotonic())]
sorter.station.Station.take_findings = findings"""
    station = rig(settings={"mqtt": {"host": "127.0.0.1", "port": broker.port}}, **PEACHES, **END_EYE)
    station.start(*with_patch(code))
    station.address = station.logged("page")[0]["address"]
    [first, *_] = until(lambda: [event for event in broker.events("carton") if event["lane"] and event["verified"]])
    (tmp_path / "now").touch()
    [recall] = until(lambda: [event for event in broker.events("recall") if event["id"] == first["id"]])
    assert recall["check_lanes"] == [1, 3]
    until(lambda: any(first["id"] in entry["ids"] for entry in station.logged("recall", check_lanes=[1, 3])))
    until(lambda: {"name": "gates.3.return_ms", "measured": 85}.items() <= [{}, *state(station)["drift"]][-1].items())
    metrics = request(station, "/metrics")[1]
    assert 'sorter_drift_measured{name="gates.3.return_ms"} 85' in metrics
    assert 'sorter_to_check{lane="3"}' in metrics
    page.goto(station.address)
    expect(page.locator("#to-check-title")).to_contain_text("Lanes to check: 1, 3")
    expect(page.locator("#to-check tr").last).to_contain_text("peach")


def test_with_an_end_eye_each_reject_is_one_photo_one_picture_and_one_line(rig):
    station = rig(cartons=600, feed={"products": ["peach"], "strangers": 0.4}, **END_EYE)
    station.start("sh", "-c", 'exec "$@" --json', "sh", stdout=subprocess.PIPE)
    until(lambda: len(station.rows()) > 3 and station.rows("SELECT * FROM cartons WHERE reason = 'unknown'"))
    client = Client(station.path)
    box = client.change("blackbox")
    client.change("teach/collect", product="peach")
    until(lambda: client.state()["teaching"]["seen"] >= 3)
    collected, taught = client.change("teach/finish"), "SELECT * FROM cartons WHERE reason = 'teaching'"
    client.change("teach/collect", product="other")  # while those are still on their way to the eye
    until(lambda: len(station.rows(taught)) >= collected["seen"])
    seen = collected["seen"] + client.change("teach/finish")["seen"]
    until(lambda: not station.rows("SELECT * FROM underway WHERE reason = 'teaching'"))
    station.stop()
    assert seen == len(station.rows(taught))
    assert all((station.folder / "rejects" / f"{row['id']}.jpg").exists() for row in station.rows(taught))
    with station.process.stdout as output:
        printed = [(line["id"], line["verified"]) for line in map(json.loads, output)]
    assert printed == [(row["id"], row["verified"]) for row in station.rows()]
    assert {row["verified"] for row in station.rows(taught)} == {"end_eye"}
    replayed = json_lines("replay", box)
    assert replayed and all(line["as_recorded"] for line in replayed)


def test_a_newcomer_on_a_plc_that_is_in_use_ends_and_is_not_restarted(rig, tmp_path_factory):
    station, other = rig(**PEACHES).start(), tmp_path_factory.mktemp("other")
    session = until(lambda: station.line.plc.session)
    shutil.copy(station.path, other)
    done = sorter("run", "-c", other)
    assert "Error: Another station controls this PLC" in done.stderr
    assert f"RestartPreventExitStatus={done.returncode}\n" in UNIT.read_text()
    assert station.line.plc.session == session
