"""Evaluates `Detector` at its defaults on text of many sizes and angles, beside one pass at a short side of 640."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from nask_core import Detector
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.protocols import aggregate_metrics, bootstrap_hmean_interval, count_iou_matches
from nask_core.structures.regions import Regions
from nask_core.synth.screenshots import render_screenshots
from scene_sets import Samples, crop_largest_word, read_photos, rotate_samples


def build_sample_sets(data_directory: Path, split: str) -> dict[str, Callable[[], Samples]]:
    """Return a factory for each evaluation set, built from `split` in `data_directory`."""
    totaltext = data_directory / 'totaltext' / f'textdet_{split}.json'
    # Training holds out every tenth of ICDAR 2015's training images.
    icdar = ('textdet_test.json', 1) if split == 'test' else ('textdet_train.json', 10)
    topic = 'specialnames' if split == 'test' else 'formatstrings'
    return {
        'Total-Text': lambda: read_photos(totaltext),
        'ICDAR 2015': lambda: read_photos(data_directory / 'icdar2015' / icdar[0], icdar[1]),
        'Sideways': lambda: rotate_samples(read_photos(totaltext), (1, 3)),
        'Thin strips': lambda: crop_largest_word(read_photos(totaltext), full_width=True),
        'One large word': lambda: crop_largest_word(read_photos(totaltext), scale_factor=4),
        'Dense 12-pixel text': lambda: render_screenshots((1920, 1080), 12, topic),
    }


def compare_detections(detector: Detector, samples: Samples) -> tuple[list, float]:
    """Return the comparisons of `detector` on `samples`, and the median milliseconds per image."""
    pairs, times = [], []
    for image, ground_truth in samples:
        start = time.perf_counter()
        detections = detector(image)
        times.append(1000 * (time.perf_counter() - start))
        pairs.append((ground_truth, Regions(detections.polygons, scores=detections.scores)))
    return compare_regions(pairs), statistics.median(times)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'data', type=Path, help='a directory with totaltext/ and icdar2015/, as nask prepare writes them'
    )
    parser.add_argument('--split', choices=('val', 'test'), default='test')
    parser.add_argument('--model', help='a file from nask export')
    arguments = parser.parse_args()
    print(
        '| Images | P / R | H | H, IoU 0.75 | Milliseconds | H with one pass | Its milliseconds |\n' + '|---' * 7 + '|'
    )
    for name, samples in build_sample_sets(arguments.data, arguments.split).items():
        comparisons, median_time = compare_detections(Detector(arguments.model), samples())
        single_pass_comparisons, single_pass_time = compare_detections(Detector(arguments.model, 640), samples())
        counts = [count_iou_matches(image) for image in comparisons]
        precision, recall, hmean = (100 * rate for rate in aggregate_metrics(counts).values())
        low, high = (100 * end for end in bootstrap_hmean_interval(counts))
        strict_metrics, single_pass_metrics = (
            aggregate_metrics(count_iou_matches(image, min_iou=0.75) for image in comparisons),
            aggregate_metrics(map(count_iou_matches, single_pass_comparisons)),
        )
        print(
            f'| {name} | {precision:.1f} / {recall:.1f} | {hmean:.1f} ({low:.1f}-{high:.1f}) '
            f'| {100 * strict_metrics["hmean"]:.1f} | {median_time:.0f} '
            f'| {100 * single_pass_metrics["hmean"]:.1f} | {single_pass_time:.0f} |',
            flush=True,
        )
