from collections import Counter

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from timm.layers import LayerNorm2d
from timm.models.convnext import ConvNeXtBlock
from torch import nn
from torch.nn import functional as F

from nask.export.onnx_export import OnnxExport, trace_to_onnx
from nask.models.layers import ResidualStack, build_conv_block
from nask_core.runtime.onnx_model import OPTIMIZED_PRODUCER, OnnxGraph

pytest.importorskip('onnx', reason='needs the onnx extra')

from nask.export.fast_operators import add_quantized_gelu, compute_gelu_input_encoding
from nask.export.graph_editing import GraphRewriter, optimize_graph
from nask.export.quantization import quantize_graph
from nask.export.weight_sharing import share_weights

MEAN, STD = torch.tensor([[124.0, 116, 104], [70, 57, 45]])[..., None, None]


class TopDownFusion(nn.Module):
    def __init__(self):
        super().__init__()
        self.coarse = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Conv2d(16, 16, 3, 1, 1, groups=16))

    def forward(self, features):
        return features + F.interpolate(self.coarse(features), size=features.shape[2:])


def build_convnext(conv_mlp):
    blocks = [ConvNeXtBlock(16, conv_mlp=conv_mlp, ls_init_value=0.7) for _ in range(2)]
    return [nn.Conv2d(3, 16, 4, 4), LayerNorm2d(16), blocks[0], LayerNorm2d(16), nn.Conv2d(16, 16, 2, 2), blocks[1]]


# Each network's layers, and the number of float convolutions that must remain.
NETWORKS = {
    'residual': (lambda: [build_conv_block(3, 16, stride=2), ResidualStack(16, (1, 2)), TopDownFusion()], 0),
    'upsampled': (lambda: [build_conv_block(3, 16), nn.Upsample(scale_factor=2), nn.Conv2d(16, 3, 1)], 0),
    'relu6': (lambda: [nn.Conv2d(3, 16, 3), nn.ReLU6(), nn.Conv2d(16, 16, 3, groups=16)], 0),
    'unsupported activation': (lambda: [nn.Conv2d(3, 16, 3), nn.Hardswish(), nn.Conv2d(16, 8, 3, padding=1)], 0),
    'convnext with convolutions': (lambda: build_convnext(conv_mlp=True), 3),
    'convnext with linear layers': (lambda: build_convnext(conv_mlp=False), 3),
}


def build_network(name):
    torch.manual_seed(0)
    network = nn.Sequential(*NETWORKS[name][0]())
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(module.weight, -1, 2)
            nn.init.uniform_(module.bias, -0.3, 0.3)
    return network.half().float().eval()  # published weights are in float16


def trace_network(network):
    def run_network(image):
        return network((image.permute(2, 0, 1)[None][:, [2, 1, 0]].float() - MEAN) * (1 / STD))

    inputs = {'image': (torch.zeros(16, 24, 3, dtype=torch.uint8), {0: 'height', 1: 'width'})}
    return trace_to_onnx(network, run_network, inputs, {'maps': {2: 'rows', 3: 'columns'}})


def sample_images(*shape):
    return [{'image': image} for image in np.random.default_rng(0).integers(256, size=(4, *shape, 3), dtype=np.uint8)]


def run_model(model, feed):
    return OnnxGraph(model.SerializeToString(), 1)(**feed)['maps']


@pytest.mark.parametrize('name', NETWORKS)
def test_quantized_graph_matches_float_at_another_size(name):
    model = trace_network(build_network(name))
    quantized = optimize_graph(quantize_graph(model, sample_images(64, 64)))
    feed = sample_images(50, 77)[0]
    expected, actual = run_model(model, feed), run_model(quantized, feed)
    assert actual.shape == expected.shape
    assert np.sqrt(np.mean((actual - expected) ** 2)) < 0.04 * expected.std()

    counts, float_conv_count = Counter(node.op_type for node in quantized.graph.node), NETWORKS[name][1]
    assert counts['Conv'] == float_conv_count
    assert not counts.keys() & {'Clip', 'Erf', 'LayerNormalization', 'MatMul', 'MaxPool', 'Resize'}
    assert (quantized.producer_name == OPTIMIZED_PRODUCER) == (float_conv_count == 0)


@pytest.mark.parametrize('max_value', [0.5, 3, 6, 40])
def test_quantized_gelu_is_within_tolerance_on_every_code(max_value):
    codes = torch.arange(256, dtype=torch.uint8)
    rewriter = GraphRewriter(trace_to_onnx(nn.Identity(), torch.clone, {'codes': (codes, {})}, {'maps': {}}), 'test')
    scale, zero_point = compute_gelu_input_encoding(max_value)
    expected = F.gelu((codes.float() - int(zero_point)) * scale).numpy()
    assert expected[-1] >= F.gelu(torch.tensor(float(max_value))) - 1e-4
    encoding = np.float32((expected[-1] + 0.2) / 250), np.uint8(np.ceil(50 / (expected[-1] + 0.2)))
    output = add_quantized_gelu(rewriter, ('codes', scale, zero_point), encoding)
    rewriter.add_node('DequantizeLinear', output, *encoding, output='values')
    actual = OnnxGraph(rewriter.build_model(outputs=['values']).SerializeToString(), 1)(codes=codes.numpy())['values']
    assert actual[0] == 0  # all lower inputs have this code
    assert actual == pytest.approx(expected, abs=0.012 + float(encoding[0]) / 2)


@pytest.mark.parametrize(
    'options',
    [{'kernel_size': 1}, {'kernel_size': 3}, {'kernel_size': 3, 'groups': 16}, {'kernel_size': 5, 'groups': 16}],
)
def test_largest_weights_and_inputs_do_not_saturate(options):
    network = nn.Sequential(build_conv_block(3, 16, 1), nn.Conv2d(16, 16, **options)).eval()
    for parameter in network.parameters():
        nn.init.ones_(parameter)
    model, feed = trace_network(network), {'image': np.full((16, 16, 3), 255, np.uint8)}
    assert run_model(quantize_graph(model, [feed]), feed) == pytest.approx(run_model(model, feed), rel=0.01)


@pytest.mark.parametrize('name', ['residual', 'convnext with linear layers'])
def test_int8_weights_derived_from_shared_weights_match_embedded_weights(name, tmp_path):
    network, weights_path = build_network(name), tmp_path / 'weights.safetensors'
    save_file({key: value.half() for key, value in network.state_dict().items()}, weights_path)
    feeds = sample_images(32, 32)
    export = OnnxExport(quantize_graph(trace_network(network), feeds), {}, weights_path)
    expected = run_model(optimize_graph(export.graph), feeds[0])
    share_weights(export)
    export.write(tmp_path / 'shared.onnx')
    assert all(tensor.external_data for tensor in export.graph.graph.initializer if np.prod(tensor.dims) > 500)
    assert OnnxGraph(tmp_path / 'shared.onnx', 1)(**feeds[0])['maps'] == pytest.approx(expected, abs=0.02)
