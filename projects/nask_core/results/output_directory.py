"""An output directory: its lock, and the rules for what a run may replace in it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from nask_core.errors import InputError
from nask_core.io.atomic_write import translate_write_errors, write_atomically
from nask_core.io.generated_files import (
    CROPS,
    TEXT,
    VISUALIZATION,
    read_tag,
)
from nask_core.io.inputs import IN_MEMORY_GROUP
from nask_core.io.sources import Source, natural_sort_key
from nask_core.results.conflicts import OVERWRITE_HINT, find_conflict
from nask_core.results.locking import Notifier, lock_directory
from nask_core.results.original_images import read_orientation
from nask_core.results.page_files import PageFiles
from nask_core.results.page_images import Renderer, update_image
from nask_core.results.page_names import restore_page_names
from nask_core.results.provenance import (
    SourceIdentity,
    build_fingerprint_getter,
    compute_fingerprint,
    hash_bytes,
    hash_file,
    read_fingerprint,
)
from nask_core.results.record import (
    COO_READ,
    LINES_KEY,
    PageRecord,
    read_record,
    write_record,
)

if TYPE_CHECKING:
    from nask_core.results.exporters.report import ReportWriter

CHANGED_DURING_RUN = 'was changed during the run, so it is kept; run the command again'


class OutputDirectory:
    """One run's access to a directory of results. It loses neither edits nor the results of other sources or commands.

    As a context manager it holds the directory's lock. Inside, call `reserve_output_paths` or `reserve_page`, then
    `write_record` and `write_images` for each page. On exit, the report is updated and each kept file is named.

    Args:
        path: The directory.
        requested_kinds: The kinds of file to write. Existing files of other kinds are updated or deleted when stale.
        save_records: Whether to create records. An existing record is updated either way.
        overwrite: Whether to replace other results, and the edits in records and in files of `requested_kinds`.
        command: The owner of the records that this run writes: `NASK_DETECT`, `NASK_READ` or `COO_READ`.
        notify: Receives each message for the user.

    Attributes:
        has_errors: Whether a file that covers all pages could not be brought up to date.
    """

    def __init__(
        self,
        path: Path,
        requested_kinds: Collection[str] = (),
        save_records: bool = True,
        overwrite: bool = False,
        *,
        command: str,
        notify: Notifier,
    ) -> None:
        self.path = path
        self.requested_kinds = requested_kinds
        self.save_records = save_records
        self.overwrite = overwrite
        self.command = command
        self.notify = notify
        self.has_errors = False
        self._has_changed = False
        self._expected_hashes: dict[Path, str | None] = {}  # of files, as the run last saw them
        self._pending_paths: set[Path] = set()  # of the records that are reserved and not yet written or kept
        self._source_paths: dict[PurePosixPath, str] = {}  # by page name
        self._legacy_paths: set[Path] = set()  # generated images that have no tag
        self._file_messages: dict[Path, str] = {}

    @cached_property
    def report(self) -> 'ReportWriter':
        """Return the writer of the directory's table and viewer."""
        from nask_core.results.exporters.report import ReportWriter  # lazy, because scene text has no report

        return ReportWriter(self.path)

    def __enter__(self) -> 'OutputDirectory':
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(lock_directory(self.path, self.notify))
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        with self._exit_stack:
            # A run that changed no page still repairs a report that a killed run or an edit has left stale.
            is_rejected = error_type is not None and not self._has_changed
            if not is_rejected and (self.command == COO_READ or self.overwrite):
                kept_messages, errors = self.report.write_report(may_create=self._has_changed)
                self._file_messages.update(kept_messages)
                self.has_errors |= bool(errors)
                for message in self.report.conflict_messages:
                    self.notify(message)
                for path, message in errors.items():
                    if path not in self._pending_paths:  # a page that failed in this run has its own message
                        self.notify(message)
            for path in sorted(self._file_messages, key=natural_sort_key):
                self.notify(f'{path}: {self._file_messages[path]}')

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Show an `InputError` from the block to the user, and set `has_errors` instead of raising it."""
        try:
            yield
        except InputError as error:
            self.has_errors = True
            self.notify(str(error))

    def get_page_files(self, name: PurePosixPath) -> PageFiles:
        """Return the output paths for the source called `name`."""
        return PageFiles.from_name(self.path, name)

    def reserve_output_paths(
        self,
        sources: Iterable[Source[np.ndarray]],
        name_counter: Iterator[int] | None = None,
        is_in_place: Callable[[PurePosixPath], bool] = lambda name: False,
    ) -> Iterable[Source[np.ndarray]]:
        """Return `sources` under their final names, or raise `InputError` if one would replace another result.

        Args:
            sources: A sequence is checked immediately and returned as a list. An iterator is checked as it is consumed.
            name_counter: An in-memory image is named after its first value that has no other result and no edits.
            is_in_place: Maps a page's name to whether its record is the run's input.
        """

        def reserve_source(source: Source[np.ndarray], get_fingerprint: Callable[[], str | None]) -> Source[np.ndarray]:
            while name_counter is not None and source.group == IN_MEMORY_GROUP:
                source = replace(source, name=PurePosixPath(f'{next(name_counter)}.jpg'))
                if self.overwrite or self._is_name_available(source.name, get_fingerprint):
                    break
            self.reserve_page(self.get_page_files(source.name), get_fingerprint, is_in_place(source.name))
            return source

        if not isinstance(sources, Sequence):
            return (reserve_source(source, cache(partial(read_fingerprint, source))) for source in sources)
        get_fingerprint = build_fingerprint_getter()
        renamed_sources = restore_page_names(self.path, sources, get_fingerprint)
        self._source_paths = {source.name: path for source, path in renamed_sources if source.group != IN_MEMORY_GROUP}
        return [reserve_source(source, partial(get_fingerprint, source)) for source, _ in renamed_sources]

    def identify_source(self, source: Source[np.ndarray], image: np.ndarray) -> SourceIdentity:
        """Return the identity for the record of the reserved `source`, whose content is `image`."""
        path = self._source_paths.get(source.name, str(source.group / source.name))
        return SourceIdentity(path, compute_fingerprint(image), read_orientation(source))

    def _is_name_available(self, name: PurePosixPath, get_fingerprint: Callable[[], str | None]) -> bool:
        files = self.get_page_files(name)
        try:
            record = self.read_previous_record(files)
        except InputError:
            return False
        return not (record and record.user_edited_keys) and not find_conflict(
            files, record, self.command, get_fingerprint
        )

    def reserve_page(self, files: PageFiles, get_fingerprint: Callable[[], str | None], in_place: bool) -> None:
        """Raise `InputError` if writing `files` would replace the result of another source or command.

        Args:
            files: The page's output paths.
            get_fingerprint: Returns the source's fingerprint, or None if it is unreadable. It is called only if needed.
            in_place: Whether the page's record is the run's input.
        """
        self._pending_paths.add(files.record_path)
        if self.overwrite:
            # Only the edits that exist now are replaced, not those that are saved during the run.
            image_paths = [path for path in (*files.image_paths.values(), *files.list_crops()) if not read_tag(path)]
            for path in (files.record_path, files.text_path, *image_paths):
                self.store_hash(path)
            return
        self.store_hash(files.record_path)
        record = None
        with suppress(InputError):  # an invalid record fails only its own page, in `write_record`
            record = self.read_previous_record(files)
        conflict = find_conflict(files, record, self.command, get_fingerprint, in_place)
        if conflict and get_fingerprint():
            raise InputError(f'{conflict}; {OVERWRITE_HINT}')

    def store_hash(self, path: Path) -> None:
        """Store the hash of the file at `path`, against which the next write checks that the file is unchanged."""
        self._expected_hashes[path] = hash_file(path)

    def _is_unchanged(self, path: Path) -> bool:
        return self._expected_hashes.get(path) == hash_file(path)

    def read_previous_record(self, files: PageFiles) -> PageRecord | None:
        """Return the record that is stored in `files`, or None. Raise `InputError` if it is invalid."""
        return read_record(files.record_path) if files.record_path.is_file() else None

    def report_file(self, path: Path, message: str = 'was edited, so it is kept and not updated') -> None:
        """Name `path` to the user with `message` when the run ends."""
        self._file_messages[path] = message

    def write_record(self, files: PageFiles, record: PageRecord, replaces_edits: bool = False) -> PageRecord | None:
        """Write `record` and its text file to `files`, and return it with the custom fields of the previous record.

        Return None, and write nothing, if the previous record has edits. Pass `replaces_edits` if `record` was computed
        from those edits, or from later ones. Raise `InputError` if the previous record cannot be interpreted.
        """
        self._has_changed, path = True, files.record_path
        if not self.save_records and not path.is_file():
            return record
        may_replace = replaces_edits or self.overwrite
        try:
            previous_record = self.read_previous_record(files) or PageRecord({}, record.source)
        except InputError as error:
            if not may_replace:
                raise InputError(f'{error}; it is kept, so correct or delete it') from error
            previous_record = PageRecord({})
        if may_replace and not self._is_unchanged(path):
            raise InputError(f'{path} {CHANGED_DURING_RUN}')
        if not may_replace and previous_record.source is None:
            raise InputError(f'{path} names no source, so it may contain corrections and is kept; {OVERWRITE_HINT}')
        self._pending_paths.discard(path)
        if not may_replace and previous_record.user_edited_keys:
            self.report_file(path, describe_kept_edits(previous_record.user_edited_keys))
            return None

        if previous_record.source is None and previous_record.content:
            # The releases that wrote records without provenance did not tag their visualizations either.
            self._legacy_paths.add(files.image_paths[VISUALIZATION])
        record = _merge_custom_fields(previous_record, record)
        with translate_write_errors(path):
            if _is_generated_text(files.text_path, previous_record):
                files.text_path.unlink()  # first, so that an interrupted run leaves no text without its record
            self._expected_hashes[path] = hash_bytes(write_record(path, record))
            if TEXT in self.requested_kinds and (text := record.plain_text) is not None:
                if files.text_path.exists() and not self._may_overwrite(TEXT, files.text_path):
                    self.report_file(files.text_path)
                else:
                    write_atomically(files.text_path, text)
        return record

    def update_record(self, files: PageFiles, previous_record: PageRecord, record: PageRecord) -> None:
        """Replace `previous_record` in `files` with `record`, or raise `InputError` if it has changed since."""
        self._has_changed, path = True, files.record_path
        if self.read_previous_record(files) != previous_record:
            raise InputError(f'{path} {CHANGED_DURING_RUN}')
        with translate_write_errors(path):
            self._expected_hashes[path] = hash_bytes(write_record(path, record))

    def is_pending(self, files: PageFiles) -> bool:
        """Return whether the run has reserved the page with `files`, and has yet to write it."""
        return files.record_path in self._pending_paths

    def _may_overwrite(self, kind: str, path: Path) -> bool:
        """Return whether the run replaces the edited file at `path`, which is of `kind`."""
        is_replaceable = path in self._legacy_paths or (self.overwrite and self._is_unchanged(path))
        return is_replaceable and kind in self.requested_kinds

    def write_images(
        self,
        files: PageFiles,
        record: PageRecord,
        renderers: Mapping[str, Renderer],
        crop_renderers: Sequence[Renderer] = (),
        styles: Mapping[str, str] | None = None,
    ) -> None:
        """Make the page's images agree with its stored record, except for those that the user has edited.

        Args:
            files: The page's output paths.
            record: The page's record.
            renderers: A function for each kind of image. It is called only if the file is missing or stale.
            crop_renderers: The same for each region's crop.
            styles: The name of the rendering style, for each kind of image that has several.
        """
        requested_crops = crop_renderers if CROPS in self.requested_kinds else ()
        renderer_by_path = {files.get_crop_path(index): render for index, render in enumerate(requested_crops)}
        images = [(kind, path, renderers.get(kind)) for kind, path in files.image_paths.items()]
        images += [(CROPS, path, renderer_by_path.get(path)) for path in {*renderer_by_path, *files.list_crops()}]
        errors = []
        for kind, path, render in images:
            try:
                with translate_write_errors(path):
                    if kind in self.requested_kinds or path.is_file():
                        style = (styles or {}).get(kind, '')
                        update_image(path, kind, record, render, style, partial(self._check_user_image, kind, path))
            except InputError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _check_user_image(self, kind: str, path: Path) -> bool:
        """Return whether the image of `kind` at `path` has edits that must be kept, and if so, report it."""
        is_kept = path.is_file() and read_tag(path) is None and not self._may_overwrite(kind, path)
        if is_kept:
            self.report_file(path)
        return is_kept


def describe_kept_edits(edited_keys: Collection[str]) -> str:
    """Return the message for a record whose `edited_keys` were kept."""
    return f'kept your edits ({", ".join(sorted(edited_keys))})'


def _is_generated_text(path: Path, record: PageRecord) -> bool:
    """Return whether the file at `path` equals the text of `record`. Plain text cannot carry a tag."""
    text = record.plain_text
    return text is not None and path.is_file() and path.stat().st_size == len(text) and path.read_bytes() == text


def _merge_custom_fields(previous_record: PageRecord, record: PageRecord) -> PageRecord:
    """Return `record` with the custom fields of `previous_record`. A user's field overrides one from the input."""
    custom_fields = {
        key: value
        for key, value in previous_record.custom_fields.items()
        if (key != LINES_KEY or not record.has_lines)
        and (key not in record.content or key not in previous_record.written_digests)
    }
    return replace(record, content={**record.content, **custom_fields})
