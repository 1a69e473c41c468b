"""The encoder that maps canvases to one feature vector per cell."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from mmocr.structures import TextRecogDataSample
from torch import Tensor, nn
from torch.nn import functional as F

from coo.recognition.attention.canvas import STRIDE
from nask.models.layers import build_conv_block, disable_autocast

OUTSIDE_CONTRAST = 0.3  # pixels well outside the polygon are attenuated, not zeroed, since polygons are inexact
WAVELENGTHS = (5, 10, 20, 40)  # of the sinusoidal positional encoding, in cells


class _FusedBackbone(nn.Module):
    """A backbone whose maps of strides 8 and 16 are fused at stride 8."""

    def __init__(self, trunk: dict[str, Any], in_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.trunk = MODELS.build(trunk)
        self.fine, self.coarse = (build_conv_block(width, channels, kernel_size=1) for width in in_channels)
        self.mixer = build_conv_block(channels, channels)

    def init_weights(self) -> None:
        self.trunk.init_weights()

    def forward(self, images: Tensor) -> Tensor:
        fine, coarse = self.trunk(images.contiguous(memory_format=torch.channels_last))
        fused = self.fine(fine) + F.interpolate(self.coarse(coarse), scale_factor=2)
        return fused + self.mixer(fused)


@MODELS.register_module()
class CanvasEncoder(BaseModule):
    """Encode the canvases of `CanvasCrop`, normalized to [-1, 1], into one feature vector per cell.

    Args:
        trunk: Config of a backbone that returns maps of strides 8 and 16.
        in_channels: Channels of those two maps.
        channels: Output channels.
    """

    def __init__(self, trunk: dict[str, Any], in_channels: Sequence[int] = (128, 256), channels: int = 160) -> None:
        super().__init__()
        self.convolutions = _FusedBackbone(trunk, in_channels, channels)
        self.places = nn.Linear(4 * len(WAVELENGTHS) + 1, channels)  # projects the positional encoding and the mask
        self.norm = nn.LayerNorm(channels)
        self.to(memory_format=torch.channels_last)

    def forward(self, canvases: Tensor, data_samples: Sequence[TextRecogDataSample]) -> Tensor:
        """Return (N, views, cells, channels) features for (N, 3 * views, H, W) `canvases`.

        A batch is padded to its largest sides, so canvases are grouped by the `img_shape` in `data_samples`, and each
        group is cropped and encoded separately.
        """
        groups: dict[tuple[int, int], list[int]] = {}
        for index, sample in enumerate(data_samples):
            groups.setdefault(tuple(sample.img_shape), []).append(index)
        encoded = [
            self._encode_canvases(canvases[indices, :, :height, :width]) for (height, width), indices in groups.items()
        ]
        order = torch.tensor([index for indices in groups.values() for index in indices]).argsort()
        return torch.cat(encoded)[order]

    def _encode_canvases(self, canvases: Tensor) -> Tensor:
        views = canvases.unflatten(1, (-1, 3)).flatten(0, 1)[:, 1:]
        return self.encode_views(views).unflatten(0, (len(canvases), -1))

    def encode_views(self, views: Tensor) -> Tensor:
        """Return (N, cells, channels) features for (N, 2, H, W) `views`: the grayscale region and its mask."""
        gray, mask = views[:, :1], F.avg_pool2d(views[:, 1:], STRIDE) / 2 + 0.5
        dilated_mask = F.interpolate(
            (4 * F.avg_pool2d(mask, 3, 1, 1)).clamp(max=1), scale_factor=STRIDE, mode='bilinear'
        )
        features = self.convolutions(
            (2 * gray * (OUTSIDE_CONTRAST + (1 - OUTSIDE_CONTRAST) * dilated_mask)).expand(-1, 3, -1, -1)
        )
        with disable_autocast(features):
            encoding = _compute_positional_encoding(mask).expand(mask.shape[0], -1, -1)
            encoding = torch.cat([encoding, 2 * mask.flatten(1)[..., None]], 2)
            return self.norm(features.flatten(2).transpose(1, 2).float() + self.places(encoding))


def _compute_positional_encoding(feature_map: Tensor) -> Tensor:
    """Return (1, H * W, channels) sinusoids of each cell's offset from the center of an (N, C, H, W) `feature_map`."""
    unit_map = torch.ones_like(feature_map[0, 0], dtype=torch.float32)
    offsets = [(unit_map.cumsum(axis) - (unit_map.sum(axis, keepdim=True) + 1) / 2).flatten() for axis in (0, 1)]
    phases = (torch.stack(offsets, 1)[..., None] * (2 * torch.pi / unit_map.new_tensor(WAVELENGTHS))).flatten(1)
    return torch.cat([phases.sin(), phases.cos()], 1)[None]
