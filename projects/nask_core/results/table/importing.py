"""Imports the edits in a directory's `effects.csv` into its page records."""

from collections.abc import Sequence
from pathlib import Path

from nask_core.errors import InputError, summarize_error
from nask_core.glossary.lookup import Glossary
from nask_core.io.atomic_write import translate_write_errors, write_atomically
from nask_core.io.generated_files import MASK, RECORDS, SOURCE_COPY, VISUALIZATION
from nask_core.io.images import decode_image
from nask_core.io.sources import build_file_entry
from nask_core.results.correction_files import resolve_corrections_directory
from nask_core.results.exporters.report import BACKUP_DIRECTORY, ReportWriter
from nask_core.results.locking import Notifier
from nask_core.results.merging import apply_edits
from nask_core.results.output_directory import OutputDirectory
from nask_core.results.page_files import PageFiles
from nask_core.results.page_images import MaskFunction, Renderer, build_comic_renderers
from nask_core.results.provenance import hash_bytes
from nask_core.results.record import COO_READ, PageRecord
from nask_core.results.table.editing import TableEditor
from nask_core.results.table.parsing import MAX_TABLE_BYTES, parse_table
from nask_core.results.table.rows import StoredPage, iterate_stored_pages

MAX_LISTED_ITEMS = 20  # in the messages of one import


def import_table(results_directory: Path, mask_renderer: MaskFunction, notify: Notifier) -> bool:
    """Import the edited table of `results_directory`, if it has one, and return whether no error occurred.

    That may also be a `preds/` directory, whose table is next to it.
    `mask_renderer` updates the masks of pages that lose or regain a word, and `notify` receives each message.
    """
    record_directory = resolve_corrections_directory(results_directory)
    if record_directory.name != RECORDS or not ReportWriter(record_directory.parent).has_edited_table():
        return True
    with OutputDirectory(record_directory.parent, command=COO_READ, notify=notify) as directory:
        import_edited_table(directory, mask_renderer)
    return not directory.has_errors


def import_edited_table(directory: OutputDirectory, mask_renderer: MaskFunction) -> None:
    """Do as `import_table` with `mask_renderer`, in a `directory` whose lock is held.

    The saved file is copied to `backups/`, and may then be replaced. After an error it stays as it is.
    """
    report = directory.report
    if not report.has_edited_table() or not (all_pages := list(iterate_stored_pages(directory.path))):
        return
    path, manifest = report.table_path, report.manifest
    pages = [page for _, page in all_pages if isinstance(page, StoredPage)]
    original_reviews = [page.content.list_reviews() for page in pages]
    with directory.report_errors():
        try:
            with path.open('rb') as file:
                content = file.read(MAX_TABLE_BYTES + 1)
            backup_path = _write_backup(directory.path / BACKUP_DIRECTORY, content[:MAX_TABLE_BYTES])
            editor = TableEditor(parse_table(content), pages, Glossary(manifest.glossary), manifest.history)
        except (InputError, OSError) as error:
            if not report.is_replaceable(path):
                raise InputError(f'{path}: {summarize_error(error)}; none of its edits were imported') from error
            return
        editor.apply_edits()
        _report_edits(editor, report, backup_path, directory.notify)
        for page, reviews in zip(pages, original_reviews, strict=True):
            if page.content.changed_keys or page.content.list_reviews() != reviews:
                _write_page(directory, page, mask_renderer)
        with translate_write_errors(manifest.path):
            manifest.write_file()
        if len(pages) == len(all_pages):  # otherwise it may have edits for a page whose record is invalid
            report.allow_replacing(path, hash_bytes(content))


def _write_backup(backup_directory: Path, content: bytes) -> Path:
    """Store `content` in the next numbered file of `backup_directory`, unless the last one has it, and return that."""
    numbers = [int(number) for path in backup_directory.glob('effects-*.csv') if (number := path.stem[8:]).isdecimal()]
    last_path, path = (backup_directory / f'effects-{max(numbers, default=0) + step}.csv' for step in (0, 1))
    if last_path.is_file() and last_path.read_bytes() == content:
        return last_path
    write_atomically(path, content)
    return path


def _report_edits(editor: TableEditor, report: ReportWriter, backup_path: Path, notify: Notifier) -> None:
    def join_items(items: Sequence[str]) -> str:
        return ', '.join([*items[:MAX_LISTED_ITEMS], *['...'] * (len(items) > MAX_LISTED_ITEMS)])

    messages = [f'imported the edits in {editor.edit_count} of its cells'] * bool(editor.edit_count)
    if editor.deleted_words:
        messages.append(
            f'deleted {len(editor.deleted_words)} of its effects ({join_items(editor.deleted_words)}); to undo that, '
            f'copy rows back from {report.deleted_words_path}'
        )
    if editor.restored_words:
        messages.append(f'restored {len(editor.restored_words)} of its effects ({join_items(editor.restored_words)})')
    messages += editor.problems[:MAX_LISTED_ITEMS]
    if len(editor.problems) > MAX_LISTED_ITEMS:
        messages.append(f'has {len(editor.problems) - MAX_LISTED_ITEMS} more such problems')
    if editor.problems:
        messages.append(f'the file as you saved it is {backup_path}')
    for message in messages:
        notify(f'{report.table_path}: {message}')


def _write_page(directory: OutputDirectory, page: StoredPage, mask_renderer: MaskFunction) -> None:
    files, record = directory.get_page_files(page.name), page.content.to_record(page.record)
    directory.update_record(files, page.record, record)
    if page.content.changed_keys and not directory.is_pending(files):
        with directory.report_errors():
            _update_images(directory, files, record, mask_renderer)


def _update_images(
    directory: OutputDirectory, files: PageFiles, record: PageRecord, mask_renderer: MaskFunction
) -> None:
    """Redraw the existing images of a page that the run does not read, from its copy. Without one they are removed."""
    paths, page = files.image_paths, apply_edits(record).page
    renderers: dict[str, Renderer] = {}
    styles: dict[str, str] = {}
    existing_kinds = [kind for kind in (VISUALIZATION, MASK) if paths[kind].is_file()]
    if existing_kinds and paths[SOURCE_COPY].is_file():
        image = build_file_entry(paths[SOURCE_COPY]).to_source(decode_image).read()
        if image.shape[1::-1] == record.size:
            renderers, styles = build_comic_renderers(page, image, paths[MASK], None, mask_renderer)
    directory.write_images(files, record, {kind: renderers[kind] for kind in existing_kinds if renderers}, (), styles)
    for kind in existing_kinds:
        if not paths[kind].exists():
            directory.report_file(paths[kind], 'was out of date, so it is removed; read its page again to redraw it')
