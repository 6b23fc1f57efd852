"""One item on the belt, as it really is. Its place is the belt position at which it is under the camera."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sorter.records import Array
from sorter.sim.damage import Damage


@dataclass(slots=True, eq=False)
class Carton:
    product: str
    own_lane: int | None  # None for a stranger
    face: Path | None  # None for what has no artwork: a bag, or a box in the belt's colour
    size_mm: tuple[float, float, float]
    angle_rad: float
    stripe_at: float | None  # as a share of its length
    damage: Damage | None
    ball_seed: int | None = None  # for round produce: which one of its kind it is
    bag_seed: int | None = None  # for a bag: its outline, print and creases
    wrap_seed: int | None = None  # for an item in shrink-wrap: its wrinkles
    lies_on: Carton | None = None
    is_abreast: bool = False  # of another item
    place_mm: float = 0.0
    across_mm: float = 0.0
    is_on_belt: bool = True  # not if it was lifted off
    crossed_at_mm: float | None = None  # its place as it passed the camera, if it has slid since
    # What the gates did to it: the first one that touched it, and how much of its length that one carried.
    moved_by_lane: int | None = None
    carried_mm: float = 0.0
    strokes_at_mm: tuple[float, ...] = ()  # the belt's position as each stroke that touched it began

    @property
    def reach_mm(self) -> tuple[float, float]:
        """From its middle to its furthest corner, along the belt and across it."""
        cos, sin = abs(math.cos(self.angle_rad)), abs(math.sin(self.angle_rad))
        length, width, _ = self.size_mm
        if self.ball_seed is not None:
            return math.hypot(length * cos, width * sin) / 2, math.hypot(length * sin, width * cos) / 2
        return (length * cos + width * sin) / 2, (length * sin + width * cos) / 2

    @property
    def base_mm(self) -> float:
        """The height of its underside above the belt."""
        return self.lies_on.top_mm if self.lies_on else 0.0

    @property
    def top_mm(self) -> float:
        return self.base_mm + self.size_mm[2]

    @property
    def is_box(self) -> bool:
        return self.ball_seed is None and self.bag_seed is None

    @property
    def is_sortable(self) -> bool:
        return bool(self.own_lane and not self.damage and self.is_on_belt)

    @property
    def lead_mm(self) -> float:
        return self.place_mm - self.reach_mm[0]

    @property
    def tail_mm(self) -> float:
        return self.place_mm + self.reach_mm[0]

    def corners_mm(self) -> Array:
        """Its corners from its middle, as (downstream, across)."""
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        halves = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * self.size_mm[:2] / 2
        return np.asarray(halves @ np.array([[cos, sin], [-sin, cos]]))
