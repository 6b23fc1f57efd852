"""Tells products that share artwork apart by their size."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from sorter.config.product import Size
from sorter.identify import limits


class Scale(NamedTuple):
    """A crop's sides as measured on the belt's surface. A face that is nearer the camera seems larger."""

    long_mm: float
    short_mm: float
    camera_height_mm: float


def true_scale(one_mm: float, other_mm: float) -> Scale:
    """For a crop whose size is known outright."""
    return Scale(max(one_mm, other_mm), min(one_mm, other_mm), math.inf)


def product_of_size(sizes_mm: Mapping[str, Size | None], seen: Scale | None) -> str | None:
    """The one product that a face of this size can be."""
    fitting = [name for name, size_mm in sizes_mm.items() if not (seen and size_mm) or _fits(size_mm, seen)]
    return fitting[0] if len(fitting) == 1 else None


def overlap(one_mm: Size, other_mm: Size) -> bool:
    return all(
        abs(math.log(a / b)) <= 2 * limits.SIZE_TOLERANCE_SHARE for a, b in zip(one_mm[:2], other_mm[:2], strict=True)
    )


def _fits(size_mm: Size, seen: Scale) -> bool:
    nearer = 1 - size_mm[2] / seen.camera_height_mm
    sides = zip(sorted(seen[:2], reverse=True), size_mm[:2], strict=True)
    return all(abs(seen_mm * nearer / true_mm - 1) <= limits.SIZE_TOLERANCE_SHARE for seen_mm, true_mm in sides)
