"""Runs `sorter` as a user would, and times it."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from typing import NamedTuple

SORTER = [sys.executable, "-m", "sorter"]


class Run(NamedTuple):
    lines: list
    wall_s: float
    peak_mb: float


def sorter(*arguments):
    start_s = time.monotonic()
    command = [*SORTER, *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        lines = [json.loads(line) for line in process.stdout]
        usage = os.wait4(process.pid, 0)[2]
    if not lines:
        sys.exit(f"This gave no result: {' '.join(command)}")
    return Run(lines, time.monotonic() - start_s, usage.ru_maxrss / 1024)


def figures(model, test, untaught=None):
    """The three figures of `sorter evaluate`, in words."""
    more = ["--untaught", untaught] if untaught else []
    [result] = sorter("evaluate", model, test, *more, "-o", model.with_suffix(".html")).lines
    counts = {key: result[key] for key in ("wrong_name", "turned_away", "let_through")}
    counts["right at 45°"] = result["right_by_angle"]["45"]
    return ", ".join(f"{key} {rate['count']}/{rate['of']}" for key, rate in counts.items())


def metrics(folder):
    """A running station's figures for frames."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address(folder)}/metrics") as page:
        lines = page.read().decode().splitlines()
    return {name: float(value) for name, value in (line.split() for line in lines if line.startswith("sorter_frame"))}


def address(folder):
    return (folder / "page-address").read_text().strip()
