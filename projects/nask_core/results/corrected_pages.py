"""Loads pages with their corrections applied, without inference, for export and fine-tuning."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from nask_core.annotations.schema import to_posix_path
from nask_core.errors import InputError
from nask_core.io.generated_files import SOURCE_COPY
from nask_core.io.sources import Entry, Source, list_entries
from nask_core.io.text_parsing import get_field
from nask_core.results.correction_files import resolve_corrections_directory
from nask_core.results.exporters.labelme import is_labelme
from nask_core.results.labelme_corrections import from_labelme
from nask_core.results.merging import apply_corrections, apply_edits
from nask_core.results.page_files import PageFiles
from nask_core.results.record import COO_READ, PageRecord, load_record
from nask_core.results.reviews.merging import merge_reviews
from nask_core.results.reviews.review import Word
from nask_core.structures.page import Chain, Page


@dataclass(frozen=True, eq=False)
class CorrectedPage:
    """A page record or a LabelMe file in its current, possibly edited, state."""

    name: PurePosixPath
    page: Page  # includes the links; a text that has not been recognized is empty
    words: Sequence[Chain]  # in reading order
    reviewed_words: Sequence[Word]  # the same words, with their texts and reviews
    image_path: Path  # may not exist
    ignored_polygons: Sequence[np.ndarray]
    record: PageRecord | None  # None for a LabelMe file


def list_corrected_pages(directory: Path) -> list[Source[CorrectedPage]]:
    """Return a source for each page in `directory`, which holds the output of `coo read` or LabelMe files."""
    root = resolve_corrections_directory(directory)
    entries = [entry for entry in list_entries(root) if entry.name.suffix.lower() == '.json' or entry.listing_failed]
    if not entries:
        raise InputError(f'{directory}: contains neither results of coo read nor LabelMe files')
    # Several commands share the default output directory.
    entries = [entry for entry in entries if not _is_scene_text(entry)] or entries
    return [entry.to_source(partial(_load_page, root, entry.name)) for entry in entries]


def _is_scene_text(entry: Entry) -> bool:
    with suppress(InputError):
        record = entry.to_source(load_record).read()
        return record.source is not None and record.command != COO_READ
    return False


def _load_page(root: Path, file_name: PurePosixPath, file: IO[bytes]) -> CorrectedPage:
    record = load_record(file)
    if has_shapes := is_labelme(record.content):
        result = apply_corrections(from_labelme(record.content))
        stored_path = PurePosixPath(to_posix_path(get_field(record.content, 'imagePath', str)))
        name, directory = file_name.with_name(stored_path.name or file_name.stem), root / file_name.parent
        # After a directory is moved, its images are still next to their labels, whatever `imagePath` says.
        image_path = directory / (stored_path.name if (directory / stored_path.name).is_file() else stored_path)
    else:
        result, name = apply_edits(record), file_name.with_suffix('')
        image_path = PageFiles.from_name(root.parent, name).image_paths[SOURCE_COPY]
    page, words = result.to_labeled_page()
    reviewed_words, ignored_polygons = merge_reviews(result, None).words, result.corrections.ignored_polygons
    return CorrectedPage(
        name, page, words, reviewed_words, image_path, ignored_polygons, None if has_shapes else record
    )
