"""Timing helpers for the benchmarks. torch is imported lazily, since a child inherits its parent's peak memory."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

SCRIPT_DIRECTORY = Path(sys.executable).parent


def measure_milliseconds(
    function: Callable[[], object], run_count: int, device: str = 'cpu', warm_up_count: int = 2
) -> list[float]:
    """Return the duration of each of `run_count` calls of `function` on `device`, after `warm_up_count` calls."""
    times = []
    for _ in range(warm_up_count + run_count):
        start = time.perf_counter()
        function()
        if device == 'cuda':
            sys.modules['torch'].cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return times[warm_up_count:]


def measure_each_input(function: Callable[[Any], object], inputs: Sequence[Any]) -> list[float]:
    """Return the milliseconds of `function` on each of `inputs`, after a warm-up call on the first."""
    queue = iter([inputs[0], *inputs])
    return measure_milliseconds(lambda: function(next(queue)), len(inputs), warm_up_count=1)


def measure_command(*command: object, accepted_statuses: tuple[int, ...] = (0,)) -> tuple[float, float]:
    """Return the seconds that `command` takes, and the peak megabytes of its largest process.

    Raises `RuntimeError` unless its exit status is in `accepted_statuses`.
    """
    environment = {**os.environ, 'PATH': f'{SCRIPT_DIRECTORY}{os.pathsep}{os.environ["PATH"]}'}
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if (exit_status := os.waitstatus_to_exitcode(status)) not in accepted_statuses:
        raise RuntimeError(f'{command} exited with status {exit_status}')
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def format_times(times: list[float]) -> str:
    """Return the median and quartiles of `times` as a table cell."""
    if len(times) == 1:
        return f'{times[0]:.0f}'
    from nask.benchmark.tables import format_quartiles

    return format_quartiles(statistics.quantiles(times, n=4, method='inclusive'))
