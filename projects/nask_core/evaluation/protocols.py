"""The IoU, TIoU and DetEval protocols. Each turns one image's `Comparison` into counts to aggregate over a dataset."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import shapely

from nask_core.evaluation.comparison import Comparison
from nask_core.geometry.iou import compute_iou, exceeds_iou

TIOU_TOLERANCE = 0.01
DETEVAL_RECALL, DETEVAL_PRECISION = 0.7, 0.6  # the script's tr and tp
DETEVAL_PARTIAL_CREDIT = 0.8


class MatchCounts(NamedTuple):
    """The numerators and denominators of precision and recall for one image."""

    precision_credit: float
    detections: int
    recall_credit: float
    ground_truths: int


class EvaluationProtocol(Protocol):
    """A function that counts the matches of a comparison among the detections with at least a minimum score."""

    def __call__(self, comparison: Comparison, min_score: float = ..., /) -> MatchCounts: ...


def select_valid_detections(comparison: Comparison, min_score: float, area_tolerance: float = 0) -> np.ndarray:
    """Return a (D,) mask of the detections of `comparison` that reach `min_score` and are not ignored.

    A detection is ignored if one ignored region covers more than half of its area plus `area_tolerance` square pixels.
    """
    valid_mask = (comparison.scores >= min_score) & ~comparison.ignored_detections
    intersection_areas, _, detection_areas = _gather_pair_areas(comparison)
    is_covered = intersection_areas > (detection_areas + area_tolerance) / 2
    is_ignored_pair = comparison.ignored[comparison.ground_truth_indices] & is_covered
    valid_mask[comparison.detection_indices[is_ignored_pair]] = False
    return valid_mask


def _gather_pair_areas(comparison: Comparison) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (P,) intersection, ground-truth and detection areas of the pairs of `comparison`."""
    return (
        comparison.intersection_areas,
        comparison.ground_truth_areas[comparison.ground_truth_indices],
        comparison.detection_areas[comparison.detection_indices],
    )


def _select_valid_pairs(comparison: Comparison, valid_mask: np.ndarray) -> np.ndarray:
    """Return a (P,) mask of the pairs whose ground truth is not ignored and whose detection is in `valid_mask`."""
    return ~comparison.ignored[comparison.ground_truth_indices] & valid_mask[comparison.detection_indices]


def match_pairs(comparison: Comparison, valid_mask: np.ndarray, min_iou: float = 0.5) -> list[int]:
    """Return the indices of the pairs of `comparison` that match with an IoU above `min_iou`.

    Each ground-truth region, in file order, takes the first unmatched detection of the (D,) `valid_mask`.
    """
    is_overlapping = exceeds_iou(*_gather_pair_areas(comparison), min_iou)
    (candidates,) = (is_overlapping & _select_valid_pairs(comparison, valid_mask)).nonzero()
    pair_by_truth: dict[int, int] = {}
    matched_detections = set()
    for pair_index, truth_index, detection_index in zip(
        candidates.tolist(),
        comparison.ground_truth_indices[candidates].tolist(),
        comparison.detection_indices[candidates].tolist(),
        strict=True,
    ):
        if truth_index not in pair_by_truth and detection_index not in matched_detections:
            pair_by_truth[truth_index] = pair_index
            matched_detections.add(detection_index)
    return list(pair_by_truth.values())


def _build_counts(
    comparison: Comparison, valid_mask: np.ndarray, precision_credit: float, recall_credit: float
) -> MatchCounts:
    return MatchCounts(
        precision_credit, int(np.count_nonzero(valid_mask)), recall_credit, int(np.count_nonzero(~comparison.ignored))
    )


def count_iou_matches(comparison: Comparison, min_score: float = -np.inf, min_iou: float = 0.5) -> MatchCounts:
    """Return the counts of `comparison` at `min_score` and `min_iou`, as ICDAR 2015, CTW1500 and COO define them."""
    valid_mask = select_valid_detections(comparison, min_score)
    match_count = len(match_pairs(comparison, valid_mask, min_iou))
    return _build_counts(comparison, valid_mask, match_count, match_count)


def count_tiou_matches(comparison: Comparison, min_score: float = -np.inf) -> MatchCounts:
    """Return the TIoU counts of `comparison` at `min_score`: matches weighted by tightness (Liu et al., CVPR 2019)."""
    valid_mask = select_valid_detections(comparison, min_score)
    pair_indices = np.array(match_pairs(comparison, valid_mask), dtype=int)
    intersection_areas, truth_areas, detection_areas = (areas[pair_indices] for areas in _gather_pair_areas(comparison))
    ious = compute_iou(intersection_areas, truth_areas, detection_areas)
    uncovered_fractions = 1 - intersection_areas / truth_areas
    outlier_fractions = np.array([_compute_outlier_fraction(comparison, pair_index) for pair_index in pair_indices])
    credits = (
        float((ious * np.where(penalty > TIOU_TOLERANCE, 1 - penalty, 1)).sum())
        for penalty in (outlier_fractions, uncovered_fractions)
    )
    return _build_counts(comparison, valid_mask, *credits)


def _compute_outlier_fraction(comparison: Comparison, pair_index: int) -> float:
    """Return the fraction of a pair's detection that lies on other ground-truth regions and outside its match."""
    truth_index, detection_index = comparison.ground_truth_indices[pair_index], comparison.detection_indices[pair_index]
    other_indices = comparison.ground_truth_indices[
        (comparison.detection_indices == detection_index)
        & (comparison.ground_truth_indices != truth_index)
        & (comparison.intersection_areas > 0)
    ]
    if not len(other_indices):
        return 0
    truth_shapes, detection_shape = comparison.ground_truth_shapes, comparison.detection_shapes[detection_index]
    other_shapes = shapely.union_all(truth_shapes[other_indices]).difference(truth_shapes[truth_index])
    return other_shapes.intersection(detection_shape).area / comparison.detection_areas[detection_index]


def count_deteval_matches(comparison: Comparison, min_score: float = -np.inf) -> MatchCounts:
    """Return the DetEval counts of `comparison` at `min_score`, with partial credit for split and merged words.

    It reproduces Total-Text's script, including its quirks. As there, sigma is area recall and tau is area precision.
    """
    valid_mask = select_valid_detections(comparison, min_score, area_tolerance=1)
    # All arrays are per pair, since a dense (G, D) matrix would not fit in memory for a crowded page.
    valid_pairs = np.flatnonzero(_select_valid_pairs(comparison, valid_mask))
    truth_indices = comparison.ground_truth_indices[valid_pairs]
    detection_indices = comparison.detection_indices[valid_pairs]
    intersection_areas, truth_areas, detection_areas = (areas[valid_pairs] for areas in _gather_pair_areas(comparison))
    sigma, tau = (intersection_areas / truth_areas).round(2), (intersection_areas / detection_areas).round(2)

    unmatched_truths = np.ones(len(comparison.ground_truth_shapes), dtype=bool)
    unmatched_detections = np.ones(len(comparison.scores), dtype=bool)
    sigma_pairs, tau_pairs = (
        _find_exclusive_pairs(truth_indices, detection_indices, passing_mask)
        for passing_mask in (sigma > DETEVAL_RECALL, tau > DETEVAL_PRECISION)
    )
    one_to_one = sigma_pairs[np.isin(truth_indices[sigma_pairs], truth_indices[tau_pairs])]
    unmatched_truths[truth_indices[one_to_one]] = unmatched_detections[detection_indices[one_to_one]] = False
    is_match = (sigma >= DETEVAL_RECALL) & (tau >= DETEVAL_PRECISION)
    truth_state = _MatchState(truth_indices, sigma, unmatched_truths)
    detection_state = _MatchState(detection_indices, tau, unmatched_detections)
    split_recall, split_precision = _match_one_to_many(truth_state, detection_state, is_match, DETEVAL_RECALL)
    merge_precision, merge_recall = _match_one_to_many(detection_state, truth_state, is_match, DETEVAL_PRECISION)
    one_to_one_count = len(one_to_one)
    return _build_counts(
        comparison,
        valid_mask,
        float(one_to_one_count + split_precision + merge_precision),
        float(one_to_one_count + split_recall + merge_recall),
    )


class _MatchState(NamedTuple):
    region_indices: np.ndarray  # (P,) the region of each pair
    coverage: np.ndarray  # (P,) intersection area over that region's area
    is_unmatched: np.ndarray  # one flag per region


def _find_exclusive_pairs(
    truth_indices: np.ndarray, detection_indices: np.ndarray, passing_mask: np.ndarray
) -> np.ndarray:
    """Return the pairs in `passing_mask` whose ground-truth region and detection occur in no other passing pair."""
    (pair_indices,) = passing_mask.nonzero()
    truth_indices, detection_indices = truth_indices[pair_indices], detection_indices[pair_indices]
    return pair_indices[
        (np.bincount(truth_indices)[truth_indices] == 1) & (np.bincount(detection_indices)[detection_indices] == 1)
    ]


def _match_one_to_many(
    targets: _MatchState, fragments: _MatchState, is_match: np.ndarray, min_coverage: float
) -> tuple[float, float]:
    """Match each of `targets` with the `fragments` that cover it, mark both as matched, and return their credits."""
    credits, order = np.zeros(2), np.lexsort((fragments.region_indices, targets.region_indices))
    overlap_counts = np.bincount(targets.region_indices[targets.coverage > 0], minlength=len(targets.is_unmatched))
    for target_index in np.flatnonzero(targets.is_unmatched & (overlap_counts > 1)):
        pairs = order[slice(*np.searchsorted(targets.region_indices, [target_index, target_index + 1], sorter=order))]
        pairs = pairs[
            fragments.is_unmatched[fragments.region_indices[pairs]] & (fragments.coverage[pairs] >= DETEVAL_PRECISION)
        ]
        if is_match[pairs[0]] if len(pairs) == 1 else targets.coverage[pairs].sum() >= min_coverage:
            credits += np.array([1, len(pairs)]) * (1 if len(pairs) == 1 else DETEVAL_PARTIAL_CREDIT)
            targets.is_unmatched[target_index] = fragments.is_unmatched[fragments.region_indices[pairs]] = False
    return credits[0], credits[1]


PROTOCOLS: dict[str, EvaluationProtocol] = {
    'iou': count_iou_matches,
    'deteval': count_deteval_matches,
    'tiou': count_tiou_matches,
}


def aggregate_metrics(image_counts: Iterable[MatchCounts]) -> dict[str, float]:
    """Return the precision, recall and hmean of the summed `image_counts`."""
    totals = np.array(list(image_counts), dtype=np.float64).reshape(-1, 4).sum(0)
    return dict(zip(('precision', 'recall', 'hmean'), map(float, _compute_metrics(totals)), strict=True))


def _compute_metrics(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    precision, recall = (totals[..., column] / np.maximum(totals[..., column + 1], 1) for column in (0, 2))
    return precision, recall, 2 * precision * recall / np.maximum(precision + recall, 1e-12)


def resample_hmeans(image_counts: Sequence[MatchCounts], resample_count: int = 1000) -> np.ndarray:
    """Return the hmean of each of `resample_count` bootstrap resamples of `image_counts`.

    The seed is fixed, so the results for two inputs of equal length are paired.
    """
    count_table, rng = np.array(image_counts, dtype=np.float64), np.random.default_rng(0)
    totals = np.array(
        [count_table[rng.integers(len(count_table), size=len(count_table))].sum(0) for _ in range(resample_count)]
    )
    return _compute_metrics(totals)[2]


def bootstrap_hmean_interval(image_counts: Sequence[MatchCounts], resample_count: int = 1000) -> tuple[float, float]:
    """Return the 95% confidence interval of hmean from `resample_count` fixed-seed resamples of `image_counts`."""
    low, high = np.quantile(resample_hmeans(image_counts, resample_count), (0.025, 0.975))
    return float(low), float(high)
