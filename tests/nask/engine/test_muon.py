"""Tests of `ConvMuon` and its orthogonalization."""

import pytest
import torch

from nask.engine.optimizers.muon import ConvMuon, orthogonalize_weights


@pytest.mark.parametrize('shape', [(16, 90), (90, 16)])
def test_orthogonalize_moves_singular_values_toward_one(shape):
    (result,) = orthogonalize_weights([torch.randn(shape) * torch.logspace(-1, 0, shape[1])], torch.float32)
    values = torch.linalg.svdvals(result)
    assert values.min() > 0.6
    assert values.max() < 1.3


def test_orthogonalize_batch_matches_individual_results():
    weights = [torch.randn(shape) for shape in [(16, 20, 3, 3), (200, 24, 1, 1), (32, 32), (160, 16, 3, 3)]]
    weights[0] = weights[0].contiguous(memory_format=torch.channels_last)
    for batched, weight in zip(orthogonalize_weights(weights, torch.float32), weights, strict=True):
        (individual,) = orthogonalize_weights([weight.flatten(1)], torch.float32)
        torch.testing.assert_close(batched, individual.reshape(weight.shape), atol=1e-4, rtol=0)


def test_muon_fits_channels_last_convolution_and_bias():
    teacher, student = (torch.nn.Conv2d(16, 16, 3).to(memory_format=torch.channels_last) for _ in range(2))
    optimizer = ConvMuon(student.parameters(), lr=0.02)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 100)
    for images in torch.randn(100, 4, 16, 12, 12):
        optimizer.zero_grad()
        (student(images) - teacher(images).detach()).square().mean().backward()
        optimizer.step()
        scheduler.step()
    for actual, expected in zip(student.parameters(), teacher.parameters(), strict=True):
        assert (actual - expected).norm() < 0.1 * expected.norm()
