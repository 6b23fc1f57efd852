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


def score(cartons: Sequence[Carton]) -> Score:
    taught = [carton for carton in cartons if carton.own_lane is not None]
    own_gate = [carton for carton in taught if carton.moved_by_lane == carton.own_lane]
    clean = sum(carton.carried_mm >= CLEAN_SHARE * (carton.tail_mm - carton.lead_mm) for carton in own_gate)
    turned_away = sum(carton.moved_by_lane is None for carton in taught)
    rejected = sum(carton.moved_by_lane is None for carton in cartons)
    strangers = len(cartons) - len(taught)
    return Score(
        cartons=len(cartons),
        sortable=len(taught),
        right_lane=clean,
        misrouted=len(taught) - len(own_gate) - turned_away,
        jammed=len(own_gate) - clean,
        turned_away=turned_away,
        strangers=strangers,
        strangers_passed=strangers - (rejected - turned_away),
        damaged=0,  # the feed lays no damaged cartons
        damaged_passed=0,
        rejected=rejected,
    )
