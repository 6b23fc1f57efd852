"""All that a gate must not touch: items, and belt that was not seen."""

import math
from collections import deque
from collections.abc import Iterable

from sorter.records import Obstacle, Span
from sorter.vision import limits
from sorter.vision.view import BeltView


class Occupancy:
    def __init__(self, view: BeltView) -> None:
        # Tops lean out of the picture before their bases leave it.
        self._half_mm = (view.length_mm / 2 - limits.EDGE_OF_VIEW_CELLS * view.cell_mm) * (1 - view.parallax)
        self._unseen: deque[Span] = deque(maxlen=limits.REMEMBERED_ITEMS)
        self._forgotten_until_mm = self._seen_until_mm = -math.inf

    def see(self, belt_mm: float) -> None:
        if belt_mm - self._half_mm > self._seen_until_mm:
            if len(self._unseen) == self._unseen.maxlen:
                self.forget_before(self._unseen[0].tail_mm)
            self._unseen.append(Span(self._seen_until_mm, belt_mm - self._half_mm))
        self._seen_until_mm = max(self._seen_until_mm, belt_mm + self._half_mm)

    def forget_before(self, place_mm: float) -> None:
        self._forgotten_until_mm = max(self._forgotten_until_mm, place_mm)

    def forget_all(self) -> None:
        self._seen_until_mm = -math.inf

    def around(self, items: Iterable[Obstacle]) -> list[Obstacle]:
        return [
            Obstacle(Span(-math.inf, self._forgotten_until_mm)),
            *map(Obstacle, self._unseen),
            *items,
            Obstacle(Span(self._seen_until_mm, math.inf)),
        ]
