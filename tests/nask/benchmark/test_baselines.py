"""The baseline detectors' configs train, and `nask bench` measures the results."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from mmengine.runner import Runner

from nask_cli.nask_command import main
from synthetic_data import FAST_CONFIG, build_smoke_config

needs_full_mmcv = pytest.mark.skipif(find_spec('mmcv._ext') is None, reason='needs full mmcv')
BASELINE_CONFIGS = [
    pytest.param(path, marks=needs_full_mmcv if 'Needs full mmcv' in path.read_text() else pytest.mark.one_stack)
    for path in sorted(FAST_CONFIG.with_name('rivals').glob('*_totaltext.py'))
]


@pytest.mark.parametrize('path', BASELINE_CONFIGS, ids=lambda path: path.stem)
def test_bench_runs_trained_baseline_detectors(path, synthetic_dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = build_smoke_config(path, synthetic_dataset, tmp_path / 'run')
    config.update(val_dataloader=None, val_cfg=None, val_evaluator=None)
    config.default_hooks.checkpoint.update(save_optimizer=False, save_best=None)
    config.train_dataloader.dataset.pipeline[2].update(size=128, short_side=(120, 128), on_text_share=1)
    if 'textsnake' in path.stem:  # its postprocessor takes many minutes on the noisy maps of untrained weights
        config.model.det_head.postprocessor.min_center_region_confidence = 2
    if 'drrg' in path.stem:  # its head fails an assertion on those maps
        config.model.det_head.center_region_thr = 2.0
    assert all(parameter.isfinite().all() for parameter in Runner.from_cfg(config).train().parameters())
    model_arguments = '--model', f'run/{path.name}', 'run/epoch_1.pth'
    arguments = [
        'bench',
        str(synthetic_dataset / 'textdet_test.json'),
        '--limit',
        '1',
        *model_arguments,
        *model_arguments,
        'layout=tuned',
        'precision=fastest',
    ]
    assert main(arguments) == 0
    rows = json.loads(Path('results/bench/report.json').read_bytes())['detectors']
    assert [row['parameters'] > 1e7 for row in rows] == [True, True]
    flop_counts = [row['flops'] for row in rows]
    assert flop_counts == [None, None] if 'drrg' in path.stem else min(flop_counts) > 1e8  # DRRG returns no tensor
    Path('run/epoch_1.pth').unlink()  # 100 MB
