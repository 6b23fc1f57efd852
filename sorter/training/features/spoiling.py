"""What lies on a face: damage, a label, fingers. Each gives a picture, and the share of each pixel that it covers."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.training.features.designs import any_part, board_colour, lay, lettering
from sorter.training.paint import (
    Shape,
    any_colour,
    any_place,
    blob,
    cloud,
    grid,
    log_uniform,
    rectangle,
    rotation,
    soft_mask,
)


def damage(rng: Generator, face: Array) -> tuple[Array, Array]:
    shape, kind = (
        face.shape[:2],
        rng.choice(["tear", "hole", "stain", "crumple", "tape"], p=[0.18, 0.08, 0.3, 0.28, 0.16]),
    )
    side_px = np.sqrt(log_uniform(rng, 0.015, 0.7) * shape[0] * shape[1])
    size = side_px * log_uniform(rng, 1, 3) ** np.array([0.7, -0.7])
    place = any_place(rng, shape)
    if rng.random() < (0.7 if kind in ("tear", "crumple") else 0.2):
        at_edge = rng.permutation([True, rng.random() < 0.4])
        place, size = np.where(at_edge, rng.integers(2, size=2) * shape[::-1], place), 1.4 * size
    if kind == "tape":
        rim = rectangle(size)
    elif rng.random() < 0.25:
        rim = np.array([[-1, -0.5], [-1, 0.5], [rng.uniform(0.5, 3), rng.uniform(-0.3, 0.3)]]) * size
    else:
        rim = blob(rng, 1.1 * size, int(rng.choice([1, 2, 2, 4])), rng.uniform(0.1, 0.6))
        rim += rng.normal(0, rng.uniform(0, 0.03) * side_px, rim.shape)
    cover = soft_mask(shape, [rim @ _any_turn(rng) + place], 0.5)
    depth_px = _depth_px(cover)
    is_rim = depth_px < rng.uniform(0, 2 + 0.25 * min(depth_px.max(), side_px))
    grain = 1 + np.float32(rng.uniform(0, 0.06)) * cloud(rng, shape, log_uniform(rng, 1.5, 25))
    match kind:
        case "tear":
            flutes = np.sin(grid(shape, np.pi / 2 * rng.integers(2))[0] * rng.uniform(0.7, 3))[..., None]
            fibre = np.float32(rng.uniform(180, 245)) * np.array([0.92, 0.97, 1], np.float32)
            picture = np.where(is_rim, fibre, board_colour(rng) * (1 + rng.uniform(0, 0.15) * flutes))
        case "hole":
            picture = np.where(is_rim, board_colour(rng), board_colour(rng) * rng.uniform(0.05, 0.35))
        case "stain":
            liquid = board_colour(rng) if rng.random() < 0.5 else 0.7 * any_colour(rng) + 30
            soaked = liquid * (face / 255 + rng.uniform(0, 0.5) * (1 - face / 255))
            picture = face + rng.uniform(0.45, 1) * np.where(is_rim, 1, rng.uniform(0.7, 1)) * (soaked - face)
        case "crumple":
            picture = _crumpled(rng, face, side_px)
        case _:
            tape = any_colour(rng) if rng.random() < 0.6 else board_colour(rng)
            picture = tape * np.where(depth_px < 1.5, rng.uniform(0.7, 1), 1)
    return (picture * grain).astype(np.float32), cover


def _crumpled(rng: Generator, face: Array, side_px: float) -> Array:
    shape, fold_px = face.shape[:2], max(4, side_px * rng.uniform(0.15, 0.7))
    pull = np.dstack(grid(shape)) + np.float32(rng.uniform(1, 5)) * cloud(rng, shape, fold_px, channels=2)
    slope = cloud(rng, shape, fold_px)
    facets = np.where(slope > 0, rng.uniform(0.7, 1.1), rng.uniform(0.4, 0.75)).astype(np.float32)
    picture = cv2.remap(face, pull, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) * facets
    return np.asarray(picture + (abs(slope) < rng.uniform(0, 0.2)) * rng.uniform(0.2, 0.7) * (220 - picture))


def label(rng: Generator, face: Array) -> tuple[Array, Array]:
    shape = face.shape[:2]
    size = np.sqrt(log_uniform(rng, 0.025, 0.3) * shape[0] * shape[1]) * log_uniform(rng, 1, 2.5) ** np.array(
        [0.5, -0.5]
    )
    columns, rows = (2 * size).astype(int)
    paper = np.empty((rows, columns, 3), np.float32)
    paper[:] = rng.uniform(205, 255) * np.exp(rng.normal(0, 0.012, 3))
    ink = np.full(3, rng.uniform(10, 60), np.float32)
    for _ in range(rng.choice([0, 1, 1, 1, 2])):
        bars = np.tile(rng.random(int(rng.integers(20, 70))) < 0.5, (2, 1)).astype(np.float32)
        code_px = (np.array([columns, rows]) * rng.uniform((0.4, 0.15), (0.9, 0.55))).astype(int)
        lay(paper, ink, cv2.resize(bars, code_px.tolist(), interpolation=3), size * rng.uniform((0.9, 0.6), (1.1, 1.4)))
    for _ in range(rng.integers(0, 6)):
        line = lettering(any_part(rng, "line", shape, 4, 0), rng)
        line_px = (2 + np.array([columns, rows]) * rng.uniform((0.3, 0.04), (0.8, 0.16))).astype(int)
        lay(paper, ink, cv2.resize(line, line_px.tolist(), interpolation=3), size * rng.uniform((0.8, 0.2), (1.1, 1.8)))
    paper = cv2.resize(paper, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    turn = _any_turn(rng)
    warp = np.column_stack([turn.T, any_place(rng, shape) * 0.8 + 0.1 * np.array(shape[::-1]) - size / 2 @ turn])
    cover = cv2.warpAffine(np.ones(paper.shape[:2], np.float32), warp, shape[::-1])[..., None]
    return cv2.warpAffine(paper, warp, shape[::-1], borderMode=cv2.BORDER_REPLICATE), cover


def fingers(rng: Generator, face: Array) -> tuple[Array, Array]:
    shape: Shape = face.shape[:2]
    size, axis, end = np.array(shape[::-1]), int(rng.random() < 0.3) ^ (shape[1] > shape[0]), rng.integers(2)
    width_px = size.min() * rng.uniform(0.13, 0.45)
    start, inward = any_place(rng, shape), np.eye(2)[axis] * (1 - 2 * end)
    start[axis] = end * size[axis]
    along = inward @ rotation(rng.normal(0, 0.65))
    skin = np.array([0.58, 0.68, 1]) ** rng.uniform(0.4, 1.7) * np.exp(rng.normal(0, 0.05, 3)) * rng.uniform(80, 245)
    picture, covered = face.copy(), np.zeros((*shape, 1), np.float32)
    for number in range(rng.choice([1, 1, 1, 1, 2, 3, 4])):
        root = start + number * rng.uniform(0.85, 1.15) * width_px * along[::-1] * (1, -1)
        tip = root + along * size.min() * rng.uniform(-0.05, 0.95) * rng.uniform(0.3, 1)
        mask = np.zeros(shape, np.float32)
        cv2.line(
            mask, (root - 4 * width_px * along).astype(int).tolist(), tip.astype(int).tolist(), (1,), int(width_px)
        )
        cover = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.4, 1.2))[..., None]
        roundness = cv2.GaussianBlur(mask, (0, 0), width_px / 5)[..., None]
        lit = roundness ** rng.uniform(0.1, 0.8) * (1 + 0.08 * cloud(rng, shape, width_px * rng.uniform(0.3, 1.5)))
        finger = (skin * lit ** np.array([1.25, 1.15, 1])).astype(np.float32)
        if rng.random() < 0.5:
            nail = soft_mask(shape, [blob(rng, np.full(2, 0.55 * width_px), 3, 0.1) + tip], 0.7)
            finger += nail * finger * np.float32(rng.uniform(0, 0.25))
        picture *= 1 - np.float32(rng.uniform(0, 0.7)) * roundness  # its shadow
        picture += cover * (finger - picture)
        covered = np.maximum(covered, cover)
    return picture, covered


def _any_turn(rng: Generator) -> Array:
    return rotation(rng.uniform(0, 7) if rng.random() < 0.5 else np.pi / 2 * rng.integers(4) + rng.normal(0, 0.04))


def _depth_px(cover: Array) -> Array:
    return cv2.distanceTransform((cover[..., 0] > 0.5).view(np.uint8), cv2.DIST_L2, 3)[..., None]
