import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sorter.config.toml import overlaid
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.line import Line
from sorter.sim.scenario import load_scenario
from sorter.trials.commission import station_for
from sorter.trials.virtual import VirtualRun

ROOT = Path(__file__).parent.parent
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
    return Line(load_scenario(scenario, overlaid(SMALL_FRAMES, changes)), drawn_catalogue(), seed)


def make_run(recogniser, scenario="standard", seed=1, **changes):
    line = make_line(scenario, seed, **changes)
    return VirtualRun(line, station_for(line.scenario, drawn_catalogue(), recogniser.card.products), recogniser)
