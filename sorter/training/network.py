"""The networks: a body that finds features, then fully connected layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import MLP

from sorter.config.recipe import Recipe
from sorter.records import Array
from sorter.training.backbones import Branches

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid}


class Stage(nn.Module):
    """A convolution, its activation, and 2x2 pooling."""

    def __init__(self, inputs: int, outputs: int, kernel: int, recipe: Recipe) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=not recipe.batch_norm)
        self.norm = nn.BatchNorm2d(outputs) if recipe.batch_norm else nn.Identity()
        self.activation = ACTIVATIONS[recipe.activation]()
        self.dropout = nn.Dropout(recipe.dropout)
        self.pool = nn.MaxPool2d(2) if recipe.pooling == "max" else nn.AvgPool2d(2)
        self._may_pool_first = recipe.pooling == "max" and not recipe.dropout

    def forward(self, maps: Tensor) -> Tensor:
        # While the norm's gains are positive these are one function. The first has a quarter of the
        # values to normalise; the second folds into a single int8 convolution.
        if self.training and self._may_pool_first:
            pooled: Tensor = self.activation(self.norm(self.pool(self.conv(maps))))
        else:
            pooled = self.pool(self.dropout(self.activation(self.norm(self.conv(maps)))))
        return pooled


class Network(nn.Module):
    def __init__(self, recipe: Recipe, products: int) -> None:
        super().__init__()
        inputs = [1 if recipe.levels == "grey" else 3, *recipe.widths]
        self.stages = [Stage(*sizes, recipe) for sizes in zip(inputs, recipe.widths, recipe.kernels, strict=False)]
        self.body: nn.Module
        if recipe.backbones:
            self.body = Branches(recipe.backbones, recipe.pretrained)
            features = self.body.features
        else:
            self.body = nn.Sequential(*self.stages)
            features = recipe.widths[-1] * (recipe.input_px >> len(recipe.widths)) ** 2
        sizes = [*recipe.hidden, products + recipe.can_refuse]
        self.head = MLP(features, sizes, activation_layer=ACTIVATIONS[recipe.activation])
        if recipe.initialisation == "he":
            for layer in (self.head if recipe.pretrained else self).modules():
                if isinstance(layer, nn.Conv2d | nn.Linear):
                    nn.init.kaiming_normal_(layer.weight)
                    if layer.bias is not None:
                        nn.init.zeros_(layer.bias)

    def forward(self, crops: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(crops).flatten(1))
        return logits

    @torch.no_grad()
    def keep_gains_positive(self) -> None:
        for stage in self.stages:
            if isinstance(stage.norm, nn.BatchNorm2d):
                stage.norm.weight.clamp_(min=1e-3)

    def weighted_layers(self) -> list[nn.Conv2d | nn.Linear]:
        return [layer for layer in self.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]

    @torch.no_grad()
    def resume(self, layers: Sequence[tuple[Array, Array]], crops: Tensor) -> None:
        """Takes the (weight, bias) of each layer of an exported network, whose norms were folded away.

        Each norm is set to undo itself on `crops`, so the network starts as the same function.
        """
        for stage, (weight, bias) in zip(self.stages, layers, strict=False):
            assert isinstance(stage.norm, nn.BatchNorm2d)
            stage.conv.weight.copy_(torch.from_numpy(weight))
            sums = stage.pool(stage.conv(crops))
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
            crops = stage.activation(sums + torch.from_numpy(bias)[:, None, None])
        skip = len(self.stages)
        for layer, (weight, bias) in zip(self.weighted_layers()[skip:], layers[skip:], strict=True):
            layer.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})


def parameter_count(recipe: Recipe, products: int) -> int:
    with torch.device("meta"):  # shapes without memory
        return sum(weights.numel() for weights in Network(recipe.changed(pretrained=[]), products).parameters())
