"""The head that estimates a page's scale from its content."""

import math
from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import ResidualStack, build_conv_block, build_zero_conv, compute_weighted_mean, disable_autocast

TYPICAL_SHORT_SIDE = 640


@MODELS.register_module()
class ScaleHead(BaseModule):
    """Estimate the log of a page's shorter side in input pixels, as a confidence-weighted mean over the cells.

    Dialogue, lines and screentone have a similar size on every page, so a single panel is sufficient.
    The head trains on the samples that have a `short_side`, which `RandomTextCrop` sets.

    Args:
        in_channels: Channels of the neck's output.
        channels: Channels of the hidden convolutions.
        pooling: Kernel size of the average pooling before them.
        loss_weight: Weight of `loss_scale_guess`.
    """

    def __init__(self, in_channels: int, channels: int = 48, pooling: int = 4, loss_weight: float = 0.5) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.AvgPool2d(pooling),
            build_conv_block(in_channels, channels),
            ResidualStack(channels, (1,)),
            build_zero_conv(channels, 2),
        )
        self.loss_weight = loss_weight

    def forward(self, features: Tensor) -> Tensor:
        """Return the (N,) log of each page's shorter side from the (N, C, H, W) `features`."""
        log_ratios, confidence_logits = self.network(features).float().flatten(2).unbind(1)
        with disable_autocast(log_ratios):
            return math.log(TYPICAL_SHORT_SIDE) + (log_ratios * confidence_logits.softmax(1)).sum(1)

    def loss(self, features: Tensor, data_samples: Sequence[TextDetDataSample]) -> dict[str, Tensor]:
        """Return the smooth L1 loss of the estimates from `features`, over the `data_samples` with a `short_side`."""
        estimates = self(features)
        short_sides = estimates.new_tensor([sample.get('short_side') or 0 for sample in data_samples])
        errors = F.smooth_l1_loss(estimates, short_sides.clamp(min=1).log(), reduction='none', beta=0.1)
        has_target = (short_sides > 0).to(torch.float32)
        return {'loss_scale_guess': self.loss_weight * compute_weighted_mean(errors, has_target)}
