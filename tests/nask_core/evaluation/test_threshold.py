import numpy as np
import pytest

from nask_core.evaluation.protocols import MatchCounts, aggregate_metrics
from nask_core.evaluation.threshold import select_score_threshold


def count_matches(image, min_score):
    """Return the counts of `image`, given as scores and true-positive flags, with one false negative added."""
    scores, is_true_positive = image
    true_positives = int(is_true_positive[scores >= min_score].sum())
    return MatchCounts(
        true_positives, int((scores >= min_score).sum()), true_positives, int(is_true_positive.sum()) + 1
    )


def sample_images(rng, image_count):
    """Return `image_count` images in which each score is the probability that its detection is a true positive."""
    return [(scores, rng.random(5) < scores) for scores in rng.random((image_count, 5))]


def compute_hmean(images, threshold):
    return aggregate_metrics(count_matches(image, threshold) for image in images)['hmean']


def test_fitted_threshold_beats_empirical_peak_on_ten_images():
    rng, thresholds = np.random.default_rng(0), np.arange(100) / 100
    held_out_images = sample_images(rng, 400)
    best_threshold = max(
        held_out_hmeans := {threshold: compute_hmean(held_out_images, threshold) for threshold in thresholds},
        key=held_out_hmeans.get,
    )
    losses = []
    for validation_images in (sample_images(rng, 10) for _ in range(40)):
        peak_threshold = thresholds[
            np.argmax([compute_hmean(validation_images, threshold) for threshold in thresholds])
        ]
        losses.append(
            [
                held_out_hmeans[best_threshold] - held_out_hmeans[threshold]
                for threshold in (select_score_threshold(validation_images, count_matches), peak_threshold)
            ]
        )
    fitted_loss, peak_loss = np.mean(losses, 0)
    assert fitted_loss < 0.7 * peak_loss
    assert (
        held_out_hmeans[best_threshold] - held_out_hmeans[select_score_threshold(held_out_images, count_matches)]
        < 0.005
    )


@pytest.mark.parametrize(('false_score', 'true_score'), [(0.1, 0.2), (0.8, 0.9), (0.3, 0.99)])
def test_threshold_separates_separable_scores(false_score, true_score):
    assert (
        false_score
        < select_score_threshold([(np.array([false_score, true_score]), np.array([False, True]))] * 30, count_matches)
        <= true_score
    )


def test_threshold_keeps_all_detections_without_false_positives():
    assert select_score_threshold([(np.array([0.35, 0.9]), np.array([True, True]))] * 3, count_matches) <= 0.35


def test_threshold_is_zero_without_detections():
    assert select_score_threshold([(np.zeros(0), np.zeros(0, bool))], count_matches) == 0
