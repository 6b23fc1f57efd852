"""Scores the simulated lines over thousands of cartons, and damage against its size.

python benchmarks/sorting.py                  the drawn cartons, with the shipped model
python benchmarks/sorting.py FACES MODEL      real faces, with a model taught on FACES/teach
"""

import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import sorter

SEEDS = (9001, 9002, 9003, 9004)  # kept for this; development uses small seeds
KEYS = [
    ("misrouted", "cartons"),
    ("right_lane", "sortable"),
    ("strangers_passed", "strangers"),
    ("damaged_passed", "damaged"),
]


def report(title, scenario, seeds, options):
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda seed: sorter("simulate", scenario, "--seed", seed, *options).lines[0], seeds))
    counts = [f"{part} {sum(run[part] for run in runs)}/{sum(run[whole] for run in runs)}" for part, whole in KEYS]
    reasons = sum((Counter(run["reasons"]) for run in runs), Counter())
    print(f"{title}: {', '.join(counts)}, {dict(reasons)}", flush=True)


if __name__ == "__main__":
    options = ["--faces", sys.argv[1], "--model", sys.argv[2]] if sys.argv[1:] else []
    report("standard", "standard", SEEDS, options)
    if not options:
        report("damaged", "damaged", SEEDS[:2], options)
    with tempfile.TemporaryDirectory() as folder:
        for share in (0.05, 0.1, 0.2, 0.4) if options else (0.05,):
            scenario = Path(folder, "damage.toml")
            scenario.write_text(
                f"cartons = 60\nfeed = {{ strangers = 0, damaged = 1, damage_area = [{share}, {share}] }}"
            )
            report(f"damage of {share:.0%}", scenario, SEEDS[:2], options)
