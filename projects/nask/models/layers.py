"""Layers and tensor utilities that several modules use."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def build_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Return a convolution from `in_channels` to `out_channels`, followed by batch norm and ReLU.

    It is padded for its `kernel_size` and `dilation`, so that only `stride` changes the map's size.
    """
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, dilation * (kernel_size // 2), dilation, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class ResidualStack(nn.Module):
    """Apply a residual 3 x 3 convolution block of `channels` channels for each of the `dilations`."""

    def __init__(self, channels: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(build_conv_block(channels, channels, dilation=dilation) for dilation in dilations)

    def forward(self, features: Tensor) -> Tensor:
        """Return the (N, C, H, W) `features` with each block's output added in turn."""
        for block in self.blocks:
            features = features + block(features)
        return features


def build_zero_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    """Return a zero-initialized 1 x 1 convolution from `in_channels` to `out_channels`."""
    conv = nn.Conv2d(in_channels, out_channels, 1)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


def disable_autocast(tensor: Tensor) -> torch.autocast:
    """Return a context that disables mixed precision on the device of `tensor`.

    Geometry and losses need it: bfloat16 rounds the coordinate 257 to 256.
    """
    return torch.autocast('cuda' if tensor.is_cuda else 'cpu', enabled=False)


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`. A copy from the host to a GPU does not wait for the work that is queued there."""
    if device.type != 'cuda' or tensor.is_cuda:
        return tensor.to(device)
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(device, non_blocking=True)


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the mean of `values` under `weights`. If all weights are 0, it is a 0 that stays in the autograd graph."""
    return (values * weights).sum() / weights.sum().clamp(min=1e-3)


def attach_to_graph(tensor: Tensor, dependencies: Sequence[Tensor]) -> Tensor:
    """Return the values of `tensor`, with autograd's graph and a JIT trace extended to include `dependencies`."""
    return tensor + sum(dependency[:0].sum() for dependency in dependencies)


def build_valid_mask(features: Tensor, valid_ratios: Tensor | None) -> Tensor | None:
    """Return an (N, 1, H, W) mask that is false on the padding of the (N, C, H, W) `features`, or `None` if unpadded.

    `valid_ratios` is (N, 2): the fraction of the padded batch's height and width that each image fills.
    """
    if valid_ratios is None:
        return None
    rows, columns = (
        torch.arange(side, device=features.device) < ratios[:, None] * side - 1e-3
        for side, ratios in zip(features.shape[2:], valid_ratios.T, strict=True)
    )
    return rows[:, None, :, None] & columns[:, None, None, :]
