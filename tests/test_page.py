"""The operator's page in real Chromium, and the API behind it."""

import csv
import dataclasses
import io
import json
import os
import re
import shutil
import signal
import subprocess
from http.client import HTTPConnection

import pytest
from helpers import ROOT, SORTER, free_port, json_lines, needs, refusal, sorter, until
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from starlette.datastructures import Headers
from test_journal import outcome

from sorter.config.edit import edit_station
from sorter.faults import Fault
from sorter.files import SHIPPED_MODEL, photos_by_product
from sorter.identify.model import read_model, write_model
from sorter.journal.writer import Journal
from sorter.records import Reason
from sorter.web.guard import Guard

RENAMED = {"iced-tea": "<b>1</b>", "braised-beef-noodles": "=1+1", "ambrosial-yoghurt": "安慕希"}
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
expect.set_options(timeout=30_000)


@pytest.fixture
def station(rig, tmp_path):
    """Running, with awkward product names."""
    model = read_model(SHIPPED_MODEL)
    outputs = [
        output.model_copy(
            update={"sizes_mm": {RENAMED.get(name, name): size for name, size in output.sizes_mm.items()}}
        )
        for output in model.card.outputs
    ]
    write_model(
        dataclasses.replace(model, card=model.card.model_copy(update={"outputs": outputs})), tmp_path / "a.model"
    )
    station = rig(cartons=600, feed={"products": list(RENAMED), "strangers": 0.25})
    routes = dict.fromkeys(station.line.lanes) | {new: station.line.lanes[old] for old, new in RENAMED.items()}
    edit_station(station.path, {"model": "a.model", "routes": routes})
    return station


def start(station):
    station.start()
    station.address, station.token = sorter("page", "-c", station.path).stdout.strip().split("/#token=")
    return station


def request(station, path, body=None, **headers):
    connection = HTTPConnection(station.address.removeprefix("http://"), timeout=30)
    connection.request(
        "GET" if body is None else "POST", path, body, {key.replace("_", "-"): value for key, value in headers.items()}
    )
    with connection.getresponse() as response:
        answer = response.status, response.read().decode(errors="replace")
    connection.close()
    return answer


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert errors == []


@needs("chromium")
def test_the_page(station, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(start(station).address)
    status, product = page.locator("#status"), page.locator(".product", has_text="<b>1</b>")

    # The live picture changes, and has green outlines in it.
    expect(status).to_have_text("Sorting")
    pixels = "document.getElementById('picture').getContext('2d').getImageData(0, 0, 640, 512).data"
    until(lambda: page.evaluate(f"{pixels}.some((r, i, all) => r == 0x3d && all[i + 1] == 0xdc && all[i + 2] == 0x84)"))
    before = page.evaluate(f"{pixels}.reduce((sum, level) => sum + level)")
    until(lambda: page.evaluate(f"{pixels}.reduce((sum, level) => sum + level)") != before)
    expect(product.locator("b")).to_have_text(re.compile("^[1-9]"))
    assert page.locator(".product span b").count() == 0
    expect(page.locator(".product span", has_text="=1+1")).to_have_text("=1+1")

    # A change asks for the token first.
    page.locator(".reject", has=page.locator("canvas")).first.click()
    page.fill("#reject-product", "<i>new</i>")
    page.click("#file")
    page.fill("#token", station.token)
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("Filed under <i>new</i>.")
    assert list(photos_by_product(station.folder / "photos")) == ["<i>new</i>"]

    product.get_by_role("button").click()
    page.locator("#lane-choices").get_by_text("Lane 2").click()
    expect(product.get_by_role("button")).to_have_text("Lane 2")
    until(lambda: any(carton.product == "iced-tea" and carton.moved_by_lane == 2 for carton in station.line.cartons))

    # Lane 1 has had the first product, so the third must wait until it is cleared.
    page.locator(".product", has_text="安慕希").get_by_role("button").click()
    page.locator("#lane-choices").get_by_text("Lane 1").click()
    page.get_by_text("Lane 1 is empty").click()
    expect(page.locator(".alert")).to_have_count(0)

    page.click("#open-teach")
    page.fill("#teach-product", "=2+2")
    page.get_by_text("Start collecting").click()
    expect(status).to_have_text("Teaching")
    expect(page.locator("#teach-progress")).to_contain_text(re.compile("=2\\+2: [1-9]"))
    page.get_by_text("Finish", exact=True).click()
    expect(page.locator("#teach-progress")).to_contain_text(re.compile("=2\\+2: (kept|the . cartons were of several)"))
    page.fill("#teach-product", ".")
    page.get_by_text("Start collecting").click()
    expect(page.locator("#teach-dialog > .error")).to_contain_text("cannot be a product's name")
    page.keyboard.press("Escape")

    station.inject("cover", for_s=4)
    expect(page.locator(".alert")).to_contain_text("uncover the lens")
    expect(status).to_have_text("Rejecting all cartons")
    page.click("#language")
    expect(page.locator(".alert")).to_contain_text("遮挡物")
    expect(status).to_have_text("分拣中")
    expect(page.locator(".alert")).to_have_count(0)

    for width, height in ((768, 1024), (1024, 768)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    station.process.send_signal(signal.SIGSTOP)  # no goodbye, as when a cable is pulled
    expect(status).to_have_text("连接中断")
    station.process.send_signal(signal.SIGCONT)
    expect(status).to_have_text("分拣中")
    assert all(url.startswith((station.address, "data:", "blob:")) for url in asked)

    station.stop()
    sorter("report", "-c", station.path, "--last", "1h", "--by", "product", "--csv", station.folder / "out.csv")
    text = (station.folder / "out.csv").read_bytes().decode()
    assert text.startswith("\ufeffproduct,cartons,sorted,rejected,verified,unverified,to_check\r\n")
    assert {row[0] for row in csv.reader(io.StringIO(text))} >= {"<b>1</b>", "'=1+1", "安慕希"}


@needs("chromium")
def test_another_site_can_neither_read_nor_change(station, page):
    page.goto(f"{start(station).address}/#token={station.token}")
    expect(page.locator("#status")).to_have_text("Sorting")
    other = f"http://127.0.0.1:{free_port()}/"
    page.route(
        other, lambda route: route.fulfill(body=f"<iframe src='{station.address}'></iframe>", content_type="text/html")
    )
    page.goto(other)
    before = station.path.read_text(encoding="utf-8")
    attempts = """async (address) => (await Promise.allSettled([
        fetch(`${address}/api/state`),
        fetch(`${address}/api/route`, {method: "POST", mode: "no-cors", body: '{"product": "=1+1", "lane": 1}'}),
    ])).map((attempt) => attempt.status)"""
    assert page.evaluate(attempts, station.address) == ["rejected"] * 2
    assert page.frames[1].locator("#status").count() == 0
    assert station.path.read_text(encoding="utf-8") == before


def test_who_needs_the_token(station):
    start(station)
    change, bearer = json.dumps({"product": "=1+1", "lane": 1}), f"Bearer {station.token}"
    assert station.address.startswith("http://127.0.0.1:")
    assert (station.folder / "token").stat().st_mode & 0o077 == 0
    assert station.token not in station.log
    assert request(station, "/api/state")[0] == 200
    assert request(station, "/api/state", Host="rebound.example")[0] == 401
    assert (
        request(station, "/api/route", change)[0]
        == request(station, "/api/route", change, Authorization="Bearer é")[0]
        == 401
    )
    assert request(station, "/api/route", change, Authorization=bearer, Origin="http://other.example")[0] == 403
    for bad in (
        "[",
        "[]",
        '{"product": "=1+1", "lane": true}',
        '{"product": "tea", "lane": 1}',
        '{"product": "=1+1", "lane": 9}',
    ):
        assert request(station, "/api/route", bad, Authorization=bearer)[0] == 400
    for name in ("..", "", "a\x00"):
        assert request(station, "/api/teach/collect", json.dumps({"product": name}), Authorization=bearer)[0] == 400
    assert request(station, "/api/route", change, Authorization=bearer)[0] == 200


def test_on_another_address_even_viewing_needs_the_token():
    guard, host = Guard(None, "secret", is_local=False, open_paths={"/"}), {"host": "127.0.0.1:8750"}
    assert guard._refusal("GET", "/", Headers(host)) is None
    assert guard._refusal("GET", "/metrics", Headers(host))[0] == 401
    assert guard._refusal("GET", "/metrics", Headers(host | {"authorization": "Bearer secret"})) is None


def test_metrics_and_health(station):
    start(station).sorted_after(6)
    assert request(station, "/health")[0] == 200
    station.inject("cover", for_s=60)
    until(lambda: request(station, "/health")[0] == 503)

    def samples(name):
        families = text_string_to_metric_families(request(station, "/metrics")[1])
        return [sample for family in families for sample in family.samples if sample.name == name and sample.value]

    assert [sample.labels for sample in samples("sorter_fault")] == [{"fault": "blind"}]
    assert {sample.labels["product"] for sample in samples("sorter_cartons_total")} - {""} <= set(RENAMED.values())
    assert len(samples("sorter_command_seconds")) == len(samples("sorter_frame_seconds")) == 4
    until(lambda: sum(sample.value for sample in samples("sorter_cartons_total")) == len(station.rows()))


@needs("mosquitto", "mosquitto_sub")
def test_a_broker_outage_and_a_restart_lose_no_event(station, tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("broker")
    settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nuser root\n"
    settings += f"persistence true\npersistence_location {folder}/\n"
    (folder / "conf").write_text(settings)
    edit_station(station.path, {"mqtt": {"host": "127.0.0.1", "port": port, "topic": "plant/1"}})
    events = []

    def collect():
        command = [
            "mosquitto_sub",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-c",
            "-i",
            "test",
            "-q",
            "1",
            "-t",
            "plant/1/#",
            "-W",
            "1",
        ]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        events.extend(map(json.loads, done.stdout.splitlines()))
        return "refused" not in done.stderr

    def broker():
        process = subprocess.Popen(["mosquitto", "-c", folder / "conf"], stderr=subprocess.DEVNULL)
        until(collect)
        return process

    running = broker()
    try:
        station.start().sorted_after(2)
        running.terminate()
        running.wait()
        until(lambda: station.logged("fault", fault="no_broker"))
        station.process.kill()
        station.start().sorted_after(2)
        recorded = {row["id"]: row for row in station.rows()}
        running = broker()
        until(lambda: collect() and recorded.keys() <= {event["id"] for event in events if "lane" in event})
        until(
            lambda: (
                collect()
                and {"start", "end"} <= {event["state"] for event in events if event.get("fault") == "no_broker"}
            )
        )
    finally:
        running.kill()
    assert all(row in events for row in recorded.values())


def test_every_word_is_in_both_languages():
    text = (ROOT / "sorter" / "web" / "page" / "words.js").read_text(encoding="utf-8")
    english, chinese, reasons, faults = (
        set(re.findall(r"(\w+): [\[\"]", part)) for part in re.split(r"zh: \{|_ZH =", text)
    )
    assert (english, reasons, faults) == (chinese, set(Reason), set(Fault))


def test_report_periods(tmp_path, monkeypatch):
    assert "no journal" in refusal("report", "-c", tmp_path)
    monkeypatch.setenv("TZ", "IST-5:30")
    midnight_s = 1_798_741_800  # 2027-01-01 there
    journal = Journal(tmp_path, 1e9)
    journal.write([outcome(item, midnight_s + 1200 * item, "007", item % 2 or None) for item in range(100)], 0, 0)
    journal.close()
    day = ["report", "-c", tmp_path, "--from", "2027-01-01", "--to", "2027-01-01"]
    assert json_lines(*day, "--by", "total") == [
        {"cartons": 72, "sorted": 36, "rejected": 36, "verified": 0, "unverified": 72, "to_check": 0}
    ]
    hours = json_lines(
        "report", "-c", tmp_path, "--from", "2027-01-01 6:00", "--to", "2027-01-01T07:21", "--by", "hour"
    )
    assert [(row["hour"], row["cartons"]) for row in hours] == [
        ("2027-01-01T06:00+05:30", 3),
        ("2027-01-01T07:00+05:30", 2),
    ]
    assert sorter(*day, "--csv", "-").stdout.splitlines()[1] == "'007,1,,2027-01-01 00:00,1,1,0,0,1,0"
    assert all(f"\n{key} " in sorter(*day).stdout for key in ("product", "lane", "reason", "hour"))
    assert "Write it like" in refusal("report", "-c", tmp_path, "--from", "01/02/2027")


@needs("chromium")
@pytest.mark.realtime
def test_t6_an_unknown_product_is_taught_on_the_demos_page_with_no_torch(page, tmp_path):
    for module in ("torch", "onnx"):
        (tmp_path / f"{module}.py").write_text("raise ModuleNotFoundError(name=__name__)")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    with (tmp_path / "log").open("w") as log, subprocess.Popen([*SORTER, "demo"], stderr=log, env=environment) as demo:

        def told(pattern):
            return re.findall(pattern, (tmp_path / "log").read_text())

        try:
            page.goto(until(lambda: told(r"page: (\S+)"))[0])
            until(lambda: len(told("reject: unknown")) >= 2, 120)
            page.click("#open-teach")
            page.locator("#groups button").first.click()
            page.fill("#group-product", "new one")
            page.locator("#group-lanes").get_by_text("Lane 4").click()
            expect(page.locator("#toast")).to_contain_text("new one is taught", timeout=120_000)
            expect(page.locator(".product", has_text="new one").get_by_role("button")).to_have_text("Lane 4")
            expect(page.locator("#status")).not_to_have_text("Teaching")

            page.click("#open-teach")
            page.locator("#teach-actions").get_by_text("Go back").click()
            expect(page.locator("#undo-changes")).to_contain_text("new one is no longer known.")
        finally:
            demo.terminate()
