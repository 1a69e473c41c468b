"""Writes the results of `coo link`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nask_core.errors import InputError
from nask_core.io.generated_files import RECORDS, VISUALIZATION, to_jpeg_name
from nask_core.io.sources import Source, resolve_path
from nask_core.results.locking import Notifier
from nask_core.results.output_directory import OutputDirectory, describe_kept_edits
from nask_core.results.page_files import PageFiles
from nask_core.results.page_sources import LoadedPage
from nask_core.results.provenance import SourceIdentity, compute_digest
from nask_core.results.record import COO_READ, PageRecord
from nask_core.runtime.executor import Outcome
from nask_core.visualization.links import draw_links, read_background

LINK_KEYS = {'links', 'words'}
LINK_VISUALIZATION = 'links'  # a separate kind of image, because `coo read` also writes to `vis/`


class LinkResultWriter:
    """Writes each `LinkedPage` as a record. Use it inside `with writer.output_directory`.

    Args:
        output_directory: The root of the results.
        save_visualizations: Whether to also draw each page that has regions.
        overwrite: Whether to replace edits and the results of other sources. An input's edits are never replaced.
        notify: Receives each message for the user.
    """

    def __init__(self, output_directory: Path, save_visualizations: bool, overwrite: bool, notify: Notifier) -> None:
        requested_kinds = [LINK_VISUALIZATION] * save_visualizations
        self.output_directory = OutputDirectory(
            output_directory, requested_kinds, overwrite=overwrite, command=COO_READ, notify=notify
        )
        self._has_previous_results = True

    def _locate_files(self, source: Source[LoadedPage]) -> tuple[PageFiles, bool]:
        """Return the page's files, including those of `coo read`, and whether its record is the input itself."""
        root = self.output_directory.path
        files = self.output_directory.get_page_files(source.name.with_suffix(''))
        image_paths = {**files.image_paths, LINK_VISUALIZATION: root / VISUALIZATION / to_jpeg_name(source.name)}
        files = replace(files, record_path=root / RECORDS / source.name, image_paths=image_paths)
        has_record = self._has_previous_results and files.record_path.is_file()
        return files, has_record and resolve_path(files.record_path) == resolve_path(source.label)

    def prepare_run(self, sources: Sequence[Source[LoadedPage]]) -> None:
        """Raise `InputError` if the results of `sources` would replace those of another source or command."""
        # Each page's files are in subdirectories. Without any, the search for them would take a fifth of the run.
        self._has_previous_results = any(path.is_dir() for path in self.output_directory.path.iterdir())
        for source in sources if self._has_previous_results else ():
            files, in_place = self._locate_files(source)
            self.output_directory.reserve_page(files, partial(_read_fingerprint, source), in_place)

    def write_result(self, outcome: Outcome) -> dict[str, Any]:
        """Write the `LinkedPage` in `outcome` unless that would replace edited links, and return the record's JSON."""
        source, _, linked_page = outcome
        (files, in_place), input_record, page = self._locate_files(source), linked_page.record, linked_page.page
        directory, content = self.output_directory, linked_page.to_json()
        user_keys = input_record.user_edited_keys & LINK_KEYS & input_record.content.keys() if in_place else set()
        if any(input_record.content[key] != content[key] for key in user_keys):
            message = f'{describe_kept_edits(user_keys)}; delete links and words to link the page again'
            directory.report_file(files.record_path, message)
            return content
        if in_place and input_record.source is None:
            record = replace(input_record, content=content)
        else:
            # Links that a user confirmed stay the user's.
            predicted_keys = LINK_KEYS - user_keys
            edited_keys = (
                {*(input_record.edited_keys - predicted_keys), *input_record.custom_fields} if in_place else ()
            )
            corrected_keys = {*input_record.corrected_keys} - predicted_keys
            record = PageRecord.from_result(content, input_record.source, edited_keys, tuple(sorted(corrected_keys)))
            record = replace(record, source=_identify_source(source, record), origin=input_record.origin)
        stored_record = directory.write_record(files, record, in_place or self._replaces_corrections(files, record))
        if stored_record is None:
            return content
        renderers = {LINK_VISUALIZATION: lambda: draw_links(page, linked_page.links, read_background(page))}
        if self._has_previous_results or directory.requested_kinds:
            directory.write_images(files, stored_record, renderers if page.texts else {})
        return stored_record.to_json()

    def _replaces_corrections(self, files: PageFiles, record: PageRecord) -> bool:
        """Return whether `record` has a later version of the corrections in `files`, which has no other edits."""
        with suppress(InputError):
            if record.corrected_keys and (stored_record := self.output_directory.read_previous_record(files)):
                has_same_keys = set(stored_record.corrected_keys) <= set(record.corrected_keys)
                return has_same_keys and not stored_record.edited_keys and stored_record.has_origin(record.origin)
        return False


def _identify_source(source: Source[LoadedPage], record: PageRecord) -> SourceIdentity:
    """Return the identity in `record`, or else one whose fingerprint is the digest of its polygons."""
    if record.source is not None:
        return record.source
    digest = record.written_digests.get('det_polygons') or compute_digest(record.content['det_polygons'])
    return SourceIdentity(str(source.group / source.name), f'regions-{digest}')


def _read_fingerprint(source: Source[LoadedPage]) -> str | None:
    try:
        return _identify_source(source, source.read()[0]).fingerprint
    except InputError:
        return None
