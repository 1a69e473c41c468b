"""`geo_align`: argument validation, and dispatch to the native kernel or the PyTorch fallback."""

import torch
from torch import Tensor

from geoalign import library
from geoalign.build import load_kernel
from geoalign.reference import geo_align_reference, get_accumulator_dtype

FEATURE_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def _has_kernel(device_type: str) -> bool:
    return load_kernel(device_type)


# `torch.compile` then calls it while tracing, rather than tracing the build. This is all that
# `torch.compiler.assume_constant_result` does, but that imports Dynamo, which takes seconds.
_has_kernel._dynamo_marked_constant = True  # type: ignore[attr-defined]


def geo_align(
    features: Tensor,
    rois: Tensor,
    warp: Tensor | None = None,
    output_size: tuple[int, int] = (8, 64),
    spatial_scale: float = 0.25,
    sampling_ratio: int = 2,
) -> Tensor:
    """Pool rotated RoIs, applying a separate affine transform to each sample point.

    Args:
        features: (N, C, H, W), in either memory layout.
        rois: (R, 6): batch index, cx, cy, w, h, angle in radians; input pixels, y down. Gets no gradient.
        warp: (R, k * Hp, k * Wp, 6), a 2 x 3 matrix for each sample in normalized RoI coordinates,
            or None for the identity.
        output_size: (Hp, Wp).
        spatial_scale: Feature cells per input pixel.
        sampling_ratio: k; a bin is the mean of k x k samples.

    Returns:
        (R, C, Hp, Wp), in the dtype and layout of `features`. A sample that is out of bounds, not finite,
        or in an RoI whose batch index is out of range counts as zero.
    """
    rows, columns = output_size
    if features.ndim != 4 or 0 in features.shape[1:]:
        raise ValueError(f'features must be (N, C, H, W) with C, H and W above 0, got {tuple(features.shape)}')
    if features.dtype not in FEATURE_DTYPES:
        raise TypeError(f'features must be one of {FEATURE_DTYPES}, got {features.dtype}')
    if rois.ndim != 2 or rois.shape[1] != 6:
        raise ValueError(f'rois must be (R, 6): batch index, cx, cy, w, h, angle; got {tuple(rois.shape)}')
    if min(rows, columns, sampling_ratio) < 1:
        raise ValueError(f'output_size and sampling_ratio must be positive, got {output_size} and {sampling_ratio}')
    warp_shape = (len(rois), rows * sampling_ratio, columns * sampling_ratio, 6)
    if warp is not None and warp.shape != warp_shape:
        raise ValueError(f'warp must be {warp_shape}, got {tuple(warp.shape)}')
    if rois.device != features.device or (warp is not None and warp.device != features.device):
        raise ValueError(f'rois and warp must be on the same device as features ({features.device})')

    if not _has_kernel(features.device.type):
        return geo_align_reference(features, rois, warp, output_size, spatial_scale, sampling_ratio)
    dtype = get_accumulator_dtype(features)
    warp = None if warp is None else warp.to(dtype)
    # `torch.func` needs the autograd rule outside the dispatcher; tracers need the operator itself.
    operator = library.GeoAlignFunction.apply if torch._C._are_functorch_transforms_active() else library.forward
    return operator(features, rois.detach().to(dtype), warp, rows, columns, spatial_scale, sampling_ratio)
