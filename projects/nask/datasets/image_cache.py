"""A cache of decoded images that all workers of a data loader share."""

import hashlib
import mmap
import multiprocessing
import struct

import numpy as np

HEADER = struct.Struct('16s3Q')  # the hash of an image's name, and its shape


def _hash_name(name: str) -> bytes:
    return hashlib.blake2b(repr(name).encode(), digest_size=16).digest()


class ImageCache:
    """An append-only store of 8-bit color images in `capacity` bytes of shared memory.

    The operating system commits pages as they are written, and frees them however the process exits. Forked workers
    share the memory. Spawned workers, as on Windows, each get a separate cache.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.memory = mmap.mmap(-1, capacity + HEADER.size)  # an all-zero header terminates the entries
        self.lock = multiprocessing.Lock()
        self.images: dict[bytes, np.ndarray] = {}
        self.end_offset = 0

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return ImageCache, (self.capacity,)

    def get_image(self, name: str) -> np.ndarray | None:
        """Return the image stored as `name`, or `None`. It is read-only, so no transform can corrupt later epochs."""
        if (key := _hash_name(name)) not in self.images:
            with self.lock:
                self._index_new_entries()
        return self.images.get(key)

    def store_image(self, name: str, image: np.ndarray) -> None:
        """Store the (H, W, 3) `image` as `name`, unless that name is present or the image does not fit."""
        with self.lock:
            self._index_new_entries()
            offset = self.end_offset + HEADER.size
            if _hash_name(name) not in self.images and offset + image.size <= self.capacity:
                np.ndarray(image.shape, np.uint8, self.memory, offset)[:] = image
                HEADER.pack_into(self.memory, self.end_offset, _hash_name(name), *image.shape)

    def _index_new_entries(self) -> None:
        """Add the entries that any process has appended since the last call to `images`."""
        while True:
            key, *shape = HEADER.unpack_from(self.memory, self.end_offset)
            if not any(shape):
                return
            image = self.images[key] = np.ndarray(shape, np.uint8, self.memory, self.end_offset + HEADER.size)
            image.flags.writeable = False
            self.end_offset += HEADER.size + image.size
