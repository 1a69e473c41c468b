"""TRBA's networks, and loading of the authors' checkpoints."""

import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.registry import init_default_scope
from mmengine.runner import load_checkpoint
from mmocr.registry import MODELS
from torch.nn import functional as F

from coo.recognition.trba import FANResNet, TPSRectifier
from nask.apis.weights import load_weights
from nask_core.zoo import get_config_directory

BEST_CONFIG = get_config_directory() / 'coo' / 'trba' / 'row8_2d_100.py'


def build_authors_state_shapes():
    """Return each tensor's shape in the released checkpoints, as derived from the authors' model code."""
    shapes = {}

    def add_conv_norm(conv, norm, out_channels, in_channels, size):
        shapes[f'{conv}.weight'] = out_channels, in_channels, size, size
        shapes.update({f'{norm}.{key}': (out_channels,) for key in ('weight', 'bias', 'running_mean', 'running_var')})
        shapes[f'{norm}.num_batches_tracked'] = ()

    def add_linear(name, out_channels, in_channels):
        shapes.update({f'{name}.weight': (out_channels, in_channels), f'{name}.bias': (out_channels,)})

    def add_lstm(name, in_channels, suffix=''):
        sizes = {'weight_ih': (1024, in_channels), 'weight_hh': (1024, 256), 'bias_ih': (1024,), 'bias_hh': (1024,)}
        shapes.update({f'{name}.{key}{suffix}': size for key, size in sizes.items()})

    prefix = 'Transformation.LocalizationNetwork'
    for index, (in_channels, out_channels) in enumerate([(3, 64), (64, 128), (128, 256), (256, 512)]):
        add_conv_norm(f'{prefix}.conv.{4 * index}', f'{prefix}.conv.{4 * index + 1}', out_channels, in_channels, 3)
    add_linear(f'{prefix}.localization_fc1.0', 256, 512)
    add_linear(f'{prefix}.localization_fc2', 40, 256)
    prefix = 'FeatureExtraction.ConvNet'
    for name, sizes in {'0_1': (32, 3, 3), '0_2': (64, 32, 3), '4_1': (512, 512, 2), '4_2': (512, 512, 2)}.items():
        add_conv_norm(f'{prefix}.conv{name}', f'{prefix}.bn{name}', *sizes)
    for layer, (blocks, in_channels, width) in enumerate(
        [(1, 64, 128), (2, 128, 256), (5, 256, 512), (3, 512, 512)], 1
    ):
        for index in range(blocks):
            block = f'{prefix}.layer{layer}.{index}'
            add_conv_norm(f'{block}.conv1', f'{block}.bn1', width, width if index else in_channels, 3)
            add_conv_norm(f'{block}.conv2', f'{block}.bn2', width, width, 3)
        if layer < 4:
            add_conv_norm(
                f'{prefix}.layer{layer}.0.downsample.0', f'{prefix}.layer{layer}.0.downsample.1', width, in_channels, 1
            )
            add_conv_norm(f'{prefix}.conv{layer}', f'{prefix}.bn{layer}', width, width, 3)
    for unit, in_channels in enumerate((512, 256)):
        add_lstm(f'SequenceModeling.{unit}.rnn', in_channels, '_l0')
        add_lstm(f'SequenceModeling.{unit}.rnn', in_channels, '_l0_reverse')
        add_linear(f'SequenceModeling.{unit}.linear', 256, 512)
    prefix = 'Prediction.attention_cell'
    add_lstm(f'{prefix}.rnn', 512)
    add_linear(f'{prefix}.h2h', 256, 256)
    add_linear('Prediction.generator', 187, 256)
    other_shapes = {
        f'{prefix}.i2h.weight': (256, 256),
        f'{prefix}.score.weight': (1, 256),
        'Prediction.char_embeddings.weight': (187, 256),
    }
    return {**shapes, **other_shapes, 'Transformation.GridGenerator.inv_delta_C': (23, 23)}


@pytest.mark.parametrize(
    'load_function', [load_weights, lambda model, path: load_checkpoint(model, str(path), strict=True)]
)
def test_trba_loads_state_dict_in_authors_layout(load_function, tmp_path):
    shapes = build_authors_state_shapes()
    state = {
        f'module.{name}': torch.tensor(float(index)).expand(shape) for index, (name, shape) in enumerate(shapes.items())
    }
    state['module.Prediction.generator.bias'] = torch.arange(187.0)
    torch.save(state, tmp_path / 'TRBA.pth')
    init_default_scope('mmocr')
    model = MODELS.build(Config.fromfile(str(BEST_CONFIG)).model)
    load_function(model, tmp_path / 'TRBA.pth')

    # The authors' class for a space is dropped, since no label contains one.
    assert sum(parameter.numel() for parameter in model.parameters()) == 49_866_307 - (256 + 1 + 256)
    dictionary, class_biases = model.decoder.dictionary, model.decoder.classifier.bias
    special_ids = [dictionary.padding_idx, dictionary.unknown_idx, dictionary.start_idx, dictionary.end_idx]
    assert class_biases[[*special_ids, *dictionary.str2idx('!ー')]].tolist() == [0, 1, 2, 3, 5, 186]
    for key, authors_key in [
        ('backbone.stages.2.4.second.0.weight', 'FeatureExtraction.ConvNet.layer3.4.conv2.weight'),
        ('backbone.closers.3.2.1.bias', 'FeatureExtraction.ConvNet.bn4_2.bias'),
        ('decoder.key.weight', 'Prediction.attention_cell.i2h.weight'),
    ]:
        assert (model.get_parameter(key) == list(shapes).index(authors_key)).all()


@pytest.mark.parametrize(('height', 'expected_rows'), [(32, 1), (64, 3), (100, 5)])
def test_fan_resnet_output_shape(height, expected_rows):
    assert FANResNet(32)(torch.zeros(2, 3, height, 100)).shape == (2, 32, expected_rows, 26)


def test_tps_rectifier_reproduces_affine_map():
    rectifier = TPSRectifier((12, 20), channels=(4, 4), hidden=4)
    matrix = torch.tensor([[0.7, 0.1, 0.1], [-0.2, 0.6, 0.0]])
    edges = torch.tensor([(x, y, 1) for y in (-1, 1) for x in np.linspace(-1, 1, 10)], dtype=torch.float32)
    rectifier.points.bias.data = (edges @ matrix.T).flatten()
    images = torch.rand(1, 3, 12, 20)
    grid = F.affine_grid(matrix[None], images.shape, align_corners=False)
    assert torch.allclose(rectifier(images), F.grid_sample(images, grid, align_corners=True), atol=1e-4)
