"""Trains the detector from a seed, and writes it as an int8 ONNX network. `make detector` runs this."""

import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from typing import NamedTuple

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional

from sorter.training.detector.examples import Example, draw_example
from sorter.training.detector.network import UNet
from sorter.training.export import to_int8_onnx
from sorter.training.muon import WARM_UP_STEPS, Muon
from sorter.training.rebuild import rebuild
from sorter.vision.detector import BLOCK_CELLS, MAPS
from sorter.vision.planes import LEVEL_ZERO

SHAPES = ((96, 128), (112, 144), (96, 128), (48, 144))  # of the batches, in turn
BATCH = 16
FRESH, POOL = 3, 2500  # drawing is slow, so a step adds only a few examples to a pool of the latest, one for each shape


class Stage(NamedTuple):
    steps: int
    rate: float
    close_call_share: float  # of the examples


STAGES = Stage(48_000, 0.003, 0), Stage(7_000, 0.0008, 0.55)


def _draw(seed: int, step: int, count: int, close_call_share: float = 0) -> list[Example]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng([seed, step])
    shape = SHAPES[step % len(SHAPES)]
    return [draw_example(rng, shape, close_call_share > 0 and rng.random() < close_call_share) for _ in range(count)]


def batches(seed: int, stage: Stage) -> Iterator[tuple[Tensor, Tensor]]:
    """A second process draws ahead. Each step's examples have their own seed, so its pace changes nothing."""
    rng = np.random.default_rng(seed)
    pools: list[deque[Example]] = [deque(maxlen=POOL) for _ in SHAPES]
    with ProcessPoolExecutor(1, get_context("spawn")) as drawer:
        jobs = (
            drawer.submit(_draw, seed, step, BATCH if step < WARM_UP_STEPS else FRESH, stage.close_call_share)
            for step in range(stage.steps)
        )
        ahead = deque(islice(jobs, 50))
        for step in range(stage.steps):
            ahead += islice(jobs, 1)
            pool = pools[step % len(SHAPES)]
            pool += ahead.popleft().result()
            examples = [_varied(pool[index], rng) for index in rng.integers(len(pool), size=BATCH)]
            planes, answers = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
            yield planes, answers


def _varied(example: Example, rng: np.random.Generator) -> Example:
    way = int(rng.integers(-1, 3))
    return example if way == 2 else Example(cv2.flip(example.planes, way), cv2.flip(example.answer, way))


def loss_of(logits: Tensor, answers: Tensor) -> Tensor:
    """Cross-entropy; and Dice for each picture, so that one faint item on an empty belt is worth finding."""
    count, rows, columns, _ = logits.shape
    blocks = answers.view(count, rows, BLOCK_CELLS, columns, BLOCK_CELLS, -1).permute(0, 1, 3, 5, 2, 4).flatten(4)
    truth, weight = blocks[..., :MAPS, :].float(), blocks[..., MAPS:, :].float() / 2
    logits = logits.view(truth.shape)
    chance = logits.sigmoid()
    dice = (2 * (chance * truth).sum((1, 2, 4)) + 20) / ((chance + truth).sum((1, 2, 4)) + 20)
    return functional.binary_cross_entropy_with_logits(logits, truth, weight) + 0.5 * (1 - dice).mean()


def train(seed: int, stages: Sequence[Stage]) -> UNet:
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # the other core draws
    network: UNet = UNet().to(memory_format=torch.channels_last)
    for number, stage in enumerate(stages):
        _train_stage(network, seed + 1000 * number, stage)
    return network.eval()


def _train_stage(network: UNet, seed: int, stage: Stage) -> None:
    steps, rate, _ = stage
    optimiser = Muon(network, network.head, rate, steps)
    has_bf16 = torch.cpu._is_avx512_bf16_supported()  # without it, bf16 is slower than float

    @torch.compile(dynamic=False)
    def batch_loss(planes: Tensor, answers: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, has_bf16):
            logits = network(planes)
        return loss_of(logits.float(), answers)

    start_s, losses = time.monotonic(), deque[float](maxlen=500)
    for step, (planes, answers) in enumerate(batches(seed, stage), 1):
        loss = batch_loss(planes, answers)
        optimiser.lower(loss)
        losses.append(loss.item())
        if step % 1000 == 0:
            print(
                f"step {step} of {steps}: loss {np.mean(losses):.4f}, {time.monotonic() - start_s:.0f} s",
                file=sys.stderr,
            )


def to_onnx(network: UNet, seed: int) -> bytes:
    typical = [[example.planes[None]] for example in _draw(seed, len(SHAPES) * STAGES[0].steps, 100)]
    return _fed_with_bytes(to_int8_onnx(network, typical, ["planes"], free_axes=(1, 2)))


def _fed_with_bytes(network_onnx: bytes) -> bytes:
    """The export turns the input's bytes into floats, and those into the very same bytes. That takes 6% of its time."""
    model = onnx.load_from_string(network_onnx)
    first = {node.op_type: node for node in reversed(model.graph.node)}
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    assert [stored[name].item() for name in first["QuantizeLinear"].input[1:]] == [1, LEVEL_ZERO]
    first["Transpose"].input[0], first["Transpose"].output[0] = "planes", first["QuantizeLinear"].output[0]
    for kind in ("Cast", "Sub", "QuantizeLinear"):
        model.graph.node.remove(first[kind])
    return bytes(model.SerializeToString())


def trained_onnx(seed: int, steps: int | None) -> bytes:
    return to_onnx(train(seed, [stage._replace(steps=steps or stage.steps) for stage in STAGES]), seed)


if __name__ == "__main__":
    rebuild(__doc__, trained_onnx)
