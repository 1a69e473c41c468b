"""Support `--amp` on a CPU or MPS, where mmengine's `AmpOptimWrapper` raises an error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has bfloat16 instructions. Emulation is several times slower than float32."""
    if device.type == 'cuda':
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # oneDNN's own check also passes on AVX-512 chips that have no bfloat16 instructions.
    has_instructions = getattr(torch.cpu, '_is_avx512_bf16_supported', lambda: False)
    return device.type == 'cpu' and has_instructions() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class CpuAmpOptimWrapper(OptimWrapper):
    """Train under bfloat16 autocast on a CPU.

    Only CPU operators are cast, so training on MPS uses float32.

    Args:
        loss_scale: Ignored, because bfloat16 has the range of float32.
        dtype: None or bfloat16.
        **kwargs: Arguments of `OptimWrapper`.
    """

    def __init__(self, loss_scale: object = None, dtype: str | torch.dtype | None = None, **kwargs: Any) -> None:
        if dtype not in (None, 'bfloat16', torch.bfloat16):
            raise ValueError(f'Mixed precision on a CPU uses bfloat16, not {dtype}.')
        super().__init__(**kwargs)

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        """Return a context in which the forward pass of `model` runs under bfloat16 autocast."""
        with super().optim_context(model), torch.autocast('cpu', torch.bfloat16):
            yield


def register_amp_wrapper() -> None:
    """Register `CpuAmpOptimWrapper` as `AmpOptimWrapper` if the device is a CPU or MPS."""
    if get_device() in ('cpu', 'mps'):
        OPTIM_WRAPPERS.register_module('AmpOptimWrapper', force=True, module=CpuAmpOptimWrapper)
