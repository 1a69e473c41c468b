"""Rewrites the default PP-OCR recognizer so that its large matrix products run in int8.

Activations are quantized dynamically, for each crop, so no calibration data is needed.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

RUNTIME_DOMAIN = 'com.microsoft'
MAX_WEIGHT = 63  # with 7-bit weights, the accumulators cannot overflow on CPUs that lack VNNI instructions
# Two pointwise convolutions with biases, around a GELU. They take two thirds of the time in float32.
FEED_FORWARD_OPERATORS = ['Conv', 'Add', 'Div', 'Erf', 'Add', 'Mul', 'Mul', 'Conv', 'Add']
CLASSIFIER_OPERATORS = ['MatMul', 'Add', 'Softmax']


def quantize_recognizer(content: bytes) -> bytes:
    """Return the serialized ONNX model `content` with int8 feed-forward blocks and an int8 classifier."""
    model = onnx.load_from_string(content)
    graph = model.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}

    def build_linear(input_name: str, product: NodeProto, addition: NodeProto, output_name: str) -> NodeProto:
        weights, bias = (numpy_helper.to_array(tensors[node.input[1]]) for node in (product, addition))
        weights = weights.squeeze((2, 3)).T if product.op_type == 'Conv' else weights
        scales = np.abs(weights).max(0).clip(1e-9) / MAX_WEIGHT
        names = [f'{output_name}/{suffix}' for suffix in ('weights', 'scales', 'bias')]
        for name, array in zip(names, (np.rint(weights / scales).astype(np.int8), scales, bias.ravel()), strict=True):
            graph.initializer.append(numpy_helper.from_array(array, name))
        inputs = [input_name, *names[:2], '', names[2]]  # the zero point is omitted
        return helper.make_node('DynamicQuantizeMatMul', inputs, [output_name], domain=RUNTIME_DOMAIN)

    pending, nodes = _remove_identities(graph.node, graph.output[0].name), []
    while pending:
        operators = [node.op_type for node in pending[: len(FEED_FORWARD_OPERATORS)]]
        if operators == FEED_FORWARD_OPERATORS:
            block, pending = pending[: len(operators)], pending[len(operators) :]
            names = [node.output[0] for node in block]
            nodes += [
                helper.make_node('Transpose', block[0].input[:1], [names[0]], perm=[0, 2, 3, 1]),
                build_linear(names[0], block[0], block[1], names[1]),
                helper.make_node('FastGelu', [names[1]], [names[2]], domain=RUNTIME_DOMAIN),
                build_linear(names[2], block[-2], block[-1], names[-2]),
                helper.make_node('Transpose', [names[-2]], [names[-1]], perm=[0, 3, 1, 2]),
            ]
        elif operators == CLASSIFIER_OPERATORS:
            product, addition, *pending = pending
            nodes.append(build_linear(product.input[0], product, addition, addition.output[0]))
        else:
            nodes.append(pending.pop(0))
    used_names = {name for node in nodes for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used_names:
            del graph.initializer[index]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid(RUNTIME_DOMAIN, 1))
    return model.SerializeToString()


def _remove_identities(nodes: Sequence[NodeProto], output_name: str) -> list[NodeProto]:
    """Return the sorted `nodes` without the `Identity` nodes that do not produce the graph's `output_name`."""
    sources: dict[str, str] = {}
    remaining = []
    for node in nodes:
        node.input[:] = [sources.get(name, name) for name in node.input]
        if node.op_type == 'Identity' and node.output[0] != output_name:
            sources[node.output[0]] = node.input[0]
        else:
            remaining.append(node)
    return remaining
