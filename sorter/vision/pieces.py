"""Tells the pieces of one carton, cut up by belt-coloured print, from two cartons that lie near each other."""

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.segment import Blob, Scene
from sorter.vision.track import Track
from sorter.vision.view import BeltView, sample

LONGEST_ASPECT = 5
LONGEST = 0.65  # of the view
WIDEST_STRIPE = 0.17  # of the carton, measured across the stripe


def other_piece(track: Track, others: list[Track], scene: Scene, view: BeltView) -> Track | None:
    """A neighbour that makes one rectangle with it: the rest of a carton that belt-coloured print cuts up."""
    for other in others:
        one, two = track.blob.hull_mm, other.blob.hull_mm
        both = track.blob.joined(other.blob).hull_mm
        short_mm, long_mm = sorted(cv2.minAreaRect(both)[1])
        if cv2.contourArea(both) < 0.82 * short_mm * long_mm or long_mm > min(
            LONGEST_ASPECT * short_mm, LONGEST * view.length_mm
        ):
            continue
        gap_mm = -max(cv2.pointPolygonTest(a, point, True) for a, b in ((one, two), (two, one)) for point in b.tolist())
        apart = _middle(track.blob) - _middle(other.blob)
        across_gap_mm = np.ptp(both @ apart) / max(np.hypot(*apart), 1)
        is_near = gap_mm < min(WIDEST_STRIPE * across_gap_mm + view.cell_mm, short_mm / 2)
        if is_near and not (
            _are_in_a_row(track.blob, other.blob, scene.blobs) or _are_twins(track.blob, other.blob, scene, view)
        ):
            return other
    return None


def _are_twins(one: Blob, other: Blob, scene: Scene, view: BeltView) -> bool:
    """Two cartons of one product show the same print. The two pieces of one carton do not."""
    if not 0.8 < one.area_mm2 / other.area_mm2 < 1.25:
        return False
    middles = view.mm_to_cells(np.array([_middle(one), _middle(other)]))
    hull = view.mm_to_cells(one.hull_mm)
    inside = np.zeros(scene.solid.shape, np.uint8)
    cv2.fillConvexPoly(inside, np.rint(middles[0] + 0.7 * (hull - middles[0])).astype(np.int32), 1)
    cells = np.argwhere(inside)[None, :, ::-1].astype(np.float32)
    brightness = scene.comparison.planes[0]
    own, theirs = sample(brightness, cells)[0], sample(brightness, cells + middles[1] - middles[0])[0]
    return bool(min(own.std(), theirs.std()) > 5 and np.corrcoef(own, theirs)[0, 1] > 0.8)


def _are_in_a_row(one: Blob, other: Blob, blobs: list[Blob]) -> bool:
    """Does a third item carry on at the same pitch? Then these are cartons in a row."""
    first, second = _middle(one), _middle(other)
    pitch = second - first
    return any(
        np.hypot(*(_middle(blob) - place)) < 0.12 * np.hypot(*pitch)
        for blob in blobs
        for place in (first - pitch, second + pitch)
    )


def _middle(blob: Blob) -> Array:
    return np.array(cv2.minAreaRect(blob.hull_mm)[0])
