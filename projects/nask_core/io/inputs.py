"""List the images in user inputs: files, directories, archives, documents and in-memory images."""

import io
import os
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from PIL import Image

from nask_core.errors import InputError, summarize_error
from nask_core.io import documents, images
from nask_core.io.file_types import (
    ARCHIVE_SUFFIXES,
    DOCUMENT_SUFFIXES,
    EPUB_CONTAINER_PATH,
    EPUB_SUFFIX,
    IMAGE_SUFFIXES,
    NOT_A_ZIP_MESSAGE,
    PDF_SUFFIX,
    UNSUPPORTED_SUFFIX_MESSAGES,
)
from nask_core.io.generated_files import is_generated_crop, is_generated_image
from nask_core.io.sources import Entry, Source, build_file_entry, list_archive, list_entries

Input = str | os.PathLike | np.ndarray | bytes | bytearray | memoryview | IO[bytes] | Image.Image
ImageSources = list[Source[np.ndarray]]

IN_MEMORY_GROUP = '(memory)'  # the group of the sources that have no path
JPEG_SIGNATURE = b'\xff\xd8\xff'
ANIMATABLE_SIGNATURES = b'GIF8', b'\x89PNG', b'RIFF'
SIGNATURE_BYTES = 12

_FILE_OBJECT_LOCK = threading.RLock()


def is_path(item: object) -> bool:
    """Return whether `item` is a file system path."""
    return isinstance(item, str | os.PathLike)


def to_input_iterable(inputs: Any) -> Iterable[Any]:
    """Return `inputs` as an iterable, wrapping a single input in a list. A file object counts as a single input."""
    is_single_input = isinstance(inputs, str | bytes | bytearray | memoryview | np.ndarray) or hasattr(inputs, 'read')
    return [inputs] if is_single_input or not isinstance(inputs, Iterable) else inputs


def list_sources(item: Input, input_index: int, excluded_directories: Collection[Path] = ()) -> ImageSources:
    """Return the images of the input `item` in order, without those under `excluded_directories`.

    `input_index` names an in-memory input. An unsupported or unlistable file gives a source that raises when read,
    so that its error is reported in input order.
    """
    if not isinstance(item, str | os.PathLike):
        return _list_in_memory_sources(item, input_index)
    path = Path(item)
    entries = list_entries(path, excluded_directories)
    if path.suffix.lower() == EPUB_SUFFIX and path.is_dir():  # as Apple Books stores a book
        return _list_epub_sources(build_file_entry(path), entries, PurePosixPath())
    sources = [source for entry in entries for source in _list_entry_sources(entry, is_explicit=entry.path == path)]
    return sources or [build_file_entry(path).to_failed_source('holds no images')]


def _list_in_memory_sources(item: Any, input_index: int) -> ImageSources:
    name = PurePosixPath(f'{input_index}.jpg')
    if isinstance(item, np.ndarray):
        return [Source(f'array {input_index}', name, IN_MEMORY_GROUP, partial(images.from_array, item))]
    if isinstance(item, Image.Image):
        return [Source(f'image {input_index}', name, IN_MEMORY_GROUP, partial(images.from_pillow, item))]
    if isinstance(item, io.TextIOBase):
        raise TypeError("A file must be opened for bytes, with mode 'rb'.")
    if hasattr(item, 'read'):
        item = item if getattr(item, 'seekable', bool)() else io.BytesIO(item.read())
    elif isinstance(item, bytes | bytearray | memoryview):
        item = io.BytesIO(item)
    else:
        supported_types = 'a path, an array, bytes, a file object or a PIL image'
        raise TypeError(f'An input must be {supported_types}, not {type(item).__name__}.')
    entry = Entry(f'input {input_index}', name, IN_MEMORY_GROUP, partial(_rewind_file, item))
    return _list_entry_sources(entry, is_explicit=True) or [entry.to_failed_source('holds no images')]


@contextmanager
def _rewind_file(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield the caller's `file` at offset 0, leaving it open. The lock covers a file that is passed twice."""
    with _FILE_OBJECT_LOCK:
        file.seek(0)
        yield file


def _list_entry_sources(entry: Entry, is_explicit: bool = False) -> ImageSources:
    """Return the images of `entry`. Its suffix decides whether it is an input, and its signature decides its format.

    `is_explicit` means that the user named this file, rather than a directory or archive that contains it.
    """
    suffix = entry.name.suffix.lower()
    is_expected_input = (
        is_explicit or entry.listing_failed or suffix in IMAGE_SUFFIXES | ARCHIVE_SUFFIXES | DOCUMENT_SUFFIXES
    )
    if not (is_expected_input or suffix in UNSUPPORTED_SUFFIX_MESSAGES or not suffix):
        return []
    if entry.path is not None and entry.path.is_fifo() and is_explicit:  # a FIFO can be read only once
        return [replace(entry.to_source(lambda pipe: images.decode_image(io.BytesIO(pipe.read()))), open=None)]
    if (
        not is_explicit
        and entry.path is not None
        and (is_generated_image(entry.path) or is_generated_crop(entry.path, entry.name))
    ):
        return []
    try:
        with entry.open() as file:
            signature = file.read(SIGNATURE_BYTES)
        if signature.startswith(b'PK') and (is_expected_input or suffix.startswith('.cb')):
            return _list_archive_sources(entry, is_explicit)
        if suffix in UNSUPPORTED_SUFFIX_MESSAGES:
            raise InputError(UNSUPPORTED_SUFFIX_MESSAGES[suffix])
        if suffix in ARCHIVE_SUFFIXES or suffix == EPUB_SUFFIX:
            raise InputError(NOT_A_ZIP_MESSAGE)
        if signature.startswith(b'%PDF') or (suffix == PDF_SUFFIX and not signature.startswith(JPEG_SIGNATURE)):
            return documents.list_pdf_pages(entry)
        if signature.startswith(images.TIFF_SIGNATURES):
            return documents.list_tiff_pages(entry)
        if signature.startswith(ANIMATABLE_SIGNATURES) or signature[4:8] == b'ftyp':
            return [entry.to_source(images.decode_image), *_report_skipped_frames(entry)]
    except (InputError, MemoryError, OSError) as error:
        return [entry.to_failed_source(summarize_error(error))] if is_expected_input or suffix else []
    return [entry.to_source(images.decode_image)] if is_expected_input or signature.startswith(JPEG_SIGNATURE) else []


def _list_archive_sources(entry: Entry, is_explicit: bool) -> ImageSources:
    """Return the images in the archive `entry`. Having none is an error, except for a general-purpose `.zip`."""
    if entry.path is None and not is_explicit:
        raise InputError('is an archive inside an archive; unpack the outer one')
    members = list_archive(entry.path or documents.open_seekable(entry), entry.label, entry.name, entry.group)
    suffix, container_name = entry.name.suffix.lower(), entry.name / EPUB_CONTAINER_PATH
    if suffix == EPUB_SUFFIX or (
        suffix not in ARCHIVE_SUFFIXES and any(member.name == container_name for member in members)
    ):
        return _list_epub_sources(entry, members, entry.name)
    sources = [source for member in members for source in _list_entry_sources(member)]
    return sources or ([] if suffix == '.zip' else [entry.to_failed_source('holds no images')])


def _list_epub_sources(entry: Entry, members: list[Entry], root: PurePosixPath) -> ImageSources:
    """Return the pages of the EPUB `entry`, whose `members` have names relative to `root`."""
    from nask_core.io.epub import list_epub_pages  # its parsers are slow to import

    try:
        return list_epub_pages(entry, members, root)
    except (InputError, OSError) as error:
        return [entry.to_failed_source(summarize_error(error))]


def _report_skipped_frames(entry: Entry) -> ImageSources:
    """Return one failing source if `entry` is animated, and none otherwise."""
    with entry.open() as file:
        image = images.open_image(file)
        with images.translate_pillow_errors():
            is_animated = getattr(image, 'is_animated', False)
    message = 'has several frames, and only the first was read; save the others as images'
    return [
        Source(entry.label, entry.name / 'later frames', entry.group, entry.to_failed_source(message).load)
    ] * is_animated
