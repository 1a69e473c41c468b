"""Tests of the contracts in docs/parts.md, with real parts from mmdet and MMOCR and with custom ones."""

import numpy as np
import pytest
import torch
from mmcv.cnn.bricks import Conv2dAdaptivePadding
from mmengine.analysis import get_model_complexity_info
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import nn

from nask import NASKInferencer
from nask.apis import acceleration
from nask.apis.complexity import count_flops
from nask.export.tracing import make_layers_traceable
from nask.models.detectors.nask import TYPICAL_ROI_COUNT
from nask_cli.nask_command import main
from nask_core.detection.proposals import Proposals
from shapes import BOX
from synthetic_data import FAST_CONFIG, build_smoke_config, build_training_batch

NARROW = dict(base_channels=8, stem_channels=8)
RESNET = dict(type='mmdet.ResNet', depth=18, **NARROW)
FPN = dict(type='mmdet.FPN', out_channels=16, num_outs=5)
GSCA_NECK = dict(type='GSCANeck', channels=[16] * 4, attention=dict(type='GSCA'))


@MODELS.register_module(force=True)
class CustomNeck(nn.Module):
    """Takes no `in_channels`, has an attribute named `attention`, and requires contiguous tensors."""

    def __init__(self):
        super().__init__()
        self.attention = nn.Conv2d(8, 8, 1)

    def forward(self, levels):
        features = self.attention(levels[0])
        return {'fine': features.view(len(features), 2, -1).tanh().view_as(features), 'coarse': levels[-1]}


@MODELS.register_module(force=True)
class ConstantSizeNeck(nn.Module):
    """Converts a size to a Python number, which a trace records as a constant."""

    def forward(self, levels):
        return levels[0] * int(levels[0].shape[3])


PARTS = {
    'mmdet.ResNet': dict(neck=GSCA_NECK),
    'mmdet.MobileNetV2': dict(backbone=dict(type='mmdet.MobileNetV2', widen_factor=0.25), neck=GSCA_NECK),
    'CLIPResNet': dict(backbone=dict(type='CLIPResNet', **NARROW), neck=FPN),
    'no neck': dict(backbone=dict(RESNET, num_stages=1, strides=[1], dilations=[1], out_indices=[0]), neck=None),
    'FPN level': dict(neck=FPN, feature_level=1),
    'scoped FPN': dict(neck=dict(FPN, type='FPN', _scope_='mmdet')),
    'FPNC': dict(neck=dict(type='FPNC', lateral_channels=16, out_channels=4)),
    'FPEM_FFM': dict(neck=dict(type='FPEM_FFM', conv_out=8), feature_level=[0, 1, 2, 3]),
    'FPN_UNet': dict(neck=dict(type='FPN_UNet', out_channels=4)),
    'list': dict(neck=[dict(FPN, num_outs=4), GSCA_NECK]),
    'attention after FPN': dict(neck=[FPN, dict(type='GSCA', channels=16)]),
    'mmcv attention': dict(neck=dict(GSCA_NECK, attention=dict(type='ContextBlock', ratio=0.5))),
    'custom': dict(neck=dict(type='CustomNeck')),
}


@pytest.fixture(scope='module')
def build_model():
    init_default_scope('mmocr')
    config = build_smoke_config(FAST_CONFIG, '.', '.').model
    return lambda **parts: MODELS.build({**config, 'backbone': RESNET, 'neck': FPN, **parts})


def build_padded_batch(model):
    batch = build_training_batch([BOX], [BOX])
    batch['data_samples'][1].set_metainfo({'img_shape': (96, 128)})
    return model.data_preprocessor(batch, True)


@pytest.mark.parametrize('name', PARTS)
def test_padded_batch_gives_every_parameter_a_gradient(build_model, name):
    model = build_model(**PARTS[name])
    sum(model(**build_padded_batch(model), mode='loss').values()).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in model.parameters())
    assert model(torch.zeros(1, 3, 96, 160))[0].shape == (1, 24, 40)


@pytest.mark.parametrize(('feature_level', 'index', 'stride'), [(None, 0, 4), (1, 1, 8), (-3, 2, 16)])
def test_feature_level_selects_neck_output(build_model, feature_level, index, stride):
    model, images = build_model(feature_level=feature_level).eval(), torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(model.extract_feat(images), model.neck(model.backbone(images))[index])
    assert model.roi_extractor.spatial_scale == 1 / stride


@pytest.mark.parametrize('neck', [[dict(FPN, num_outs=4), GSCA_NECK], [FPN, dict(type='GSCA', channels=16)]])
def test_attention_in_neck_list_gets_padding_mask(build_model, neck):
    model, masks = build_model(neck=neck), []
    attention = getattr(model.neck[1], 'attention', model.neck[1])
    attention.forward = lambda features, valid_mask: masks.append(valid_mask) or features
    model.extract_feat(**build_padded_batch(model))
    assert masks[0].float().mean((1, 2, 3)).tolist() == [1, 0.75]


def test_neck_list_initializes_each_neck(build_model):
    model = build_model(neck=[dict(type='FPEM_FFM', conv_out=8, init_cfg=dict(type='Constant', layer='Conv2d', val=3))])
    model.init_weights()
    assert (model.state_dict()['neck.0.reduce_conv_c2.0.weight'] == 3).all()


@pytest.mark.parametrize(
    ('parts', 'message'),
    [
        (dict(feature_level=5), "feature_level must index the neck's 5 outputs"),
        (dict(scale_head=dict(type='ScaleHead', in_channels=48)), "in_channels is 48, but the model's .* require 16"),
        (dict(backbone=dict(type='ShallowCNN', input_channels=3), stride=3, neck=None), 'multiple or a divisor'),
    ],
)
def test_detector_names_part_that_does_not_fit(build_model, parts, message):
    with pytest.raises(ValueError, match=message):
        build_model(**parts)


def build_config(parts, data_root, directory):
    config = build_smoke_config(FAST_CONFIG, data_root, directory)
    for name, part in parts.items():
        config.model[name] = part
    return config


def run_export(directory):
    """Return the exit status of `nask export` for the config and checkpoint in `directory`."""
    pytest.importorskip('onnx', reason='needs the onnx extra')
    names = {'model': FAST_CONFIG.name, 'weights': 'epoch_1.pth', 'out': 'model.onnx'}
    return main(['export', *(f'--{flag}={directory / name}' for flag, name in names.items())])


def test_parts_train_test_infer_and_export(synthetic_dataset, tmp_path):
    backbone = dict(type='CLIPResNet', num_stages=2, strides=[1, 2], dilations=[1, 1], out_indices=[0, 1], **NARROW)
    parts = dict(backbone=backbone, neck=[dict(FPN, out_channels=8), dict(type='CustomNeck')])
    config = build_config(parts, synthetic_dataset, tmp_path)
    config.model.tis_head.proposer.threshold = 0.01  # so that a barely trained model detects something
    config.model.fox_head.postprocessor.update(centre_line_threshold=0.01, score_threshold=0)
    config.default_hooks.checkpoint.update(save_optimizer=False, save_best=None)
    runner = Runner.from_cfg(config)
    runner.train()
    assert 'deteval/hmean' in runner.test()
    assert run_export(tmp_path) == 0
    on_torch = NASKInferencer(tmp_path / FAST_CONFIG.name, tmp_path / 'epoch_1.pth', 'cpu', dtype=torch.float32)
    expected, actual = (
        run(synthetic_dataset / '0.png')['predictions'][0]
        for run in (on_torch, NASKInferencer(tmp_path / 'model.onnx'))
    )
    assert expected['scores'] and actual['scores'] == pytest.approx(expected['scores'], abs=1e-4)


def test_export_rejects_graph_that_is_valid_for_one_size(build_model, tmp_path, capsys):
    parts = {**PARTS['no neck'], 'neck': dict(type='ConstantSizeNeck')}
    build_config(parts, '.', tmp_path).dump(str(tmp_path / FAST_CONFIG.name))
    torch.save(build_model(**parts).state_dict(), tmp_path / 'epoch_1.pth')
    assert run_export(tmp_path) == 2
    assert "differs from torch's" in capsys.readouterr().err
    assert not (tmp_path / 'model.onnx').exists()


def test_deformable_convolution_selects_float32(monkeypatch):
    from mmcv.ops import ModulatedDeformConv2dPack  # after nask's patches

    monkeypatch.setattr(acceleration, 'has_bfloat16', lambda device: True)
    layers = nn.Conv2d(4, 4, 3), ModulatedDeformConv2dPack(4, 4, 3)
    dtypes = [acceleration.select_fastest_dtype(torch.device('cpu'), layer) for layer in layers]
    assert dtypes == [torch.bfloat16, torch.float32]


def test_traceable_padding_matches_mmcv():
    model = nn.Sequential(Conv2dAdaptivePadding(3, 4, (3, 5), 2), Conv2dAdaptivePadding(4, 4, 3, dilation=2))
    images = torch.randn(1, 3, 16, 24)
    expected = model(images)
    make_layers_traceable(model)
    torch.testing.assert_close(model(images), expected)


@pytest.mark.filterwarnings('ignore::torch.jit.TracerWarning')
def test_flop_counters_include_second_stage(build_model):
    model, images = build_model(**PARTS['no neck']).eval(), torch.zeros(1, 3, 64, 64)

    def count_with_proposals(count):
        proposals = Proposals(np.tile([30.0, 30, 40, 10, 0], (count, 1)), np.ones(count))
        model.tis_head.proposer = lambda maps, data_samples: [proposals]
        return count_flops(model, images, [TextDetDataSample(metainfo={'img_shape': (64, 64)})])

    def count_weights(module):
        return sum(parameter.numel() for parameter in module.parameters() if parameter.ndim == 4)

    # Per RoI, FOX's convolutions run on 8 x 40 cells, and the warp network's on 4 x 20.
    convolution_flops = 320 * count_weights(model.fox_head) + 80 * count_weights(model.roi_extractor)
    first_stage_flops = count_with_proposals(0)
    assert count_with_proposals(3) - first_stage_flops == pytest.approx(3 * convolution_flops, rel=0.01)
    second_stage_flops = get_model_complexity_info(model, (3, 64, 64))['flops'] - first_stage_flops
    assert second_stage_flops == pytest.approx(TYPICAL_ROI_COUNT * convolution_flops, rel=0.01)
