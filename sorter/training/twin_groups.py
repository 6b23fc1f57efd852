"""Gathers faces that are nearly the same into groups of twins."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

import cv2
import numpy as np

from sorter.errors import BadInputError
from sorter.identify.align import from_px
from sorter.identify.artwork import Artwork
from sorter.identify.fine_print import BEND_PX, FinePrint
from sorter.identify.model import ArtworkFacts
from sorter.identify.twins import Twins, twins_of
from sorter.records import Array
from sorter.training.faces import Face
from sorter.training.product_classes import Likeness

MOST_TWINS = 250  # the pairs among them take memory


def twin_groups(
    faces: Mapping[Face, ArtworkFacts],
    earlier: Sequence[Twins],
    alike: Sequence[Likeness],
    artwork_of: Callable[[Face], Artwork],
) -> list[Twins]:
    """Notes each face's place in its facts. An earlier group stays as it was if it has the same members."""
    members = defaultdict(list)
    for face, facts in faces.items():
        members[facts.twins].append(face)
    members.pop(None, None)
    links = [(each.other_face, each.face, each.warp) for each in alike if {each.face, each.other_face} <= faces.keys()]
    for one, other in (pair for group in members.values() for pair in pairwise(group)):
        links.append((one, other, np.array(faces[other].to_face) @ np.linalg.inv(faces[one].to_face)))
    groups = []
    for warps in _linked(list(faces), links):
        number = faces[next(iter(warps))].twins
        if len(warps) > MOST_TWINS:
            raise BadInputError(
                f"{len(warps)} faces are nearly the same, and the limit is {MOST_TWINS}. Leave some out."
            )
        if (
            number is not None
            and [faces[face].twin for face in warps] == list(range(earlier[number].patches.shape[1]))
            and list(warps) == members[number]
        ):
            groups.append(earlier[number])
        elif len(warps) > 1:
            first, *others = (artwork_of(face).fine_print for face in warps)
            pictures_bgr = [each.picture_bgr for each in (first, *others)]
            exact = [_exact(first, *pair) for pair in zip(pictures_bgr, warps.values(), strict=True)]
            groups.append(twins_of(pictures_bgr, exact))
            for twin, (face, warp) in enumerate(zip(warps, exact, strict=True)):
                faces[face].twin, faces[face].to_face = twin, tuple(tuple(row) for row in warp.tolist())  # type: ignore[assignment]
        for face in warps:
            faces[face].twins = len(groups) - 1 if len(warps) > 1 else None
    return groups


def _linked(faces: Sequence[Face], links: Sequence[tuple[Face, Face, Array]]) -> Iterator[dict[Face, Array]]:
    """Each group in the order of `faces`, with a warp from its first face to each."""
    neighbours = defaultdict(list)
    for one, other, warp in links:
        neighbours[one].append((other, warp))
        neighbours[other].append((one, np.linalg.inv(warp)))
    places, found = {face: place for place, face in enumerate(faces)}, set[Face]()
    for first in (face for face in faces if face not in found):
        warps, reached = {first: np.eye(3)}, [first]
        for face in reached:
            for other, warp in neighbours[face]:
                if other not in warps:
                    warps[other] = warp @ warps[face]
                    reached.append(other)
        found.update(warps)
        yield {face: warps[face] for face in sorted(warps, key=places.__getitem__)}


def _exact(first: FinePrint, picture_bgr: Array, warp: Array) -> Array:
    own, sources_px = first.sources_in(picture_bgr, warp)
    own_px = np.dstack(np.meshgrid(*map(np.arange, own.picture_bgr.shape[1::-1])))
    points = (each[::BEND_PX, ::BEND_PX].reshape(-1, 2).astype(np.float32) for each in (own_px, sources_px))
    to_picture = cv2.findHomography(next(points), next(points))[0]
    return np.asarray(
        from_px(*picture_bgr.shape[1::-1]) @ to_picture @ np.linalg.inv(from_px(*own.picture_bgr.shape[1::-1]))
    )
