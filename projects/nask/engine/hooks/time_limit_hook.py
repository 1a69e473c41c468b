"""A learning-rate schedule that ends within a time limit on any machine."""

import time
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmocr.registry import HOOKS


@HOOKS.register_module()
class TimeLimitHook(Hook):
    """Decay the learning rate to zero by the run's last iteration or its time limit, whichever comes first.

    It replaces `param_scheduler`, in a single-process `IterBasedTrainLoop`.

    Args:
        seconds: Time limit of the training loop.
        warm_up: Fraction of the run over which the learning rate first rises.
    """

    clock = staticmethod(time.monotonic)

    def __init__(self, seconds: float, warm_up: float = 0.05) -> None:
        self.seconds = seconds
        self.warm_up = warm_up

    def before_train(self, runner: Runner) -> None:
        """Record the start time and the base learning rates of `runner`."""
        self.start_time = self.clock()
        self.base_learning_rates = [group['lr'] for group in runner.optim_wrapper.optimizer.param_groups]

    def _compute_progress(self, runner: Runner) -> float:
        return max((self.clock() - self.start_time) / self.seconds, (runner.iter + 0.5) / runner.max_iters)

    def before_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        """Set the learning rates of `runner` from its progress."""
        progress = self._compute_progress(runner)
        factor = max(min(progress / self.warm_up, 1 - progress), 0)
        for group, base_rate in zip(runner.optim_wrapper.optimizer.param_groups, self.base_learning_rates, strict=True):
            group['lr'] = factor * base_rate

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        """Stop the training loop of `runner` once the time limit has passed."""
        runner.train_loop.stop_training = self._compute_progress(runner) >= 1
