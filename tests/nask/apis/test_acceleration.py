"""The optimizations for inference keep a model's output."""

import copy

import torch
from torch import nn

from nask.apis.acceleration import bypass_cudnn_for_depthwise


def test_only_depthwise_convolutions_bypass_cudnn_with_equal_output(monkeypatch):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3),
        nn.Conv2d(8, 8, 5, stride=2, padding=2, groups=8),
        nn.Conv2d(8, 16, (3, 1), padding=(2, 0), dilation=2, groups=8, bias=False),
        nn.Conv2d(16, 16, 3, padding=1, groups=16, padding_mode='reflect'),
        nn.Conv2d(16, 16, 3, padding='same', groups=16),
    )
    inputs = torch.randn(2, 3, 19, 24)
    expected = model(inputs)
    cudnn_flags, convolve = [], torch._convolution

    def record_call(*arguments, **flags):
        cudnn_flags.append(flags['cudnn_enabled'])
        return convolve(*arguments, **flags)

    monkeypatch.setattr(torch, '_convolution', record_call)
    bypass_cudnn_for_depthwise(model)
    torch.testing.assert_close(copy.deepcopy(model)(inputs), expected)
    assert cudnn_flags == [False, False]
