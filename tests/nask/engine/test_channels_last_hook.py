"""Tests of `ChannelsLastHook`."""

import copy
from types import SimpleNamespace

import torch

from nask.engine import ChannelsLastHook


def test_hook_converts_convolutions_on_supported_torch():
    model = torch.nn.Conv2d(4, 4, 3)
    ChannelsLastHook().before_run(SimpleNamespace(model=model))
    assert model.weight.is_contiguous(memory_format=torch.channels_last) == (torch.__version__ >= '2.11')


def test_hook_preserves_dbnet_gradients():
    from mmocr.models import DBHead

    reference, features = DBHead(64), torch.randn(2, 64, 16, 16)
    converted = copy.deepcopy(reference)
    ChannelsLastHook().before_run(SimpleNamespace(model=converted))
    for head in (reference, converted):
        sum(maps.mean() for maps in head(features, mode='loss')).backward()
    torch.testing.assert_close(
        *([parameter.grad for parameter in head.parameters()] for head in (reference, converted)), atol=1e-4, rtol=1e-2
    )
