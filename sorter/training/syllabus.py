"""Works out what is to be taught, and what the operator should know about the photos. It needs no torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from sorter.config.product import Size, size_of
from sorter.errors import BadInputError
from sorter.files import photos_by_product, pictures_in
from sorter.records import Array
from sorter.training.faces import LEAST_LIMIT, Face, learn_faces, with_limits
from sorter.training.photos import Photo, load_photos
from sorter.vision.align import sketch
from sorter.vision.sizes import overlap

MAX_PRODUCTS, MAX_PHOTOS = 500, 20_000
ENOUGH_PHOTOS = 10
DAMAGED = "damaged"  # a folder of this name shows faults, not a face to compare cartons with
NEIGHBOURS = 3  # the faces of other products that each face and photo is compared with
SAME_AREA, ALIKE_AREA = LEAST_LIMIT, 0.05  # the share of two artworks that differs
MISFILED_LEAD = 2.0  # how much less doubt a photo has under another product than under its own


@dataclass
class Subject:
    """What one output of the network is to learn: a product, or several that differ only in size."""

    sizes_mm: dict[str, Size | None]
    photos: list[Photo]
    faces: list[Face]  # none if it has no fixed print

    @property
    def name(self) -> str:
        return " / ".join(self.sizes_mm)


@dataclass(frozen=True)
class Advice:
    kind: str
    text: str


@dataclass(frozen=True)
class Syllabus:
    subjects: list[Subject]
    refused: list[Photo]
    advice: list[Advice]


def prepare(folder: Path, refuse: Path | None, size_px: int) -> Syllabus:
    paths = photos_by_product(folder)
    if refuse:  # it may lie among the products
        paths = {name: found for name, found in paths.items() if (folder / name).resolve() != refuse.resolve()}
    refused_paths = pictures_in(refuse) if refuse else []
    if not paths or (refuse and not refused_paths):
        raise BadInputError(f"{refuse if paths else folder} holds no photos to learn from. Check the path.")
    count = sum(map(len, paths.values())) + len(refused_paths)
    if len(paths) > MAX_PRODUCTS or count > MAX_PHOTOS:
        raise BadInputError(
            f"{folder} has {len(paths)} products and {count} photos. The limits are {MAX_PRODUCTS} and {MAX_PHOTOS}; "
            "30 photos of a product are plenty."
        )
    sizes_mm = [size_of(folder / found[0].relative_to(folder).parts[0]) for found in paths.values()]
    *photos, refused = load_photos([*paths.values(), refused_paths], size_px)
    subjects = [
        Subject({name: size_mm}, own, [] if name == DAMAGED else learn_faces(own))
        for name, size_mm, own in zip(paths, sizes_mm, photos, strict=True)
    ]
    subjects, advice = _merge_shared_artwork(subjects)
    advice += _drop_misfiled(subjects)
    faces = [face for subject in subjects for face in subject.faces]
    for subject in subjects:
        subject.faces = with_limits(subject.faces, faces)
        advice += _about(subject)
    return Syllabus(subjects, refused, advice)


class _Gallery:
    """Finds the faces of other products that a picture most resembles, without comparing it with them all."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self._entries = [(subject, face) for subject in subjects for face in subject.faces]
        self._sketches = np.array([sketch(face.artwork.picture_bgr) for _, face in self._entries])

    def near(self, square_bgr: Array, own: Subject) -> list[tuple[Subject, Face]]:
        if not self._entries:
            return []
        turned = np.array([sketch(np.ascontiguousarray(np.rot90(square_bgr, turns))) for turns in range(4)])
        likeness = (turned @ self._sketches.T).max(axis=0)
        others = [self._entries[i] for i in np.argsort(-likeness)[:50] if likeness[i] > 0.5]
        return [entry for entry in others if entry[0] is not own][:NEIGHBOURS]


def _merge_shared_artwork(subjects: list[Subject]) -> tuple[list[Subject], list[Advice]]:
    gallery, alike = _Gallery(subjects), {}
    groups = {subject.name: [subject] for subject in subjects}
    for subject in subjects:
        for face in subject.faces:
            for other, other_face in gallery.near(face.artwork.picture_bgr, subject):
                match = other_face.artwork.match(face.artwork.picture_bgr)
                noise = float(np.median(face.areas + other_face.areas or [0]))
                if match.area < SAME_AREA + noise / 2 and match.detail > 0.9:
                    merged = groups[subject.name] + [
                        s for s in groups[other.name] if s.name not in _names(groups[subject.name])
                    ]
                    groups.update(dict.fromkeys(_names(merged), merged))
                elif match.area < ALIKE_AREA + noise:
                    alike[tuple(sorted([subject.name, other.name]))] = match.area
    advice = [
        Advice("alike", f"{one} and {other} differ in only {area:.0%} of the face. Check them with `sorter evaluate`.")
        for (one, other), area in alike.items()
        if groups[one] is not groups[other]
    ]
    distinct = {id(group): group for group in groups.values()}.values()
    return [group[0] if len(group) == 1 else _one_subject(group) for group in distinct], advice


def _names(subjects: Sequence[Subject]) -> list[str]:
    return [subject.name for subject in subjects]


def _one_subject(group: Sequence[Subject]) -> Subject:
    sizes_mm = {name: size_mm for subject in group for name, size_mm in subject.sizes_mm.items()}
    for (one, one_mm), (other, other_mm) in combinations(sorted(sizes_mm.items()), 2):
        if one_mm is None or other_mm is None:
            raise BadInputError(
                f"{one} and {other} have the same artwork. If they differ in size, put a product.toml with "
                "`size_mm = [length, width, height]` in each folder. If they are one product, merge the folders."
            )
        if overlap(one_mm, other_mm):
            raise BadInputError(
                f"{one} and {other} have the same artwork, and their sizes overlap: neither side of the face "
                "differs by more than 10%. The camera cannot tell them apart. Merge the folders, or leave one out."
            )
    photos = [photo for subject in group for photo in subject.photos]
    return Subject(sizes_mm, photos, learn_faces(photos))


def _drop_misfiled(subjects: Sequence[Subject]) -> list[Advice]:
    """A misfiled photo would teach the network a wrong name, so it is left out."""
    gallery, advice = _Gallery(subjects), []
    for subject in (subject for subject in subjects if subject.faces):
        own = {photo: doubt for face in subject.faces for photo, doubt in zip(face.photos, face.doubts, strict=False)}
        usual = np.median(list(own.values()) or [0])
        misfiled = []
        for photo in subject.photos:
            if len(subject.photos) == 1 or own.get(photo, np.inf) <= usual:
                continue
            for other, face in gallery.near(photo.square_bgr, subject):
                doubt = face.artwork.match(photo.square_bgr).doubt
                if doubt < min(
                    own.get(photo, np.inf) / 2, own.get(photo, np.inf) - 0.3, face.artwork.usual_doubt + MISFILED_LEAD
                ):
                    misfiled.append(photo)
                    advice.append(
                        Advice("misfiled", f"{photo.path} looks like {other.name}, and was left out. Move it.")
                    )
                    break
        if misfiled:
            subject.photos = [photo for photo in subject.photos if photo not in misfiled]
            subject.faces = learn_faces(subject.photos)
    return advice


def _about(subject: Subject) -> Iterator[Advice]:
    if len(subject.photos) < ENOUGH_PHOTOS:
        yield Advice("few_photos", f"{subject.name} has too few photos: {len(subject.photos)}. Add more; 20 is good.")
    if not subject.faces and subject.name != DAMAGED:
        yield Advice(
            "no_artwork",
            f"The photos of {subject.name} share no fixed print, so it gets no check for damage. "
            "If it has one, crop the photos tightly to the face.",
        )
    placed = {photo for face in subject.faces for photo in face.photos}
    for photo in subject.photos if subject.faces else ():
        if photo not in placed:
            yield Advice(
                "odd", f"{photo.path} is like no other photo of {subject.name}. If it is another face, add more of it."
            )
