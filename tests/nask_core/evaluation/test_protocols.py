import csv

import numpy as np
import pytest
import shapely
import torch
from mmocr.evaluation import HmeanIOUMetric

from detection_metrics import compare_polygons
from nask.evaluation import DetEvalMetric, IoUProtocolMetric, ThresholdSweepMetric, TIoUMetric
from nask_core.annotations.loading import read_annotations
from nask_core.evaluation import protocols
from nask_core.evaluation.breakdown import compute_recall_by_category
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.label_files import evaluate_label_files
from nask_core.geometry.polygons import to_shape, to_shapes
from nask_core.structures.regions import Regions
from shapes import REPAIRABLE_POLYGONS, ZERO_AREA_POLYGONS, make_curved_polygon


def make_box(left, right, top=0):
    return [left, top, right, top, right, top + 10, left, top + 10]


def compute_precision_recall(ground_truths, detections, ignored=(), protocol=protocols.count_iou_matches):
    result = protocols.aggregate_metrics(map(protocol, compare_polygons((ground_truths, detections, ignored))))
    return result['precision'], result['recall']


def test_iou_protocol_requires_iou_strictly_above_half():
    assert compute_precision_recall([make_box(0, 100)], [make_box(0, 50)]) == (0, 0)
    assert compute_precision_recall([make_box(0, 100)], [make_box(0, 51)]) == (1, 1)


def test_iou_protocol_matches_first_unmatched_detection():
    ground_truths, detections = [make_box(0, 100), make_box(40, 140)], [make_box(20, 120), make_box(0, 100)]
    assert compute_precision_recall(ground_truths, detections) == (0.5, 0.5)
    assert compute_precision_recall(ground_truths, detections[::-1]) == (1, 1)


def test_iou_protocol_excludes_detection_mostly_inside_one_ignored_region():
    ground_truths, ignored = [make_box(0, 100), make_box(200, 240), make_box(240, 280)], [False, True, True]
    assert compute_precision_recall(ground_truths, [make_box(0, 100), make_box(205, 215)], ignored) == (1, 1)
    assert compute_precision_recall(ground_truths, [make_box(0, 100), make_box(220, 260)], ignored) == (0.5, 1)


@pytest.mark.parametrize('protocol', protocols.PROTOCOLS.values())
def test_protocols_handle_empty_and_invalid_polygons(protocol):
    degenerate_polygons = list(ZERO_AREA_POLYGONS.values())
    for ground_truths, detections in [
        ([], []),
        ([make_box(0, 9)], []),
        ([], [make_box(0, 9)]),
        (degenerate_polygons, degenerate_polygons),
    ]:
        assert compute_precision_recall(ground_truths, detections, protocol=protocol) == (0, 0)
    assert compute_precision_recall(
        [REPAIRABLE_POLYGONS['bow-tie']], [REPAIRABLE_POLYGONS['bow-tie']], protocol=protocol
    ) == pytest.approx((1, 1))


def test_to_shapes_matches_to_shape():
    polygons = [*ZERO_AREA_POLYGONS.values(), [0, 0, 9, np.nan, 9, 9], *REPAIRABLE_POLYGONS.values(), make_box(0, 9)]
    assert shapely.equals_exact(to_shapes(polygons), [to_shape(polygon) for polygon in polygons]).all()


@pytest.mark.parametrize('protocol', protocols.PROTOCOLS.values())
def test_comparison_keeps_only_overlapping_pairs(protocol):
    boxes = [make_box(x * 30, x * 30 + 20, y * 20) for x in range(25) for y in range(20)]
    (image,) = compare_polygons((boxes, boxes[::-1]))
    assert len(image.intersection_areas) == 500
    assert protocols.aggregate_metrics([protocol(image)])['hmean'] == 1


def test_tiou_penalizes_truncation_in_recall_and_outliers_in_precision():
    assert compute_precision_recall(
        [make_box(0, 100)], [make_box(0, 80)], protocol=protocols.count_tiou_matches
    ) == pytest.approx((0.8, 0.8 * 0.8))
    with_outlier = compute_precision_recall(
        [make_box(0, 100), make_box(110, 200)], [make_box(0, 125)], [False, True], protocols.count_tiou_matches
    )
    assert with_outlier == pytest.approx((0.8 * (1 - 15 / 125), 0.8))


def test_deteval_gives_partial_credit_for_splits_and_merges():
    whole, halves = [make_box(0, 100)], [make_box(0, 48), make_box(52, 100)]
    assert compute_precision_recall(whole, halves, protocol=protocols.count_deteval_matches) == pytest.approx(
        (0.8, 0.8)
    )
    assert compute_precision_recall(halves, whole, protocol=protocols.count_deteval_matches) == pytest.approx(
        (0.8, 0.8)
    )
    assert compute_precision_recall(whole, [make_box(0, 69)], protocol=protocols.count_deteval_matches) == (0, 0)


def make_random_sample(rng):
    ground_truths = [
        make_curved_polygon(rng.uniform(0, 200, 2), 90, 20, rng.uniform(-1, 1), rng.uniform(-1, 1)) for _ in range(6)
    ]
    predictions = [
        (ring + rng.normal(0, 5, 2)).astype(np.float32).ravel() for ring in [*ground_truths, *ground_truths[:2]]
    ]
    return {
        'gt_instances': {
            'polygons': [ring.ravel() for ring in ground_truths],
            'ignored': torch.tensor(rng.random(6) < 0.2),
        },
        'pred_instances': {'polygons': predictions, 'scores': torch.tensor(rng.random(8))},
    }


@pytest.mark.parametrize('min_iou', [0.5, 0.75])
def test_iou_metric_matches_mmocr_at_fixed_threshold(min_iou):
    rng = np.random.default_rng(0)
    samples, results = [make_random_sample(rng) for _ in range(60)], []
    reference_metric = HmeanIOUMetric(match_iou_thr=min_iou, pred_score_thrs=dict(start=0.3, stop=0.35, step=0.1))
    for metric in (IoUProtocolMetric(min_iou, 0.3), reference_metric):
        metric.process(None, samples)
        results.append(list(metric.evaluate(len(samples)).values()))
    assert results[0] == pytest.approx(results[1])
    assert 0.05 < results[0][2] < 0.9


def test_bootstrap_interval_contains_hmean_and_narrows_with_image_count():
    counts = [protocols.MatchCounts(match_count, 10, match_count, 10) for match_count in range(11)]
    (low, high), (narrow_low, narrow_high) = (
        protocols.bootstrap_hmean_interval(counts),
        protocols.bootstrap_hmean_interval(counts * 16),
    )
    assert low < narrow_low < 0.5 < narrow_high < high
    assert (high - low) / (narrow_high - narrow_low) == pytest.approx(4, rel=0.2)


def test_recall_breakdown_bins_by_size_and_curvature():
    ground_truths = [
        make_box(0, 100),
        make_curved_polygon((300, 300), 300, 60, 2, 0),
        make_curved_polygon((900, 900), 100, 30, 0.7, 1),
    ]
    recalls = compute_recall_by_category(compare_polygons((ground_truths, ground_truths[:2])), 0)
    assert recalls == dict(small=(1, 1), medium=(0, 1), large=(1, 1), straight=(1, 1), bent=(0, 1), curved=(1, 1))


def evaluate_metric(metric):
    sample = {
        'gt_instances': {'polygons': [make_box(0, 50)], 'ignored': torch.tensor([False])},
        'pred_instances': {'polygons': [make_box(0, 50), make_box(60, 90)], 'scores': torch.tensor([0.8, 0.4])},
    }
    metric.process(None, [sample])
    return metric.evaluate(1)


def test_only_sweep_metric_selects_threshold():
    assert evaluate_metric(IoUProtocolMetric())['iou/precision'] == 0.5
    assert evaluate_metric(IoUProtocolMetric(score_threshold=0.5))['iou/precision'] == 1
    assert (
        evaluate_metric(DetEvalMetric(0.5))['deteval/precision']
        == evaluate_metric(TIoUMetric(0.5))['tiou/precision']
        == 1
    )
    sweep_results = evaluate_metric(ThresholdSweepMetric())
    assert sweep_results['sweep/hmean'] == 1
    assert sweep_results['sweep/threshold'] == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize(
    ('dataset_name', 'protocol', 'expected'),
    [
        ('ctw1500', 'iou', (0.7497, 0.8162, 0.7815)),
        ('ctw1500', 'tiou', (0.572, 0.520, 0.545)),
        ('totaltext', 'iou', (0.8038, 0.7014, 0.7492)),
        ('totaltext', 'tiou', (0.619, 0.479, 0.540)),
        ('icdar2015', 'iou', (0.829, 0.817, 0.823)),
        ('icdar2015', 'tiou', (0.618, 0.552, 0.583)),
        ('totaltext_deteval', 'deteval', (0.7852, 0.6823, 0.7302)),
    ],
)
def test_protocols_match_official_scripts(real_data, dataset_name, protocol, expected):
    directory = real_data / 'scoring'
    scores = evaluate_label_files(
        directory / f'{dataset_name}_gt.zip', directory / f'{dataset_name.split("_")[0]}_det.zip', protocol
    )
    assert tuple(scores.metrics.values()) == pytest.approx(expected, abs=5e-4)


def test_deteval_matches_official_script_per_image(real_data):
    directory = real_data / 'scoring'
    ground_truths, predictions = (
        {
            image.name.name.removeprefix('poly_gt_'): image.annotations.regions
            for image in read_annotations(path, row_format).images
        }
        for path, row_format in (
            (directory / 'totaltext_deteval_gt.zip', None),
            (directory / 'totaltext_det.zip', 'detections'),
        )
    )
    rows = list(csv.DictReader((directory / 'totaltext_deteval_per_image.csv').read_text().splitlines()))
    images = compare_regions([(ground_truths[row['image']], predictions.get(row['image'], Regions())) for row in rows])
    assert len(rows) == 300
    for row, image in zip(rows, images, strict=True):
        precision, recall, _ = protocols.aggregate_metrics([protocols.count_deteval_matches(image)]).values()
        assert (precision, recall) == pytest.approx((float(row['precision']), float(row['recall'])), abs=1e-5), row
