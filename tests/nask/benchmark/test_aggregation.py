"""Tests for the statistics over seeds and images."""

import numpy as np
import pytest

from nask.benchmark.aggregation import summarize_scores
from nask_core.evaluation.protocols import MatchCounts, bootstrap_hmean_interval

MATCH_COUNTS = np.random.default_rng(0).integers(0, 9, 40)


def build_counts(match_counts):
    """Return one seed's counts for images with ten words and ten detections each."""
    return [MatchCounts(count, 10, count, 10) for count in match_counts]


def test_single_seed_has_plain_interval_and_no_deviation():
    scores = summarize_scores([build_counts(MATCH_COUNTS)])
    assert (scores['std'], scores['difference']) == (None, None)
    assert scores['interval'] == pytest.approx(bootstrap_hmean_interval(build_counts(MATCH_COUNTS)))


def test_seeds_give_mean_and_sample_deviation():
    scores = summarize_scores([[MatchCounts(count, 10, count, 20)] for count in (3, 6, 9)])
    assert [scores[key] for key in ('precision', 'recall', 'hmean')] == pytest.approx([0.6, 0.3, 0.4])
    assert scores['std'] == pytest.approx({'precision': 0.3, 'recall': 0.15, 'hmean': 0.2})


def test_difference_interval_is_paired():
    # The seeds gain 0 and 2 words in every image, so the mean gain is the same in every resample.
    scores = summarize_scores([build_counts(MATCH_COUNTS + gain) for gain in (0, 2)], [build_counts(MATCH_COUNTS)])
    assert np.ptp(scores['interval']) > 0.1
    assert [scores['difference']['hmean'], *scores['difference']['interval']] == pytest.approx([0.1] * 3)


def test_difference_interval_matches_normal_approximation():
    other_counts = np.random.default_rng(1).permutation(MATCH_COUNTS)
    margin = 1.96 * np.std((other_counts - MATCH_COUNTS) / 10) / np.sqrt(len(MATCH_COUNTS))
    difference = summarize_scores([build_counts(other_counts)], [build_counts(MATCH_COUNTS)])['difference']
    assert difference['interval'] == pytest.approx([-margin, margin], rel=0.15)
