"""MQTT events against a real broker that denies, and while the journal is lost."""

import json
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest
from helpers import free_port, needs, until
from test_losses import PEACHES

pytestmark = needs("mosquitto", "mosquitto_sub")


class Mosquitto:
    """A broker with rules, and a subscriber to all of it."""

    def __init__(self, folder, stack):
        self.port, self._folder = free_port(), folder
        settings = f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser root\nacl_file {folder}/rules\n"
        (folder / "conf").write_text(settings)
        (folder / "rules").write_text("topic readwrite #\n")
        log, heard = (stack.enter_context((folder / name).open("w")) for name in ("log", "heard"))
        self._process = self._start(stack, ["mosquitto", "-v", "-c", folder / "conf"], stderr=log)
        until(lambda: "running" in (folder / "log").read_text())
        self._start(stack, ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(self.port), "-v", "-t", "#"], stdout=heard)
        until(lambda: "SUBACK" in (folder / "log").read_text())

    def allow(self, *topics):
        reloads = (self._folder / "log").read_text().count("Reloading")
        (self._folder / "rules").write_text("topic read #\n" + "".join(f"topic write {topic}\n" for topic in topics))
        self._process.send_signal(1)
        until(lambda: (self._folder / "log").read_text().count("Reloading") > reloads)

    def events(self, kind):
        lines = (line.partition(" ") for line in (self._folder / "heard").read_text().split("\n")[:-1])
        return [json.loads(event) for topic, _, event in lines if topic == f"sorter/{kind}"]

    def has_heard(self, rows):
        return {row["id"] for row in rows} <= {event["id"] for event in self.events("carton")}

    def _start(self, stack, command, **output):
        process = stack.enter_context(subprocess.Popen(command, **output))
        stack.callback(process.kill)
        return process


@pytest.fixture
def broker(tmp_path_factory):
    with ExitStack() as stack:
        yield Mosquitto(tmp_path_factory.mktemp("broker"), stack)


def test_a_denied_topic_is_a_fault_and_a_lost_journal_loses_no_event(rig, broker):
    broker.allow("sorter/fault")
    station = rig(settings={"mqtt": {"host": "127.0.0.1", "port": broker.port}}, **PEACHES).start()
    [fault] = until(lambda: [event for event in broker.events("fault") if event["fault"] == "no_broker"])
    assert "sorter/carton: Not authorized" in fault["detail"]
    denied = station.rows()
    (station.folder / "journal.sqlite").rename(station.folder / "old.sqlite")
    until(lambda: station.logged("fault", fault="journal"))
    station.sorted_after(1)
    broker.allow("#")
    until(lambda: broker.has_heard(denied + station.rows()) and station.logged("fault cleared", fault="no_broker"))
    until(lambda: {"id": fault["id"], "state": "end"}.items() <= broker.events("fault")[-1].items())


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""], ids=["says so", "hangs up"])
def test_a_broker_without_mqtt_5_still_gets_the_events(rig, broker, refusal):
    def relay(source, sink):
        with suppress(OSError):
            while data := source.recv(4096):
                sink.sendall(data)

    def old_broker(link, *_):
        if b"MQTT\x05" in (hello := link.recv(4096)):
            link.sendall(refusal)
            return
        with socket.create_connection(("127.0.0.1", broker.port)) as real:
            real.sendall(hello)
            threading.Thread(target=relay, args=(real, link), daemon=True).start()
            relay(link, real)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), old_broker) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        station = rig(settings={"mqtt": {"host": "127.0.0.1", "port": server.server_address[1]}}, **PEACHES).start()
        station.inject("lane_full", lane=1, for_s=60)
        until(lambda: broker.events("fault"))
        server.shutdown()
    assert (len(station.logged("old broker")), station.logged("fault", fault="no_broker")) == (1, [])
