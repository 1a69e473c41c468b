"""The Fiducial pOint eXpression (FOX) head, the second stage."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import ResidualStack, build_conv_block, build_zero_conv
from nask.models.roi.extractors import POSITION_CHANNELS, RoIFeatures
from nask_core.detection.fox_maps import FOXMaps, decode_fox_maps

CENTER_LINE_PRIOR_LOGIT = -1.5  # the center line covers about a fifth of an RoI


@MODELS.register_module()
class FOXHead(BaseModule):
    """Predict the paper's six maps for each RoI: s, the center line, and the cosine and sine of theta and of phi.

    Args:
        in_channels: Channels of the neck's output.
        module_loss: Config of the loss, which is called with the maps and the RoIs' targets.
        postprocessor: Config of the module that decodes the maps into polygons.
        channels: Channels of the 3 x 3 convolutions.
        dilations: Dilation of each 3 x 3 convolution.
        upsample: Ratio of the maps' resolution to that of the RoI features.
        check_loss: Config of the loss for a seventh map, the quality logit, which predicts how well the decoded
            polygon fits a word. `None` omits that map.
    """

    def __init__(
        self,
        in_channels: int,
        module_loss: dict[str, Any],
        postprocessor: dict[str, Any],
        channels: int = 64,
        dilations: Sequence[int] = (1, 2, 1),
        upsample: int = 4,
        check_loss: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.network = nn.Sequential(
            build_conv_block(in_channels + POSITION_CHANNELS, channels, kernel_size=1),
            ResidualStack(channels, dilations),
            output := build_zero_conv(channels, 7 if check_loss else 6),
        )
        # From a bias of zero, Adam makes every weight negative, and the center line stays below 0.5 for many epochs.
        output.bias = nn.Parameter(torch.tensor([0, CENTER_LINE_PRIOR_LOGIT] + [0.0] * (output.out_channels - 2)))
        self.upsample = upsample
        self.module_loss = MODELS.build(module_loss)
        self.check_loss = MODELS.build(check_loss) if check_loss else None
        self.postprocessor = MODELS.build(postprocessor)

    def forward(self, pooled: RoIFeatures) -> FOXMaps:
        """Return the maps of the `pooled` RoIs, decoded into the network's input pixels."""
        raw_maps = self.predict_raw_maps(pooled.features)
        points = pooled.compute_points((raw_maps.shape[2], raw_maps.shape[3])).detach()
        return decode_fox_maps(raw_maps.contiguous(), points, torch)

    def predict_raw_maps(self, features: Tensor, upsample: int | None = None) -> Tensor:
        """Return the undecoded (R, 6 or 7, rows, columns) output for `features`; `upsample` overrides the head's."""
        # The paper upsamples before its 1 x 1 convolution. Both are linear, so this order is equivalent and cheaper.
        return F.interpolate(self.network(features).float(), scale_factor=upsample or self.upsample, mode='bilinear')
