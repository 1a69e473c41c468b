"""A hook that selects the score threshold on validation data and saves it with the weights."""

from pathlib import Path
from typing import Any

import torch
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import CheckpointLoader, Runner, save_checkpoint
from mmocr.registry import HOOKS


@HOOKS.register_module()
class ScoreThresholdHook(Hook):
    """Validate without a score threshold, and store the threshold that `ThresholdSweepMetric` selects in the model.

    Args:
        metric: Key of the validation result that holds the threshold.
        postprocessor: Name of the submodule that has a `score_threshold` buffer and a `keep_all` flag.
    """

    priority = 'LOW'  # after EMAHook has swapped its weights, and before CheckpointHook saves the best

    def __init__(self, metric: str = 'sweep/threshold', postprocessor: str = 'fox_head.postprocessor') -> None:
        self.metric = metric
        self.postprocessor = postprocessor
        self.last_saved_iteration: int | None = None

    def _get_postprocessor(self, runner: Runner) -> Any:
        return getattr(runner.model, 'module', runner.model).get_submodule(self.postprocessor)

    def before_val(self, runner: Runner) -> None:
        """Disable the score threshold in the model of `runner`."""
        self._get_postprocessor(runner).keep_all = True

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        """Store the threshold from `metrics` in the model of `runner`, and in this iteration's checkpoint."""
        if not metrics or self.metric not in metrics:
            raise KeyError(f'metric={self.metric!r} is missing: add ThresholdSweepMetric to val_evaluator.')
        postprocessor = self._get_postprocessor(runner)
        postprocessor.keep_all = False
        postprocessor.score_threshold.fill_(metrics[self.metric])
        if self.last_saved_iteration == runner.iter:
            self._update_last_checkpoint(runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        """Write the current threshold of the model of `runner` into `checkpoint`."""
        self.last_saved_iteration = checkpoint['meta']['iter']
        self._write_threshold(runner, checkpoint)

    def _write_threshold(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        # EMAHook would save an average of past thresholds, which is not optimal for any of the weights.
        threshold = torch.tensor(float(self._get_postprocessor(runner).score_threshold))
        key = f'{self.postprocessor}.score_threshold'
        checkpoint['state_dict'][key] = threshold
        if 'ema_state_dict' in checkpoint:
            checkpoint['ema_state_dict'][f'module.{key}'] = threshold

    @master_only
    def _update_last_checkpoint(self, runner: Runner) -> None:
        """Rewrite the last checkpoint, which has the previous threshold since mmengine saves before it validates."""
        path = runner.message_hub.get_info('last_ckpt')
        if path is None or not Path(path).is_file():
            return
        checkpoint = CheckpointLoader.load_checkpoint(path, map_location='cpu')
        self._write_threshold(runner, checkpoint)
        save_checkpoint(checkpoint, f'{path}.part')
        Path(f'{path}.part').replace(path)
