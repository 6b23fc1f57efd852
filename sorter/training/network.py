"""Model A: convolutions, each followed by max pooling, then fully connected layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import MLP

from sorter.config.recipe import Recipe
from sorter.records import Array


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        # While the norm's gains are positive these are one function. The first has a quarter of the
        # values to normalise; the second folds into a single int8 convolution.
        if self.training:
            return torch.relu(self.norm(torch.max_pool2d(self.conv(maps), 2)))
        return torch.max_pool2d(torch.relu(self.norm(self.conv(maps))), 2)


class Network(nn.Module):
    def __init__(self, recipe: Recipe, outputs: int) -> None:
        super().__init__()
        self.stages = list(map(Stage, [3, *recipe.widths], recipe.widths, recipe.kernels))
        self.body = nn.Sequential(*self.stages)
        side = recipe.input_px >> len(recipe.widths)
        self.head = MLP(recipe.widths[-1] * side * side, [*recipe.hidden, outputs])

    def forward(self, crops: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(crops).flatten(1))
        return logits

    @torch.no_grad()
    def keep_gains_positive(self) -> None:
        for stage in self.stages:
            stage.norm.weight.clamp_(min=1e-3)

    def weighted_layers(self) -> list[nn.Conv2d | nn.Linear]:
        return [layer for layer in self.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]

    @torch.no_grad()
    def resume(self, layers: Sequence[tuple[Array, Array]], crops: Tensor) -> None:
        """Takes the (weight, bias) of each layer of an exported network, whose norms were folded away.

        Each norm is set to undo itself on `crops`, so the network starts as the same function.
        """
        for stage, (weight, bias) in zip(self.stages, layers, strict=False):
            stage.conv.weight.copy_(torch.from_numpy(weight))
            sums = torch.max_pool2d(stage.conv(crops), 2)
            variance, mean = torch.var_mean(sums, dim=(0, 2, 3))
            stage.norm.load_state_dict(
                {
                    "running_mean": mean,
                    "running_var": variance,
                    "weight": (variance + stage.norm.eps).sqrt(),
                    "bias": mean + torch.from_numpy(bias),
                },
                strict=False,
            )
            crops = torch.relu(sums + torch.from_numpy(bias)[:, None, None])
        skip = len(self.stages)
        for layer, (weight, bias) in zip(self.weighted_layers()[skip:], layers[skip:], strict=True):
            layer.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
