"""Photographs the drawn cartons and produce, as an operator would for teaching."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from sorter.errors import BadInputError
from sorter.files import pictures_in, read_picture, write_picture
from sorter.records import Array
from sorter.sim.catalogue import Goods, Product, drawn_catalogue
from sorter.sim.damage import Damage
from sorter.sim.produce import as_ball, ball_mask

DAMAGE_AREA = (0.05, 0.2)  # of the face, as in the scenario `damaged`
DAMAGED_VERSIONS = {"teach": 4, "test": 1}  # of each face: damage varies far more than good cartons do
PRODUCE_PX_PER_MM = 2


def write_photos(folder: Path, count: int, seed: int, goods: Goods = "cartons") -> int:
    """Fills teach/, test/ and untaught/ with `count` photos of each product. Returns how many in all."""
    rng = np.random.default_rng(seed)
    catalogue = drawn_catalogue(goods)
    groups = {"teach": catalogue.taught, "test": catalogue.taught, "untaught": catalogue.untaught}
    for group, products in groups.items():
        for product in products:
            artwork = read_picture(product.faces[0])
            for number in range(1, count + 1):
                scene = _on_a_belt(product, artwork, rng) if product.is_round else artwork
                write_picture(folder / group / product.name / f"{number:03}.jpg", photograph(scene, rng))
    return count * sum(map(len, groups.values()))


def write_damage_photos(folder: Path, count: int, seed: int, faces: Path | None) -> int:
    """Fills teach/ and test/. Each photo in `faces`, or `count` of each drawn carton, goes in good/ and damaged/."""
    rng = np.random.default_rng(seed)
    drawn = [product.faces[0] for product in drawn_catalogue().taught] * count
    groups = {group: pictures_in(faces / group) if faces else drawn for group in DAMAGED_VERSIONS}
    if not all(groups.values()):
        raise BadInputError(f"{faces} needs photos in both teach and test. Check the path.")
    for group, paths in groups.items():
        for number, path in enumerate(paths, 1):
            face_bgr = read_picture(path)
            if face_bgr.shape[0] > face_bgr.shape[1]:  # damage is drawn on a face that lies on its side
                face_bgr = cv2.rotate(face_bgr, cv2.ROTATE_90_COUNTERCLOCKWISE)
            versions = {f"good/{number:03}": face_bgr}
            for version in range(DAMAGED_VERSIONS[group]):
                damage = Damage.any(DAMAGE_AREA, rng)
                versions[f"damaged/{number:03}-{version}-{damage.kind}"] = damage.on(face_bgr)
            for name, shown in versions.items():
                write_picture(folder / group / f"{name}.jpg", shown if faces else photograph(shown, rng))
    return sum((1 + DAMAGED_VERSIONS[group]) * len(paths) for group, paths in groups.items())


def _on_a_belt(product: Product, skin_bgr: Array, rng: Generator) -> Array:
    """One item of a round product at any angle, with a little of a dull belt round it."""
    size_px = [round(side_mm * PRODUCE_PX_PER_MM) for side_mm in product.size_mm[:2]]
    ball_bgr = as_ball(cv2.resize(skin_bgr, size_px), int(rng.integers(2**32)))
    belt_bgr = rng.uniform(35, 110) + rng.uniform(-8, 8, 3)
    ball_bgr[ball_mask(ball_bgr) == 0] = belt_bgr
    middle_px = np.array(size_px) / 2
    turn = cv2.getRotationMatrix2D(list(middle_px), rng.uniform(0, 360), 1)
    reach_px = np.linalg.norm(turn[:, :2] * middle_px, axis=1)
    before_px, after_px = reach_px * rng.uniform(0.95, 1.2, (2, 2))
    turn[:, 2] = turn[:, 2] + before_px - middle_px
    return cv2.warpAffine(ball_bgr, turn, (before_px + after_px).astype(int).tolist(), borderValue=list(belt_bgr))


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
