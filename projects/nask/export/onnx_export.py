"""Traces torch modules into ONNX graphs, and writes the files that `nask_core.runtime.onnx_model` loads."""

import base64
import hashlib
import io
import json
import warnings
import zlib
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nask_core.errors import ModelError
from nask_core.io.atomic_write import translate_write_errors, write_atomically
from nask_core.runtime.onnx_model import FORMAT_VERSION, OPTIMIZED_PRODUCER, SETTINGS_KEY

OPSET = 17
MIN_WEIGHT_ELEMENTS = 256  # smaller tensors are constants
DynamicAxes = Mapping[int, str]  # the name of each axis whose length is variable


class _FunctionModule(nn.Module):
    def __init__(self, owner: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.owner, self.function = owner, function  # `owner` prefixes the names of the graph's initializers

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def trace_to_onnx(
    module: nn.Module,
    function: Callable[..., Any],
    inputs: Mapping[str, tuple[Tensor, DynamicAxes]],
    outputs: Mapping[str, DynamicAxes],
) -> Any:
    """Return the `onnx.ModelProto` of `function`, whose weights belong to `module`.

    Args:
        inputs: An example tensor and the dynamic axes of each input, by name.
        outputs: The dynamic axes of each output, by name.
    """
    import onnx

    content = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad(), redirect_stdout(io.StringIO()):
        warnings.simplefilter('ignore')  # the tracer warns about sizes that are in fact constant
        torch.onnx.export(
            _FunctionModule(module.to(memory_format=torch.contiguous_format), function).eval(),
            tuple(example for example, _ in inputs.values()),
            content,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={**{name: axes for name, (_, axes) in inputs.items()}, **outputs},
            opset_version=OPSET,
            # The dynamo exporter is not in torch 2.0, and needs an additional package.
            **({'dynamo': False} if torch.__version__ >= '2.5' else {}),  # type: ignore[arg-type]
        )
    model = onnx.load_from_string(content.getvalue())
    for output in model.graph.output:  # the names that the exporter infers for the other axes can be wrong
        for axis_index, axis in enumerate(output.type.tensor_type.shape.dim):
            if axis_index not in outputs[output.name]:
                axis.ClearField('dim_param')
    return model


@dataclass
class OnnxExport:
    """The content of an exported file.

    Attributes:
        graph: The main `onnx.ModelProto`.
        settings: The JSON settings of the pre- and postprocessing.
        weights: The source weights, whose hash is recorded.
        subgraphs: Further `onnx.ModelProto`s, by metadata key.
        tables: JSON values that are parsed on demand, by metadata key.
    """

    graph: Any
    settings: dict[str, Any]
    weights: Path
    subgraphs: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Any] = field(default_factory=dict)

    def convert_weights_to_float16(self) -> None:
        """Store the weight tensors as float16. They are cast back to float32 when the file is loaded."""
        from onnx import TensorProto, helper, numpy_helper

        models = self.graph, *self.subgraphs.values()
        # An optimized graph is loaded without constant folding, so it would repeat the casts in every call.
        for graph in (model.graph for model in models if model.producer_name != OPTIMIZED_PRODUCER):
            for tensor in graph.initializer:
                if is_weight_tensor(tensor):
                    name, half_name = tensor.name, f'{tensor.name}.half'
                    half_values = numpy_helper.to_array(tensor).astype(np.float16)
                    tensor.CopyFrom(numpy_helper.from_array(half_values, half_name))
                    graph.node.insert(0, helper.make_node('Cast', [half_name], [name], to=TensorProto.FLOAT))

    def write(self, destination: Path) -> None:
        """Write the main graph to `destination`, with the other fields in its metadata."""
        from onnx import helper

        settings = {'version': FORMAT_VERSION, 'weights_sha256': compute_sha256(self.weights), **self.settings}
        payloads = {name: zlib.compress(_to_compact_json(table).encode(), 9) for name, table in self.tables.items()}
        payloads |= {name: subgraph.SerializeToString() for name, subgraph in self.subgraphs.items()}
        metadata = {name: base64.b64encode(payload).decode() for name, payload in payloads.items()}
        metadata[SETTINGS_KEY] = _to_compact_json(settings)
        helper.set_model_props(self.graph, metadata)
        with translate_write_errors(destination):
            write_atomically(destination, self.graph.SerializeToString())


def is_weight_tensor(tensor: Any) -> bool:
    """Return whether the initializer `tensor` is a float32 matrix or filter, not a vector of biases or scales."""
    element_count = np.prod(tensor.dims)
    return (
        tensor.data_type == tensor.FLOAT and element_count >= MIN_WEIGHT_ELEMENTS and element_count > max(tensor.dims)
    )


def _to_compact_json(content: Any) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(',', ':'))


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def require_exact_type(component: object, expected_type: type) -> None:
    """Raise `ModelError` unless `component` is exactly an `expected_type`: a file cannot store a subclass's code."""
    if type(component) is not expected_type:
        raise ModelError(
            f'an exported model runs {expected_type.__name__}, and this config has {type(component).__name__}'
        )
