"""Measures the H-mean lost when the score threshold is selected on 30 images and applied to the rest."""

import argparse
from pathlib import Path

import numpy as np

from nask_core import Detector
from nask_core.evaluation.protocols import count_iou_matches
from nask_core.evaluation.threshold import select_score_threshold
from scene_accuracy import compare_detections
from scene_sets import read_photos

SUBSET_SIZE, TRIAL_COUNT = 30, 200

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('labels', type=Path, help="images that the model did not train on, in MMOCR's JSON")
    comparisons, _ = compare_detections(Detector(min_score=0), read_photos(parser.parse_args().labels))
    counts = np.array(
        [[count_iou_matches(comparison, percent / 100) for percent in range(100)] for comparison in comparisons]
    )

    def compute_hmeans(indices: np.ndarray) -> np.ndarray:
        """Return the H-mean in percent of the images at `indices`, for each threshold from 0 to 0.99."""
        match_counts, detection_counts, _, ground_truth_counts = counts[indices].sum(0).T
        return 200 * match_counts / np.maximum(detection_counts + ground_truth_counts, 1)

    rng, losses = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT):
        subset, remainder = np.split(rng.permutation(len(comparisons)), [SUBSET_SIZE])
        thresholds = (
            compute_hmeans(subset).argmax(),
            round(100 * select_score_threshold([comparisons[index] for index in subset])),
        )
        remainder_hmeans = compute_hmeans(remainder)
        losses.append([remainder_hmeans.max() - remainder_hmeans[threshold] for threshold in thresholds])
    print('| Chosen from | Mean H lost | 95th percentile |\n|---|---|---|')
    for name, method_losses in zip(('The peak of H', 'The fitted curve'), np.transpose(losses), strict=True):
        print(f'| {name} | {method_losses.mean():.2f} | {np.percentile(method_losses, 95):.1f} |')
