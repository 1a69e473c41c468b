"""Polynomial hashes of strings, with which NumPy concatenates and looks up a million lexicon keys in a few passes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

BASE = np.uint64(0x9E3779B97F4A7C15)  # the arithmetic is modulo 2 ** 64


@dataclass(frozen=True, eq=False)
class TextHashes:
    """The hashes of N strings. Like an array of those strings, it supports indexing and concatenation with `+`.

    Attributes:
        values: (N,) uint64 sums of each character's code times `BASE` to the power of its position.
        powers: (N,) `BASE` to the power of each string's length.
    """

    values: np.ndarray
    powers: np.ndarray

    def __getitem__(self, indices: np.ndarray) -> 'TextHashes':
        return TextHashes(self.values[indices], self.powers[indices])

    def __add__(self, suffixes: 'TextHashes | str') -> 'TextHashes':
        other = _hash_constant(suffixes) if isinstance(suffixes, str) else suffixes
        return TextHashes(self.values + self.powers * other.values, self.powers * other.powers)

    def __radd__(self, prefix: str) -> 'TextHashes':
        return _hash_constant(prefix) + self


def hash_texts(texts: Collection[str]) -> TextHashes:
    """Return the hashes of `texts`."""
    lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    offsets = np.concatenate([[0], lengths.cumsum()])
    codes = np.frombuffer(''.join(texts).encode('utf-32-le', 'surrogatepass'), '<u4') + np.uint32(1)  # NUL counts too
    powers = BASE ** np.arange(lengths.max(initial=0) + 1, dtype=np.uint64)
    sums = np.zeros(len(codes) + 1, np.uint64)
    np.cumsum(codes * powers[np.arange(len(codes)) - offsets[:-1].repeat(lengths)], out=sums[1:])
    return TextHashes(np.diff(sums[offsets]), powers[lengths])


@cache
def _hash_constant(text: str) -> TextHashes:
    return hash_texts([text])


class HashedCounts:
    """The `counts` of strings, by their hashes."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        hashes = hash_texts(counts).values
        order = hashes.argsort()
        # A last entry keeps every search in bounds.
        self._hashes = np.append(hashes[order], ~np.uint64(0))
        self._counts = np.append(np.fromiter(counts.values(), np.float32, len(counts))[order], np.float32(0))

    def look_up_counts(self, hashes: np.ndarray) -> np.ndarray:
        """Return the float32 count for each of the uint64 `hashes`, which is 0 for an unknown string."""
        indices = self._hashes.searchsorted(hashes)
        return self._counts[indices] * (self._hashes[indices] == hashes)
