"""Random packaging. A design is a list of parts, so that a sister product can differ in just one of them."""

import string
from functools import cache
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.training.paint import Shape, any_colour, blob, cloud, fill, log_uniform, rectangle, rotation

GLYPH_PX, GLYPHS, ALPHABETS = 32, 62, 40
INKS = 6  # the first is the ground
Kind = Literal["band", "fade", "shape", "photo", "line", "paragraph"]


class Part(NamedTuple):
    kind: Kind
    ink: int
    centre: Array  # x and y, in pixels
    size: Array
    seed: int
    glyphs: Array  # of a line; its first stands for a whole paragraph
    quarter_turns: int


class Design(NamedTuple):
    palette: Array
    parts: list[Part]


def any_design(rng: Generator, shape: Shape, least_letter_px: float, busy: float) -> Design:
    palette = np.array([any_colour(rng) for _ in range(INKS)])
    if rng.random() < 0.25:
        palette[0] = rng.uniform(200, 250) * np.exp(rng.normal(0, 0.02, 3))
    elif rng.random() < 0.2:
        palette[0] = board_colour(rng)
    turns = int(rng.integers(4))
    counts: dict[Kind, float] = {"fade": 0.5, "band": 1.5, "shape": 3, "photo": 1.5, "paragraph": 1, "line": 5}
    parts = [
        any_part(rng, kind, shape, least_letter_px, turns)
        for kind, count in counts.items()
        for _ in range(rng.poisson(busy * count) + (kind == "line"))
    ]
    return Design(palette, parts)


def board_colour(rng: Generator) -> Array:
    return np.asarray(np.array([0.5, 0.75, 1]) ** rng.uniform(0.5, 1.4) * rng.uniform(110, 220), np.float32)


def any_part(rng: Generator, kind: Kind, shape: Shape, least_letter_px: float, turns: int) -> Part:
    face = np.array(shape[::-1])
    turns = turns if rng.random() < 0.85 else int(rng.integers(4))
    glyphs = rng.integers(GLYPHS, size=rng.integers(2, 13))
    size = face.min() * log_uniform(rng, 0.15, 1) * np.exp(rng.normal(0, 0.3, 2))
    if kind in ("line", "paragraph"):
        height = log_uniform(rng, least_letter_px, max(0.3 * face.min(), 2 * least_letter_px))
        size = height * np.array([len(glyphs) * rng.uniform(0.55, 1), 1]) if kind == "line" else size
        size = size[::-1] if turns % 2 else size
    centre = face * (0.5 + rng.uniform(-0.5, 0.5, 2) * rng.choice([0.2, 0.9, 0.9], 2))
    return Part(kind, int(rng.integers(INKS)), centre, size, int(rng.integers(2**31)), glyphs, turns)


def sister_of(design: Design, rng: Generator, shape: Shape, least_letter_px: float, words_share: float) -> Design:
    """Another flavour, pack size or edition."""
    palette, parts = design.palette.copy(), list(design.parts)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        way = 0 if rng.random() < words_share else rng.uniform(0.45, 1)
        lines = [index for index, part in enumerate(parts) if part.kind == "line"]
        index = int(rng.choice(lines)) if way < 0.45 and lines else int(rng.integers(len(parts)))
        part = parts[index]
        if way < 0.45:
            is_changed = rng.random(len(part.glyphs)) < rng.choice([0.15, 0.4, 1])
            is_changed[rng.integers(len(is_changed))] = True
            parts[index] = part._replace(glyphs=(part.glyphs + is_changed * rng.integers(1, GLYPHS)) % GLYPHS)
        elif way < 0.62:
            palette[part.ink] = np.roll(palette[part.ink], 1) if rng.random() < 0.3 else any_colour(rng)
        elif way < 0.7:
            parts[index] = part._replace(ink=int(rng.integers(INKS)))
        elif way < 0.82:
            parts[index] = part._replace(seed=part.seed + 1)
        elif way < 0.86:
            parts[index] = part._replace(centre=part.centre + rng.choice([-1, 1], 2) * rng.uniform(8, 30, 2))
        elif way < 0.92 and len(parts) > 1:
            del parts[index]
        else:
            parts.append(any_part(rng, part.kind, shape, least_letter_px, part.quarter_turns))
    return Design(palette, parts)


def drawn(design: Design, shape: Shape) -> Array:
    face = np.empty((*shape, 3), np.float32)
    face[:] = design.palette[0]
    for part in design.parts:
        rng, ink = np.random.default_rng(part.seed), design.palette[part.ink]
        match part.kind:
            case "fade":
                lay(
                    face, ink, (0.4 + 0.4 * cloud(rng, shape, max(shape))[..., 0]).clip(0, 1), np.array(shape[::-1]) / 2
                )
            case "band":
                turn = rotation(rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]))
                fill(
                    face,
                    rectangle(np.array([3 * max(shape), part.size[1] * rng.uniform(0.05, 1)])) @ turn + part.centre,
                    ink,
                )
            case "shape":
                rim = blob(rng, part.size, int(rng.choice([2, 2, 4, 30])), rng.choice([0, 0.4]))
                fill(face, rim + part.centre, ink)
                if rng.random() < 0.4:
                    fill(face, rim * rng.uniform(0.6, 0.9) + part.centre, design.palette[rng.integers(INKS)])
            case "photo":
                lay(face, *_photo(rng, ink, part.size), part.centre)
            case _:
                cover = cv2.resize(np.rot90(lettering(part, rng), part.quarter_turns), _px(part.size), interpolation=3)
                lay(face, ink, cover, part.centre)
    return face.clip(0, 255)


def lay(face: Array, colours: Array, cover: Array, centre: Array) -> None:
    """`cover` says how much of each pixel is painted, with one colour or with a picture of its own size."""
    left, top = np.rint(centre - np.array(cover.shape[::-1]) / 2).astype(int)
    within = np.s_[max(0, -top) : max(0, len(face) - top), max(0, -left) : max(0, face.shape[1] - left)]
    cover = cover[within]
    under = face[max(0, top) :, max(0, left) :][: len(cover), : cover.shape[1]]
    if under.size:
        under += cv2.merge([cover] * 3) * ((colours[within] if colours.ndim == 3 else colours) - under)


def lettering(part: Part, rng: Generator) -> Array:
    alphabet = _alphabet(int(rng.integers(ALPHABETS)))
    if part.kind == "line":
        return np.hstack(list(alphabet[part.glyphs]))
    glyphs = (part.glyphs[0] + rng.integers(GLYPHS, size=(rng.integers(2, 8), rng.integers(8, 20)))) % GLYPHS
    rows = alphabet[glyphs][..., ::2, ::2] * (rng.random(glyphs.shape) < 0.85)[..., None, None]
    return np.asarray(np.concatenate(np.concatenate(rows, axis=1), axis=1), np.float32)


@cache
def _alphabet(number: int) -> Array:
    """Latin letters in one of OpenCV's fonts, or signs of a few strokes that stand in for other scripts."""
    rng = np.random.default_rng(number)
    weight, font, strokes = int(rng.integers(2, 8)), int(rng.choice([0, 2, 3, 4, 7, 16])), int(rng.integers(3, 10))
    glyphs = []
    for letter in string.ascii_letters + string.digits:
        glyph: Array = np.zeros((2 * GLYPH_PX, 2 * GLYPH_PX), np.uint8)
        if number % 3:
            (width, _), _ = cv2.getTextSize(letter, font, 2.1, weight)
            cv2.putText(glyph, letter, (GLYPH_PX - width // 2, 52), font, 2.1, (255,), weight)
            glyph = cv2.dilate(glyph[:, 8:-8], np.ones((1 + weight // 2,) * 2, np.uint8))
        else:
            for _ in range(strokes):
                start, end = rng.integers(6, 58, (2, 2))
                axis = rng.integers(3)
                end[axis : axis + 1] = start[axis : axis + 1]  # two in three are level or upright
                cv2.line(glyph, start.tolist(), end.tolist(), (255,), 1 + weight * 4 // strokes)
        glyphs.append(cv2.resize(glyph, (GLYPH_PX, GLYPH_PX), interpolation=cv2.INTER_AREA))
    return np.array(glyphs, np.float32) / 255


def _photo(rng: Generator, ink: Array, size: Array) -> tuple[Array, Array]:
    """A heap of shaded things, like fruit or a dish."""
    shape, colours = (40, 40), [ink, ink * 0.6, any_colour(rng), any_colour(rng)]
    picture: Array = np.zeros((*shape, 3), np.float32)
    cover = np.zeros(shape, np.float32)
    count = int(log_uniform(rng, 1, 25))
    for _ in range(count):
        radii = np.maximum(1, 17 / count**0.35 * rng.uniform(0.5, 1, 2)).astype(int)
        centre, angle = (20 + rng.uniform(-1, 1, 2) * (19 - radii.max())).astype(int), rng.uniform(0, 180)
        colour = colours[rng.integers(4)] * rng.uniform(0.7, 1.2)
        cv2.ellipse(cover, centre.tolist(), radii.tolist(), angle, 0, 360, (1,), -1)
        for shrink, shade in ((1, 0.75), (0.7, 1)):
            axes = (radii * shrink).astype(int).tolist()
            cv2.ellipse(picture, centre.tolist(), axes, angle, 0, 360, (shade * colour).tolist(), -1)
    picture = cv2.resize(cv2.dilate(picture, np.ones((2, 2), np.uint8)), _px(size))
    picture *= 1 + np.float32(rng.uniform(0, 0.25)) * cloud(rng, picture.shape[:2], log_uniform(rng, 2, 20))
    return picture, cv2.resize(cover, _px(size))


def _px(size: Array) -> list[int]:
    return [max(2, min(600, round(side))) for side in size]
