"""Each kind of model on two ranks, one of which gets no text."""

import json
import shutil
import socket
import sys
from dataclasses import replace

import pytest
from mmengine.runner import Runner

from cli import run_mim, run_script
from comics import M4C_CONFIG, PAIRS_CONFIG, build_small_linker_config, write_book
from config_files import read_config
from coo.apis.synthesis import write_crops
from coo.datasets import COOLinkDataset
from coo.synth import ComicGenerator
from nask_core.structures.page import Page
from nask_core.zoo import list_pretrained_models
from synthetic_data import FAST_CONFIG, build_smoke_config


def replace_second_sample_instances(path, instances):
    labels = json.loads(path.read_bytes())
    labels['data_list'][1]['instances'] = instances
    path.write_text(json.dumps(labels))


def build_detector_config(directory, scenes):
    shutil.copytree(scenes, directory / 'data')
    replace_second_sample_instances(directory / 'data' / 'textdet_train.json', [])
    config = build_smoke_config(FAST_CONFIG, directory / 'data', directory / 'run', epochs=2)
    config.load_from = 'nask://nask-fast'
    config.train_dataloader.dataset.pipeline[2].update(size=256, short_side=(500, 640), on_text_share=1)
    config.val_dataloader.dataset.pipeline[1].short_side = 480
    # Spawned workers, as on Windows and macOS, must import the plugin themselves.
    config.env_cfg.mp_cfg.mp_start_method = 'spawn'
    config.train_dataloader.update(num_workers=1, persistent_workers=True)
    return config


def build_recognizer_config(directory, comics):
    pages = COOLinkDataset(str(comics), 'train').pages
    generator = ComicGenerator([replace(page, texts=('ドン',) * len(page.texts)) for page in pages])
    config = read_config(list_pretrained_models()['coo-reader'].config)
    config.update(work_dir=str(directory / 'run'), load_from='nask://coo-reader')
    config.model.encoder.trunk.pretrained = False
    config.train_cfg.update(max_epochs=2, val_interval=2)
    config.optim_wrapper.optimizer = dict(type='SGD', lr=1e-4)  # a step of Muon takes seconds on a large backbone
    for split, count in (('train', 2), ('val', 9)):
        write_crops(generator, directory, split, count, jobs=1)
        crops = dict(type='OCRDataset', data_root=str(directory), ann_file=f'textrecog_{split}.json')
        pipeline = [
            dict(type='LoadImage'),
            dict(type='LoadOCRAnnotations', with_text=True),
            dict(type='CanvasCrop'),
            config.pack,
        ]
        config[f'{split}_dataloader'].dataset = dict(crops, pipeline=pipeline, test_mode=split == 'val')
    replace_second_sample_instances(directory / 'textrecog_train.json', [{'text': ''}])
    return config


def make_linker_config_builder(path):
    def build_config(directory, comics):
        shutil.copytree(comics, directory / 'data', ignore=shutil.ignore_patterns('*.jpg'))
        linked_page = next(page for page in COOLinkDataset(str(comics), 'train').pages if page.links)
        write_book(directory / 'data' / 'annotations' / 'A.xml', [linked_page, Page((), (), None)])
        (directory / 'data' / 'books_train.txt').write_text('A')
        (directory / 'data' / 'books_val.txt').write_text('A')
        config = build_small_linker_config(path, directory / 'data', directory / 'run', epochs=60)
        for loader in (config.train_dataloader, config.val_dataloader):
            del loader.dataset['images']
        config.train_dataloader.dataset.update(pipeline=config.val_dataloader.dataset.pipeline, test_mode=True)
        return config

    return build_config


CONFIG_BUILDERS = {
    'recognizer': build_recognizer_config,
    'coo-linker': make_linker_config_builder(PAIRS_CONFIG),
    'M4C': make_linker_config_builder(M4C_CONFIG),
}
TRAINING_PROGRAM = """
import sys

import nask
from mmengine import Config
from mmengine.runner import Runner

for path in sys.argv[1:]:
    runner = Runner.from_cfg(Config({**Config.fromfile(path), 'launcher': 'pytorch'}, format_python_code=False))
    assert runner.world_size == 2
    runner.train()
"""


def write_config(config, directory):
    config.train_dataloader.sampler = dict(type='DefaultSampler', shuffle=False)
    config.train_dataloader.batch_size = config.val_dataloader.batch_size = 1
    config.experiment_name = config.visualizer.name = directory.name  # a process has one log for each name
    config.dump(str(directory / 'small.py'))
    return directory / 'small.py'


def assert_validation_matches_single_process(directory, metric):
    records = map(json.loads, next(directory.glob('run/*/vis_data/scalars.json')).read_text().splitlines())
    distributed_metrics = [record for record in records if metric in record][-1]

    config = read_config(directory / 'small.py')
    config.load_from = (directory / 'run' / 'last_checkpoint').read_text()
    config.env_cfg.mp_cfg.mp_start_method = 'fork'  # the setting would outlast this test
    config.default_hooks.checkpoint = None
    single_process_metrics = Runner.from_cfg(config).val()
    assert single_process_metrics == pytest.approx({key: distributed_metrics[key] for key in single_process_metrics})
    assert single_process_metrics[metric] > 0


@pytest.mark.one_stack
def test_two_rank_detector_from_mim_matches_single_process(scenes, tmp_path):
    path = write_config(build_detector_config(tmp_path, scenes), tmp_path)
    assert 'GPU number: 2' in run_mim('train', 'mmocr', path, '--launcher', 'pytorch', '--gpus', 2)
    assert_validation_matches_single_process(tmp_path, 'sweep/hmean')


@pytest.fixture(scope='module')
def run_directories(comics, tmp_path_factory):
    """The directory of each of `CONFIG_BUILDERS`, trained by one pair of ranks, since their imports take longest."""
    directories = {kind: tmp_path_factory.mktemp(kind) for kind in CONFIG_BUILDERS}
    paths = [write_config(CONFIG_BUILDERS[kind](path, comics), path) for kind, path in directories.items()]
    with socket.create_server(('127.0.0.1', 0)) as server:
        free_port = server.getsockname()[1]
    options = '--nproc_per_node', 2, '--master_port', free_port, '--no_python'
    run_script('torchrun', *options, sys.executable, '-c', TRAINING_PROGRAM, *paths)
    return directories


@pytest.mark.parametrize(
    ('kind', 'metric'), [('recognizer', 'recog/word_acc'), ('coo-linker', 'link/hmean'), ('M4C', 'link/hmean')]
)
def test_two_rank_comic_model_matches_single_process(kind, metric, run_directories):
    assert_validation_matches_single_process(run_directories[kind], metric)
