"""Replaces operators whose kernels are slow in ONNX Runtime with faster ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nask.export.calibration import MAX_CODE
from nask.export.graph_editing import RUNTIME_DOMAIN, GraphRewriter, fold_constants, read_attributes

GELU_SLOPE, GELU_CUTOFF, GATE_MARGIN = 1.675, 2.9, 2  # the last is in codes of the sigmoid, at each end


def replace_slow_operators(model: Any) -> Any:
    """Return an equivalent of `model` with faster layer norms and sums of rows. It must run on a single thread."""
    rewriter = GraphRewriter(fold_constants(model), 'fast')
    for node in rewriter.model.graph.node:
        if node.op_type == 'LayerNormalization':
            add_layer_norm(rewriter, node, node.input[0], output=node.output[0])
        elif row_indices := _find_row_indices(rewriter, node):
            # ScatterND adds whole rows, without a lock for repeated indices.
            data, _, updates = node.input
            if crop := rewriter.find_producer(updates, 'Slice'):  # torch crops them to the indices' expanded shape
                updates = crop.input[0]
            rewriter.add_node('ScatterND', data, row_indices, updates, output=node.output[0], reduction='add')
        else:
            rewriter.nodes.append(node)
    return rewriter.build_model()


def _find_row_indices(rewriter: GraphRewriter, node: Any) -> str | None:
    """Return the name of the (rows, 1) indices if `node` is a `scatter_add` of a matrix's rows, or else None."""
    if node.op_type != 'ScatterElements' or read_attributes(node) != {'axis': 0, 'reduction': b'add'}:
        return None
    expansion = rewriter.find_producer(node.input[1], 'Expand')
    column = expansion and rewriter.find_producer(expansion.input[0], 'Unsqueeze')
    return column.output[0] if column and rewriter.find_constant_input(column) == 1 else None


def compute_gelu_input_encoding(max_value: float) -> tuple[np.float32, np.uint8]:
    """Return the scale and zero point that `add_quantized_gelu` requires, for inputs up to `max_value`."""
    zero_point = max(int(MAX_CODE * GELU_CUTOFF / (GELU_CUTOFF + max_value)), 1)
    return np.float32(GELU_CUTOFF / zero_point), np.uint8(zero_point)


def add_quantized_gelu(rewriter: GraphRewriter, inputs: tuple, encoding: tuple) -> str:
    """Add to `rewriter` the Gelu of the uint8 `inputs` (name, scale, zero point), and return its name, in `encoding`.

    It multiplies x by a sigmoid that is stretched to reach 0 at -`GELU_CUTOFF`, and saturates at 1. That is within
    0.012 of Gelu, and takes 40% of the time of FastGelu and QuantizeLinear.
    """
    name, scale, zero_point = inputs
    operands = name, np.float32(GELU_SLOPE * scale), zero_point, np.float32(1 / (MAX_CODE + GATE_MARGIN)), np.uint8(0)
    gate = rewriter.add_node(f'{RUNTIME_DOMAIN}.QLinearSigmoid', *operands)
    gate_encoding = np.float32(1 / (MAX_CODE - GATE_MARGIN)), np.uint8(GATE_MARGIN)
    return rewriter.add_node(f'{RUNTIME_DOMAIN}.QLinearMul', *inputs, gate, *gate_encoding, *encoding)


def add_patches(rewriter: GraphRewriter, source: str, patch_shape: Sequence[int]) -> str:
    """Add to `rewriter` the channels-last map `source` with each patch of `patch_shape` as a pixel; return its name."""
    slices = []
    for starts in np.array(list(np.ndindex(*patch_shape))):
        stops = starts + 1 - patch_shape  # from the end, to drop incomplete patches
        bounds = starts, np.where(stops, stops, np.iinfo(np.int32).max)
        slices.append(rewriter.add_node('Slice', source, *bounds, np.array([1, 2]), np.array(patch_shape)))
    return rewriter.add_node('Concat', *slices, axis=3)


def add_layer_norm(rewriter: GraphRewriter, norm: Any, source: str, gains: Any = 1, output: str | None = None) -> str:
    """Add to `rewriter` the LayerNormalization node `norm` of `source`, times `gains`. Return the name `output`."""
    weights, bias = (rewriter.constants[name] * gains for name in norm.input[1:])
    rows = rewriter.add_node('Reshape', source, np.array([1, -1, len(weights)]))
    # This kernel is four times as fast as LayerNormalization's. It normalizes a sum, here of twice the input.
    epsilon = 4 * read_attributes(norm).get('epsilon', 1e-5)
    operator = f'{RUNTIME_DOMAIN}.SkipLayerNormalization'
    normalized = rewriter.add_node(operator, rows, rows, weights, bias, epsilon=epsilon)
    return rewriter.add_node('Reshape', normalized, rewriter.add_node('Shape', source), output=output)
