"""The published networks: their shapes, that they learn, and that their files agree with torch."""

from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest
import torch
import torchvision
from helpers import ROOT, TRAINED_MODEL, json_lines, refusal
from safetensors.torch import save_file
from torch import nn

from sorter.config.recipe import Recipe, load_recipe, recipe_names
from sorter.errors import BadInputError
from sorter.evaluation.measure import turned
from sorter.files import read_picture, write_picture
from sorter.identify.model import read_model, write_model
from sorter.identify.preprocess import framed, to_tensor
from sorter.identify.recognise import Recogniser
from sorter.identify.runtime import Int8Network
from sorter.records import Reason
from sorter.sim.catalogue import ARTWORK
from sorter.sim.photos import photograph
from sorter.studies.bench import Bench
from sorter.studies.experiments import STUDIES
from sorter.studies.feature_maps import fused_maps
from sorter.training import train as training
from sorter.training.backbones import MixedPool
from sorter.training.batch_sampler import BatchSampler, Topic
from sorter.training.loop import PLATEAU_EPOCHS, Step, _schedule
from sorter.training.network import Network
from sorter.training.photos import Photo

SMALL = {"steps": 40, "batch": 8, "input_px": 32, "pretrained": []}
SHORT_RUNS = {
    "paper-a": {"steps": 40, "batch": 8},
    "paper-b": SMALL,
    "vgg11": SMALL,
    "vgg13": SMALL,
    "dual-vgg": SMALL,
    "damage-resnet": SMALL,
    "produce-lenet": {"steps": 300},
    "produce": {"steps": 60},
    "produce-resnet": SMALL | {"steps": 80},  # its rate is for weights that have learned already
}


def carton(is_holed, seed):
    face = read_picture(ARTWORK / "peach.png")
    if is_holed:
        face[60:240, 130:320] = 30
    return photograph(face, np.random.default_rng([seed, is_holed]))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(15):
        for name in ("good", "damaged"):
            write_picture(folder / name / f"{seed}.jpg", carton(name == "damaged", seed))
    return folder


@pytest.fixture(scope="module")
def taught(photos):
    """Gives a recipe's entrant in a study, and its network as torch left it."""
    torch.set_num_threads(1)
    bench = Bench(photos, None)

    @cache
    def teach(name):
        options = training.Options(load_recipe(name).changed(**SHORT_RUNS[name]), device="cpu")
        with mock.patch.object(training, "exported", wraps=training.exported) as exported:
            return bench.enter(name, options, [0], lambda *_: None), exported.call_args.args[0]

    return teach


def test_recipes_are_listed_with_their_parameters():
    listed = {line["name"]: line for line in json_lines("recipes")}
    assert listed.keys() == {*SHORT_RUNS, "default", "slim"} == set(recipe_names())
    assert listed["paper-a"]["parameters"] == listed["paper-b"]["parameters"] == 5_526_221
    # The two branches share nothing but the output's two biases.
    assert listed["dual-vgg"]["parameters"] == listed["vgg11"]["parameters"] + listed["vgg13"]["parameters"] - 2
    assert [name for name, line in listed.items() if line["can_refuse"]] == ["default", "slim"]


@pytest.mark.parametrize(
    ("name", "convolutions", "connected"),
    [
        ("paper-a", [32, 64, 128, 128], [(1024, 4608), (512, 1024), (13, 512)]),
        ("paper-b", [32, 64, 128, 128], [(1024, 4608), (512, 1024), (13, 512)]),
        ("vgg11", [64, 128, 256, 256, *[512] * 4], [(2, 512)]),
        ("vgg13", [64, 64, 128, 128, 256, 256, *[512] * 4], [(2, 512)]),
        ("dual-vgg", [64, 128, 256, 256, *[512] * 4, 64, 64, 128, 128, 256, 256, *[512] * 4], [(2, 1024)]),
        ("damage-resnet", [*[64] * 5, *[128] * 5, *[256] * 5, *[512] * 5], [(2, 512)]),
        ("produce-lenet", [6, 16], [(120, 784), (15, 120)]),
        ("produce", [16, 32, 64, 128], [(128, 2048), (15, 128)]),
        ("produce-resnet", [*[64] * 5, *[128] * 5, *[256] * 5, *[512] * 5], [(15, 512)]),
    ],
)
def test_shape(name, convolutions, connected):
    recipe = load_recipe(name).changed(pretrained=[])
    crops = to_tensor([framed(carton(False, 0), recipe.input_px, recipe.framing)] * 2, recipe.levels)
    with torch.device("meta"):
        network = Network(recipe, recipe.products)
        assert network(torch.empty(crops.shape)).shape == (2, recipe.products)
    shapes = [layer.weight.shape for layer in network.weighted_layers()]
    assert [shape[0] for shape in shapes if len(shape) == 4] == convolutions
    assert [shape for shape in shapes if len(shape) == 2] == connected


def test_vgg_normalises_each_convolution_and_mixes_its_pooling():
    with torch.device("meta"):
        kinds = [type(layer) for layer in Network(load_recipe("dual-vgg"), 2).modules()]
    assert [kinds.count(kind) for kind in (nn.Conv2d, nn.BatchNorm2d, MixedPool, nn.MaxPool2d)] == [18, 18, 10, 0]
    assert MixedPool()(torch.tensor([[[[0.0, 0], [0, 8]]]])).item() == (8 + 2) / 2


@pytest.mark.parametrize("name", SHORT_RUNS)
def test_it_learns_and_its_file_agrees_with_torch(taught, name, tmp_path):
    entrant, network = taught(name)
    assert entrant.right().count == entrant.right().of == 6
    write_model(entrant.model, tmp_path / "a.model")
    model = read_model(tmp_path / "a.model")
    assert not model.card.can_refuse
    how = model.card.preprocessing
    squares = [framed(carton(seed % 2 == 0, seed), how.size_px, how.framing) for seed in range(100, 106)]
    exact = network(torch.from_numpy(to_tensor(squares, how.levels))).detach().numpy()
    rounded = Int8Network(model.network_onnx, how.levels).logits(squares)
    assert np.abs(rounded - exact).max() < 0.1 * np.abs(exact).max()
    assert list(rounded.argmax(axis=1)) == list(exact.argmax(axis=1)) == [0, 1] * 3
    assert Recogniser(model).look(read_picture(ARTWORK / "plain-box.png")).product is not None


@pytest.mark.parametrize("name", ["paper-a", "produce-lenet", "dual-vgg", "produce-resnet"])
def test_fused_maps_are_the_sums_of_torchs_activated_maps(taught, name):
    entrant, network = taught(name)
    how, sums = entrant.model.card.preprocessing, []
    square = framed(carton(True, 200), how.size_px, how.framing)
    hooks = [
        layer.register_forward_hook(lambda _, __, maps: sums.append(maps[0].sum(dim=0).detach().numpy()))
        for layer in network.body.modules()
        if isinstance(layer, nn.ReLU)
    ]
    network(torch.from_numpy(to_tensor([square], how.levels)))
    for hook in hooks:
        hook.remove()
    maps = fused_maps(entrant.model, square)
    assert len(maps) == sum(isinstance(layer, nn.Conv2d) for layer in network.modules())
    for fused in maps:
        assert any(own.shape == fused.shape and np.abs(own - fused).mean() < 0.05 * own.mean() for own in sums)


def test_dual_vgg_is_a_second_check_for_damage(taught):
    model = read_model(TRAINED_MODEL)
    checked = Recogniser(model, taught("dual-vgg")[0].model)
    assert checked.look(carton(False, 300)).product == "peach"
    # A model that was taught the opposite shows that the second check has the last word.
    contrary = taught("dual-vgg")[0].model
    card = contrary.card.model_copy(update={"outputs": contrary.card.outputs[::-1]})
    contrary = replace(contrary, card=card)
    assert Recogniser(model, contrary).look(carton(False, 300)).reason is Reason.DAMAGED


def test_damage_study_counts_both_mistakes(taught):
    study = STUDIES["damage"]
    entrants = [taught(name)[0] for name in study.variants]
    entrants[0] = replace(entrants[0], answers={0: [("damaged", "good")] * 2 + [("good", "good")]})
    rows = [
        (row["model"], row["right"], row["damaged_passed"], row["good_turned_away"]) for row in study.table(entrants, 2)
    ]
    assert rows == [("vgg11", 1, 2, 0), ("vgg13", 6, 0, 0), ("dual-vgg", 6, 0, 0)]


def views_of(name, counts, **changes):
    """Many of the pictures that a recipe shows for products with these numbers of photos, all of one face."""
    recipe = load_recipe(name).changed(batch=400, **changes)
    face = carton(True, 0)
    photo = Photo(ARTWORK, framed(face, recipe.input_px, recipe.framing), face.shape[1] / face.shape[0], "")
    topics = [Topic([photo] * count, False, 1) for count in counts]
    return face, photo.square_bgr, *BatchSampler(topics, [], recipe, np.random.default_rng(0)).batch()


@pytest.mark.parametrize(("name", "step_deg"), [("paper-a", 10), ("paper-b", 90)])
def test_cartons_are_taught_at_the_published_angles_as_the_station_would_see_them(name, step_deg):
    face, _, views, _ = views_of(name, [1, 1])
    distinct = np.unique(views, axis=0).astype(float)
    assert len(distinct) == 360 // step_deg
    for angle_deg in (0, 3 * step_deg):
        seen = framed(turned(face, angle_deg), 100, "padded")
        assert np.abs(distinct - seen).mean(axis=(1, 2, 3)).min() < 4


def test_small_classes_are_filled_up_with_noisy_copies():
    _, square, views, labels = views_of("produce-lenet", [20, 5])
    is_noisy, is_small = np.array([(view != square).any() for view in views]), np.array(labels) == 1
    assert is_small.mean() == pytest.approx(0.5, abs=0.07)
    assert (is_noisy[~is_small].mean(), is_noisy[is_small].mean()) == (0, pytest.approx(15 / 20, abs=0.08))


def test_learning_rate_is_halved_when_accuracy_stops_rising():
    optimiser, done, rates = torch.optim.SGD([torch.zeros(1)], 0.1), [], []
    adjust_rate = _schedule(optimiser, load_recipe("produce-lenet"), 1000, 2, done)
    for step in range(2 * (30 + PLATEAU_EPOCHS + 1)):
        done.append(Step(0, min(step, 58) / 100, 0))
        adjust_rate()
        rates.append(optimiser.param_groups[0]["lr"])
    assert rates == [0.1] * (len(rates) - 1) + [0.05]


@pytest.mark.parametrize(("name", "whole"), [("vgg11", "vgg11_bn"), ("resnet18", "resnet18")])
def test_pretrained_weights_come_from_a_folder_or_the_hub(tmp_path, name, whole):
    published = torchvision.models.resnet18() if name == "resnet18" else nn.Module()
    if name == "vgg11":  # without its classifier, which is 500 MB
        published.features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["A"], batch_norm=True)
    save_file(weights := published.state_dict(), tmp_path / "model.safetensors")
    recipe = load_recipe("dual-vgg").changed(backbones=[name], pretrained=[str(tmp_path)])
    with mock.patch("huggingface_hub.hf_hub_download", return_value=tmp_path / "model.safetensors") as download:
        for source in (str(tmp_path), f"timm/{whole}"):
            loaded = Network(recipe.changed(pretrained=[source]), 2).body.branches[0].state_dict()
            assert all(torch.equal(own, weights[key]) for key, own in loaded.items())
    download.assert_called_once_with(f"timm/{whole}", "model.safetensors")
    with pytest.raises(BadInputError, match="does not hold the weights of vgg13"):
        Network(recipe.changed(backbones=["vgg13"]), 2)


def test_weights_that_cannot_be_had_are_explained(tmp_path):
    recipe = load_recipe("produce-resnet")
    with mock.patch("huggingface_hub.hf_hub_download", side_effect=OSError), pytest.raises(BadInputError, match="hub"):
        Network(recipe, 2)
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(BadInputError, match="missing or damaged"):
        Network(recipe.changed(pretrained=[str(tmp_path)]), 2)


def test_options_that_a_recipe_cannot_follow_are_refused(photos, tmp_path):
    def refused(recipe, *options):
        return refusal("train", photos, "-o", tmp_path / "m", "--recipe", recipe, *options)

    assert "Leave out --refuse" in refused("paper-a", "--refuse", photos / "damaged")
    assert "Leave out --turn-away" in refused("paper-a", "--turn-away", "2%")
    assert "vgg11, then vgg13" in refused("dual-vgg", "--pretrained", "only/one")
    assert "at least 32" in refused("dual-vgg", "--input-px", 20)
    (own := tmp_path / "own.toml").write_text('based_on = "paper-c"')
    assert "which is no recipe" in refused(own)
    own.write_text('based_on = "paper-a"\nforged_share = 0.4')
    assert "forgeries need" in refused(own)
    assert list(tmp_path.iterdir()) == [own]


def test_every_recipe_and_setting_is_in_the_docs():
    page = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
    assert [name for name in [*recipe_names(), *Recipe.model_fields] if name not in page] == []
