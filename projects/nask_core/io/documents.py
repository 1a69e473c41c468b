"""List the pages of PDF and TIFF documents as lazily decoded sources."""

import itertools
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import IO, Any

import numpy as np

from nask_core.errors import InputError, summarize_error
from nask_core.io import images
from nask_core.io.handle_cache import CachedHandle
from nask_core.io.sources import Entry, Source

MAX_PAGES = 20_000

_PDFIUM_LOCK = threading.RLock()  # PDFium is not thread-safe, even across documents
if hasattr(os, 'register_at_fork'):  # a child must not inherit the lock, or PDFium's state, from another thread's call
    os.register_at_fork(
        before=_PDFIUM_LOCK.acquire, after_in_parent=_PDFIUM_LOCK.release, after_in_child=_PDFIUM_LOCK.release
    )


def open_seekable(entry: Entry) -> IO[bytes]:
    """Open `entry` as an independent binary file, copying it to a temporary file if it is not on disk.

    Seeking backward in a zip member would decompress it again from the start.
    """
    if entry.path is not None:
        return entry.path.open('rb')
    import shutil
    import tempfile  # lazy: only a document inside an archive or in memory needs it

    temporary_file = tempfile.TemporaryFile()  # noqa: SIM115
    with entry.open() as file:
        shutil.copyfileobj(file, temporary_file)
    temporary_file.seek(0)
    return temporary_file


def check_page_count(page_count: int) -> None:
    """Raise `InputError` if `page_count` exceeds `MAX_PAGES`."""
    if page_count > MAX_PAGES:
        raise InputError(f'has more than {MAX_PAGES:,} pages')


def _build_page_sources(entry: Entry, page_count: int, read_page: Any) -> list[Source[np.ndarray]]:
    check_page_count(page_count)
    if not page_count:
        raise InputError('has no pages')
    return [
        Source(
            f'{entry.label}, page {page_index + 1}',
            entry.name / f'{page_index + 1:03d}',
            entry.group,
            partial(read_page, page_index),
        )
        for page_index in range(page_count)
    ]


def list_tiff_pages(entry: Entry) -> list[Source[np.ndarray]]:
    """Return a source for each page of the TIFF `entry`, skipping reduced-resolution subfiles.

    A single-page TIFF is named like any other image, without a page number.
    """
    tiff: CachedHandle[Any] = CachedHandle(lambda: images.open_image(open_seekable(entry)))
    image, frame_indices, lock = tiff.get(), [], threading.Lock()
    with images.translate_pillow_errors():
        for frame_index in itertools.count():
            try:
                image.seek(frame_index)
            except EOFError:
                break
            check_page_count(frame_index + 1)
            is_reduced = frame_index and image.tag_v2.get(254, 0) & 1  # NewSubfileType
            frame_indices += [frame_index] * (not is_reduced)

    def read_page(page_index: int) -> np.ndarray:
        with lock:  # the pages share one handle
            image = tiff.get()
            with images.translate_pillow_errors():
                image.seek(frame_indices[page_index])
            return images.from_pillow(image)

    tiff.release()
    return (
        [entry.to_source(images.decode_image)]
        if len(frame_indices) == 1
        else _build_page_sources(entry, len(frame_indices), read_page)
    )


@contextmanager
def _open_pdf(file: IO[bytes]) -> Iterator[Any]:
    """Yield the document in `file` under the PDFium lock, converting PDFium's errors to `InputError`.

    The document is closed before the lock is released. Otherwise a finalizer would close it later, on any thread.
    """
    import pypdfium2  # slow to import

    try:
        with _PDFIUM_LOCK, closing(pypdfium2.PdfDocument(file)) as document:
            document.init_forms()  # required to render the values of form fields
            yield document
    except pypdfium2.PdfiumError as error:
        is_encrypted = 'password' in str(error).lower()
        raise InputError('is protected by a password' if is_encrypted else summarize_error(error)) from error


def list_pdf_pages(entry: Entry) -> list[Source[np.ndarray]]:
    """Return a source for each page of the PDF `entry`, which renders it as a BGR image."""
    from nask_core.io.pdf_resolution import compute_render_scale  # imports pypdfium2

    temporary_copy = CachedHandle(partial(open_seekable, entry))
    open_file = entry.open if entry.path is not None else lambda: nullcontext(temporary_copy.get())

    def read_page(page_index: int) -> np.ndarray:
        with (
            open_file() as file,
            _open_pdf(file) as document,
            closing(document[page_index]) as page,
            closing(page.render(compute_render_scale(page))) as bitmap,
        ):
            return np.ascontiguousarray(bitmap.to_numpy())  # the buffer belongs to Python, and outlives `bitmap`

    with open_file() as file, _open_pdf(file) as document:
        page_count = len(document)
    return _build_page_sources(entry, page_count, read_page)
