"""What the page costs the station, and how it and `report` cope with a large journal. Run it on an idle machine.

python benchmarks/page.py load         the p99 frame time with no page, and with five and a stalled client, in turns
python benchmarks/page.py journal      ten million cartons
"""

import math
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from common import address, live_stream, sorter

from sorter.journal.writer import Journal

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import Rig

ROUNDS, ROUND_S = 8, 10
CARTONS, A_SECOND = 10_000_000, 15  # the fast line, for a week

# The real service, which also writes out each frame's time.
TIMED = """import collections, sys, time, sorter.service.running as running
class Kept(collections.deque):
    def append(self, seconds):
        times.append((time.monotonic(), seconds))
start, times = running.Service.run, []
def run(self, *a):
    self.timings.frames_s = Kept()
    start(self, *a)
    __import__("numpy").save(self.state.folder / "times.npy", times)
running.Service.run = run
sys.argv[:4] = ["sorter"]
__import__("sorter.cli").cli.main()"""


def load(folder):
    standard = {
        "camera": {"size_px": [1280, 1024], "frames_per_s": 60},
        "gates": {"count": 13},
        "feed": {"strangers": 0.05},
    }
    with closing(Rig(folder, cartons=1000, **standard)) as rig:
        rig.start(sys.executable, "-c", TIMED).sorted_after(5)
        starts_s = []
        for turn in range(2 * ROUNDS):
            with ExitStack() as stack:
                for is_read in [True] * 5 + [False] if turn % 2 else ():
                    live_stream(rig.folder, stack, is_read)
                starts_s.append(time.monotonic())
                time.sleep(ROUND_S)
        rig.stop()
    at_s, took_s = np.load(folder / "times.npy").T
    turns = np.where(at_s < starts_s[-1] + ROUND_S, np.searchsorted(starts_s, at_s) - 1, -1)
    alone, watched = (1000 * np.quantile(took_s[(turns >= 0) & (turns % 2 == odd)], 0.99) for odd in (0, 1))
    print(
        f"p99 of {np.count_nonzero(turns >= 0)} frames: "
        f"{alone:.2f} ms alone, {watched:.2f} ms watched, {watched / alone - 1:+.0%}"
    )


def journal(folder):
    from playwright.sync_api import sync_playwright

    with closing(Journal(folder, math.inf)) as filled, filled.database as database:
        database.execute(
            """WITH RECURSIVE row(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM row WHERE n < ?)
            INSERT INTO cartons (time_s, product, confidence, length_mm, width_mm, lane, reason, plc_said, model)
            SELECT ? + n * 1.0 / ?, iif(n % 20, 'product number ' || (n % 13), NULL), 0.9876, 400, 300,
                iif(n % 20, 1 + n % 13, NULL), iif(n % 20, NULL, 'unknown'), iif(n % 20, 'fired', NULL), '0123abcd'
            FROM row""",
            [CARTONS, time.time() + 60 - CARTONS / A_SECOND, A_SECOND],
        )
    print(f"{CARTONS} cartons take {(folder / 'journal.sqlite').stat().st_size / 1e6:.0f} MB")
    for span in ("8h", "30d"):
        runs = [sorter("report", "-c", folder, "--last", span) for _ in range(5)]
        print(
            f"report of {span}: {statistics.median(run.wall_s for run in runs):.2f} s "
            f"for {sum(line['cartons'] for line in runs[0].lines)} cartons"
        )
    with closing(Rig(folder, cartons=1000)) as rig, sync_playwright() as playwright:
        rig.start()
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        browser, took_s = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet), []
        for _ in range(5):
            time.sleep(1.5)  # past what the station keeps of its last answer
            with browser.new_page() as page:
                start_s = time.monotonic()
                page.goto(address(folder))
                page.wait_for_function("() => document.getElementById('sorted').textContent.length > 4")
                took_s.append(time.monotonic() - start_s)
    print(f"page, until its counts show: {statistics.median(took_s):.2f} s (slowest {max(took_s):.2f})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"load": load, "journal": journal}[sys.argv[1]](Path(scratch))
