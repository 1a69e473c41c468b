"""A hook that gives other models the memory format that NASK trains in."""

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmocr.registry import HOOKS
from torch.nn.parallel import DistributedDataParallel


@HOOKS.register_module()
class ChannelsLastHook(Hook):
    """Convert the model to the channels-last memory format, which speeds up convolutions on CPUs and tensor cores."""

    def before_run(self, runner: Runner) -> None:
        """Convert the model of `runner`, on torch 2.11 or later."""
        # torch 2.0 computes incorrect channels-last gradients for DBNet's head; 2.11 is the earliest verified version.
        if torch.__version__ < '2.11':
            return
        runner.model.to(memory_format=torch.channels_last)
        if isinstance(runner.model, DistributedDataParallel):  # its gradient buckets have the old format
            runner.model = runner.wrap_model(runner.cfg.get('model_wrapper_cfg'), runner.model.module)
