"""How far a good carton may differ from a quickly taught product. Only that product's photos have a say.

Twenty photos cannot show what one carton in a hundred is like. So each limit starts from what the network allows a
clean carton, and grows with the product's ordinary photos. Its worst few have no say: they may show a finger, damage
or another product.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sorter.identify import limits
from sorter.identify.model import Teaching
from sorter.identify.quick import distance_of, score_at, score_of
from sorter.records import Array
from sorter.training.faces import Figures
from sorter.training.photos import Photo

ORDINARY = 0.7  # of the photos are at least this good
USUAL_SHARE, TAIL = 0.01, 0.3  # the limits are for that share of false rejects; ten times fewer double them
CLEAN = Figures(0.015, 0.035, 0.5)  # the limits, after photos in which nothing differs
ROUGH = Figures(0.031, 0.07, 4.5)  # and after hand-held ones
MOST = Figures(0.04, 0.2, 6.5)
ROUGH_MISPRINTS = -6.5, -3  # of a middling photo: from no suspect place at all, to some
ORDINARY_TIMES = Figures(1, 2, 0)  # of an ordinary photo's figures are added
DISTANCE_TIMES, MOST_DISTANCE, ALONE_DISTANCE = 2.5, 0.3, 0.05


class Tolerances(NamedTuple):
    threshold: float
    teaching: Teaching
    failing: list[Photo]


def tolerances_of(figures: Mapping[Photo, Figures], share: float) -> Tolerances:
    table = np.array(list(figures.values()) or [Figures(0, 0, ROUGH_MISPRINTS[0])])
    ordinary, middling = (
        np.quantile(table, ORDINARY, axis=0, method="lower"),
        float(np.quantile(table[:, 2], 0.6, method="higher")),
    )
    roughness, widening = np.interp(middling, ROUGH_MISPRINTS, (0, 1)), (USUAL_SHARE / share) ** TAIL
    other, damage, misprint = CLEAN + roughness * np.subtract(ROUGH, CLEAN) + ordinary * ORDINARY_TIMES
    most = Figures(
        widening * min(other, MOST.other),
        widening * min(damage, MOST.damage),
        math.log(widening) + min(misprint + max(0, middling - ROUGH_MISPRINTS[1]) / 2, MOST.misprint),
    )
    failing = [photo for photo, own in figures.items() if np.any(np.greater(own, most))]
    teaching = Teaching(
        held_out=len(figures),
        held_out_named=len(figures) - len(failing),
        usual_score=score_of(ordinary[0]),
        damage_limit=most.damage,
        misprint_limit=most.misprint,
    )
    return Tolerances(score_of(most.other), teaching, failing)


def tolerances_without_print(summaries: Array, share: float) -> Tolerances:
    """From each photo's distance to the others."""
    others = [distance_of(own, np.delete(summaries, i, 0)) for i, own in enumerate(summaries) if len(summaries) > 1]
    usual = float(np.quantile(others or [ALONE_DISTANCE], ORDINARY))
    most = (USUAL_SHARE / share) ** TAIL * min(DISTANCE_TIMES * usual + limits.LEAST_DISTANCE, MOST_DISTANCE)
    teaching = Teaching(held_out=len(others), held_out_named=sum(each <= most for each in others), usual_distance=usual)
    return Tolerances(score_at(most, usual), teaching, [])
