"""The detector's network: a small U-Net. It works at a quarter of the size, where wide layers cost little."""

from torch import Tensor, nn
from torch.nn import functional

from sorter.vision.detector import BLOCK_CELLS, MAPS
from sorter.vision.planes import LEVEL_ZERO, PLANES


def _layer(inputs: int, outputs: int, side: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = dilation * ((side - 1) // 2)
    convolution = nn.Conv2d(inputs, outputs, side, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(_layer(PLANES, 16, side=4, stride=2), _layer(16, 48, stride=2), _layer(48, 48)),
                nn.Sequential(_layer(48, 64, stride=2), _layer(64, 64), _layer(64, 64)),
                nn.Sequential(_layer(64, 128, stride=2), _layer(128, 128), _layer(128, 128, dilation=2)),
            ]
        )
        self.narrow = nn.ModuleList([_layer(128, 64, side=1), _layer(64, 48, side=1)])
        self.up = nn.ModuleList([nn.Sequential(_layer(64, 64), _layer(64, 64)), _layer(48, 64)])
        self.head = nn.Conv2d(64, MAPS * BLOCK_CELLS**2, 1)

    def forward(self, planes: Tensor) -> Tensor:
        """From bytes (n, rows, columns, planes) to logits (n, rows / 4, columns / 4, maps * 4 * 4)."""
        features = (planes.float() - LEVEL_ZERO).permute(0, 3, 1, 2)
        skips = []
        for stage in self.down:
            skips.append(features := stage(features))
        for narrow, stage, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            features = stage(functional.interpolate(narrow(features), scale_factor=2.0) + skip)
        logits: Tensor = self.head(features).permute(0, 2, 3, 1)
        return logits
