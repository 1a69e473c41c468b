"""A checkpoint hook with atomic writes and safe loading of untrusted checkpoints."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import BaseLoop, Runner
from mmocr.registry import HOOKS

from nask.compat.checkpoints import LOADS_WEIGHTS_ONLY, load_restricted


def _save_atomically(save: Callable[..., None], out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
    """Call `save` on a temporary file in `out_dir`, then rename that file to `filename`.

    It replaces `Runner.save_checkpoint`, so it keeps the parameter names of that method.
    """
    if '://' in str(out_dir):  # writes to an object store are already atomic
        return save(out_dir, filename, *args, **kwargs)
    partial_file = Path(out_dir, f'{filename}.part')
    try:
        save(out_dir, partial_file.name, *args, **kwargs)
        if is_main_process():
            with partial_file.open('rb+') as file:
                os.fsync(file.fileno())
            partial_file.replace(Path(out_dir, filename))
    finally:
        if is_main_process():
            partial_file.unlink(missing_ok=True)


def _validate_architecture(runner: Runner, state: dict[str, Any], config: str) -> None:
    """Raise `ValueError`, naming `config`, if `state` matches less than half of the model's parameters.

    mmengine would load the few tensors whose shapes match, and train the others from scratch.
    """
    parameters = dict(getattr(runner.model, 'module', runner.model).named_parameters())
    # Two architectures may share a backbone, which has most of the parameters but little that is task-specific.
    non_backbone_parameters = {
        name: parameter for name, parameter in parameters.items() if not name.startswith('backbone.')
    }
    for group in (parameters, non_backbone_parameters):
        matching_count = sum(
            parameter.numel()
            for name, parameter in group.items()
            if name in state and state[name].shape == parameter.shape
        )
        if matching_count < sum(parameter.numel() for parameter in group.values()) / 2:
            raise ValueError(f'{runner._load_from} has a different architecture from this config. Start from {config}.')


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """Save checkpoints as mmengine's `CheckpointHook` does, but atomically, and sanitize those that are loaded.

    mmengine overwrites the last checkpoint in place after each best validation. On `--resume`, it executes the config
    text in a checkpoint, and later deletes whatever path that checkpoint names as the best so far.

    Args:
        interval: Epochs or iterations between checkpoints; -1 disables periodic saving.
        by_epoch: Whether `interval` counts epochs.
        save_optimizer: Whether to save the optimizer's state.
        save_param_scheduler: Whether to save the parameter schedulers' state.
        out_dir: Parent directory for the checkpoints. `None` saves them in the runner's `work_dir`.
        max_keep_ckpts: Number of recent checkpoints to keep; -1 keeps all.
        save_last: Whether to save the final checkpoint regardless of `interval`.
        save_best: Key of the validation metric that selects the best checkpoint.
        rule: 'greater' or 'less': how `save_best` is compared.
        greater_keys: Metric keys for which `rule` defaults to 'greater'.
        less_keys: Metric keys for which `rule` defaults to 'less'.
        file_client_args: Deprecated form of `backend_args`.
        filename_tmpl: Template of the file names, with `{}` for the epoch or iteration.
        backend_args: Arguments of mmengine's file backend.
        published_keys: Checkpoint keys to copy into a published file after training.
        save_begin: Epoch or iteration at which saving starts.
        **kwargs: Passed to the runner's `save_checkpoint`.
    """

    def before_run(self, runner: Runner) -> None:
        """Make `runner` save atomically, select the checkpoint to resume, and reject an unsafe `load_from`."""
        if not isinstance(runner.save_checkpoint, partial):
            runner.save_checkpoint = partial(_save_atomically, runner.save_checkpoint)
        if runner._resume and isinstance(runner._train_loop, BaseLoop):  # a test is not resumed
            # mmengine would resume from `load_from`, a fine-tuning run's initial weights, and so restart the run.
            work_dir = Path(runner.work_dir)
            last_path = self._find_last_checkpoint(Path(self.out_dir, work_dir.name) if self.out_dir else work_dir)
            runner._resume = last_path is not None
            runner._load_from = last_path or runner._load_from
        path = Path(runner._load_from or '')
        if not LOADS_WEIGHTS_ONLY and path.is_file() and path.suffix.lower() != '.safetensors':
            load_restricted(path)  # raises on a file that mmengine would go on to unpickle without restriction

    def _find_last_checkpoint(self, work_dir: Path) -> str | None:
        """Return the path of the last complete checkpoint in `work_dir`, or `None`.

        `last_checkpoint` is empty if the run was killed while writing it, and stale if the directory has moved.
        """
        checkpoint_paths = list(work_dir.glob(self.filename_tmpl.format('*'))) if '{}' in self.filename_tmpl else []
        pointer_file = work_dir / 'last_checkpoint'
        recorded_path = work_dir / Path(pointer_file.read_text().strip()).name if pointer_file.is_file() else None
        if recorded_path in checkpoint_paths:
            return str(recorded_path)
        newest_path = max(checkpoint_paths, key=lambda path: path.stat().st_mtime_ns, default=None)
        return None if newest_path is None else str(newest_path)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        """Validate `checkpoint` against the model of `runner`, and remove its config text and untrusted paths."""
        if config := checkpoint.get('meta', {}).get('made_by'):
            _validate_architecture(runner, checkpoint['state_dict'], config)
        checkpoint.get('meta', {}).pop('config', None)
        state = checkpoint.get('message_hub', {}).get('runtime_info', {})
        directory = Path(self.out_dir or runner.work_dir)
        for key in [key for key in state if key.startswith('best_ckpt')]:
            path = Path(str(state[key]))
            if not (path.match('best_*') and path.is_file() and path.resolve().is_relative_to(directory.resolve())):
                del state[key]
        if 'keep_ckpt_ids' in state:
            state['keep_ckpt_ids'] = [int(step) for step in state['keep_ckpt_ids']]
