"""Runs a model over test photos and counts what became of them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from sorter.config.product import size_of
from sorter.errors import BadInputError
from sorter.files import photos_by_product, pictures_in, read_picture
from sorter.identify.evidence import draw_evidence
from sorter.identify.preprocess import GROUND_BGR, fingerprint, framed
from sorter.identify.recognise import CropResult, Recogniser
from sorter.identify.sizes import Scale, true_scale
from sorter.parallel import in_order
from sorter.records import Array, Reason

ANGLES_DEG = (0, 15, 30, 45, 60, 75, 90)
MOST_TURNED = 100  # photos that are tried at every angle
WORST_KEPT = 12
Z_95 = 1.96


@dataclass(frozen=True)
class Rate:
    count: int
    of: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest at a count of zero."""
        if not self.of:
            return 0.0, 1.0
        middle = self.count + Z_95**2 / 2
        reach = Z_95 * math.sqrt(self.count * (self.of - self.count) / self.of + Z_95**2 / 4)
        return max(0, (middle - reach) / (self.of + Z_95**2)), min(1, (middle + reach) / (self.of + Z_95**2))

    def __str__(self) -> str:
        if not self.of:
            return "not measured"
        low, high = self.interval
        return f"{self.count} of {self.of}, {self.count / self.of:.1%} ({low:.1%} to {high:.1%})"

    def as_json(self) -> dict[str, object]:
        return {"count": self.count, "of": self.of, "interval": [round(end, 5) for end in self.interval]}


def rate(hits: Iterable[bool]) -> Rate:
    counts = Counter(hits)
    return Rate(counts[True], counts.total())


@dataclass(frozen=True, slots=True)
class Trial:
    path: Path
    truth: str | None  # None for an untaught product
    named: str | None
    reason: Reason | None
    margin: float
    only_score_decides: bool  # so another threshold would change the answer
    scale: Scale | None

    @property
    def badness(self) -> tuple[int, float]:
        """A wrong name first, then a needless reject, then whatever came nearest to either."""
        kind = 0 if self.named == self.truth else 2 if self.named else 1
        return kind, self.margin if self.truth is None else -self.margin


@dataclass(frozen=True)
class Evaluation:
    taught: list[Trial]
    untaught: list[Trial]
    by_angle: dict[int, Rate]
    worst: list[tuple[Trial, Array]]
    notes: list[str]

    def headline(self) -> dict[str, Rate]:
        return _rates(self.taught) | {"let_through": rate(trial.named is not None for trial in self.untaught)}

    def by_product(self) -> dict[str, dict[str, Rate]]:
        trials: dict[str, list[Trial]] = {}
        for trial in self.taught:
            trials.setdefault(str(trial.truth), []).append(trial)
        return {product: _rates(own) for product, own in trials.items()}

    def confusions(self) -> Counter[tuple[str | None, str | None]]:
        """Counts by (truth, name)."""
        return Counter((trial.truth, trial.named) for trial in self.taught + self.untaught)

    def trade_off(self) -> list[tuple[float, float, float]]:
        """For shifts of the threshold: (shift, share of false rejects, share of the untaught let through)."""

        def passing(trials: list[Trial], shift: float) -> float:
            return sum(trial.only_score_decides and trial.margin >= shift for trial in trials) / max(1, len(trials))

        shifts = np.linspace(-4, 12, 65).tolist()
        return [(shift, 1 - passing(self.taught, shift), passing(self.untaught, shift)) for shift in shifts]

    def as_json(self) -> dict[str, object]:
        def plain(rates: dict[str, Rate]) -> dict[str, object]:
            return {key: value.as_json() for key, value in rates.items()}

        return plain(self.headline()) | {
            "products": {product: plain(rates) for product, rates in self.by_product().items()},
            "right_by_angle": plain({str(angle): value for angle, value in self.by_angle.items()}),
            "confusions": [
                {"product": truth, "named": named, "count": count}
                for (truth, named), count in self.confusions().items()
                if named not in (None, truth)
            ],
            "notes": self.notes,
        }


def _rates(trials: list[Trial]) -> dict[str, Rate]:
    return {
        "right": rate(trial.named == trial.truth for trial in trials),
        "wrong_name": rate(trial.named not in (None, trial.truth) for trial in trials),
        "turned_away": rate(trial.named is None for trial in trials),
    }


def measure(
    recogniser: Recogniser, folder: Path, untaught: Path | None, on_photo: Callable[[int, int], None]
) -> Evaluation:
    photos, known = photos_by_product(folder), recogniser.card.products
    if not photos.keys() & set(known):
        raise BadInputError(
            f"No folder in {folder} has the name of a taught product. The model knows: {', '.join(known)}."
        )
    unknown_items = pictures_in(untaught) if untaught else []
    if untaught and not unknown_items:
        raise BadInputError(f"{untaught} holds no pictures. Check the path.")
    if both := {path.resolve() for path in unknown_items} & {
        p.resolve() for n in photos.keys() & set(known) for p in photos[n]
    }:
        raise BadInputError(f"{min(both)} is among the taught and the untaught. Give --untaught a folder of its own.")
    notes = [f"{name} was never taught, so its photos count as untaught." for name in photos if name not in known]
    notes += [f"{name} has no test photos, so it was not measured." for name in known if name not in photos]
    sizes_mm = {name: size_mm for output in recogniser.card.outputs for name, size_mm in output.sizes_mm.items()}
    jobs: dict[Path, tuple[str | None, Scale | None]] = dict.fromkeys(unknown_items, (None, None))
    for name, paths in photos.items():
        # A photo has no scale, so the carton is taken to be the size that its product should be.
        size_mm = size_of(folder / name) or sizes_mm.get(name)
        jobs |= dict.fromkeys(paths, (name if name in known else None, size_mm and true_scale(*size_mm[:2])))

    trials, reused, taught_from = [], 0, recogniser.card.taught_from
    preprocessing = recogniser.card.preprocessing

    def try_photo(path: Path) -> tuple[Trial, bool]:
        photo_bgr, (truth, scale) = read_picture(path), jobs[path]
        is_reused = fingerprint(framed(photo_bgr, preprocessing.size_px, preprocessing.framing)) in taught_from
        return _trial(path, truth, scale, recogniser.look_at_photo(photo_bgr, scale)), is_reused

    def try_turned(trial: Trial) -> list[bool]:
        photo_bgr = read_picture(trial.path)
        results = (recogniser.look_at_photo(turned(photo_bgr, angle), trial.scale) for angle in ANGLES_DEG)
        return [result.product == trial.truth for result in results]

    problems = []
    for done in in_order(try_photo, jobs):
        try:
            trial, is_reused = done.result()
        except BadInputError as error:  # all are named at once
            problems.append(str(error))
            continue
        trials.append(trial)
        reused += is_reused
        on_photo(len(trials), len(jobs) + MOST_TURNED)
    if problems:
        raise BadInputError("\n".join(problems))
    if reused:
        notes.append(f"{reused} of these photos were used in teaching, so the figures flatter. Test on new photos.")
    taught = [trial for trial in trials if trial.truth]
    some = [taught[index] for index in np.unique(np.linspace(0, len(taught) - 1, MOST_TURNED).astype(int))]
    right = []
    for hits in in_order(try_turned, some):
        right.append(hits.result())
        on_photo(len(jobs) + len(right), len(jobs) + MOST_TURNED)
    worst = [
        (trial, draw_evidence(recogniser.look_at_photo(read_picture(trial.path), trial.scale).evidence, 260))
        for trial in sorted(trials, key=lambda trial: trial.badness, reverse=True)[:WORST_KEPT]
    ]
    by_angle = {angle: rate(row[index] for row in right) for index, angle in enumerate(ANGLES_DEG)}
    return Evaluation(taught, [trial for trial in trials if not trial.truth], by_angle, worst, notes)


def _trial(path: Path, truth: str | None, scale: Scale | None, result: CropResult) -> Trial:
    only_score_decides = result.product is not None or (result.margin < 0 and result.differing <= 1)
    return Trial(path, truth, result.product, result.reason, result.margin, only_score_decides, scale)


def turned(photo_bgr: Array, angle_deg: float) -> Array:
    """The photo turned on a grey ground, in a picture that just holds it."""
    shrink = min(1, 400 / max(photo_bgr.shape))
    photo_bgr = cv2.resize(photo_bgr, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    size = np.array(photo_bgr.shape[1::-1])
    turn = cv2.getRotationMatrix2D(list((size - 1) / 2), angle_deg, 1)
    bounds = np.rint(np.abs(turn[:, :2]) @ size).astype(int)
    turn[:, 2] += (bounds - size) / 2
    return cv2.warpAffine(photo_bgr, turn, bounds.tolist(), borderValue=GROUND_BGR)
