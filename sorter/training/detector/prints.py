"""Draws the faces of packaging: plain, cardboard, and print that is busy enough to pass for several items."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.training.paint import Shape, any_colour, any_place, blob, cloud, fill, grid, rectangle, rotation

ALPHABETS = list(string.ascii_letters + string.digits), [chr(code) for code in range(0x4E00, 0x9FA0, 37)]


def cardboard(rng: Generator, shape: Shape) -> Array:
    rows, columns = shape
    colour = np.array([0.5, 0.75, 1]) ** rng.uniform(0.5, 1.4) * rng.uniform(110, 230)
    face = np.asarray(colour * (1 + 0.03 * cloud(rng, shape, 12)), np.float32)
    middle = np.array([columns, rows]) / 2
    if rng.random() < 0.6:  # the gap between the flaps
        fill(face, rectangle(np.array([columns, rng.uniform(0, 2)])) + middle, colour * rng.uniform(0.3, 0.8))
    if rng.random() < 0.7:
        tape = colour * rng.uniform(0.65, 1.3) if rng.random() < 0.7 else any_colour(rng)
        size = np.array([columns * rng.choice([1, rng.uniform(0.5, 1)]), rows * rng.uniform(0.1, 0.3)])
        fill(face, rectangle(size) + middle, tape)
    for _ in range(rng.integers(0, 3)):
        _label(rng, face)
    for _ in range(rng.integers(0, 3)):
        _words(rng, face, any_colour(rng) * 0.5)
    return face


def any_print(rng: Generator, shape: Shape, ground: Array) -> Array:
    size = np.array(shape[::-1])
    palette = [ground, *(any_colour(rng) for _ in range(rng.integers(1, 6)))]
    face = np.empty((*shape, 3), np.float32)
    face[:] = ground

    def ink() -> Array:
        return palette[rng.integers(len(palette))]

    if rng.random() < 0.3:
        face += (0.5 + 0.4 * cloud(rng, shape, max(shape))).clip(0, 1) * (ink() - face)
    for _ in range(rng.choice(4, p=[0.4, 0.35, 0.15, 0.1])):  # bands from edge to edge
        band = rectangle(np.array([3, rng.uniform(0.03, 0.6)])) @ rotation(
            rng.choice([0, 1.571, 1.571, rng.uniform(0, 7)])
        )
        fill(face, band * size + any_place(rng, shape), ink())
    if rng.random() < 0.3:  # a coloured foot or end, which may be wavy
        x, y = grid(shape, 1.571 * rng.integers(4))
        edge = np.quantile(y[::3, ::3], rng.uniform(0.1, 0.45)) + rng.choice([0, 0.08]) * np.ptp(y) * np.sin(
            x * 9 / np.ptp(x)
        )
        face[y < edge] = ink()
    for _ in range(rng.integers(0, 7)):
        part = (
            size * rng.uniform(0.05, 0.7, 2) if rng.random() < 0.6 else np.full(2, size.min() * rng.uniform(0.2, 0.95))
        )
        outline = (
            rectangle(part) if rng.random() < 0.4 else blob(rng, part, int(rng.choice([2, 2, 4])), rng.choice([0, 0.3]))
        )
        outline = outline + (any_place(rng, shape) + size / 2 * (centred := rng.integers(3))) / (1 + centred)
        if rng.random() < 0.3:  # a photo
            detail = rng.uniform(2, 14)
            photo = ink() * (1 + 0.35 * cloud(rng, shape, detail)) + 25 * cloud(rng, shape, 2 * detail, channels=3)
            cv2.copyTo(photo.astype(np.float32), fill(np.zeros(shape, np.uint8), outline, 1), face)
        else:
            fill(face, outline, ink())
            if rng.random() < 0.4:  # a plate, a lid or a badge
                fill(face, outline + rng.uniform(0.08, 0.4) * (outline.mean(axis=0) - outline), ink())
    for _ in range(rng.integers(0, 6)):
        _words(rng, face, ink())
    if rng.random() < 0.15:
        _label(rng, face)
    if rng.random() < 0.15:
        inset = int(rng.integers(0, 1 + min(shape) // 8))
        far = (shape[1] - 1 - inset, shape[0] - 1 - inset)
        cv2.rectangle(face, (inset, inset), far, ink().tolist(), int(rng.integers(1, 2 + min(shape) // 8)))
    return face.clip(0, 255)


def _words(rng: Generator, face: Array, colour: Array) -> None:
    is_upright = rng.random() < 0.6
    rows, columns = face.shape[:2] if is_upright else face.shape[1::-1]
    ink = np.zeros((rows, columns), np.uint8)
    height = max(4, round(min(rows, columns) * rng.uniform(0.08, 0.6)))
    letters = ALPHABETS[rng.random() < 0.35]
    x, y = int(rng.uniform(0, 0.5) * columns), int(rng.uniform(0.15, 1) * rows)
    for line in range(rng.integers(1, 5) if height < 10 else 1):
        text, weight = (
            "".join(letters[index] for index in rng.integers(len(letters), size=rng.integers(2, 12))),
            int(rng.choice([400, 700, 900])),
        )
        cv2.putText(
            ink, text, (x, y + line * height), (255,), cv2.FontFace("sans" if text.isascii() else "uni"), height, weight
        )
    face += (ink if is_upright else ink.T)[..., None] / np.float32(255) * (colour.astype(np.float32) - face)


def _label(rng: Generator, face: Array) -> None:
    rows, columns = (max(2, int(side * rng.uniform(0.15, 0.55))) for side in face.shape[:2])
    top, left = rng.integers(0, face.shape[0] - rows + 1), rng.integers(0, face.shape[1] - columns + 1)
    label = face[top : top + rows, left : left + columns]
    label[:] = rng.uniform(200, 255)
    label[rows // 5 : rows // 2, 1:-1] *= rng.choice([0.15, 1], (columns - 2, 1))
