"""Rewrites a traced float graph in the fewer, larger operators that quantization recognizes."""

import math
from typing import Any

import numpy as np

from nask.export.graph_editing import (
    RUNTIME_DOMAIN,
    TO_CHANNELS_FIRST,
    TO_CHANNELS_LAST,
    GraphRewriter,
    fold_constants,
    is_transpose,
    read_attributes,
)

GELU = f'{RUNTIME_DOMAIN}.Gelu'


def fuse_layers(model: Any) -> Any:
    """Return an equivalent of `model` with Gelu nodes, and convolutions for the linear layers on feature maps."""
    return _fold_channel_scales(_convert_linear_layers(_fuse_gelu(fold_constants(model))))


def _fuse_gelu(model: Any) -> Any:
    rewriter = GraphRewriter(model, 'gelu')
    for node in model.graph.node:
        if source := _match_gelu(rewriter, node):
            rewriter.add_node(GELU, source, output=node.output[0])
        else:
            rewriter.nodes.append(node)
    return rewriter.build_model()


def _match_gelu(rewriter: GraphRewriter, node: Any) -> str | None:
    """Return the name of x if `node` outputs x * (erf(x / sqrt(2)) + 1) * 0.5, as torch exports it, or else None."""
    half = node if node.op_type == 'Mul' else None
    product = half and rewriter.find_producer(half.input[0], 'Mul')
    addition = product and rewriter.find_producer(product.input[1], 'Add')
    erf = addition and rewriter.find_producer(addition.input[0], 'Erf')
    division = erf and rewriter.find_producer(erf.input[0], 'Div')
    if not (product and division) or division.input[0] != product.input[0]:
        return None
    for step, expected in ((half, 0.5), (addition, 1), (division, math.sqrt(2))):
        if (constant := rewriter.find_constant_input(step)) is None or not np.allclose(constant, expected):
            return None
    return division.input[0]


def _convert_linear_layers(model: Any) -> Any:
    """Return `model` with the linear layers after a channels-last LayerNormalization as channels-first convolutions."""
    rewriter = GraphRewriter(model, 'linear')
    channels_first: dict[str, str] = {}  # the equivalent of each channels-last tensor
    for node in model.graph.node:
        source, output = channels_first.get(node.input[0]), node.output[0]
        if source and is_transpose(node, TO_CHANNELS_FIRST):
            rewriter.add_node('Identity', source, output=output)
            continue
        rewriter.nodes.append(node)  # it is pruned unless another consumer requires channels-last
        if node.op_type == 'LayerNormalization' and is_transpose(
            rewriter.producers.get(node.input[0]), TO_CHANNELS_LAST
        ):
            channels_first[output] = rewriter.add_node('Transpose', output, perm=TO_CHANNELS_FIRST)
        elif source and node.op_type == 'Gelu':
            channels_first[output] = rewriter.add_node(GELU, source)
        elif source and node.op_type == 'MatMul':
            addition = rewriter.find_sole_consumer(output, 'Add')
            weights, bias = rewriter.find_constant_input(node), rewriter.find_constant_input(addition)
            if weights is not None and bias is not None and bias.shape == weights.shape[1:]:
                channels_first[addition.output[0]] = rewriter.add_node(
                    'Conv', source, weights.T[..., None, None], bias, kernel_shape=[1, 1]
                )
    return _remove_identities(rewriter.build_model())


def _remove_identities(model: Any) -> Any:
    rewriter = GraphRewriter(model, '')
    sources: dict[str, str] = {}
    for node in model.graph.node:
        node.input[:] = [sources.get(name, name) for name in node.input]
        if node.op_type == 'Identity':
            sources[node.output[0]] = node.input[0]
        rewriter.nodes.append(node)
    return rewriter.build_model()


def _fold_channel_scales(model: Any) -> Any:
    """Return `model` with each constant per-channel factor after a convolution folded into its weights and bias."""
    rewriter = GraphRewriter(model, 'scaled')
    for node in model.graph.node:
        conv = node.op_type == 'Mul' and rewriter.find_producer(node.input[0], 'Conv')
        factors = rewriter.find_constant_input(node)
        if (
            conv
            and factors is not None
            and factors.shape[-2:] == (1, 1)
            and set(conv.input[1:]) <= rewriter.constants.keys()
        ):
            parameters = [(rewriter.constants[name].T * factors.ravel()).T for name in conv.input[1:]]
            rewriter.add_node(
                'Conv', conv.input[0], *parameters, output=node.output[0], name=conv.name, **read_attributes(conv)
            )
        else:
            rewriter.nodes.append(node)
    return rewriter.build_model()
