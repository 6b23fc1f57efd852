"""Groups crops by their artwork, down to the small print, so that each group can be taught as one product."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from sorter.config.product import Rules
from sorter.files import SHIPPED_FEATURES
from sorter.identify import limits
from sorter.identify.align import SIZE_PX, Aligner, shrunk, sketch, turned_sketches
from sorter.identify.artwork import Artwork
from sorter.identify.comparison import Comparer
from sorter.identify.preprocess import long_side_up, upright
from sorter.records import Array
from sorter.training.artworks import is_same_print

SAME_SIZE_LOG = 0.15  # of each side


class _Group[K](NamedTuple):
    sketch: Array
    aligner: Aligner
    artwork: Artwork
    sides_log: Array
    members: list[K]


def grouped[K](crops_bgr: Iterable[tuple[K, Array]]) -> list[list[K]]:
    """The largest group comes first. All crops must be from one camera."""
    comparer, groups = Comparer(SHIPPED_FEATURES.read_bytes()), list[_Group[K]]()
    for key, crop_bgr in crops_bgr:
        crop_bgr, square_bgr = long_side_up(crop_bgr), upright(crop_bgr, 2 * SIZE_PX)
        sketches, sides_log = turned_sketches(square_bgr), np.log(crop_bgr.shape[:2])
        near = [each for each in groups if np.abs(each.sides_log - sides_log).max() < SAME_SIZE_LOG]
        for group in sorted(near, key=lambda each: -(sketches @ each.sketch).max())[: 2 * limits.MOST_FACES_TRIED]:
            fit = group.aligner.fit(square_bgr)
            if fit.correlation > limits.LEAST_CORRELATION and is_same_print(
                group.artwork.compare(crop_bgr, fit.warp, Rules())
            ):
                group.members.append(key)
                break
        else:
            aligner = Aligner(shrunk(square_bgr, SIZE_PX), len(crop_bgr) / crop_bgr.shape[1])
            artwork = Artwork(comparer, cv2.imencode(".jpg", crop_bgr)[1].tobytes())
            groups.append(_Group(sketch(square_bgr), aligner, artwork, sides_log, [key]))
    return sorted((group.members for group in groups), key=len, reverse=True)
