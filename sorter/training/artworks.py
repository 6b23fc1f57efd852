"""Learns each face's artwork at full resolution, with its editions and the places where its print varies."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from sorter.config.product import Rules
from sorter.identify.align import from_px, to_px
from sorter.identify.artwork import VARYING_CELLS, Artwork, Comparison, mask_in
from sorter.identify.comparison import Comparer
from sorter.identify.limits import SURE_MISPRINT
from sorter.identify.template import relit
from sorter.records import Array
from sorter.training.faces import FEWEST_FOR_ANOTHER_FACE, Face, Figures, Print, face_of, learn_faces
from sorter.training.photos import Photo
from sorter.vision.planes import SQUARE_3

MOST_EXAMINED, MOST_AVERAGED = 40, 7
OTHER_PRINT_LOSS = 0.45  # of a cell's correlation; photos that lose this much at one place may be another edition
EDITION_SHARE, EDITION_TIMES, EDITION_LOG_ODDS = 0.015, 6, 8
CLEAN = Figures(0, 0, -math.inf)
VARYING_SHARE, MOST_VARYING_SHARE = 0.4, 0.15  # of the photos that must differ at a place; and of the face
JPEG = [cv2.IMWRITE_JPEG_QUALITY, 96, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


class View(NamedTuple):
    photo: Photo
    face_bgr: Array
    warp: Array  # from the template


def learn_artworks(comparer: Comparer, photos: Sequence[Photo]) -> list[Face]:
    """As `learn_faces`, but photos whose small print differs make faces of their own."""
    return [edition for face in learn_faces(photos) for edition in _editions(comparer, face)]


def figures_of(comparison: Comparison) -> Figures:
    return Figures(comparison.other, comparison.damage, comparison.misprint)


def is_same_print(comparison: Comparison, usual: Figures = CLEAN) -> bool:
    """`usual` is what photos of one print show. Where those vary much, only a large difference counts."""
    return (
        comparison.other <= max(EDITION_SHARE, EDITION_TIMES * usual.other)
        and comparison.damage <= max(EDITION_SHARE, EDITION_TIMES * usual.damage, 2 * comparison.cells.hidden.mean())
        and comparison.misprint <= max(SURE_MISPRINT, usual.misprint + EDITION_LOG_ODDS)
    )


def are_different(one: Artwork, other_bgr: Array, warp: Array, others: Print) -> bool:
    """Two products' artwork. If the other's photos are clean, a slight sign is enough."""
    comparison = one.compare(other_bgr, warp, Rules())
    usual = np.median([each.misprint for each in others.figures.values()] or [0])
    return not is_same_print(comparison) or bool(comparison.misprint > usual + EDITION_LOG_ODDS / 2)


def _editions(comparer: Comparer, face: Face) -> list[Face]:
    best_first = np.argsort(face.mismatches or [0])
    chosen = best_first[np.unique(np.linspace(0, len(best_first) - 1, MOST_EXAMINED).astype(int))]
    views = [View(face.photos[index], face.photos[index].face_bgr(), face.fits[index].warp) for index in chosen]
    compared = _against_first(comparer, face, views)
    if edition := _another_edition(comparer, face, views, compared):
        rest = [photo for photo in face.photos if photo not in edition]
        groups = [group for group in (rest, edition) if len(group) >= FEWEST_FOR_ANOTHER_FACE]
        groups.sort(key=len, reverse=True)
        return [each for group in groups for each in _editions(comparer, face_of(face.template, group))]
    return [replace(face, print=_examined(comparer, face, views, compared))]


def _against_first(comparer: Comparer, face: Face, views: Sequence[View]) -> list[Comparison]:
    """The first is laid as the template is, in the size of a usual photo."""
    pixels, aspect = float(np.median([view.face_bgr.size / 3 for view in views])), face.template.aspect
    size_px = max(16, round(math.sqrt(pixels / aspect))), round(math.sqrt(pixels * aspect))
    _, face_bgr, warp = views[0]
    to_photo = to_px(*face_bgr.shape[1::-1]) @ warp @ from_px(*size_px)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    first_bgr = cv2.warpPerspective(face_bgr, to_photo, size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    first = _artwork(comparer, first_bgr)
    return [first.compare(view.face_bgr, view.warp, Rules()) for view in views]


def _another_edition(
    comparer: Comparer, face: Face, views: Sequence[View], compared: Sequence[Comparison]
) -> list[Photo]:
    """Photos that differ from the first at one place, and agree with each other there. It tries a few places."""
    differs = np.array([_where_it_differs(each) for each in compared])
    # An edition differs in the same photos all over its own print, where fingers and glare fall anywhere.
    sets, places, sizes = np.unique(differs.reshape(len(views), -1), return_index=True, return_counts=True, axis=1)
    counts = sets.sum(axis=0)
    likeliest = [each for each in np.argsort(-sizes * counts) if counts[each] >= FEWEST_FOR_ANOTHER_FACE]
    editions = (_edition_at(comparer, face, views, compared, sets[:, each], places[each]) for each in likeliest[:2])
    return next(filter(None, editions), [])


def _edition_at(
    comparer: Comparer, face: Face, views: Sequence[View], compared: Sequence[Comparison], is_other: Array, place: int
) -> list[Photo]:
    others = [view for view, is_one in zip(views, is_other, strict=True) if is_one]
    again = zip(others, _against_first(comparer, face, others), strict=True)
    edition = [(view.photo, each) for view, each in again if not _where_it_differs(each).flat[place]]
    if len(edition) < FEWEST_FOR_ANOTHER_FACE:
        return []
    own = [each for each, is_one in zip(compared, is_other, strict=True) if not is_one]
    pictures = (_median(_relit(face, group[:MOST_AVERAGED])) for group in (own, [each for _, each in edition]))
    between = _artwork(comparer, next(pictures)).compare(next(pictures), np.eye(3), Rules())
    if is_same_print(between):
        return []
    within = own[1:MOST_AVERAGED] + [each for _, each in edition[1:MOST_AVERAGED]]
    usual = Figures(*np.median([figures_of(each) for each in within], axis=0))
    return [] if is_same_print(between, usual) else [photo for photo, _ in edition]


def _where_it_differs(comparison: Comparison) -> Array:
    return mask_in(np.pad(comparison.laid.losses[1:-1, 1:-1] > OTHER_PRINT_LOSS, 1), (VARYING_CELLS,) * 2)


def _examined(comparer: Comparer, face: Face, views: Sequence[View], compared: Sequence[Comparison]) -> Print:
    """Each photo is judged against artwork that was made without it, as far as there are photos for that."""
    pictures = _relit(face, compared[:MOST_AVERAGED])
    artwork = _artwork(comparer, _median(pictures))
    if len(views) == 1:
        return Print(artwork.jpeg, len(pictures[0]), [], {})
    if len(views) >= 2 * MOST_AVERAGED:
        judged = [(view, artwork) for view in views[MOST_AVERAGED:]]
    else:
        without = (_artwork(comparer, _median(pictures[:i] + pictures[i + 1 :])) for i in range(len(pictures)))
        judged = [(view, next(without, artwork)) for view in views]
    results = [own.compare(view.face_bgr, view.warp, Rules()) for view, own in judged]
    if varying := _varying_cells(results):
        results = [replace(each, artwork=Artwork(comparer, each.artwork.jpeg, varying)) for each in results]
    pairs = zip(judged, results, strict=True)
    figures = {view.photo: figures_of(each) for (view, _), each in pairs}
    return Print(artwork.jpeg, len(pictures[0]), varying, figures)


def _varying_cells(results: Sequence[Comparison]) -> list[int]:
    """Where many photos differ, as a date or a shipping label does."""
    shape = (VARYING_CELLS,) * 2
    counts = np.sum(
        [
            mask_in(each.reading.misprint > SURE_MISPRINT, shape) | mask_in(each.cells.label > 0.5, shape)
            for each in results
        ],
        0,
    )
    varies = counts >= max(FEWEST_FOR_ANOTHER_FACE, VARYING_SHARE * len(results))
    # The same line may differ further along in another carton.
    grown = cv2.dilate(varies.view(np.uint8), SQUARE_3) > 0
    _, parts = cv2.connectedComponents((grown | (counts > 0)).view(np.uint8))
    whole_line = cv2.dilate(np.isin(parts, parts[varies]).view(np.uint8), SQUARE_3) > 0
    masks = (mask for mask in (whole_line, grown, varies) if mask.mean() <= MOST_VARYING_SHARE)
    return [int(cell) for cell in np.flatnonzero(next(masks, []))]


def _relit(face: Face, compared: Sequence[Comparison]) -> list[Array]:
    """In the light of the template, and in full size."""
    size_px = compared[0].artwork.fine_print.picture_bgr.shape[1::-1]
    own_bgr = cv2.resize(face.template.picture_bgr, size_px)
    return [relit(own_bgr, cv2.resize(each.laid.seen_bgr, size_px)).clip(0, 255).astype(np.uint8) for each in compared]


def _median(pictures: Sequence[Array]) -> Array:
    """Sorting whole pictures by swaps is twenty times as quick as numpy's median."""
    ranked = list(pictures)
    for end in range(len(ranked) - 1, 0, -1):
        for i in range(end):
            ranked[i], ranked[i + 1] = np.minimum(ranked[i], ranked[i + 1]), np.maximum(ranked[i], ranked[i + 1])
    return cv2.addWeighted(ranked[(len(ranked) - 1) // 2], 0.5, ranked[len(ranked) // 2], 0.5, 0)


def _artwork(comparer: Comparer, picture_bgr: Array) -> Artwork:
    return Artwork(comparer, cv2.imencode(".jpg", picture_bgr, JPEG)[1].tobytes())
