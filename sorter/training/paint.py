"""Random colours and patterns. Pictures here are float32 BGR from 0 to 255, with one pixel for each cell."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array

Shape = tuple[int, int]  # rows, columns
SUBCELL_BITS = 4


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def any_colour(rng: Generator) -> Array:
    """Greys, whites and blacks come up far more often than a uniform draw would give them."""
    kind = rng.random()
    if kind < 0.45:
        level = rng.choice([rng.uniform(12, 60), rng.uniform(60, 200), rng.uniform(200, 255)])
        return np.asarray((level * np.exp(rng.normal(0, 0.05, 3))).clip(0, 255), np.float32)
    colour = rng.uniform(0, 1, 3) ** rng.uniform(0.4, 2)
    return np.asarray(colour / colour.max() * rng.uniform(60, 255), np.float32)


def cloud(rng: Generator, shape: Shape, along: float, across: float | None = None, channels: int = 1) -> Array:
    """Smooth noise of about unit spread, (rows, columns, channels), with features of that many cells."""
    coarse = (2 + int(shape[0] / (across or along)), 2 + int(shape[1] / along), channels)
    smooth = cv2.resize(rng.standard_normal(coarse, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
    return smooth.reshape(*shape, channels)


def grid(shape: Shape, turn_rad: float = 0.0) -> tuple[Array, Array]:
    """Each cell's x and y, in axes that are turned by that much."""
    x, y = np.arange(shape[1], dtype=np.float32)[None], np.arange(shape[0], dtype=np.float32)[:, None]
    cos, sin = math.cos(turn_rad), math.sin(turn_rad)
    return x * cos + y * sin, y * cos - x * sin


def rotation(angle_rad: float) -> Array:
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return np.array([[cos, sin], [-sin, cos]])


def any_place(rng: Generator, shape: Shape) -> Array:
    return np.asarray(rng.uniform(0, 1, 2) * shape[::-1])


def rectangle(size: Array) -> Array:
    return np.asarray(np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * size / 2)


def blob(rng: Generator, size: Array, squareness: float, roughness: float) -> Array:
    """An outline round the origin: an ellipse at a squareness of 2, nearer a rectangle above that."""
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    rim = np.column_stack([np.cos(angles), np.sin(angles)])
    rim /= (np.abs(rim) ** squareness).sum(axis=1, keepdims=True) ** (1 / squareness)
    waves = np.arange(2, 9)[:, None]
    swell = (
        rng.normal(0, roughness, waves.shape) / waves * np.cos(waves * angles + rng.uniform(0, 7, waves.shape))
    ).sum(0)
    return np.asarray(rim * (1 + swell.clip(-0.4, 0.4))[:, None] * size / 2)


def fill(picture: Array, outline: Array, colour: Array | float) -> Array:
    points = np.rint(outline * 2**SUBCELL_BITS).astype(np.int32)
    cv2.fillPoly(picture, [points], np.atleast_1d(colour).tolist(), cv2.LINE_8, SUBCELL_BITS)
    return picture


def soft_mask(shape: Shape, outlines: list[Array], blur: float) -> Array:
    """(rows, columns, 1), from 0 to 1."""
    mask = np.zeros(shape, np.float32)
    for outline in outlines:
        fill(mask, outline, 1)
    return (cv2.GaussianBlur(mask, (0, 0), blur) if blur > 0.3 else mask)[..., None]


def shifted(picture: Array, x: float, y: float) -> Array:
    warp = np.array([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(picture, warp, picture.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
