"""Tests of the baselines for GSCA and GeoAlign, and of each stage alone."""

import numpy as np
import pytest
import torch
from mmengine.registry import init_default_scope
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch.nn import functional as F
from torch.testing import assert_close

from detection_metrics import compute_hmean
from nask import NASKInferencer
from nask.models import CrissCrossAttention, DualAttention, RoIAlignExtractor, RoIPoolExtractor
from nask_core.zoo import resolve_config_and_weights
from shapes import BOX
from synthetic_data import FAST_CONFIG, build_smoke_config, build_training_batch

pytestmark = pytest.mark.one_stack

ABLATION_CONFIGS = sorted(FAST_CONFIG.with_name('ablations').glob('*.py'))
WARM_UP_CONFIG = FAST_CONFIG.with_name('nask_resnet50_warmup_synthtext.py')


def build_model(path):
    init_default_scope('mmocr')
    return MODELS.build(build_smoke_config(path, '.', '.').model)


@pytest.mark.parametrize('path', [*ABLATION_CONFIGS, WARM_UP_CONFIG], ids=lambda path: path.stem)
def test_ablation_gives_all_trainable_parameters_gradients_with_and_without_text(path):
    model = build_model(path)
    for images in ([[BOX], []], [[], []]):
        model.zero_grad(set_to_none=True)
        sum(model(**model.data_preprocessor(build_training_batch(*images), True), mode='loss').values()).backward()
        assert all(
            parameter.grad is not None and parameter.grad.isfinite().all()
            for parameter in model.parameters()
            if parameter.requires_grad
        )


def test_warm_up_trains_first_stage_only_and_loads_into_full_model(tmp_path):
    model = build_model(WARM_UP_CONFIG)
    assert {name.split('.')[0] for name, parameter in model.named_parameters() if parameter.requires_grad} == {
        'backbone',
        'neck',
        'tis_head',
    }
    build_model(FAST_CONFIG.with_name('nask_resnet50_10e_totaltext.py')).load_state_dict(model.state_dict())


@pytest.mark.parametrize('module_type', [DualAttention, CrissCrossAttention])
def test_baseline_attention_covers_whole_map_and_ignores_padding(module_type):
    module, features = module_type(16), torch.randn(1, 16, 4, 5, requires_grad=True)
    assert torch.equal(module(features), features)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    result = module(features)
    assert torch.autograd.grad(result[..., 0, 0].sum(), features)[0][..., -1, -1].any()
    valid_mask = F.pad(torch.ones(1, 1, 4, 5, dtype=torch.bool), (0, 2, 0, 3))
    assert_close(module(F.pad(features, (0, 2, 0, 3), value=9), valid_mask)[..., :4, :5], result)


def test_roi_align_averages_and_roi_pool_takes_maximum():
    features, rois = torch.randn(2, 3, 4, 8), torch.tensor([[1.0, 16, 8, 32, 16, 0]])
    for module_type, reference_pool in ((RoIAlignExtractor, F.avg_pool2d), (RoIPoolExtractor, F.max_pool2d)):
        assert_close(module_type((2, 4))(features, rois).features[:, :3], reference_pool(features[1:], 2))


def test_first_stage_alone_detects_same_words(inferencer, badge, tmp_path):
    (tmp_path / 'first_stage.py').write_text(f"_base_ = {str(FAST_CONFIG)!r}\nmodel = dict(type='FirstStageAlone')")
    first_stage_inferencer = NASKInferencer(
        tmp_path / 'first_stage.py', resolve_config_and_weights(None, None)[1], 'cpu', torch.float32
    )
    predictions = [predict(badge)['predictions'][0]['polygons'] for predict in (inferencer, first_stage_inferencer)]
    assert compute_hmean(predictions) == 1
    assert compute_hmean(predictions, min_iou=0.97) < 1


def test_second_stage_alone_loss_points_span_image_for_coarse_neck(monkeypatch):
    init_default_scope('mmocr')
    config = build_smoke_config(FAST_CONFIG.with_name('nask_resnet50_10e_totaltext.py'), '.', '.').model
    model, recorded_maps = MODELS.build({**config, 'type': 'SecondStageAlone'}), []
    monkeypatch.setattr(model.fox_head.module_loss, 'forward', lambda maps, targets: recorded_maps.append(maps) or {})
    model(**model.data_preprocessor(build_training_batch([BOX]), True), mode='loss')
    points = recorded_maps[0].points[0]
    assert (points[0, 0], points[-1, -1]) == pytest.approx((2 + 2j, 126 + 126j))


def test_detector_rejects_inconsistent_strides():
    init_default_scope('mmocr')
    config = build_smoke_config(FAST_CONFIG, '.', '.').model
    with pytest.raises(ValueError, match='PackNASKInputs has stride=4, but the model has stride=2'):
        model = MODELS.build({**config, 'stride': 2})
        model(**model.data_preprocessor(build_training_batch([BOX]), True), mode='loss')
    config.roi_extractor.spatial_scale = 0.5
    with pytest.raises(ValueError, match=r'spatial_scale is 0\.5'):
        MODELS.build(config)


def test_second_stage_alone_decodes_each_center_line(monkeypatch):
    model = build_model(FAST_CONFIG.parent / 'ablations' / 'second_stage_alone.py').eval()
    raw_maps = torch.zeros(1, 6, 32, 64)  # upright text, 32 pixels high
    raw_maps[:, 1] = -9
    raw_maps[:, 1, 6:10, 7:48] = raw_maps[:, 1, 16:20, 12:28] = 9
    monkeypatch.setattr(model, '_predict_raw_maps', lambda features: raw_maps)
    sample = TextDetDataSample(metainfo={'img_shape': (128, 256), 'ori_shape': (128, 256)})
    (result,) = model.predict(torch.zeros(1, 3, 128, 256), [sample])
    words = np.array([[20, 16, 200, 16, 200, 48, 20, 48], [40, 56, 120, 56, 120, 88, 40, 88]])
    assert compute_hmean((words, result.pred_instances.polygons), min_iou=0.9) == 1


@pytest.mark.parametrize('detector_type', ['NASK', 'FirstStageAlone', 'SecondStageAlone'])
@torch.no_grad()
def test_predict_with_maps_returns_maps_and_applies_min_score_to_single_call(detector_type):
    init_default_scope('mmocr')
    model = MODELS.build({**build_smoke_config(FAST_CONFIG, '.', '.').model, 'type': detector_type}).eval()
    model.tis_head.output.bias[:2] = model.fox_head.network[-1].bias[1] = 9  # the whole image is text
    model.fox_head.postprocessor.score_threshold.fill_(2)
    inputs = torch.zeros(1, 3, 64, 128)
    sample = TextDetDataSample(metainfo={'img_shape': (64, 128), 'ori_shape': (64, 128)})
    (result,), maps = model.predict_with_maps(inputs, [sample], min_score=0)
    assert len(result.pred_instances) == 1
    assert [tuple(values.shape) for values in maps] == [(1, 16, 32)] * 3
    assert (maps.text > 0).all()
    assert not len(model.predict(inputs, [sample])[0].pred_instances)
