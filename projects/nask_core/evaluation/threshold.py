"""Select a score threshold on validation images."""

from collections.abc import Sequence

import numpy as np

from nask_core.evaluation.comparison import Comparison
from nask_core.evaluation.protocols import EvaluationProtocol, MatchCounts, count_iou_matches

L2_PENALTY = 0.003  # keeps the slope finite when the scores separate true and false positives perfectly


def select_score_threshold(
    comparisons: Sequence[Comparison], protocol: EvaluationProtocol = count_iou_matches
) -> float:
    """Return the score threshold that maximizes the expected hmean of `comparisons` under `protocol`.

    It keeps a detection whose match probability exceeds half the best hmean (Lipton et al., 2014). That probability
    is fitted to all detections, because the empirical peak of hmean depends on only a few and is mostly noise.
    """
    thresholds = np.arange(100) / 100
    totals = [
        np.sum([MatchCounts(0, 0, 0, 0), *(protocol(comparison, threshold) for comparison in comparisons)], 0)
        for threshold in thresholds
    ]
    precision_credits, detection_counts, _, ground_truth_counts = np.transpose(totals)
    bin_counts, bin_true_positives = -np.diff([detection_counts, precision_credits], append=0)
    probabilities = _fit_match_probabilities(thresholds, bin_counts, bin_true_positives.clip(0, bin_counts))
    expected_true_positives = np.cumsum((bin_counts * probabilities)[::-1])[::-1]
    best_hmean = np.max(2 * expected_true_positives / np.maximum(detection_counts + ground_truth_counts, 1))
    return float(thresholds[np.argmax(probabilities > best_hmean / 2)])


def _fit_match_probabilities(scores: np.ndarray, bin_counts: np.ndarray, bin_true_positives: np.ndarray) -> np.ndarray:
    """Return the match probability at each of `scores`, by logistic regression with Newton's method."""
    bin_counts, bin_true_positives = bin_counts.astype(float), bin_true_positives.astype(float)
    # Pseudo-counts (a false positive at the lowest score, a true positive at the highest) regularize one-class data.
    bin_counts[[0, -1]] += 1
    bin_true_positives[-1] += 1
    design_matrix, weights = np.vander(scores - 0.5, 2), np.zeros(2)
    for _ in range(30):
        probabilities = (1 + np.tanh(design_matrix @ weights / 2)) / 2
        hessian = (
            design_matrix.T * bin_counts * probabilities * (1 - probabilities)
        ) @ design_matrix + L2_PENALTY * np.eye(2)
        weights += np.linalg.solve(
            hessian, design_matrix.T @ (bin_true_positives - bin_counts * probabilities) - L2_PENALTY * weights
        )
    return probabilities
