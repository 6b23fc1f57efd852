import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from sorter.config.toml import overlaid
from sorter.harness.commission import station_for
from sorter.harness.live import devices_of, judge_served, station_toml
from sorter.harness.result import Truth
from sorter.harness.virtual import VirtualRun
from sorter.journal.schema import connect
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.events import Event
from sorter.sim.line import Line
from sorter.sim.scenario import load_scenario
from sorter.sim.server import LineServer

ROOT = Path(__file__).parent.parent
TRAINED_MODEL = ROOT / "tests" / "released" / "0.1.0" / "cartons.model"  # by the default recipe
DATA = Path(os.environ.get("SORTER_DATA", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="needs the real photos and clips; set SORTER_DATA")

SMALL_FRAMES = {"camera": {"size_px": [640, 512]}}
SORTER = [sys.executable, "-m", "sorter"]


def sorter(*arguments, **options):
    command = [*SORTER, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=400, **options)


def json_lines(*arguments, **options):
    done = sorter(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(*arguments):
    """The one message that bad input gets."""
    done = sorter(*arguments)
    assert done.returncode == 2, done.stderr
    assert done.stderr.startswith("Error: ")
    assert "Traceback" not in done.stderr
    return done.stderr


def make_line(scenario="standard", seed=1, **changes):
    scenario = load_scenario(scenario, overlaid(SMALL_FRAMES, changes))
    return Line(scenario, drawn_catalogue(scenario.feed.goods), seed)


def make_run(recogniser, scenario="standard", seed=1, **changes):
    line = make_line(scenario, seed, **changes)
    return VirtualRun(line, station_for(line.scenario, drawn_catalogue(), recogniser.card.products), recogniser)


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}; .ci/run installs it")


def until(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.03)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Rig:
    """A simulated line in real time, a station file for it, and the real `sorter run`."""

    def __init__(self, folder, scenario="standard", seed=1, settings=None, **changes):
        quick = {"camera": {"frames_per_s": 30}, "gates": {"count": 3}, "feed": {"strangers": 0}}
        self.line = make_line(scenario, seed, **overlaid(quick, changes))
        self.server = LineServer(self.line)
        self.folder, self.path, self.process = folder, folder / "station.toml", None
        self.write(settings or {})

    def write(self, settings):
        own = overlaid(devices_of(self.server) | {"page": {"port": 0}}, settings)
        config = station_for(self.line.scenario, drawn_catalogue(), list(self.line.lanes), own)
        self.path.write_text(station_toml(config), encoding="utf-8")

    def start(self, *before, **options):
        ready = len(self.logged("ready"))
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([*before, *SORTER, "run", "-c", self.path], stderr=log, **options)
        until(lambda: len(self.logged("ready")) > ready or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(20) == 0, self.log

    def finish(self):
        until(self.server.is_finished, 600)
        self.stop()
        with self.server.now():
            return judge_served(Truth.of(self.line), self.server.start_s, self.folder)

    def inject(self, kind, **settings):
        with self.server.now() as line:
            line.injector.begin(Event(kind=kind, carton=1, **settings), line.cartons[0])

    @property
    def log(self):
        return (self.folder / "log").read_text(encoding="utf-8") if (self.folder / "log").exists() else ""

    def logged(self, event, **values):
        entries = [json.loads(line) for line in self.log.splitlines(True) if line[0] == "{" and line[-1] == "\n"]
        return [entry for entry in entries if (values | {"event": event}).items() <= entry.items()]

    def rows(self, query="SELECT * FROM cartons"):
        with closing(connect(self.folder)) as journal:
            return [dict(row) for row in journal.execute(query)]

    def sorted_after(self, count):
        """Waits until that many more cartons are in their lanes."""
        wanted = len(self.rows("SELECT id FROM cartons WHERE lane")) + count
        until(lambda: len(self.rows("SELECT id FROM cartons WHERE lane")) >= wanted)

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.server.close()
