"""Reproduces the COO paper's Table 2 at small scale: three detectors on one backbone, with polygon or box labels."""

import argparse
import time
from pathlib import Path

from mmengine import Config
from mmengine.runner import Runner
from mmocr.registry import HOOKS

from config_runs import format_metrics, predict_split
from nask.apis.weights import write_weights
from nask.engine import TimeLimitHook
from nask_core.evaluation import protocols
from nask_core.evaluation.comparison import compare_regions
from nask_core.evaluation.threshold import select_score_threshold
from nask_core.zoo import get_config_directory

MODEL_CONFIG_DIRECTORY = get_config_directory() / '_base_' / 'models'
BACKBONE_CHANNELS = [32, 64, 96, 128]
NARROW_OPTIONS: dict[str, dict] = {
    'abcnetv2': {
        'backbone.out_indices': [-3, -2, -1],
        'neck': {'in_channels': BACKBONE_CHANNELS[1:], 'channels': 64, 'repeats': 1},
        'det_head': {'in_channels': 64, 'depth': 2, 'postprocessor': {'score_threshold': 0.1}},
    },
    'spn': {
        'neck': {'in_channels': BACKBONE_CHANNELS, 'lateral_channels': 96, 'out_channels': 24, 'bn_re_on_smooth': True},
        'det_head': {'in_channels': 96, 'channels': 24, 'postprocessor': {'min_text_score': 0.1}},
    },
    'nask': {'tis_head.proposer.threshold': 0.3, 'fox_head.postprocessor.score_threshold': 0},
}
# The paper's detector refines these proposals with a mask branch, so alone they may need another unclip ratio.
UNCLIP_RATIOS = [3, 2.5, 2, 1.5]
ROWS = [f'{name}-{label_type}' for name in NARROW_OPTIONS for label_type in ('box', 'polygon')]


@HOOKS.register_module()
class ProcessTimeLimitHook(TimeLimitHook):
    """Limits CPU time, so that every row gets the same budget even on a loaded machine."""

    clock = staticmethod(time.process_time)


def build_small_config(row: str, data_root: Path, work_directory: Path, seconds: float) -> Config:
    """Return the config of `row` that trains on `data_root` for `seconds`, and writes to `work_directory`."""
    name, label_type = row.split('-')
    model = Config.fromfile(
        str(MODEL_CONFIG_DIRECTORY / ('nask_mobilenetv4.py' if name == 'nask' else f'{name}_resnet50.py'))
    )
    model.model.backbone = Config.fromfile(str(MODEL_CONFIG_DIRECTORY / 'nask_mobilenetv4.py')).model.backbone
    model.merge_from_dict({f'model.{key}': value for key, value in NARROW_OPTIONS[name].items()})

    config = Config.fromfile(str(get_config_directory() / 'coo' / 'nask_convnext_comic.py'))
    load, read_labels, resize, flip, *_, photometric, pack = config.real_pipeline
    boxes = [{'type': 'PolygonsToBoxes'}] if label_type == 'box' else []
    pack = pack if name == 'nask' else {'type': 'PackTextDetInputs', 'meta_keys': ('img_path', 'img_shape')}
    pipeline = [load, read_labels, *boxes, resize['transforms'][0][0], flip, photometric, pack]
    dataset = {'type': 'ComicPageDataset', 'data_root': str(data_root), 'ann_file': 'textdet_train.json'}
    config.train_dataloader.dataset = {**dataset, 'holdout': 'without', 'pipeline': pipeline}
    config.train_dataloader.update(num_workers=0)
    config.train_dataloader.sampler = {'type': 'RegionWeightedSampler'}
    test_dataset = {**dataset, 'test_mode': True, 'pipeline': config.test_pipeline}
    config.val_dataloader = {**config.val_dataloader, 'dataset': {**test_dataset, 'holdout': 'only'}}
    config.test_dataloader = {**config.val_dataloader, 'dataset': {**test_dataset, 'ann_file': 'textdet_val.json'}}
    config.model = model.model
    config.update(work_dir=str(work_directory / row), param_scheduler=None)
    config.train_cfg = {'by_epoch': False, 'max_iters': 10**6, 'val_begin': 10**7}
    config.custom_hooks = [{'type': 'ChannelsLastHook'}, {'type': 'ProcessTimeLimitHook', 'seconds': seconds}]
    config.default_hooks.update(checkpoint=None, logger={'type': 'LoggerHook', 'interval': 100})
    config.log_processor.by_epoch = False
    return config


def train_model(config: Config, weights: Path) -> None:
    """Train `config`, and write `weights` with its step count beside it."""
    config.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
    runner = Runner.from_cfg(config)
    write_weights(runner.train().cpu().state_dict(), weights)
    weights.with_suffix('.steps').write_text(str(runner.iter))


def evaluate_model(config: Config, weights: Path, name: str) -> str:
    """Return the table cells of the detector `name`, given its `config` and `weights`.

    The threshold and any unclip ratio are selected on the held-out tenth of the training pages.
    """
    candidates = []
    for unclip_ratio in UNCLIP_RATIOS if name == 'spn' else [None]:
        options = {'model.det_head.postprocessor.unclip_ratio': unclip_ratio} if unclip_ratio else {}
        comparisons = compare_regions(predict_split(config, weights, 'val', options))
        threshold = select_score_threshold(comparisons)
        hmean = protocols.aggregate_metrics(protocols.count_iou_matches(page, threshold) for page in comparisons)[
            'hmean'
        ]
        candidates.append((hmean, threshold, options))
    _, threshold, options = max(candidates, key=lambda candidate: candidate[0])
    counts = [
        protocols.count_iou_matches(page, threshold)
        for page in compare_regions(predict_split(config, weights, 'test', options))
    ]
    return f'{format_metrics(counts)} | {threshold} {list(options.values()) or ""}'


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='a directory with textdet_train.json and textdet_val.json')
    parser.add_argument('--rows', nargs='+', choices=ROWS, default=ROWS)
    parser.add_argument('--seconds', type=float, default=600, help='of processor time, for each row')
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/coo_detectors'))
    arguments = parser.parse_args()
    print('| Row | Steps | P | R | H | Chosen settings |')
    for row in arguments.rows:
        weights = arguments.work_dir / f'{row}.safetensors'
        settings = row, arguments.data, arguments.work_dir, arguments.seconds
        if not weights.exists():
            train_model(build_small_config(*settings), weights)
        cells = evaluate_model(build_small_config(*settings), weights, row.split('-')[0])
        print(f'| {row} | {weights.with_suffix(".steps").read_text()} | {cells} |', flush=True)
