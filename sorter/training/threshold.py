"""Fits the score below which a carton is rejected, from the teaching photos alone."""

import math
from collections.abc import Sequence

import numpy as np

from sorter.records import Array

TAIL = 0.1  # the worst tenth of the scores is taken to thin out exponentially
FEWEST_PHOTOS = 4
# Photos that are all alike say nothing of how a line varies, so the threshold is never set above this.
HIGHEST = -1.0
# Below these, a few bad teaching photos would let anything through.
LOWEST, LOWEST_WITHOUT_ARTWORK = -12.0, -3.0


def fit_threshold(log_odds: Array, doubts: Sequence[float], all_doubts: Sequence[float], share: float) -> float:
    """The score that all but `share` of good cartons reach, where a score is log-odds less doubt.

    `log_odds` (photos, views) and `doubts` are of the few photos that the network never saw. `all_doubts` are of
    every photo, so they show the rare bad ones better. Without artwork there are no doubts.
    """
    if len(log_odds) < FEWEST_PHOTOS:
        return HIGHEST
    scores = log_odds
    if len(doubts):
        # What spoils the artwork lowers the network's score too. Apart from that, the two vary independently.
        slope = min(0, np.cov(doubts, log_odds.mean(axis=1))[0, 1] / (np.var(doubts, ddof=1) + 0.1))
        typical_doubts = np.quantile(all_doubts, (np.arange(300) + 0.5) / 300)
        scores = np.add.outer(log_odds - slope * np.array(doubts)[:, None], (slope - 1) * typical_doubts)
    start = np.quantile(scores, TAIL)
    reach = np.mean(start - scores[scores <= start])
    # The operator gave the most that may be turned away. So aim at half, and allow for a lucky few photos.
    threshold = start - reach * math.log(TAIL / (share / 2)) - 2 * scores.std() / math.sqrt(len(log_odds))
    return float(np.clip(threshold, LOWEST if len(doubts) else LOWEST_WITHOUT_ARTWORK, HIGHEST))
