"""Measures the value ranges of a float graph's feature maps, and derives 8-bit encodings from them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from nask.export.graph_editing import GraphRewriter
from nask_core.runtime.executor import count_usable_cores
from nask_core.runtime.onnx_model import OnnxGraph

MAX_CODE = 255
# Without VNNI, x86 adds two products in int16, which saturates above 2 * 255 * 64. Depthwise kernels use int32.
MAX_WEIGHT, MAX_DEPTHWISE_WEIGHT = 64, 127
MAX_BIAS = 2**30  # in int32
MIN_RANGE = 1e-6  # of a tensor that is zero on all calibration inputs
RANGE_QUANTILE = 0.75  # covering every input's extremes would quantize typical values too coarsely
MIN_CHANNEL_RANGE_RATIO = 0.01
REDUCTIONS: dict[str, Any] = {'ReduceMin': np.min, 'ReduceMax': np.max, 'ReduceMean': np.mean}


class ChannelStatistics(NamedTuple):
    """The statistics of a feature map, each (inputs, channels) over the calibration inputs."""

    minimum: np.ndarray
    maximum: np.ndarray
    mean: np.ndarray

    def compute_encoding(self) -> tuple[np.float32, np.uint8]:
        """Return the scale and zero point that cover the typical range of all channels."""
        low = -np.quantile(-self.minimum.min(1, initial=0), RANGE_QUANTILE)
        high = np.quantile(self.maximum.max(1, initial=0), RANGE_QUANTILE)
        scale = max(high - low, MIN_RANGE) / MAX_CODE
        return np.float32(scale), np.uint8(round(-low / scale))

    def compute_channel_gains(self) -> np.ndarray:
        """Return (channels,) factors that halve, in log scale, the differences between the channels' magnitudes.

        The next layer's weights take the other half, as in SmoothQuant (Xiao et al., 2023).
        """
        magnitudes = np.maximum(self.maximum, -self.minimum).max(0) + MIN_RANGE
        return np.maximum(magnitudes / magnitudes.max(), MIN_CHANNEL_RANGE_RATIO) ** np.float32(-0.5)

    def scale_channels(self, gains: np.ndarray) -> 'ChannelStatistics':
        """Return the statistics of the feature map multiplied by the positive (channels,) `gains`."""
        return ChannelStatistics(*(values * gains for values in self))


def compute_weight_encoding(
    weights: np.ndarray, bias: np.ndarray, input_means: np.ndarray, input_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (outputs,) scales of a convolution's int8 weights, and a bias that cancels their mean rounding error.

    Args:
        weights: The (outputs, channels / groups, height, width) filters, for inputs in units of their scales.
        bias: The (outputs,) float bias.
        input_means: The (channels,) mean inputs, in those units.
        input_offsets: What the int8 convolution's inputs exceed the float one's by, in those units.
    """
    group_count = len(input_means) // weights.shape[1]
    max_weight = MAX_DEPTHWISE_WEIGHT if weights.shape[:2] == (len(input_means), 1) and group_count > 1 else MAX_WEIGHT
    scales = np.maximum(abs(weights).max((1, 2, 3)) / max_weight, (abs(bias) + MIN_RANGE) / MAX_BIAS)

    def compute_response(filters: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        grouped = filters.sum((2, 3)).reshape(group_count, -1, filters.shape[1])
        return (grouped @ inputs.reshape(group_count, -1, 1)).ravel()

    codes = np.rint(weights / scales[:, None, None, None])
    error = compute_response(codes, input_means + input_offsets) * scales - compute_response(weights, input_means)
    return scales.astype(np.float32), (bias - error).astype(np.float32)


class RecordingGraph(OnnxGraph):
    """Runs the float `model`, and records the statistics of those of its (N, C, H, W) tensors that are in `names`."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        rewriter = GraphRewriter(model, 'statistic')
        self._reductions: dict[str, list[str]] = {}  # the output for each of `REDUCTIONS`, by tensor name
        self._records: dict[str, list[list[np.ndarray]]] = defaultdict(list)
        for node in model.graph.node:
            rewriter.nodes.append(node)
            for name in set(node.output).intersection(names):
                # NumPy reduces the batch, since ONNX Runtime is slow for axes that are not adjacent.
                self._reductions[name] = [rewriter.add_node(op, name, axes=[2, 3], keepdims=0) for op in REDUCTIONS]
        outputs = [*(output.name for output in model.graph.output), *chain(*self._reductions.values())]
        super().__init__(rewriter.build_model(outputs=outputs).SerializeToString(), count_usable_cores())

    def __call__(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Return the model's outputs for `inputs`, and record their statistics."""
        outputs = super().__call__(**inputs)
        for name, output_names in self._reductions.items():
            pairs = zip(output_names, REDUCTIONS.values(), strict=True)
            self._records[name].append([reduce(outputs.pop(output_name), 0) for output_name, reduce in pairs])
        return outputs

    def collect_statistics(self) -> dict[str, ChannelStatistics]:
        """Return the statistics of all calls so far, by tensor name."""
        return {name: ChannelStatistics(*np.stack(records, 1)) for name, records in self._records.items()}
