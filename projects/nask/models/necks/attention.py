"""The neck's attention modules: GSCA (the paper's Equations 1 to 4), and the two baselines that it is compared with.

All take (N, C, H, W) `features` and an optional (N, 1, H, W) `valid_mask`. The mask is false on a batch's padding,
which must not affect an image's result.
"""

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn

MASKED_LOGIT = -1e30  # finite, since a row of padding would otherwise have no cell left to attend to


@MODELS.register_module()
class GSCA(BaseModule):
    """Apply Group Spatial and Channel Attention between all elements of each channel group, in linear time and memory.

    Equation 1 forms the affinity matrix theta phi^T of each flattened group and applies it to q. There is no softmax
    in between, so the product equals theta (phi . q), and the matrix is never materialized.

    Args:
        channels: The paper's C: channels of the input and the output.
        groups: The paper's G, which must divide `channels`.
        reduction: Ratio of `channels` to the width of the channel branch's hidden layer.
    """

    def __init__(self, channels: int, groups: int = 4, reduction: int = 4) -> None:
        super().__init__()
        if groups < 1 or channels % groups:
            raise ValueError(f'groups must be a positive divisor of channels={channels}, got {groups}.')
        self.groups = groups
        self.theta, self.phi, self.q = (nn.Conv2d(channels, channels, 1) for _ in range(3))
        hidden = max(channels // reduction, 1)
        self.excite = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, channels))
        # The module starts as the identity. Zeroing theta, phi or q would leave the other two without a gradient.
        self.gain = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor, valid_mask: Tensor | None = None) -> Tensor:
        """Return `features` plus their attention over the cells in `valid_mask`."""
        batch_size, channels = features.shape[:2]

        def compute_spatial_mean(values: Tensor) -> Tensor:
            if valid_mask is None:
                return values.mean((2, 3))
            return (values * valid_mask).sum((2, 3)) / valid_mask.sum((2, 3))

        # A mean where the paper has a sum, so that the result does not grow with the image size.
        products = compute_spatial_mean(self.phi(features).float() * self.q(features).float())
        affinity = products.view(batch_size, self.groups, -1).mean(2).repeat_interleave(channels // self.groups, 1)
        # The softmax alone would make every weight about 1 / C.
        weights = channels * self.excite(compute_spatial_mean(features.float())).float().softmax(1)
        scales = (self.gain * weights * affinity).to(features.dtype)
        return features + self.theta(features) * scales[:, :, None, None]


class _QueryKeyValueAttention(BaseModule):
    """Hold the baselines' query, key and value projections and their zero-initialized output gain."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        self.query, self.key = (nn.Conv2d(channels, max(channels // reduction, 1), 1) for _ in range(2))
        self.value = nn.Conv2d(channels, channels, 1)
        self.gain = nn.Parameter(torch.zeros(1))


def _mask_padding(logits: Tensor, valid_mask: Tensor | None) -> Tensor:
    return logits.float() if valid_mask is None else logits.float().masked_fill(~valid_mask, MASKED_LOGIT)


@MODELS.register_module()
class DualAttention(_QueryKeyValueAttention):
    """Apply the attention of DANet (Fu et al., 2019): between all positions, and between all channels.

    Args:
        channels: Channels of the input and the output.
        reduction: Ratio of `channels` to the width of the queries and keys.
    """

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__(channels, reduction)
        self.channel_gain = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor, valid_mask: Tensor | None = None) -> Tensor:
        """Return `features` plus their position and channel attention over the cells in `valid_mask`."""
        query, key, value = (projection(features).flatten(2) for projection in (self.query, self.key, self.value))
        weights = _mask_padding(query.mT @ key, None if valid_mask is None else valid_mask.flatten(2)).softmax(2)
        position_output = value @ weights.to(value.dtype).mT

        flat = (features if valid_mask is None else features * valid_mask).flatten(2)
        channel_output = (-flat @ flat.mT).float().softmax(2).to(flat.dtype) @ flat  # negated as in the authors' code
        residual = self.gain * position_output + self.channel_gain * channel_output
        return features + residual.reshape(features.shape).to(features.dtype)


@MODELS.register_module()
class CrissCrossAttention(_QueryKeyValueAttention):
    """Apply the attention of CCNet (Huang et al., 2019): along each cell's row and column, twice, to cover all cells.

    Args:
        channels: Channels of the input and the output.
        reduction: Ratio of `channels` to the width of the queries and keys.
    """

    def forward(self, features: Tensor, valid_mask: Tensor | None = None) -> Tensor:
        """Return `features` plus two rounds of criss-cross attention over the cells in `valid_mask`."""
        rows, columns = features.shape[2:]
        # A cell attends to itself through its row, so it is excluded from its column.
        diagonal = torch.eye(rows, dtype=torch.bool, device=features.device)[:, None]
        row_mask, column_mask = (None, None) if valid_mask is None else (valid_mask.transpose(1, 2), valid_mask.mT)
        for _ in range(2):
            query, key, value = self.query(features), self.key(features), self.value(features)
            row_logits = _mask_padding(torch.einsum('nchw,nchx->nhwx', query, key), row_mask)
            column_logits = _mask_padding(torch.einsum('nchw,ncyw->nhwy', query, key), column_mask)
            logits = torch.cat([row_logits, column_logits.masked_fill(diagonal, MASKED_LOGIT)], 3)
            weights = logits.softmax(3).to(value.dtype)
            residual = torch.einsum('nhwx,nchx->nchw', weights[..., :columns], value)
            residual = residual + torch.einsum('nhwy,ncyw->nchw', weights[..., columns:], value)
            features = features + (self.gain * residual).to(features.dtype)
        return features
