"""Photographs the drawn cartons, as an operator would for teaching."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from sorter.files import read_picture, write_picture
from sorter.records import Array
from sorter.sim.catalogue import drawn_catalogue


def write_photos(folder: Path, count: int, seed: int) -> int:
    """Fills teach/, test/ and untaught/ with `count` photos of each product. Returns how many in all."""
    rng = np.random.default_rng(seed)
    catalogue = drawn_catalogue()
    groups = {"teach": catalogue.taught, "test": catalogue.taught, "untaught": catalogue.untaught}
    for group, products in groups.items():
        for product in products:
            artwork = read_picture(product.faces[0])
            for number in range(1, count + 1):
                write_picture(folder / group / product.name / f"{number:03}.jpg", photograph(artwork, rng))
    return count * sum(map(len, groups.values()))


def photograph(artwork_bgr: Array, rng: Generator) -> Array:
    """A tight crop of the face: corners a little off, and uneven, slightly tinted light."""
    height, width = artwork_bgr.shape[:2]
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    cropped = (corners + rng.normal(0, 0.005, (4, 2)) * (width, height)).astype(np.float32)
    warp = cv2.getPerspectiveTransform(cropped, corners)
    face = cv2.warpPerspective(artwork_bgr, warp, (width, height), borderMode=cv2.BORDER_REPLICATE)
    face = cv2.resize(face, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)
    light = rng.uniform(0.8, 1.0) * rng.uniform(0.9, 1.05, (2, 2, 1)) * rng.uniform(0.97, 1.03, 3)
    lit = face * cv2.resize(light, face.shape[1::-1]) + 2 * rng.standard_normal(face.shape, np.float32)
    return np.asarray(np.clip(lit, 0, 255).astype(np.uint8))
