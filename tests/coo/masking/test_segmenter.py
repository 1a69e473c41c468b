"""Test the stroke segmenter, its metric and the pretrained masker."""

import numpy as np
import pytest
import torch
from mmengine.dataset import default_collate
from mmengine.optim import OptimWrapper

from comics import make_box
from coo.evaluation import StrokeMaskMetric
from coo.evaluation.lettering_layers import count_page_strokes, read_lettered_pages
from coo.masking import StrokeSegmenter
from coo.synth import SyntheticStrokeDataset
from nask_core.comics.masks import StrokeMasker
from nask_core.evaluation.strokes import aggregate_stroke_metrics, count_stroke_pixels


def test_stroke_metrics_ignore_pixels_adjacent_to_strokes():
    strokes, region, mask = np.zeros((3, 40, 40), bool)
    strokes[:, 10:14], region[:, :30], mask[:, 7:12] = True, True, True
    assert aggregate_stroke_metrics([count_stroke_pixels(mask, strokes, region)]) == {'covered': 0.5, 'spared': 1}
    assert aggregate_stroke_metrics([count_stroke_pixels(region, strokes, region)]) == {'covered': 1, 'spared': 0}


def test_segmenter_overfits_one_batch(comics):
    dataset = SyntheticStrokeDataset(48, (20, 30), data_root=str(comics), split='train', length=6, test_mode=True)
    batch, model = default_collate(list(dataset)), StrokeSegmenter((12, 16, 16, 16))
    optimizer = OptimWrapper(torch.optim.Adam(model.parameters(), 0.01))
    for _ in range(60):
        model.train_step(batch, optimizer)
    metric = StrokeMaskMetric()
    with torch.no_grad():
        metric.process(batch, model.eval().val_step(batch))
    assert min(metric.compute_metrics(metric.results).values()) > 0.8


@pytest.mark.parametrize('shape', [(1, 1), (90, 7), (300, 400)])
def test_masker_returns_page_sized_mask_for_degenerate_regions(shape):
    regions = [make_box(-50, -50, 20, 20), make_box(5, 5, 0, 0), make_box(-1e4, 0, 1e5, 40), np.array([[3.0, 3]])]
    assert StrokeMasker()(np.full(shape, 255, np.uint8), regions).shape == shape


def test_pretrained_masker_meets_accuracy_on_real_strokes(real_data):
    pages = list(read_lettered_pages(real_data / 'manga'))[::3]
    metrics = aggregate_stroke_metrics(count_page_strokes(StrokeMasker(), pages))
    assert metrics['covered'] > 0.93 and metrics['spared'] > 0.7
