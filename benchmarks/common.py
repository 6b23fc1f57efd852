"""Runs `sorter` as a user would, and times it."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

SORTER = [sys.executable, "-m", "sorter"]


class Run(NamedTuple):
    lines: list
    wall_s: float
    peak_mb: float
    cpu_s: float


def sorter(*arguments):
    start_s = time.monotonic()
    command = [*SORTER, *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        lines = [json.loads(line) for line in process.stdout]
        usage = os.wait4(process.pid, 0)[2]
    if not lines:
        sys.exit(f"This gave no result: {' '.join(command)}")
    return Run(lines, time.monotonic() - start_s, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def figures(model, test, untaught=None):
    """The three figures of `sorter evaluate`, in words."""
    more = ["--untaught", untaught] if untaught else []
    [result] = sorter("evaluate", model, test, *more, "-o", model.with_suffix(".html")).lines
    counts = {key: result[key] for key in ("wrong_name", "turned_away", "let_through")}
    counts["right at 45°"] = result["right_by_angle"]["45"]
    return ", ".join(f"{key} {rate['count']}/{rate['of']}" for key, rate in counts.items())


def metrics(folder):
    """A running station's figures, by their names in Prometheus's text."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address(folder)}/metrics") as page:
        lines = [line for line in page.read().decode().splitlines() if not line.startswith("#")]
    return {name: float(value) for name, value in (line.rsplit(maxsplit=1) for line in lines)}


def address(folder):
    return (folder / "page-address").read_text().strip()


def live_stream(folder, stack, is_read=True):
    """What an open page asks of the station. Its browser is on another machine, so it is not run here."""
    url, link = urlsplit(address(folder)), stack.enter_context(socket.socket())
    if not is_read:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    link.connect((url.hostname, url.port))
    link.sendall(f"GET /api/live HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
    assert link.recv(12) == b"HTTP/1.1 200"

    def read():
        with suppress(OSError):
            while link.recv(1 << 20):
                pass

    if is_read:
        threading.Thread(target=read, daemon=True).start()


def score_text(result):
    score = result.score
    return (
        f"{score.misrouted} misrouted, {score.right_lane} of {score.sortable} in their own lane, "
        f"{score.jammed} jammed, {score.strangers_passed} of {score.strangers} strangers let through; {result.reasons}"
    )


class Status(NamedTuple):
    memory_mb: float
    peak_mb: float
    cpu_s: float
    threads: int
    files: int


def status_of(pid):
    values = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    memory_mb, peak_mb = (int(values[key].split()[0]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM"))
    return Status(memory_mb, peak_mb, int(values["Threads"]), len(list(Path(f"/proc/{pid}/fd").iterdir())))
