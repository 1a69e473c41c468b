"""Registered hooks, optimizers and schedulers for training with mmengine."""

from nask.engine.hooks.channels_last_hook import ChannelsLastHook
from nask.engine.hooks.checkpoint_hook import SafeCheckpointHook
from nask.engine.hooks.epoch_seed_hook import EpochSeedHook
from nask.engine.hooks.holdout_check_hook import HoldoutCheckHook
from nask.engine.hooks.score_threshold_hook import ScoreThresholdHook
from nask.engine.hooks.time_limit_hook import TimeLimitHook
from nask.engine.optimizers.muon import ConvMuon
from nask.engine.schedulers.warm_up import WarmUpLR

__all__ = [
    'ChannelsLastHook',
    'ConvMuon',
    'EpochSeedHook',
    'HoldoutCheckHook',
    'SafeCheckpointHook',
    'ScoreThresholdHook',
    'TimeLimitHook',
    'WarmUpLR',
]
