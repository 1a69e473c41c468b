"""Tests of every scene-text config on data as MMOCR's preparer writes it, which has no validation split."""

import nask  # noqa: F401  (its patches must precede the import of mmocr.datasets)

# isort: split

import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from mmengine.dataset import RepeatDataset
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from mmocr.datasets import ConcatDataset
from mmocr.datasets.preparers.dumpers import JsonDumper
from mmocr.datasets.preparers.packers import TextDetPacker
from mmocr.registry import DATASETS

from config_files import read_config
from nask.datasets import AutoSplitDataset
from nask.engine import HoldoutCheckHook
from nask_core.zoo import get_config_directory
from shapes import BOX
from synthetic_data import FAST_CONFIG, build_smoke_config

CONFIGS = sorted((get_config_directory() / 'nask').rglob('*.py'))
IMAGE_COUNTS = {'train': 12, 'test': 2}


def prepare_split(data_root, split):
    directory = data_root / 'textdet_imgs' / split
    directory.mkdir(parents=True)
    paths = [str(directory / f'img{index}.jpg') for index in range(IMAGE_COUNTS[split])]
    for path in paths:
        cv2.imwrite(path, np.zeros((128, 128, 3), np.uint8))
    instances = [{'poly': np.ravel(BOX).tolist(), 'ignore': 0}, {'poly': [5, 5], 'ignore': True}]
    packer = TextDetPacker(str(data_root), split)
    content = packer.add_meta([packer.pack_instance((path, instances)) for path in paths])
    JsonDumper('textdet', split, str(data_root))(content)


@pytest.fixture(scope='module')
def prepared_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp('prepared')
    for name in ('totaltext', 'ctw1500', 'icdar2015', 'synthtext'):
        for split in ['train'] if name == 'synthtext' else IMAGE_COUNTS:
            prepare_split(directory / 'data' / name, split)
    return directory


@pytest.fixture
def data_root(prepared_directory, tmp_path):
    return shutil.copytree(prepared_directory / 'data' / 'totaltext', tmp_path / 'totaltext')


def load_split(data_root, split, **options):
    options = {'test_mode': split != 'train', 'serialize_data': False, **options}
    return AutoSplitDataset(ann_file=f'textdet_{split}.json', data_root=str(data_root), **options)


def collect_image_paths(dataset_config):
    if 'datasets' in dataset_config:
        return set().union(*(collect_image_paths(child) for child in dataset_config.datasets if 'ann_file' in child))
    options = {'pipeline': [], 'serialize_data': False}  # serialization runs a slow garbage collection
    return {item['img_path'] for item in DATASETS.build({**dataset_config, **options})}


@pytest.mark.parametrize('path', CONFIGS, ids=lambda path: path.stem)
def test_config_holds_out_validation_images_and_reports_benchmark_metric(path, prepared_directory, monkeypatch):
    monkeypatch.chdir(prepared_directory)
    init_default_scope('mmocr')
    config = read_config(path)
    training, validation, test = (
        collect_image_paths(config[f'{split}_dataloader'].dataset) for split in ('train', 'val', 'test')
    )
    assert 'data/fonts' not in str(config.train_dataloader)
    assert len(validation) == 2 and len(training) >= 10
    assert not training & (validation | test)
    assert 'synthtext' in path.stem or not validation & test
    expected_metric = 'DetEvalMetric' if 'totaltext' in min(test) else 'IoUProtocolMetric'
    assert expected_metric in [metric.type for metric in config.test_evaluator]


def test_dataset_uses_existing_validation_file(data_root):
    shutil.copy(data_root / 'textdet_test.json', data_root / 'textdet_val.json')
    assert len(load_split(data_root, 'train')) == 12
    assert all('test' in item['img_path'].rpartition('textdet_imgs')[2] for item in load_split(data_root, 'val'))


def test_dataset_splits_only_missing_validation_file(data_root):
    assert len(load_split(data_root, 'train', holdout=None)) == 12
    (data_root / 'textdet_test.json').unlink()
    with pytest.raises(FileNotFoundError, match='textdet_test'):
        load_split(data_root, 'test')


@pytest.mark.parametrize('wrap', [lambda dataset: ConcatDataset([dataset]), lambda dataset: RepeatDataset(dataset, 2)])
def test_hook_finds_held_out_images_in_wrapped_dataset(data_root, wrap):
    def check_split(**options):
        training, validation = wrap(load_split(data_root, 'train', **options)), load_split(data_root, 'val')
        loaders = {'train_dataloader': SimpleNamespace(dataset=training)}
        loaders['val_dataloader'] = SimpleNamespace(dataset=validation)
        HoldoutCheckHook().before_train(SimpleNamespace(val_loop=object(), **loaders))

    check_split()
    with pytest.raises(ValueError, match='2 held-out validation images are also training images'):
        check_split(holdout=None)


def test_runner_rejects_training_set_that_contains_held_out_images(data_root, tmp_path):
    config = build_smoke_config(FAST_CONFIG, data_root, tmp_path / 'run')
    config.train_dataloader.dataset.type = 'OCRDataset'
    with pytest.raises(ValueError, match='also training images'):
        Runner.from_cfg(config).train()
