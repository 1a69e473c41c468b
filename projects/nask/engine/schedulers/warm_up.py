"""A learning-rate warm-up whose length adapts to the run's."""

from typing import Any

from mmengine.optim import LinearLR
from mmengine.registry import PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class WarmUpLR(LinearLR):
    """Raise the learning rate linearly over the first iterations of a run of any length.

    Set `by_epoch=False`, so that the runner passes the run's iteration count as `end`.

    Args:
        optimizer: The optimizer or its wrapper, which the runner passes.
        end: Number of iterations in the run.
        share: Fraction of the run that the warm-up takes.
        max_steps: Maximum number of warm-up iterations.
        start_factor: Learning-rate factor of the first iteration.
        **kwargs: Passed to mmengine's `LinearLR`.
    """

    def __init__(
        self,
        optimizer: Any,
        end: int,
        share: float = 0.1,
        max_steps: int = 100,
        start_factor: float = 0.05,
        **kwargs: Any,
    ) -> None:
        super().__init__(optimizer, start_factor=start_factor, end=max(min(round(share * end), max_steps), 2), **kwargs)
