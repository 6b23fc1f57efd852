"""Draws an empty belt twice: as it is at one moment, and as it looks on average while it runs."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.training.detector.prints import any_print
from sorter.training.paint import (
    Shape,
    any_colour,
    any_place,
    blob,
    cloud,
    fill,
    grid,
    log_uniform,
    rectangle,
    rotation,
    shifted,
    soft_mask,
)


def draw_belt(rng: Generator, shape: Shape, colour: Array, has_fixtures: bool) -> tuple[Array, Array]:
    pattern = rng.choice(
        ["none", "modules", "holes", "slats", "mesh", "rollers"], p=[0.42, 0.15, 0.21, 0.07, 0.04, 0.11]
    )
    lengthwise = 1 + log_uniform(rng, 0.005, 0.1) * cloud(rng, shape, 300, log_uniform(rng, 1, 20))
    now = colour * lengthwise
    if pattern == "rollers":
        usual = now * _rollers(rng, shape)
        now = usual * (1 + log_uniform(rng, 0.01, 0.12) * cloud(rng, shape, rng.uniform(1, 5), rng.uniform(1, 12)))
    else:
        if pattern != "none":
            now = now * PATTERNS[pattern](rng, shape)
        usual = _running_average(rng, now)
        now = now * _wear(rng, shape) ** rng.choice([1, 0.3], p=[0.85, 0.15])
    now, usual = np.ascontiguousarray(now, np.float32), np.ascontiguousarray(usual, np.float32)
    if has_fixtures and rng.random() < 0.22:
        _stick_labels(rng, now, usual)
    if rng.random() < 0.75:
        _lay_rails(rng, now, usual)
    for _ in range(rng.integers(1, 5) if has_fixtures and rng.random() < 0.3 else 0):
        _fix_bracket(rng, now, usual)
    return now, usual


def _running_average(rng: Generator, belt: Array) -> Array:
    """A pattern that rides smears out. After few pictures, some of it is left, in other places."""
    rows = np.median(belt[:, ::3], axis=1, keepdims=True) if rng.random() < 0.5 else belt.mean(axis=1, keepdims=True)
    left = rng.choice([0, 0.15, 0.4, 1], p=[0.3, 0.4, 0.2, 0.1]).item()
    return np.asarray(rows + left * (np.roll(belt, rng.integers(2, 40), axis=1) - rows))


def _shade_of(rng: Generator, covered: Array) -> Array:
    """Gaps are mostly dark. Some show a bright floor or a coloured frame."""
    depth = rng.uniform(0.16, 0.9) ** 2 if rng.random() < 0.85 else rng.uniform(1.2, 2)
    tint = np.exp(rng.normal(0, rng.choice([0.02, 0.2]), 3)).astype(np.float32)
    return np.asarray(1 + covered[..., None] * (np.float32(depth) * tint - 1))


def _stripes(rng: Generator, places: Array, pitch: float, width: float) -> Array:
    """1 within the stripes. The flanks are hard or soft, as one pixel is a small or a large part of a cell."""
    off = np.abs((places + rng.uniform(0, pitch)) % pitch - pitch / 2)
    return np.asarray(((width / 2 - off) / rng.uniform(0.1, 1) + 0.5).clip(0, 1))


def _modules(rng: Generator, shape: Shape) -> Array:
    x, y = grid(shape, rng.normal(0, 0.02))
    pitch, knuckle = log_uniform(rng, 2.5, 24), log_uniform(rng, 2, 12)
    reach, width = rng.uniform(0, 0.45) * pitch, rng.uniform(0.25, 1.5)
    is_out = (y / knuckle) % 1 < 0.5
    hinges = _stripes(rng, x + reach * is_out, pitch, width)
    if rng.random() < 0.8:
        rungs = np.abs((y + knuckle / 4) % (knuckle / 2) - knuckle / 4) < width / 2
        hinges = np.maximum(hinges, rungs * cv2.dilate(hinges, np.ones((1, 1 + round(reach)), np.uint8)))
    if rng.random() < 0.3:  # joints between the bricks
        hinges = np.maximum(hinges, _stripes(rng, y + 9 * (x // pitch % 2), rng.uniform(12, 40), width))
    return _shade_of(rng, hinges)


def _holes(rng: Generator, shape: Shape) -> Array:
    x, y = grid(shape, rng.normal(0, 0.025))
    pitch_x = log_uniform(rng, 2.5, 10) if rng.random() < 0.5 else rng.uniform(6, 20)
    pitch_y = min(28, pitch_x * log_uniform(rng, 0.6, 3))
    y = y + rng.uniform(0, pitch_y) + rng.choice([0, 0.3]).item() * pitch_y * np.sin(y / pitch_y * rng.uniform(1, 3))
    x = x + rng.uniform(0, pitch_x) + (y // pitch_y) * rng.choice([0, 0.5, rng.random()]).item() * pitch_x
    half_x, half_y = rng.uniform(0.15, 0.45) * pitch_x, min(5.5, rng.uniform(0.12, 0.38) * pitch_y)
    off_x, off_y = np.abs(x % pitch_x - pitch_x / 2) / half_x, np.abs(y % pitch_y - pitch_y / 2) / half_y
    off = np.maximum(off_x, off_y) if rng.random() < 0.55 else np.hypot(off_x, off_y)
    holes = ((1 - off) * min(half_x, half_y) / rng.uniform(0.1, 1) + 0.5).clip(0, 1)
    beneath = np.exp(rng.uniform(0, 0.7) * cloud(rng, shape, log_uniform(rng, 2, 20)))
    beneath = beneath * np.exp(rng.uniform(0, 0.15) * cloud(rng, shape, 6, channels=3))
    return np.asarray(_shade_of(rng, holes) * (1 + holes[..., None] * (beneath - 1)))


def _slats(rng: Generator, shape: Shape) -> Array:
    x, y = grid(shape, rng.normal(0, 0.02))
    pitch = log_uniform(rng, 4, 60)
    x = x + rng.choice([0, 0, 0, rng.uniform(-1, 1)]).item() * np.abs(y - shape[0] / 2)  # chevrons
    each = 1 + rng.uniform(0, 0.08) * np.sin(x // pitch * 12.9)
    gaps = (x % pitch < rng.uniform(0.4, min(3, pitch / 3))).astype(np.float32)
    return np.asarray(_shade_of(rng, gaps) * (each + rng.uniform(-0.25, 0.25) * (x % pitch / pitch - 0.5))[..., None])


def _mesh(rng: Generator, shape: Shape) -> Array:
    x, y = grid(shape, rng.choice([0, 0.785, rng.random()]).item())
    pitch = log_uniform(rng, 1.5, 9)
    wires = np.maximum(*(_stripes(rng, axis, pitch, rng.uniform(0.2, 0.5) * pitch) for axis in (x, y)))
    return _shade_of(rng, 1 - wires)


PATTERNS = {"modules": _modules, "holes": _holes, "slats": _slats, "mesh": _mesh}


def _rollers(rng: Generator, shape: Shape) -> Array:
    x, _ = grid(shape, rng.normal(0, rng.choice([0.01, 0.15])))
    pitch = log_uniform(rng, 5, 30)
    round_it = ((x + rng.uniform(0, pitch)) % pitch / pitch - 0.5) / rng.uniform(0.25, 0.48)
    curve = np.sqrt((1 - round_it**2).clip(0))
    shine = rng.uniform(0, 1.3) * np.exp(-(((round_it - rng.uniform(-0.5, 0.5)) / rng.uniform(0.1, 0.4)) ** 2))
    beneath = rng.uniform(0.05, 0.6) * np.exp(rng.uniform(0, 0.5) * cloud(rng, shape, 25)[..., 0])
    return np.asarray(np.where(curve > 0, 0.35 + 0.65 * curve + shine, beneath)[..., None])


def _wear(rng: Generator, shape: Shape) -> Array:
    """Grain, blotches, stains, scratches and a seam. They tint the belt, and never hide it."""
    wear = 1 + log_uniform(rng, 0.005, 0.16) * cloud(rng, shape, log_uniform(rng, 1, 2.5))
    wear += log_uniform(rng, 0.004, 0.07) * cloud(rng, shape, log_uniform(rng, 6, 50))
    if rng.random() < 0.12:  # dirt, or damp
        wear *= np.exp(rng.uniform(0.05, 0.25) * cloud(rng, shape, rng.uniform(15, 80), rng.uniform(30, 200)))
    if rng.random() < 0.45:
        stains, count = np.ones((*shape, 3), np.float32), round(log_uniform(rng, 1, 14))
        for _ in range(count):
            size = log_uniform(rng, 2, 22) * rng.uniform(0.2, 1, 2)
            outline = blob(rng, size * 1.3, 2, rng.choice([0, 0.3])) @ rotation(rng.uniform(0, 7))
            fill(stains, outline + any_place(rng, shape), rng.uniform(0.62, 1.28) * np.exp(rng.normal(0, 0.025, 3)))
        wear = wear * cv2.GaussianBlur(stains, (0, 0), log_uniform(rng, 0.35, 2))
    for _ in range(rng.integers(1, 6) if rng.random() < 0.25 else 0):
        scratch = rectangle(np.array([rng.uniform(5, 70), 0.1])) @ rotation(rng.uniform(0, 7)) + any_place(rng, shape)
        wear = wear * (1 + rng.uniform(-0.3, 0.5) * soft_mask(shape, [scratch], 0.5))
    if rng.random() < 0.3:
        x, _ = grid(shape, rng.normal(0, rng.choice([0.003, 0.3])))
        is_seam = np.abs(x - rng.uniform(0, shape[1])) < log_uniform(rng, 0.3, 2)
        wear = wear * (1 + is_seam[..., None] * np.float32(log_uniform(rng, 0.35, 1.7) - 1))
    return np.asarray(wear.clip(0.05))


def _stick_labels(rng: Generator, now: Array, usual: Array) -> None:
    """Marks that the belt model has found. Alone in the picture, they would be items."""
    for _ in range(rng.integers(1, 4)):
        size = np.array([log_uniform(rng, 8, 70), log_uniform(rng, 4, 30)])
        outline = rectangle(size) @ rotation(rng.choice([0, 1.57, rng.uniform(0, 7)])) + any_place(rng, now.shape[:2])
        mask = soft_mask(now.shape[:2], [outline], 0)
        label = any_print(rng, now.shape[:2], any_colour(rng)) if rng.random() < 0.3 else any_colour(rng)
        now += mask * (label - now)
        # The belt model copies the cells that fit the mark. It misses some, at the rim above all.
        fits = shifted(mask, *rng.normal(0, 0.5, 2))[..., None] * (cloud(rng, now.shape[:2], 3) < rng.uniform(1, 4))
        usual += fits * (now - usual)


def _lay_rails(rng: Generator, now: Array, usual: Array) -> None:
    """Rails, or the room behind a belt that is seen from the side."""
    shape = now.shape[:2]
    colour = any_colour(rng)
    for side in (1, -1):
        _, y = grid(shape, rng.normal(0, rng.choice([0.001, 0.05])))
        depth = (y - y.mean()) * side + shape[0] / 2
        width = rng.uniform(0, 0.13 if rng.random() < 0.8 else 0.45) * shape[0]
        colour = colour if rng.random() < 0.6 else any_colour(rng)
        rail = colour * (1 + rng.uniform(0, 0.25) * cloud(rng, shape, 400, 2))
        if rng.random() < 0.2:
            rail = any_print(rng, shape, colour)
        if rng.random() < 0.4:  # screws
            screw, pitch = any_colour(rng).tolist(), rng.uniform(10, 40)
            for x in np.arange(rng.uniform(0, pitch), shape[1], pitch):
                centre = round(x), round(shape[0] / 2 - side * (shape[0] - width) / 2)
                cv2.circle(rail := np.ascontiguousarray(rail, np.float32), centre, 1, screw, cv2.FILLED)
        for picture, wander in ((now, rng.normal(0, 0.4)), (usual, 0)):
            np.copyto(picture, rail, where=(depth < width + wander)[..., None], casting="unsafe")


def _fix_bracket(rng: Generator, now: Array, usual: Array) -> None:
    shape = now.shape[:2]
    size = np.array([log_uniform(rng, 6, 90), log_uniform(rng, 1, 35)])
    outline = rectangle(size) if rng.random() < 0.75 else blob(rng, np.minimum(size, 30), 2, 0.1)
    place = any_place(rng, shape)
    place[1] = rng.choice([0, shape[0], place[1]])
    mask = soft_mask(shape, [outline @ rotation(rng.choice([0, 1.57, rng.uniform(0, 7)])) + place], 0)
    look = any_colour(rng) * (1 + 0.1 * cloud(rng, shape, 8))
    look = any_print(rng, shape, any_colour(rng)) if rng.random() < 0.3 else look
    shadow = 1 - rng.uniform(0, 0.5) * shifted(mask, *rng.normal(0, 3, 2))[..., None]
    for picture in (now, usual):
        picture *= shadow
        picture += mask * (look - picture)
