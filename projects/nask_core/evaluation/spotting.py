"""Total-Text's word spotting protocol, in which a word must be both detected and recognized."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from nask_core.errors import InputError
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.protocols import MatchCounts, match_pairs, select_valid_detections
from nask_core.geometry.polygons import to_shapes
from nask_core.io.text_parsing import read_text
from nask_core.structures.regions import Regions

# Latin and Greek letters, by the code point ranges of AdelaiDet's evaluation script, and the hyphen.
SCORED_CHARACTERS = re.compile('[A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01bf\u01c4-\u027f\u0386-\u03ff-]+')
MIN_WORD_LENGTH = 3
COMICS_HINT = 'for comics, coo score counts every word'
MAX_EDIT_DISTANCE = 1  # a prediction farther than this from every lexicon word is dropped
MAX_LEXICON_BYTES = 2**26
PUNCTUATION_TO_SPACES = str.maketrans(dict.fromkeys('\'!?.:,*"()·[]/', ' '))


def strip_punctuation(transcription: str) -> str:
    """Return the ground-truth `transcription` without possessive or outer hyphens, and with punctuation as spaces."""
    text = transcription[:-2] if transcription[-2:] in ("'s", "'S") else transcription
    return text.strip('-').translate(PUNCTUATION_TO_SPACES).strip()


def is_scored_word(text: str) -> bool:
    """Return whether the stripped `text` is evaluated: three or more Latin or Greek letters and hyphens."""
    return len(text) >= MIN_WORD_LENGTH and SCORED_CHARACTERS.fullmatch(text) is not None


def read_lexicon(path: str | os.PathLike) -> list[str]:
    """Return the words of the text file at `path`, which has one word per line."""
    words = [word for line in read_text(Path(path), MAX_LEXICON_BYTES).splitlines() if (word := line.strip())]
    if not words:
        raise InputError(f'{path}: holds no words')
    return words


def count_spotting_matches(
    images: Sequence[tuple[Regions, Regions]], min_score: float = -np.inf, lexicon: Sequence[str] | None = None
) -> list[MatchCounts]:
    """Return the counts at `min_score` for each (ground truth, predictions) pair in `images`.

    With a `lexicon`, each predicted text is replaced by the nearest word in it.
    """
    _check_texts(images)
    words = None if lexicon is None else [_normalize_text(word) for word in lexicon]
    prepared_images = [
        (_prepare_ground_truth(ground_truth), _prepare_predictions(predictions, words))
        for ground_truth, predictions in images
    ]
    counts = []
    for (ground_truth, predictions), comparison in zip(
        prepared_images, compare_regions(prepared_images, 0.5), strict=True
    ):
        valid_mask = select_valid_detections(comparison, min_score)
        pair_indices = match_pairs(comparison, valid_mask)
        true_positives = sum(
            ground_truth.texts[comparison.ground_truth_indices[pair_index]]
            == predictions.texts[comparison.detection_indices[pair_index]]
            for pair_index in pair_indices
        )
        counts.append(
            MatchCounts(true_positives, int(valid_mask.sum()), true_positives, int((~comparison.ignored).sum()))
        )
    return counts


def describe_ignored_words(images: Sequence[tuple[Regions, Regions]], counts: Sequence[MatchCounts]) -> list[str]:
    """Return a message with the number of labeled words in `images` that their `counts` exclude, if there are any."""
    word_count = sum(int((~ground_truth.get_ignored_mask()).sum()) for ground_truth, _ in images)
    ignored_count = word_count - sum(image_counts.ground_truths for image_counts in counts)
    message = (
        f'word spotting ignores {ignored_count} of the {word_count} labeled words: those under three characters, '
        f'or with anything but Latin and Greek letters; {COMICS_HINT}'
    )
    return [message] if ignored_count else []


def _normalize_text(text: str) -> str:
    return unicodedata.normalize('NFC', text).upper()


def _get_texts(regions: Regions) -> Sequence[str | None]:
    return regions.texts if len(regions.texts) else [None] * len(regions.polygons)


def _check_texts(images: Sequence[tuple[Regions, Regions]]) -> None:
    texts = [
        strip_punctuation(unicodedata.normalize('NFC', text or ''))
        for ground_truth, _ in images
        for text in _get_texts(ground_truth)
    ]
    letters = [word for text in texts if (word := ''.join(filter(str.isalpha, text)))]
    if 2 * (other_count := sum(not SCORED_CHARACTERS.fullmatch(word) for word in letters)) > len(letters):
        raise InputError(
            f'word spotting scores only Latin and Greek letters, and {other_count} of the {len(letters)} labeled words '
            f'have others; {COMICS_HINT}'
        )
    if not any(map(is_scored_word, texts)):
        raise InputError('word spotting needs truth with texts, and this has no word of three Latin or Greek letters')
    predicted_texts = [text for _, predictions in images for text in _get_texts(predictions)]
    if predicted_texts and all(text is None for text in predicted_texts):
        raise InputError('word spotting needs predictions with texts, such as those of nask read')


def _prepare_ground_truth(ground_truth: Regions) -> Regions:
    texts = [strip_punctuation(unicodedata.normalize('NFC', text or '')) for text in _get_texts(ground_truth)]
    ignored = [
        bool(flag) or not is_scored_word(text)
        for flag, text in zip(ground_truth.get_ignored_mask(), texts, strict=True)
    ]
    return replace(ground_truth, texts=[_normalize_text(text) for text in texts], ignored=ignored)


def _prepare_predictions(predictions: Regions, lexicon: list[str] | None) -> Regions:
    texts = [_match_lexicon(_normalize_text(text or ''), lexicon) for text in _get_texts(predictions)]
    shapes = to_shapes(predictions.polygons)
    # `to_shapes` returns a multi-part or empty geometry for an invalid polygon.
    valid_indices = [
        index
        for index, shape in enumerate(shapes)
        if texts[index] is not None and shape.geom_type == 'Polygon' and shape.area
    ]
    polygons = [predictions.polygons[index] for index in valid_indices]
    return Regions(
        polygons,
        ignored=predictions.get_ignored_mask()[valid_indices].tolist(),
        scores=predictions.get_scores()[valid_indices].tolist(),
        texts=[texts[index] for index in valid_indices],
    )


def _match_lexicon(text: str, lexicon: list[str] | None) -> str | None:
    if lexicon is None:
        return text
    match = process.extractOne(text, lexicon, scorer=Levenshtein.distance, score_cutoff=MAX_EDIT_DISTANCE)
    return None if match is None else match[0]
