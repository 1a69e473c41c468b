"""The Text Instance Segmentation (TIS) head, the first stage."""

import math
from typing import Any, NamedTuple

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import build_conv_block, build_zero_conv

TYPICAL_HEIGHT = 32  # of text, in input pixels
PRIOR_LOGIT = -2.5  # most of an image is background


class TISMaps(NamedTuple):
    """The first stage's outputs, each (N, H, W) float32. The paper has only `text`."""

    text: Tensor  # logit
    kernel: Tensor  # logit of the shrunk ribbon, which separates adjacent words
    log_height: Tensor  # log of the text height in pixels, which determines how far a kernel is expanded


@MODELS.register_module()
class TISHead(BaseModule):
    """Predict the first stage's text, kernel and text-height maps.

    Args:
        in_channels: Channels of the neck's output.
        module_loss: Config of the loss, which is called with the maps and the data samples.
        proposer: Config of the module that converts the maps into rectangles.
        channels: Channels of a 3 x 3 convolution before the output layer, or `None` to omit it.
        upsample: Upsampling factor of the maps, for a neck whose stride exceeds that of the targets.
    """

    def __init__(
        self,
        in_channels: int,
        module_loss: dict[str, Any],
        proposer: dict[str, Any],
        channels: int | None = None,
        upsample: int = 1,
    ) -> None:
        super().__init__()
        self.hidden = build_conv_block(in_channels, channels) if channels else nn.Identity()
        self.output = build_zero_conv(channels or in_channels, 3)
        self.output.bias = nn.Parameter(torch.tensor([PRIOR_LOGIT, PRIOR_LOGIT, math.log(TYPICAL_HEIGHT)]))
        self.upsample = upsample
        self.module_loss = MODELS.build(module_loss)
        self.proposer = MODELS.build(proposer)

    def forward(self, features: Tensor) -> TISMaps:
        """Return the maps for the neck's (N, C, H, W) `features`."""
        maps = self.output(self.hidden(features)).float()
        if self.upsample > 1:
            maps = F.interpolate(maps, scale_factor=self.upsample, mode='bilinear')
        return TISMaps(*maps.contiguous().unbind(1))
