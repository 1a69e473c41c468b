"""Lists the pages to link: COO books, page records, and directories of either."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from nask_core.annotations.formats.coo_xml import AnnotationError, BookPage, get_image_path, read_book
from nask_core.errors import InputError, summarize_error
from nask_core.io.archives import sanitize_relative_path
from nask_core.io.generated_files import RECORDS, VISUALIZATION
from nask_core.io.planning import assign_unique_names
from nask_core.io.sources import Entry, Source, build_file_entry, list_entries, resolve_path
from nask_core.results.record import PageRecord, load_record
from nask_core.structures.page import Page

PageInput = str | os.PathLike | Mapping[str, Any]
LoadedPage = tuple[PageRecord, Page]


def plan_pages(
    inputs: Sequence[PageInput], output_directory: Path | None = None, image_directory: Path | None = None
) -> list[Source[LoadedPage]]:
    """Return a uniquely named source for each page in `inputs`, with its image under `image_directory`.

    The records in `output_directory` are included only if an input names them.
    """
    if image_directory is not None and not image_directory.is_dir():
        raise InputError(f'{image_directory}: no such directory of images')
    if output_directory and image_directory:
        visualization_directory = output_directory / VISUALIZATION
        if resolve_path(image_directory).is_relative_to(resolve_path(visualization_directory)):
            raise InputError(
                f'{image_directory}: images are written to {visualization_directory}; choose another output directory'
            )
    record_directory = output_directory and output_directory / RECORDS
    excluded_directories = [record_directory] if record_directory else []
    sources = assign_unique_names(
        [list_pages(item, index, image_directory, excluded_directories) for index, item in enumerate(inputs)]
    )
    if record_directory and record_directory.is_dir():
        _check_inputs_preserved(sources, record_directory)
    return sources


def _check_inputs_preserved(sources: Sequence[Source], record_directory: Path) -> None:
    input_paths = {resolve_path(source.label) for source in sources}
    for source in sources:
        target = resolve_path(record_directory / source.name)
        if target in input_paths and target != resolve_path(source.label):
            raise InputError(
                f'{source.label}: its result would replace the input {target}; choose another output directory'
            )


def list_pages(
    item: PageInput, index: int, image_directory: Path | None, excluded_directories: Collection[Path]
) -> list[Source[LoadedPage]]:
    """Return the pages of one input in natural order. An input that cannot be listed fails when it is read.

    Args:
        item: A path, or the content of a record.
        index: The position of `item` among the inputs, which names a page without a path.
        image_directory: The root of the pages' images, if any.
        excluded_directories: Subdirectories to skip.
    """
    if isinstance(item, Mapping):
        load = partial(_parse_page, PageRecord.from_json(dict(item)), None)
        return [Source(f'page {index}', PurePosixPath(f'{index}.json'), 'pages', load)]
    if not isinstance(item, str | os.PathLike):
        raise TypeError(f'An input must be a path or a dict, not {type(item).__name__}.')
    path = Path(item)
    entries = list_entries(path, excluded_directories) if path.is_dir() else [build_file_entry(path)]
    pages = [
        page
        for entry in entries
        if entry.name.suffix.lower() in ('.json', '.xml') or entry.path in (None, path)
        for page in _iterate_pages(entry, image_directory)
    ]
    return pages or [build_file_entry(path).to_failed_source('contains no pages')]


def _iterate_pages(entry: Entry, image_directory: Path | None) -> Iterator[Source[LoadedPage]]:
    if entry.name.suffix.lower() != '.xml' or entry.path is None:
        yield entry.to_source(partial(_load_page, image_directory and image_directory / entry.name.with_suffix('')))
        return
    try:
        book = read_book(entry.path)
    except (AnnotationError, OSError) as error:
        yield entry.to_failed_source(summarize_error(error).removeprefix(entry.label).lstrip(':, '))
        return
    title = sanitize_relative_path(book.title).name or entry.name.stem
    for page in book.pages:
        name = entry.name.parent / title / f'{page.index:03d}.json'
        load = partial(_load_book_page, page, image_directory and get_image_path(image_directory, title, page))
        yield Source(f'{entry.label}, page {page.index}', name, entry.group, load)


def _load_page(image_path: Path | None, file: IO[bytes]) -> LoadedPage:
    return _parse_page(load_record(file), image_path)


def _load_book_page(page: BookPage, image_path: Path | None) -> LoadedPage:
    content = {
        'width': page.width,
        'height': page.height,
        'det_polygons': [region.polygon.ravel().tolist() for region in page.regions],
        'rec_texts': [region.text for region in page.regions],
    }
    return _parse_page(PageRecord(content), image_path)


def _parse_page(record: PageRecord, image_path: Path | None) -> LoadedPage:
    return record, record.to_page(image_path)
