"""Times the registered metrics against MMOCR's HmeanIOUMetric, on published detections and on one crowded image."""

import argparse
import gc
from pathlib import Path

import numpy as np
import torch
from mmengine.evaluator import BaseMetric
from mmengine.logging import MMLogger

from nask.benchmark.tables import describe_hardware
from nask.evaluation import DetEvalMetric, IoUProtocolMetric, TIoUMetric
from nask_core.annotations.loading import read_annotations
from nask_core.annotations.pairing import pair_by_name
from nask_core.structures.regions import Regions
from timing import format_times, measure_milliseconds

# isort: split
from mmocr.evaluation import HmeanIOUMetric  # after nask, whose compatibility patches it needs


def to_data_sample(ground_truth: Regions, predictions: Regions) -> dict:
    """Return `ground_truth` and `predictions` in the format that MMOCR's metrics process."""
    valid_indices = [
        index for index, polygon in enumerate(ground_truth.polygons) if np.shape(polygon)[0] > 2
    ]  # MMOCR rejects the others
    ground_truth_polygons, predicted_polygons = (
        [np.asarray(polygon, np.float32).ravel() for polygon in side.polygons] for side in (ground_truth, predictions)
    )
    return {
        'gt_instances': {
            'polygons': [ground_truth_polygons[index] for index in valid_indices],
            'ignored': torch.tensor(ground_truth.get_ignored_mask()[valid_indices]),
        },
        'pred_instances': {'polygons': predicted_polygons, 'scores': torch.tensor(predictions.get_scores())},
    }


def read_published_samples(directory: Path, name: str) -> list[dict]:
    """Return the data samples of the dataset `name`, from its two archives in `directory`."""
    ground_truth = read_annotations(directory / f'{name}_gt.zip').images
    predictions = read_annotations(directory / f'{name}_det.zip', 'detections').images
    pairs = pair_by_name([image.name for image in ground_truth], [image.name for image in predictions]).pairs
    return [
        to_data_sample(ground_truth[index].annotations.regions, predictions[prediction_index].annotations.regions)
        for index, prediction_index in pairs.items()
    ]


def build_crowded_samples() -> list[dict]:
    """Return one data sample with 500 ground-truth boxes and 500 predictions."""
    boxes = np.array([[0, 0], [20, 0], [20, 10], [0, 10]]) + 22 * np.mgrid[:25, :20].reshape(2, -1).T[:, None]
    return [to_data_sample(Regions(boxes), Regions(boxes + 2))]


def compute_hmean(metric: BaseMetric, samples: list[dict]) -> float:
    """Return the H-mean of `samples` under `metric`."""
    for sample in samples:
        metric.process(None, [sample])
    return next(value for key, value in metric.evaluate(len(samples)).items() if key.endswith('hmean'))


def time_metric(metric: BaseMetric, samples: list[dict]) -> tuple[float, list[float]]:
    """Return the H-mean of `samples` under `metric`, and the milliseconds of three runs."""
    hmeans: list[float] = []
    times = measure_milliseconds(lambda: hmeans.append(compute_hmean(metric, samples)), 3, warm_up_count=0)
    return hmeans[0], times


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('scoring', type=Path, help='a directory with <set>_gt.zip and <set>_det.zip')
    directory = parser.parse_args().scoring
    MMLogger.get_instance('quiet', log_level='ERROR')
    sample_sets = {
        **{name: read_published_samples(directory, name) for name in ('totaltext', 'ctw1500', 'icdar2015')},
        '500 by 500': build_crowded_samples(),
    }
    gc.freeze()  # otherwise a full collection over torch's objects delays an arbitrary run
    mmocr_metric = HmeanIOUMetric(pred_score_thrs={'start': 0.3, 'stop': 0.35, 'step': 0.1})
    metrics = mmocr_metric, IoUProtocolMetric(), DetEvalMetric(), TIoUMetric()
    print(f'{describe_hardware()}\n')
    print('| Input | `HmeanIOUMetric` | iou | Speedup | Difference in H | deteval | tiou |\n' + '|---' * 7 + '|')
    for name, samples in sample_sets.items():
        hmeans, times = zip(*(time_metric(metric, samples) for metric in metrics), strict=True)
        difference = abs(hmeans[0] - hmeans[1])
        cells = [*map(format_times, times)]
        cells[2:2] = f'{np.median(times[0]) / np.median(times[1]):.1f}x', f'{difference:.1g}'
        print(f'| {name} | {" | ".join(cells)} |')
