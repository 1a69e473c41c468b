"""RoI extractors: GeoAlign (the paper's Equations 6 and 7) with its warp network, and the two baselines.

RoIs are (R, 6): the image index, center x and y, width and height in input pixels, and the angle in radians.
Hp x Wp is `output_size`, and k is `sampling_ratio`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from geoalign import geo_align, sample_points
from nask.models.layers import ResidualStack, build_conv_block, build_zero_conv

IDENTITY_WARP = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
POSITION_CHANNELS = 8  # of the positional encoding that is appended to the pooled features


class RoIFeatures(NamedTuple):
    """The pooled features of a batch of RoIs, and the warp through which they were sampled."""

    features: Tensor  # (R, C + POSITION_CHANNELS, Hp, Wp)
    rois: Tensor  # (R, 6)
    warp: Tensor  # (R, k * Hp, k * Wp, 6)

    def compute_points(self, size: tuple[int, int]) -> Tensor:
        """Return the (R, rows, columns) input positions, as x + iy, of a map of `size` over each warped RoI."""
        return torch.view_as_complex(self.compute_coordinates(size))

    def compute_coordinates(self, size: tuple[int, int]) -> Tensor:
        """Return the (R, rows, columns, 2) input x and y of a map of `size` over each warped RoI."""
        warp = self.warp
        if warp.shape[1:3] != size:
            warp = F.interpolate(warp.permute(0, 3, 1, 2), size, mode='bilinear').permute(0, 2, 3, 1)
        return sample_points(self.rois, warp, size)


@MODELS.register_module()
class RoIAlignExtractor(BaseModule):
    """Pool each rotated RoI with RoIAlign, without a warp.

    Args:
        output_size: Rows and columns of the pooled features.
        spatial_scale: Feature-map cells per input pixel.
        sampling_ratio: Samples per bin along each axis.
    """

    bin_positions: Tensor
    identity: Tensor

    def __init__(
        self, output_size: tuple[int, int] = (8, 64), spatial_scale: float = 0.25, sampling_ratio: int = 2
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.sample_grid_size = output_size[0] * sampling_ratio, output_size[1] * sampling_ratio
        self.module_loss: nn.Module | None = None
        v, u = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in output_size), indexing='ij')
        self.register_buffer('bin_positions', torch.stack([u, v, u.abs(), v.abs()], -1), persistent=False)
        self.register_buffer('identity', torch.tensor(IDENTITY_WARP), persistent=False)

    def forward(self, features: Tensor, rois: Tensor) -> RoIFeatures:
        """Return the (N, C, H, W) `features` pooled over `rois`, with the positional encoding appended."""
        pooled = torch.cat(
            [self.pool_features(features, rois, None), self._encode_positions(rois).to(features.dtype)], 1
        )
        return RoIFeatures(pooled, rois, self.identity.expand(rois.shape[0], *self.sample_grid_size, -1))

    def pool_features(self, features: Tensor, rois: Tensor, warp: Tensor | None) -> Tensor:
        """Return the (R, C, Hp, Wp) bin averages of `features` over `rois`, sampled through `warp` if it is given."""
        return geo_align(features, rois, warp, self.output_size, self.spatial_scale, self.sampling_ratio)

    def _encode_positions(self, rois: Tensor) -> Tensor:
        """Return each bin's position and its RoI's angle and size as (R, POSITION_CHANNELS, Hp, Wp).

        Sampling rotates and scales the feature map but not its values, so the next layers need these.
        """
        (width, height), angle = rois[:, 3:5].clamp(min=1).unbind(1), rois[:, 5]
        geometry = torch.stack([angle.cos(), angle.sin(), (width / height).log(), (height / 48).log()], 1)
        shape = rois.shape[0], *self.output_size, -1
        encoding = torch.cat([self.bin_positions.expand(shape), geometry[:, None, None].expand(shape)], 3)
        return encoding.permute(0, 3, 1, 2)


@MODELS.register_module()
class RoIPoolExtractor(RoIAlignExtractor):
    """Pool each rotated RoI with RoIPool: the maximum of the whole cells that contain a bin's samples.

    Args:
        output_size: Rows and columns of the pooled features.
        spatial_scale: Feature-map cells per input pixel.
        sampling_ratio: Samples per bin along each axis.
    """

    def pool_features(self, features: Tensor, rois: Tensor, warp: Tensor | None) -> Tensor:
        """Return the (R, C, Hp, Wp) bin maxima of `features` over `rois`, sampled through `warp` if it is given."""
        cells = (sample_points(rois, warp, self.sample_grid_size) * self.spatial_scale).floor().long()
        clamped = cells.clamp(min=0).minimum(cells.new_tensor(features.shape[:1:-1]) - 1)
        samples = features.permute(0, 2, 3, 1)[rois[:, :1, None].long(), clamped[..., 1], clamped[..., 0]]
        is_inside = (cells == clamped).all(3, keepdim=True)
        return F.max_pool2d((samples * is_inside).permute(0, 3, 1, 2), self.sampling_ratio)


@MODELS.register_module()
class GeoAlignExtractor(RoIAlignExtractor):
    """Pool each RoI twice: unwarped to predict a warp, then through that warp to rectify the text.

    Args:
        in_channels: Channels of the neck's output.
        module_loss: Config of the loss that supervises the warp.
        output_size: Rows and columns of the pooled features.
        spatial_scale: Feature-map cells per input pixel.
        sampling_ratio: Samples per bin along each axis.
        channels: Channels of the warp network, which runs at half of `output_size`.
        dilations: Dilation of each residual convolution of the warp network.
        end_to_end: Whether FOX's loss backpropagates into the warp, as in the paper. If not, only `module_loss` does.
    """

    def __init__(
        self,
        in_channels: int,
        module_loss: dict[str, Any],
        output_size: tuple[int, int] = (8, 64),
        spatial_scale: float = 0.25,
        sampling_ratio: int = 2,
        channels: int = 64,
        dilations: Sequence[int] = (1, 2, 4),
        end_to_end: bool = True,
    ) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio)
        self.end_to_end = end_to_end
        self.warp_network = nn.Sequential(
            build_conv_block(in_channels + POSITION_CHANNELS, channels, stride=2),
            ResidualStack(channels, dilations),
            build_zero_conv(channels, len(IDENTITY_WARP)),
        )
        self.module_loss = MODELS.build(module_loss)

    def forward(self, features: Tensor, rois: Tensor) -> RoIFeatures:
        """Return the (N, C, H, W) `features` pooled over `rois` through the predicted warp, and that warp."""
        unwarped = super().forward(features, rois)
        residual = F.interpolate(self.warp_network(unwarped.features).float(), self.sample_grid_size, mode='bilinear')
        warp = residual.permute(0, 2, 3, 1) + unwarped.warp
        pooled = self.pool_features(features, rois, warp if self.end_to_end else warp.detach())
        return RoIFeatures(torch.cat([pooled, unwarped.features[:, -POSITION_CHANNELS:]], 1), rois, warp)
