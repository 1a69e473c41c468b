"""Tests that require an installed wheel, as in CI's classic job."""

import re

import pytest

from cli import run_mim
from nask_core import zoo

pytestmark = pytest.mark.skipif(zoo.RESOURCE_DIRECTORY.name != '.mim', reason='needs an install that is not editable')


def test_mim_trains_and_tests_by_config_name(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, weights, *_ = zoo.list_pretrained_models()['nask-fast']
    data_options = [f'{split}_dataloader.dataset.data_root={scenes}' for split in ('train', 'val', 'test')]
    short_run_options = 'train_cfg.max_epochs=1', 'train_dataloader.batch_size=2', 'model.backbone.pretrained=False'
    run_mim('train', 'nask', config.name, '--work-dir', 'run', '--cfg-options', *data_options, *short_run_options)
    assert (tmp_path / 'run' / 'epoch_1.pth').is_file()
    log = run_mim('test', 'nask', config.name, '--checkpoint', weights, '--cfg-options', *data_options)
    assert float(re.search(r'iou/hmean: (\S+)', log)[1]) > 0.6
