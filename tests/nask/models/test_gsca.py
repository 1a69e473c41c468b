"""Tests of GSCA and its neck."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from nask.models import GSCA, GSCANeck


def randomize_gain(module):
    """Return `module` in evaluation mode, with each GSCA's zero-initialized `gain` randomized."""
    for gsca in module.modules():
        if isinstance(gsca, GSCA):
            torch.nn.init.normal_(gsca.gain)
    return module.eval()


def apply_full_affinity_matrix(gsca, features):
    """Return the paper's Equations 1 to 4 for `features`, with the two normalizations that `GSCA` adds."""
    batch_size, channels = features.shape[:2]
    theta, phi, q = (conv(features).reshape(batch_size, gsca.groups, -1, 1) for conv in (gsca.theta, gsca.phi, gsca.q))
    affinity = theta @ phi.mT
    assert affinity.shape[2:] == (features[0].numel() // gsca.groups,) * 2
    attended = (affinity @ q / affinity.shape[-1]).reshape(features.shape)
    weights = channels * gsca.excite(features.mean((2, 3))).softmax(1)
    return features + (gsca.gain * weights)[:, :, None, None] * attended


@pytest.mark.parametrize('groups', [1, 2, 4, 12])
def test_gsca_equals_full_affinity_matrix(groups):
    gsca, features = randomize_gain(GSCA(12, groups)), torch.randn(2, 12, 5, 7) + 1
    result = gsca(features)
    assert (result - features).abs().mean() > 1e-2
    assert_close(result, apply_full_affinity_matrix(gsca, features))


def test_gsca_starts_as_identity_with_nonzero_gradient():
    gsca, features = GSCA(8), torch.randn(2, 8, 4, 4)
    result = gsca(features)
    assert torch.equal(result, features)
    result.square().sum().backward()
    assert gsca.gain.grad.abs().min() > 0


def test_gsca_output_is_independent_of_map_size():
    # The matrix for the large map would have 10 ** 12 entries.
    gsca, features = randomize_gain(GSCA(8)), torch.randn(1, 8, 5, 4)
    assert_close(gsca(features.tile(1, 1, 160, 160))[..., :5, :4], gsca(features), atol=1e-3, rtol=1e-3)


def test_neck_output_ignores_padding():
    neck, features = randomize_gain(GSCANeck([8], [8], dict(type='GSCA'))), torch.randn(1, 8, 3, 5)
    padded = F.pad(features, (0, 2, 0, 6), value=9)
    assert_close(neck([padded], torch.tensor([[3 / 9, 5 / 7]]))[..., :3, :5], neck([features]))
    assert not torch.allclose(neck([padded])[..., :3, :5], neck([features]), atol=1e-3)


def test_gsca_rejects_groups_that_do_not_divide_channels():
    with pytest.raises(ValueError, match='divisor of channels=10, got 4'):
        GSCA(10, 4)
