"""Muon (Jordan et al., 2024) for convolutional networks, using timm's orthogonalization.

`timm.optim.Muon` always computes in bfloat16, which makes a step 17 times as slow on a CPU that has to emulate it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor
from torch.optim.adamw import adamw

from nask.compat.cpu_amp import has_bfloat16

NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
NEWTON_SCHULZ_STEPS = 5
MIN_MATRIX_SIDE = 16  # narrower weights are depthwise filters and output layers, which train better with AdamW
ADAMW_STEP_RMS = 0.2


def _get_matrix_sides(weight: Tensor) -> list[int]:
    """Return the shorter and the longer side of `weight` when it is flattened to a matrix."""
    return sorted([len(weight), weight.numel() // len(weight)])


def orthogonalize_weights(weights: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Return each of the `weights` with its singular values, as a matrix, moved close to 1, computed in `dtype`.

    They are iterated as one zero-padded batch. The padding stays zero and does not affect the results.
    """
    from timm.optim.muon import zeropower_via_newtonschulz  # slow to import

    def get_weight_view(matrix: Tensor, weight: Tensor) -> Tensor:
        short_side, long_side = _get_matrix_sides(weight)
        block = matrix[:short_side, :long_side]
        return (block if short_side == len(weight) else block.T).unflatten(1, weight.shape[1:])

    batch = weights[0].new_zeros(
        len(weights), *map(max, zip(*map(_get_matrix_sides, weights), strict=True)), dtype=dtype
    )
    for matrix, weight in zip(batch, weights, strict=True):
        get_weight_view(matrix, weight).copy_(weight)
    orthogonalized = zeropower_via_newtonschulz(
        batch.squeeze(0), NEWTON_SCHULZ_STEPS, [NEWTON_SCHULZ_COEFFICIENTS], eps=1e-12, dtype=dtype
    )
    return list(map(get_weight_view, orthogonalized.reshape(batch.shape), weights))


def _group_into_batches(weights: Sequence[Tensor]) -> Iterable[list[int]]:
    """Return lists of indices into `weights` that are orthogonalized together.

    On a GPU, fewer kernel launches outweigh the cost of padding. On a CPU they do not, so each batch has one weight.
    """
    batches = defaultdict(list)
    for index, weight in enumerate(weights):
        batches[index if weight.device.type == 'cpu' else (_get_matrix_sides(weight)[0] - 1).bit_length()].append(index)
    return batches.values()


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.Optimizer):
    """Optimize dense convolutions and linear layers with orthogonalized momentum, and other parameters with AdamW.

    Updates are scaled to AdamW's typical RMS, so one learning rate and one weight decay serve both.

    Args:
        params: Parameters or parameter groups to optimize.
        lr: Learning rate.
        weight_decay: Decoupled weight decay, which does not apply to one-dimensional parameters.
        momentum: Muon's momentum, and AdamW's beta1.
        bfloat16: Whether to orthogonalize in bfloat16, as Muon's authors do, on a device with native support for it.
    """

    def __init__(
        self, params: Iterable[Any], lr: float, weight_decay: float = 0, momentum: float = 0.9, bfloat16: bool = False
    ) -> None:
        self.bfloat16 = bfloat16
        super().__init__(params, {'lr': lr, 'weight_decay': weight_decay, 'momentum': momentum})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load `state_dict`, and keep its step counters on the CPU."""
        super().load_state_dict(state_dict)
        for state in self.state.values():
            if 'step' in state:
                state['step'] = state['step'].cpu()  # on a GPU, reading each counter would synchronize

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Update all parameters that have a gradient, and return the loss from `closure` if it is given."""
        loss = torch.enable_grad()(closure)() if closure else None
        # mmengine creates one group per parameter, so parameters with equal settings are regrouped.
        weights_by_settings = defaultdict(list)
        for group in self.param_groups:
            for weight in group['params']:
                if weight.grad is not None:
                    is_matrix = weight.ndim > 1 and min(weight.shape[:2]) >= MIN_MATRIX_SIDE
                    decay = group['weight_decay'] if weight.ndim > 1 else 0
                    weights_by_settings[is_matrix, group['lr'], decay, group['momentum']].append(weight)
        for (is_matrix, *settings), weights in weights_by_settings.items():
            (self._apply_muon_step if is_matrix else self._apply_adamw_step)(weights, *settings)
        return loss

    def _apply_muon_step(self, weights: list[Any], lr: float, decay: float, momentum: float) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]['mean'] = torch.zeros_like(weight)
        grads, means = [weight.grad for weight in weights], [self.state[weight]['mean'] for weight in weights]
        torch._foreach_lerp_(means, grads, 1 - momentum)
        directions = torch._foreach_lerp(grads, means, momentum)
        torch._foreach_mul_(weights, 1 - lr * decay)
        dtype = torch.bfloat16 if self.bfloat16 and has_bfloat16(weights[0].device) else weights[0].dtype
        for batch in _group_into_batches(weights):
            updates = orthogonalize_weights([directions[index] for index in batch], dtype)
            for index, update in zip(batch, updates, strict=True):
                weights[index].sub_(update, alpha=lr * ADAMW_STEP_RMS * _get_matrix_sides(update)[1] ** 0.5)

    def _apply_adamw_step(self, weights: list[Any], lr: float, decay: float, momentum: float) -> None:
        states = [self.state[weight] for weight in weights]
        for weight, state in zip(weights, states, strict=True):
            if not state:
                state.update(mean=torch.zeros_like(weight), square=torch.zeros_like(weight), step=torch.tensor(0.0))
        means, squares, steps = ([state[name] for state in states] for name in ('mean', 'square', 'step'))
        adamw(
            weights,
            [weight.grad for weight in weights],
            means,
            squares,
            [],
            steps,
            foreach=True,
            amsgrad=False,
            beta1=momentum,
            beta2=0.99,
            lr=lr,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )
