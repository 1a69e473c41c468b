"""Prepares OpenMMLab's layers for an ONNX trace with a variable input size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from mmcv.cnn.bricks import Conv2dAdaptivePadding
from torch import Tensor, nn
from torch.nn import functional as F

STDOUT_DESCRIPTOR = 1


def make_layers_traceable(model: nn.Module) -> None:
    """Replace the layers of `model` that cannot be traced with ones that are equal for sizes their strides divide."""
    for module in model.modules():
        if isinstance(module, Conv2dAdaptivePadding):  # its `math.ceil` would make the traced size a constant
            module.forward = partial(_convolve_with_constant_padding, module)
        elif isinstance(module, nn.AvgPool2d) and module.kernel_size == module.stride and torch.__version__ < '2.1':
            module.ceil_mode = False  # torch 2.0 exports it only for a constant size


def _convolve_with_constant_padding(conv: nn.Conv2d, features: Tensor) -> Tensor:
    rows, columns = (
        max((size - 1) * dilation + 1 - stride, 0)
        for size, dilation, stride in zip(conv.kernel_size, conv.dilation, conv.stride, strict=True)
    )
    padding = columns // 2, columns - columns // 2, rows // 2, rows - rows // 2
    return nn.Conv2d.forward(conv, F.pad(features, padding))


@contextmanager
def discard_native_stdout() -> Iterator[None]:
    """Discard what the block writes to file descriptor 1, which `redirect_stdout` does not affect."""
    saved_descriptor = os.dup(STDOUT_DESCRIPTOR)
    try:
        with Path(os.devnull).open('wb') as sink:
            os.dup2(sink.fileno(), STDOUT_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, STDOUT_DESCRIPTOR)
        os.close(saved_descriptor)
