"""Draws training batches: real photos under their product, and synthetic negatives under "not one of mine"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sorter.config.recipe import Recipe
from sorter.records import Array
from sorter.training.augment import as_seen, randomly_cropped, turned_in_steps, with_noise
from sorter.training.photos import Photo
from sorter.training.synthetic_negatives import synthetic_negative

REFUSED_SHARE = 0.3  # of the "not one of mine" examples, where the operator gave photos to refuse


@dataclass(frozen=True)
class Topic:
    """The photos to learn one output from, and its weight in the draw."""

    photos: Sequence[Photo]
    is_printed: bool
    weight: float


class BatchSampler:
    def __init__(self, topics: Sequence[Topic], refused: Sequence[Photo], recipe: Recipe, rng: Generator) -> None:
        self._topics, self._refused, self.recipe, self._rng = topics, refused, recipe, rng
        weights = np.array([topic.weight for topic in topics])
        self._chances = weights / weights.sum()
        # Every topic is drawn as if it had been filled up to the size of the largest.
        self._largest = max(len(topic.photos) for topic in topics)
        self.steps_per_epoch = math.ceil(self._largest * len(topics) / recipe.batch)

    def batch(self) -> tuple[list[Array], list[int]]:
        """Upright squares and their labels."""
        labels = self._rng.choice(len(self._topics), self.recipe.batch, p=self._chances)
        examples = [self._example(int(label)) for label in labels]
        return [square for square, _ in examples], [label for _, label in examples]

    def _example(self, label: int) -> tuple[Array, int]:
        rng, topic = self._rng, self._topics[label]
        photo = self._any_of(topic.photos)
        square = photo.square_bgr
        if self.recipe.mirrors and not topic.is_printed and rng.random() < 0.5:  # with no print, it is as good
            square = np.ascontiguousarray(square[:, ::-1])
        if rng.random() < self.recipe.forged_share:
            if self._refused and rng.random() < REFUSED_SHARE:
                photo = self._any_of(self._refused)
                square = photo.square_bgr
            else:
                square = synthetic_negative(square, self._donor_for(label, square), topic.is_printed, rng)
            label = len(self._topics)
        return self._view(square, photo.aspect, topic), label

    def _view(self, square: Array, aspect: float, topic: Topic) -> Array:
        rng, recipe = self._rng, self.recipe
        match recipe.views:
            case "belt":
                any_angle = rng.random() < (recipe.any_angle_share if topic.is_printed else 0.5)
                return as_seen(square, aspect, any_angle, rng)
            case "turns":
                return turned_in_steps(square, aspect, recipe.turn_step_deg, rng)
            case "crops":
                return randomly_cropped(square, aspect, recipe.least_crop, rng)
            case "noise":  # the copies that fill a small topic up are noisy
                return with_noise(square, rng) if rng.integers(self._largest) >= len(topic.photos) else square

    def _any_of(self, photos: Sequence[Photo]) -> Photo:
        return photos[int(self._rng.integers(len(photos)))]

    def _donor_for(self, label: int, square: Array) -> Array:
        count = len(self._topics)
        if count == 1:
            return np.ascontiguousarray(np.rot90(square)[..., ::-1])
        return self._any_of(self._topics[int(label + self._rng.integers(1, count)) % count].photos).square_bgr
