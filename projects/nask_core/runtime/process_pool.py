"""Renders synthetic samples in a pool of processes."""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, TypeVar

import cv2

from nask_core.runtime.cores import count_available_cores
from nask_core.runtime.progress import track_progress

Context = TypeVar('Context')
Result = TypeVar('Result')

_worker_context: Any


def _initialize_worker(context: Any) -> None:
    global _worker_context
    _worker_context = context
    cv2.setNumThreads(0)


def _call_with_context(function: Callable[[Any, int], Result], index: int) -> Result:
    return function(_worker_context, index)


def map_in_processes(
    context: Context, function: Callable[[Context, int], Result], count: int, process_count: int | None
) -> list[Result]:
    """Return `function(context, index)` for each index below `count`, computed by `process_count` processes.

    `context` is large, so each process receives it only once. The default is one process per core.
    """
    process_count = process_count or count_available_cores()
    # With another start method, each process imports torch and MMOCR again, which takes as long as 20 comic pages.
    process_context = multiprocessing.get_context('fork' if sys.platform == 'linux' else None)
    pool = ProcessPoolExecutor(min(process_count, max(count, 1)), process_context, _initialize_worker, (context,))
    try:
        results = pool.map(partial(_call_with_context, function), range(count), chunksize=min(count // 50 + 1, 50))
        return [next(results) for _ in track_progress(range(count), 'Rendering')]
    finally:
        pool.shutdown(cancel_futures=True)
