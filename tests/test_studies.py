"""`sorter study` and `sorter explain`, and produce on the belt."""

import csv
import os
import shutil

import numpy as np
import pytest
from helpers import json_lines, refusal, sorter

from sorter.config.recipe import load_recipe
from sorter.errors import BadInputError
from sorter.files import SHIPPED_MODEL, read_picture
from sorter.sim.catalogue import ARTWORK
from sorter.sim.photos import write_damage_photos, write_photos
from sorter.studies.bench import Bench, Entrant
from sorter.studies.experiments import STUDIES, curves
from sorter.studies.plots import write_plot
from sorter.training.loop import Step
from sorter.training.train import Options

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "LANG": "C", "LC_ALL": "C"}
ODD_NAMES = {"iced-tea": "冰红茶", "peach": "=1+1", "ganten-water": r"<b>$\x$"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Three products with awkward names, and no test folder."""
    folder = tmp_path_factory.mktemp("photos")
    write_photos(folder / "drawn", 6, seed=1)
    for product, name in ODD_NAMES.items():
        shutil.copytree(folder / "drawn" / "teach" / product, folder / "own" / name)
    return folder / "own"


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_rotation_study_on_a_users_photos(photos, tmp_path):
    options = ["--quick", "--steps", 60, "--input-px", 32, "--photos", photos, "--out", tmp_path]
    [result] = json_lines("study", "rotation", *options, env=ONE_THREAD)
    assert [(row["model"], row["right"], row["of"]) for row in result["table"]] == [
        ("paper-a", 6, 6),
        ("paper-b", 6, 6),
    ]
    assert result["full_run_s"] > 0
    assert [row["model"] for row in rows_of(tmp_path / "table.csv")] == ["paper-a", "paper-b"]
    angles = rows_of(tmp_path / "angles.csv")
    assert [int(row["angle_deg"]) for row in angles] == list(range(0, 360, 5))
    assert float(angles[9]["paper-b"]) == result["table"][1]["at_45_deg_%"]
    assert {row["product"] for row in rows_of(tmp_path / "confusions-paper-b.csv")} == {"冰红茶", "'=1+1", r"<b>$\x$"}
    assert all(read_picture(tmp_path / f"{name}.png").std() > 0 for name in ("angles", "curves", "confusions-paper-b"))

    models, crop = [tmp_path / "paper-a.model", "--beside", tmp_path / "paper-b.model"], ARTWORK / "ganten-water.png"
    done = sorter("explain", *models, crop, "--angle", 45, "-o", tmp_path / "both.png", env=ONE_THREAD)
    assert done.returncode == 0, done.stderr
    assert read_picture(tmp_path / "both.png").shape[:2] == (470, 900)  # two rows: the input and four maps


def test_produce_study_on_drawn_photos(tmp_path):
    done = sorter("study", "produce", "--quick", "--steps", 60, cwd=tmp_path, env=ONE_THREAD)
    assert "The full run takes about" in done.stdout, done.stderr
    table = rows_of(tmp_path / "study-produce" / "table.csv")
    assert [row["model"] for row in table] == ["produce-lenet", "lenet-sigmoid", "lenet-no-dropout", "produce"]
    for row in (table[0], table[-1]):
        counts = rows_of(tmp_path / "study-produce" / f"confusions-{row['model']}.csv")
        assert sum(int(cell["count"]) for cell in counts if cell["product"] == cell["named"]) == int(row["right"])
    assert int(table[-1]["right"]) > int(table[0]["right"])  # drawn fruit differs mostly in colour


def test_batch_study_finds_where_the_loss_settles():
    study = STUDIES["batch-size"]
    assert [recipe.batch for recipe in study.recipes(quick=True).values()] == [8, 16, 128]
    lucky_batch, late, never = [2] * 10 + [0] + [2] * 89, [2] * 50 + [0] * 50, [2] * 100
    entrants = [
        Entrant(name, recipe, [Step(loss, 0, 0) for loss in losses], 1, None, {}, None)
        for (name, recipe), losses in zip(study.recipes().items(), (lucky_batch, late, never), strict=True)
    ]
    assert [row["settled_at_step"] for row in study.table(entrants, 13)] == [None, 72, None]


def test_the_published_learning_rate_stops_training_and_is_a_result_to_a_study(photos, tmp_path):
    (recipe := tmp_path / "own.toml").write_text('based_on = "paper-a"\nbatch = 4\ninput_px = 32\nsteps = 400')
    done = sorter("train", photos, "-o", tmp_path / "m", "--recipe", recipe, "--learning-rate", 0.01, env=ONE_THREAD)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: Training collapsed at step")
    assert list(tmp_path.iterdir()) == [recipe]
    options = Options(load_recipe(str(recipe)).changed(learning_rate=1e9), device="cpu")
    entrants = [Bench(photos, None).enter("paper-a", options, [0], lambda *_: None)] * 2
    for study in STUDIES.values():
        assert study.table(entrants, 3)[0]["right"] == "collapsed"
        plots = [plot for plot in (curves(entrants) | study.files(entrants)).values() if callable(plot)]
        assert [write_plot(tmp_path / "plot.png", plot) for plot in plots] == [[], []]


def test_no_test_photo_is_taught(photos, tmp_path):
    bench = Bench(photos, None)
    taught = {
        photo.path for product_class in bench.dataset(load_recipe("paper-a")).classes for photo in product_class.photos
    }
    assert (len(taught), len(bench.tested)) == (12, 6)
    assert not taught & {path for _, path in bench.tested}
    for group in ("teach", "test"):
        shutil.copytree(photos, tmp_path / group)
    with pytest.raises(BadInputError, match="are the same photo"):
        Bench(tmp_path, None)


def test_bad_input_is_refused_before_any_training(photos, tmp_path):
    assert "damaged and good" in refusal("study", "damage", "--photos", photos, "--out", tmp_path / "out")
    crop = shutil.copy(ARTWORK / "peach.png", tmp_path)
    assert "replace the crop" in refusal("explain", SHIPPED_MODEL, crop, "-o", crop)
    assert "is damaged" in refusal("explain", crop, crop)
    assert "--of damage" in refusal("photos", tmp_path / "out", "--faces", photos)
    assert [path.name for path in tmp_path.iterdir()] == ["peach.png"]


def test_damage_is_drawn_on_a_users_faces_and_keeps_their_split(photos, tmp_path):
    for group, name in (("teach", "冰红茶"), ("test", "=1+1")):
        shutil.copytree(photos / name, tmp_path / "faces" / group / name)
    assert write_damage_photos(tmp_path, 2, 0, tmp_path / "faces") == len(list(tmp_path.glob("te*/*/*"))) == 6 * 7
    face = read_picture(photos / "=1+1" / "001.jpg").astype(int)
    good, damaged = (read_picture(min((tmp_path / "test" / name).iterdir())) for name in ("good", "damaged"))
    assert np.mean(np.abs(good - face) > 30) == 0
    assert 0.01 < np.mean(np.abs(damaged - face) > 30) < 0.2


def test_round_produce_is_sorted_by_the_shipped_model():
    [result] = json_lines("simulate", "produce", "--cartons", 40, "--seed", 5)
    assert (result["right_lane"], result["misrouted"]) == (40, 0)
