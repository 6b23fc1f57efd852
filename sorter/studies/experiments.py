"""What each study compares, and the tables and plots that it makes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sorter.config.recipe import Recipe, load_recipe
from sorter.identify.recognise import GOOD
from sorter.studies.bench import Entrant
from sorter.studies.plots import Plot, bars, lines, matrix
from sorter.studies.tables import Row
from sorter.training.dataset import DAMAGED
from sorter.training.network import parameter_count

ANGLES_DEG = range(0, 360, 5)
WORST_ANGLE_DEG = 45  # as far as can be from model B's four directions
SETTLED_LOSS, SMOOTHED_STEPS = 0.3, 25

Changes = Mapping[str, object]
Files = dict[str, Plot | list[Row]]  # by file name


class Variant(NamedTuple):
    recipe: str
    changes: Changes
    quick: Changes  # further changes, for a short run


@dataclass(frozen=True)
class Study:
    variants: Mapping[str, Variant]
    columns: Callable[[Entrant], Row]  # of the table, besides those that every study has
    files: Callable[[Sequence[Entrant]], Files]  # besides the table and the curves
    angles_deg: Sequence[int] = (0,)
    products: frozenset[str] | None = None  # if it needs folders of these names

    def recipes(self, quick: bool = False) -> dict[str, Recipe]:
        return {
            name: load_recipe(variant.recipe).changed(**{**variant.changes, **(variant.quick if quick else {})})
            for name, variant in self.variants.items()
        }

    def table(self, entrants: Sequence[Entrant], products: int) -> list[Row]:
        return [
            {
                "model": entrant.name,
                "parameters": parameter_count(entrant.recipe, products),
                "steps": len(entrant.steps),
                "teaching_cpu_s": round(entrant.teaching_cpu_s),
                "look_ms": entrant.look_ms and round(entrant.look_ms, 2),
                "right": entrant.right().count if entrant.model else "collapsed",
                "of": entrant.right().of,
                "right_%": _percent(entrant),
                **self.columns(entrant),
            }
            for entrant in entrants
        ]


def curves(entrants: Sequence[Entrant]) -> Files:
    """How each training went, on its own batches."""
    losses = {entrant.name: _smoothed([step.loss for step in entrant.steps]) for entrant in entrants}
    accuracies = {entrant.name: _smoothed([100 * step.accuracy for step in entrant.steps]) for entrant in entrants}
    rows: list[Row] = [
        {"model": entrant.name, "step": number, "loss": round(step.loss, 4), "accuracy": round(step.accuracy, 4)}
        for entrant in entrants
        for number, step in enumerate(entrant.steps, 1)
    ]
    return {"curves.png": lines("Step", {"Loss": losses, "Right in training, %": accuracies}), "curves.csv": rows}


def _smoothed(values: Sequence[float]) -> dict[int, float]:
    """For each step, the mean of the last few. A long run takes more."""
    window = max(SMOOTHED_STEPS, len(values) // 200)
    return {step: float(np.mean(values[max(0, step - window) : step])) for step in range(1, len(values) + 1)}


def _percent(entrant: Entrant, angle_deg: int = 0) -> float | None:
    right = entrant.right(angle_deg)
    return round(100 * right.count / right.of, 1) if right.of else None


def _rotation_columns(entrant: Entrant) -> Row:
    worst = min((_percent(entrant, angle) or 0 for angle in entrant.answers), default=None)
    return {f"at_{WORST_ANGLE_DEG}_deg_%": _percent(entrant, WORST_ANGLE_DEG), "at_worst_angle_%": worst}


def _rotation_files(entrants: Sequence[Entrant]) -> Files:
    by_angle = {
        each.name: {angle: _percent(each, angle) or 0 for angle in ANGLES_DEG} for each in entrants if each.model
    }
    return {
        "angles.png": lines("Angle, degrees", {"Right, %": by_angle}, ticks=range(0, 361, 45)),
        "angles.csv": [
            {"angle_deg": angle, **{name: own[angle] for name, own in by_angle.items()}} for angle in ANGLES_DEG
        ],
        **_confusion_files(entrants[1], WORST_ANGLE_DEG),
    }


def _batch_columns(entrant: Entrant) -> Row:
    losses = _smoothed([step.loss for step in entrant.steps])
    return {"settled_at_step": next((step for step, loss in losses.items() if loss < SETTLED_LOSS), None)}


def _damage_columns(entrant: Entrant) -> Row:
    counts = entrant.confusions()
    mistakes: Row = {"damaged_passed": counts[DAMAGED, GOOD], "good_turned_away": counts[GOOD, DAMAGED]}
    return mistakes if entrant.model else dict.fromkeys(mistakes)


def _accuracy_file(entrants: Sequence[Entrant]) -> Files:
    return {"accuracy.png": bars({entrant.name: entrant.right() for entrant in entrants})}


def _produce_files(entrants: Sequence[Entrant]) -> Files:
    return _accuracy_file(entrants) | _confusion_files(entrants[0]) | _confusion_files(entrants[-1])


def _confusion_files(entrant: Entrant, angle_deg: int = 0) -> Files:
    if not entrant.model:
        return {}
    counts, stem = entrant.confusions(angle_deg), f"confusions-{entrant.name}"
    return {
        f"{stem}.png": matrix(f"{entrant.name} at {angle_deg}°" if angle_deg else entrant.name, counts),
        f"{stem}.csv": [{"product": truth, "named": named, "count": count} for (truth, named), count in counts.items()],
    }


QUICK_CARTONS = {"steps": 250, "batch": 16}
QUICK_LENET = {"epochs": 30}
STUDIES = {
    "rotation": Study(
        {name: Variant(name, {}, QUICK_CARTONS) for name in ("paper-a", "paper-b")},
        _rotation_columns,
        _rotation_files,
        angles_deg=ANGLES_DEG,
    ),
    "batch-size": Study(
        {f"batch-{batch}": Variant("paper-a", {"batch": batch}, {"steps": 60}) for batch in (8, 16, 128)},
        _batch_columns,
        _accuracy_file,
    ),
    "damage": Study(
        {name: Variant(name, {}, {"steps": 100, "input_px": 32}) for name in ("vgg11", "vgg13", "dual-vgg")},
        _damage_columns,
        _accuracy_file,
        products=frozenset({GOOD, DAMAGED}),
    ),
    "produce": Study(
        {
            "produce-lenet": Variant("produce-lenet", {}, QUICK_LENET),
            "lenet-sigmoid": Variant("produce-lenet", {"activation": "sigmoid"}, QUICK_LENET),
            "lenet-no-dropout": Variant("produce-lenet", {"dropout": 0}, QUICK_LENET),
            "produce": Variant("produce", {}, {"steps": 300}),
        },
        lambda entrant: {},
        _produce_files,
    ),
}
