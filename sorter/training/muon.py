"""The optimiser of the shipped networks. Muon needs about half the steps that Adam does."""

import torch
from torch import Tensor, nn

WARM_UP_STEPS, DECAY_SHARE = 200, 0.7


class Muon:
    """For the convolutions of a channels-last network. Its last layer and all else get AdamW."""

    def __init__(self, network: nn.Module, last: nn.Conv2d, rate: float, steps: int) -> None:
        self._network, self._rate, self._steps, self._step = network, rate, steps, 0
        weights = [each for each in network.parameters() if each.requires_grad]
        self._kernels = [each for each in weights if each.ndim == 4 and each is not last.weight]
        others = [each for each in weights if not any(each is kernel for kernel in self._kernels)]
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]  # these share their memory
        self._optimisers = [
            torch.optim.Muon(self._matrices, rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, rate, weight_decay=0),
        ]

    def lower(self, loss: Tensor) -> None:
        self._network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        self._step += 1
        share = min(self._step / WARM_UP_STEPS, 1, (1 - self._step / self._steps) / DECAY_SHARE)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._rate * share
            optimiser.step()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).flatten(1)
