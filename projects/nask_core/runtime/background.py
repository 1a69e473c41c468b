"""Overlaps the opening of a model, during which ONNX Runtime releases the GIL, with other start-up work."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar('Result')


def run_in_background(function: Callable[..., Result], *args: Any, **kwargs: Any) -> Future[Result]:
    """Start `function(*args, **kwargs)` on a new thread, and return the future of its result or its exception."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *args, **kwargs)
    pool.shutdown(wait=False)
    return future
