"""A segment with its transcription, and the predicates that decide whether another one is tried."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nask_core.geometry.ribbons import compute_mean_height
from nask_core.scene_text.line_ribbons import compute_length
from nask_core.scene_text.scripts import count_cjk_characters, is_mostly_cjk
from nask_core.scene_text.segments import Segment
from nask_core.structures.recognition import LineTranscription

HIGH_CONFIDENCE = 0.93  # at or above this, no alternative is tried
LINE_CONFIDENCE = 0.97  # at or above this, a line replaces its separately recognized fragments
MAX_INVERTED_CONFIDENCE = 0.8  # the most that an upside-down line achieves
MIN_SPACE_SCORE = 0.5
SPACE_WIDTH = 0.3  # in text heights
MAX_SHORT_WORD_LENGTH = 2


class Hypothesis(NamedTuple):
    """A segment in one orientation, with its transcription."""

    segment: Segment
    transcription: LineTranscription  # with positions in pixels along `segment.ribbon`

    @property
    def score(self) -> float:
        """Return the mean confidence in the characters."""
        return self.transcription.score


def _join_characters(hypotheses: Sequence[Hypothesis]) -> str:
    return ''.join(character for hypothesis in hypotheses for character in hypothesis.transcription.characters)


def is_upright_column(hypothesis: Hypothesis) -> bool:
    """Return whether the downward `hypothesis` shows a stack of upright characters, and not a rotated line."""
    text = _join_characters([hypothesis])
    if len(text) > MAX_SHORT_WORD_LENGTH and is_mostly_cjk(text):  # a detection may end inside a character
        return hypothesis.score > MAX_INVERTED_CONFIDENCE
    return hypothesis.segment.is_column and hypothesis.score >= HIGH_CONFIDENCE


def needs_line_context(segment: Segment, parts: Sequence[Hypothesis]) -> bool:
    """Return whether `parts`, the hypotheses for the fragments of `segment`, may be pieces of longer tokens.

    The detector cuts numbers and addresses at punctuation, omits their signs, and cuts unspaced scripts anywhere.
    """
    text = _join_characters(parts)
    has_separators = any(character.isdigit() or character in '@/' for character in text)
    return segment.is_column or has_separators or count_cjk_characters(text) > 0


def may_have_short_words(segment: Segment, words: Sequence[Hypothesis]) -> bool:
    """Return whether `segment` is a phrase with a short word, or with a gap for one between its detected `words`.

    The detector misses words such as I and a, and the recognizer is unreliable on them alone.
    """
    uncovered_length = compute_length(segment.ribbon) - sum(compute_length(word.segment.ribbon) for word in words)
    has_gap = uncovered_length > SPACE_WIDTH * len(words) * compute_mean_height(segment.ribbon)
    has_short_word = any(len(word.transcription.characters) <= MAX_SHORT_WORD_LENGTH for word in words)
    return sum(word.score >= LINE_CONFIDENCE for word in words) > 1 and (has_gap or has_short_word)


def list_long_tokens(hypotheses: Sequence[Hypothesis]) -> list[str]:
    """Return the tokens of `hypotheses` that have more than `MAX_SHORT_WORD_LENGTH` characters."""
    return [
        ''.join(token)
        for _, (characters, _, _, space_scores) in hypotheses
        for token in np.split(np.array(characters), np.flatnonzero(space_scores >= MIN_SPACE_SCORE) + 1)
        if len(token) > MAX_SHORT_WORD_LENGTH
    ]
