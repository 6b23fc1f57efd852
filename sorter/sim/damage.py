"""Draws damage on a carton's face. It shares nothing with the forgeries that training uses."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array

BOARD_BGR, FIBRE_BGR, INSIDE_BGR = (88, 136, 178), (205, 220, 228), (22, 28, 34)
STAINS_BGR = [(60, 105, 150), (120, 130, 135), (70, 150, 190), (75, 70, 150)]  # coffee, dirt, oil, juice
COVERS_BGR = [(238, 240, 240), (90, 145, 190), (40, 200, 235), (45, 45, 45), (190, 120, 40)]  # label, tape, ...


@dataclass(frozen=True, slots=True)
class Damage:
    kind: str
    share: float  # of the face's area
    seed: int

    @classmethod
    def any(cls, shares: tuple[float, float], rng: Generator) -> Damage:
        """Of any kind, and of a size that is spread evenly between `shares` on a log scale."""
        share = math.exp(rng.uniform(*np.log(shares)))
        return cls(str(rng.choice(list(KINDS))), share, int(rng.integers(2**32)))

    def on(self, face_bgr: Array) -> Array:
        rng = np.random.default_rng(self.seed)
        shape, paint = KINDS[self.kind]
        remoteness = shape(*_grid(face_bgr), rng)
        # The nearest `share` of the face is hit, whatever the shape; depth runs from 0 at its rim to 1.
        rim = np.quantile(remoteness, self.share)
        depth = ((rim - remoteness) / (rim - remoteness.min()))[..., None]
        painted = paint(face_bgr.astype(np.float32), depth, rng)
        return np.asarray(np.where(depth >= 0, painted.clip(0, 255), face_bgr).astype(np.uint8))


def _grid(face_bgr: Array) -> tuple[Array, Array]:
    """Each pixel's place, in lengths of the face."""
    y, x = np.indices(face_bgr.shape[:2], np.float32) / face_bgr.shape[1]
    return x, y


def _rough(like: Array, cells: int, rng: Generator) -> Array:
    return cv2.resize(rng.uniform(-1, 1, (cells, cells)).astype(np.float32), like.shape[1::-1])


def _axes(x: Array, y: Array, at: tuple[float, float], rng: Generator) -> tuple[Array, Array]:
    """Distances from a point, along and across a random direction, with one of them stretched."""
    dx, dy, angle = x - at[0] * x.max(), y - at[1] * y.max(), rng.uniform(0, np.pi)
    return (dx * np.cos(angle) + dy * np.sin(angle)) / rng.uniform(1, 2.5), dy * np.cos(angle) - dx * np.sin(angle)


def _blot(x: Array, y: Array, rng: Generator) -> Array:
    distance = np.hypot(*_axes(x, y, (rng.uniform(0.15, 0.85), rng.uniform(0.15, 0.85)), rng))
    return np.asarray(distance * (1 + 0.25 * _rough(x, 12, rng)))


def _oblong(x: Array, y: Array, rng: Generator) -> Array:
    return np.asarray(np.abs(_axes(x, y, (rng.uniform(0.1, 0.9), rng.uniform(0.1, 0.9)), rng)).max(axis=0))


def _from_edge(x: Array, y: Array, rng: Generator) -> Array:
    at = rng.permutation([float(rng.integers(2)), rng.uniform(0, 1)])
    return np.asarray(np.hypot(*_axes(x, y, (at[0], at[1]), rng)) + 0.012 * _rough(x, 30, rng))


def _from_corner(x: Array, y: Array, rng: Generator) -> Array:
    dx, dy = np.abs(x - rng.integers(2) * x.max()), np.abs(y - rng.integers(2) * y.max())
    return np.asarray(dx * rng.uniform(0.5, 2) + dy + 0.015 * _rough(x, 8, rng))


def _along_seam(x: Array, y: Array, rng: Generator) -> Array:
    """A wedge between the flaps, wider at one end."""
    from_end = np.abs(x - rng.integers(2) * x.max())
    return np.asarray(np.abs(y - y.max() / 2) / (1.1 - from_end * rng.uniform(0.5, 1)))


def _torn(face: Array, depth: Array, rng: Generator) -> Array:
    flutes = 1 + 0.1 * np.sin(_grid(face)[0] * 300)[..., None]
    return np.asarray(np.where(depth < 0.12, FIBRE_BGR, flutes * BOARD_BGR))


def _crushed(face: Array, depth: Array, rng: Generator) -> Array:
    """The print buckles, and the facets turn away from the light."""
    x, y = (axis * face.shape[1] for axis in _grid(face))
    shift_px = 0.05 * face.shape[1] * depth[..., 0].clip(0, 1) ** 0.5
    pulled = [(axis + shift_px * _rough(x, 10, rng)).astype(np.float32) for axis in (x, y)]
    buckled = cv2.remap(face, pulled[0], pulled[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    folds = _rough(x, 12, rng)[..., None]
    return np.asarray(
        np.where(np.abs(folds) < 0.05, 0.5 * (buckled + FIBRE_BGR), buckled * np.where(folds > 0, 0.8, 0.55))
    )


def _opened(face: Array, depth: Array, rng: Generator) -> Array:
    """The cut edge of the board, and the dark inside."""
    return np.asarray(np.where(depth < 0.2, BOARD_BGR, INSIDE_BGR), np.float32)


def _stained(face: Array, depth: Array, rng: Generator) -> Array:
    soak = rng.uniform(0.55, 0.9) * np.where(depth < 0.1, 1, 0.85)  # darker at the tide line
    stain = np.array(STAINS_BGR[rng.integers(len(STAINS_BGR))])
    return np.asarray(face * (1 - soak) + soak * stain * (0.25 + 0.75 * face / 255))


def _covered(face: Array, depth: Array, rng: Generator) -> Array:
    cover = np.array(COVERS_BGR[rng.integers(len(COVERS_BGR))])
    return np.asarray(cover * np.where(depth < 0.04, 0.75, 1 + 0.03 * _rough(face, 6, rng)[..., None]))


KINDS: dict[str, tuple[Callable[[Array, Array, Generator], Array], Callable[[Array, Array, Generator], Array]]] = {
    "torn": (_from_edge, _torn),
    "crushed": (_from_corner, _crushed),
    "open": (_along_seam, _opened),
    "holed": (_blot, _opened),
    "stained": (_blot, _stained),
    "covered": (_oblong, _covered),
}
