"""The frequency of each word, and of each n-gram of a word, in the training books."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from nask_core.comics.linking.text_hashes import HashedCounts
from nask_core.structures.page import Page

# The markers in the lexicon's keys are white space, which a normalized text never contains.
START_MARKER, END_MARKER, SPLIT_MARKER, FOLDED_MARKER, UNSPLIT_MARKER = '\n', '\r', ' ', '\t', '\f'
MAX_TEXT_LENGTH = 32  # the middle of a longer text carries no information about its links
MAX_WORD_LENGTH = 1000  # a word's keys take memory quadratic in its length, and weights are untrusted input

_SMALL_TO_LARGE_KANA = str.maketrans(dict(zip('ぁぃぅぇぉゃゅょゎ~', 'あいうえおやゆよわー', strict=True)))
_KATAKANA_TO_HIRAGANA = {code_point + 0x60: code_point for code_point in range(ord('ぁ'), ord('ゖ') + 1)}
_REPEATED_CHARACTER_PATTERN = re.compile(r'(.)\1+')


def truncate_text(text: str) -> str:
    """Return `text` with its middle removed if it is longer than `MAX_TEXT_LENGTH`."""
    return text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH // 2] + text[-MAX_TEXT_LENGTH // 2 :]


@lru_cache(maxsize=4096)
def fold_text(text: str) -> str:
    """Return the canonical form of `text`: lower case, large hiragana, and repeated characters collapsed."""
    folded = text.casefold().translate(_KATAKANA_TO_HIRAGANA).translate(_SMALL_TO_LARGE_KANA)
    return _REPEATED_CHARACTER_PATTERN.sub(r'\1', folded)


def _generate_keys(fragments: Sequence[str], word: str) -> Iterator[str]:
    """Yield the n-grams, prefixes and suffixes of `word`, and the keys of the splits between its `fragments`."""
    marked = START_MARKER + word + END_MARKER
    ngrams = {marked[start : start + length] for length in (1, 2, 3, 4) for start in range(len(marked) - length + 1)}
    yield from ngrams.union(*((marked[: index + 1], marked[index:]) for index in range(len(marked))))
    if len(fragments) == 1:
        yield UNSPLIT_MARKER + word
    for first, second in pairwise(fragments):
        yield from {
            first + SPLIT_MARKER + second + END_MARKER,
            first + SPLIT_MARKER + END_MARKER,
            START_MARKER + SPLIT_MARKER + second,
        }
        yield from {first[-1:] + SPLIT_MARKER + second[:1], first[-1:] + SPLIT_MARKER, SPLIT_MARKER + second[:1]}


def count_keys(word_counts: dict[str, int]) -> Counter[str]:
    """Return the count of each lexicon key. In `word_counts`, `SPLIT_MARKER` separates a word's fragments."""
    key_counts: Counter[str] = Counter()
    for split_word, count in word_counts.items():
        if len(split_word) > MAX_WORD_LENGTH:
            continue
        fragments, word = split_word.split(SPLIT_MARKER), split_word.replace(SPLIT_MARKER, '')
        folded_fragments = [fold_text(fragment) for fragment in fragments]
        folded_keys = (FOLDED_MARKER + key for key in _generate_keys(folded_fragments, fold_text(word)))
        for key in (*_generate_keys(fragments, word), *folded_keys):
            key_counts[key] += count
    return key_counts


class Lexicon:
    """A lookup table of `counts`, as `count_keys` returns them."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.hashed_counts = HashedCounts(counts)

    def look_up_counts(self, keys: np.ndarray, starts: np.ndarray, pages: Sequence[Page]) -> np.ndarray:
        """Return the float32 counts of the (rows, K) hashed `keys`. Rows from `starts[i]` on belong to `pages[i]`."""
        return self.hashed_counts.look_up_counts(keys)
