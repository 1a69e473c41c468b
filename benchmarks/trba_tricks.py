"""Reproduces the COO paper's Table 3 at small scale: a narrow TRBA, briefly trained on synthetic crops."""

import argparse
import copy
from collections import Counter
from pathlib import Path

from mmengine import Config
from mmengine.runner import Runner

from coo.apis.synthesis import write_crops
from coo.datasets import COOLinkDataset
from coo.synth import ComicGenerator
from nask.benchmark.tables import describe_hardware
from nask_core.zoo import get_config_directory

VOCABULARY_SIZE = 300  # the most frequent texts: a few minutes of training cannot fit all 11,635
ROW_CONFIGS = sorted(
    path for path in (get_config_directory() / 'coo' / 'trba').glob('row*.py') if 'authors' not in path.name
)
SHARED_TRAINING_ROWS = {3: 1, 4: 2}
NARROW_OPTIONS = {
    'model.preprocessor': {'channels': (8, 16, 32, 32), 'hidden': 32},
    'model.backbone': {'channels': 64, 'blocks': (1, 1, 1, 1)},
    'model.encoder': {'in_channels': 64, 'hidden': 64},
    'model.decoder.hidden': 64,
    'train_dataloader': {'batch_size': 32, 'num_workers': 0},
    'optim_wrapper.optimizer': {'type': 'ConvMuon', 'weight_decay': 0.05},
    'optim_wrapper.paramwise_cfg': {'custom_keys': {'preprocessor': {'lr_mult': 0.02}}},
}


def write_synthetic_crops(data_root: Path, directory: Path) -> None:
    """Write training and test crops to `directory`, with the layouts of the COO annotations in `data_root`."""
    splits = {split: COOLinkDataset(str(data_root), split).pages for split in ('train', 'test')}
    vocabulary = dict(Counter(text for page in splits['train'] for text in page.texts).most_common(VOCABULARY_SIZE))
    for (split, pages), count in zip(splits.items(), (20_000, 1500), strict=True):
        if not (directory / f'textrecog_{split}.json').exists():
            layouts = [
                page.select_regions([index for index, text in enumerate(page.texts) if text in vocabulary])
                for page in pages
            ]
            write_crops(ComicGenerator(layouts, random_text_weight=0), directory, split, count)


def build_narrow_config(row: int, work_directory: Path, steps: int) -> Config:
    """Return the narrow config of Table 3's `row`, which trains for `steps` in `work_directory`."""
    config = Config.fromfile(str(ROW_CONFIGS[row - 1]))
    config.merge_from_dict(NARROW_OPTIONS)
    config.update(work_dir=str(work_directory / f'row{SHARED_TRAINING_ROWS.get(row, row)}'), log_level='ERROR')
    config.update(val_dataloader=None, val_cfg=None, val_evaluator=None)
    config.param_scheduler = [
        {'type': 'LinearLR', 'start_factor': 0.05, 'by_epoch': False, 'end': 30},
        {'type': 'PolyLR', 'power': 1, 'by_epoch': False},
    ]
    config.optim_wrapper.optimizer.lr = 1e-2
    config.train_cfg.max_iters = config.default_hooks.checkpoint.interval = steps
    config.default_hooks.checkpoint.save_best = None
    train_dataset = config.train_dataloader.dataset
    train_dataset.get('dataset', train_dataset).data_root = config.test_dataloader.dataset.data_root = str(
        work_directory / 'crops'
    )
    return config


def measure_accuracy(config: Config, checkpoint: Path, with_labels: bool) -> str:
    """Return the word accuracy of `config` with `checkpoint` as a table cell.

    With `with_labels`, tall crops are rotated after the labels are loaded, as in the authors' protocol.
    """
    config = copy.deepcopy(config)
    config.load_from = str(checkpoint)
    if with_labels:
        steps = [step for step in config.test_dataloader.dataset.pipeline if step.type != 'RotateTallText']
        config.test_dataloader.dataset.pipeline = [*steps[:2], {'type': 'RotateTallText'}, *steps[2:]]
    return f'{100 * Runner.from_cfg(config).test()["recog/word_acc"]:.1f}'


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('coo', type=Path, help="COO's directory")
    parser.add_argument('--rows', type=int, nargs='+', default=range(1, 9))
    parser.add_argument('--steps', type=int, default=1200)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/trba_tricks'))
    arguments = parser.parse_args()
    write_synthetic_crops(arguments.coo, arguments.work_dir / 'crops')
    print(f"{describe_hardware()}\n\n| Row | Without labels | The authors' protocol |")
    for number in arguments.rows:
        config = build_narrow_config(number, arguments.work_dir, arguments.steps)
        weights = Path(config.work_dir, f'iter_{arguments.steps}.pth')
        if not weights.exists():
            Runner.from_cfg(copy.deepcopy(config)).train()
        labeled_cell = 'the same' if number in (1, 3) else measure_accuracy(config, weights, with_labels=True)
        unlabeled_cell = measure_accuracy(config, weights, with_labels=False)
        print(f'| {ROW_CONFIGS[number - 1].stem} | {unlabeled_cell} | {labeled_cell} |', flush=True)
