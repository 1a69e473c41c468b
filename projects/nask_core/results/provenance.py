"""Fingerprints and digests that identify the source of a result and reveal later edits."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nask_core.errors import InputError
from nask_core.io.sources import Source

PIXEL_FINGERPRINT_PREFIX = 'pixels-'
_FLOAT_DECODER, _SORTING_ENCODER = json.JSONDecoder(parse_int=float), json.JSONEncoder(sort_keys=True)

FingerprintGetter = Callable[[Source[np.ndarray]], str | None]  # None for an unreadable source


@dataclass(frozen=True)
class SourceIdentity:
    """The input that a record was computed from."""

    name: str  # for messages; never an absolute path, because users publish their results
    fingerprint: str
    orientation: int | None = None  # the EXIF orientation of its file, from 1 to 8, if that is known


class CorrectionsOrigin(NamedTuple):
    """The file that a record's corrections were read from."""

    directory: str  # the name of the directory that was passed as `--regions`
    digest: str  # of the file's regions


def hash_bytes(content: bytes) -> str:
    """Return the SHA-256 hash of `content`."""
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 hash of the file at `path`, or None if there is no readable file."""
    try:
        return hash_bytes(path.read_bytes()) if path.is_file() else None
    except OSError:
        return None


def compute_digest(value: Any) -> str:
    """Return a hash of the JSON `value` that ignores whitespace, key order and the difference between 1 and 1.0."""
    canonical_value = value if _is_float_table(value) else _FLOAT_DECODER.decode(json.dumps(value))
    return hash_bytes(_SORTING_ENCODER.encode(canonical_value).encode())[:12]


def _is_float_table(value: Any) -> bool:
    """Return whether `value` is a list of lists of floats, like a page's polygons, whose JSON is already canonical."""
    return type(value) is list and {*map(type, value)} <= {list} and {*map(type, chain(*value))} <= {float}


def compute_fingerprint(image: np.ndarray) -> str:
    """Return a hash of the shape and pixels of `image`, which identifies a source after a move or a rename."""
    hasher = hashlib.sha256(repr(image.shape).encode())
    hasher.update(np.ascontiguousarray(image).data)
    return PIXEL_FINGERPRINT_PREFIX + hasher.hexdigest()[:20]


def read_fingerprint(source: Source[np.ndarray]) -> str | None:
    """Return the fingerprint of the image of `source`, or None if it is unreadable."""
    try:
        return compute_fingerprint(source.read())
    except InputError:
        return None


def build_fingerprint_getter() -> FingerprintGetter:
    """Return `read_fingerprint` with a cache, which also covers a source's renamed copies."""
    fingerprints: dict[Callable, str | None] = {}

    def get_fingerprint(source: Source[np.ndarray]) -> str | None:
        if source.load not in fingerprints:
            fingerprints[source.load] = read_fingerprint(source)
        return fingerprints[source.load]

    return get_fingerprint
