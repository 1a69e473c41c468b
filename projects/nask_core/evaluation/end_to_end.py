"""Evaluate detection, recognition and linking together on annotated comic pages."""

from typing import NamedTuple

import numpy as np

from nask_core.evaluation.comparison import Comparison, compare_regions
from nask_core.evaluation.protocols import match_pairs, select_valid_detections
from nask_core.structures.page import Chain, Page
from nask_core.structures.regions import Regions


class PageCounts(NamedTuple):
    """The ground-truth, predicted and correct regions and words of one page, or their sum over pages."""

    regions: int
    detections: int
    matched_regions: int
    recognized_regions: int
    words: int
    predicted_words: int
    correct_words: int  # every fragment matched, linked in order, and the text exact
    false_positive_words: int  # no fragment matches a ground-truth region


def match_regions(comparison: Comparison, min_score: float = -np.inf) -> tuple[np.ndarray, dict[int, int]]:
    """Return the (D,) mask of `comparison`'s valid detections at `min_score`, and each match's ground-truth index."""
    valid_mask = select_valid_detections(comparison, min_score)
    return valid_mask, {
        int(comparison.detection_indices[pair_index]): int(comparison.ground_truth_indices[pair_index])
        for pair_index in match_pairs(comparison, valid_mask)
    }


def map_words(words: dict[Chain, str], valid_mask: np.ndarray, truth_by_detection: dict[int, int]) -> dict[Chain, str]:
    """Return the predicted `words` that have a fragment in `valid_mask`, with indices mapped by `truth_by_detection`.

    An unmatched fragment gets a distinct negative index, which is in no ground-truth word.
    """
    return {
        tuple(truth_by_detection.get(index, -1 - index) for index in chain): text
        for chain, text in words.items()
        if valid_mask[list(chain)].any()
    }


def evaluate_page(ground_truth: Page, ignored_polygons: tuple, prediction: dict) -> PageCounts:
    """Return the counts of the page record `prediction` against `ground_truth`, matched at IoU 0.5.

    A detection inside one of `ignored_polygons` is excluded, and so is a word that has only such fragments.
    """
    ignored_flags = [False] * len(ground_truth.polygons) + [True] * len(ignored_polygons)
    (comparison,) = compare_regions(
        [(Regions([*ground_truth.polygons, *ignored_polygons], ignored_flags), Regions(prediction['det_polygons']))]
    )
    valid_mask, truth_by_detection = match_regions(comparison)
    ground_truth_words = {
        chain: ground_truth.join_texts(chain) for chain in ground_truth.get_word_chains(ground_truth.links)
    }
    predicted_words = {tuple(word['regions']): word['text'] for word in prediction['words']}
    words = map_words(predicted_words, valid_mask, truth_by_detection)
    return PageCounts(
        len(ground_truth.polygons),
        int(valid_mask.sum()),
        len(truth_by_detection),
        sum(
            prediction['rec_texts'][detection_index] == ground_truth.texts[truth_index]
            for detection_index, truth_index in truth_by_detection.items()
        ),
        len(ground_truth_words),
        len(words),
        len(words.items() & ground_truth_words.items()),
        sum(max(chain) < 0 for chain in words),
    )


def sum_page_counts(page_counts: list[PageCounts]) -> PageCounts:
    """Return the field-wise sum of `page_counts`."""
    return PageCounts(*np.sum(page_counts, 0).tolist())


def count_word_errors(counts: PageCounts) -> int:
    """Return the number of words in `counts` that need correction: undetected, misread, mislinked or false positive."""
    return counts.words - counts.correct_words + counts.false_positive_words


def compute_detection_hmean(counts: PageCounts) -> float:
    """Return the hmean of `counts` over regions."""
    return 2 * counts.matched_regions / (counts.regions + counts.detections)


def compute_end_to_end_hmean(counts: PageCounts) -> float:
    """Return the hmean of `counts` over words, which must be detected, linked and recognized exactly."""
    return 2 * counts.correct_words / (counts.words + counts.predicted_words)
