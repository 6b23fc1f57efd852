"""Full training, with a small network so that it is quick."""

import os
import shutil
import signal
import subprocess
from functools import partial

import cv2
import numpy as np
import pytest
from helpers import SORTER, json_lines, refusal, until

from sorter.config.recipe import load_recipe
from sorter.errors import BadInputError
from sorter.files import read_picture, write_picture
from sorter.identify.model import read_model
from sorter.identify.recognise import Recogniser
from sorter.journal.state import State
from sorter.journal.writer import Journal
from sorter.records import Reason
from sorter.service.trainer import Job, Trainer
from sorter.sim.catalogue import ARTWORK
from sorter.sim.damage import Damage
from sorter.sim.photos import photograph
from sorter.training.dataset import prepare

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "LANG": "C", "LC_ALL": "C"}
RECIPE = """
input_px = 64
kernels = [3, 3, 3]
widths = [12, 24, 32]
hidden = [64]
steps = {steps}
batch = 24
learning_rate = 0.004
forged_share = 0.4
any_angle_share = 0.1
"""


def add_photos(folder, artwork, count=8, size_mm=None, change=lambda face, number: face):
    rng = np.random.default_rng(list(str(folder.name + artwork).encode()))
    face = read_picture(ARTWORK / f"{artwork}.png")
    for number in range(count):
        write_picture(folder / f"{artwork}-{number}.jpg", photograph(change(face, number), rng))
    if size_mm:
        (folder / "product.toml").write_text(f"size_mm = {size_mm}")


def recipe(folder, steps):
    (path := folder / f"small-{steps}.toml").write_text(RECIPE.format(steps=steps))
    return path


def names(model, *artworks, options=()):
    answers = json_lines("classify", model, *(ARTWORK / f"{name}.png" for name in artworks), *options, env=ONE_THREAD)
    return [answer["product"] or answer["reason"] for answer in answers]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    photos = folder / "photos"
    add_photos(photos / "冰红茶", "iced-tea", 12)
    add_photos(photos / "Oat milk 1.5%", "walnut-milk")
    add_photos(photos / "Oat milk 1.5%" / "back", "assam-milk-tea")
    add_photos(photos / "large peach", "peach", size_mm=[320, 215, 200])
    add_photos(photos / "small peach", "peach", size_mm=[270, 180, 100])
    add_photos(folder / "refuse", "yellow-peach")
    add_photos(photos / "冰红茶", "walnut-milk", 1)
    for litter in (
        ".DS_Store",
        "冰红茶/._1.jpg",
        "冰红茶/Thumbs.db",
        "__MACOSX/a.jpg",
        "@eaDir/a.jpg",
        ".ipynb_checkpoints/a.png",
    ):
        (photos / litter).parent.mkdir(exist_ok=True)
        (photos / litter).write_bytes(b"litter")
    options = ["--recipe", recipe(folder, 500), "--refuse", folder / "refuse"]
    [report] = json_lines("train", photos, "-o", folder / "a.model", *options, env=ONE_THREAD)
    return folder, report


def test_names_faces_and_advice(taught):
    folder, report = taught
    assert sorted(report["products"]) == ["Oat milk 1.5%", "large peach", "small peach", "冰红茶"]
    assert [advice["kind"] for advice in report["advice"]] == ["misfiled", "another_face"]
    assert "walnut-milk-0.jpg looks like Oat milk" in report["advice"][0]["text"]
    answers = names(folder / "a.model", "iced-tea", "walnut-milk", "assam-milk-tea", "yellow-peach", "ganten-water")
    assert answers == ["冰红茶", "Oat milk 1.5%", "Oat milk 1.5%", "unknown", "unknown"]


def test_shared_artwork_is_told_apart_by_size(taught, tmp_path):
    model = taught[0] / "a.model"
    answers = [
        names(model, "peach", options=options)[0]
        for options in ([], ["--face-mm", "320,215"], ["--face-mm", "500,330"])
    ]
    assert answers == ["wrong_size", "large peach", "wrong_size"]
    add_photos(tmp_path / "test" / "large peach", "peach", 2, [320, 215, 200])
    add_photos(tmp_path / "test" / "small peach", "peach", 2, [270, 180, 100])
    add_photos(tmp_path / "untaught" / "tiny peach", "peach", 2, [200, 135, 100])
    (tmp_path / "line.toml").write_text("cartons = 20\nfeed.strangers = 0.2\ngates.count = 2")
    [result] = json_lines("simulate", tmp_path / "line.toml", "--faces", tmp_path, "--model", model)
    assert (result["right_lane"], result["reasons"]) == (16, {"wrong_size": 4})


def test_products_are_added_and_removed_from_the_current_model(taught, tmp_path):
    photos = shutil.copytree(taught[0] / "photos", tmp_path / "photos")
    shutil.rmtree(photos / "冰红茶")
    add_photos(photos / "A new one", "ganten-water")
    options = ["--from", taught[0] / "a.model"]
    assert "--refuse" in refusal("train", photos, "-o", tmp_path / "b.model", *options)
    options += ["--refuse", taught[0] / "refuse"]
    [report] = json_lines("train", photos, "-o", tmp_path / "b.model", *options, env=ONE_THREAD)
    assert report["removed"] == ["冰红茶"]
    answers = names(tmp_path / "b.model", "ganten-water", "walnut-milk", "assam-milk-tea", "iced-tea")
    assert answers == ["A new one", "Oat milk 1.5%", "Oat milk 1.5%", "unknown"]


def test_stored_weights_restart_as_the_same_network(taught):
    import torch

    from sorter.identify.preprocess import to_tensor
    from sorter.training.export import stored_layers
    from sorter.training.network import Network

    model = read_model(taught[0] / "a.model")
    network = Network(load_recipe(str(recipe(taught[0], 500))), len(model.card.outputs))
    probes = torch.from_numpy(to_tensor(list(model.probes_bgr), "standardised"))
    network.resume(stored_layers(model.network_onnx), probes)
    assert network.eval()(probes).detach().numpy() == pytest.approx(np.array(model.card.probe_logits), abs=0.5)


def test_default_network_is_model_a():
    from sorter.training.network import Network

    layers = Network(load_recipe("default"), 12).weighted_layers()  # and the 13th output refuses
    assert sum(layer.weight.numel() + len(layer.weight) for layer in layers) == 5_526_221


def test_damage_model_is_a_second_check(taught, tmp_path):
    def dotted(face, number):  # far too small for the artwork to object to
        return cv2.circle(face.copy(), (60 + 10 * (number % 4), 40), 15, (255, 255, 0), cv2.FILLED)

    add_photos(tmp_path / "photos" / "good", "iced-tea")
    add_photos(tmp_path / "photos" / "damaged", "iced-tea", change=dotted)
    json_lines(
        "train", tmp_path / "photos", "-o", tmp_path / "d.model", "--recipe", recipe(tmp_path, 400), env=ONE_THREAD
    )
    main, face = read_model(taught[0] / "a.model"), read_picture(ARTWORK / "iced-tea.png")
    checked = Recogniser(main, read_model(tmp_path / "d.model"))
    assert checked.look(face).product == Recogniser(main).look(dotted(face, 1)).product == "冰红茶"
    assert checked.look(dotted(face, 1)).reason is Reason.DAMAGED
    with pytest.raises(BadInputError, match="knows no `good`"):
        Recogniser(main, main)


def test_same_seed_same_file(tmp_path):
    add_photos(tmp_path / "photos" / "only one", "peach", 3)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        options = ["--recipe", recipe(tmp_path, 10), "--seed", seed]
        json_lines("train", tmp_path / "photos", "-o", tmp_path / name, *options, env=ONE_THREAD)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() != (tmp_path / "c").read_bytes()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_training_leaves_the_old_model(tmp_path, how):
    add_photos(tmp_path / "photos" / "peach", "peach", 3)
    (model := tmp_path / "out" / "a.model").parent.mkdir()
    model.write_text("the old one")
    command = [*SORTER, "train", tmp_path / "photos", "-o", model, "--recipe", recipe(tmp_path, 200)]
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    as_on_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=ONE_THREAD, preexec_fn=as_on_a_terminal
    ) as training:
        assert training.stderr.readline().startswith("Training")
        training.send_signal(how)
        assert "Traceback" not in training.stderr.read()
    assert training.returncode != 0
    assert [path.read_text() for path in model.parent.iterdir()] == ["the old one"]


def test_bad_photos_are_named_before_training(tmp_path):
    photos = tmp_path / "photos"
    add_photos(photos / "a", "peach", 3)
    add_photos(photos / "b", "iced-tea", 3)
    (photos / "c").mkdir()
    assert "photos/c holds no" in refusal("train", photos, "-o", tmp_path / "m")
    (photos / "c" / "empty.jpg").touch()
    (photos / "c" / "cut.jpg").write_bytes((photos / "a" / "peach-0.jpg").read_bytes()[:3000])
    shutil.copy(photos / "a" / "peach-1.jpg", photos / "c" / "copy.jpg")
    message = refusal("train", photos, "-o", tmp_path / "m")
    assert all(name in message for name in ("empty.jpg", "cut.jpg", "peach-1.jpg and", "copy.jpg are the same"))
    assert "percentage" in refusal("train", photos, "-o", tmp_path / "m", "--turn-away", "lots")
    assert list(tmp_path.iterdir()) == [photos]


def test_too_many_products_are_refused_before_any_is_read(tmp_path):
    for number in range(501):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "unreadable.jpg").touch()
    assert "limits are 500" in refusal("train", tmp_path, "-o", tmp_path / "m")


@pytest.mark.parametrize(("other_mm", "message"), [(None, "product.toml"), ([205, 300, 90], "sizes overlap")])
def test_same_artwork_needs_sizes_that_differ(tmp_path, other_mm, message):
    add_photos(tmp_path / "a", "peach", size_mm=[320, 215, 200])
    add_photos(tmp_path / "b", "peach", size_mm=other_mm)
    with pytest.raises(BadInputError, match=message):
        prepare(tmp_path, None, load_recipe("default"))


def test_alike_products_few_photos_and_editions(tmp_path):
    def badge(share):
        return lambda face, number: Damage("covered", share, seed=4).on(face)

    add_photos(tmp_path / "plain", "mizone-lime", 10)
    add_photos(tmp_path / "badged", "mizone-lime", 4, change=badge(0.04))
    add_photos(tmp_path / "two editions", "peach", 6)
    add_photos(tmp_path / "two editions" / "offer", "peach", 5, change=badge(0.1))
    dataset = prepare(tmp_path, None, load_recipe("default"))
    assert [advice.kind for advice in dataset.advice] == ["alike", "few_photos", "another_face"]
    assert dataset.advice[0].text.startswith("badged and plain")
    assert sorted(len(face.photos) for face in dataset.classes[2].faces) == [5, 6]


@pytest.mark.parametrize("count", [1, 2, 4])
def test_misfiled_photos_are_left_out_and_cost_their_own_product_nothing(tmp_path, count):
    add_photos(tmp_path / "a", "peach", 12)
    add_photos(tmp_path / "a", "iced-tea", count)
    add_photos(tmp_path / "a", "plain-box", 2)
    add_photos(tmp_path / "b", "iced-tea", 12)
    dataset = prepare(tmp_path, None, load_recipe("default"))
    assert [(len(product_class.photos), len(product_class.faces)) for product_class in dataset.classes] == [
        (12, 1),
        (12, 1),
    ]
    assert [advice.kind for advice in dataset.advice] == ["misfiled"] * count + ["odd"] * 2


def test_a_face_that_two_products_share_is_refused(tmp_path):
    for product, front in (("a", "peach"), ("b", "iced-tea")):
        add_photos(tmp_path / product, front)
        add_photos(tmp_path / product, "this-side-up")
    with pytest.raises(BadInputError, match=r"share a face, that of .*this-side-up"):
        prepare(tmp_path, None, load_recipe("default"))


def test_evaluating_on_the_teaching_photos_is_pointed_out(taught, tmp_path):
    add_photos(tmp_path / "冰红茶", "iced-tea", 2)
    [result] = json_lines("evaluate", taught[0] / "a.model", tmp_path, cwd=tmp_path)
    assert any(note.startswith("2 of these photos were used in teaching") for note in result["notes"])


def test_the_service_gets_training_progress_and_failures_from_its_subprocess(tmp_path):
    state, shares = State(tmp_path / "station.toml"), []
    Journal(tmp_path, 1e9).close()
    state.models.mkdir()
    for name in ("peach", "iced-tea"):
        add_photos(state.photos / name, name, count=4)
    (tmp_path / "quick.toml").write_text(RECIPE.format(steps=60))
    trainer = Trainer(state)

    def has_ended():
        status = trainer.status()
        shares.append(status.get("progress", 1))
        return status["training"] != "running"

    trainer.start(Job(current=None, in_use=[], recipe=str(tmp_path / "quick.toml")))
    until(has_ended, 300)
    assert trainer.status()["training"] == "done", trainer.status()
    assert shares == sorted(shares)
    assert any(0 < share < 1 for share in shares)
    trainer.start(Job(current=None, in_use=[], recipe="no-such-recipe"))
    until(has_ended)
    assert trainer.status()["error"].startswith("There is no recipe no-such-recipe")
