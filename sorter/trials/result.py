"""The simulator's score, with the station's own reason for each carton that ended in the reject bin."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sorter.records import Outcome
from sorter.sim.feed import Carton
from sorter.sim.score import Score, score

UNRECORDED = "unrecorded"  # the station has no record of the carton
GATE_MISSED = "gate_missed"  # its record says that a gate fired


@dataclass(frozen=True)
class Result:
    score: Score
    reasons: dict[str, int]
    records: int  # the station's outcomes; cartons that touch may share one
    phantoms: int  # outcomes where there was no carton

    def as_json(self) -> dict[str, object]:
        return asdict(self.score) | {
            "reasons": self.reasons,
            "records": self.records,
            "phantoms": self.phantoms,
        }


def judge(cartons: Sequence[Carton], outcomes: Sequence[Outcome], first_count: int, counts_per_mm: float) -> Result:
    """`first_count` is the encoder's count at the start of the belt."""
    places_mm = [carton.place_mm for carton in cartons]
    nearest: dict[int, tuple[float, Outcome]] = {}
    phantoms = 0
    for outcome in outcomes:
        # A carton may lie a little before the start.
        place_mm = ((outcome.encoder - first_count + 2**24) % 2**32 - 2**24) / counts_per_mm
        half_mm = (outcome.sighting.span.tail_mm - outcome.sighting.span.lead_mm) / 2
        covered = range(bisect_left(places_mm, place_mm - half_mm), bisect_left(places_mm, place_mm + half_mm))
        phantoms += not covered
        for index in covered:
            distance_mm = abs(places_mm[index] - place_mm)
            if index not in nearest or distance_mm < nearest[index][0]:
                nearest[index] = (distance_mm, outcome)
    reasons = Counter(
        str(nearest[index][1].reason or GATE_MISSED) if index in nearest else UNRECORDED
        for index, carton in enumerate(cartons)
        if carton.moved_by_lane is None
    )
    return Result(score(cartons), dict(reasons.most_common()), len(outcomes), phantoms)
