"""Recognize a failed allocation in any library, so that it fails only the input that caused it."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from nask_core.errors import InputError, summarize_error

# Native libraries raise their general exception type, so only the message identifies a failed allocation.
_ALLOCATION_FAILURE_PATTERN = re.compile(
    '|'.join(
        [
            'bad[_ ]alloc',  # C++
            'Insufficient memory',  # OpenCV
            'Failed to allocate memory',  # ONNX Runtime
            "can't allocate memory|not enough memory|could not create a primitive$|_ALLOC_FAILED",  # torch
            'out of memory',  # CUDA, Metal and Pillow
            "Cannot allocate memory|can't start new thread",  # the operating system
        ]
    )
)


class InsufficientMemoryError(InputError):
    """An allocation failed while one input was processed."""


def is_allocation_failure(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception in its chain of causes, reports a failed allocation."""
    if error is None or isinstance(error, MemoryError | InsufficientMemoryError):
        return error is not None
    # The message of an `InputError` or an `OSError` may quote a file name, which must not match.
    message = '' if isinstance(error, InputError) else getattr(error, 'strerror', None) or str(error)
    return bool(_ALLOCATION_FAILURE_PATTERN.search(message)) or is_allocation_failure(error.__cause__)


@contextmanager
def translate_memory_errors(label: object) -> Iterator[None]:
    """Convert a failed allocation to an `InsufficientMemoryError` prefixed with `label`."""
    try:
        yield
    except Exception as error:
        if not is_allocation_failure(error):
            raise
        # The error is kept as the input's result, and its frames would keep the input's arrays allocated.
        chained_error: BaseException | None = error
        while chained_error is not None:
            traceback.clear_frames(chained_error.__traceback__)
            chained_error = chained_error.__context__
        raise InsufficientMemoryError(f'{label}: {summarize_error(MemoryError())}') from error
