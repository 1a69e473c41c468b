"""Priors counted on the training texts: the frequency of each word, and of each text length given a region's shape."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from nask_core.geometry.polygons import compute_thickness, to_shape

BINS_PER_OCTAVE = 5  # aspect-ratio bins for each doubling of the aspect ratio
ASPECT_RATIO_BIN_COUNT = 20
MAX_TEXT_LENGTH = 12  # longer texts are counted at this length


def compute_aspect_ratio(polygon: np.ndarray) -> float:
    """Return the arc length of the (n, 2) `polygon`'s region divided by its thickness. The minimum is 1."""
    shape = to_shape(polygon)
    return max(shape.area / max(compute_thickness(shape), 1e-3) ** 2, 1)


class CountTable:
    """Statistics of a model's training texts. `content` is JSON-serializable, so it can be stored with the weights."""

    content: Any = None

    def set_content(self, content: Any) -> None:
        """Replace the statistics with `content`."""
        self.content = content

    def check_filled(self) -> None:
        """Raise `RuntimeError` if `content` has not been set."""
        if self.content is None:
            raise RuntimeError(
                "The model has counted no training texts: load weights, or train with its config's hooks."
            )


class WordCounts(CountTable):
    """The number of occurrences of each training text."""

    def set_content(self, content: dict[str, int]) -> None:
        """Replace the counts with `content`, which maps each text to its count."""
        super().set_content(content)
        self.total_count = sum(content.values())

    def update_counts(self, texts: Iterable[str]) -> None:
        """Count `texts` and keep each word's larger count, so fine-tuning adds words and resuming changes nothing."""
        self.set_content(dict(sorted((Counter(texts) | Counter(self.content)).items())))

    def compute_log_prior(self, word: str) -> float:
        """Return the log probability of `word`, smoothed for words outside the vocabulary."""
        # A fifth of real texts are out of vocabulary, and each of their characters has a probability of about 1/30.
        in_vocabulary = 0.8 * self.content.get(word, 0) / max(self.total_count, 1)
        return math.log(in_vocabulary + 0.2 * 30.0 ** -min(len(word) + 0.5, 100))


class LengthCounts(CountTable):
    """A histogram of the training regions by text length and aspect ratio."""

    def set_content(self, content: list[list[int]]) -> None:
        """Replace the histogram with `content`, which has a row for each length and a column for each bin."""
        super().set_content(content)
        counts = np.reshape(content, (MAX_TEXT_LENGTH + 1, ASPECT_RATIO_BIN_COUNT)) + 1.0
        likelihoods = counts / counts.sum(1, keepdims=True)
        self.log_ratios = np.log(likelihoods / (counts.sum(0) / counts.sum()))

    def update_counts(self, regions: Iterable[tuple[str, np.ndarray]]) -> None:
        """Count `regions`, each a text and its (n, 2) polygon, and keep the larger counts as `WordCounts` does."""
        counts = np.zeros((MAX_TEXT_LENGTH + 1, ASPECT_RATIO_BIN_COUNT), int)
        for text, polygon in regions:
            counts[_find_histogram_bin(len(text), compute_aspect_ratio(polygon))] += 1
        self.set_content(np.maximum(counts, self.content or 0).tolist())

    def compute_log_ratio(self, length: int, aspect_ratio: float) -> float:
        """Return log(P(`length` | `aspect_ratio`) / P(`length`))."""
        return float(self.log_ratios[_find_histogram_bin(length, aspect_ratio)])


def _find_histogram_bin(length: int, aspect_ratio: float) -> tuple[int, int]:
    return min(length, MAX_TEXT_LENGTH), min(int(BINS_PER_OCTAVE * math.log2(aspect_ratio)), ASPECT_RATIO_BIN_COUNT - 1)
