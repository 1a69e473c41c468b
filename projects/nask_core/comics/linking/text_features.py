"""Text features of regions, and lexicon features of each pair's concatenated texts."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from operator import add

import numpy as np

from nask_core.comics.linking.lexicon import (
    END_MARKER,
    FOLDED_MARKER,
    SPLIT_MARKER,
    START_MARKER,
    UNSPLIT_MARKER,
    Lexicon,
    fold_text,
    truncate_text,
)
from nask_core.comics.linking.pairs import CandidatePairs
from nask_core.comics.linking.region_batch import RegionBatch
from nask_core.comics.linking.text_hashes import HashedCounts, TextHashes, hash_texts
from nask_core.structures.page import Page

SCRIPTS = ('HIRAGANA LETTER', 'KATAKANA LETTER', 'CAPITAL', 'SMALL')  # substrings of Unicode character names


def compute_text_features(
    regions: RegionBatch, pairs: CandidatePairs, pages: Sequence[Page], lexicon: Lexicon
) -> tuple[np.ndarray, np.ndarray]:
    """Return two feature matrices, with a row for each of `regions` and a row for each of `pairs`.

    `pages` are the pages of the batch, which `lexicon` receives with each lookup.
    """
    texts = [truncate_text(text) for text in regions.texts]
    lengths = np.array([len(text) for text in texts])
    scripts = np.array([_detect_text_script(text) for text in texts], dtype=np.intp)
    first, second = pairs.first, pairs.second
    region_features = [np.log1p(lengths), lengths == 1, scripts[:, None] == np.arange(len(SCRIPTS))]
    pair_features = [scripts[first] == scripts[second], lengths[first] == lengths[second]]

    page_prefixes = [f'{page_index}{SPLIT_MARKER}' for page_index in regions.page_indices.tolist()]
    for marker, variants in (('', texts), (FOLDED_MARKER, [fold_text(text) for text in texts])):
        hashes = hash_texts(variants)
        first_characters = hash_texts([text[:1] for text in variants]).values
        last_characters = hash_texts([text[-1:] for text in variants]).values
        repeats_character = last_characters[first] == first_characters[second]
        suffixes = hashes[second]
        if marker == FOLDED_MARKER:  # a repeated character is dropped
            suffixes = hash_texts([*variants, *(text[1:] for text in variants)])[
                second + repeats_character * len(texts)
            ]
        region_keys, pair_keys = _build_lexicon_keys(variants, marker, suffixes, pairs)
        region_features.append(np.log1p(lexicon.look_up_counts(region_keys, regions.starts, pages)) / 3)
        pair_features.append(np.log1p(lexicon.look_up_counts(pair_keys, pairs.starts, pages)) / 3)

        page_texts = list(map(add, page_prefixes, variants))
        page_keys, page_counts = hash_texts(page_texts), HashedCounts(Counter(page_texts))
        region_features.append(np.log(page_counts.look_up_counts(page_keys.values)))
        pair_features.append(np.log1p(page_counts.look_up_counts((page_keys[first] + suffixes).values)))
        pair_features += [
            repeats_character,
            *(values[first] == values[second] for values in (hashes.values, first_characters, last_characters)),
        ]
    return np.column_stack(region_features), np.column_stack(pair_features)


def _build_lexicon_keys(
    texts: Sequence[str], marker: str, suffixes: TextHashes, pairs: CandidatePairs
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashed keys of each region and pair. `suffixes` is what a pair's second text appends to its first."""
    hashes = hash_texts(texts)
    with_start, with_end = START_MARKER + hashes, hashes + END_MARKER
    tail, tail_bigram = (marker + hash_texts([(START_MARKER + text)[-length:] for text in texts]) for length in (1, 2))
    head, head_bigram = (hash_texts([(text + END_MARKER)[:length] for text in texts]) for length in (1, 2))
    region_keys = [
        *(marker + key for key in (with_start + END_MARKER, with_start, with_end, UNSPLIT_MARKER + hashes)),
        *(marker + key for key in (hashes + SPLIT_MARKER + END_MARKER, START_MARKER + SPLIT_MARKER + hashes)),
        *(
            marker + key
            for key in (head, head_bigram, START_MARKER + head, START_MARKER + head_bigram, SPLIT_MARKER + head)
        ),
        *(tail, tail_bigram, tail + END_MARKER, tail_bigram + END_MARKER, tail + SPLIT_MARKER),
    ]
    first, second = pairs.first, pairs.second
    joined_with_start = (marker + with_start)[first] + suffixes
    pair_keys = [
        joined_with_start + END_MARKER,
        joined_with_start,
        (marker + hashes)[first] + suffixes + END_MARKER,
        *(left[first] + right[second] for left in (tail, tail_bigram) for right in (head, head_bigram)),
        (marker + hashes + SPLIT_MARKER)[first] + with_end[second],
        (tail + SPLIT_MARKER)[first] + head[second],
    ]
    return np.column_stack([key.values for key in region_keys]), np.column_stack([key.values for key in pair_keys])


def _detect_text_script(text: str) -> int:
    """Return the index in `SCRIPTS` of the first character of `text` that has one, or -1."""
    return next((script for script in map(_detect_character_script, text) if script >= 0), -1)


@cache
def _detect_character_script(character: str) -> int:
    name = unicodedata.name(character, '')
    return next((index for index, script in enumerate(SCRIPTS) if script in name), -1)
