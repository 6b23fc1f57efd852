"""Teaches and measures models on real photos, with default settings.

python benchmarks/recognition.py DATA WORK [TRIAL...]

DATA holds cartons/, cookies/ and produce/, as docs/performance.md describes. Models and reports are left in WORK.
"""

import random
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from common import figures, sorter

from sorter.files import pictures_in, read_picture
from sorter.service.loading import load_recogniser
from sorter.sim.damage import Damage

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
    cost = f"{run.wall_s:.1f} s, {run.cpu_s:.1f} s of CPU, {run.peak_mb:.0f} MB"
    print(f"{name}: {cost}, {figures(model, data / 'test', untaught)}", flush=True)
    return model


def full(cartons, work):
    """Quick teaching has no random numbers, so one run stands for all seeds."""
    trial("full", cartons / "teach", cartons, work)


def damage(cartons, work):
    """The simulator's six kinds, drawn on the test photos. Needs `full`."""
    recogniser, rng = load_recogniser(work / "full.model"), np.random.default_rng(SEEDS[0])
    faces = [np.rot90(read_picture(path)).copy() for path in pictures_in(cartons / "test")]
    for share in (0.1, 0.2, 0.4):
        damages = [Damage.any((share, share), rng) for _ in faces]
        passed = Counter(
            each.kind for each, face in zip(damages, faces, strict=True) if recogniser.look(each.on(face)).product
        )
        print(f"{share:.0%} damaged: {len(faces) - passed.total()} of {len(faces)} rejected; passed: {dict(passed)}")


def five(cartons, work):
    for seed in SEEDS:
        teach = copy_of(cartons / "teach", work / "photos", each=5, seed=seed)
        trial(f"five-{seed}", teach, cartons, work)


def others(cartons, work):
    """Each third of the products is left out in turn. Their test photos then count as unknown items too."""
    names = sorted(path.name for path in (cartons / "teach").iterdir())
    for third, seed in enumerate(SEEDS):
        teach = copy_of(cartons / "teach", work / "photos", leave_out=names[third::3])
        trial(f"others-{seed}", teach, cartons, work)


def change(cartons, work):
    """Removes a product that has a sister, then adds another to a model that never knew it. Needs `full`."""
    teach = copy_of(cartons / "teach", work / "photos", leave_out=["arla-standard-milk"])
    trial("removed", teach, cartons, work, "--from", work / "full.model")
    teach = copy_of(cartons / "teach", work / "photos", leave_out=["god-morgon-apple-juice"])
    twelve = trial("twelve", teach, cartons, work)
    trial("added", cartons / "teach", cartons, work, "--from", twelve)


def recipes(cartons, work):
    trial("default", cartons / "teach", cartons, work, "--recipe", "default")
    trial("slim", cartons / "teach", cartons, work, "--recipe", "slim")


def cookies(cartons, work):
    data = cartons.parent / "cookies"
    trial("cookies", data / "teach", data, work)


def produce(cartons, work):
    trial("produce", cartons.parent / "produce" / "teach", cartons.parent / "produce", work)


if __name__ == "__main__":
    data, work, *wanted = sys.argv[1:]
    for function in (full, damage, five, others, change, cookies, produce, recipes):
        if function.__name__ in wanted or not wanted:
            function(Path(data) / "cartons", Path(work))
