"""100,000 cartons of the `fast` line in virtual time, through the core, the link, the black box and the journal.

The machine's speed drifts, so the frame time is also given against the simulator's time to draw the same frames.
It takes about half an hour: python benchmarks/soak.py [CARTONS]
"""

import os
import sys
import time
from collections import Counter
from pathlib import Path

from common import score_text, status_of

from sorter.journal.blackbox import BlackBox
from sorter.service.loading import load_recogniser

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import make_run

SEED, REPORTS = 9401, 10
STATION = ("on_frame", "on_reading", "cycle")


def main(cartons):
    run, spent_s, calls = make_run(load_recogniser(None), "fast", SEED, cartons=cartons), Counter(), Counter()
    box = BlackBox(run.station.vision.view)
    run.station.inspection.on_result, run.on_reading, run.on_outcome = (
        box.keep_result,
        box.keep_reading,
        box.keep_outcome,
    )

    def timed(owner, name):
        own = getattr(owner, name)

        def call(argument):
            start_s, result = time.thread_time(), own(argument)
            spent_s[name] += time.thread_time() - start_s
            calls[name] += 1
            return result

        setattr(owner, name, call)

    for owner, name in (*((run.station, name) for name in STATION), (run.line.camera, "draw")):
        timed(owner, name)
    print("cartons    MB  threads  files  ms a frame  against drawing")
    for report in range(1, REPORTS + 1):
        last = run.line.cartons[report * cartons // REPORTS - 1]
        while run.line.belt_mm < last.place_mm:
            run.step()
            run.outcomes.clear()  # the journal has them
        station_s, status = sum(spent_s[name] for name in STATION), status_of(os.getpid())
        print(
            f"{report * cartons // REPORTS:7} {status.memory_mb:5.0f} {status.threads:8} {status.files:6}"
            f"{1000 * station_s / calls['draw']:12.2f} {station_s / spent_s['draw']:16.2f}",
            flush=True,
        )
        spent_s.clear()
        calls.clear()
    print(f"Peak {status.peak_mb:.0f} MB, with the simulator. {score_text(run.run())}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
