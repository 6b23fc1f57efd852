"""Scores a run by where each carton physically ended up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sorter.sim.feed import Carton
from sorter.sim.scenario import Scenario

# A gate that carries less of a carton than this only knocks it, and it jams in the mouth of the lane.
CLEAN_SHARE = 0.9
GATE_MARGIN_MM = 25  # at each end of a gate: no controller knows a carton's place exactly


@dataclass(frozen=True)
class Score:
    cartons: int
    sortable: int
    right_lane: int
    misrouted: int
    jammed: int  # knocked by its own gate; a carton that another gate knocks counts as misrouted or passed
    turned_away: int
    strangers: int
    strangers_passed: int
    damaged: int
    damaged_passed: int
    rejected: int


def is_in_own_lane(carton: Carton) -> bool:
    is_clean = carton.carried_mm >= CLEAN_SHARE * (carton.tail_mm - carton.lead_mm)
    return carton.moved_by_lane == carton.own_lane and is_clean


def stroke_gap_mm(scenario: Scenario) -> float:
    """The clear belt that a gate needs before a carton and behind it, so as to move nothing else."""
    gates = scenario.gates
    moving_s = (max(gates.stroke_ms, gates.return_ms) + scenario.plc.scan_ms) / 1000
    return gates.length_mm + 2 * GATE_MARGIN_MM + scenario.belt.speed_mm_s * moving_s


def lying_alone(cartons: Sequence[Carton], scenario: Scenario) -> list[Carton]:
    """Those with clear belt for a stroke at both ends. The right result for all others is reject."""
    riding = sorted((carton for carton in cartons if carton.is_on_belt), key=lambda carton: carton.lead_mm)
    gap_mm, alone, taken_until_mm = stroke_gap_mm(scenario), [], -math.inf
    for index, carton in enumerate(riding, 1):
        next_lead_mm = riding[index].lead_mm if index < len(riding) else math.inf
        if min(carton.lead_mm - taken_until_mm, next_lead_mm - carton.tail_mm) >= gap_mm:
            alone.append(carton)
        taken_until_mm = max(taken_until_mm, carton.tail_mm)
    return alone


def score(cartons: Sequence[Carton]) -> Score:
    cartons = [carton for carton in cartons if carton.is_on_belt or carton.moved_by_lane]
    strangers = [carton for carton in cartons if carton.own_lane is None]
    damaged = [carton for carton in cartons if carton.damage]
    sortable = [carton for carton in cartons if carton.own_lane and not carton.damage]
    own_gate = [carton for carton in sortable if carton.moved_by_lane == carton.own_lane]
    clean = sum(map(is_in_own_lane, own_gate))
    return Score(
        cartons=len(cartons),
        sortable=len(sortable),
        right_lane=clean,
        misrouted=sum(carton.moved_by_lane not in (None, carton.own_lane) for carton in sortable + damaged),
        jammed=len(own_gate) - clean,
        turned_away=len(sortable) - _moved(sortable),
        strangers=len(strangers),
        strangers_passed=_moved(strangers),
        damaged=len(damaged),
        damaged_passed=_moved(damaged),
        rejected=len(cartons) - _moved(cartons),
    )


def _moved(cartons: Sequence[Carton]) -> int:
    return sum(carton.moved_by_lane is not None for carton in cartons)
