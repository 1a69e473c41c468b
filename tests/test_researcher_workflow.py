"""A researcher's workflow outside the clone: their own module and config, `mim train`, `mim test` and `nask bench`."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch

from cli import run_mim, run_script
from nask.apis.weights import read_weights
from synthetic_data import FAST_CONFIG

MODULE_SOURCE = """
import torch
from mmocr.registry import MODELS

from nask.models import GSCANeck


@MODELS.register_module()
class ScaledNeck(GSCANeck):
    def __init__(self, in_channels, **options):
        super().__init__(in_channels, **options)
        self.log_scale = torch.nn.Parameter(torch.zeros(1))

    def forward(self, levels, valid_ratios=None):
        return self.log_scale.exp() * super().forward(levels, valid_ratios)
"""
CONFIG_SOURCE = f"""
_base_ = {str(FAST_CONFIG)!r}
custom_imports = dict(imports=['nask', 'my_neck'])

model = dict(backbone=dict(pretrained=False), neck=dict(type='ScaledNeck'))
load_from = 'nask://nask-fast'
train_cfg = dict(max_epochs=2, val_interval=2)
train_dataloader = dict(batch_size=1, num_workers=0, persistent_workers=False)
_base_.train_dataloader.dataset.pipeline[2].size = 128
optim_wrapper = dict(optimizer=dict(lr=1e-5), paramwise_cfg=None)
param_scheduler = None
default_hooks = dict(checkpoint=dict(save_best=None, save_optimizer=False))
"""


@pytest.mark.one_stack
def test_custom_model_trains_tests_and_is_tabulated(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('PYTHONPATH', '.')
    # MMOCR's preparer writes no validation set.
    shutil.copytree(scenes, 'data/totaltext', ignore=shutil.ignore_patterns('textdet_val.json'))
    Path('my_neck.py').write_text(MODULE_SOURCE)
    Path('my_nask.py').write_text(CONFIG_SOURCE)
    first_checkpoint, second_checkpoint = checkpoints = [tmp_path / 'run' / f'epoch_{epoch}.pth' for epoch in (1, 2)]

    run_mim('train', 'mmocr', 'my_nask.py', '--work-dir', 'run')
    assert not torch.equal(*(read_weights(path)['neck.log_scale'] for path in checkpoints))

    log = run_mim('test', 'mmocr', 'my_nask.py', '--checkpoint', second_checkpoint)
    mim_hmean = float(re.search(r'iou/hmean: (\S+)', log)[1])
    assert mim_hmean > 0.6

    model_arguments = '--model', 'my_nask.py', second_checkpoint, first_checkpoint, 'precision=float32'
    run_script('nask', 'bench', 'data/totaltext', *model_arguments)
    (metrics,) = json.loads(Path('results/bench/report.json').read_bytes())['detectors']
    assert metrics['seeds'][0]['scores']['iou']['hmean'] == pytest.approx(mim_hmean, abs=1e-4)
    hmean = f'{100 * metrics["scores"]["iou"]["hmean"]:.1f}'
    assert re.search(rf'^my\\_nask \(\$n=2\$\) & .*textbf{{{hmean}', Path('results/bench/table.tex').read_text(), re.M)
    assert 'ScaledNeck' in Path('results/bench', metrics['resolved_config']).read_text()
