"""Learns what each face of a product looks like, and how much good cartons differ from that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from sorter.identify.align import SIZE_PX, Fit, shrunk, turned_sketches
from sorter.identify.limits import MOST_DIFFERING_SHARE
from sorter.identify.template import Match, Template, laid_on
from sorter.records import Array
from sorter.training.photos import Photo

LEAST_TOLERANCE = 14  # grey levels: the station's camera is not the one that took the photos
LEAST_LIMIT = 0.015  # of the face's area
LOOSEST_LIMIT = 0.2  # where good cartons differ by more, the score judges better than a limit does
EDITION_AREA = 0.02
MOST_FACES, FEWEST_FOR_ANOTHER_FACE = 12, 3
MOST_AVERAGED = 40
FOLDS = 6
PRINTED = 0.8  # photos of one print share at least this much of their fine detail; biscuits and fruit do not


class Figures(NamedTuple):
    """Of one photo against its face's artwork; see `Comparison`."""

    other: float
    damage: float
    misprint: float


class Print(NamedTuple):
    """A face in full resolution, for quick teaching."""

    jpeg: bytes
    length_px: int
    varying_cells: list[int]
    figures: dict[Photo, Figures]


@dataclass(eq=False)
class Face:
    """A template and the photos that show it, with each one's figures against a template made without it."""

    template: Template
    photos: list[Photo]  # none if it was taught before
    fits: list[Fit]
    areas: list[float]
    mismatches: list[float]
    detail: float
    print: Print | None = None
    earlier_photos: int = 0

    @property
    def count(self) -> int:
        return len(self.photos) or self.earlier_photos


def learn_faces(photos: Sequence[Photo]) -> list[Face]:
    """No faces if the product has no fixed print. A photo that is like no other is in none of them."""
    if len(photos) == 1 and photos[0].square_bgr.std(axis=(0, 1)).max() > LEAST_TOLERANCE / 3:
        return [Face(_as_template(photos[0]), list(photos), [Fit(np.eye(3), 1)], [], [], 1)]
    faces = [face_of(first, members) for first, members in _clusters(photos)]
    faces = [face for face in faces if face.detail >= PRINTED - 0.8 / len(face.photos)]  # few make a rough template
    return faces if 2 * sum(len(face.photos) for face in faces) > len(photos) else []


def with_limits(faces: Sequence[Face]) -> None:
    """Sets how many of the pixels may differ. All faces have a say: glare on some photos foretells glare on all."""
    common = np.quantile([area for face in faces for area in face.areas] or [MOST_DIFFERING_SHARE], [0.75, 0.98])
    common_mismatch = np.median([mismatch for face in faces for mismatch in face.mismatches] or [0])
    for face in (face for face in faces if face.photos):
        usual, worst = np.maximum(common, np.quantile(face.areas or [0], [0.75, 1]))
        limit = LEAST_LIMIT + min(8 * usual, 2 * worst)  # one spoilt photo does not set it
        limit = limit if limit < LOOSEST_LIMIT else max(limit, MOST_DIFFERING_SHARE)
        own_say = len(face.mismatches) / (len(face.mismatches) + 5)
        usual_mismatch = own_say * np.median(face.mismatches or [0]) + (1 - own_say) * common_mismatch
        face.template = replace(face.template, limit=float(limit), usual_mismatch=float(usual_mismatch))


def _as_template(photo: Photo) -> Template:
    tolerance = np.full((SIZE_PX, SIZE_PX), LEAST_TOLERANCE, np.uint8)
    return Template(shrunk(photo.square_bgr, SIZE_PX), tolerance, photo.aspect)


def _most_typical(photos: Sequence[Photo]) -> Photo:
    some = photos[:: 1 + len(photos) // 200]
    turned = np.stack([turned_sketches(photo.square_bgr) for photo in some], axis=1)
    likeness = (turned @ turned[0].T).max(axis=0)
    return some[int((likeness.clip(0) ** 4).sum(axis=0).argmax())]


def _clusters(photos: Sequence[Photo]) -> list[tuple[Template, list[Photo]]]:
    """Groups of photos that show the same face, each with a first guess at its template."""
    clusters: list[tuple[Template, list[Photo]]] = []
    left, strays = list(photos), []
    for tries in range(2 * MOST_FACES):
        hopeless = tries >= 3 and sum(len(members) for _, members in clusters) < 2 * len(photos) / MOST_FACES
        if len(left) < 2 or len(clusters) == MOST_FACES or hopeless:
            break
        typical = _most_typical(left)
        template = _as_template(typical)
        matches = {photo: template.match(photo.square_bgr) for photo in left if photo is not typical}
        areas = {photo: match.area for photo, match in matches.items() if match.could_be}
        # Where photos are very alike, a small difference is another edition of the print.
        radius = EDITION_AREA + 4 * np.quantile(list(areas.values()) or [0], 0.2)
        members = [typical, *(photo for photo, area in areas.items() if area < radius)]
        template = _averaged(template, members)
        spread = np.median([areas[photo] for photo in members[1:]] or [0])
        known = [match.area for other, _ in clusters if (match := other.match(template.picture_bgr)).could_be]
        is_new = min(known, default=np.inf) > EDITION_AREA + 10 * spread
        if is_new and len(members) >= (FEWEST_FOR_ANOTHER_FACE if clusters else 2):
            clusters.append((template, members))
        else:
            strays += members
        left = [photo for photo in left if photo not in members]
    for photo in strays + left if clusters else []:
        match, members = min(
            ((known.match(photo.square_bgr), group) for known, group in clusters), key=lambda m: m[0].mismatch
        )
        if match.could_be:
            members.append(photo)
    return clusters


def _averaged(guess: Template, photos: Sequence[Photo]) -> Template:
    some = photos[:: 1 + len(photos) // MOST_AVERAGED]
    laid = [laid_on(guess.picture_bgr, photo.square_bgr, guess.aligner.fit(photo.square_bgr)) for photo in some]
    return replace(guess, picture_bgr=_median(laid))


def face_of(guess: Template, photos: list[Photo]) -> Face:
    fits = [guess.aligner.fit(photo.square_bgr) for photo in photos]
    step = 1 + len(photos) // MOST_AVERAGED
    laid = {i: laid_on(guess.picture_bgr, photos[i].square_bgr, fits[i]) for i in range(0, len(photos), step)}
    folds = min(FOLDS, len(photos))
    pictures = [_median([laid[i] for i in laid if i // step % folds != fold]) for fold in range(folds)]

    def matches(tolerance: Array) -> list[Match]:
        without = [Template(picture, tolerance, guess.aspect) for picture in pictures]
        return [without[i // step % folds].match(photo.square_bgr, fits[i]) for i, photo in enumerate(photos)]

    levels = np.quantile([match.levels for match in matches(guess.tolerance)], 0.6, axis=0, method="lower")
    tolerance = np.clip(2.5 * cv2.blur(levels, (5, 5)), LEAST_TOLERANCE, 255).astype(np.uint8)
    final = matches(tolerance)
    mismatches = [match.mismatch for match in final]
    aspect = float(np.median([photo.aspect for photo in photos]))
    template = Template(_median(list(laid.values())), tolerance, aspect, usual_mismatch=float(np.median(mismatches)))
    return Face(
        template, photos, fits, [match.area for match in final], mismatches, float(np.median([m.detail for m in final]))
    )


def _median(pictures: Sequence[Array]) -> Array:
    return np.asarray(np.rint(np.median(pictures, axis=0)).clip(0, 255).astype(np.uint8))
