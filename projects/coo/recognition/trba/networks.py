"""TRBA's ResNet (Cheng et al., FAN) and BiLSTM."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn

from nask.models.layers import build_conv_block, disable_autocast


def _build_conv_norm(
    in_channels: int, out_channels: int, kernel_size: int, stride: Any = 1, padding: Any = 0
) -> nn.Sequential:
    conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels))


class _ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first = build_conv_block(in_channels, out_channels)
        self.second = _build_conv_norm(out_channels, out_channels, 3, padding=1)
        self.shortcut = nn.Identity() if in_channels == out_channels else _build_conv_norm(in_channels, out_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        return (self.second(self.first(features)) + self.shortcut(features)).relu()


@MODELS.register_module()
class FANResNet(BaseModule):
    """Extract features with the ResNet of FAN, TRBA's backbone.

    Args:
        channels: Output channels. The earlier stages' widths are fractions of it.
        blocks: Number of residual blocks in each of the four stages.
    """

    def __init__(self, channels: int = 512, blocks: Sequence[int] = (1, 2, 5, 3)) -> None:
        super().__init__()
        widths = channels // 8, channels // 4, channels // 2, channels, channels
        self.stem = nn.Sequential(build_conv_block(3, channels // 16), build_conv_block(channels // 16, widths[0]))
        self.pools = nn.ModuleList([nn.MaxPool2d(2), nn.MaxPool2d(2), nn.MaxPool2d(2, (2, 1), (0, 1)), nn.Identity()])
        self.stages = nn.ModuleList(
            nn.Sequential(*(_ResidualBlock(widths[stage + bool(block)], widths[stage + 1]) for block in range(count)))
            for stage, count in enumerate(blocks)
        )
        output_layers = nn.Sequential(
            _build_conv_norm(channels, channels, 2, (2, 1), (0, 1)),
            nn.ReLU(),
            _build_conv_norm(channels, channels, 2),
            nn.ReLU(),
        )
        self.closers = nn.ModuleList([*(build_conv_block(width, width) for width in widths[1:4]), output_layers])

    def forward(self, images: Tensor) -> Tensor:
        """Return the feature map of (N, 3, H, W) `images`.

        A width of 100 gives 26 columns. Heights of 32, 64 and 100 give 1, 3 and 5 rows.
        """
        features = self.stem(images.contiguous(memory_format=torch.channels_last))
        for pool, stage, transition in zip(self.pools, self.stages, self.closers, strict=True):
            features = transition(stage(pool(features)))
        return features


@MODELS.register_module()
class BiLSTMEncoder(BaseModule):
    """Encode a feature map as a sequence with two bidirectional LSTMs.

    Args:
        in_channels: Channels of the feature map.
        hidden: Hidden size of each LSTM direction, and the output channels.
        two_dimensional: Whether to concatenate the map's rows, for 2D attention, instead of averaging them.
    """

    def __init__(self, in_channels: int = 512, hidden: int = 256, two_dimensional: bool = False) -> None:
        super().__init__()
        self.two_dimensional = two_dimensional
        self.lstms = nn.ModuleList(
            nn.LSTM(size, hidden, batch_first=True, bidirectional=True) for size in (in_channels, hidden)
        )
        self.linears = nn.ModuleList(nn.Linear(2 * hidden, hidden) for _ in self.lstms)

    def forward(self, features: Tensor, data_samples: Any = None) -> Tensor:
        """Return the (N, steps, hidden) sequence for (N, C, H, W) `features`. `data_samples` is unused."""
        with disable_autocast(features):
            steps = (features.flatten(2) if self.two_dimensional else features.mean(2)).transpose(1, 2).float()
            for lstm, linear in zip(self.lstms, self.linears, strict=True):
                steps = linear(lstm(steps)[0])
            return steps
