"""Generic edits of ONNX graphs: building nodes, extracting a subgraph, folding constants and optimizing."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from nask_core.runtime.onnx_model import OPTIMIZED_PRODUCER, OnnxGraph, create_session_options

RUNTIME_DOMAIN = 'com.microsoft'  # ONNX Runtime's own operators
TO_CHANNELS_LAST, TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


class GraphRewriter:
    """Indexes the nodes of the `onnx.ModelProto` `model`, and collects the nodes that replace them.

    Args:
        prefix: Starts the name of each new tensor. It must differ between rewrites of one model.
    """

    def __init__(self, model: Any, prefix: str) -> None:
        self.model, self._prefix, self._tensor_count = model, prefix, 0
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.producers = {name: node for node in model.graph.node for name in node.output}
        self.consumers: dict[str, list[Any]] = defaultdict(list)
        for node in model.graph.node:
            for name in _list_inputs(node):
                self.consumers[name].append(node)
        self.nodes: list[Any] = []

    def add_node(
        self, operator: str, *inputs: str | np.ndarray | np.generic, output: str | None = None, **attributes: Any
    ) -> str:
        """Append a node of `operator`, and return the name of its `output`. `inputs` are tensor names or constants."""
        domain, _, op_type = operator.rpartition('.')
        input_names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        output = output or self._create_name()
        self.nodes.append(helper.make_node(op_type, input_names, [output], domain=domain, **attributes))
        return output

    def add_constant(self, values: np.ndarray | np.generic) -> str:
        """Add an initializer with `values`, and return its name."""
        name = self._create_name()
        self.constants[name] = np.asarray(values)
        return name

    def is_output(self, name: str) -> bool:
        """Return whether the tensor `name` is an output of the graph."""
        return any(output.name == name for output in self.model.graph.output)

    def find_producer(self, name: str, op_type: str) -> Any:
        """Return the node that outputs the tensor `name` if it has `op_type`, or else None."""
        node = self.producers.get(name)
        return node if node is not None and node.op_type == op_type else None

    def find_sole_consumer(self, name: str, op_type: str) -> Any:
        """Return the node of `op_type` that is the only use of the tensor `name`, or else None."""
        nodes = self.consumers[name]
        return nodes[0] if len(nodes) == 1 and nodes[0].op_type == op_type and not self.is_output(name) else None

    def find_constant_input(self, node: Any) -> np.ndarray | None:
        """Return the value of the first constant input of `node`, or None if it has none or is None."""
        names = () if node is None else node.input
        return next((self.constants[name] for name in names if name in self.constants), None)

    def build_model(self, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None) -> Any:
        """Return the collected nodes that compute `outputs` from `inputs`, by default the original's, as a model."""
        graph = self.model.graph
        value_infos = {value.name: value for value in (*graph.input, *graph.output)}
        inputs = [value.name for value in graph.input] if inputs is None else inputs
        outputs = [value.name for value in graph.output] if outputs is None else outputs
        required_names = set(outputs)
        nodes: list[Any] = []
        for node in reversed(self.nodes):
            if required_names.intersection(node.output).difference(inputs):
                nodes.insert(0, node)
                required_names.update(_list_inputs(node))
        new_graph = helper.make_graph(
            nodes,
            graph.name,
            [value_infos[name] for name in inputs],
            [value_infos.get(name, onnx.ValueInfoProto(name=name)) for name in outputs],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in required_names],
        )
        opsets = {opset.domain: opset.version for opset in self.model.opset_import}
        opsets |= {node.domain: 1 for node in nodes if node.domain == RUNTIME_DOMAIN}
        opset_ids = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(new_graph, ir_version=self.model.ir_version, opset_imports=opset_ids)

    def _create_name(self) -> str:
        self._tensor_count += 1
        return f'{self._prefix}{self._tensor_count}'


def _list_inputs(node: Any) -> list[str]:
    """Return the names of the tensors that `node` reads, including those that the branches of an If read."""
    inner_nodes = [inner for attribute in node.attribute for inner in attribute.g.node]
    return [*node.input, *(name for inner in inner_nodes for name in _list_inputs(inner))]


def read_attributes(node: Any) -> dict[str, Any]:
    """Return the attribute values of `node`, by name."""
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def is_transpose(node: Any, permutation: Sequence[int]) -> bool:
    """Return whether `node`, which may be None, transposes its input by `permutation`."""
    return node is not None and node.op_type == 'Transpose' and read_attributes(node).get('perm') == permutation


def extract_graph(model: Any, inputs: Sequence[str], outputs: Sequence[str]) -> Any:
    """Return the part of `model` that computes the tensors `outputs` from its inputs or outputs named in `inputs`."""
    rewriter = GraphRewriter(model, '')
    rewriter.nodes += model.graph.node
    return rewriter.build_model(inputs, outputs)


def fold_constants(model: Any) -> Any:
    """Return `model` with an initializer in place of each tensor that depends on no input."""
    rewriter = GraphRewriter(model, '')
    constant_names = {'', *rewriter.constants}  # the empty name is an omitted input
    for node in model.graph.node:
        if constant_names.issuperset(_list_inputs(node)):
            constant_names.update(node.output)
        else:
            rewriter.nodes.append(node)
    used_names = {name for node in rewriter.nodes for name in _list_inputs(node)}
    if folded_names := sorted(used_names & constant_names & rewriter.producers.keys() - {''}):
        rewriter.constants |= OnnxGraph(extract_graph(model, [], folded_names).SerializeToString(), 1)()
    return rewriter.build_model()


def optimize_graph(model: Any) -> Any:
    """Return `model` after the optimizations of ONNX Runtime that suit any hardware, so that it loads faster."""
    with TemporaryDirectory() as directory:
        options = create_session_options(1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(directory, 'optimized.onnx'))
        onnxruntime.InferenceSession(fold_constants(model).SerializeToString(), options, ['CPUExecutionProvider'])
        graph = onnx.load(options.optimized_model_filepath).graph
    # ONNX Runtime's own file imports every operator set that it knows, which an earlier release would reject.
    optimized = fold_constants(helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import))
    # A float convolution gains from a layout that depends on the CPU, unless it is pointwise.
    if all(max(read_attributes(node)['kernel_shape']) == 1 for node in graph.node if node.op_type == 'Conv'):
        optimized.producer_name = OPTIMIZED_PRODUCER
    return optimized
