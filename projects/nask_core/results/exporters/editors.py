"""Exports an output directory for an editor: each page's image, with LabelMe or LabelPlus labels."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from nask_core.errors import InputError
from nask_core.glossary.lookup import Glossary, read_glossary
from nask_core.io.atomic_write import translate_write_errors, write_atomically
from nask_core.io.generated_files import LABELPLUS_FILE_NAME
from nask_core.io.memory_errors import translate_memory_errors
from nask_core.io.planning import plan_sources
from nask_core.io.sources import resolve_path
from nask_core.results.corrected_pages import CorrectedPage, list_corrected_pages
from nask_core.results.correction_files import resolve_corrections_directory
from nask_core.results.exporters.export_directory import ExportDirectory, ExportedImage
from nask_core.results.exporters.labelme import METADATA_KEY, to_labelme
from nask_core.results.exporters.labelplus import (
    UNCHECKED_GROUP,
    TranslationFile,
    read_translation_file,
    to_label_lines,
)
from nask_core.results.locking import Notifier, lock_directory
from nask_core.results.manifest import Manifest
from nask_core.results.page_images import MaskFunction
from nask_core.results.page_names import restore_page_names
from nask_core.results.provenance import build_fingerprint_getter, compute_digest
from nask_core.results.record import read_record
from nask_core.results.table.importing import import_table

LABELME, LABELPLUS = 'labelme', 'labelplus'


class ExportSummary(NamedTuple):
    """The outcome of `export_results`."""

    page_count: int
    exported_count: int
    errors: list[InputError]
    is_table_imported: bool


def export_results(
    results_directory: Path,
    label_format: str,
    export_directory: Path,
    inputs: Sequence[Path],
    glossary_path: Path | None,
    overwrite: bool,
    mask_renderer: MaskFunction,
    notify: Notifier,
) -> ExportSummary:
    """Import the table's edits, write each page's image and unedited labels, and return a summary.

    Args:
        results_directory: The output directory of `coo read`.
        label_format: 'labelme' or 'labelplus'.
        export_directory: The destination.
        inputs: The inputs of `coo read`, to use instead of its page copies.
        glossary_path: The user's glossary. None selects the one saved with the results.
        overwrite: Whether to replace edited labels. An image is never replaced.
        mask_renderer: As for `import_table`.
        notify: Receives each message for the user.
    """
    record_directory = resolve_corrections_directory(results_directory)
    if resolve_path(export_directory).is_relative_to(resolve_path(record_directory)):
        raise InputError(f'{export_directory} is inside {record_directory}; choose another output directory')
    root = record_directory.parent
    glossary = Glossary(
        read_glossary(glossary_path, notify) if glossary_path else Manifest.from_directory(root).glossary
    )
    is_table_imported = import_table(results_directory, mask_renderer, notify)
    sources = list_corrected_pages(results_directory)
    original_sources = restore_page_names(root, plan_sources(inputs), build_fingerprint_getter())
    originals = {source.name: source for source, _ in original_sources}
    errors: list[InputError] = []
    pages_by_directory: dict[Path, list[CorrectedPage]] = {}
    for source in sources:
        with _collect_errors(errors, source.label):
            page = source.read()
            pages_by_directory.setdefault(export_directory / page.name.parent, []).append(page)

    exported_count = 0
    with lock_directory(export_directory, notify):
        # LabelPlus expects the images next to its file, so each subdirectory is a separate export.
        for path, pages in pages_by_directory.items():
            with _collect_errors(errors, path):
                directory, images = ExportDirectory(path, overwrite, notify), []
                for page, image_name in zip(pages, directory.assign_image_names(pages, originals), strict=True):
                    with _collect_errors(errors, path / image_name):
                        image = directory.export_image(page, image_name, originals.get(page.name))
                        if label_format == LABELME:
                            _write_labelme_file(directory, image)
                        images.append(image)
                if label_format == LABELPLUS:
                    _write_translation_file(directory, images, glossary)
                exported_count += len(images)
    return ExportSummary(len(sources), exported_count, errors, is_table_imported)


@contextmanager
def _collect_errors(errors: list[InputError], label: object) -> Iterator[None]:
    """Append a failure of the block to `errors`, prefixed with `label` unless it names its file."""
    try:
        with translate_memory_errors(label), translate_write_errors(label):
            yield
    except InputError as error:
        errors.append(error)


def _write_labelme_file(directory: ExportDirectory, image: ExportedImage) -> None:
    corrected, path = image.corrected_page, (directory.path / image.name).with_suffix('.json')
    if corrected.page.size not in (None, image.size):
        raise InputError(f'{directory.path / image.name} was resized, so the labels of {corrected.name} do not fit it')
    page = replace(corrected.page, size=image.size)
    content = to_labelme(
        page, corrected.words, image.name, image.fingerprints, corrected.ignored_polygons, corrected.record
    )
    stored_digest = None
    if path.exists():
        stored_digest = 'invalid'
        with suppress(InputError):
            stored_digest = _compute_labelme_digest(read_record(path).content)
    if directory.claim_labels(path.name, stored_digest, _compute_labelme_digest(content)):
        directory.write_manifest()
        write_atomically(path, json.dumps(content, ensure_ascii=False, indent=2).encode(errors='backslashreplace'))
    else:
        directory.notify(f'{path}: was edited, so it is kept')


def _compute_labelme_digest(content: dict[str, Any]) -> str:
    return compute_digest({key: value for key, value in content.items() if key != METADATA_KEY})


def _write_translation_file(directory: ExportDirectory, images: Sequence[ExportedImage], glossary: Glossary) -> None:
    """Update the sections of `images` in the directory's LabelPlus file, and keep all its other content."""
    path = directory.path / LABELPLUS_FILE_NAME
    try:
        file = read_translation_file(path)
    except InputError:
        if not directory.overwrite:
            raise
        file = TranslationFile()
    new_sections, (file, unchecked_group) = {}, file.add_group(UNCHECKED_GROUP)
    for image in images:
        page = image.corrected_page
        page = replace(page, page=replace(page.page, size=page.page.size or image.size))
        lines, legacy_lines = (to_label_lines(page, glossary, group) for group in (unchecked_group, 1))
        stored_lines = file.get_section(image.name)
        stored_digest = None if stored_lines is None else _compute_section_digest(stored_lines)
        if directory.claim_labels(
            f'{path.name}/{image.name}', stored_digest, *map(_compute_section_digest, (lines, legacy_lines))
        ):
            new_sections[image.name] = lines
        else:
            directory.notify(f'{path}: the labels of {image.name} were edited, so they are kept')
    if new_sections:
        directory.write_manifest()
        write_atomically(path, file.merge_sections(new_sections).to_bytes())


def _compute_section_digest(lines: Sequence[str]) -> str:
    return compute_digest([line.strip() for line in lines if line.strip()])
