"""Tests of the detector with the paper's config and the fast config, and of its postprocessors."""

import numpy as np
import pytest
import shapely
import torch
from mmengine.registry import init_default_scope
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample

from nask.models import FOXPostprocessor, RectangleProposer, TimmFeatures
from nask.models.heads.tis_head import TISMaps
from nask_core.detection.fox_maps import FOXMaps
from shapes import BOX, REPAIRABLE_POLYGONS, ZERO_AREA_POLYGONS, compute_signed_area, make_curved_polygon
from synthetic_data import FAST_CONFIG, PAPER_CONFIG, WORD_LAYOUTS, build_smoke_config, build_training_batch

SLIVER = [0, 10, 0.3, 10, 0.2, 90, 0, 90]
BATCHES = {
    'repairable polygons': [list(REPAIRABLE_POLYGONS.values())],
    'zero-area regions, batch of one': [[*ZERO_AREA_POLYGONS.values(), SLIVER]],
    'one image with no text': [[BOX], []],
    'no text at all': [[], []],
    'a region outside the image': [[[500, 500, 600, 500, 600, 520, 500, 520]]],
}


def build_model(path):
    init_default_scope('mmocr')
    return MODELS.build(build_smoke_config(path, '.', '.').model)


@pytest.fixture(scope='module', params=[FAST_CONFIG, PAPER_CONFIG], ids=lambda path: path.stem)
def model(request):
    return build_model(request.param)


def assert_finite_losses_and_gradients(model, batch, autocast=False):
    model.train().zero_grad(set_to_none=True)
    with torch.autocast('cpu', torch.bfloat16, enabled=autocast):
        losses = model(**model.data_preprocessor(batch, True), mode='loss')
    assert {'loss_text', 'loss_align', 'loss_tcl'} <= losses.keys()
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    sum(losses.values()).backward()
    for name, parameter in model.named_parameters():
        assert not parameter.requires_grad or (parameter.grad is not None and parameter.grad.isfinite().all()), name
    assert all(buffer.isfinite().all() for buffer in model.buffers())


@pytest.mark.parametrize('name', BATCHES)
def test_loss_is_finite_for_edge_case_batches(model, name):
    assert_finite_losses_and_gradients(model, build_training_batch(*BATCHES[name]))


def test_center_line_prior_matches_target_coverage():
    """With a prior far from the target's mean, Adam's first steps make every weight negative."""
    model = build_model(FAST_CONFIG).train()
    words = [[make_curved_polygon(*word) for word in layout] for layout in WORD_LAYOUTS]
    model(**model.data_preprocessor(build_training_batch(*words), True), mode='loss')['loss_tcl'].backward()
    predicted_minus_target = model.fox_head.network[-1].bias.grad[1]
    assert abs(predicted_minus_target) < 0.15


@pytest.mark.parametrize('name', BATCHES)
def test_loss_is_finite_in_mixed_precision(name):
    assert_finite_losses_and_gradients(build_model(FAST_CONFIG), build_training_batch(*BATCHES[name]), autocast=True)


@pytest.mark.parametrize('name', ['resnet10t', 'convnext_atto', 'swin_tiny_patch4_window7_224', 'efficientnet_lite0'])
@pytest.mark.parametrize('path', [FAST_CONFIG, PAPER_CONFIG], ids=lambda path: path.stem)
def test_detector_accepts_other_backbone_by_name(path, name):
    init_default_scope('mmocr')
    config = build_smoke_config(path, '.', '.')
    config.model.backbone.model_name = name
    model = MODELS.build(config.model)
    assert_finite_losses_and_gradients(model, build_training_batch([BOX]))
    assert model.eval()(torch.zeros(1, 3, 96, 160))[0].shape == (1, 24, 40)


def test_backbone_resolves_stem_and_widening_aliases():
    backbone = TimmFeatures('mobilenetv4_conv_small', pretrained=False, frozen=['stem'], removed=['widening']).train()
    frozen = {
        name.rpartition('.')[0] for name, parameter in backbone.model.named_parameters() if not parameter.requires_grad
    }
    assert frozen == {'conv_stem', 'bn1'} and not backbone.model.bn1.training
    assert [level.shape[1] for level in backbone(torch.zeros(2, 3, 64, 64))] == [32, 64, 96, 128]


def test_loss_uses_only_packed_targets(model):
    batch = build_training_batch([BOX])
    del batch['data_samples'][0].gt_instances
    assert_finite_losses_and_gradients(model, batch)
    del batch['data_samples'][0].gt_maps
    with pytest.raises(ValueError, match='PackNASKInputs'):
        model(**model.data_preprocessor(batch, True), mode='loss')


def test_tensor_mode_returns_first_stage_maps(model):
    assert [tuple(maps.shape) for maps in model.eval()(torch.zeros(2, 3, 64, 96))] == [(2, 16, 24)] * 3


def test_detector_returns_valid_polygons_with_random_weights():
    model = build_model(FAST_CONFIG).eval()
    for output in (model.tis_head.output, model.roi_extractor.warp_network[-1], model.fox_head.network[-1]):
        torch.nn.init.normal_(output.bias, 1, 0.5)
    model.fox_head.postprocessor.keep_all = True
    samples = [TextDetDataSample(metainfo={'img_shape': size, 'ori_shape': size}) for size in [(96, 64), (64, 160)]]
    images = [torch.randint(255, (3, *sample.img_shape), dtype=torch.uint8) for sample in samples]
    with torch.no_grad():
        results = model.test_step({'inputs': images, 'data_samples': samples})
    polygons = [polygon for result in results for polygon in result.pred_instances.polygons]
    assert polygons
    assert all(
        shapely.Polygon(polygon.reshape(-1, 2)).is_valid and compute_signed_area(polygon) > 0 for polygon in polygons
    )


def test_proposer_limits_proposal_count_on_noise():
    sample = TextDetDataSample(metainfo={'img_shape': (2000, 2000)})
    maps = TISMaps(*(torch.randn(3, 1, 500, 500) * 50 - 20))
    maps.log_height[:, ::7] = float('nan')
    ((rectangles, scores),) = RectangleProposer(max_proposals=500)(maps, [sample])
    assert len(scores) == 500
    assert np.isfinite(rectangles).all()


@pytest.mark.parametrize('corrupt_value', [0, float('nan'), float('inf')])
def test_postprocessor_limits_polygon_count_on_noise(corrupt_value):
    shape = (30, 32, 256)
    points, theta, phi = torch.randn(3, *shape, dtype=torch.complex64)
    maps = FOXMaps(points * 100 + 50 + 50j, torch.randn(shape) - 1.5, torch.rand(shape) * 20, theta, phi)
    maps = maps._replace(quality_logit=torch.randn(shape))
    for values in maps:
        values[torch.rand(shape) < 1e-4] = corrupt_value
    postprocessor = FOXPostprocessor(score_threshold=0)
    scored_polygons = list(postprocessor.trace(maps, np.ones(30)))
    assert 0 < len(scored_polygons) <= 12 * 30
    instances = postprocessor(scored_polygons, TextDetDataSample(metainfo={'ori_shape': (100, 100)}))
    assert instances.scores.isfinite().all()
    assert all(shapely.Polygon(polygon.reshape(-1, 2)).is_valid for polygon in instances.polygons)


def test_postprocessor_decodes_two_segments_in_original_pixels():
    points = (torch.arange(32) * 5 + 2.5 + 1j * (torch.arange(8)[:, None] * 3.5 + 47.75))[None]
    center_line = torch.full(points.shape, -20.0)
    center_line[:, 3:5, 2:12] = center_line[:, 3:5, 18:30] = 20
    ones = torch.ones_like(points)
    postprocessor = FOXPostprocessor()
    scored_polygons = list(
        postprocessor.trace(FOXMaps(points, center_line, 10 * ones.real, ones, -1j * ones), np.array([0.9]))
    )
    instances = postprocessor(
        scored_polygons, TextDetDataSample(metainfo={'ori_shape': (200, 200), 'scale_factor': (1, 2)})
    )
    assert [polygon.tolist() for polygon in instances.polygons] == [
        [5, 25, 65, 25, 65, 35, 5, 35],
        [85, 25, 155, 25, 155, 35, 85, 35],
    ]
    assert instances.scores.tolist() == pytest.approx([0.9, 0.9])
