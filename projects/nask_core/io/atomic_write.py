"""Write files atomically, and protect existing files from being overwritten."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from nask_core.errors import InputError, summarize_error

JPEG_MAX_SIDE = 65_500


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path` through a temporary file and a rename, creating parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f'.{os.urandom(16).hex()}.part')
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def _build_exists_error(path: Path) -> InputError:
    return InputError(f'{path} already exists; remove the existing files, or choose another output directory')


def check_paths_absent(paths: Iterable[Path]) -> None:
    """Raise an `InputError` that names the first of `paths` that exists."""
    if existing_path := next((path for path in paths if path.exists()), None):
        raise _build_exists_error(existing_path)


def write_once(path: Path, content: bytes) -> None:
    """Write `content` to `path`, or raise `InputError` if `path` exists with different content.

    An identical file is accepted, so that an interrupted run can be repeated.
    """
    if not path.exists():
        write_atomically(path, content)
    elif path.read_bytes() != content:
        raise _build_exists_error(path)


def write_all_or_none(files: Mapping[Path, bytes]) -> None:
    """Create all `files` (path to content), or remove them all on failure. Raise `InputError` if one exists.

    Use it for the files that mark a dataset as complete, so that a failed run can be repeated.
    """
    check_paths_absent(files)
    try:
        for path, content in files.items():
            write_atomically(path, content)
    except BaseException:
        for path in files:
            path.unlink(missing_ok=True)
        raise


def encode_json(content: Any) -> bytes:
    """Return `content` as UTF-8 JSON, with non-ASCII characters unescaped."""
    # A lone surrogate has no UTF-8 encoding, and its backslash replacement is a valid JSON escape.
    return json.dumps(content, ensure_ascii=False).encode(errors='backslashreplace')


def write_json(path: Path, content: Any) -> None:
    """Atomically write `content` to `path` as UTF-8 JSON."""
    write_atomically(path, encode_json(content))


def encode_jpeg(image: np.ndarray) -> bytes:
    """Return the (H, W, 3) BGR `image` as JPEG bytes, downscaled if a side exceeds `JPEG_MAX_SIDE` pixels."""
    if max(image.shape) > JPEG_MAX_SIDE:
        size = [max(side * JPEG_MAX_SIDE // max(image.shape), 1) for side in image.shape[1::-1]]
        image = cv2.resize(image, size)
    return cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


@contextmanager
def translate_write_errors(label: object) -> Iterator[None]:
    """Convert an `OSError` to an `InputError` prefixed with `label`, so that a failed write fails only one input."""
    try:
        yield
    except OSError as error:
        raise InputError(f'{label}: cannot write its result: {summarize_error(error)}') from error
