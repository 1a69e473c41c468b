"""Converts a float graph's convolutions, and the layers between them, to int8 in channels-last layout.

Each converted layer gets nodes for every representation of its output that a consumer might read: uint8 or float
channels-last, and the original float channels-first. The unused ones are pruned, so any other operator still works.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nask.export.calibration import MAX_CODE, ChannelStatistics, compute_weight_encoding
from nask.export.fast_operators import add_layer_norm, add_patches, add_quantized_gelu, compute_gelu_input_encoding
from nask.export.graph_editing import (
    RUNTIME_DOMAIN,
    TO_CHANNELS_FIRST,
    TO_CHANNELS_LAST,
    GraphRewriter,
    is_transpose,
    read_attributes,
)

FLOAT_SCOPES = {'attention', 'scale_head'}  # their cost is negligible, and they need float precision
UNIT_SCALE = np.float32(1)


class QuantizedMap(NamedTuple):
    """A uint8 channels-last tensor `name` that encodes (code - zero_point) * scale. `scale` may be per channel."""

    name: str
    scale: Any
    zero_point: np.uint8


def list_calibrated_tensors(model: Any) -> list[str]:
    """Return the names of the feature maps of `model` whose statistics `Int8Converter` may need."""
    names: dict[str, None] = {}
    for node in model.graph.node:
        if node.op_type == 'Conv' and len(read_attributes(node)['kernel_shape']) == 2:
            names |= dict.fromkeys([node.input[0], node.output[0]])
        elif node.op_type in ('Add', 'Clip', 'Gelu', 'MaxPool', 'Relu', 'Resize') and node.input[0] in names:
            names[node.output[0]] = None
    return list(names)


def _is_patchwise(attributes: Mapping[str, Any]) -> bool:
    """Return whether a convolution with `attributes` is a linear layer on disjoint patches, or on single pixels."""
    is_dense = max(*attributes.get('dilations', [1]), attributes.get('group', 1)) == 1
    is_tiling = attributes['kernel_shape'] == attributes.get('strides', [1, 1])
    return is_dense and is_tiling and not any(attributes.get('pads', ()))


class Int8Converter(GraphRewriter):
    """Rewrites `model`, from `fuse_layers`, given the `statistics` of its `list_calibrated_tensors`."""

    def __init__(self, model: Any, statistics: Mapping[str, ChannelStatistics]) -> None:
        super().__init__(model, 'int8_')
        self.statistics = statistics
        # The channels-last equivalents of the original tensors, by their names.
        self.quantized: dict[str, QuantizedMap] = {}
        self.floats: dict[str, str] = {}
        self._converted: set[str] = set()

    def convert_model(self) -> Any:
        """Return the int8 model. Its weights are float, with nodes that quantize them when the model is loaded."""
        converters = {
            'Add': self._convert_add,
            'Conv': self._convert_conv,
            'Gelu': self._convert_gelu,
            'MaxPool': self._convert_max_pool,
            'Resize': self._convert_resize,
            'Shape': self._convert_shape,
            'Transpose': self._convert_layer_norm,
        }
        for node in self.model.graph.node:
            if node.op_type in converters and node.output[0] not in self._converted:
                converters[node.op_type](node)
            if node.output[0] not in self._converted:
                self.nodes.append(node)
        return self.build_model()

    def _register_output(self, name: str, quantized: QuantizedMap | None = None, floats: str | None = None) -> None:
        """Record the channels-last equivalents of the tensor `name`, and add the nodes that restore the original."""
        if floats:
            self.floats[name] = floats
            self.add_node('Transpose', floats, output=name, perm=TO_CHANNELS_FIRST)
        if quantized:
            self.quantized[name] = quantized
            if not floats:
                codes = self.add_node('Transpose', quantized.name, perm=TO_CHANNELS_FIRST)
                self.add_node('DequantizeLinear', codes, *quantized[1:], output=name)
        self._converted.add(name)

    def _get_floats(self, name: str) -> str:
        return self.floats.get(name) or self.add_node('Transpose', name, perm=TO_CHANNELS_LAST)

    def _find_activation_output(self, node: Any) -> str:
        """Return the output of the Relu or Relu6 after `node`, which its encoding's range implements, or its own."""
        clip = self.find_sole_consumer(node.output[0], 'Clip')
        relu6 = clip if clip and [self.constants.get(name) for name in clip.input[1:]] == [0, 6] else None
        return (self.find_sole_consumer(node.output[0], 'Relu') or relu6 or node).output[0]

    def _quantize_floats(self, name: str) -> QuantizedMap:
        """Return the float tensor `name` in uint8."""
        gains = self.statistics[name].compute_channel_gains()
        scale, zero_point = self.statistics[name].scale_channels(gains).compute_encoding()
        norm = self._find_layer_norm(name)
        scaled = self._add_layer_norm(norm, gains) if norm else self.add_node('Mul', self._get_floats(name), gains)
        return QuantizedMap(self.add_node('QuantizeLinear', scaled, scale, zero_point), scale / gains, zero_point)

    def _read_image_bytes(self, name: str) -> tuple[QuantizedMap, np.ndarray, np.ndarray] | None:
        """Return the input bytes if the tensor `name` is the normalized image, or else None.

        With them come the channel of `name` that each of theirs becomes, and each channel's mean minus the zero point.
        """
        constants = {}
        for op_type in ('Mul', 'Sub', 'Cast', 'Gather', 'Unsqueeze', 'Transpose'):
            if node := self.find_producer(name, op_type):
                name, constants[op_type] = node.input[0], self.find_constant_input(node)
        if name != 'image':
            return None
        order = np.argsort(constants.get('Gather', np.arange(3)))
        scales, means = (
            np.resize(np.float32(constants.get(key, default)), 3)[order] for key, default in (('Mul', 1), ('Sub', 0))
        )
        # Padding takes one value for all channels, which is within 12 levels of each of ImageNet's means.
        zero_point = np.uint8(means.mean().round().clip(0, 255))
        codes = self.add_node('Unsqueeze', name, np.array([0]))
        return QuantizedMap(codes, scales, zero_point), order, means - zero_point

    def _is_quantizable(self, conv: Any) -> bool:
        source, attributes = conv.input[0], read_attributes(conv)
        if (
            source not in self.statistics
            or not set(conv.input[1:]) <= self.constants.keys()
            or FLOAT_SCOPES.intersection(conv.name.split('/'))
        ):
            return False
        # Beside a LayerNormalization, a feature map has outlier channels, and a depthwise filter is faster in float.
        if self._find_layer_norm(source):
            return _is_patchwise(attributes)
        if any(is_transpose(node, TO_CHANNELS_LAST) for node in self.consumers[conv.output[0]]):
            return _is_patchwise(attributes) and max(attributes['kernel_shape']) == 1
        return attributes.get('group', 1) == 1 or source in self.quantized

    def _convert_conv(self, node: Any) -> None:
        if not self._is_quantizable(node):
            return
        output, attributes = self._find_activation_output(node), read_attributes(node)
        inputs, weights, scales, bias = self._quantize_operands(node)
        floats, is_pointwise = None, max(attributes['kernel_shape']) == 1
        if (
            _is_patchwise(attributes)
            and output == node.output[0]
            and (is_pointwise or self._find_layer_norm(node.input[0]))
        ):
            rows = inputs.name if is_pointwise else add_patches(self, inputs.name, attributes['kernel_shape'])
            matrix = self.add_node('Flatten', self.add_node('Transpose', weights, perm=[2, 3, 1, 0]), axis=3)
            operands: tuple[Any, ...] = rows, matrix, UNIT_SCALE, scales, inputs.zero_point, '', bias
            floats = self.add_node(f'{RUNTIME_DOMAIN}.MatMulIntegerToFloat', *operands)
            if not is_pointwise:  # it starts a ConvNeXt's stage, whose residual sums have outlier channels
                self._register_output(output, floats=floats)
                return
        scale, zero_point = encoding = self.statistics[output].compute_encoding()
        if self.find_sole_consumer(node.output[0], 'Gelu'):
            encoding = compute_gelu_input_encoding(float(scale) * (MAX_CODE - int(zero_point)))
        integer_bias = np.rint(bias / scales).astype(np.int32)
        operands = inputs.name, UNIT_SCALE, inputs.zero_point, weights, scales, np.int8(0), *encoding, integer_bias
        codes = self.add_node(f'{RUNTIME_DOMAIN}.QLinearConv', *operands, channels_last=1, **attributes)
        self._converted.add(node.output[0])
        self._register_output(output, QuantizedMap(codes, *encoding), floats)

    def _quantize_operands(self, conv: Any) -> tuple[QuantizedMap, str, np.ndarray, np.ndarray]:
        """Return the uint8 input of `conv`, its int8 weights' name, their scales times the input's, and its bias."""
        source, weights = conv.input[0], self.constants[conv.input[1]]
        bias = self.constants[conv.input[2]] if len(conv.input) > 2 else np.zeros(len(weights), np.float32)
        means = self.statistics[source].mean.mean(0)
        if image := self._read_image_bytes(source):
            inputs, order, offsets = image
            weights, means = weights[:, order], means[order]
        else:
            inputs, offsets = self.quantized.get(source) or self._quantize_floats(source), np.zeros(1)
        column_scales = np.reshape(inputs.scale, (1, -1, 1, 1))
        scales, bias = compute_weight_encoding(weights * column_scales, bias, means / inputs.scale, offsets)
        scaled = self.add_node('Mul', weights, column_scales) if column_scales.size > 1 else weights
        divisors = scales if column_scales.size > 1 else scales / inputs.scale
        codes = self.add_node('QuantizeLinear', scaled, divisors, np.zeros(len(weights), np.int8), axis=0)
        return inputs, codes, scales, bias

    def _convert_add(self, node: Any) -> None:
        output = self._find_activation_output(node)
        if output in self.statistics and all(name in self.quantized for name in node.input):
            encoding = self.statistics[output].compute_encoding()
            first, second = (self.quantized[name] for name in node.input)
            self._converted.add(node.output[0])
            total = self.add_node(f'{RUNTIME_DOMAIN}.QLinearAdd', *first, *second, *encoding)
            self._register_output(output, QuantizedMap(total, *encoding))
        elif all(name in self.floats or name in self.statistics for name in node.input) and self.floats.keys() & set(
            node.input
        ):
            self._register_output(node.output[0], floats=self.add_node('Add', *map(self._get_floats, node.input)))

    def _convert_gelu(self, node: Any) -> None:
        source, output = node.input[0], node.output[0]
        if source in self.quantized and self.find_producer(source, 'Conv') and self.find_sole_consumer(source, 'Gelu'):
            encoding = self.statistics[output].compute_encoding()
            codes = add_quantized_gelu(self, self.quantized[source], encoding)
            self._register_output(output, QuantizedMap(codes, *encoding))

    def _convert_max_pool(self, node: Any) -> None:
        if (inputs := self.quantized.get(node.input[0])) and len(node.output) == 1:
            pooled = self.add_node(f'{RUNTIME_DOMAIN}.NhwcMaxPool', inputs.name, **read_attributes(node))
            self._register_output(node.output[0], inputs._replace(name=pooled))

    def _convert_shape(self, node: Any) -> None:
        # A graph output is restored in any case, and a subgraph that starts from it has no uint8 tensor.
        if (inputs := self.quantized.get(node.input[0])) and not node.attribute and not self.is_output(node.input[0]):
            self.add_node(
                'Gather', self.add_node('Shape', inputs.name), np.array(TO_CHANNELS_FIRST), output=node.output[0]
            )
            self._converted.add(node.output[0])

    def _convert_resize(self, node: Any) -> None:
        """Upsample by gathering whole pixels and rows, since ONNX Runtime's Resize copies one byte at a time."""
        attributes, inputs = read_attributes(node), self.quantized.get(node.input[0])
        mode = [attributes.get(key) for key in ('mode', 'coordinate_transformation_mode', 'nearest_mode')]
        factors = self.constants.get(node.input[2], np.zeros(0))
        has_sizes = len(node.input) > 3
        if (
            not inputs
            or mode != [b'nearest', b'asymmetric', b'floor']
            or not (has_sizes or (factors.size and (factors % 1 == 0).all()))
        ):
            return
        resized, shape = inputs.name, self.add_node('Shape', inputs.name)
        for axis in (2, 1):
            length = self.add_node('Gather', shape, np.int64(axis))
            new_length = (
                self.add_node('Gather', node.input[3], np.int64(axis + 1))
                if has_sizes
                else self.add_node('Mul', length, np.int64(factors[axis + 1]))
            )
            products = self.add_node('Range', np.int64(0), self.add_node('Mul', length, new_length), length)
            resized = self.add_node('Gather', resized, self.add_node('Div', products, new_length), axis=axis)
        self._register_output(node.output[0], inputs._replace(name=resized))

    def _find_layer_norm(self, name: str) -> Any:
        """Return the LayerNormalization node if the tensor `name` is a feature map normalized over its channels."""
        node = self.find_producer(name, 'Transpose')
        norm = is_transpose(node, TO_CHANNELS_FIRST) and self.find_producer(node.input[0], 'LayerNormalization')
        is_match = (
            norm
            and is_transpose(self.producers.get(norm.input[0]), TO_CHANNELS_LAST)
            and [np.ndim(self.constants.get(parameter)) for parameter in norm.input[1:]] == [1, 1]
        )
        return norm if is_match else None

    def _convert_layer_norm(self, node: Any) -> None:
        if norm := self._find_layer_norm(node.output[0]):
            self._register_output(node.output[0], floats=self._add_layer_norm(norm, UNIT_SCALE))

    def _add_layer_norm(self, norm: Any, gains: Any) -> str:
        """Return the channels-last output of the node `norm`, multiplied by `gains`."""
        return add_layer_norm(self, norm, self._get_floats(self.producers[norm.input[0]].input[0]), gains)
