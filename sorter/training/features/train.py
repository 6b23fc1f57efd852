"""Trains the convolutions from a seed, and writes them as an int8 ONNX network. `make features` runs this."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from sorter.identify.comparison import INPUTS, OUTPUTS, WINDOW_PX
from sorter.training.export import to_int8_onnx
from sorter.training.features.examples import draw_example
from sorter.training.features.network import Features
from sorter.training.loop import torch_device
from sorter.training.muon import Muon
from sorter.training.rebuild import rebuild

SHAPES = ((96, 96), (WINDOW_PX, WINDOW_PX), (160, 56), (WINDOW_PX, WINDOW_PX), (120, 80))  # of the batches, in turn
FRESH_SHARE, POOL = 0.25, 20_000  # drawing is slow, so a step adds only some examples to a pool, one for each shape
SUMMARY_WEIGHT, SUMMARY_SHARPNESS = 0.03, 12


class Stage(NamedTuple):
    steps: int
    batch: int
    rate: float
    frozen: int  # convolutions. The first two take most of the time, and soon have little left to learn.


STAGES = Stage(2600, 20, 0.004, 0), Stage(3000, 32, 0.003, 2)


class Drawn(Dataset[list[Tensor]]):
    """Each step's new examples have their own seed, so the number of processes that draw them changes nothing."""

    def __init__(self, seed: int, steps: int, count: int) -> None:
        self._seed, self._steps, self._count = seed, steps, count

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, step: int) -> list[Tensor]:
        cv2.setNumThreads(1)
        rng = np.random.default_rng([self._seed, step])
        examples = [draw_example(rng, SHAPES[step % len(SHAPES)]) for _ in range(self._count)]
        return [torch.from_numpy(np.stack(part)).permute(0, 3, 1, 2) for part in zip(*examples, strict=True)]


def batches(seed: int, steps: int, batch: int, device: torch.device) -> Iterator[list[Tensor]]:
    rng, fresh = np.random.default_rng(seed), round(FRESH_SHARE * batch)
    room = fresh * min(POOL // fresh, steps)
    pools: list[list[Tensor]] = []
    workers = max(1, len(os.sched_getaffinity(0)) - 1)
    for step, new in enumerate(DataLoader(Drawn(seed, steps, fresh), batch_size=None, num_workers=workers)):
        if step < len(SHAPES):
            pools.append([torch.empty((room, *part.shape[1:]), dtype=torch.uint8, device=device) for part in new])
        pool, filled = pools[step % len(SHAPES)], step // len(SHAPES) * fresh
        for kept, part in zip(pool, new, strict=True):
            kept[filled % room :][:fresh] = part
        count = min(filled + fresh, room)
        chosen = torch.from_numpy(rng.choice(count, min(batch, count), replace=False)).to(device)
        flips, is_turned = [axis for axis in (2, 3) if rng.random() < 0.5], rng.random() < 0.5
        parts = (kept[chosen].flip(flips) for kept in pool)
        yield [(part.mT if is_turned else part).float().contiguous(memory_format=torch.channels_last) for part in parts]


def losses_of(network: Features, own: Tensor, seen: Tensor, turned: Tensor, truth: Tensor) -> Tensor:
    """For what differs in each cell, and for knowing a turned face among those of the batch."""
    descriptors, summaries = network.describe(torch.cat([own, seen]))
    logits = network.compare(*descriptors.chunk(2)).float()
    wanted = functional.normalize(network.describe(turned[: 2 + len(turned) // 5])[1].float())
    likeness = SUMMARY_SHARPNESS * wanted @ functional.normalize(summaries[: len(own)].float()).T
    naming = functional.cross_entropy(likeness, torch.arange(len(wanted), device=own.device))
    return torch.stack([functional.cross_entropy(logits, truth / 255), SUMMARY_WEIGHT * naming])


def train(seed: int, stages: Sequence[Stage]) -> Features:
    torch.manual_seed(seed)
    device = torch_device("auto")
    network: Features = Features().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for number, stage in enumerate(stages):
        train_stage(network, seed + 1000 * number, stage, device)
    return network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload, no-any-return]


def train_stage(network: Features, seed: int, stage: Stage, device: torch.device) -> None:
    steps, batch, rate, frozen = stage
    network.body[:frozen].eval().requires_grad_(False)
    optimiser = Muon(network, network.verdict, rate, steps)
    gains = [each.weight for each in network.body.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    has_bf16 = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    start_s, recent = time.monotonic(), deque[Tensor](maxlen=200)
    for step, parts in enumerate(batches(seed, steps, batch, device), 1):
        with torch.autocast(device.type, torch.bfloat16, has_bf16):
            losses = losses_of(network, *parts)
        optimiser.lower(losses.sum())
        for gain in gains:  # see Stage
            gain.data.clamp_(min=1e-3)
        recent.append(losses.detach())
        if step % 200 == 0:
            cells, naming = torch.stack(list(recent)).mean(dim=0).tolist()
            elapsed_s = time.monotonic() - start_s
            print(f"step {step} of {steps}: losses {cells:.4f}, {naming:.4f}; {elapsed_s:.0f} s", file=sys.stderr)


def to_onnx(network: Features, seed: int) -> bytes:
    drawn, typical = Drawn(seed + 1, len(SHAPES), 24), []
    for own, seen, *_ in (drawn[step] for step in range(len(SHAPES))):
        with torch.inference_mode():
            typical.append([seen.float().numpy(), network.describe(own.float())[0].numpy()])
    return to_int8_onnx(network, typical, INPUTS, OUTPUTS, free_axes=(0, 2, 3))


def trained_onnx(seed: int, steps: int | None) -> bytes:
    return to_onnx(train(seed, [stage._replace(steps=steps or stage.steps) for stage in STAGES]), seed)


if __name__ == "__main__":
    rebuild(__doc__, trained_onnx)
