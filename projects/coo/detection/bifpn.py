"""ABCNet v2's neck: the bidirectional feature pyramid of EfficientDet (Tan et al., 2020)."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import build_conv_block


def _downsample_level(level: Tensor) -> Tensor:
    return F.max_pool2d(level, 3, stride=2, padding=1)


class _WeightedFusion(nn.Module):
    """A learned weighted mean of `input_count` maps of equal size, followed by a convolution."""

    def __init__(self, input_count: int, channels: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(input_count))
        self.conv = build_conv_block(channels, channels)

    def forward(self, *maps: Tensor) -> Tensor:
        weights = self.weights.relu()
        weights = weights / (weights.sum() + 1e-4)
        return self.conv(sum(weight * feature_map for weight, feature_map in zip(weights, maps, strict=True)))


class _BiFPNLayer(nn.Module):
    """A top-down pass followed by a bottom-up pass."""

    def __init__(self, level_count: int, channels: int) -> None:
        super().__init__()
        self.downward = nn.ModuleList(_WeightedFusion(2, channels) for _ in range(level_count - 1))
        self.upward = nn.ModuleList(_WeightedFusion(count, channels) for count in [3] * (level_count - 2) + [2])

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        fused = list(levels)
        for index in reversed(range(len(levels) - 1)):
            fused[index] = self.downward[index](levels[index], F.interpolate(fused[index + 1], levels[index].shape[2:]))
        for index, fusion in enumerate(self.upward, 1):
            skip_inputs = [levels[index]] if index < len(levels) - 1 else []
            fused[index] = fusion(fused[index], _downsample_level(fused[index - 1]), *skip_inputs)
        return fused


@MODELS.register_module()
class BiFPN(BaseModule):
    """Fuse a backbone's maps with a bidirectional feature pyramid.

    Args:
        in_channels: Channels of each backbone map.
        channels: Channels of each output map.
        levels: Number of output maps. Levels beyond the backbone's are pooled from its last map.
        repeats: Number of top-down and bottom-up layers.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 160, levels: int = 5, repeats: int = 2) -> None:
        super().__init__()
        self.level_count = levels
        self.laterals = nn.ModuleList(build_conv_block(width, channels, kernel_size=1) for width in in_channels)
        self.passes = nn.Sequential(*(_BiFPNLayer(levels, channels) for _ in range(repeats)))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Return the pyramid's (N, channels, H, W) maps for the backbone's `features`, finest first."""
        levels = [lateral(level) for lateral, level in zip(self.laterals, features, strict=True)]
        while len(levels) < self.level_count:
            levels.append(_downsample_level(levels[-1]))
        return self.passes(levels)
