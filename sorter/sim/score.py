"""Scores a run by where each carton physically ended up."""

from collections.abc import Sequence
from dataclasses import dataclass

from sorter.sim.feed import Carton

# A gate that carries less of a carton than this only knocks it, and it jams in the mouth of the lane.
CLEAN_SHARE = 0.9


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
