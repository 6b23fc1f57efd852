"""Searches for misroutes on lines that are drawn at random, in virtual time. Exits with 1 if it finds one.

python benchmarks/misroutes.py                        1,000 lines of 100 cartons, with faults and wrong settings
python benchmarks/misroutes.py --healthy --lines 300  false alarms
python benchmarks/misroutes.py --first-seed 0         seeds for development
python benchmarks/misroutes.py --shrink 7 > line.toml a small scenario that fails as line 7 does
"""

import argparse
import json
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import tomlkit
from random_lines import listed, shipped_recogniser

from sorter.harness.search import FAILURES, Trial, run_trial, shrunk
from sorter.sim.random_faults import faulty_line, healthy_line

FIRST_SEED = 300_000  # kept for the published figures; development uses seeds below 10,000


def run_line(seed: int, cartons: int, is_healthy: bool) -> Trial:
    return run_trial((healthy_line if is_healthy else faulty_line)(seed, cartons), seed, shipped_recogniser())


def print_shrunk(seed: int, cartons: int, is_healthy: bool) -> int:
    def fails(changes: dict) -> bool:
        trial = run_trial(changes, seed, shipped_recogniser())
        return trial.has_failed or (is_healthy and bool(trial.alarms))

    changes = (healthy_line if is_healthy else faulty_line)(seed, cartons)
    if not fails(changes):
        sys.exit(f"Line {seed} does not fail, so there is nothing to shrink.")
    print(f"# Run it with: sorter simulate THIS.toml --seed {seed}\n{tomlkit.dumps(shrunk(changes, fails))}", end="")
    return 0


def sensors_of(seed: int) -> str:
    gates = healthy_line(seed, 10)["gates"]
    return "gate sensors" if gates["sensors"] else "an end eye alone" if gates["end_eye"] else "no sensors"


def print_summary(trials: dict[int, Trial], is_healthy: bool) -> list[int]:
    """Returns the seeds that failed."""
    total = sum((trial.counts for trial in trials.values()), Counter[str]())
    reasons = Counter({key.removeprefix("reason "): n for key, n in total.items() if key.startswith("reason ")})
    rows = {
        "Lines": f"{len(trials)}, seeds {min(trials)} to {max(trials)}",
        "Cartons": f"{total['cartons']}, through {total['faults']} faults and stops",
        "Silent misroutes": total["silent_misroutes"],
        "Untrue records": total["untrue_records"],
        "Reported misroutes": total["reported_misroutes"],
        "Knocked by their own gate": f"{total['jammed']}, of which {total['silent_jams']} are recorded as sorted",
        "Good cartons in their lanes": f"{total['right_lane']} of {total['sortable']}",
        "Unknown items accepted": f"{total['strangers_passed']} of {total['strangers']}",
        "Seen but unrecorded": total["seen_unrecorded"],
        "Records verified, and to check": f"{total['verified_records']}, {total['records_to_check']}",
        "Rejects": listed(reasons),
        "Lines with each fault": listed(Counter(fault for trial in trials.values() for fault in trial.faults)),
    }
    for sensors in sorted(set(map(sensors_of, trials))):
        own = [trial.counts for seed, trial in trials.items() if sensors_of(seed) == sensors]
        sums = (f"{sum(counts[key] for counts in own)} {key}" for key in ("cartons", "reported_misroutes", *FAILURES))
        rows[f"With {sensors}"] = f"{len(own)} lines, {', '.join(sums)}"
    for name, text in rows.items():
        print(f"{name:32}{text}")
    failed = [seed for seed, trial in trials.items() if trial.has_failed or (is_healthy and trial.alarms)]
    for seed in failed:
        found = Counter({key: trials[seed].counts[key] for key in FAILURES if trials[seed].counts[key]})
        print(f"Seed {seed} ({sensors_of(seed)}): {listed(found)}; alarms: {', '.join(trials[seed].alarms) or 'none'}")
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lines", type=int, default=1000)
    parser.add_argument("--cartons", type=int, default=100, help="on each line")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--healthy", action="store_true", help="no faults and no wrong settings: any alarm is false")
    parser.add_argument("--jobs", type=int, default=2, help="lines that run at once")
    parser.add_argument("--shrink", type=int, metavar="SEED")
    parser.add_argument("--log", type=argparse.FileType("w"), help="a file for one JSON line for each line")
    arguments = parser.parse_args()
    if min(arguments.lines, arguments.jobs, arguments.cartons - 9, arguments.first_seed + 1) < 1:
        parser.error("--lines and --jobs must be at least 1, --cartons at least 10, and a seed 0 or more.")
    if arguments.shrink is not None:
        return print_shrunk(arguments.shrink, arguments.cartons, arguments.healthy)
    seeds, trials = range(arguments.first_seed, arguments.first_seed + arguments.lines), {}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        run = partial(run_line, cartons=arguments.cartons, is_healthy=arguments.healthy)
        for seed, trial in zip(seeds, pool.map(run, seeds), strict=True):
            trials[seed] = trial
            if arguments.log:
                print(json.dumps({"seed": seed, **trial._asdict()}), file=arguments.log, flush=True)
    return int(bool(print_summary(trials, arguments.healthy)))


if __name__ == "__main__":
    sys.exit(main())
