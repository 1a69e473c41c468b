"""The output types of a recognizer."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

MAX_CANDIDATES = 8  # the texts that a record stores for a region, including the best one
CORRECTED_WORD_WEIGHT = 2

ScoredText = tuple[str, float]  # a text and the confidence in it, in [0, 1]


class RecognitionResult(NamedTuple):
    """The transcription of one region.

    Attributes:
        text: The recognized characters.
        score: The confidence in `text`, in [0, 1].
        presence: The probability that the region contains any text. It is 1 if the recognizer does not predict it.
        alternatives: The other hypotheses, best first. It is empty if the recognizer has no beam search.
    """

    text: str
    score: float
    presence: float = 1
    alternatives: tuple[ScoredText, ...] = ()

    @classmethod
    def from_hypotheses(cls, hypotheses: Iterable[ScoredText], presence: float) -> 'RecognitionResult':
        """Return the result with `presence` and the best of `hypotheses`. A repeated text keeps its highest score."""
        scores: dict[str, float] = {}
        for text, score in sorted(hypotheses, key=lambda hypothesis: -hypothesis[1]):
            scores.setdefault(text, score)
        (text, score), *alternatives = scores.items()
        return cls(text, score, presence, tuple(alternatives))

    @classmethod
    def from_segments(cls, segments: Sequence['RecognitionResult']) -> 'RecognitionResult':
        """Return the concatenation of `segments`. Each alternative differs from it in one segment."""
        texts, scores = [segment.text for segment in segments], [segment.score for segment in segments]
        hypotheses = [
            (
                ''.join([*texts[:index], text, *texts[index + 1 :]]),
                math.prod([*scores[:index], score, *scores[index + 1 :]]),
            )
            for index, segment in enumerate(segments)
            for text, score in segment.hypotheses
        ]
        return cls.from_hypotheses(hypotheses, max(segment.presence for segment in segments))

    @property
    def hypotheses(self) -> tuple[ScoredText, ...]:
        """Return `text` with its score, followed by the alternatives."""
        return (self.text, self.score), *self.alternatives

    @property
    def candidates(self) -> list[str]:
        """Return the texts of the best `MAX_CANDIDATES` hypotheses."""
        return [text for text, _ in self.hypotheses[:MAX_CANDIDATES]]

    def apply_word_prior(self, word_counts: Mapping[str, int]) -> 'RecognitionResult':
        """Return the result after rescoring by `word_counts`, the number of times that a user confirmed each text."""
        counts = Counter[str]()
        for text, count in word_counts.items():
            counts[normalize_width(text)] += count
        weighted_scores = {
            text: score * math.exp(CORRECTED_WORD_WEIGHT * math.sqrt(math.log2(1 + counts[normalize_width(text)])))
            for text, score in self.hypotheses
        }
        total_score, total_weighted_score = sum(score for _, score in self.hypotheses), sum(weighted_scores.values())
        if not self.alternatives or total_weighted_score == total_score:
            return self
        scale = min(total_score, 1) / total_weighted_score
        return self.from_hypotheses(((text, score * scale) for text, score in weighted_scores.items()), self.presence)


class LineTranscription(NamedTuple):
    """The transcription of a line's crop, from left to right.

    Attributes:
        characters: The N recognized characters, without spaces.
        scores: (N,) the confidence in each, in [0, 1].
        positions: (N,) the center of each, as a fraction of the crop's width.
        space_scores: (N - 1,) the probability of a space between each character and the next.
    """

    characters: list[str]
    scores: np.ndarray
    positions: np.ndarray
    space_scores: np.ndarray

    @property
    def score(self) -> float:
        """Return the mean of `scores`, or 0 if there are no characters."""
        return float(self.scores.mean()) if self.characters else 0


def normalize_width(text: str) -> str:
    """Return `text` in a form that is equal for the half-width and full-width characters that an IME may type."""
    return unicodedata.normalize('NFKC', text.replace('\N{WAVE DASH}', '~'))
