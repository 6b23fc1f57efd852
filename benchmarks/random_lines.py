"""Sorts on whole lines that are drawn at random, in virtual time. Exits with 1 if a target is missed.

python benchmarks/random_lines.py                               200 lines of 50 cartons
python benchmarks/random_lines.py --first-seed 0 --lines 20     seeds for development
python benchmarks/random_lines.py --show 7 > line.toml          then: sorter simulate line.toml --seed 7
"""

import argparse
import json
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
import tomlkit

from sorter.errors import SorterError
from sorter.files import SHIPPED_MODEL
from sorter.harness.commission import station_for
from sorter.harness.result import GATE_MISSED, UNRECORDED, Result, Ride, Truth
from sorter.harness.virtual import VirtualRun
from sorter.identify.model import read_model
from sorter.identify.recognise import Recogniser
from sorter.records import Outcome
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.events import MAX_CARTONS
from sorter.sim.line import HISTORY_S, Line
from sorter.sim.random_line import hardships, random_line
from sorter.sim.scenario import load_scenario
from sorter.sim.score import is_in_own_lane, lying_alone

FIRST_SEED = 60_000  # kept for the published figures; development uses seeds below 1000
LEAST_IN_LANE, MOST_PHANTOMS = 0.99, 0.001
LEARNING_LAPS = 2  # a mark is known to be belt once it has come round twice
AT_MARK_MM = 50
STARTED_MM = 100  # until the belt runs, the line is rightly reported as stopped
WORST_LINES = 5


@dataclass
class LineResult:
    seed: int
    hardships: list[str]
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)  # why good cartons missed their lanes
    faults: Counter[str] = field(default_factory=Counter)  # how often the station raised each
    error: str | None = None  # why the run did not end

    @property
    def badness(self) -> tuple[int, ...]:
        counts = self.counts
        lesser = counts["good"] - counts["good_in_lane"] + counts["phantoms"]
        return bool(self.error), counts["misrouted"], counts["seen_unrecorded"], lesser


def changes_for(seed: int, cartons: int) -> dict[str, Any]:
    return {"cartons": cartons} | random_line(seed)


@cache
def shipped_recogniser() -> Recogniser:
    cv2.setNumThreads(1)
    return Recogniser(read_model(SHIPPED_MODEL))


def run_line(seed: int, cartons: int) -> LineResult:
    scenario, recogniser = load_scenario("standard", changes_for(seed, cartons)), shipped_recogniser()
    line, report = Line(scenario, drawn_catalogue(), seed), LineResult(seed, hardships(scenario))
    run = VirtualRun(line, station_for(scenario, drawn_catalogue(), recogniser.card.products), recogniser)
    active: set[str] = set()

    def note_faults(_: object) -> None:
        nonlocal active
        if line.belt_mm > STARTED_MM:
            before, active = active, set(map(str, run.station.faults))
            report.faults.update(active - before)

    try:
        result = run.run(note_faults)
    except SorterError as error:
        report.error = str(error)
    else:
        count(report, line, result, run.outcomes)
    return report


def count(report: LineResult, line: Line, result: Result, outcomes: list[Outcome]) -> None:
    assert result.audit
    scenario, score = line.scenario, result.score
    records, strays = Ride(Truth.of(line)).match([as_row(outcome) for outcome in outcomes], 0)
    learned_mm = LEARNING_LAPS * scenario.loop_mm + scenario.camera.view_mm / 2 if line.marks else -np.inf
    alone = lying_alone(line.cartons, scenario)
    crowded = [carton for carton in line.cartons if carton not in alone]
    good = [carton for carton in alone if carton.is_sortable and carton.place_mm >= learned_mm]
    early = [carton for carton in alone if carton.is_sortable and carton.place_mm < learned_mm]
    times_s = np.arange(len(line.history_mm)) * HISTORY_S
    strays_mm = np.interp([row["time_s"] for row, _ in strays], times_s, line.history_mm)
    at_marks_mm = [mm for mm in strays_mm if any(mark.distance_mm(mm) < AT_MARK_MM for mark in line.marks)]
    excused = sum(bool(mm < learned_mm) for mm in at_marks_mm)
    report.counts.update(
        cartons=score.cartons,
        misrouted=score.misrouted,
        seen_unrecorded=result.audit.seen_unrecorded,
        good=len(good),
        good_in_lane=sum(map(is_in_own_lane, good)),
        phantoms=len(strays) - excused,
        unknown=score.strangers,
        unknown_accepted=score.strangers_passed,
        damaged=score.damaged,
        damaged_accepted=score.damaged_passed,
        not_alone=len(crowded),
        not_alone_diverted=sum(carton.moved_by_lane is not None for carton in crowded),
        first_laps_good=len(early),
        first_laps_in_lane=sum(map(is_in_own_lane, early)),
        first_laps_mark_records=excused,
        later_mark_records=len(at_marks_mm) - excused,
    )
    for carton in good:
        if carton.moved_by_lane is None:
            report.reasons[str(records[carton]["reason"] or GATE_MISSED) if carton in records else UNRECORDED] += 1
        elif not is_in_own_lane(carton):
            report.reasons["jammed" if carton.moved_by_lane == carton.own_lane else "misrouted"] += 1


def as_row(outcome: Outcome) -> Any:
    """The columns of its journal row that `Ride.match` reads. The run has deleted its journal by now."""
    item = outcome.item
    length_mm, product = round(item.size_mm[0]), item.identification.product
    return {"time_s": item.time_s, "length_mm": length_mm, "product": product, "reason": outcome.reason}


def missed_targets(reports: list[LineResult]) -> list[str]:
    total = sum((report.counts for report in reports), Counter[str]())
    is_met = {
        "every line runs to its end": not any(report.error for report in reports),
        "0 misrouted": total["misrouted"] == 0,
        "0 seen but unrecorded": total["seen_unrecorded"] == 0,
        "99% of good cartons in their lanes": total["good_in_lane"] >= LEAST_IN_LANE * total["good"],
        "under 1 phantom in 1,000 cartons": total["phantoms"] < MOST_PHANTOMS * max(1, total["cartons"]),
    }
    return [target for target, met in is_met.items() if not met]


def print_summary(reports: list[LineResult]) -> None:
    total = sum((report.counts for report in reports), Counter[str]())
    faults = sum((report.faults for report in reports), Counter[str]())
    faulty_lines = sum(bool(report.faults) for report in reports)

    def share(part: str, whole: str) -> str:
        return f"{total[part]} of {total[whole]}" + (f" ({total[part] / total[whole]:.2%})" if total[whole] else "")

    rows = {
        "Lines": f"{len(reports)}, seeds {reports[0].seed} to {reports[-1].seed}",
        "Misrouted": share("misrouted", "cartons"),
        "Seen but unrecorded": share("seen_unrecorded", "cartons"),
        "Good cartons in their lanes": share("good_in_lane", "good"),
        "  the others": listed(sum((report.reasons for report in reports), Counter[str]())),
        "Unknown items accepted": share("unknown_accepted", "unknown"),
        "Damaged cartons accepted": share("damaged_accepted", "damaged"),
        "Not alone, but diverted": share("not_alone_diverted", "not_alone"),
        "Phantoms": f"{total['phantoms']} for {total['cartons']} cartons, {total['later_mark_records']} at a mark",
        "Faults raised": f"{faults.total()} on {faulty_lines} lines: {listed(faults)}",
        "First two laps with marks": f"{sum('marks' in report.hardships for report in reports)} lines, counted apart",
        "  good cartons in their lanes": share("first_laps_in_lane", "first_laps_good"),
        "  records at a mark": str(total["first_laps_mark_records"]),
    }
    for name, text in rows.items():
        print(f"{name:31}{text}")
    for report in sorted(reports, key=lambda report: report.badness, reverse=True)[:WORST_LINES]:
        if any(report.badness):
            counts = report.counts
            figures = (
                f"{counts['misrouted']} misrouted, {counts['seen_unrecorded']} unrecorded, "
                f"{counts['good_in_lane']} of {counts['good']} in their lanes, {counts['phantoms']} phantoms"
            )
            print(f"\nSeed {report.seed}: {report.error or figures}")
            print(f"  hardships: {', '.join(report.hardships) or 'none'}")
            print(f"  reasons: {listed(report.reasons)}; faults: {listed(report.faults)}")


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {number}" for name, number in counts.most_common()) or "none"


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lines", type=int, default=200)
    parser.add_argument("--cartons", type=int, default=50, help="on each line")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--jobs", type=int, default=2, help="lines that run at once")
    parser.add_argument("--show", type=int, metavar="SEED", help="print that line's scenario, and run nothing")
    parser.add_argument("--json", action="store_true", help="one JSON line for each line, in place of the summary")
    arguments = parser.parse_args()
    if min(arguments.lines, arguments.cartons, arguments.jobs) < 1 or arguments.cartons > MAX_CARTONS:
        parser.error(f"--lines, --cartons and --jobs must be at least 1, and --cartons at most {MAX_CARTONS}.")
    if min(arguments.first_seed, arguments.show or 0) < 0:
        parser.error("a seed must be 0 or more.")
    return arguments


def main() -> int:
    arguments = read_arguments()
    if arguments.show is not None:
        print(f"# Run it with: sorter simulate THIS.toml --seed {arguments.show}")
        print(tomlkit.dumps(changes_for(arguments.show, arguments.cartons)), end="")
        return 0
    seeds, reports = range(arguments.first_seed, arguments.first_seed + arguments.lines), []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for report in pool.map(partial(run_line, cartons=arguments.cartons), seeds):
            reports.append(report)
            if arguments.json:
                print(json.dumps(vars(report)), flush=True)
    if not arguments.json:
        print_summary(reports)
    if missed := missed_targets(reports):
        sys.stdout.flush()
        print(f"\nMissed: {'; '.join(missed)}.", file=sys.stderr)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
