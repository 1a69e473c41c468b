"""Tests of training through mmengine's runner and through the script that `mim train` runs."""

import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner

from cli import run_mmocr_tool
from config_files import reduce_backbone
from nask import NASKInferencer
from nask.apis.weights import read_weights
from synthetic_data import FAST_CONFIG, IMAGE_SIZE, NASK_CONFIGS, build_smoke_config

# One config of each backbone trains at its full depth, and also on the classic stack.
CLASSIC_STEMS = 'nask_convnext_tiny_totaltext', 'nask_mobilenetv4_wide_scenes', 'nask_resnet50_10e_totaltext'
THRESHOLD_KEY = 'fox_head.postprocessor.score_threshold'


@pytest.mark.parametrize(
    'path',
    [pytest.param(path, marks=() if path.stem in CLASSIC_STEMS else pytest.mark.one_stack) for path in NASK_CONFIGS],
    ids=lambda path: path.stem,
)
def test_config_trains_validates_and_tests(path, synthetic_dataset, tmp_path):
    config = build_smoke_config(path, synthetic_dataset, tmp_path)
    if path.stem not in CLASSIC_STEMS:
        reduce_backbone(config)
    config.default_hooks.checkpoint.update(save_optimizer=False, save_best=None)
    runner = Runner.from_cfg(config)
    model = runner.train()
    assert model.fox_head.network[-1].weight.any()  # zero-initialized
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert runner.test().keys() >= {'iou/hmean', 'iou75/hmean'}
    (tmp_path / 'epoch_1.pth').unlink()  # 100 MB


@pytest.mark.parametrize(
    ('name', 'expected'), [('totaltext', (0.7, 0.6, 8)), ('ctw1500', (0.8, 0.4, 8)), ('icdar2015', (0.6, 0.5, 4))]
)
def test_paper_config_matches_published_settings(name, expected):
    config = Config.fromfile(str(FAST_CONFIG.with_name(f'nask_resnet50_10e_{name}.py')))
    proposer, postprocessor = config.model.tis_head.proposer, config.model.fox_head.postprocessor
    assert (proposer.threshold, postprocessor.centre_line_threshold, postprocessor.num_points) == expected
    assert (config.train_cfg.max_epochs, config.optim_wrapper.optimizer.lr) == (10, 1e-4)


@pytest.mark.one_stack
def test_small_model_overfits_and_saves_threshold(synthetic_dataset, tmp_path):
    epochs = 120
    config = build_smoke_config(FAST_CONFIG, synthetic_dataset, tmp_path, epochs)
    config.model.backbone.update(frozen=[], out_indices=[1, 2])
    config.model.neck.update(channels=config.model.neck.channels[:2], depths=None)
    config.train_cfg.val_interval = config.default_hooks.checkpoint.interval = epochs
    config.param_scheduler = [dict(type='PolyLR', power=1)]
    config.custom_hooks = [dict(type='EMAHook', momentum=0.3, update_buffers=True), dict(type='ScoreThresholdHook')]
    config.train_dataloader.batch_size = 4
    config.train_dataloader.sampler = dict(type='DefaultSampler')
    config.train_dataloader.dataset.pipeline[2:4] = []  # no augmentation
    for loader in (config.val_dataloader, config.test_dataloader):
        loader.dataset.pipeline[1].short_side = IMAGE_SIZE
    runner = Runner.from_cfg(config)
    runner.model.fox_head.postprocessor.score_threshold.fill_(2)  # nothing is detected unless the hook replaces this
    runner.train()

    selected_threshold = runner.message_hub.get_scalar('val/sweep/threshold').current()
    checkpoints = list(tmp_path.glob('*.pth'))
    assert len(checkpoints) == 2  # the last and the best
    assert [float(read_weights(path)[THRESHOLD_KEY]) for path in checkpoints] == pytest.approx([selected_threshold] * 2)

    config.load_from = str(checkpoints[0])
    assert Runner.from_cfg(config).test()['iou/hmean'] > 0.9
    inferencer = NASKInferencer(tmp_path / FAST_CONFIG.name, checkpoints[0], 'cpu')
    assert len(inferencer(synthetic_dataset / '2.png')['predictions'][0]['polygons']) == 3


def test_narrow_model_loads_without_config_and_rejects_pretrained_weights(synthetic_dataset, tmp_path):
    config = build_smoke_config(
        FAST_CONFIG.with_name('nask_mobilenetv4_fast_totaltext.py'), synthetic_dataset, tmp_path
    )
    trained = Runner.from_cfg(config).train()
    loaded = NASKInferencer(weights=tmp_path / 'epoch_1.pth', device='cpu', dtype=torch.float32).model
    assert torch.equal(loaded.tis_head.output.weight, trained.tis_head.output.weight)
    config.load_from = 'nask://nask-fast'
    with pytest.raises(ValueError, match=f'different architecture.*{FAST_CONFIG.stem}'):
        Runner.from_cfg(config).train()


def test_train_script_resumes_with_amp(synthetic_dataset, tmp_path):
    first_checkpoint, second_checkpoint = checkpoints = [tmp_path / 'run' / f'epoch_{epoch}.pth' for epoch in (1, 2)]
    build_smoke_config(FAST_CONFIG, synthetic_dataset, tmp_path / 'run', epochs=2).dump(str(tmp_path / 'small.py'))
    run_mmocr_tool('train', tmp_path / 'small.py', '--amp')

    second_checkpoint.unlink()  # as if the run had been stopped during its second epoch
    (tmp_path / 'run' / 'last_checkpoint').write_text(str(first_checkpoint))
    run_mmocr_tool('train', tmp_path / 'small.py', '--amp', '--resume')
    assert 'resumed epoch: 1, iter: 2' in max(tmp_path.glob('run/*/*.log')).read_text()
    assert not torch.equal(*(read_weights(path)['tis_head.output.weight'] for path in checkpoints))
