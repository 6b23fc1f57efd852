"""Draws training batches: real faces under their product, and forgeries under "not one of mine"."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from sorter.config.recipe import Recipe
from sorter.records import Array
from sorter.training.augment import as_seen
from sorter.training.forge import forge
from sorter.training.photos import Face


class Lessons:
    def __init__(self, faces: Sequence[Face], recipe: Recipe, rng: Generator) -> None:
        self._recipe = recipe
        self._rng = rng
        self._by_product: list[list[Face]] = [[] for _ in range(1 + max(face.label for face in faces))]
        for face in faces:
            self._by_product[face.label].append(face)

    def batch(self) -> tuple[list[Array], list[int]]:
        """Upright squares and their labels. Each product is as likely, however many photos it has."""
        rng, products = self._rng, len(self._by_product)
        squares, labels = [], []
        for _ in range(self._recipe.batch):
            face = self._any_face_of(int(rng.integers(products)))
            square, label = face.square_bgr, face.label
            if rng.random() < self._recipe.forged_share:
                square, label = forge(square, self._donor_for(face), rng), products
            squares.append(as_seen(square, face.aspect, rng.random() < self._recipe.any_angle_share, rng))
            labels.append(label)
        return squares, labels

    def _any_face_of(self, label: int) -> Face:
        faces = self._by_product[label]
        return faces[self._rng.integers(len(faces))]

    def _donor_for(self, face: Face) -> Array:
        products = len(self._by_product)
        if products == 1:
            return np.ascontiguousarray(np.rot90(face.square_bgr)[..., ::-1])
        return self._any_face_of(int(face.label + self._rng.integers(1, products)) % products).square_bgr
