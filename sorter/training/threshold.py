"""Fits the score below which a carton is rejected, from the teaching photos alone."""

import math

import numpy as np

from sorter.records import Array

TAIL = 0.1  # the worst tenth of the scores is taken to thin out exponentially
FEWEST_HELD_OUT = 2
# Photos that are all alike say nothing of how a line varies, so the threshold is never set above this.
HIGHEST = -1.0
# Below these, a few bad teaching photos would let anything through.
LOWEST, LOWEST_WITHOUT_TEMPLATE = -8.0, -3.0


def fit_threshold(log_odds: Array, mismatches: Array, is_held_out: Array, share: float) -> float:
    """The score that all but `share` of good cartons reach, where a score is log-odds less mismatch.

    `log_odds` is (photos, views). The held-out photos alone are too few to show a tail, so all photos give the
    shape, and the held-out ones say how much the network flatters those that it learned from.
    """
    if np.count_nonzero(is_held_out) < FEWEST_HELD_OUT:
        return HIGHEST
    flattery = max(0, np.median(log_odds[~is_held_out]) - np.median(log_odds[is_held_out]))
    # What spoils the template lowers the network's score too. Apart from that, the two vary independently.
    slope = min(0, np.cov(mismatches, log_odds.mean(axis=1))[0, 1] / (np.var(mismatches, ddof=1) + 0.1))
    typical_mismatches = np.quantile(mismatches, (np.arange(300) + 0.5) / 300)
    scores = np.add.outer(log_odds - slope * mismatches[:, None], (slope - 1) * typical_mismatches)
    start = np.quantile(scores, TAIL)
    reach = np.mean(start - scores[scores <= start])
    # The operator gave the most that may be falsely rejected. So aim at half, and allow for a lucky set of photos.
    threshold = start - reach * math.log(TAIL / (share / 2)) - flattery - 2 * scores.std() / math.sqrt(len(mismatches))
    return float(np.clip(threshold, LOWEST if mismatches.any() else LOWEST_WITHOUT_TEMPLATE, HIGHEST))
