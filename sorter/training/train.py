"""From a dataset to a model."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from sorter.config.recipe import Recipe
from sorter.errors import BadInputError, SorterError
from sorter.identify.model import FORMAT_VERSION, Card, Model, Output, Preprocessing, TemplateFacts
from sorter.identify.preprocess import to_tensor
from sorter.identify.recognise import Recogniser
from sorter.identify.runtime import Int8Network, log_odds_of
from sorter.records import Array
from sorter.training.augment import as_seen
from sorter.training.batch_sampler import BatchSampler, Topic
from sorter.training.dataset import DAMAGED, Dataset, Taught
from sorter.training.export import stored_layers, to_int8_onnx
from sorter.training.loop import Step, fit, torch_device
from sorter.training.network import Network
from sorter.training.photos import Photo
from sorter.training.product_classes import Advice, ProductClass
from sorter.training.threshold import HIGHEST, fit_threshold

MOST_HELD_OUT = 10
STEPS_GROWTH = 0.6  # products share features, so ten times as many take four times the steps
LEAST_RESUMED_SHARE = 0.3  # of the steps, when starting from a model
NEW_PRODUCT_SHARE = 0.25  # of each batch, at least, when starting from a model
MOST_INT8_DRIFT = 1.0  # the mean change in log-odds, where they are near enough to even to matter
PROBES = 4
EXAMPLES, EXAMPLE_PIXELS = 128, 2_000_000  # for the ranges of int8; fewer if they are large, to spare memory
TRIED_PIXELS = 300_000  # shown to a network to find its pace
MOST_THRESHOLD_PHOTOS, THRESHOLD_VIEWS = 600, 4  # views of each, as a belt might show it


@dataclass(frozen=True)
class Options:
    recipe: Recipe
    seed: int = 0
    false_reject_share: float = 0.01
    device: str = "auto"
    start: Model | None = None


@dataclass(frozen=True)
class Training:
    taught: Taught
    steps: list[Step]


def train(dataset: Dataset, options: Options, on_step: Callable[[int, int], None]) -> Training:
    recipe, classes, device = options.recipe, dataset.classes, torch_device(options.device)
    torch.manual_seed(options.seed)
    held_out = [_held_out(product_class, recipe.held_out_share, options.seed) for product_class in classes]
    rows = [_row_of(product_class, options.start) for product_class in classes]
    new_share = rows.count(None) / len(rows)
    new_weight = max(1, NEW_PRODUCT_SHARE / new_share) if new_share else 1
    topics = [
        Topic(
            [p for p in product_class.photos if p not in kept_back],
            bool(product_class.faces),
            new_weight if row is None else 1,
        )
        for product_class, kept_back, row in zip(classes, held_out, rows, strict=True)
    ]
    sampler = BatchSampler(topics, dataset.refused, recipe, np.random.default_rng(options.seed))
    examples = [square for _ in range(1 + EXAMPLES // recipe.batch) for square in sampler.batch()[0]]
    examples = examples[: EXAMPLE_PIXELS // recipe.input_px**2]

    network = Network(recipe, len(classes))
    steps, learning_rate = _steps(sampler, len(classes)), recipe.learning_rate
    if options.start:
        crops = torch.from_numpy(to_tensor(examples, recipe.levels))
        network.resume(_layers_for(network, recipe, rows, options.start), crops)
        share = max(LEAST_RESUMED_SHARE, new_share)
        steps, learning_rate = steps * share, learning_rate * share
    done = fit(network, sampler, max(10, round(steps)), learning_rate, device, on_step)

    network_onnx = exported(network, examples, recipe)
    model = _model(network_onnx, examples[:PROBES], classes, held_out, len(dataset.refused), options)
    return _examined(model, classes, held_out, dataset.advice, done)


def estimate_s(dataset: Dataset, recipe: Recipe, device: str) -> float:
    """How long the recipe's steps would take here, from a few of them."""
    topics = [Topic(product_class.photos, bool(product_class.faces), 1) for product_class in dataset.classes]
    sampler = BatchSampler(topics, dataset.refused, recipe.changed(schedule="constant"), np.random.default_rng(0))
    network = Network(recipe.changed(pretrained=[]), len(topics))
    tried = 2 + min(20, TRIED_PIXELS // (recipe.batch * recipe.input_px**2))  # the first is slow
    done = fit(network, sampler, tried, recipe.learning_rate, torch_device(device), lambda *_: None)
    return _steps(sampler, len(topics)) * float(np.median([step.wall_s for step in done[1:]]))


def _steps(sampler: BatchSampler, products: int) -> float:
    recipe = sampler.recipe
    if recipe.steps is None:
        return (recipe.epochs or 0) * sampler.steps_per_epoch
    return recipe.steps * math.pow(max(1, products / recipe.products), STEPS_GROWTH)


def _held_out(product_class: ProductClass, share: float, seed: int) -> list[Photo]:
    """Photos of each face that the network will not see. A later training keeps the same ones back."""
    kept_back = []
    for photos in [face.photos for face in product_class.faces] or [product_class.photos]:
        count = min(MOST_HELD_OUT, max(len(photos) > 2, round(share * len(photos))))
        kept_back += sorted(photos, key=lambda photo: hashlib.sha256(f"{seed} {photo.fingerprint}".encode()).digest())[
            :count
        ]
    return kept_back


def _row_of(product_class: ProductClass, start: Model | None) -> int | None:
    """Which output of the starting model knew this class. Outputs follow names, not positions."""
    outputs = start.card.outputs if start else []
    return next(
        (row for row, output in enumerate(outputs) if output.sizes_mm.keys() & product_class.sizes_mm.keys()), None
    )


def _layers_for(
    network: Network, recipe: Recipe, rows: Sequence[int | None], start: Model
) -> list[tuple[Array, Array]]:
    """The layers of `start`, with its outputs in their new order. A new product's begins as the average one."""
    if not (recipe.can_refuse and start.card.can_refuse and recipe.widths and recipe.batch_norm):
        raise BadInputError("Only a model like those of the recipes default and slim can carry on. Leave out --from.")
    *layers, last = stored_layers(start.network_onnx)
    weight, bias = (np.stack([*(a[:-1].mean(axis=0) if row is None else a[row] for row in rows), a[-1]]) for a in last)
    layers.append((weight, bias))
    if [weight.shape for weight, _ in layers] != [layer.weight.shape for layer in network.weighted_layers()]:
        raise BadInputError("The model to start from has another network. Leave out --recipe, or leave out --from.")
    return layers


def exported(network: Network, examples: Sequence[Array], recipe: Recipe) -> bytes:
    """The int8 network, once it has been seen to agree with torch."""
    tensor = to_tensor(examples, recipe.levels)
    network_onnx = to_int8_onnx(network, [[part] for part in np.array_split(tensor, 4)])
    with torch.inference_mode():
        exact = log_odds_of(network(torch.from_numpy(tensor)).numpy())
    rounded = log_odds_of(Int8Network(network_onnx, recipe.levels).logits(examples))
    products = slice(exact.shape[1] - recipe.can_refuse)
    best_exact, best_rounded = (log_odds[:, products].max(axis=1).clip(-8, 8) for log_odds in (exact, rounded))
    if np.abs(best_exact - best_rounded).mean() > MOST_INT8_DRIFT:
        raise SorterError("The int8 network disagrees with the one that was trained. Train again with another --seed.")
    return network_onnx


def _model(
    network_onnx: bytes,
    probes: Sequence[Array],
    classes: Sequence[ProductClass],
    held_out: Sequence[Sequence[Photo]],
    refused_photos: int,
    options: Options,
) -> Model:
    recipe = options.recipe
    network = Int8Network(network_onnx, recipe.levels)
    kept_back = {photo for photos in held_out for photo in photos}
    thresholds = {printed: _threshold(network, classes, printed, kept_back, options) for printed in (True, False)}
    templates = [[face.template for face in product_class.faces] for product_class in classes]
    outputs = [
        Output(
            sizes_mm=product_class.sizes_mm,
            threshold=thresholds[bool(own)],
            templates=[TemplateFacts.model_validate(template, from_attributes=True) for template in own],
        )
        for product_class, own in zip(classes, templates, strict=True)
    ]
    card = Card(
        version=FORMAT_VERSION,
        outputs=outputs,
        can_refuse=recipe.can_refuse,
        preprocessing=Preprocessing(
            size_px=recipe.input_px, framing=recipe.framing, levels=recipe.levels, mirrors=recipe.mirrors
        ),
        probe_logits=network.logits(probes).tolist(),
        recipe=recipe.model_dump(),
        refused_photos=refused_photos,
        fingerprints=[photo.fingerprint for product_class in classes for photo in product_class.photos],
        seed=options.seed,
        false_reject_share=options.false_reject_share,
    )
    return Model(card, network_onnx, templates, np.stack(probes))


def _threshold(
    network: Int8Network, classes: Sequence[ProductClass], printed: bool, held_out: set[Photo], options: Options
) -> float:
    """Products with templates share one threshold, and those without share another."""
    if not options.recipe.can_refuse:
        return -math.log(len(classes))  # just under the log-odds of a blind guess, which the likeliest always has
    rng = np.random.default_rng(options.seed)
    mismatch_of = {
        photo: mismatch - face.template.usual_mismatch
        for product_class in classes
        for face in product_class.faces
        for photo, mismatch in zip(face.photos, face.mismatches, strict=False)
    }
    labelled = [
        (label, p)
        for label, product_class in enumerate(classes)
        if bool(product_class.faces) == printed
        for p in product_class.photos
    ]
    chosen = [labelled[index] for index in rng.permutation(len(labelled))[:MOST_THRESHOLD_PHOTOS]]
    log_odds = []
    for label, photo in chosen:
        views = [as_seen(photo.square_bgr, photo.aspect, False, rng) for _ in range(THRESHOLD_VIEWS)]
        log_odds.append(log_odds_of(network.logits(views))[:, label])
    mismatches = np.array([mismatch_of.get(photo, 0.0) for _, photo in chosen])
    is_held_out = np.array([photo in held_out for _, photo in chosen])
    return fit_threshold(np.array(log_odds), mismatches, is_held_out, options.false_reject_share)


def _examined(
    model: Model,
    classes: Sequence[ProductClass],
    held_out: Sequence[Sequence[Photo]],
    advice: Sequence[Advice],
    steps: list[Step],
) -> Training:
    recogniser = Recogniser(model)
    results = [(label, recogniser.look(photo.square_bgr)) for label, photos in enumerate(held_out) for photo in photos]
    named = sum(each.output == label and each.margin >= 0 and each.differing <= 1 for label, each in results)
    mix_ups = Counter((label, result.output) for label, result in results if result.output != label)
    confused = [
        Advice(
            "alike",
            f"The network took {count} of the photos of {classes[own].name} for {classes[other].name}. Add more.",
        )
        for (own, other), count in mix_ups.items()
    ]
    if 2 * named < len(results):
        remedy = (
            "Use --recipe damage-resnet." if DAMAGED in model.card.products else "Add photos, and check their folders."
        )
        confused.append(Advice("weak", f"This model would turn most good cartons away. {remedy}"))
    if any(output.threshold == HIGHEST for output in model.card.outputs) and model.card.false_reject_share > 0.01:
        confused.append(Advice("strictest", "These photos are so alike that a larger --turn-away changes nothing."))
    photos = sum(len(product_class.photos) for product_class in classes)
    return Training(Taught(model, model.card.products, photos, len(results), named, [*advice, *confused]), steps)
