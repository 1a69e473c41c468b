"""Assigns each source of a run a unique name for its output files."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any

from nask_core.errors import InputError
from nask_core.io.generated_files import IMAGE_KINDS, find_exported_images, to_jpeg_name
from nask_core.io.inputs import Input, is_path, list_sources, to_input_iterable
from nask_core.io.sources import Content, Source, resolve_path


def plan_sources(inputs: Sequence[Input], output_directory: Path | None = None) -> list[Source]:
    """Return a uniquely named source for each image in `inputs`.

    Pass `output_directory` if the run writes images. Its image subdirectories are skipped while listing, and an input
    inside one raises `InputError`.
    """
    image_directories = [] if output_directory is None else [output_directory / kind for kind in IMAGE_KINDS]
    directory_by_path = {resolve_path(directory): directory for directory in image_directories}
    for item in inputs if image_directories else ():
        if isinstance(item, str | os.PathLike):
            path = resolve_path(item)
            if directory := next(filter(None, map(directory_by_path.get, (path, *path.parents))), None):
                raise InputError(
                    f'{item}: images are written to {directory} and could replace it; choose another output directory'
                )
    return assign_unique_names([_expand_input(item, index, image_directories) for index, item in enumerate(inputs)])


def _expand_input(item: Any, index: int, excluded_directories: Sequence[Path] = ()) -> list[Source]:
    if isinstance(item, Source):
        return [item]
    sources = list_sources(item, index, excluded_directories)
    if not (is_path(item) and Path(item).is_dir()):
        return sources
    # A directory that has nothing but exported images was named in order to read them.
    exported_paths = find_exported_images([Path(source.label) for source in sources if source.open])
    return [source for source in sources if Path(source.label) not in exported_paths] or sources


def plan_sources_lazily(
    inputs: Input | Iterable[Input | Source], output_directory: Path | None = None
) -> Iterable[Source]:
    """Return `plan_sources(inputs, output_directory)` for a single input or any iterable of inputs.

    An iterator of in-memory images, such as video frames, is consumed one item at a time.
    """
    items = [inputs] if isinstance(inputs, Source) else to_input_iterable(inputs)
    if isinstance(items, Sequence) and all(isinstance(item, Source) for item in items):
        return items  # already planned
    if isinstance(items, Sequence):
        return plan_sources(items, output_directory)
    tail: Iterator[Any] = iter(items)
    head = list(islice(tail, 1))
    if not head or is_path(head[0]):
        return plan_sources([*head, *tail], output_directory)
    return (source for index, item in enumerate(chain(head, tail)) for source in _expand_input(item, index))


def assign_unique_names(groups: Sequence[Sequence[Source[Content]]]) -> list[Source[Content]]:
    """Return the sources of `groups`, which has a sequence for each input, renamed so that no two names collide.

    An input with a collision moves into a subdirectory named after it. Names that still collide get a number.
    """
    group_counts = Counter(key for group in groups for key in {normalize_name(source.name) for source in group})
    renamed_sources = []
    name_counts: Counter[str] = Counter()
    for group in groups:
        has_collision = any(group_counts[normalize_name(source.name)] > 1 for source in group)
        for source in group:
            name = base_name = source.group.lstrip('.') / source.name if has_collision else source.name
            while name_counts[normalize_name(name)]:
                name_counts[normalize_name(base_name)] += 1
                name = base_name.with_stem(f'{base_name.stem} ({name_counts[normalize_name(base_name)]})')
            name_counts[normalize_name(name)] += 1
            renamed_sources.append(replace(source, name=name))
    return renamed_sources


def normalize_name(name: PurePosixPath) -> str:
    """Return a key for `name` that is equal for names whose output files would collide on any common file system."""
    return unicodedata.normalize('NFC', to_jpeg_name(name)).casefold()
