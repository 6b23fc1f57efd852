"""What a face's size tells: which product, of those that share artwork; and whether it lies on something."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sorter.config.product import Size
from sorter.errors import BadInputError
from sorter.identify import limits


class Scale(NamedTuple):
    """A crop's sides as measured on the belt's surface. A face that is nearer the camera seems larger."""

    long_mm: float
    short_mm: float
    camera_height_mm: float


class UsualSizes:
    """A carton that lies on another is nearer the camera, so it seems larger than the others of its kind."""

    def __init__(self) -> None:
        self._logs: defaultdict[Hashable, deque[float]] = defaultdict(lambda: deque(maxlen=limits.USUAL_SIZES))
        self._changes_log = deque([0.0], maxlen=limits.USUAL_SIZES)  # from one carton to the next of its kind

    def is_raised(self, seen: Scale, face: Hashable) -> bool:
        """For each carton once, since it learns from them."""
        logs, log = self._logs[face], math.log(seen.long_mm * seen.short_mm) / 2
        slack_log = max(limits.RAISED_LOG, limits.RAISED_CHANGES * float(np.median(self._changes_log)))
        is_raised = bool(logs) and log > sorted(logs)[3 * len(logs) // 4] + slack_log  # a second size may be usual too
        self._changes_log.extend([abs(log - logs[-1])] if logs else [])
        logs.append(log)
        return is_raised


def true_scale(one_mm: float, other_mm: float) -> Scale:
    """For a crop whose size is known outright."""
    return Scale(max(one_mm, other_mm), min(one_mm, other_mm), math.inf)


def product_of_size(sizes_mm: Mapping[str, Size | None], seen: Scale | None, aspect: float | None) -> str | None:
    """The one product that a face of this size can be. `aspect` is the face's, if the product has several."""
    fitting = [
        name
        for name, size_mm in sizes_mm.items()
        if not (seen and size_mm) or _fits(way_of_lying(size_mm, aspect) if aspect else size_mm, seen)
    ]
    return fitting[0] if len(fitting) == 1 else None


def way_of_lying(size_mm: Size, aspect: float) -> Size:
    """As it was given, on its side or on its end: whichever shows a face of that shape."""
    long, short, height = size_mm
    ways = size_mm, (max(long, height), min(long, height), short), (max(short, height), min(short, height), long)
    misfits = [abs(math.log(way[0] / way[1] / aspect)) for way in ways]
    return size_mm if misfits[0] < 2 * limits.SIZE_TOLERANCE_SHARE else ways[misfits.index(min(misfits))]


def check_sizes_differ(sizes_mm: Mapping[str, Size | None]) -> None:
    """Of products that share their artwork."""
    for (one, one_mm), (other, other_mm) in combinations(sorted(sizes_mm.items()), 2):
        if one_mm is None or other_mm is None:
            raise BadInputError(
                f"{one} and {other} have the same artwork. If they differ in size, put a product.toml with "
                "`size_mm = [length, width, height]` in each folder. If they are one product, merge the folders."
            )
        if _overlap(one_mm, other_mm):
            raise BadInputError(
                f"{one} and {other} have the same artwork, and their sizes overlap: neither side of the face "
                "differs by more than 10%. The camera cannot tell them apart. Merge the folders, or leave one out."
            )


def _overlap(one_mm: Size, other_mm: Size) -> bool:
    return all(
        abs(math.log(a / b)) <= 2 * limits.SIZE_TOLERANCE_SHARE for a, b in zip(one_mm[:2], other_mm[:2], strict=True)
    )


def _fits(size_mm: Size, seen: Scale) -> bool:
    nearer = 1 - size_mm[2] / seen.camera_height_mm
    sides = zip(sorted(seen[:2], reverse=True), size_mm[:2], strict=True)
    return all(abs(seen_mm * nearer / true_mm - 1) <= limits.SIZE_TOLERANCE_SHARE for seen_mm, true_mm in sides)
