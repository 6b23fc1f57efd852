"""A face as quick teaching keeps it, and what a crop shows against it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sorter.config.product import Rules
from sorter.identify import limits
from sorter.identify.comparison import CELL_PX, Cells, Comparer, Description, face_size_px
from sorter.identify.fine_print import FinePrint, Laid, Reading, read
from sorter.identify.labels import labels_on
from sorter.identify.template import relit
from sorter.records import Array
from sorter.vision.planes import SQUARE_3

VARYING_CELLS = 32  # to a side, of the grid in which varying places are noted


class Artwork:
    def __init__(self, comparer: Comparer, jpeg: bytes, varying_cells: Sequence[int] = ()) -> None:
        self.comparer, self.jpeg, self.varying_cells = comparer, jpeg, list(varying_cells)

    @cached_property
    def fine_print(self) -> FinePrint:
        return FinePrint(decoded(self.jpeg))

    @cached_property
    def small_bgr(self) -> Array:
        picture_bgr = self.fine_print.picture_bgr
        size_px = face_size_px(len(picture_bgr) / picture_bgr.shape[1])
        return cv2.resize(picture_bgr, size_px, interpolation=cv2.INTER_AREA)

    @cached_property
    def description(self) -> Description:
        return self.comparer.describe(self.small_bgr)

    @cached_property
    def varying(self) -> Array:
        return np.isin(np.arange(VARYING_CELLS**2), self.varying_cells).reshape(VARYING_CELLS, -1)

    def put_away(self) -> None:
        vars(self).pop("fine_print", None)

    def compare(self, crop_bgr: Array, warp: Array, rules: Rules) -> Comparison:
        return Comparison(self, self.fine_print.lay(crop_bgr, warp), rules)


@dataclass(frozen=True)
class Comparison:
    """Each figure is worked out only if it is asked for."""

    artwork: Artwork
    laid: Laid
    rules: Rules

    @cached_property
    def _small_bgr(self) -> Array:
        own_bgr = self.artwork.small_bgr
        return relit(own_bgr, cv2.resize(self.laid.seen_bgr, own_bgr.shape[1::-1], interpolation=cv2.INTER_AREA))

    @cached_property
    def cells(self) -> Cells:
        return self.artwork.comparer.compare(self.artwork.description, self._small_bgr)

    @cached_property
    def covered(self) -> Array:
        return np.asarray(1 - self.cells.same - self.cells.other)

    @cached_property
    def allowed(self) -> Array:
        """A mask of the cells in which anything may be seen: where the print varies, and under an allowed label."""
        allowed = mask_in(self.artwork.varying, self.cells.same.shape)
        if self.rules.allow_labels:
            labels = labels_on(self.artwork.small_bgr, self._small_bgr, self.cells)
            allowed |= mask_in(cv2.dilate(labels.view(np.uint8), SQUARE_3, iterations=CELL_PX // 2), allowed.shape)
        return allowed

    @cached_property
    def unread(self) -> Array:
        """The same, where damage is allowed, and what the crop has missed."""
        is_damaged = self.cells.damage + self.cells.label > 0.5
        return np.asarray(self.allowed | self._missed | _with_rim(is_damaged & (self.rules.damage != "reject")))

    @cached_property
    def is_excused(self) -> bool:
        """Is anything passed over by the product's rules?"""
        return bool((self.unread & ~self._missed & ~mask_in(self.artwork.varying, self.unread.shape)).any())

    @cached_property
    def _missed(self) -> Array:
        return mask_in(self.laid.outside, self.cells.same.shape)

    @cached_property
    def other(self) -> float:
        """The share of the face that has other print. Squaring leaves out what the network is unsure of."""
        return float(np.mean(np.square(self.cells.other) * ~self.unread))

    @cached_property
    def damage(self) -> float:
        """A share of the face. Beside a finger or glare it counts less, since it may be more of those."""
        is_plain = (1 - cv2.dilate(self.cells.hidden, SQUARE_3)) * ~(self.allowed | self._missed)
        return float(np.mean((self.cells.damage + self.cells.label) * is_plain))

    @property
    def is_sister(self) -> bool:
        """Much of it has other print, and damage does not explain that."""
        return self.other > max(limits.SISTER_SHARE, self.damage)

    @cached_property
    def reading(self) -> Reading:
        return read(self.artwork.comparer, self.laid, ~self.unread)

    @cached_property
    def misprint(self) -> float:
        """The log-odds of other small print, at the worst place."""
        return float(self.reading.misprint.max())


def hides_misprint(comparison: Comparison, others: Iterable[Comparison]) -> bool:
    """Is it covered where another view of the face has read other print?"""
    shape = comparison.reading.covered.shape
    is_covered = (comparison.reading.covered > 0.5) | mask_in(comparison.covered > 0.5, shape)
    return any((is_covered & mask_in(each.reading.misprint > limits.SURE_MISPRINT, shape)).any() for each in others)


def without_glare(comparisons: Sequence[Comparison]) -> Array:
    """One picture from several views of a face. Glare only adds light, and falls elsewhere in each."""
    own_bgr = comparisons[0].laid.own.picture_bgr
    views = [relit(own_bgr, cv2.resize(each.laid.seen_bgr, own_bgr.shape[1::-1])) for each in comparisons]
    return np.asarray(np.min(views, axis=0).clip(0, 255).astype(np.uint8))


def decoded(jpeg: bytes) -> Array:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR))


def mask_in(mask: Array, shape: Sequence[int]) -> Array:
    """In another size. A cell is set if any of it was."""
    return np.asarray(cv2.resize(mask.astype(np.float32), (shape[1], shape[0]), interpolation=cv2.INTER_AREA) > 0.01)


def _with_rim(mask: Array) -> Array:
    return np.asarray(cv2.dilate(mask.view(np.uint8), SQUARE_3) > 0)
