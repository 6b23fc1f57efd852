"""All that the watcher took from one frame, which is what it takes to have it decide the same again."""

from typing import NamedTuple

from sorter.faults import Fault
from sorter.records import Array, Frame, Identification


class BeltMemory(NamedTuple):
    """What was known of the empty belt before the frame."""

    planes: Array
    peaks: Array
    bare: Array
    since_adapting_mm: float


class Item(NamedTuple):
    id: int
    hull_mm: Array
    verdict: Identification | None  # so far


class Look(NamedTuple):
    frame: Frame
    belt_mm: float
    cells_bgr: Array
    memory: BeltMemory | None
    trouble: Fault | None
    inspected_mm: list[Array]  # the hulls around which the full frame was read
    items: list[Item]
