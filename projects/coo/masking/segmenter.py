"""Separate a sound effect's strokes from the artwork behind them with a small U-Net."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmengine.model import BaseModel
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import disable_autocast

UNSHUFFLE_FACTOR = 2  # moving pixel blocks into channels is several times faster than convolving at full resolution


def _build_conv(in_channels: int, out_channels: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    return ConvModule(in_channels, out_channels, 3, stride, dilation, dilation, norm_cfg={'type': 'BN'})


@MODELS.register_module()
class StrokeSegmenter(BaseModel):
    """Predict the stroke mask of a sound effect with a small U-Net.

    The input is that of `build_stroke_input`: a grayscale crop and its region's mask, with sides divisible by 16.

    Args:
        channels: Channel counts at strides 2, 4, 8 and 16.
        threshold: Probability above which a pixel is masked.
        **kwargs: Passed to mmengine's `BaseModel`.
    """

    def __init__(self, channels: Sequence[int] = (24, 40, 64, 64), threshold: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.threshold = threshold
        self.stem = nn.Sequential(
            _build_conv(2 * UNSHUFFLE_FACTOR**2, channels[0]), _build_conv(channels[0], channels[0])
        )
        self.down = nn.ModuleList(
            nn.Sequential(_build_conv(fine, coarse, 2), _build_conv(coarse, coarse))
            for fine, coarse in pairwise(channels)
        )
        self.context = _build_conv(channels[-1], channels[-1], dilation=2)
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1, bias=False) for fine, coarse in pairwise(channels))
        self.up = nn.ModuleList(_build_conv(fine, fine) for fine in channels[:-1])
        self.head = nn.Conv2d(channels[0], UNSHUFFLE_FACTOR**2, 1)

    def _compute_logits(self, inputs: Tensor) -> Tensor:
        blocks = F.pixel_unshuffle(inputs.float() / 127.5 - 1, UNSHUFFLE_FACTOR)
        levels = [self.stem(blocks.contiguous(memory_format=torch.channels_last) if self.training else blocks)]
        for down_block in self.down:
            levels.append(down_block(levels[-1]))
        features = levels[-1] + self.context(levels[-1])
        for level, projection, up_block in list(zip(levels, self.narrow, self.up, strict=False))[::-1]:
            features = up_block(level + F.interpolate(projection(features), scale_factor=2.0))
        return F.pixel_shuffle(self.head(features), UNSHUFFLE_FACTOR)[:, 0]

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = 'tensor') -> Any:
        """Return the logits, the masks for evaluation, or the losses.

        Args:
            inputs: (N, 2, H, W) values from 0 to 255.
            data_samples: Dict with the (N, H, W) `target_mask`, and the `valid_mask` of the pixels in the loss.
            mode: 'tensor' returns (N, H, W) logits. 'predict' returns a (3, H, W) boolean array per sample: the
                predicted, target and region masks. 'loss' returns a dict of losses.
        """
        logits = self._compute_logits(inputs)
        if mode == 'tensor':
            return logits
        with disable_autocast(logits):
            logits = logits.float()
            targets, valid_mask = data_samples['target_mask'].float(), data_samples['valid_mask'].float()
            if mode == 'predict':
                masks = logits.sigmoid() > self.threshold, targets > 0.5, inputs[:, 1] > 0
                return list(torch.stack(masks, 1).cpu().numpy())
            cross_entropy = F.binary_cross_entropy_with_logits(logits, targets, valid_mask, reduction='sum')
            cross_entropy = cross_entropy / valid_mask.sum().clamp(1)
            probabilities, targets = logits.sigmoid() * valid_mask, targets * valid_mask
            dice = (2 * (probabilities * targets).sum((1, 2)) + 10) / ((probabilities + targets).sum((1, 2)) + 10)
        return {'loss_ink': cross_entropy, 'loss_dice': 0.5 * (1 - dice.mean())}
