"""Import the torch-based plugins, and exit, with minimal garbage collection overhead."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nask_core.runtime.cores import count_available_cores


def import_plugin(package: str) -> None:
    """Import `package` (`nask` or `coo`), and exclude the objects that it creates from garbage collection.

    torch and MMOCR create about a million long-lived objects. Scanning them slows down the import, and costs over a
    second at exit.
    """
    if package in sys.modules:
        return
    if 'triton' in sys.modules:  # it must not be frozen; see `_defer_triton_import`
        importlib.import_module(package)
    else:
        _import_and_freeze(package)
    torch = sys.modules['torch']
    if (core_count := count_available_cores()) < torch.get_num_threads():  # torch ignores a CPU quota
        torch.set_num_threads(core_count)


def freeze_objects_at_exit() -> None:
    """Exclude all objects from the garbage collections of interpreter shutdown, which take about 50 ms."""
    if 'triton' not in sys.modules:  # see `_defer_triton_import`
        gc.freeze()


def _import_and_freeze(package: str) -> None:
    gc.disable()
    try:
        with _defer_triton_import():
            importlib.import_module(package)
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _defer_triton_import() -> Iterator[None]:
    """Make `import triton` fail inside the block, so that torch treats this optional dependency as absent.

    triton's extension types are reference cycles. If frozen, they outlive the interpreter, and nanobind reports them
    as leaks. torch imports triton for `torch.compile`, which no command uses. A later import still succeeds.
    """
    sys.modules['triton'] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules['triton']
