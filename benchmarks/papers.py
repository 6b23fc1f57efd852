"""Measures the published methods, and the default recipe beside them, for docs/papers.md.

OMP_NUM_THREADS=1 python benchmarks/papers.py DATA WORK [TRIAL...]

DATA holds cartons/, cookies/ and produce/, as docs/performance.md describes. Models and plots are left in WORK.
"""

import math
import resource
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import cv2
import tomlkit
from common import SORTER, figures, sorter

from sorter.config.recipe import load_recipe
from sorter.files import pictures_in, read_picture
from sorter.identify.model import read_model
from sorter.identify.recognise import GOOD, Recogniser
from sorter.training.dataset import prepare
from sorter.training.train import estimate_s

CARTON_STEPS = 400
DAMAGE_BUDGET = ["--steps", 1000, "--input-px", 64]


def study(name, photos, out, *options):
    [result] = sorter("study", name, "--photos", photos, "--out", out, *options).lines
    print(f"{out.name}; in full it would take {result['full_run_s']} s", *result["table"], sep="\n  ", flush=True)


def teach(photos, model, *options):
    def cpu_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start_s = cpu_s()
    sorter("train", photos, "-o", model, *options)
    print(f"{model.stem}: taught in {cpu_s() - start_s:.0f} s of CPU", flush=True)
    return model


def looks(model, folder):
    """The model's result for each photo in the folder, and the median time for one."""
    recogniser, results, times_s = Recogniser(read_model(model)), [], []
    for photo_bgr in map(read_picture, pictures_in(folder)):
        start_s = time.thread_time()
        results.append(recogniser.look(photo_bgr))
        times_s.append(time.thread_time() - start_s)
    return results, 1000 * statistics.median(times_s)


def rotation(data, work):
    study("rotation", data / "cartons", work / "rotation", "--steps", CARTON_STEPS)


def batch_size(data, work):
    study("batch-size", data / "cartons", work / "batch-size", "--steps", CARTON_STEPS)


def collapse(data, work):
    """The published learning rate: constant, as published, and falling."""
    for schedule in ("constant", "exponential"):
        settings = {"based_on": "paper-a", "initialisation": "torch", "schedule": schedule}
        (recipe := work / "published.toml").write_text(tomlkit.dumps(settings))
        options = ["--recipe", recipe, "--learning-rate", "0.01", "--steps", "200"]
        command = [*SORTER, "train", data / "cartons" / "teach", "-o", work / "published.model", *options]
        done = subprocess.run(command, capture_output=True, text=True)
        outcome = done.stderr.splitlines()[-1] if done.returncode else done.stdout.splitlines()[1]
        print(f"{schedule}: {outcome}", flush=True)


def against_default(data, work):
    """Needs `rotation`."""
    cartons, paper_a = data / "cartons", work / "rotation" / "paper-a.model"
    for model in (teach(cartons / "teach", work / "default.model", "--recipe", "default"), paper_a):
        print(f"{model.stem}: {figures(model, cartons / 'test', cartons / 'untaught')}", flush=True)
    least_margin = math.log(0.99 / 0.01) - read_model(paper_a).card.outputs[0].threshold
    for folder in ("test", "untaught"):
        sure = [result.margin > least_margin for result in looks(paper_a, cartons / folder)[0]]
        print(f"paper-a is over 99% sure of {sum(sure)} of {len(sure)} {folder} photos")
    recipe = load_recipe("paper-a")
    with mock.patch("torch.cpu._is_avx512_bf16_supported", return_value=False):
        float_s = estimate_s(prepare(cartons / "teach", None, recipe), recipe, "cpu")
    print(f"paper-a in full, in float32, would take {float_s:.0f} s", flush=True)


def damaged_photos(data, work):
    shutil.rmtree(folder := work / "damaged-photos", ignore_errors=True)
    subprocess.run([*SORTER, "photos", folder, "--of", "damage", "--faces", data / "cartons"], check=True)
    return folder


def damage(data, work):
    study("damage", damaged_photos(data, work), work / "damage", *DAMAGE_BUDGET)


def damage_checks(data, work):
    """Needs `damage` and `against_default`."""
    photos = damaged_photos(data, work)
    teach_from, published_rate = photos / "teach", ["--learning-rate", 0.004]
    for model in (
        work / "default.model",
        teach(teach_from, work / "default-damage.model", "--recipe", "default"),
        teach(teach_from, work / "damage-resnet.model", "--recipe", "damage-resnet"),
        work / "damage" / "dual-vgg.model",
        teach(teach_from, work / "vgg11-published.model", "--recipe", "vgg11", *DAMAGE_BUDGET, *published_rate),
        teach(teach_from, work / "dual-vgg-224.model", "--recipe", "dual-vgg", "--steps", 10),  # for its time alone
    ):
        passing = {GOOD} if GOOD in (products := read_model(model).card.products) else set(products)
        for folder in ("good", "damaged"):
            results, look_ms = looks(model, photos / "test" / folder)
            passed = sum(result.product in passing for result in results)
            print(f"{model.stem}: {passed} of {len(results)} {folder} passed, {look_ms:.1f} ms each", flush=True)


def cookies(data, work):
    study("damage", data / "cookies", work / "cookies", "--steps", 200, "--input-px", 64)


def produce(data, work):
    study("produce", data / "produce", work / "produce")


def produce_resnet(data, work):
    model = teach(data / "produce" / "teach", work / "produce-resnet.model", "--recipe", "produce-resnet")
    look_ms = looks(model, data / "produce" / "test")[1]
    print(f"{model.stem}: {figures(model, data / 'produce' / 'test')}, {look_ms:.1f} ms each", flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    data, work, *wanted = sys.argv[1:]
    Path(work).mkdir(parents=True, exist_ok=True)
    trials = (rotation, batch_size, collapse, against_default, damage, damage_checks, cookies, produce, produce_resnet)
    for function in trials:
        if function.__name__ in wanted or not wanted:
            function(Path(data), Path(work))
