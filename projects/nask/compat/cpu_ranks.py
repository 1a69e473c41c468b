"""Support `--launcher pytorch` on a CPU or a Mac, where mmengine requires a CUDA device."""

import atexit
import os
import time
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.device import utils as devices
from mmengine.dist import utils
from mmengine.model import MMDistributedDataParallel


def _init_gloo_process_group(backend: str, init_backend: str = 'torch', **kwargs: Any) -> None:
    torch.distributed.init_process_group('gloo', **kwargs)
    # gloo's threads need the GIL to free their last tensors, and abort the process if the interpreter is finalizing.
    atexit.register(time.sleep, 0.5)


def _init_without_device_ids(
    self: MMDistributedDataParallel, *args: Any, device_ids: object = None, **kwargs: Any
) -> None:
    _original_init(self, *args, **kwargs)


_original_init = MMDistributedDataParallel.__init__


def enable_cpu_distributed() -> None:
    """Make mmengine use gloo on the CPU, if a launcher started this process and the device is a CPU or MPS."""
    # The runner calls both by name, and not through a registry. Only a launcher sets RANK.
    if 'RANK' in os.environ and get_device() in ('cpu', 'mps'):
        devices.DEVICE = 'cpu'  # gloo does not support MPS
        utils._init_dist_pytorch = _init_gloo_process_group
        MMDistributedDataParallel.__init__ = _init_without_device_ids
