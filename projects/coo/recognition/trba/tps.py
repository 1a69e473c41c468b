"""TRBA's thin-plate-spline rectifier (Shi et al., RARE)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import build_conv_block, disable_autocast


def _build_fiducial_rows(count: int, top: Tensor, bottom: Tensor) -> Tensor:
    """Return (`count`, 2) points in two rows, evenly spaced in x, whose y values are `top` and `bottom`."""
    return torch.stack([torch.linspace(-1, 1, count // 2).repeat(2), torch.cat([top, bottom])], 1)


def _compute_spline_basis(points: Tensor, fiducials: Tensor) -> Tensor:
    """Return the (P, 3 + F) affine and radial basis terms of (P, 2) `points` for (F, 2) `fiducials`."""
    distances = torch.cdist(points, fiducials)
    return torch.cat([torch.ones_like(points[:, :1]), points, torch.xlogy(distances**2, distances)], 1)


@MODELS.register_module()
class TPSRectifier(BaseModule):
    """Rectify a text image with a thin-plate spline whose fiducial points a localization network predicts.

    Args:
        size: Height and width of the input and of the output, in pixels.
        fiducials: Total number of fiducial points on the output's top and bottom edges.
        channels: Channels of the localization network's convolutions.
        hidden: Output size of its first linear layer.
    """

    weights: Tensor

    def __init__(
        self,
        size: tuple[int, int],
        fiducials: int = 20,
        channels: Sequence[int] = (64, 128, 256, 512),
        hidden: int = 256,
    ) -> None:
        super().__init__()
        self.size = size
        self.convs = nn.ModuleList(build_conv_block(*pair) for pair in pairwise((3, *channels)))
        self.hidden = nn.Linear(channels[-1], hidden)
        self.points = nn.Linear(hidden, 2 * fiducials)
        half = fiducials // 2
        nn.init.zeros_(self.points.weight)
        # The authors initialize to a slanted band, not to the identity.
        initial_points = _build_fiducial_rows(fiducials, torch.linspace(0, -1, half), torch.linspace(1, 0, half))
        self.points.bias.data = initial_points.flatten()

        edges = _build_fiducial_rows(fiducials, -torch.ones(half), torch.ones(half)).double()
        edge_basis = _compute_spline_basis(edges, edges)
        system = torch.cat([edge_basis, F.pad(edge_basis[:, :3].T, (3, 0))])
        rows, columns = ((2 * torch.arange(side, dtype=torch.float64) + 1) / side - 1 for side in size)
        pixels = torch.cartesian_prod(rows, columns).flip(1)
        weights = _compute_spline_basis(pixels, edges) @ torch.linalg.inv(system)[:, :fiducials]
        self.register_buffer('weights', weights.float(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Return the rectified (N, 3, H, W) `images`, in float32."""
        features = images.contiguous(memory_format=torch.channels_last)
        for index, conv in enumerate(self.convs):
            features = conv(F.max_pool2d(features, 2) if index else features)
        with disable_autocast(images):
            points = self.points(self.hidden(features.float().mean((2, 3))).relu()).unflatten(1, (-1, 2))
            grid = (self.weights @ points).unflatten(1, tuple(self.size))
            return F.grid_sample(images.float(), grid, padding_mode='border', align_corners=True)
