"""Selects the device and precision for inference, and optimizes a trained detector for them."""

import copy
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from mmocr.models import TextDetDataPreprocessor
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from nask.apis.preprocessing import LookupPreprocessor
from nask.compat.cpu_amp import has_bfloat16
from nask.models import StackedPreprocessor
from nask_core.errors import ModelError, summarize_error

STANDARD_PREPROCESSORS = TextDetDataPreprocessor, StackedPreprocessor  # they only normalize and pad


def resolve_device(name: str | torch.device | None) -> torch.device:
    """Return the device `name`, by default a GPU if there is one. Raises `ModelError` if it cannot allocate."""
    try:
        return torch.empty(0, device=name or ('cuda' if torch.cuda.is_available() else 'cpu')).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ModelError(f'the device {name} cannot be used: {summarize_error(error)}') from error


def is_torch_preferred(device: str | None, dtype: torch.dtype | None) -> bool:
    """Return whether `dtype` or the default `device` needs torch. On a CPU, ONNX Runtime is faster."""
    return dtype is not None or (device is None and torch.cuda.is_available())


def select_fastest_dtype(device: torch.device, model: nn.Module | None = None) -> torch.dtype:
    """Return a 16-bit dtype if `device` supports one in hardware and `model` can use it, and float32 otherwise."""
    # Emulated half precision is several times slower than float32.
    if device.type == 'cuda':
        return torch.float16 if torch.cuda.get_device_capability(device) >= (7, 0) else torch.float32
    if model is not None and any(type(module).__module__.startswith('mmcv.ops.') for module in model.modules()):
        return torch.float32  # mmcv's compiled operators, such as deformable convolution, have no bfloat16 kernels
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def create_autocast_context(device: torch.device, dtype: torch.dtype) -> AbstractContextManager:
    """Return a context that autocasts to `dtype` on `device`. It is a no-op for float32."""
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)


def _apply_memory_format(model: nn.Module) -> nn.Module:
    """Return `model` in channels-last format, unless its `memory_format` attribute names another."""
    return model.to(memory_format=getattr(model, 'memory_format', torch.channels_last))


@torch.no_grad()
def fold_batch_norms(model: nn.Module) -> nn.Module:
    """Return a copy of the CPU `model` with each BatchNorm fused into the preceding convolution, for inference.

    Returns `model` itself if the fusion changes its output.
    """
    folded = copy.deepcopy(model)
    for parent in list(folded.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if (
                isinstance(conv, nn.Conv2d)
                and isinstance(norm, nn.BatchNorm2d)
                and norm.num_features == conv.out_channels
                and norm.track_running_stats
            ):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, getattr(norm, 'act', nn.Identity()))  # timm's norms include the activation
    # The registration order of a module's children need not be their call order, so the result is verified.
    test_input = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    try:
        torch.testing.assert_close(folded(test_input), model(test_input), atol=1e-2, rtol=1e-5)
    except (AssertionError, RuntimeError):  # RuntimeError: some models, such as DRRG, fail on random input
        return model
    return _apply_memory_format(folded)


def bypass_cudnn_for_depthwise(model: nn.Module) -> None:
    """Make the zero-padded depthwise convolutions of `model` use torch's own kernel.

    From version 9.10, cuDNN compiles a depthwise kernel at run time, and each new input shape needs its own plan.
    """
    for module in model.modules():
        if not (isinstance(module, nn.Conv2d) and 1 < module.groups == module.in_channels):
            continue
        if module.padding_mode == 'zeros' and not isinstance(module.padding, str):
            vars(module)['_conv_forward'] = partial(_convolve_without_cudnn, module)


def _convolve_without_cudnn(conv: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    output = torch._convolution(  # `torch.backends.cudnn.flags` would change the setting for all threads
        features,
        weight,
        bias,
        conv.stride,
        conv.padding,
        conv.dilation,
        transposed=False,
        output_padding=conv.output_padding,
        groups=conv.groups,
        benchmark=False,
        deterministic=False,
        cudnn_enabled=False,
        allow_tf32=False,
    )
    return output.contiguous(memory_format=torch.channels_last)


def optimize_for_inference(detector: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Return an MMOCR `detector` on `device`, usable only for inference under `create_autocast_context` in `dtype`."""
    model = _apply_memory_format(fold_batch_norms(detector))
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.to(dtype)  # autocast would repeat this cast for each image
    if device.type == 'cuda':
        bypass_cudnn_for_depthwise(model)
    if device.type == 'cpu' and type(model.data_preprocessor) in STANDARD_PREPROCESSORS:
        model.data_preprocessor = LookupPreprocessor(model.data_preprocessor, dtype)
    return model.to(device)
