"""Tells apart taught faces that are nearly the same, by the few places where they differ."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from sorter.identify import limits
from sorter.identify.fine_print import Laid
from sorter.records import Array
from sorter.vision.view import sample

PATCH_PX, LEVELS = 16, 80  # a byte of a patch counts this many to the brightness round it


@dataclass(frozen=True)
class Twins:
    """Their places are in one frame that they share. Each face has a warp from that to its own."""

    places_xy: Array  # (places, 2): the middles of the patches, in shares of the frame's sides
    patch_xy: Array  # the sides of each
    patches: Array  # (places, twins, rows, columns, colours), as bytes round 128
    _by_zoom: dict[float, Array] = field(default_factory=dict)

    def choose(self, crop_bgr: Array, to_crop: Array, zoom: float) -> int:
        """The twin that the crop is most like, by a coarse fit."""
        own, distances = self._distances(crop_bgr, to_crop, zoom, 1)
        twin = int(distances.sum(axis=0).argmin())
        for _ in range(limits.MOST_FACES_TRIED):
            if (leads := _leads(own, distances, twin)).min() >= 0:
                break
            twin = int(leads.argmin())
        return twin

    def leads(self, laid: Laid, to_face: Array, twin: int, covers: Iterable[Array] = ()) -> Array:
        """Over each twin: 1 if the places where they differ show just this one's print, and -1 if the other's.

        A place counts for neither if one of `covers`, which are maps of the face, says that it is covered.
        """
        own, distances = self._distances(laid.seen_bgr, to_face, laid.zoom, laid.contrast)
        places_xy = cv2.perspectiveTransform(self.places_xy[:, None], to_face)
        for cover in covers:
            distances *= (
                sample(cover.astype(np.float32), (places_xy * cover.shape[::-1] - 0.5).astype(np.float32)) < 0.5
            )
        return _leads(own, distances, twin)

    def _distances(self, picture_bgr: Array, to_picture: Array, zoom: float, contrast: float) -> tuple[Array, Array]:
        if zoom not in self._by_zoom:
            self._by_zoom[zoom] = _blurred(self.patches, zoom)
        own = self._by_zoom[zoom]
        seen = _values(patches_of(picture_bgr, to_picture, self.places_xy, self.patch_xy)) / np.float32(contrast)
        return own, _squared(own - seen[:, None])


def _leads(own: Array, distances: Array, twin: int) -> Array:
    apart = _squared(own - own[:, twin, None])
    is_telling = apart >= limits.TELLING_SHARE * apart.max(axis=0)
    gains = ((distances - distances[:, twin, None]) * is_telling).sum(axis=0)
    return np.asarray(gains / ((apart + limits.TWIN_NOISE_LEVELS**2 * own.shape[2]) * is_telling).sum(axis=0))


def _squared(values: Array) -> Array:
    return np.asarray(np.vecdot(values, values))


def twins_of(pictures_bgr: Sequence[Array], to_faces: Sequence[Array]) -> Twins:
    """The frame has the first picture's resolution."""
    patch_xy = PATCH_PX / np.array(pictures_bgr[0].shape[1::-1])
    x, y = (
        np.arange(limits.TWIN_RIM_SHARE + side / 2, 1 - limits.TWIN_RIM_SHARE - side / 3, side) for side in patch_xy
    )
    places_xy = np.dstack(np.meshgrid(x, y)).reshape(-1, 2)
    pairs = zip(pictures_bgr, to_faces, strict=True)
    patches = np.stack([patches_of(picture, to_face, places_xy, patch_xy) for picture, to_face in pairs], axis=1)
    one, other = np.triu_indices(len(to_faces), 1)
    apart = np.empty((len(patches), len(one)), np.float32)
    for place, values in enumerate(map(_values, patches)):
        products = values @ values.T
        apart[place] = products[one, one] + products[other, other] - 2 * products[one, other]
    kept = np.unique(np.argsort(-apart, axis=0)[: limits.TELLING_PLACES])
    return Twins(places_xy[kept], patch_xy, patches[kept])


def patches_of(picture_bgr: Array, to_face: Array, places_xy: Array, patch_xy: Array) -> Array:
    steps = (np.arange(PATCH_PX) + 0.5) / PATCH_PX - 0.5
    points_xy = (places_xy[:, None, None] + np.dstack(np.meshgrid(steps, steps)) * patch_xy).reshape(-1, PATCH_PX, 2)
    points_px = cv2.perspectiveTransform(points_xy, to_face) * picture_bgr.shape[1::-1] - 0.5
    seen = sample(cv2.GaussianBlur(picture_bgr, (3, 3), 0), points_px.astype(np.float32))
    patches = seen.reshape(-1, PATCH_PX, PATCH_PX, 3).astype(np.float32)
    means = patches.mean(axis=(1, 2), keepdims=True)
    patches = LEVELS * (patches - means) / (means.mean(axis=3, keepdims=True) + limits.DARK_LEVELS)
    return np.asarray(np.rint(128 + patches).clip(0, 255).astype(np.uint8))


def _values(patches: Array) -> Array:
    return np.asarray(patches.reshape(*patches.shape[:-3], -1) - np.float32(128))


def _blurred(patches: Array, zoom: float) -> Array:
    """As a crop of fewer pixels would show them."""
    variance_px = 0.75 * (1 / zoom**2 - 1) + 1e-3
    spread = np.exp(-np.square(np.arange(PATCH_PX) - np.arange(PATCH_PX)[:, None]) / (2 * variance_px))
    spread = (spread / spread.sum(axis=1, keepdims=True)).astype(np.float32)
    return _values(np.moveaxis(spread @ np.moveaxis(patches, -1, -3) @ spread.T, -3, -1))
