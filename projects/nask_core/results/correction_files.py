"""Locates and reads the file that holds a page's corrections: a page record or a LabelMe file."""

from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from nask_core.errors import InputError
from nask_core.io.generated_files import RECORDS
from nask_core.io.sources import build_file_entry, resolve_path
from nask_core.results.corrections import PageCorrections, check_record_source, extract_corrections
from nask_core.results.exporters.labelme import is_labelme
from nask_core.results.labelme_corrections import check_labelme_source, from_labelme
from nask_core.results.provenance import CorrectionsOrigin, compute_digest, compute_fingerprint
from nask_core.results.record import PageRecord, load_record
from nask_core.results.reviews.merging import fix_reviewed_texts


def resolve_corrections_directory(path: Path) -> Path:
    """Return the `preds/` subdirectory of `path` if it has one, else `path`. Raise `InputError` if there is neither."""
    if not path.is_dir():
        raise InputError(f'{path}: no such directory of regions')
    return path / RECORDS if (path / RECORDS).is_dir() else path


def find_corrections_file(directory: Path, name: PurePosixPath) -> Path:
    """Return the file for the page `name` in `directory` or its `preds/`: `001.jpg.json`, or an editor's `001.json`."""
    # An export to the output directory itself puts LabelMe's files next to `preds/`.
    root = resolve_corrections_directory(directory)
    paths = (parent / file for parent in (directory, root) for file in (f'{name}.json', name.with_suffix('.json')))
    return next((path for path in paths if path.is_file()), root / f'{name}.json')


def read_corrections(
    directory: Path,
    name: PurePosixPath,
    image: np.ndarray,
    stored_record: PageRecord | None = None,
    keep_predictions: bool = False,
) -> PageCorrections:
    """Return the corrections in `directory` for the page `name`, or raise `InputError` unless they fit its BGR `image`.

    `stored_record` is the page's current result, if any. `keep_predictions` is as in `extract_corrections`.
    """

    def load_corrections(file: IO[bytes]) -> PageCorrections:
        record, image_size = load_record(file), (image.shape[1], image.shape[0])
        if is_labelme(content := record.content):
            check_labelme_source(content, image_size, compute_fingerprint(image))
            corrections, digest = from_labelme(content, stored_record), compute_digest(content['shapes'])
        else:
            check_record_source(record, image_size, compute_fingerprint(image))
            has_edits = stored_record is not None and record.has_edits_of(stored_record)
            corrections = fix_reviewed_texts(extract_corrections(record, keep_predictions), record)
            corrections = replace(corrections, includes_stored_edits=has_edits)
            digest = compute_digest(content)
        root = resolve_path(directory)
        return replace(
            corrections, origin=CorrectionsOrigin((root.parent if root.name == RECORDS else root).name, digest)
        )

    return build_file_entry(find_corrections_file(directory, name)).to_source(load_corrections).read()
