"""Splits the transcription of a segment into words, and derives each word's polygon."""

from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import shapely

from nask_core.geometry.ribbons import compute_mean_height, ribbons_to_polygons
from nask_core.scene_text.hypotheses import MIN_SPACE_SCORE, Hypothesis
from nask_core.scene_text.line_ribbons import compute_length, slice_ribbon
from nask_core.scene_text.scripts import count_cjk_characters, to_logical_order

MIN_BOUNDARY_SPACE_SCORE = 0.1  # where the detector also ends one fragment and starts another
MIN_SPACE_GAP = 0.3  # in text heights; fragments this far apart are always separate words
INNER_PUNCTUATION = frozenset('.-/_@')  # the detector splits tokens at these
CHECK_MARKS = frozenset('\u2713\u2714\u221a')  # the recognizer also uses the square root sign for one
MIN_CJK_SPACE_PITCHES = 1.4, 2.4  # with and without a recognized space, in median distances between characters
MIN_FRAGMENT_IOU = 0.75


class Word(NamedTuple):
    """A recognized word."""

    text: str
    confidence: float
    ribbon: np.ndarray  # (2, n, 2), in the direction of its line
    polygon: np.ndarray  # (n, 2)
    score: float  # the detector's
    is_column: bool = False  # whether it is a stack of upright characters
    is_detected: bool = True  # whether its segment has a detection at this position
    segment_confidence: float = 0
    segment_word_count: int = 1


def split_into_words(hypothesis: Hypothesis) -> list[Word]:
    """Return the words of `hypothesis`, along its ribbon."""
    segment, (characters, scores, positions, _) = hypothesis
    if not characters:
        return []
    spans = _locate_fragments(hypothesis)
    length = compute_length(segment.ribbon)
    pitch = np.median(np.diff(positions)) if len(positions) > 1 else length
    boundaries = [0, *(np.flatnonzero(_find_spaces(hypothesis, spans, pitch)) + 1), len(characters)]
    words = []
    for first, stop in pairwise(boundaries):
        start, end = positions[first] - 0.6 * pitch, positions[stop - 1] + 0.6 * pitch
        if first == 0:
            start = 0 if positions[0] > 0 else start
        if stop == len(characters):
            end = length if positions[-1] < length else end
        overlaps = np.minimum(spans[:, 1], end) - np.maximum(spans[:, 0], start)
        ious = overlaps / (np.maximum(spans[:, 1], end) - np.minimum(spans[:, 0], start)).clip(1e-3)
        fragment, (fragment_start, fragment_stop) = segment.fragments[ious.argmax()], spans[ious.argmax()]
        other_positions = np.delete(positions, np.s_[first:stop])
        is_shared = ((other_positions > fragment_start) & (other_positions < fragment_stop)).any()
        ribbon = slice_ribbon(segment.ribbon, start, end)
        is_fragment = fragment.is_detected and not is_shared and ious.max() > MIN_FRAGMENT_IOU
        words.append(
            Word(
                to_logical_order(''.join(characters[first:stop])),
                float(scores[first:stop].mean()),
                ribbon,
                fragment.polygon if is_fragment else ribbons_to_polygons(ribbon),
                fragment.score,
                segment.is_column,
                any(part.is_detected for part in compress(segment.fragments, overlaps > 0)),
                hypothesis.score,
                len(boundaries) - 1,
            )
        )
    return words


def _locate_fragments(hypothesis: Hypothesis) -> np.ndarray:
    """Return (F, 2): the arc lengths along the segment's ribbon at which each fragment starts and stops."""
    segment = hypothesis.segment
    center_line = shapely.LineString(segment.ribbon.mean(0))
    positions = [shapely.line_locate_point(center_line, shapely.points(part.polygon)) for part in segment.fragments]
    return np.array([(values.min(), values.max()) for values in positions])


def _find_spaces(hypothesis: Hypothesis, spans: np.ndarray, pitch: float) -> np.ndarray:
    """Return (N - 1,): whether a space follows each character, given the fragments' `spans` and the median `pitch`."""
    segment, (characters, _, positions, space_scores) = hypothesis
    is_space = space_scores >= MIN_SPACE_SCORE
    if len(segment.fragments) == 1 and is_space.all():
        return ~is_space  # one letter-spaced word
    height = compute_mean_height(segment.ribbon)
    # The recognizer omits some spaces, and the detector splits some tokens, so weak evidence must come from both.
    for stop, start in zip(spans[:-1, 1], spans[1:, 0], strict=True) if not segment.is_column else ():
        index = np.searchsorted(positions, (start + stop) / 2) - 1
        if 0 <= index < len(is_space) and INNER_PUNCTUATION.isdisjoint(characters[index : index + 2]):
            is_empty = positions[index] < stop and positions[index + 1] > start
            is_space[index] |= space_scores[index] > MIN_BOUNDARY_SPACE_SCORE or (
                is_empty and start - stop > MIN_SPACE_GAP * height
            )
    if characters[-1] in CHECK_MARKS:
        is_space[-1:] = True
    is_cjk = np.array([count_cjk_characters(character) > 0 for character in characters])
    is_unspaced = is_cjk[1:] & is_cjk[:-1] | segment.is_column
    min_distances = np.where(is_space, *MIN_CJK_SPACE_PITCHES) * max(pitch, 0.8 * height)
    return np.where(is_unspaced, np.diff(positions) > min_distances, is_space)
