"""The CTC recognizer's backbone, and its encoder of the vertical and the horizontal sequence."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn

from nask.models.layers import ResidualStack, build_conv_block, disable_autocast


def pool_rows_and_columns(features: Tensor) -> Tensor:
    """Return (2, N, side, C): the maximum of each row, and of each column, of (N, C, side, side) `features`."""
    side = features.shape[2]
    return torch.stack([nn.functional.max_pool2d(features, window).flatten(2).mT for window in ((1, side), (side, 1))])


@MODELS.register_module()
class ReaderBackbone(BaseModule):
    """Run an ImageNet backbone on `ReaderCrop`'s grayscale channel, add its mask, and apply dilated convolutions.

    Args:
        trunk: Config of a backbone that returns one map.
        in_channels: Channels of that map.
        dilations: Dilations of the residual convolutions that enlarge the receptive field.
        out_channels: Output channels.
    """

    def __init__(
        self, trunk: dict[str, Any], in_channels: int = 128, dilations: Sequence[int] = (2,), out_channels: int = 192
    ) -> None:
        super().__init__()
        self.trunk = MODELS.build(trunk)
        self.mask = nn.Conv2d(1, in_channels, 3, padding=1)
        self.top = nn.Sequential(
            ResidualStack(in_channels, dilations), build_conv_block(in_channels, out_channels, kernel_size=1)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        """Return one feature map for each of the N * S squares in (N, 3, S * side, side) `images`."""
        squares = images.unflatten(2, (-1, images.shape[3])).transpose(1, 2).flatten(0, 1)
        (features,) = self.trunk(squares[:, :1].expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))
        return self.top(features + self.mask(nn.functional.adaptive_avg_pool2d(squares[:, 2:], features.shape[2:])))


@MODELS.register_module()
class TwoAxisEncoder(BaseModule):
    """Encode a square feature map with a BiLSTM, both as a sequence of rows and as a sequence of columns.

    Args:
        channels: Channels of the feature map.
        hidden: Hidden size of each LSTM direction.
    """

    def __init__(self, channels: int = 192, hidden: int = 96) -> None:
        super().__init__()
        self.axes = nn.Parameter(torch.zeros(2, 1, 1, channels))
        self.norm = nn.LayerNorm(channels)
        self.context = nn.LSTM(channels, hidden, batch_first=True, bidirectional=True)

    def forward(self, features: Tensor, data_samples: Any = None) -> Tensor:
        """Return (2, N, side, 2 * hidden) steps for (N, C, side, side) `features`. `data_samples` is unused."""
        with disable_autocast(features):
            steps = (self.norm(pool_rows_and_columns(features).float()) + self.axes).flatten(0, 1)
            return self.context(steps)[0].unflatten(0, (2, -1))
