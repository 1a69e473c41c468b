"""Aggregates a row's scores over seeds, with bootstrap intervals over images."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np

from nask_core.evaluation.protocols import MatchCounts, aggregate_metrics, resample_hmeans

SeedCounts = Sequence[Sequence[MatchCounts]]  # indexed by seed, then by image


def summarize_scores(seed_counts: SeedCounts, baseline_counts: SeedCounts | None = None) -> dict[str, Any]:
    """Return the mean precision, recall and hmean of `seed_counts` over its seeds, with these further keys.

    `std` has their sample standard deviations, or is None for one seed. `interval` is the 95% bootstrap interval of
    hmean. `difference` has hmean minus that of `baseline_counts` and its paired interval, or is None without them.
    """
    seed_scores = [aggregate_metrics(image_counts) for image_counts in seed_counts]
    values = {key: [scores[key] for scores in seed_scores] for key in seed_scores[0]}
    resampled = _resample_mean_hmeans(seed_counts)
    difference = None
    if baseline_counts is not None:
        baseline_hmean = fmean(aggregate_metrics(image_counts)['hmean'] for image_counts in baseline_counts)
        difference = {
            'hmean': fmean(values['hmean']) - baseline_hmean,
            'interval': _compute_interval(resampled - _resample_mean_hmeans(baseline_counts)),
        }
    return {
        **{key: fmean(seed_values) for key, seed_values in values.items()},
        'std': {key: stdev(seed_values) for key, seed_values in values.items()} if len(seed_counts) > 1 else None,
        'interval': _compute_interval(resampled),
        'difference': difference,
    }


def _resample_mean_hmeans(seed_counts: SeedCounts) -> np.ndarray:
    # Every call draws the same images for a given image count, which pairs the seeds and the rows.
    return np.mean([resample_hmeans(image_counts) for image_counts in seed_counts], 0)


def _compute_interval(resampled: np.ndarray) -> list[float]:
    return np.quantile(resampled, (0.025, 0.975)).tolist()
