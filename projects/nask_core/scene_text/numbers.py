"""Decides when a number in a document is recognized again, and which of its transcriptions is kept."""

import re

from nask_core.scene_text.hypotheses import MIN_SPACE_SCORE
from nask_core.structures.recognition import LineTranscription

MAX_NUMBER_LENGTH = 12  # characters, with any unit
MIN_NUMBER_DIGITS = 3
MIN_DIGIT_CONFIDENCE = 0.85
MIN_REPLACEMENT_CONFIDENCE = 0.8
NUMERIC_PATTERN = re.compile(r'[\d.,]')


def is_doubtful_number(transcription: LineTranscription) -> bool:
    """Return whether `transcription` is a number with a doubtful character, or with a gap for a faded decimal point."""
    characters, scores, _, space_scores = transcription
    is_digit = [character.isdigit() for character in characters]
    if len(characters) > MAX_NUMBER_LENGTH or sum(is_digit) < MIN_NUMBER_DIGITS:
        return False
    return bool(scores.min() < MIN_DIGIT_CONFIDENCE) or any(
        score >= MIN_SPACE_SCORE and is_digit[index] and is_digit[index + 1] for index, score in enumerate(space_scores)
    )


def is_better_number(candidate: LineTranscription, original: LineTranscription) -> bool:
    """Return whether `candidate` restores a decimal point of `original`, or corrects only its digits and separators."""
    text, original_text = ''.join(candidate.characters), ''.join(original.characters)
    if text == original_text or not text or candidate.scores.min() < MIN_REPLACEMENT_CONFIDENCE:
        return False
    if text.replace('.', '') == original_text:
        return True
    has_same_units = NUMERIC_PATTERN.sub('', text) == NUMERIC_PATTERN.sub('', original_text)
    keeps_points = text.count('.') >= original_text.count('.')
    return has_same_units and keeps_points and bool(candidate.scores.min() > original.scores.min())
