"""Measures the accuracy and cost of one row on a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from nask.benchmark.aggregation import SeedCounts, summarize_scores
from nask.benchmark.datasets import BenchmarkDataset, BenchmarkSample
from nask.benchmark.detectors import STAGES, TimedDetector
from nask.benchmark.rows import BenchmarkRow
from nask_core.errors import ModelError, summarize_error
from nask_core.evaluation import protocols
from nask_core.evaluation.breakdown import compute_recall_by_category
from nask_core.evaluation.comparison import Comparison, compare_regions
from nask_core.evaluation.threshold import select_score_threshold
from nask_core.runtime.progress import track_progress

WARM_UP_COUNT = 3
FLOP_SAMPLE_COUNT = 20  # counting traces the model, which takes several times as long as inference
PROTOCOLS = {**protocols.PROTOCOLS, 'iou75': partial(protocols.count_iou_matches, min_iou=0.75)}


class DetectorRun(NamedTuple):
    """One checkpoint's results on N images."""

    threshold: float
    comparisons: list[Comparison]
    stage_times: np.ndarray  # (N, len(STAGES)), in milliseconds
    input_sizes: list[tuple[int, int]]  # width and height; empty if the detector does not record them


@dataclass(frozen=True)
class BenchmarkResult:
    """A row's metrics, with the per-image results behind them."""

    metrics: dict[str, Any]  # one entry of report.json's `detectors`, without its name and config
    runs: list[DetectorRun]  # one per seed
    counts: dict[str, SeedCounts]  # by protocol


def measure_row(row: BenchmarkRow, dataset: BenchmarkDataset, baseline: BenchmarkResult | None) -> BenchmarkResult:
    """Return the result of `row` on `dataset`, compared with any `baseline`. Raises `ModelError` if a seed fails."""
    runs = []
    for detector in row.detectors:
        threshold, threshold_source = _select_threshold(row, detector, dataset.validation_samples)
        _run_detector(detector, [dataset.test_samples[0]] * WARM_UP_COUNT, threshold, 'Warming up')
        runs.append(_run_detector(detector, dataset.test_samples, threshold, 'Testing'))
    counts: dict[str, SeedCounts] = {
        name: [[count_matches(image, run.threshold) for image in run.comparisons] for run in runs]
        for name, count_matches in PROTOCOLS.items()
    }
    recalls = [compute_recall_by_category(run.comparisons, run.threshold) for run in runs]
    input_sizes = sorted(runs[0].input_sizes, key=lambda size: size[0] * size[1])
    metrics = {
        'setting': row.detectors[0].setting,
        'short_side': row.short_side,
        'input_size': input_sizes[len(input_sizes) // 2] if input_sizes else None,
        'threshold': mean(run.threshold for run in runs),
        'threshold_from': threshold_source,
        'scores': {
            name: summarize_scores(counts[name], baseline.counts[name] if baseline else None) for name in PROTOCOLS
        },
        'recall': {
            category: (mean(recall[category][0] for recall in recalls), region_count)
            for category, (_, region_count) in recalls[0].items()
        },
        **_summarize_times(np.concatenate([run.stage_times for run in runs])),
        **_measure_complexity(row.detectors[0], dataset.test_samples),
        'seeds': [
            {
                'weights': str(row.detectors[index].weights_path),
                'sha256': row.digests[index],
                'threshold': run.threshold,
                'scores': {name: protocols.aggregate_metrics(counts[name][index]) for name in PROTOCOLS},
            }
            for index, run in enumerate(runs)
        ],
    }
    return BenchmarkResult(metrics, runs, counts)


def _run_detector(
    detector: TimedDetector, samples: Sequence[BenchmarkSample], threshold: float, progress_label: str
) -> DetectorRun:
    detector.set_threshold(threshold)
    pairs, stage_times, input_sizes = [], [], []
    for sample in track_progress(samples, progress_label):
        try:
            predictions, milliseconds = detector.time_detection(sample.path)
        except Exception as error:  # third-party detectors can raise any exception
            raise ModelError(
                f'failed on {sample.path} with {detector.weights_path}: {summarize_error(error)}'
            ) from error
        pairs.append((sample.ground_truth, predictions))
        stage_times.append(milliseconds)
        if detector.input_size is not None:
            input_sizes.append(detector.input_size)
    return DetectorRun(threshold, compare_regions(pairs), np.array(stage_times), input_sizes)


def _select_threshold(
    row: BenchmarkRow, detector: TimedDetector, validation_samples: Sequence[BenchmarkSample]
) -> tuple[float, str]:
    """Return the score threshold for `detector` of `row`, and its source for the report's `threshold_from`."""
    if row.threshold is not None:
        return row.threshold, 'given'
    if validation_samples:
        comparisons = _run_detector(detector, validation_samples, 0, 'Validating').comparisons
        return select_score_threshold(comparisons), 'validation'
    return (0, 'none') if detector.stored_threshold is None else (detector.stored_threshold, 'its weights')


def _summarize_times(stage_times: np.ndarray) -> dict[str, Any]:
    """Return the report's speed metrics for the (N, len(STAGES)) `stage_times`, in milliseconds."""
    times_by_stage = {'total': stage_times.sum(1), **dict(zip(STAGES, stage_times.T, strict=True))}
    return {
        'milliseconds': {
            name: np.quantile(values, (0.25, 0.5, 0.75)).tolist() for name, values in times_by_stage.items()
        },
        'fps': float(1000 / times_by_stage['total'].mean()),
        'share_outside_networks': float(1 - times_by_stage['networks'].sum() / stage_times.sum()),
    }


def _measure_complexity(detector: TimedDetector, samples: Sequence[BenchmarkSample]) -> dict[str, Any]:
    """Return the report's parameter count, peak memory and FLOPs for `detector` on `samples`."""
    metrics: dict[str, Any] = {
        'parameters': detector.parameter_count,
        'peak_bytes': detector.measure_peak_bytes(max(samples, key=lambda sample: sample.pixel_count).path),
    }
    indices = np.linspace(0, len(samples) - 1, min(len(samples), FLOP_SAMPLE_COUNT)).round().astype(int)
    try:
        return {**metrics, 'flops': detector.count_flops([samples[index].path for index in indices])}
    except Exception as error:  # a third-party detector may run correctly and still be untraceable
        return {**metrics, 'flops': None, 'flops_error': summarize_error(error)}
