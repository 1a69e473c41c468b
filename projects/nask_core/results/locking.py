"""The lock that makes runs on one directory take turns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nask_core.errors import InputError, summarize_error

LOCK_FILE_NAME = '.nask.lock'

Notifier = Callable[[str], object]  # shows a one-line message to the user


@contextmanager
def lock_directory(directory: Path, notify: Notifier) -> Iterator[None]:
    """Create `directory` and hold its lock. If another run holds it, call `notify` and wait until that run ends."""
    from filelock import FileLock, Timeout  # lazy, because inference without output needs no lock

    lock = FileLock(directory / LOCK_FILE_NAME)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            notify(f'waiting for another run that is writing to {directory}')
            lock.acquire()
    except OSError as error:
        raise InputError(f'cannot write to {directory}: {summarize_error(error)}') from error
    try:
        yield
    finally:
        lock.release()
