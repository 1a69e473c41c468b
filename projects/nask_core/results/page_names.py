"""Gives each source the name that its page already has in an output directory, so that no page is stored twice."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path, PurePosixPath

import numpy as np

from nask_core.errors import InputError
from nask_core.io.file_types import ARCHIVE_SUFFIXES
from nask_core.io.generated_files import RECORDS
from nask_core.io.inputs import IN_MEMORY_GROUP
from nask_core.io.planning import normalize_name
from nask_core.io.sources import Source
from nask_core.results.provenance import FingerprintGetter, SourceIdentity
from nask_core.results.record import read_record


def restore_page_names(
    output_directory: Path, sources: Sequence[Source[np.ndarray]], get_fingerprint: FingerprintGetter
) -> list[tuple[Source[np.ndarray], str]]:
    """Return each of `sources` under the name of its page in `output_directory`, with the source path for its record.

    A page is matched by its path and its pixels. A planned name depends on the run's other inputs: `ch/1.png` is
    `1.png` in a run on `ch`, and `ch/1.png` in a run on `.`. A new page goes to the same subdirectory as the known
    pages beside it. `get_fingerprint` is called only for a source whose file name has a record.
    """
    matches = dict(_match_stored_pages(output_directory / RECORDS, sources, get_fingerprint))
    stored_names = {index: name for index, (name, _) in matches.items()}
    directories = {
        (sources[index].group, sources[index].name.parent): name.parent for index, name in stored_names.items()
    }
    used_names = set(map(normalize_name, stored_names.values()))
    renamed_sources = []
    for index, source in enumerate(sources):
        if (name := stored_names.get(index)) is None:
            name = directories.get((source.group, source.name.parent), source.name.parent) / source.name.name
            while normalize_name(name) in used_names:
                name = (source.group.lstrip('.') or 'input') / name
            used_names.add(normalize_name(name))
        renamed_sources.append(
            (replace(source, name=name), matches[index][1] if index in matches else _get_path(source))
        )
    return renamed_sources


def _match_stored_pages(
    record_directory: Path, sources: Sequence[Source[np.ndarray]], get_fingerprint: FingerprintGetter
) -> Iterator[tuple[int, tuple[PurePosixPath, str]]]:
    """Yield the index, stored name and source path of each source that has a record. No record is matched twice."""
    indices_by_file_name: dict[str, list[int]] = {}
    for index, source in enumerate(sources):
        if source.group != IN_MEMORY_GROUP:
            indices_by_file_name.setdefault(source.name.name, []).append(index)
    source_parts = [_split_path(_get_path(source)) for source in sources]
    candidates = []
    for name, identity in _iterate_identities(record_directory, indices_by_file_name):
        stored_parts = _split_path(identity.name)
        for index in indices_by_file_name[name.name]:
            source = sources[index]
            is_same_path = all(a == b for a, b in zip(stored_parts[::-1], source_parts[index][::-1], strict=False))
            # The input may have been moved, and its planned name may have been prefixed after a collision.
            is_same_name = source.name in (name, source.group / name)
            if (is_same_path or is_same_name) and identity.fingerprint == get_fingerprint(source):
                path = identity.name if is_same_path else _get_path(source)
                candidates.append((not is_same_path, name != source.name, index, name, path))
    matched_indices, matched_names = set(), set()
    for *_, index, name, path in sorted(candidates):
        if index not in matched_indices and name not in matched_names:
            matched_indices.add(index)
            matched_names.add(name)
            yield index, (name, path)


def _iterate_identities(
    record_directory: Path, file_names: Collection[str]
) -> Iterator[tuple[PurePosixPath, SourceIdentity]]:
    """Yield the page name and source of each readable record whose page has one of `file_names`."""
    for parent, _, record_names in os.walk(record_directory):
        for path in (Path(parent, name) for name in record_names if name.removesuffix('.json') in file_names):
            with suppress(InputError):
                if path.suffix == '.json' and (identity := read_record(path).source) is not None:
                    yield PurePosixPath(path.relative_to(record_directory).with_suffix('').as_posix()), identity


def _get_path(source: Source) -> str:
    return str(source.group / source.name)


def _split_path(path: str) -> list[str]:
    """Return the components of a source's `path`, in a form that is independent of how its input was named."""
    # An archive is `ch` as an input, and `ch.cbz` inside one. A collision repeats the input's name.
    parts = (PurePosixPath(part) for part in PurePosixPath(path).parts)
    return [
        name
        for name, _ in groupby(part.stem if part.suffix.lower() in ARCHIVE_SUFFIXES else part.name for part in parts)
    ]
