"""Trains the models that a study compares, and tests each on the same photos."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sorter.config.recipe import Recipe
from sorter.errors import BadInputError
from sorter.evaluation.measure import Rate, rate, turned
from sorter.files import photos_by_product, read_picture
from sorter.identify.model import Model
from sorter.identify.recognise import Recogniser
from sorter.training.dataset import Dataset, prepare
from sorter.training.loop import CollapseError, Step
from sorter.training.photos import load_photos
from sorter.training.train import Options, train

TESTED_ONE_IN = 5  # of the photos, where they come with no test folder
COMPARED_PX = 64  # the size at which copies of one photo are found

Answer = tuple[str, str | None]  # what a photo shows, and what it was called


@dataclass(frozen=True)
class Entrant:
    """One model of a study. If its training collapsed, it has steps but no model and no answers."""

    name: str
    recipe: Recipe
    steps: list[Step]
    teaching_cpu_s: float
    model: Model | None
    answers: dict[int, list[Answer]]  # by the angle at which the photos were shown
    look_ms: float | None

    def right(self, angle_deg: int = 0) -> Rate:
        return rate(truth == named for truth, named in self.answers.get(angle_deg, []))

    def confusions(self, angle_deg: int = 0) -> Counter[Answer]:
        return Counter(self.answers.get(angle_deg, []))


class Bench:
    def __init__(self, folder: Path, most_tested: int | None) -> None:
        """`folder` holds teach and test, or else the products' own folders."""
        parts = [
            folder / name for name in ("teach", "train") if (folder / name).is_dir() and (folder / "test").is_dir()
        ]
        is_split, self._teach = bool(parts), parts[0] if parts else folder
        taught = photos_by_product(self._teach)
        self.is_split = is_split
        tested = _test_folder(folder / "test", taught) if is_split else _kept_for_testing(taught)
        self.products = list(taught)
        self._kept_out = {path for _, path in tested}
        count = min(len(tested), most_tested or len(tested))
        self.tested = [tested[index] for index in np.linspace(0, len(tested) - 1, count).astype(int)]

    def dataset(self, recipe: Recipe) -> Dataset:
        """The photos are split here, before any is turned or copied."""
        whole = prepare(self._teach, None, recipe)
        classes = [
            replace(product_class, photos=[photo for photo in product_class.photos if photo.path not in self._kept_out])
            for product_class in whole.classes
        ]
        return replace(whole, classes=classes)

    def enter(
        self, name: str, options: Options, angles_deg: Iterable[int], on_step: Callable[[int, int], None]
    ) -> Entrant:
        start_s = time.process_time()
        try:
            training = train(self.dataset(options.recipe), options, on_step)
        except CollapseError as collapse:  # a result, to a study
            return Entrant(name, options.recipe, collapse.steps, time.process_time() - start_s, None, {}, None)
        teaching_cpu_s = time.process_time() - start_s
        recogniser, looks_s = Recogniser(training.taught.model), []
        answers: dict[int, list[Answer]] = {angle_deg: [] for angle_deg in angles_deg}
        for truth, path in self.tested:
            photo_bgr = read_picture(path)
            for angle_deg, own in answers.items():
                crop_bgr = turned(photo_bgr, angle_deg)
                start_s = time.thread_time()
                own.append((truth, recogniser.look(crop_bgr).product))
                looks_s.append(time.thread_time() - start_s)
        look_ms = 1000 * float(np.median(looks_s))
        return Entrant(name, options.recipe, training.steps, teaching_cpu_s, training.taught.model, answers, look_ms)


def _test_folder(folder: Path, taught: dict[str, list[Path]]) -> list[tuple[str, Path]]:
    tested = photos_by_product(folder)
    if untaught := tested.keys() - taught.keys():
        raise BadInputError(f"{folder / min(untaught)} has no folder in teach. Add one, or remove it.")
    # Names a photo that cannot be read, or that is on both sides, before any training.
    load_photos([_all_of(taught.values()), _all_of(tested.values())], COMPARED_PX)
    return [(name, path) for name, paths in tested.items() for path in paths]


def _kept_for_testing(taught: dict[str, list[Path]]) -> list[tuple[str, Path]]:
    distinct = dict(zip(taught, load_photos(list(taught.values()), COMPARED_PX), strict=True))
    if few := [name for name, photos in distinct.items() if len(photos) < 2]:
        raise BadInputError(f"{few[0]} has one photo, and a study needs some to test on too. Add more.")
    return [(name, photo.path) for name, photos in distinct.items() for photo in photos[::TESTED_ONE_IN]]


def _all_of(groups: Iterable[Sequence[Path]]) -> list[Path]:
    return [path for paths in groups for path in paths]
