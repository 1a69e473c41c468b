"""Keep archives and documents open between page reads, with a bound on the number of open handles."""

import os
import weakref
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Handle = TypeVar('Handle')

MAX_OPEN_HANDLES = 4


class CachedHandle(Generic[Handle]):
    """A handle that `open_handle` opens on demand. Opening more than `MAX_OPEN_HANDLES` evicts the oldest.

    Eviction only drops the reference, so a handle in use stays valid. The handle must close when garbage collected.
    """

    _open_queue: deque[weakref.ref['CachedHandle']] = deque()

    def __init__(self, open_handle: Callable[[], Handle]) -> None:
        self._open_handle = open_handle
        self._handle: Handle | None = None
        self._process_id = os.getpid()

    def get(self) -> Handle:
        """Return the handle, opening it if it is not cached."""
        # After a fork, both processes would move the same file offset.
        if (handle := self._handle) is None or self._process_id != os.getpid():
            handle = self._open_handle()
            self._open_queue.append(weakref.ref(self))  # before popping, so no other thread can empty the queue
            if len(self._open_queue) > MAX_OPEN_HANDLES and (oldest := self._open_queue.popleft()()) is not None:
                oldest.release()
            self._handle, self._process_id = handle, os.getpid()
        return handle

    def release(self) -> None:
        """Drop the cached reference to the handle."""
        self._handle = None
