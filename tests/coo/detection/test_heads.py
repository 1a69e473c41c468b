"""The Bezier and SPN heads with their losses and postprocessors, and the BiFPN neck."""

import numpy as np
import pytest
import torch
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample

from coo.datasets import PolygonsToBoxes
from coo.detection import BiFPN, SPNPostprocessor
from shapes import ZERO_AREA_POLYGONS, compute_polygon_iou, make_curved_polygon

WORDS = [make_curved_polygon((60, 30), 90, 26, 1.4, 0), make_curved_polygon((40, 94), 50, 24, 0, 1.3)]
HEADS = {
    'Bezier': (dict(strides=(8, 16), depth=1), lambda: [torch.randn(1, 16, side, side) for side in (16, 8)]),
    'SPN': (dict(channels=8), lambda: torch.randn(1, 16, 32, 32)),
}


def build_head_and_features(name):
    init_default_scope('mmocr')
    modules = dict(module_loss=dict(type=f'{name}ModuleLoss'), postprocessor=dict(type=f'{name}Postprocessor'))
    options, make_features = HEADS[name]
    return MODELS.build(dict(type=f'{name}Head', in_channels=16, **modules, **options)), make_features()


def make_sample(polygons, ignored=False, scale=1):
    polygons = [np.array(polygon, np.float32).ravel() for polygon in polygons]
    instances = InstanceData(polygons=polygons, ignored=torch.full((len(polygons),), ignored))
    return TextDetDataSample(gt_instances=instances, metainfo={'scale_factor': (scale, scale)})


@pytest.mark.parametrize('name', HEADS)
def test_head_overfits_two_words_in_original_image_coordinates(name):
    head, features = build_head_and_features(name)
    optimizer = torch.optim.Adam(head.parameters(), 0.03)
    levels = features if name == 'Bezier' else [features]
    optimizer.add_param_group({'params': [level.requires_grad_() for level in levels], 'lr': 0.1})
    for _ in range(120):
        optimizer.zero_grad()
        sum(head.loss(features, [make_sample(WORDS)]).values()).backward()
        optimizer.step()
    with torch.no_grad():
        predictions = head.predict(features, [make_sample([], scale=0.5)])[0].pred_instances.polygons
    assert len(predictions) == 2
    assert all(
        max(compute_polygon_iou(polygon, 2 * word) for polygon in predictions) > (0.8 if name == 'Bezier' else 0.6)
        for word in WORDS
    )


@pytest.mark.parametrize('name', HEADS)
@pytest.mark.parametrize('polygons', [[], WORDS], ids=['no text', 'ignored text'])
def test_head_has_gradients_for_all_parameters_without_positives(name, polygons):
    head, features = build_head_and_features(name)
    sum(head.loss(features, [make_sample(polygons, ignored=True)]).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())


def test_bezier_loss_skips_zero_area_polygons():
    head, features = build_head_and_features('Bezier')
    assert head.loss(features, [make_sample(ZERO_AREA_POLYGONS.values())]) == head.loss(features, [make_sample([])])


def test_bezier_loss_is_zero_on_ignored_text():
    head, features = build_head_and_features('Bezier')
    full_image = [0, 0, 128, 0, 128, 128, 0, 128]
    assert head.loss(features, [make_sample([full_image], ignored=True)])['loss_text'] == 0


def test_spn_nms_keeps_higher_scoring_proposal():
    probability = torch.zeros(100, 100)
    probability[20:50, 20:80], probability[52:82, 20:80] = 0.6, 0.9
    (sample,) = SPNPostprocessor()(probability[None], [make_sample([])])
    assert sample.pred_instances.scores.tolist() == [pytest.approx(0.9)]


def test_bifpn_adds_levels_and_accepts_odd_sizes():
    levels = BiFPN([4, 6, 8], channels=8)([torch.randn(2, *shape) for shape in [(4, 20, 12), (6, 10, 6), (8, 5, 3)]])
    assert [tuple(level.shape[1:]) for level in levels] == [(8, 20, 12), (8, 10, 6), (8, 5, 3), (8, 3, 2), (8, 2, 1)]


def test_polygons_to_boxes_returns_bounding_box():
    (box,) = PolygonsToBoxes()({'gt_polygons': [np.float32([5, 0, 9, 4, 5, 8, 1, 4])]})['gt_polygons']
    assert box.tolist() == [1, 0, 9, 0, 9, 8, 1, 8]
