"""Pairing by file name of annotations with images, and of ground truth with predictions."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from nask_core.errors import InputError
from nask_core.io.file_types import IMAGE_SUFFIXES

MIN_NUMBER_MATCH_FRACTION = 0.9
PAIRED_BY_NUMBER_WARNING = 'no file names match, so files were paired by their numbers'
ANNOTATION_PREFIX = re.compile(r'^(poly_gt_|gt_|res_)', re.IGNORECASE)
SPLIT_NAME = re.compile(r'(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])')


class Pairing(NamedTuple):
    """A one-to-one matching between two lists of paths."""

    pairs: dict[int, int]  # index in the first list -> index in the second
    by_number: bool = False  # the paths were matched only by the number in each name

    def is_mostly_unpaired(self, *counts: int) -> bool:
        """Return whether under half of the shortest list is paired, given the lists' lengths as `counts`."""
        # A few coincidentally equal names do not make two lists the same dataset.
        return 2 * len(self.pairs) < min(counts)


class _NormalizedPath(NamedTuple):
    directories: tuple[str, ...]
    file_name: str
    stem: str  # equal for gt_img_01.txt and IMG_1.JPG
    split: str | None


_KeyFunction = Callable[[_NormalizedPath], Hashable]


def find_split(path: str) -> str | None:
    """Return 'train', 'val' or 'test', by the last such word in `path`, or None if it has none."""
    splits = SPLIT_NAME.findall(path.lower())
    return splits[-1] if splits else None


def get_image_stem(name: str) -> str:
    """Return `name` without an annotation prefix or an image suffix. Its annotation suffix must already be removed."""
    stem, dot, suffix = ANNOTATION_PREFIX.sub('', name).rpartition('.')
    return stem if f'{dot}{suffix.lower()}' in IMAGE_SUFFIXES else f'{stem}{dot}{suffix}'


def _normalize_path(path: PurePosixPath) -> _NormalizedPath:
    *directories, file_name = unicodedata.normalize('NFC', str(path)).casefold().split('/')
    stem = re.sub(r'(?<!\d)0+(?=\d)', '', get_image_stem(file_name))
    return _NormalizedPath(tuple(directories), file_name, stem, find_split('/'.join(directories)))


def _group_indices(paths: Sequence[_NormalizedPath], key: _KeyFunction) -> dict[Hashable, list[int]]:
    groups = defaultdict(list)
    for index, path in enumerate(paths):
        groups[key(path)].append(index)
    return groups


def _iterate_key_functions(max_depth: int) -> Iterator[_KeyFunction]:
    """Yield key functions from the strictest, which compares `max_depth` directories, to the loosest."""

    def get_key(depth: int, by_split: bool, attribute: str, path: _NormalizedPath) -> Hashable:
        return path.directories[::-1][:depth], by_split and path.split, getattr(path, attribute)

    for depth, by_split in [*((depth, False) for depth in range(max_depth, 0, -1)), (0, True), (0, False)]:
        for attribute in ('file_name', 'stem'):
            yield partial(get_key, depth, by_split, attribute)


def _have_compatible_splits(first: _NormalizedPath, second: _NormalizedPath) -> bool:
    return None in (first.split, second.split) or first.split == second.split


def pair_by_name(first: Sequence[PurePosixPath], second: Sequence[PurePosixPath], by_number: bool = True) -> Pairing:
    """Return the pairing of the paths in `first` with those in `second`, both without annotation suffixes.

    Directories disambiguate equal names; `InputError` is raised if they cannot. With `by_number`, purely numeric
    names can pair with names that contain one number, as in some benchmarks' archives, provided that no names match
    and that `MIN_NUMBER_MATCH_FRACTION` of the paths pair this way.
    """
    left, right = [_normalize_path(path) for path in first], [_normalize_path(path) for path in second]
    pairs: dict[int, int] = {}

    def pair_unique(key: _KeyFunction) -> None:
        right_groups, paired_indices = _group_indices(right, key), set(pairs.values())
        for value, group in _group_indices(left, key).items():
            if value is not None and len(group) == len(right_groups.get(value, ())) == 1:
                left_index, right_index = group[0], right_groups[value][0]
                if (
                    left_index not in pairs
                    and right_index not in paired_indices
                    and _have_compatible_splits(left[left_index], right[right_index])
                ):
                    pairs[left_index] = right_index

    for key in _iterate_key_functions(min(max((len(path.directories) for path in (*left, *right)), default=0), 8)):
        if len(pairs) < min(len(left), len(right)):
            pair_unique(key)
    paired_indices, indices_by_stem = set(pairs.values()), _group_indices(right, lambda path: path.stem)
    unpaired_by_stem = {
        stem: [index for index in group if index not in paired_indices] for stem, group in indices_by_stem.items()
    }
    for left_index in sorted(set(range(len(left))) - pairs.keys()):
        for right_index in unpaired_by_stem.get(left[left_index].stem, ()):
            if _have_compatible_splits(left[left_index], right[right_index]):
                raise InputError(
                    f'cannot pair {first[left_index]} with {second[right_index]}: '
                    'the name is ambiguous, as other files have it too'
                )
    if pairs or not by_number or not any(all(path.stem.isdecimal() for path in paths) for paths in (left, right)):
        return Pairing(pairs)
    pair_unique(lambda path: numbers[0] if len(numbers := re.findall(r'\d+', path.stem)) == 1 else None)
    min_pair_count = MIN_NUMBER_MATCH_FRACTION * max(len(left), len(right))
    return Pairing(pairs, True) if pairs and len(pairs) >= min_pair_count else Pairing({})
