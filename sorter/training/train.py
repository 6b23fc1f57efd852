"""From faces to a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator

from sorter.config.recipe import Recipe
from sorter.errors import BadInputError, SorterError
from sorter.records import Array
from sorter.training.augment import as_seen
from sorter.training.export import stored_layers, to_int8_onnx
from sorter.training.lessons import Lessons
from sorter.training.network import Network
from sorter.training.photos import Face
from sorter.vision.model import FORMAT_VERSION, Card, Model, Preprocessing
from sorter.vision.preprocess import to_tensor
from sorter.vision.recognise import Recogniser, product_log_odds

HELD_OUT_SHARE = 0.15
THRESHOLD_VIEWS = 600
TURNED_AWAY_SHARE = 0.01
# Below even odds a name is a guess. Above the upper limit, photos that are all alike would make the
# station turn cartons away for nothing.
THRESHOLD_LIMITS = (0.0, 2.0)


@dataclass(frozen=True)
class Training:
    model: Model
    held_out: int
    held_out_named: int  # held-out photos that the finished model gives their own name


def train(
    products: list[str],
    faces: Sequence[Face],
    recipe: Recipe,
    *,
    recipe_name: str,
    seed: int,
    device: str,
    start: Model | None,
    on_step: Callable[[int], None],
) -> Training:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    taught, held_out = _split(faces, rng)
    lessons = Lessons(taught, recipe, rng)
    examples = [to_tensor(lessons.batch()[0]) for _ in range(4)]

    network = Network(recipe, len(products) + 1)
    if start is not None:
        network.resume(_layers_for(network, products, start), torch.from_numpy(np.concatenate(examples)))
    _fit(network, lessons, recipe, _torch_device(device), on_step)

    card = Card(
        version=FORMAT_VERSION,
        products=products,
        preprocessing=Preprocessing(size_px=recipe.input_px),
        threshold=0,
        recipe=recipe_name,
        seed=seed,
    )
    model = Model(card, to_int8_onnx(network, examples))
    recogniser = Recogniser(model)
    card.threshold = _fit_threshold(recogniser, held_out, rng)
    named = sum(recogniser.verdict([recogniser.look(f.square_bgr)]).product == products[f.label] for f in held_out)
    return Training(model, len(held_out), named)


def _split(faces: Sequence[Face], rng: Generator) -> tuple[list[Face], list[Face]]:
    """Photos to learn from, and photos of each product that are kept back to fit the threshold."""
    taught, held_out = [], []
    for label in sorted({face.label for face in faces}):
        own = [face for face in faces if face.label == label]
        shuffled = [own[index] for index in rng.permutation(len(own))]
        count = max(1, round(HELD_OUT_SHARE * len(own)))
        held_out += shuffled[:count]
        taught += shuffled[count:]
    return taught, held_out


def _torch_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise BadInputError("torch finds no CUDA device here. Leave out --device to train on the CPU.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def _layers_for(network: Network, products: Sequence[str], start: Model) -> list[tuple[Array, Array]]:
    """The layers of `start`, with its outputs put in order by name. A new product's begins at zero."""
    *layers, (weight, bias) = stored_layers(start.network_onnx)
    rows = [start.card.products.index(name) if name in start.card.products else None for name in products]
    rows.append(len(start.card.products))
    kept = np.array([row is not None for row in rows], np.float32)
    order = [row or 0 for row in rows]
    layers.append((weight[order] * kept[:, None], bias[order] * kept))
    if [weight.shape for weight, _ in layers] != [layer.weight.shape for layer in network.weighted_layers()]:
        raise BadInputError(f"The model to start from has another network. Use its recipe, {start.card.recipe}.")
    return layers


def _fit(
    network: Network, lessons: Lessons, recipe: Recipe, device: torch.device, on_step: Callable[[int], None]
) -> None:
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.learning_rate, recipe.steps, pct_start=0.15)
    bf16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()  # emulated, it is slower than float
    for step in range(recipe.steps):
        squares, labels = lessons.batch()
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            logits = network(torch.from_numpy(to_tensor(squares)).to(device))
        loss = torch.nn.functional.cross_entropy(logits.float(), torch.tensor(labels, device=device))
        if not loss.isfinite():
            raise SorterError("Training diverged. Lower the recipe's learning_rate.")
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        network.keep_gains_positive()
        on_step(step + 1)
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]


def _fit_threshold(recogniser: Recogniser, held_out: Sequence[Face], rng: Generator) -> float:
    """The log-odds that all but a few belt-like views of the held-out photos reach with the int8 network."""
    scores = []
    for face in list(held_out) * max(1, THRESHOLD_VIEWS // len(held_out)):
        logits = recogniser.logits([as_seen(face.square_bgr, face.aspect, False, rng)])
        scores.append(product_log_odds(logits)[0, face.label])
    return float(np.clip(np.quantile(scores, TURNED_AWAY_SHARE), *THRESHOLD_LIMITS))
