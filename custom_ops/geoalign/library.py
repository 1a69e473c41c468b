"""The operator's schemas, shape functions and autograd rule. The kernels register themselves when loaded."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from geoalign.reference import get_memory_format

# torch.library.custom_op would be shorter, but torch 2.0 lacks it.
_library = torch.library.Library('geoalign', 'DEF')
_library.define(
    'forward(Tensor features, Tensor rois, Tensor? warp, int rows, int columns, float scale, int ratio) -> Tensor'
)
_library.define(
    'backward(Tensor grad, Tensor features, Tensor rois, Tensor? warp, float scale, int ratio,'
    ' bool for_features, bool for_warp) -> (Tensor, Tensor)'
)
forward = torch.ops.geoalign.forward.default
backward = torch.ops.geoalign.backward.default


def _allocate_like(features: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, dtype=features.dtype, device=features.device, memory_format=get_memory_format(features))


def _infer_forward_shape(
    features: Tensor, rois: Tensor, warp: Tensor | None, rows: int, columns: int, scale: float, ratio: int
) -> Tensor:
    return _allocate_like(features, (rois.shape[0], features.shape[1], rows, columns))


def _infer_backward_shapes(
    grad: Tensor,
    features: Tensor,
    rois: Tensor,
    warp: Tensor | None,
    scale: float,
    ratio: int,
    for_features: bool,
    for_warp: bool,
) -> tuple[Tensor, Tensor]:
    grad_features = _allocate_like(features, features.shape) if for_features else features.new_empty(0)
    return grad_features, rois.new_empty(warp.shape if for_warp and warp is not None else (0,))


class GeoAlignFunction(torch.autograd.Function):
    """The autograd rule of `forward`, in the form that `torch.func` and `torch.compile` accept."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        features: Tensor, rois: Tensor, warp: Tensor | None, rows: int, columns: int, scale: float, ratio: int
    ) -> Tensor:
        """Return `geo_align` of `features`, `rois` and `warp`, with `rows` x `columns` bins, `scale` and `ratio`."""
        return forward(features, rois, warp, rows, columns, scale, ratio)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        """Save the `inputs` of `forward` in `ctx`. Its `output` is not needed."""
        ctx.save_for_backward(*inputs[:3])
        ctx.sampling = inputs[5:]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the features and the warp in `ctx`, for the output's `grad`."""
        for_features, _, for_warp = ctx.needs_input_grad[:3]
        grad_features, grad_warp = _BackwardFunction.apply(
            grad, *ctx.saved_tensors, *ctx.sampling, for_features, for_warp
        )
        return grad_features if for_features else None, None, grad_warp if for_warp else None, None, None, None, None


class _BackwardFunction(torch.autograd.Function):
    """Raises on a second derivative. With `once_differentiable`, nested `torch.func.grad` would return zeros."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        grad: Tensor,
        features: Tensor,
        rois: Tensor,
        warp: Tensor | None,
        scale: float,
        ratio: int,
        for_features: bool,
        for_warp: bool,
    ) -> tuple[Tensor, Tensor]:
        return backward(grad, features, rois, warp, scale, ratio, for_features, for_warp)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> None:
        raise RuntimeError('geo_align has no second derivative')


def _dispatch_autograd(features: Tensor, rois: Tensor, warp: Tensor | None, *options: float) -> Tensor:
    tensors = (features, rois) if warp is None else (features, rois, warp)
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    # Forward mode is unsupported: the function raises for it, where the kernel would drop the tangent.
    if needs_gradient or any(unpack_dual(tensor).tangent is not None for tensor in tensors):
        return GeoAlignFunction.apply(features, rois, warp, *options)
    guard = torch._C._AutoDispatchBelowAutograd()  # not yet a context manager in torch 2.0
    try:
        return forward(features, rois, warp, *options)
    finally:
        del guard


_library.impl('forward', _infer_forward_shape, 'Meta')
_library.impl('backward', _infer_backward_shapes, 'Meta')
_library.impl('forward', _dispatch_autograd, 'Autograd')
