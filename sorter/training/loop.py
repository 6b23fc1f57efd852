"""The one training loop."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.optim import lr_scheduler

from sorter.config.recipe import Recipe
from sorter.errors import BadInputError, SorterError
from sorter.identify.preprocess import to_tensor
from sorter.training.batch_sampler import BatchSampler
from sorter.training.network import Network

LAST_RATE_SHARE = 0.1  # where an exponential schedule ends
PLATEAU_EPOCHS = 15  # without a better accuracy, before the rate is halved
COLLAPSED_LOGITS, COLLAPSED_STEPS = (
    1e-3,
    50,
)  # outputs that differ so little between pictures, for so long, do not come back


class Step(NamedTuple):
    """How one batch went."""

    loss: float
    accuracy: float
    wall_s: float


class CollapseError(SorterError):
    def __init__(self, how: str, steps: Sequence[Step]) -> None:
        super().__init__(
            f"Training collapsed at step {len(steps)}: {how}. Lower the learning rate, with --learning-rate."
        )
        self.steps = list(steps)


def torch_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise BadInputError("torch finds no CUDA device here. Leave out --device to train on the CPU.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fit(
    network: Network,
    sampler: BatchSampler,
    steps: int,
    learning_rate: float,
    device: torch.device,
    on_step: Callable[[int, int], None],
) -> list[Step]:
    recipe = sampler.recipe
    torch.backends.cudnn.deterministic = True
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = _optimiser(network, recipe, learning_rate)
    done: list[Step] = []
    adjust_rate = _schedule(optimiser, recipe, steps, sampler.steps_per_epoch, done)
    bf16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()  # emulated, it is slower than float
    collapsed_steps = 0
    while len(done) < steps:
        start_s = time.monotonic()
        squares, label_list = sampler.batch()
        labels = torch.tensor(label_list, device=device)
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            logits = network(torch.from_numpy(to_tensor(squares, recipe.levels)).to(device)).float()
        loss = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=recipe.label_smoothing)
        if not loss.isfinite():
            raise CollapseError("the loss grew beyond all bounds", done)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        network.keep_gains_positive()
        done.append(
            Step(loss.item(), (logits.argmax(dim=1) == labels).float().mean().item(), time.monotonic() - start_s)
        )
        adjust_rate()
        collapsed_steps = collapsed_steps + 1 if (logits - logits[0]).abs().max() < COLLAPSED_LOGITS else 0
        if collapsed_steps == COLLAPSED_STEPS:
            raise CollapseError("the network gives the same answer for every picture", done)
        on_step(len(done), steps)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return done


def _optimiser(network: Network, recipe: Recipe, learning_rate: float) -> torch.optim.Optimizer:
    weights, decay = network.parameters(), recipe.weight_decay
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(weights, learning_rate, recipe.momentum, weight_decay=decay, fused=True)
    return torch.optim.AdamW(weights, learning_rate, weight_decay=decay, fused=True)  # with no decay, plain Adam


def _schedule(
    optimiser: torch.optim.Optimizer, recipe: Recipe, steps: int, steps_per_epoch: int, done: Sequence[Step]
) -> Callable[[], None]:
    """What to call after each step."""
    match recipe.schedule:
        case "one-cycle":
            return lr_scheduler.OneCycleLR(optimiser, optimiser.defaults["lr"], steps, pct_start=0.15).step
        case "exponential":
            return lr_scheduler.ExponentialLR(optimiser, math.pow(LAST_RATE_SHARE, 1 / steps)).step
        case "constant":
            return lambda: None
        case "halving":
            plateau = lr_scheduler.ReduceLROnPlateau(optimiser, "max", factor=0.5, patience=PLATEAU_EPOCHS)

            def after_each_epoch() -> None:
                if len(done) % steps_per_epoch == 0:
                    plateau.step(np.mean([step.accuracy for step in done[-steps_per_epoch:]]))

            return after_each_epoch
