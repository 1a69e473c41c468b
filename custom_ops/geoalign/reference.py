"""GeoAlign in plain PyTorch: the tests' oracle, and the fallback where no kernel is built."""

import torch
from torch import Tensor
from torch.nn import functional as F

_is_compiling = getattr(getattr(torch, 'compiler', None), 'is_compiling', lambda: False)  # since torch 2.3


def get_accumulator_dtype(features: Tensor) -> torch.dtype:
    """Return the dtype of coordinates and sums for `features`: at least float32, as bfloat16 rounds 257 to 256."""
    return torch.promote_types(features.dtype, torch.float32)


def get_memory_format(features: Tensor) -> torch.memory_format:
    """Return the memory format of `features` (N, C, H, W); contiguous if both formats apply."""
    channels_last = features.is_contiguous(memory_format=torch.channels_last) and not features.is_contiguous()
    return torch.channels_last if channels_last else torch.contiguous_format


def sample_points(rois: Tensor, warp: Tensor | None, size: tuple[int, int]) -> Tensor:
    """Return the sample points (R, rows, columns, 2), as (x, y) in input pixels, of a grid of `size` (rows, columns).

    `rois` (R, 6) and `warp` (R, rows, columns, 6) or None are as in `geo_align`.
    """
    rows, columns = size
    u = ((2 * torch.arange(columns, dtype=rois.dtype, device=rois.device) + 1) / columns - 1).view(1, 1, -1)
    v = ((2 * torch.arange(rows, dtype=rois.dtype, device=rois.device) + 1) / rows - 1).view(1, -1, 1)
    if warp is not None:
        matrix = warp.unbind(-1)
        u, v = matrix[0] * u + matrix[1] * v + matrix[2], matrix[3] * u + matrix[4] * v + matrix[5]
    cx, cy, width, height, angle = rois[:, 1:, None, None].unbind(1)
    x_offset, y_offset = u * (width / 2), v * (height / 2)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([cx + x_offset * cos - y_offset * sin, cy + x_offset * sin + y_offset * cos], -1)


def geo_align_reference(
    features: Tensor,
    rois: Tensor,
    warp: Tensor | None = None,
    output_size: tuple[int, int] = (8, 64),
    spatial_scale: float = 0.25,
    sampling_ratio: int = 2,
) -> Tensor:
    """Return the result of `geo_align`, (R, C, Hp, Wp), computed with `grid_sample` and average pooling.

    `features`, `rois`, `warp`, `output_size`, `spatial_scale` and `sampling_ratio` are as in `geo_align`.
    """
    dtype = get_accumulator_dtype(features)
    _, channels, height, width = features.shape
    rows, columns = (side * sampling_ratio for side in output_size)
    rois = rois.detach().to(dtype)
    # A non-finite RoI is assigned to no image; otherwise it would make the gradient of `warp` NaN.
    image_indices = torch.where(rois.isfinite().all(1), rois[:, 0].floor(), -1)
    points = sample_points(rois.nan_to_num(0, 0, 0), None if warp is None else warp.to(dtype), (rows, columns))
    grid = (
        points * torch.tensor([2 * spatial_scale / width, 2 * spatial_scale / height], dtype=dtype, device=rois.device)
        - 1
    )
    grid = grid.nan_to_num(nan=4).clamp(-4, 4)  # 4 is out of bounds even for a one-cell map

    def pool_image(image: Tensor, roi_grids: Tensor) -> Tensor:
        # An image's RoIs are stacked into one tall grid, so its features are not copied for each.
        samples = F.grid_sample(image[None], roi_grids.reshape(1, -1, columns, 2), align_corners=False)
        bins = F.avg_pool2d(samples, sampling_ratio) if len(roi_grids) else samples
        return bins.reshape(channels, len(roi_grids), *output_size).transpose(0, 1)

    pooled = features.new_zeros((len(rois), channels, *output_size), dtype=dtype)
    for index, image in enumerate(features.to(dtype)):
        is_in_image = image_indices == index
        if _is_compiling():  # a graph cannot have data-dependent shapes, so each image is sampled at every RoI
            pooled = torch.where(is_in_image[:, None, None, None], pool_image(image, grid), pooled)
        else:
            (roi_indices,) = torch.where(is_in_image)
            pooled.index_copy_(0, roi_indices, pool_image(image, grid[roi_indices]))
    return pooled.to(features.dtype).contiguous(memory_format=get_memory_format(features))
