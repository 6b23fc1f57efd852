"""Draws a pillow bag, with crimped ends, an uneven outline and creases. No two are the same."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.produce import LAMP

CRIMP = 0.13  # of its half length
WORDS = ("CRISPS", "RICE", "Pasta", "OATS", "Peas", "SALT", "Nuts")


def bag_outline(seed: int) -> Array:
    """Points round it, with -1 to 1 as its length and its width. The filling draws its sides in."""
    rng = np.random.default_rng([seed, 1])
    along, across = np.linspace(-1, 1, 40), np.linspace(-1, 1, 12)[1:-1]
    edges = []
    for side in (-1, 1):
        waist = rng.uniform(0.04, 0.18) * np.clip((1 - abs(along)) / 0.3, 0, 1) ** 0.7
        dents = np.interp(along, np.linspace(-1, 1, 9), rng.uniform(0, 0.08, 9))
        edges.append(np.column_stack([-side * along, side * (1 - waist - dents)]))
        teeth = np.interp(across, [-1, 0, 1], rng.uniform(0, 0.04, 3)) + 0.012 * (np.arange(len(across)) % 2)
        edges.append(np.column_stack([-side * (1 - teeth), -side * across]))
    return np.vstack(edges)


def draw_bag(length_px: int, width_px: int, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(np.linspace(-1, 1, length_px, dtype=np.float32), np.linspace(-1, 1, width_px, dtype=np.float32))
    body = np.clip(1 - (x / (1 - CRIMP)) ** 4, 0, 1) * (1 - y**2)
    ribs = (abs(x) > 1 - CRIMP) * np.sin(x * 130) * 0.004
    height = 0.35 * body**0.7 + _creases(length_px, width_px, rng) + ribs
    slope_y, slope_x = np.gradient(height, 2 / width_px, 2 / width_px)
    facing = (LAMP[2] - slope_x * LAMP[0] - slope_y * LAMP[1]) / np.sqrt(1 + slope_x**2 + slope_y**2)
    facing = facing.clip(0, 1)[..., None]
    lit = _print(length_px, width_px, rng) * (0.4 + 0.65 * facing) + rng.uniform(20, 130) * facing**50
    return np.asarray(lit.clip(0, 255).astype(np.uint8))


def _creases(length_px: int, width_px: int, rng: Generator) -> Array:
    """Folds that run in from the crimped ends."""
    folds = np.zeros((width_px, length_px), np.float32)
    for _ in range(rng.integers(8, 18)):
        start = np.array([rng.choice([0.06, 0.94]), rng.random()])
        end = start + (rng.uniform(0.2, 0.8, 2) - start) * rng.uniform(0.3, 1)
        ends_px = np.rint(np.array([start, end]) * (length_px, width_px)).astype(int).tolist()
        cv2.line(folds, ends_px[0], ends_px[1], rng.uniform(-0.04, 0.04), max(1, width_px // 50))
    return cv2.GaussianBlur(folds, (0, 0), max(0.7, width_px / 80))


def _print(length_px: int, width_px: int, rng: Generator) -> Array:
    film, panel, band = (rng.integers(15, 245, 3).tolist() for _ in range(3))
    face_bgr = np.full((width_px, length_px, 3), (232, 234, 235) if rng.random() < 0.25 else film, np.uint8)
    band_px = round(rng.uniform(0.1, 0.75) * length_px)
    face_bgr[:, band_px : band_px + length_px // 8] = band
    middle_px, radii_px = (length_px // 2, width_px // 2), (length_px * 3 // 10, width_px // 4)
    cv2.ellipse(face_bgr, middle_px, radii_px, 0, 0, 360, panel, cv2.FILLED, cv2.LINE_AA)
    word, start_px = WORDS[rng.integers(len(WORDS))], (length_px * 3 // 10, width_px * 4 // 7)
    ink_bgr = (25, 25, 25) if sum(panel) > 380 else (240, 240, 240)
    cv2.putText(face_bgr, word, start_px, cv2.FONT_HERSHEY_DUPLEX, length_px / 260, ink_bgr, 1 + length_px // 150)
    return face_bgr
