"""What a model of either kind says of one crop."""

import math
from typing import NamedTuple, Protocol

from sorter.identify.artwork import Comparison
from sorter.identify.template import Match, Template
from sorter.records import Array


class Opinion(NamedTuple):
    output: int  # the likeliest
    margin: float  # its score above its threshold, in log-odds
    lead: float = math.inf  # over the next likeliest
    is_alike: bool = False  # if it fails, it is a spoilt carton of that product rather than another product
    template: Template | None = None
    match: Match | None = None
    differing: float = 0.0  # how much of the face differs, as a share of what may
    marks: Array | None = None  # where, as a mask of the template
    has_own_print: bool = True  # its small print was read, and is that face's
    comparison: Comparison | None = None


class Restoration(NamedTuple):
    """Of a crop that was pieced together from several views."""

    template: Template
    spoilt: float  # the least `differing` of those


class Namer(Protocol):
    def opinion(self, crop_bgr: Array, in_haste: bool, restored_as: Restoration | None) -> Opinion:
        """For a crop with its long side up. One that was restored is too coarse to show small print."""

    def templates_like(self, photo_bgr: Array) -> list[Template]:
        """The faces that a photo may show, at any angle."""
