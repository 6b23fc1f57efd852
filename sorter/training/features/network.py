"""Model A's four convolutions, with two heads in the place of its fully connected layers."""

import torch
from torch import Tensor, nn

from sorter.config.recipe import load_recipe
from sorter.identify.comparison import DESCRIPTORS, SUMMARY_SIZE, Cells
from sorter.training.network import Stage


def _layer(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Features(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        model_a = load_recipe("default")
        sizes = zip([3, *model_a.widths], model_a.widths, model_a.kernels, strict=False)
        *stages, last = (Stage(*each, model_a) for each in sizes)
        self.body, self.last = nn.Sequential(*stages), nn.Sequential(last.conv, last.norm, last.activation)
        maps = sum(model_a.widths[-2:])
        self.descriptor = nn.Sequential(nn.Conv2d(maps, DESCRIPTORS, 1, bias=False), nn.BatchNorm2d(DESCRIPTORS))
        self.summary = nn.Sequential(nn.Linear(maps, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, SUMMARY_SIZE))
        self.near = nn.Sequential(_layer(3 * DESCRIPTORS, 64, 1), _layer(64, 48, 3))
        self.far = _layer(48, 48, 3, dilation=2)  # a finger or a label is known by its whole outline
        self.verdict = nn.Conv2d(96, len(Cells._fields), 1)

    def describe(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """For pictures (n, 3, rows, columns) from 0 to 255: each cell's descriptor, and one summary at any angle."""
        third = self.body(pictures / 64 - 2)
        maps = torch.cat([third, self.last(third)], dim=1)
        return self.descriptor(maps), self.summary(maps.mean(dim=(2, 3)))

    def compare(self, own: Tensor, seen: Tensor) -> Tensor:
        near = self.near(torch.cat([own, seen, (own - seen).abs()], dim=1))
        logits: Tensor = self.verdict(torch.cat([near, self.far(near)], dim=1))
        return logits

    def forward(self, pictures: Tensor, own: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        descriptors, summary = self.describe(pictures)
        return descriptors, summary, self.compare(own, descriptors)
