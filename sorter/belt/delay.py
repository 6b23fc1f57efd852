"""The camera's delay. While the belt changes speed, only the true one makes picture and encoder agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sorter.belt import limits
from sorter.records import Array


class Step(NamedTuple):
    """Travel that was seen between two frames, by their stamps."""

    from_s: float
    until_s: float
    mm: float
    slack_mm: float


class DelayFit(NamedTuple):
    delay_s: float
    uncertainty_s: float
    unexplained_mm: float  # travel that the picture and the encoder still disagree on


def fit_delay(steps: Sequence[Step], times_s: Array, counted_mm: Array, noise_mm: float) -> DelayFit | None:
    """`counted_mm` is the encoder at `times_s`. None if too few steps lie within that."""
    delays_s = np.arange(-limits.EARLIEST_STAMP_S, limits.LONGEST_DELAY_S, 0.002)
    table = np.array(steps).reshape(-1, 4)
    if len(table) < 3 or len(times_s) < 2:
        return None
    ends_mm = np.interp(table[:, :2] - delays_s[:, None, None], times_s, counted_mm)
    errors_mm = beyond(table[:, 2] - (ends_mm[..., 1] - ends_mm[..., 0]), table[:, 3])
    # Each frame's own error cancels in the sum over the steps, where a wrong delay adds up.
    costs_mm = np.ptp(np.cumsum(np.pad(errors_mm, ((0, 0), (1, 0))), axis=1), axis=1)
    plausible_s = delays_s[costs_mm <= costs_mm.min() + noise_mm]
    first_s, last_s = float(plausible_s[0]), float(plausible_s[-1])
    return DelayFit(max(0.0, (first_s + last_s) / 2), (last_s - first_s) / 2, float(costs_mm.min()))


def beyond(error: Array, slack: Array) -> Array:
    return np.asarray(error - np.clip(error, -slack, slack))
