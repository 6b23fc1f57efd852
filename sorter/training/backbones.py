"""Bodies made of torchvision's parts, and their pretrained weights."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import resnet18, vgg

from sorter.config.recipe import Backbone
from sorter.errors import BadInputError

FEATURES = 512  # the width of each backbone's last maps
VGG_LAYOUTS = {"vgg11": "A", "vgg13": "B"}
WEIGHTS_FILE = "model.safetensors"


class MixedPool(nn.Module):
    """2x2 pooling that takes half the largest value and half the mean."""

    def forward(self, maps: Tensor) -> Tensor:
        return 0.5 * (torch.max_pool2d(maps, 2) + nn.functional.avg_pool2d(maps, 2))


class Branches(nn.Module):
    """Backbones side by side. Each one's maps are averaged over the picture, and the results are joined."""

    def __init__(self, names: Sequence[Backbone], pretrained: Sequence[str]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(map(backbone, names))
        self.features = FEATURES * len(names)
        for name, branch, source in zip(names, self.branches, pretrained, strict=False):
            _load(branch, name, source)

    def forward(self, crops: Tensor) -> Tensor:
        return torch.cat([branch(crops).mean(dim=(2, 3)) for branch in self.branches], dim=1)


def backbone(name: Backbone) -> nn.Module:
    """The network's convolutions, under the names that torchvision's and timm's weights give them."""
    if name == "resnet18":
        return nn.Sequential(OrderedDict(list(resnet18().named_children())[:-2]))
    layers = vgg.make_layers(vgg.cfgs[VGG_LAYOUTS[name]], batch_norm=True)
    features = nn.Sequential(*(MixedPool() if isinstance(layer, nn.MaxPool2d) else layer for layer in layers))
    return nn.Sequential(OrderedDict(features=features))


def _load(branch: nn.Module, name: Backbone, source: str) -> None:
    path = Path(source, WEIGHTS_FILE) if Path(source).is_dir() else _downloaded(source)
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise BadInputError(f"{path} is missing or damaged. Download it again, and put it there.") from error
    wanted = branch.state_dict()
    if any(key not in weights or weights[key].shape != own.shape for key, own in wanted.items() if own.ndim):
        raise BadInputError(f"{source} does not hold the weights of {name} with batch norm. Give that network's.")
    branch.load_state_dict(weights, strict=False)  # the file has its own classifier too


def _downloaded(hub_name: str) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and seldom needed

    try:
        return Path(hf_hub_download(hub_name, WEIGHTS_FILE))
    except Exception as error:  # the hub's errors and its HTTP library's have no narrower common base
        raise BadInputError(
            f"{hub_name} is not a folder, and the Hugging Face hub did not serve a model of that name. "
            f"Check the name and the network, or give --pretrained a folder that holds {WEIGHTS_FILE}."
        ) from error
