"""The neck: attention on the backbone's coarsest level, then a top-down path to its finest."""

import inspect
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.assembly import FeatureMaps, build_module, to_levels
from nask.models.layers import ResidualStack, build_conv_block, build_valid_mask


@MODELS.register_module()
class GSCANeck(BaseModule):
    """Fuse the backbone's levels top-down into a single feature map, with attention on the coarsest level.

    With a single level, this is the paper's neck: a 1 x 1 convolution, then attention.

    Args:
        in_channels: Channels of the backbone's levels, finest first.
        channels: Channels on each level; the first is the output's. Each entry beyond the backbone's levels adds
            a level of half the resolution.
        attention: Config of a module that keeps its input's shape, or `None`. Its `channels` or `in_channels` are
            inferred. If its `forward` has a second parameter, that gets `GSCA`'s `valid_mask`.
        dilations: Dilations of residual convolutions on the coarsest level, which enlarge the receptive field
            for very large text.
        depths: Number of residual convolutions after the fusion on each of the other levels, finest first.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        channels: Sequence[int],
        attention: dict[str, Any] | None = None,
        dilations: Sequence[int] = (),
        depths: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        in_channels = [in_channels] if isinstance(in_channels, int) else in_channels
        input_count = len(in_channels)
        self.laterals = nn.ModuleList(
            build_conv_block(*pair, kernel_size=1) for pair in zip(in_channels, channels[:input_count], strict=True)
        )
        self.added_levels = nn.ModuleList(
            build_conv_block(*pair, stride=2) for pair in pairwise(channels[input_count - 1 :])
        )
        self.context = ResidualStack(channels[-1], dilations)
        self.attention = build_module(attention, channels=channels[-1], in_channels=channels[-1]) if attention else None
        # On each level: a 1 x 1 channel reduction of the level above, a 3 x 3 fusion, and residual refinement.
        self.narrowers = nn.ModuleList(nn.Conv2d(upper, lower, 1) for lower, upper in pairwise(channels))
        self.mixers = nn.ModuleList(build_conv_block(width, width) for width in channels[:-1])
        sizes = zip(channels[:-1], depths or [0] * len(self.mixers), strict=True)
        self.refiners = nn.ModuleList(ResidualStack(width, [1] * depth) for width, depth in sizes)

    def forward(self, levels: FeatureMaps, valid_ratios: Tensor | None = None) -> Tensor:
        """Return the fused map at the resolution of the first of the backbone's `levels`.

        `valid_ratios` is (N, 2): the fraction of the padded batch's height and width that each image fills.
        """
        laterals = [lateral(level) for lateral, level in zip(self.laterals, to_levels(levels), strict=True)]
        for downsample in self.added_levels:
            laterals.append(downsample(laterals[-1]))
        fused = self.context(laterals[-1])
        if self.attention is not None:
            accepts_mask = len(inspect.signature(self.attention.forward).parameters) > 1
            fused = self.attention(fused, *([build_valid_mask(fused, valid_ratios)] if accepts_mask else []))
        for index in reversed(range(len(self.mixers))):
            lateral = laterals[index]
            context = F.interpolate(self.narrowers[index](fused), size=lateral.shape[2:], mode='nearest')
            fused = self.refiners[index](self.mixers[index](lateral + context))
        return fused
