"""Points an exported graph at the tensors of its safetensors file, so that a pretrained model stores them once."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import TensorProto

from nask.export.graph_editing import GraphRewriter
from nask.export.onnx_export import OnnxExport, is_weight_tensor

HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header


def share_weights(export: OnnxExport) -> None:
    """Replace initializers of the main graph of `export` with ONNX external data in `export.weights`.

    The file must then be written beside the weights. Nodes that run once, when it is loaded, repeat what the export did
    to a stored tensor: a transposition, or a factor for each output channel, such as a folded batch norm's.
    """
    rewriter, stored_tensors = GraphRewriter(export.graph, 'shared'), list(_read_stored_tensors(export.weights))
    external_tensors = []
    for name in [tensor.name for tensor in export.graph.graph.initializer if is_weight_tensor(tensor)]:
        values = rewriter.constants[name]
        for offset, stored in stored_tensors:
            shape, stored_name = values.shape, f'{name}.half'
            if values.ndim == 2 and np.array_equal(values, stored.T):  # a linear layer's weight, for MatMul
                shape = stored.shape
                rewriter.add_node('Transpose', _add_cast(rewriter, stored_name), output=name)
            elif stored.size != values.size or len(stored) != len(values):
                continue
            elif np.array_equal(values, stored.reshape(shape)):
                _add_cast(rewriter, stored_name, name)
            elif (factors := _find_row_factors(values, stored)) is not None:
                rewriter.add_node('Mul', _add_cast(rewriter, stored_name), factors, output=name)
            else:
                continue
            tensor = TensorProto(
                name=stored_name, data_type=TensorProto.FLOAT16, dims=shape, data_location=TensorProto.EXTERNAL
            )
            for key, value in {'location': export.weights.name, 'offset': offset, 'length': stored.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            external_tensors.append(tensor)
            del rewriter.constants[name]
            break
    rewriter.nodes += export.graph.graph.node
    export.graph = rewriter.build_model()
    export.graph.graph.initializer.extend(external_tensors)


def _add_cast(rewriter: GraphRewriter, name: str, output: str | None = None) -> str:
    return rewriter.add_node('Cast', name, output=output, to=TensorProto.FLOAT)


def _find_row_factors(values: np.ndarray, stored: np.ndarray) -> np.ndarray | None:
    """Return the factors along the first axis that turn `stored` into `values`, or None if there are none."""
    stored = stored.reshape(values.shape).astype(np.float32)
    axes = tuple(range(1, values.ndim))
    products, squares = ((stored * other).sum(axes, np.float64, keepdims=True) for other in (values, stored))
    factors = (products / np.where(squares, squares, 1)).astype(np.float32)
    return factors if np.allclose(stored * factors, values, 1e-5, 1e-30) else None


def _read_stored_tensors(path: Path) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the byte offset and the values of each float16 tensor in the safetensors file at `path`."""
    content = path.read_bytes()
    data_offset = HEADER_LENGTH_BYTES + int.from_bytes(content[:HEADER_LENGTH_BYTES], 'little')
    for entry in json.loads(content[HEADER_LENGTH_BYTES:data_offset]).values():
        if entry.get('dtype') == 'F16':
            start, stop = (data_offset + offset for offset in entry['data_offsets'])
            yield start, np.frombuffer(content[start:stop], np.float16).reshape(entry['shape'])
