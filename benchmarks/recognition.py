"""Teaches and measures models on real photos, with default settings.

python benchmarks/recognition.py DATA WORK [TRIAL...]

DATA holds cartons/ and cookies/, as docs/performance.md describes. Models and reports are left in WORK.
"""

import random
import shutil
import sys
from pathlib import Path

from common import figures, sorter

SEEDS = (31, 32, 33)


def copy_of(teach, folder, leave_out=(), each=None, seed=0):
    shutil.rmtree(folder, ignore_errors=True)
    for product in sorted(teach.iterdir()):
        if product.name not in leave_out:
            (folder / product.name).mkdir(parents=True)
            photos = sorted(product.iterdir())
            for photo in random.Random(seed).sample(photos, each) if each else photos:
                shutil.copyfile(photo, folder / product.name / photo.name)
    return folder


def trial(name, teach, data, work, *options):
    model = work / f"{name}.model"
    run = sorter("train", teach, "-o", model, *options)
    untaught = data / "untaught" if (data / "untaught").is_dir() else None
    print(f"{name}: {run.wall_s:.0f} s, {run.peak_mb:.0f} MB, {figures(model, data / 'test', untaught)}", flush=True)
    return model


def full(cartons, work):
    for seed in SEEDS:
        trial(f"full-{seed}", cartons / "teach", cartons, work, "--seed", seed)


def five(cartons, work):
    for seed in SEEDS:
        teach = copy_of(cartons / "teach", work / "photos", each=5, seed=seed)
        trial(f"five-{seed}", teach, cartons, work, "--seed", seed)


def others(cartons, work):
    """Each third of the products is left out in turn. Their test photos then count as unknown items too."""
    names = sorted(path.name for path in (cartons / "teach").iterdir())
    for third, seed in enumerate(SEEDS):
        teach = copy_of(cartons / "teach", work / "photos", leave_out=names[third::3])
        trial(f"others-{seed}", teach, cartons, work, "--seed", seed)


def change(cartons, work):
    """Removes a product that has a sister, then adds another to a model that never knew it. Needs `full`."""
    teach = copy_of(cartons / "teach", work / "photos", leave_out=["arla-standard-milk"])
    trial("removed", teach, cartons, work, "--from", work / f"full-{SEEDS[0]}.model", "--seed", SEEDS[0])
    teach = copy_of(cartons / "teach", work / "photos", leave_out=["god-morgon-apple-juice"])
    twelve = trial("twelve", teach, cartons, work)
    trial("added", cartons / "teach", cartons, work, "--from", twelve)


def slim(cartons, work):
    trial("slim", cartons / "teach", cartons, work, "--recipe", "slim")


def cookies(cartons, work):
    data = cartons.parent / "cookies"
    for seed in SEEDS:
        trial(f"cookies-{seed}", data / "teach", data, work, "--seed", seed)


if __name__ == "__main__":
    data, work, *wanted = sys.argv[1:]
    for function in (full, five, others, change, slim, cookies):
        if function.__name__ in wanted or not wanted:
            function(Path(data) / "cartons", Path(work))
