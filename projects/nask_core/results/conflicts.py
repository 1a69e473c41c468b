"""Detects a page whose stored result belongs to another source or to another command."""

from collections.abc import Callable

from nask_core.io.generated_files import read_tag
from nask_core.results.page_files import PageFiles
from nask_core.results.record import LINES_KEY, NASK_DETECT, NASK_READ, PageRecord

OVERWRITE_HINT = 'choose another output directory, or pass --overwrite, which also discards edits to all input pages'


def find_conflict(
    files: PageFiles,
    record: PageRecord | None,
    command: str,
    get_fingerprint: Callable[[], str | None],
    in_place: bool = False,
) -> str | None:
    """Return a message about the first of `files` that a run must not replace, or None.

    Args:
        files: The page's output paths.
        record: The record that is stored there, if any.
        command: The run's command.
        get_fingerprint: Returns the fingerprint of the run's source. It is called only if files exist.
        in_place: Whether `record` is the run's input. A mismatch with the source then fails only its page.
    """
    if record is not None and record.source is not None:
        path = files.record_path
        if not in_place and record.source.fingerprint != get_fingerprint():
            return f'{path} is the result of another source, or of an earlier version of {record.source.name}'
        if record.command != command and not _is_extended(files, record, command, in_place):
            return f'{path} is the result of another command, {record.command}'
        if command == NASK_READ and LINES_KEY in record.custom_fields:
            return f'{path} has {LINES_KEY} that were added to it'
    for path in () if in_place else (*files.image_paths.values(), *files.list_crops()):
        if (tag := read_tag(path)) is not None and tag.fingerprint != get_fingerprint():
            return f'{path} is the result of another source'
    return None


def _is_extended(files: PageFiles, record: PageRecord, command: str, in_place: bool) -> bool:
    """Return whether `command` adds texts to the detections in `record`, and loses nothing."""
    repeats_detection = command == NASK_READ and not record.user_edited_keys and not files.list_crops()
    return record.command == NASK_DETECT and (in_place or repeats_detection)
