"""Counts a detector's operations on one input."""

import warnings
from collections.abc import Sequence

import torch
from mmengine.analysis import FlopAnalyzer
from mmocr.structures import TextDetDataSample
from torch import Tensor, nn


class _TensorMode(nn.Module):
    """Binds `data_samples` to a detector, since a JIT trace accepts only tensors as arguments."""

    def __init__(self, detector: nn.Module, data_samples: Sequence[TextDetDataSample]) -> None:
        super().__init__()
        self.detector, self.data_samples = detector, data_samples

    def forward(self, inputs: Tensor) -> object:
        return self.detector(inputs, self.data_samples, mode='tensor')


@torch.no_grad()
def count_flops(model: nn.Module, inputs: Tensor, data_samples: Sequence[TextDetDataSample]) -> int:
    """Return the multiply-adds of an MMOCR detector on one batch, by the rules of mmengine's counter.

    It counts what the outputs of `mode='tensor'` depend on, so it is 0 for DRRG, whose mode returns no tensor.

    Args:
        model: A detector in eval mode. A NASK's second stage is counted on the proposals for `inputs`.
        inputs: (N, 3, H, W), from the model's `data_preprocessor`.
        data_samples: The batch's samples, each with its `img_shape`.
    """
    analyzer = FlopAnalyzer(_TensorMode(model, data_samples), inputs)
    analyzer.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # the trace is valid for this input only, as intended
        return int(analyzer.total())
