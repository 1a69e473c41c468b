"""Tests of `WarmUpLR`."""

import pytest
import torch

from nask.engine import WarmUpLR


@pytest.mark.parametrize(('iteration_count', 'expected_warm_up_count'), [(5, 1), (200, 19), (100_000, 99)])
def test_warm_up_length_scales_with_run_length(iteration_count, expected_warm_up_count):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    scheduler, rates = WarmUpLR(optimizer, end=iteration_count, by_epoch=False), []
    for _ in range(150):
        rates.append(optimizer.param_groups[0]['lr'])
        optimizer.step()
        scheduler.step()
    assert sum(rate < 0.999 for rate in rates) == expected_warm_up_count
    assert rates == sorted(rates) and rates[-1] == pytest.approx(1)
