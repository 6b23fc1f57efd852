"""Compares products with each other: which share artwork, which are alike, and which photos are misfiled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sorter.config.product import Size
from sorter.config.recipe import Framing
from sorter.errors import BadInputError
from sorter.identify.align import sketch, turned_sketches
from sorter.identify.sizes import check_sizes_differ
from sorter.records import Array
from sorter.training.faces import LEAST_LIMIT, Face
from sorter.training.photos import Photo

NEIGHBOURS = 3  # the faces of other products that each face and photo is compared with
SAME_AREA, ALIKE_AREA = LEAST_LIMIT, 0.05  # the share of two artworks that differs
MISFILED_LEAD = 2.0  # how much less mismatch a photo has under another product than under its own
MISFILED_LEAST = 0.3


class Method(NamedTuple):
    """How the photos are read."""

    size_px: int
    framing: Framing
    learn: Callable[[Sequence[Photo]], list[Face]] | None  # None if no faces are wanted
    # Do two faces with the same template differ in small print? The warp is from the first to the second.
    differ: Callable[[Face, Face, Array], bool] = lambda *_: False

    def faces_of(self, photos: Sequence[Photo]) -> list[Face]:
        return self.learn(photos) if self.learn else []


@dataclass(eq=False)
class ProductClass:
    """What one output of the network is to learn: a product, or several that differ only in size."""

    sizes_mm: dict[str, Size | None]
    photos: list[Photo]  # none if it was taught before
    faces: list[Face]  # none if it has no fixed print

    @property
    def name(self) -> str:
        return " / ".join(self.sizes_mm)


@dataclass(frozen=True)
class Advice:
    kind: str
    text: str


class _Gallery:
    """Finds the faces of other products that a picture most resembles, without comparing it with them all."""

    def __init__(self, classes: Sequence[ProductClass]) -> None:
        self._entries = [(product_class, face) for product_class in classes for face in product_class.faces]
        self._sketches = np.array([sketch(face.template.picture_bgr) for _, face in self._entries])

    def near(self, square_bgr: Array, own: ProductClass) -> list[tuple[ProductClass, Face]]:
        if not self._entries:
            return []
        likeness = (turned_sketches(square_bgr) @ self._sketches.T).max(axis=0)
        others = [self._entries[i] for i in np.argsort(-likeness)[:50] if likeness[i] > 0.5]
        return [entry for entry in others if entry[0] is not own][:NEIGHBOURS]


class Likeness(NamedTuple):
    product_class: ProductClass
    face: Face
    other: ProductClass
    other_face: Face
    area: float  # that differs
    is_same: bool
    warp: Array  # from the other face to this one


def _likenesses(classes: Sequence[ProductClass], method: Method) -> list[Likeness]:
    """The pairs of faces, of different products, that are nearly or quite the same."""
    gallery, found = _Gallery(classes), []
    for product_class in (each for each in classes if each.photos):
        for face in product_class.faces:
            for other, other_face in gallery.near(face.template.picture_bgr, product_class):
                match = other_face.template.match(face.template.picture_bgr)
                noise = float(np.median(face.areas + other_face.areas or [0]))
                is_same = match.area < SAME_AREA + noise / 2 and match.detail > 0.9
                is_same = is_same and not method.differ(other_face, face, match.fit.warp)
                if match.area < ALIKE_AREA + noise:
                    found.append(Likeness(product_class, face, other, other_face, match.area, is_same, match.fit.warp))
    return found


def sort_out(classes: list[ProductClass], method: Method) -> tuple[list[ProductClass], list[Advice], list[Likeness]]:
    """Leaves misfiled photos out, and merges the products that share artwork."""
    likenesses, faces = _likenesses(classes, method), _faces_of(classes)
    if misfiled := _drop_misfiled_faces(likenesses):
        likenesses = _likenesses(classes, method)  # a dropped face may have hidden another neighbour
    classes, alike = _merge_shared_artwork(classes, likenesses, method)
    advice = misfiled + alike + _drop_misfiled_photos(classes, method)
    return classes, advice, likenesses if faces == _faces_of(classes) else _likenesses(classes, method)


def _faces_of(classes: Sequence[ProductClass]) -> list[Face]:
    return [face for each in classes for face in each.faces]


def _drop_misfiled_faces(likenesses: Sequence[Likeness]) -> list[Advice]:
    """Several misfiled photos of one product would pass for a face of their own."""
    advice = []
    for product_class, face, other, other_face, _, is_same, _ in likenesses:
        is_minor = 3 * len(face.photos) <= len(product_class.photos) and 2 * len(face.photos) <= other_face.count
        if is_same and is_minor and face.photos[0] in product_class.photos:
            product_class.faces = [own for own in product_class.faces if own is not face]
            product_class.photos = [photo for photo in product_class.photos if photo not in face.photos]
            advice += [_misfiled(photo, other) for photo in face.photos]
    return advice


def _misfiled(photo: Photo, other: ProductClass) -> Advice:
    return Advice("misfiled", f"{photo.path} looks like {other.name}, and was left out. Move it.")


def _merge_shared_artwork(
    classes: list[ProductClass], likenesses: list[Likeness], method: Method
) -> tuple[list[ProductClass], list[Advice]]:
    same = [likeness for likeness in likenesses if likeness.is_same]
    shared = {id(face) for likeness in same for face in (likeness.face, likeness.other_face)}
    groups = {product_class: [product_class] for product_class in classes}
    for product_class, face, other, *_ in same:
        if not all(id(own) in shared for own in product_class.faces + other.faces):
            raise BadInputError(
                f"{product_class.name} and {other.name} share a face, that of {face.photos[0].path}. "
                "A carton that shows it could be either. Take its photos out of both folders, so that it is rejected."
            )
        merged = list(dict.fromkeys(groups[product_class] + groups[other]))
        groups.update(dict.fromkeys(merged, merged))
    alike = {
        tuple(sorted([each.product_class.name, each.other.name])): each.area
        for each in likenesses
        if groups[each.product_class] is not groups[each.other] and each.other.name
    }
    advice = [
        Advice(
            "alike",
            f"{one} and {other} differ in only {max(area, 0.01):.0%} of the face. Check them with `sorter evaluate`.",
        )
        for (one, other), area in alike.items()
    ]
    distinct = {id(group): group for group in groups.values()}.values()
    return [group[0] if len(group) == 1 else _one_subject(group, method) for group in distinct], advice


def _one_subject(group: Sequence[ProductClass], method: Method) -> ProductClass:
    sizes_mm = {name: size_mm for product_class in group for name, size_mm in product_class.sizes_mm.items()}
    check_sizes_differ(sizes_mm)
    photos = [photo for product_class in group for photo in product_class.photos]
    return ProductClass(sizes_mm, photos, method.faces_of(photos))


def _drop_misfiled_photos(classes: Sequence[ProductClass], method: Method) -> list[Advice]:
    """A misfiled photo would teach the network a wrong name, so it is left out."""
    gallery, advice = _Gallery(classes), []
    for product_class in (product_class for product_class in classes if product_class.faces):
        own = {
            photo: mismatch
            for face in product_class.faces
            for photo, mismatch in zip(face.photos, face.mismatches, strict=False)
        }
        usual = np.median(list(own.values()) or [0])
        misfiled = []
        for photo in product_class.photos:
            if len(product_class.photos) == 1 or own.get(photo, np.inf) <= usual + MISFILED_LEAST:
                continue
            for other, face in gallery.near(photo.square_bgr, product_class):
                mismatch = face.template.match(photo.square_bgr).mismatch
                if mismatch < min(
                    own.get(photo, np.inf) / 2,
                    own.get(photo, np.inf) - MISFILED_LEAST,
                    face.template.usual_mismatch + MISFILED_LEAD,
                ):
                    misfiled.append(photo)
                    advice.append(_misfiled(photo, other))
                    break
        if misfiled:
            product_class.photos = [photo for photo in product_class.photos if photo not in misfiled]
            product_class.faces = method.faces_of(product_class.photos)
    return advice
