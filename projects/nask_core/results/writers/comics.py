"""Writes the results of `coo read`: records, visualizations, masks and the report."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from nask_core.errors import InputError
from nask_core.glossary.lookup import read_glossary
from nask_core.io.atomic_write import translate_write_errors
from nask_core.io.generated_files import MASK, RECORDS, SOURCE_COPY, VISUALIZATION
from nask_core.io.sources import Source, resolve_path
from nask_core.results.correction_files import find_corrections_file, read_corrections, resolve_corrections_directory
from nask_core.results.corrections import PageCorrections
from nask_core.results.locking import Notifier
from nask_core.results.merging import CorrectedResult, apply_edits
from nask_core.results.original_images import read_displayable_original
from nask_core.results.output_directory import OutputDirectory, describe_kept_edits
from nask_core.results.page_files import PageFiles
from nask_core.results.page_images import REGIONS, STROKES, MaskFunction, build_comic_renderers
from nask_core.results.provenance import SourceIdentity, compute_fingerprint
from nask_core.results.record import COO_READ, REVIEWS_KEY, PageRecord
from nask_core.results.reviews.merging import has_only_table_edits, merge_reviews
from nask_core.results.reviews.review import SHAPE_DELETED, Word, parse_reviewed_words
from nask_core.results.table.importing import import_edited_table, import_table
from nask_core.results.table.rows import StoredPage, iterate_stored_pages
from nask_core.runtime.executor import Outcome


class ComicResultWriter:
    """Supplies each page's corrections to a run, and writes its `ComicResult`.

    Inside `with writer.output_directory`, call `prepare_run`, then pass `load_corrections` and `write_result` to
    `ComicReader.stream`.

    Args:
        output_directory: The root of the results.
        save_records: Whether to write the records and `effects.csv`.
        save_visualizations: Whether to write the visualizations, the page copies and `index.html`.
        mask_kind: 'strokes', 'regions', or None for no new masks.
        overwrite: Whether to replace edits and other results. The run's own input is never replaced.
        corrections_directory: The directory that the run reads its regions from, if any. Its table is imported.
        glossary_path: The user's glossary. The default is the one that the directory has stored.
        left_to_right: The reading order. The default is the one that the directory has stored.
        mask_renderer: Maps a mask kind, a BGR image and (n, 2) polygons to a mask. It also updates existing masks.
        notify: Receives each message for the user.
    """

    def __init__(
        self,
        output_directory: Path,
        save_records: bool = True,
        save_visualizations: bool = True,
        mask_kind: str | None = None,
        overwrite: bool = False,
        corrections_directory: Path | None = None,
        glossary_path: str | os.PathLike | None = None,
        left_to_right: bool | None = None,
        *,
        mask_renderer: MaskFunction,
        notify: Notifier,
    ) -> None:
        if mask_kind not in (STROKES, REGIONS, None):
            raise InputError(f"the kind of mask must be '{STROKES}' or '{REGIONS}', got {mask_kind!r}")
        if corrections_directory is not None:
            record_directory = resolve_path(resolve_corrections_directory(corrections_directory))
            is_other_directory = record_directory != resolve_path(output_directory / RECORDS)
            if is_other_directory and not import_table(corrections_directory, mask_renderer, notify):
                raise InputError(f'{corrections_directory} has a table whose edits cannot be imported')
        requested_kinds = [VISUALIZATION, SOURCE_COPY] * save_visualizations + [MASK] * bool(mask_kind)
        self.output_directory = OutputDirectory(
            output_directory, requested_kinds, save_records, overwrite, command=COO_READ, notify=notify
        )
        self.mask_kind = mask_kind
        self.mask_renderer = mask_renderer
        self.corrections_directory = corrections_directory
        self.glossary_entries = None if glossary_path is None else read_glossary(glossary_path, notify)
        self.left_to_right = left_to_right
        self._confirmed_texts: dict[PurePosixPath, Counter[str]] = {}  # by page name

    def prepare_run(self, sources: Iterable[Source], name_counter: Iterator[int] | None = None) -> Iterable[Source]:
        """Return `OutputDirectory.reserve_output_paths(sources, name_counter)`, and store the run's settings.

        The table's edits are imported first. Afterwards, `left_to_right` is the reading order to use.
        """
        directory, report = self.output_directory, self.output_directory.report
        # With a corrections directory, an in-memory image keeps the name that its corrections are found by.
        name_counter = None if self.corrections_directory else name_counter
        sources = directory.reserve_output_paths(sources, name_counter, self._is_in_place)
        if directory.save_records:
            report.request_file(report.table_path, directory.overwrite)
        if VISUALIZATION in directory.requested_kinds:
            report.request_file(report.viewer_path, directory.overwrite)
        import_edited_table(directory, self.mask_renderer)
        self._count_confirmed_texts()
        manifest = report.manifest
        previous_settings = manifest.glossary, manifest.left_to_right
        if self.glossary_entries is not None:
            manifest.glossary = self.glossary_entries
        if self.left_to_right is not None:
            manifest.left_to_right = self.left_to_right
        self.left_to_right = manifest.left_to_right
        if (manifest.glossary, manifest.left_to_right) != previous_settings:
            with translate_write_errors(directory.path):
                manifest.write_file()
        return sources

    def _count_confirmed_texts(self) -> None:
        directory = self.output_directory
        for name, page in iterate_stored_pages(directory.path):
            is_replaced = directory.overwrite and directory.is_pending(directory.get_page_files(name))
            is_retained = not is_replaced or self._is_in_place(name)
            words = page.content.words if isinstance(page, StoredPage) and is_retained else ()
            if counts := Counter(word.text for word in words if word.is_confirmed):
                self._confirmed_texts[name] = counts

    def get_word_counts(self, name: PurePosixPath) -> Counter[str]:
        """Return how often each text is corrected or checked on the directory's pages other than `name`."""
        word_counts = Counter[str]()
        for other_name, counts in self._confirmed_texts.items():
            word_counts.update(counts if other_name != name else ())
        return word_counts

    def _is_in_place(self, name: PurePosixPath) -> bool:
        """Return whether the run takes the regions of the page `name` from the record that it will replace."""
        if self.corrections_directory is None:
            return False
        record_path = self.output_directory.get_page_files(name).record_path
        return resolve_path(find_corrections_file(self.corrections_directory, name)) == resolve_path(record_path)

    def load_corrections(self, source: Source, image: np.ndarray) -> PageCorrections | None:
        """Return the corrections for `source`, whose BGR `image` is given, or None if its regions are to be detected.

        They come from the run's corrections directory or from the page's stored record, whichever has the user's
        latest work. If both have edits that the other lacks, `InputError` is raised.
        """
        directory, files = self.output_directory, self.output_directory.get_page_files(source.name)
        in_place = self._is_in_place(source.name)
        if in_place or not directory.overwrite:
            directory.store_hash(files.record_path)
        stored_record = None
        with suppress(InputError):  # `write_record` reports an invalid record
            stored_record = directory.read_previous_record(files)
        if stored_record and stored_record.source and stored_record.source.fingerprint != compute_fingerprint(image):
            stored_record = None

        def read_stored_corrections() -> PageCorrections:
            # Without new edits, a plain rerun has nothing to recompute.
            keep_predictions = not in_place and stored_record is not None and not stored_record.edited_keys
            corrections = read_corrections(
                directory.path / RECORDS, source.name, image, keep_predictions=keep_predictions
            )
            return replace(corrections, origin=stored_record.origin if stored_record else None, is_stored_record=True)

        if in_place:
            return read_stored_corrections()
        protected_record = None
        if stored_record and stored_record.source and stored_record.user_edited_keys and not directory.overwrite:
            protected_record = stored_record
        if self.corrections_directory is None:
            return read_stored_corrections() if protected_record else None
        corrections = read_corrections(self.corrections_directory, source.name, image, stored_record)
        if protected_record is None:
            return corrections
        if _is_superseded(corrections, protected_record):
            return read_stored_corrections()
        path, origin = find_corrections_file(self.corrections_directory, source.name), protected_record.origin
        if has_only_table_edits(protected_record, corrections):
            corrections = replace(corrections, includes_stored_edits=True)
        if protected_record.edited_keys and not corrections.includes_stored_edits:
            raise InputError(
                f'{path} and {files.record_path} have different edits, so both are kept; delete the record to use '
                f'{path}, or delete {path} and export again to use the record'
            )
        if origin and not corrections.includes_stored_edits and not protected_record.has_origin(corrections.origin):
            directory.report_file(files.record_path, f'{path} replaced its corrections from {origin.directory}')
        return replace(corrections, includes_stored_edits=True)

    def _merge_reviews(
        self, result: CorrectedResult, files: PageFiles
    ) -> tuple[dict[str, Any], PageCorrections, list[Word]]:
        """Return the JSON and the corrections of `result` after the table's edits, and the reviewed words it lost."""
        directory, corrections, stored_record = self.output_directory, result.corrections, None
        if corrections.is_stored_record or not directory.overwrite:
            with suppress(InputError):  # `write_record` reports an invalid record
                stored_record = directory.read_previous_record(files)
        page = merge_reviews(result, stored_record)
        known_boxes = {
            word.boxes for word in parse_reviewed_words(stored_record or corrections.base_record) if word.deletion
        }
        lost_words = [
            word for word in page.deleted_words if word.deletion == SHAPE_DELETED and word.boxes not in known_boxes
        ]
        user_edited_keys = {*corrections.user_edited_keys, *page.changed_keys}
        return page.to_json(), replace(corrections, user_edited_keys=user_edited_keys), lost_words

    def write_result(self, outcome: Outcome) -> dict[str, Any]:
        """Write the `ComicResult` in `outcome`, and return the record's JSON."""
        source, image, result = outcome
        directory, files = self.output_directory, self.output_directory.get_page_files(source.name)
        corrections = result.corrections if isinstance(result, CorrectedResult) else None
        content, lost_words = result.to_json(), list[Word]()
        if isinstance(result, CorrectedResult):
            content, corrections, lost_words = self._merge_reviews(result, files)
        identity = directory.identify_source(source, image)
        replaces_edits = corrections is not None and (corrections.is_stored_record or corrections.includes_stored_edits)
        record = directory.write_record(files, _build_record(content, identity, corrections), replaces_edits)
        if record is None:
            return content
        for word in lost_words:
            directory.notify(
                f'{source.name}: {word.text} '
                f'has lost its shape, so its row moved to {directory.report.deleted_words_path}'
            )
        # The table's edits are reported once, when they are imported.
        is_edited_elsewhere = record.edited_keys or record.origin or REVIEWS_KEY not in record.content
        is_kept = corrections and corrections.is_stored_record and not self._is_in_place(source.name)
        if is_kept and record.user_edited_keys and is_edited_elsewhere:
            directory.report_file(files.record_path, describe_kept_edits(record.user_edited_keys))
        page = apply_edits(record).page if REVIEWS_KEY in record.content else result.page
        renderers, styles = build_comic_renderers(
            page, image, files.image_paths[MASK], self.mask_kind, self.mask_renderer
        )
        renderers[SOURCE_COPY] = lambda: (
            read_displayable_original(source, files.image_paths[SOURCE_COPY].suffix) or image
        )
        directory.write_images(files, record, renderers, styles=styles)
        return record.to_json() if directory.save_records else record.content


def _is_superseded(corrections: PageCorrections, record: PageRecord) -> bool:
    """Return whether the file with `corrections` has nothing to add to the user's work in the stored `record`."""
    if corrections.origin == record.origin:  # this version of the file has been applied before
        return bool(record.edited_keys)
    if corrections.is_unedited and corrections.includes_stored_edits:
        return True
    # An unedited file reverts only the corrections that came from an earlier version of itself.
    return corrections.is_unedited and (bool(record.edited_keys) or not record.has_origin(corrections.origin))


def _build_record(content: dict[str, Any], identity: SourceIdentity, corrections: PageCorrections | None) -> PageRecord:
    """Return the record of `content`. The user's keys count as edited if they were edited in it, else as corrected."""
    if corrections is None:
        return PageRecord.from_result(content, identity)
    edited_keys = corrections.edited_keys if corrections.is_stored_record else ()
    corrected_keys = tuple(sorted({*corrections.user_edited_keys} - {*edited_keys}))
    origin = corrections.origin if corrections.user_edited_keys else None
    return replace(PageRecord.from_result(content, identity, edited_keys, corrected_keys), origin=origin)
