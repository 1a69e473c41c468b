"""A hook that reseeds the random number generators for each epoch."""

import numpy as np
from mmengine.dataset import worker_init_fn
from mmengine.hooks import Hook
from mmengine.runner import Runner, set_random_seed
from mmocr.registry import HOOKS


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Seed each epoch from the run's seed, the rank and the epoch index.

    mmengine gives a resumed run, and a restarted worker, the first epoch's seed, so they would repeat its samples.
    """

    def before_train_epoch(self, runner: Runner) -> None:
        """Reseed this process and the data loader of `runner`, except in the first epoch."""
        if runner.epoch == 0:
            return
        set_random_seed(int(np.random.SeedSequence([runner.seed, runner.rank, runner.epoch]).generate_state(1)[0]))
        loader = runner.train_dataloader
        if getattr(loader.worker_init_fn, 'func', None) is worker_init_fn:
            loader.worker_init_fn = None  # torch then seeds each worker from this process
