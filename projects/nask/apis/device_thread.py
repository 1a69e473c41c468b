"""Runs a GPU's work on one long-lived thread, so that other threads can decode and postprocess meanwhile.

cuDNN builds an execution plan for each new input shape and torch caches the plans by thread, so each further thread
that launched convolutions would build all of them again.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

from nask.apis.acceleration import create_autocast_context

Result = TypeVar('Result')

DEVICE_THREAD_PREFIX = 'nask-device'
GPU_WORKERS = 4  # host threads that share the device thread; further ones wait for the GIL

_executor_lock = threading.Lock()


def count_workers(device: torch.device) -> int:
    """Return the number of threads that may use a backend on `device`. On a CPU, torch parallelizes each operator."""
    return GPU_WORKERS if device.type == 'cuda' else 1


def run_on_device(device: torch.device, dtype: torch.dtype, function: Callable[[], Result]) -> Result:
    """Return the result of `function`, called without gradients and under autocast to `dtype` on `device`.

    For a CUDA device, the calls of all threads run in order on that device's thread.
    """

    def run_function() -> Result:
        with torch.no_grad(), create_autocast_context(device, dtype):
            return function()

    if device.type != 'cuda' or threading.current_thread().name.startswith(DEVICE_THREAD_PREFIX):
        return run_function()
    with _executor_lock:
        future = _get_executor(device).submit(run_function)
    return future.result()


@cache
def _get_executor(device: torch.device) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, DEVICE_THREAD_PREFIX)
