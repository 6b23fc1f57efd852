"""The search for misroutes: runs a line that was drawn at random, and shrinks one that fails to a small scenario."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from sorter.errors import SorterError
from sorter.faults import FAULTS, Effect, Fault
from sorter.harness.commission import station_for
from sorter.harness.virtual import VirtualRun
from sorter.identify.recognise import Recogniser
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.line import Line
from sorter.sim.scenario import load_scenario

Table = dict[str, Any]
SELF_CHECK_WARNINGS = {Fault.DRIFT}
FAILURES = ("silent_misroutes", "untrue_records", "never_finished")


class Trial(NamedTuple):
    counts: Counter[str]  # the score and the audit
    faults: dict[str, str]

    @property
    def has_failed(self) -> bool:
        return any(self.counts[key] for key in FAILURES)

    @property
    def alarms(self) -> list[str]:
        """What must not be raised on a healthy line: a fault that costs cartons, a drift, or a recall."""
        faults = [Fault(name) for name in self.faults]
        alarms = [str(each) for each in faults if FAULTS[each].effect is not Effect.WARN or each in SELF_CHECK_WARNINGS]
        return alarms + ["recall"] * bool(self.counts["records_to_check"])


def run_trial(changes: Table, seed: int, recogniser: Recogniser) -> Trial:
    """`changes` are laid over the scenario `standard`."""
    scenario, catalogue = load_scenario("standard", changes), drawn_catalogue()
    run = VirtualRun(
        Line(scenario, catalogue, seed), station_for(scenario, catalogue, recogniser.card.products), recogniser
    )
    try:
        result = run.run()
    except SorterError:
        return Trial(Counter(never_finished=1), {str(fault): detail for fault, detail in run.faults.items()})
    assert result.audit
    counts = {key: value for key, value in (asdict(result.score) | asdict(result.audit)).items() if type(value) is int}
    return Trial(
        Counter(counts | {f"reason {key}": value for key, value in result.reasons.items()}), result.faults_raised
    )


def shrunk(changes: Table, still_fails: Callable[[Table], bool]) -> Table:
    """Leaves out faults, wrong settings and the last cartons, for as long as the line still fails."""
    while smaller := next(filter(still_fails, _smaller(changes)), None):
        changes = smaller
    return changes


def _smaller(changes: Table) -> Iterator[Table]:
    events, station = changes.get("events", []), changes.get("station", {})
    last = max((event["carton"] for event in events), default=0)
    for cartons in (last + 8, last + 25):
        if cartons < changes["cartons"]:
            yield changes | {"cartons": cartons}
    half = len(events) // 2
    for kept in [events[:half], events[half:]] * (half > 1) + [
        events[:at] + events[at + 1 :] for at in range(len(events))
    ]:
        yield changes | {"events": kept}
    for table in station:
        yield changes | {"station": {key: value for key, value in station.items() if key != table}}
