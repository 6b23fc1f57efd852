"""Pairs of pictures, a taught face and a carton as a camera sees it, with what truly differs in each cell."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from sorter.identify.comparison import CELL_PX, SUMMARY_PX, Cells
from sorter.identify.template import relit
from sorter.records import Array
from sorter.training.features import spoiling
from sorter.training.features.designs import any_design, drawn, sister_of
from sorter.training.paint import Shape, any_colour, any_place, blob, cloud, fill, grid, log_uniform, rotation

VISIBLE_LEVELS = 28  # two prints that are nearer are the same
PRINT_SHARE = 0.12  # of a cell; if this much has other print, all of it counts
HIDING_GLARE = 0.6  # of the way to white
KINDS = {kind: np.eye(len(Cells._fields), dtype=np.float32)[index] for index, kind in enumerate(Cells._fields)}


class Example(NamedTuple):
    own_bgr: Array
    seen_bgr: Array  # laid on it, and in its light
    turned_bgr: Array  # the taught face at any angle, or badly cut out
    truth: Array  # (rows, columns, kinds) of cells, from 0 to 255


def draw_example(rng: Generator, shape: Shape) -> Example:
    """A small `shape` is a window on a face, at the camera's own resolution."""
    large, is_window = (2 * shape[0], 2 * shape[1]), max(shape) < SUMMARY_PX
    letter_px = 2 * (6 if is_window else 2.5)
    busy, words_share = (rng.uniform(0.1, 0.8), 0.8) if is_window else (rng.uniform(0.2, 1.5), 0.45)
    design = any_design(rng, large, letter_px, busy)
    own = seen = _halved(drawn(design, large))
    truth = np.tile(KINDS["same"], (*shape, 1))
    if rng.random() < (0.6 if is_window else 0.45):
        other = sister_of(design, rng, large, letter_px, words_share)
        other = other if rng.random() > 0.04 else any_design(rng, large, letter_px, busy)
        seen = _halved(drawn(other, large))
        differs = cv2.GaussianBlur(np.abs(own - relit(own, seen)).max(axis=2), (3, 3), 0.6) > VISIBLE_LEVELS
        share = cv2.blur(differs.astype(np.float32), (CELL_PX - 1,) * 2)
        truth += (share / PRINT_SHARE).clip(0, 1)[..., None] * (KINDS["other"] - truth)
    for kind, spoil, chance in (("damage", spoiling.damage, 0.2 if is_window else 0.5), ("label", spoiling.label, 0.1)):
        if rng.random() < chance:
            picture, cover = spoil(rng, seen)
            seen, truth = seen + cover * (picture - seen), truth + cover * (KINDS[kind] - truth)
    if rng.random() < (0.12 if is_window else 0.25):
        seen, cover = spoiling.fingers(rng, seen)
        truth += cover * (KINDS["hidden"] - truth)
    seen = _specked(rng, seen) if rng.random() < 0.25 else seen
    harshness = rng.choice([0.3, 1, 1])
    glare = _glare(rng, shape)
    seen = _lit(rng, _misplaced(rng, seen, harshness, is_window), harshness)
    seen += glare * (rng.uniform(220, 300) * np.exp(rng.normal(0, 0.04, 3)).astype(np.float32) - seen)
    truth += (glare > HIDING_GLARE) * (KINDS["hidden"] - truth)
    own_bgr = _filmed(rng, _lit(rng, own * np.float32(1 - 0.6 * rng.random() ** 3), 0.3), 0.5)
    seen_bgr = relit(own_bgr, _filmed(rng, seen, harshness)).clip(0, 255).astype(np.uint8)
    cells = truth.reshape(shape[0] // CELL_PX, CELL_PX, shape[1] // CELL_PX, CELL_PX, -1).mean(axis=(1, 3))
    turned_bgr = _filmed(rng, _lit(rng, _turned(rng, own), 0.7), 0.7)
    return Example(own_bgr, seen_bgr, turned_bgr, np.rint(255 * cells).astype(np.uint8))


def _halved(picture: Array) -> Array:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _specked(rng: Generator, face: Array) -> Array:
    """Dust and dirt are neither print nor damage."""
    face, colour = face.copy(), any_colour(rng) if rng.random() < 0.5 else np.full(3, 255)
    for _ in range(rng.integers(1, 5)):
        fill(face, blob(rng, np.full(2, log_uniform(rng, 1, 6)), 2, 0.3) + any_place(rng, face.shape[:2]), colour)
    return face


def _misplaced(rng: Generator, face: Array, harshness: float, is_window: bool) -> Array:
    """A carton bulges, its print is not quite in register, and a crop takes in some of what lies beside it."""
    shape = face.shape[:2]
    pull = np.float32(harshness * log_uniform(rng, 0.3, 1.5)) * cloud(rng, shape, rng.uniform(40, 150), channels=2)
    face = cv2.remap(face, np.dstack(grid(shape)) + pull, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    for turns in np.flatnonzero(rng.random(4) < (0.03 if is_window else 0.2)):
        rim = np.rot90(face, turns)[:CELL_PX]
        first_px, last_px = rng.uniform(-1, 3 + 4 * harshness, 2).tolist()
        depth_px = np.linspace(first_px, last_px, rim.shape[1]) - np.arange(CELL_PX)[:, None]
        beside = any_colour(rng) * rng.uniform(0.3, 1) * np.exp(rng.uniform(0, 0.6) * cloud(rng, rim.shape[:2], 8))
        rim += depth_px.clip(0, 1)[..., None] * (beside.clip(0, 255) - rim)
    return face


def _lit(rng: Generator, face: Array, harshness: float) -> Array:
    """Other lamps, and another camera's colours."""
    shape = face.shape[:2]
    light = np.exp(harshness * (rng.normal(0, 0.25) + 0.12 * cloud(rng, shape, log_uniform(rng, 25, 200))))
    if rng.random() < 0.15 * harshness:  # sun, the shadow of a beam, or flicker
        x = grid(shape, rng.uniform(0, 7))[0][..., None]
        waves = np.sin(x / log_uniform(rng, 4, 60) + rng.uniform(0, 7)) * log_uniform(rng, 1, 40)
        light = light * np.exp(rng.normal(rng.uniform(0.05, 0.3), 0.03, 3) * waves.clip(-1, 1))
    vividness = np.exp(rng.normal(0, 0.2 * harshness))
    colours = vividness * np.eye(3) + (1 - vividness) / 3 + rng.normal(0, 0.025 * harshness, (3, 3))
    face = cv2.transform(face, np.diag(np.exp(rng.normal(0, 0.08 * harshness, 3))) @ colours) * light.astype(np.float32)
    return np.asarray(255 * cv2.pow(np.maximum(face / 255, 0), np.exp(rng.normal(0, 0.18 * harshness))))


def _glare(rng: Generator, shape: Shape) -> Array:
    """How far each pixel goes towards white."""
    glare = np.zeros((*shape, 1), np.float32)
    if rng.random() < 0.35:  # a gloss
        sheen = cloud(rng, shape, log_uniform(rng, 12, 120), log_uniform(rng, 12, 120))
        glare += (rng.uniform(0.1, 0.6) * (sheen - rng.uniform(-0.7, 1.3))).clip(0, 1)
    if rng.random() < 0.3:  # the wrinkles of shrink-wrap, or a fold
        side_px = 2 * max(shape)
        slopes = cloud(rng, (side_px, side_px), log_uniform(rng, 20, 120), log_uniform(rng, 5, 40))
        turn = cv2.getRotationMatrix2D((side_px / 2, side_px / 2), rng.choice([0, 90, rng.uniform(0, 180)]), 1)
        slopes = cv2.warpAffine(slopes, turn, (side_px, side_px))[side_px // 4 :, side_px // 4 :, None]
        flash = (slopes[: shape[0], : shape[1]] - rng.uniform(0, 1.7)) / log_uniform(rng, 0.04, 0.35)
        glare += rng.uniform(0.15, 1.3) * np.exp(-np.square(flash).clip(0, 30))
    return glare.clip(0, 1)


def _filmed(rng: Generator, picture: Array, harshness: float) -> Array:
    blur_px = harshness * log_uniform(rng, 0.2, 1.5)
    picture = cv2.GaussianBlur(picture, (0, 0), 0.2 + blur_px * rng.random(), sigmaY=0.2 + blur_px * rng.random())
    if rng.random() < 0.25:
        picture = picture + np.float32(rng.uniform(0, harshness)) * (picture - cv2.GaussianBlur(picture, (0, 0), 1.2))
    noise = np.float32(harshness * log_uniform(rng, 1, 22)) * (rng.random(picture.shape, np.float32) - 0.5)
    picture = (picture + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3 * harshness:
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 95))])[1]
        picture = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return picture


def _turned(rng: Generator, face: Array) -> Array:
    size = np.array(face.shape[1::-1])
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size
    placed = (corners - size / 2) @ rotation(rng.uniform(0, 7) if rng.random() < 0.6 else np.pi / 2 * rng.integers(4))
    extent = np.ptp(placed, axis=0)
    extent = np.full(2, extent.max()) if rng.random() < 0.25 else extent
    placed = (placed / extent * rng.uniform(0.75, 1.12, 2) + rng.uniform(0.43, 0.57, 2)) * SUMMARY_PX
    warp = cv2.getAffineTransform(corners[:3].astype(np.float32), placed[:3].astype(np.float32))
    return cv2.warpAffine(face, warp, (SUMMARY_PX, SUMMARY_PX), borderValue=(any_colour(rng) * rng.random()).tolist())
