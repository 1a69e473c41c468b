"""Identifies the words of two versions of a page by their geometry, never by their index."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nask_core.geometry.iou import compute_iou
from nask_core.results.reviews.review import Box, Word

MIN_IOU = 0.5
MIN_IOU_WITH_SAME_TEXT = 0.1


class WordKey(NamedTuple):
    """The values by which a word is recognized in another version of its page."""

    boxes: tuple[Box, ...]
    text: str


def list_word_keys(words: Sequence[Word]) -> list[WordKey]:
    """Return the key of each of `words`."""
    return [WordKey(word.boxes, word.text) for word in words]


def match_words(old_keys: Sequence[WordKey], new_keys: Sequence[WordKey], is_exact: bool = False) -> dict[int, int]:
    """Return, by index in `old_keys`, the index in `new_keys` of the same word. No word is matched twice.

    Words with equal boxes are matched first. Unless `is_exact`, the others are then matched by overlap, and last, a
    moved word by its text and size, if those are unique.
    """
    matches: dict[int, int] = {}
    _match_equal_values(old_keys, new_keys, matches)
    _match_equal_values([key.boxes for key in old_keys], [key.boxes for key in new_keys], matches)
    if not is_exact:
        _match_overlaps(old_keys, new_keys, matches)
        old_sizes, new_sizes = ([(key.text, _list_sizes(key)) for key in keys] for keys in (old_keys, new_keys))
        counts = Counter(old_sizes + new_sizes)
        _match_equal_values([size if counts[size] == 2 else None for size in old_sizes], new_sizes, matches)
    return matches


def _list_sizes(key: WordKey) -> tuple[tuple[int, int], ...]:
    return tuple((round(box[2] - box[0]), round(box[3] - box[1])) for box in key.boxes)


def _match_equal_values(old_values: Sequence, new_values: Sequence, matches: dict[int, int]) -> None:
    indices_by_value: dict[object, list[int]] = {}
    for index in sorted(set(range(len(new_values))) - set(matches.values()), reverse=True):
        indices_by_value.setdefault(new_values[index], []).append(index)
    for index, value in enumerate(old_values):
        if index not in matches and indices_by_value.get(value):
            matches[index] = indices_by_value[value].pop()


def _match_overlaps(old_keys: Sequence[WordKey], new_keys: Sequence[WordKey], matches: dict[int, int]) -> None:
    free_indices = set(range(len(new_keys))) - set(matches.values())
    regions = [(index, box) for index in sorted(free_indices) for box in new_keys[index].boxes]
    boxes, pairs = np.reshape([box for _, box in regions], (-1, 4)), []
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1) + 1e-6
    for old_index, key in enumerate(old_keys):
        for fragment_index, box in enumerate(() if old_index in matches else np.array(key.boxes)):
            overlaps = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(1)
            ious = compute_iou(overlaps, areas, (box[2:] - box[:2]).prod())
            for region_index in np.flatnonzero(ious > MIN_IOU_WITH_SAME_TEXT):
                new_index = regions[region_index][0]
                has_same_text = new_keys[new_index].text == key.text
                if has_same_text or ious[region_index] > MIN_IOU:
                    pairs.append((not has_same_text, fragment_index, -ious[region_index], old_index, new_index))
    for *_, old_index, new_index in sorted(pairs):
        if old_index not in matches and new_index in free_indices:
            matches[old_index] = new_index
            free_indices.remove(new_index)
