"""Train configs under float16 on a real or fake CUDA device, then resume, validate and test them."""

import json
from pathlib import Path

import torch
from mmengine.runner import Runner

from config_files import read_config


def train_config(path, duration, resume):
    config = read_config(path)
    config.train_cfg['max_iters' if 'max_iters' in config.train_cfg else 'max_epochs'] = duration
    config.train_cfg.val_interval = duration
    by_epoch = 'max_epochs' in config.train_cfg
    config.default_hooks.checkpoint = dict(type='SafeCheckpointHook', interval=1, by_epoch=by_epoch, max_keep_ckpts=1)
    # With the default init_scale, overflows would skip every step of such a short run.
    config.optim_wrapper.update(type='AmpOptimWrapper', loss_scale=dict(init_scale=4))
    config.update(resume=resume, log_level='ERROR', param_scheduler=None)  # a schedule would end with the first run
    runner = Runner.from_cfg(config)
    weights = torch.cat([parameter.detach().cpu().flatten() for parameter in runner.train().parameters()])
    return runner, weights


def train_resume_and_test(path):
    first_runner, first_weights = train_config(path, 1, resume=False)
    resumed_runner, resumed_weights = train_config(path, 2, resume=True)
    return {
        'devices': sorted({parameter.device.type for parameter in resumed_runner.model.parameters()}),
        'resumed': Path(resumed_runner._load_from).parent == Path(first_runner.work_dir),
        'learned': bool(resumed_weights.isfinite().all() and not torch.equal(first_weights, resumed_weights)),
        'metrics': sorted(resumed_runner.test()),
    }


def write_outcomes(config_paths):
    for config_path in config_paths:
        try:
            outcome = train_resume_and_test(config_path)
        except RuntimeError as error:
            outcome = {'error': repr(error)}
        Path(config_path).with_suffix('.json').write_text(json.dumps(outcome))
