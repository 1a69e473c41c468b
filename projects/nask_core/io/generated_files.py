"""The subdirectories, the image tag and the export manifest that distinguish generated files from inputs."""

import os
import re
import struct
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np

from nask_core.errors import InputError
from nask_core.io.atomic_write import encode_jpeg
from nask_core.io.text_parsing import get_field, parse_json

# The kinds of output file. Each value is also the name of its subdirectory.
RECORDS, VISUALIZATION, MASK, CROPS, TEXT = 'preds', 'vis', 'masks', 'crops', 'text'
SOURCE_COPY = 'page_copies'  # the page without overlays
IMAGE_KINDS = VISUALIZATION, MASK, SOURCE_COPY

EXPORT_MANIFEST_FILE_NAME = '.nask-export.json'
LABELPLUS_FILE_NAME = 'translations.txt'

PNG_END, JPEG_END = b'\0\0\0\0IEND\xaeB`\x82', b'\xff\xd9'
PNG_COMMENT_PREFIX = b'tEXtComment\0'
TAG_PATTERN = re.compile(rb'nask ([\w-]+) (\w+)\.(?:([0-9a-f]{8})\.)?')  # release 0.4.0 wrote no checksum
TAG_SEARCH_BYTES = 100  # from the end of the file


class ProvenanceTag(NamedTuple):
    """A comment at the end of a generated image file. An edit removes it or invalidates its checksum."""

    fingerprint: str  # of the source
    content_digest: str  # of the record fields that were rendered, prefixed with the rendering style


def is_taggable(suffix: str, content: bytes) -> bool:
    """Return whether the image file `content` has the end marker of a PNG if `suffix` is `.png`, or else of a JPEG."""
    return content.endswith(PNG_END if suffix.lower() == '.png' else JPEG_END)


def encode_tagged_image(suffix: str, image: np.ndarray | bytes, tag: ProvenanceTag) -> bytes:
    """Return `image` as PNG if `suffix` is `.png`, else as JPEG, with `tag` as a comment before the end marker.

    `image` is a BGR or grayscale array, or the content of a file for which `is_taggable` holds.
    """
    is_png = suffix.lower() == '.png'
    if isinstance(image, np.ndarray):
        image = cv2.imencode('.png', image)[1].tobytes() if is_png else encode_jpeg(image)
    end_marker = PNG_END if is_png else JPEG_END
    body = image.removesuffix(end_marker)
    text = f'nask {tag.fingerprint} {tag.content_digest}.{zlib.crc32(body):08x}.'.encode()
    if is_png:
        chunk = PNG_COMMENT_PREFIX + text
        return body + struct.pack('>I', len(chunk) - 4) + chunk + struct.pack('>I', zlib.crc32(chunk)) + end_marker
    return body + b'\xff\xfe' + struct.pack('>H', len(text) + 2) + text + end_marker


def _split_at_tag(content: bytes) -> tuple[bytes, bytes] | None:
    """Return the part of the image file `content` before its tag's comment, and its end marker, or None."""
    if (match := TAG_PATTERN.search(content, max(len(content) - TAG_SEARCH_BYTES, 0))) is None:
        return None
    if content.endswith(PNG_END):
        return content[: match.start() - len(PNG_COMMENT_PREFIX) - 4], PNG_END
    return content[: match.start() - 4], JPEG_END


def remove_tag(content: bytes) -> bytes:
    """Return the image file `content` as it was before `encode_tagged_image`."""
    return b''.join(_split_at_tag(content) or [content])


def read_tag(path: Path) -> ProvenanceTag | None:
    """Return the tag of the image at `path`, or None if it has none, was edited or is unreadable."""
    try:
        with path.open('rb') as file:
            file.seek(max(file.seek(0, os.SEEK_END) - TAG_SEARCH_BYTES, 0))
            match = TAG_PATTERN.search(file.read())
        if match and match[3]:
            parts = _split_at_tag(path.read_bytes())
            if parts is None or zlib.crc32(parts[0]) != int(match[3], 16):
                return None
    except OSError:
        return None
    return ProvenanceTag(match[1].decode(), match[2].decode()) if match else None


def find_exported_images(paths: Collection[Path]) -> set[Path]:
    """Return those of `paths` that `coo export` created."""
    exported_paths: set[Path] = set()
    for directory in {path.parent for path in paths}:
        with suppress(InputError, OSError):
            manifest = parse_json((directory / EXPORT_MANIFEST_FILE_NAME).read_bytes())
            exported_paths.update(directory / str(name) for name in get_field(manifest, 'copies', list))
    # Release 0.4.0 wrote no manifest, and its copies are tagged images with labels beside them.
    return {
        path
        for path in paths
        if path in exported_paths
        or (
            any(map(os.path.isfile, (path.with_suffix('.json'), path.with_name(LABELPLUS_FILE_NAME))))
            and read_tag(path)
        )
    }


def is_generated_image(path: Path) -> bool:
    """Return whether `path` is in an image subdirectory of any output directory, and has a record or a tag."""
    if not any(kind in path.parts for kind in IMAGE_KINDS):
        return False
    for directory in (parent for parent in path.parents if parent.name in IMAGE_KINDS):
        name = directory.parent / RECORDS / path.relative_to(directory)
        if name.with_suffix('.json').is_file() or Path(f'{name}.json').is_file():
            return True
    return path.is_file() and read_tag(path) is not None


def is_generated_crop(path: Path, name: PurePosixPath) -> bool:
    """Return whether `path` is a tagged crop whose `name`, relative to its input, passes through `crops/`."""
    # Crops are meant as a recognizer's input, so they are kept when the input itself is inside `crops/`.
    return CROPS in name.parts and read_tag(path) is not None


def to_jpeg_name(name: PurePosixPath) -> str:
    """Return `name`, with `.jpg` appended unless it has a JPEG suffix."""
    return str(name) if name.suffix.lower() in ('.jpg', '.jpeg') else f'{name}.jpg'
