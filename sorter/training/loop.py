"""The one training loop."""

from collections.abc import Callable

import torch

from sorter.errors import BadInputError, SorterError
from sorter.training.lessons import Lessons
from sorter.training.network import Network
from sorter.vision.preprocess import to_tensor


def torch_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise BadInputError("torch finds no CUDA device here. Leave out --device to train on the CPU.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def fit(
    network: Network,
    lessons: Lessons,
    steps: int,
    learning_rate: float,
    device: torch.device,
    on_step: Callable[[int, int], None],
) -> None:
    torch.backends.cudnn.deterministic = True
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, steps, pct_start=0.15)
    bf16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()  # emulated, it is slower than float
    for step in range(steps):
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
        on_step(step + 1, steps)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
