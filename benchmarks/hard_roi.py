"""Reproduces rows 4 to 6 of the COO paper's Table 3, with many epochs over a small set of cluttered crops."""

import argparse
import copy
import json
from collections import Counter
from pathlib import Path

import numpy as np
from mmengine import Config
from mmengine.runner import Runner

from coo.apis.prepare import RECOGNITION_METAINFO, write_crop
from coo.apis.synthesis import write_crops
from coo.datasets import COOLinkDataset
from coo.datasets.pages import read_labeled_pages
from coo.recognition.vertical_text import HardRoIMask
from coo.synth import ComicGenerator
from nask.apis.weights import write_weights
from nask_core.annotations.formats.coo_xml import Region
from nask_core.io.atomic_write import write_json
from trba_tricks import VOCABULARY_SIZE, build_narrow_config

SYNTHETIC_CROP_COUNTS = {'train': 3000, 'test': 1500}


def write_real_crops(annotation_path: Path, directory: Path) -> list[dict]:
    """Write a crop of each transcribed region in `annotation_path` to `directory`, and return their entries."""
    return [
        write_crop(directory, f'{annotation_path.stem}/{number}_{index}', image, Region('', polygon, text))
        for number, page in enumerate(read_labeled_pages(annotation_path))
        for image in [page.read_gray()]
        for index, (polygon, text) in enumerate(zip(page.effects.polygons, page.effects.texts, strict=True))
        if text
    ]


def prepare_crops(data_directory: Path, directory: Path) -> None:
    """Write synthetic crops over the training pages in `data_directory`, and their real crops, to `directory`."""
    splits = {split: COOLinkDataset(str(data_directory / 'coo'), split).pages for split in SYNTHETIC_CROP_COUNTS}
    vocabulary = dict(Counter(text for page in splits['train'] for text in page.texts).most_common(VOCABULARY_SIZE))
    annotation_path = data_directory / 'manga' / 'textdet_train.json'
    sources: dict = {
        'fonts': [data_directory / 'fonts' / 'lettering'],
        'real_pages': read_labeled_pages(annotation_path),
    }
    for split, pages in splits.items():
        layouts = [
            page.select_regions([index for index, text in enumerate(page.texts) if text in vocabulary])
            for page in pages
        ]
        write_crops(
            ComicGenerator(layouts, random_text_weight=0, **sources), directory, split, SYNTHETIC_CROP_COUNTS[split]
        )
    synthetic_crops = json.loads((directory / 'textrecog_train.json').read_bytes())['data_list']
    validation_crops = write_real_crops(annotation_path.with_name('textdet_val.json'), directory)
    for name, crops in (
        ('train', synthetic_crops + write_real_crops(annotation_path, directory)),
        ('real', validation_crops),
    ):
        write_json(directory / f'textrecog_{name}.json', {'metainfo': RECOGNITION_METAINFO, 'data_list': crops})


def measure_accuracy(config: Config, weights: Path, split: str, masked: bool) -> float:
    """Return the word accuracy in percent of `config` with `weights` on `split`, with hard RoI masks if `masked`."""
    config = copy.deepcopy(config)
    config.load_from = str(weights)
    config.test_dataloader.dataset.ann_file = f'textrecog_{split}.json'
    runner = Runner.from_cfg(config)
    if masked:
        steps = runner.test_dataloader.dataset.pipeline.transforms
        steps.insert(2, lambda sample: HardRoIMask()({**sample, 'hard_roi': True}))
    return 100 * runner.test()['recog/word_acc']


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='a directory with coo/, manga/ and fonts/lettering/')
    parser.add_argument('--rows', type=int, nargs='*', default=[4, 5, 6])
    parser.add_argument('--seeds', type=int, nargs='+', default=[0])
    parser.add_argument('--steps', type=int, default=5000)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/hard_roi'))
    arguments = parser.parse_args()
    if not (arguments.work_dir / 'crops' / 'textrecog_real.json').exists():
        prepare_crops(arguments.data, arguments.work_dir / 'crops')
    print('| Row | Synthetic | Synthetic, masked | Real | Real, masked |')
    for row in arguments.rows:
        accuracies = []
        for seed in arguments.seeds:
            config = build_narrow_config(row, arguments.work_dir, arguments.steps)
            config.merge_from_dict({'randomness.seed': seed, 'default_hooks.checkpoint': None})
            weights = arguments.work_dir / f'row{row}_seed{seed}.safetensors'
            if not weights.exists():
                runner = Runner.from_cfg(Config({**config.to_dict(), 'log_level': 'INFO'}))
                write_weights(runner.train().cpu().state_dict(), weights)
            tests = [(split, mask) for split in ('test', 'real') for mask in (0, 1)]
            accuracies.append([measure_accuracy(config, weights, split, bool(mask)) for split, mask in tests])
        print(
            f'| {row} |',
            *(', '.join(f'{accuracy:.1f}' for accuracy in cell) + ' |' for cell in np.transpose(accuracies)),
        )
