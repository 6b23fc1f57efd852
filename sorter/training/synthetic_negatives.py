"""Synthetic negatives: taught faces altered the way a sister product differs. They teach "not one of mine"."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.training.augment import smooth_field

# A negative that looks like the original would teach the network to reject good cartons.
VISIBLE_LEVELS = 30
VISIBLE_SHARE = 0.04


def synthetic_negative(face: Array, donor: Array, is_printed: bool, rng: Generator) -> Array:
    """An altered copy of `face`. Both are upright squares; `donor` shows something else."""
    while True:
        # Something with no fixed print is still itself when its parts are moved or swapped.
        alter = ALTERATIONS[rng.choice(len(ALTERATIONS), p=SHARES)][0] if is_printed else UNPRINTED[rng.integers(3)]
        altered = alter(face, donor, rng)
        if (cv2.absdiff(altered, face).max(axis=2) > VISIBLE_LEVELS).mean() >= VISIBLE_SHARE:
            return altered


def _patch(size_px: int, rng: Generator) -> Array:
    """A mask over a band of the face's length, or over a label or badge."""
    mask = np.zeros((size_px, size_px), np.uint8)
    length, width = rng.uniform(0.15, 0.5), min(1.0, rng.uniform(0.4, 1.4))
    top, left = rng.uniform(0, 1 - length), rng.uniform(0, 1 - width)
    x, y, w, h = (round(share * size_px) for share in (left, top, width, length))
    if width < 1 and rng.random() < 0.5:
        cv2.ellipse(mask, (x + w // 2, y + h // 2), (w // 2, h // 2), 0, 0, 360, 1, cv2.FILLED)
    else:
        mask[y : y + h, x : x + w] = 1
    return mask


def _other_hue(face: Array, donor: Array, rng: Generator) -> Array:
    hsv = cv2.cvtColor(face, cv2.COLOR_BGR2HSV_FULL)
    hsv[..., 0] += np.uint8(rng.integers(18, 239))  # 26 degrees or more; wraps round
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL)


def _patch_of_other_hue(face: Array, donor: Array, rng: Generator) -> Array:
    return cv2.copyTo(_other_hue(face, donor, rng), _patch(len(face), rng), face.copy())


def _borrowed_patch(face: Array, donor: Array, rng: Generator) -> Array:
    if rng.random() < 0.5:
        donor = np.roll(donor, rng.integers(len(donor)), axis=0)
    return cv2.copyTo(donor, _patch(len(face), rng), face.copy())


def _other_ink(face: Array, donor: Array, rng: Generator) -> Array:
    """One of the face's colours printed in another, all over or in a patch."""
    ink = face[rng.integers(len(face)), rng.integers(len(face))].astype(np.float32)
    likeness = np.clip(2 - np.linalg.norm(face - ink, axis=2) / rng.uniform(25, 45), 0, 1)
    if likeness.mean() > 0.35 or rng.random() < 0.5:  # recolouring most of a face is only a change of light
        likeness *= _patch(len(face), rng)
    change = rng.uniform(0, face.max(), 3) - ink
    change *= max(1, 60 / np.abs(change).max())
    return np.asarray(np.clip(face + likeness[..., None] * change, 0, 255).astype(np.uint8))


def _shifted(face: Array, donor: Array, rng: Generator) -> Array:
    return np.roll(face, round(len(face) * rng.uniform(0.2, 0.8)), axis=0)


def _two_cartons(face: Array, donor: Array, rng: Generator) -> Array:
    pair = np.concatenate([face, donor if rng.random() < 0.7 else face], axis=int(rng.integers(2)))
    pair = cv2.resize(pair, face.shape[:2], interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(np.rot90(pair, int(rng.integers(2))))


def _piece(face: Array, donor: Array, rng: Generator) -> Array:
    piece = np.rot90(face, int(rng.integers(4)))[: round(len(face) * rng.uniform(0.3, 0.65))]
    return cv2.resize(np.ascontiguousarray(np.rot90(piece, int(rng.integers(4)))), face.shape[:2])


def _something_else(face: Array, donor: Array, rng: Generator) -> Array:
    """Plain board or a blotchy object, often in the face's own colours."""
    size_px = len(face)
    colours = face[rng.integers(size_px, size=2), rng.integers(size_px, size=2)].astype(np.float32)
    if rng.random() < 0.5:
        colours = rng.uniform(0, 255, (2, 3)).astype(np.float32)
    blend = smooth_field(size_px, int(rng.integers(2, 16)), rng) * rng.choice([0.05, 0.5, 5])
    return np.asarray(colours[0] + np.clip(blend, 0, 1)[..., None] * (colours[1] - colours[0]), np.uint8)


ALTERATIONS: list[tuple[Callable[[Array, Array, Generator], Array], float]] = [
    (_other_hue, 0.14),
    (_patch_of_other_hue, 0.18),
    (_borrowed_patch, 0.28),
    (_other_ink, 0.2),
    (_shifted, 0.06),
    (_two_cartons, 0.05),
    (_piece, 0.04),
    (_something_else, 0.05),
]
SHARES = [share for _, share in ALTERATIONS]
UNPRINTED = [_other_hue, _patch_of_other_hue, _something_else]
