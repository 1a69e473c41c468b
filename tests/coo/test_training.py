"""The recognition, detection and linking configs, each run for a few steps through mmengine's runner."""

import math
from collections import Counter
from functools import partial

import cv2
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from comics import PAIRS_CONFIG, build_small_comic_config, build_smoke_config, reduce_trba_width, write_labeled_pages
from config_files import read_config, reduce_backbone
from coo import COOInferencer
from coo.apis.backends import TorchRecognitionBackend
from coo.apis.prepare import prepare_dataset
from coo.datasets import COOLinkDataset
from coo.recognition import labels_hook
from nask_core.zoo import get_config_directory, list_pretrained_models

CONFIG_DIRECTORY = get_config_directory() / 'coo'


@pytest.fixture(scope='module')
def crop_dataset(comics, tmp_path_factory):
    directory = tmp_path_factory.mktemp('crops')
    prepare_dataset(comics, comics / 'images', directory)
    return directory


class RunRecorder(Hook):
    """Record each step's loss, the test predictions, and the effect of the first step on each top-level module."""

    def __init__(self):
        self.losses, self.predictions = [], []
        self.initial_values, self.gradients = {}, {}
        self.loss_changes = Counter()

    def before_train(self, runner):
        for name, parameter in runner.model.named_parameters():
            if parameter.requires_grad:
                # A zero-initialized output layer would block the first step's gradient to everything before it.
                if parameter.ndim > 1 and not parameter.any():
                    torch.nn.init.normal_(parameter, std=0.01)
                self.initial_values[name] = parameter.detach().clone()
                parameter.register_hook(partial(self.record_gradient, name))

    def record_gradient(self, name, gradient):
        if not self.losses:
            self.gradients[name] = gradient.clone()

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        if not self.losses:
            for name, initial_value in self.initial_values.items():
                update = runner.model.get_parameter(name).detach() - initial_value
                # To first order, an update changes the loss by its inner product with the gradient.
                self.loss_changes[name.split('.')[0]] += float((self.gradients.pop(name, 0) * update).sum())
            self.initial_values.clear()
        self.losses.append(outputs['loss'].item())

    def after_test_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.predictions += outputs


def train_and_test(config, metric):
    """Run `config`, assert that it trained every module and evaluated every sample, and return (model, metrics).

    A few steps cannot raise `metric`, so the assertions are on the optimization itself.
    """
    runner, recorder = Runner.from_cfg(config), RunRecorder()
    runner.register_hook(recorder)
    model = runner.train()
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert len(recorder.losses) == runner.max_iters
    assert all(0 < loss < math.inf for loss in recorder.losses)
    # A module's change is zero if it is detached from the loss, missing from the optimizer or has no learning rate.
    assert max(recorder.loss_changes.values()) < 0, recorder.loss_changes

    metrics = runner.test()
    assert len(recorder.predictions) == len(runner.test_dataloader.dataset) > 0
    assert 0 <= metrics[metric] <= 1
    return model, metrics


@pytest.mark.parametrize('path', sorted(CONFIG_DIRECTORY.glob('trba/*.py')), ids=lambda path: path.stem)
def test_table_3_config_trains_every_module(path, crop_dataset, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(labels_hook, 'print_log', lambda message, *_: warnings.append(message))
    config = build_smoke_config(path, crop_dataset, tmp_path)
    if config.model.type == 'TRBA':
        reduce_trba_width(config)
    _, metrics = train_and_test(config, 'recog/word_acc')
    # The labels are English, and COO's charset has no Latin letters.
    assert metrics == {'recog/word_acc': 0}
    assert [message.split(' have ')[0] for message in warnings] == ['Of 4 labels, 4']


@pytest.mark.one_stack
def test_trba_overfits_and_recognizes_page_regions(comics, crop_dataset, tmp_path):
    path = CONFIG_DIRECTORY / 'trba' / 'row4_rotation_sar.py'
    config = build_smoke_config(path, crop_dataset, tmp_path, samples=8, steps=120)
    reduce_trba_width(config)
    config.model.decoder.dictionary.update(type='Dictionary', dict_file=str(comics / 'english.txt'))
    config.train_dataloader.batch_size = 8
    config.param_scheduler[0].eta_max = 1e-2
    torch.save(Runner.from_cfg(config).train().state_dict(), tmp_path / 'trba.pth')
    backend = TorchRecognitionBackend(tmp_path / path.name, tmp_path / 'trba.pth', 'cpu', torch.float32)
    page = next(page for page in COOLinkDataset(str(comics), 'train', str(comics / 'images')).pages if page.texts)
    assert [result.text for result in backend.recognize_batch(cv2.imread(page.img_path), page.polygons)] == list(
        page.texts
    )


@pytest.mark.parametrize('path', sorted(CONFIG_DIRECTORY.glob('detection/*.py')), ids=lambda path: path.stem)
def test_table_2_config_trains_every_module(path, comics, tmp_path):
    config = build_smoke_config(path, comics, tmp_path, samples=2 if 'box' in path.stem else 4)
    reduce_backbone(config)
    if config.model.backbone.type != 'TimmFeatures':
        config.model.backbone.init_cfg = None
    if config.model.type == 'NASK':
        config.model.roi_sampler.rois_per_image = config.model.tis_head.proposer.max_proposals = 3
    assert config.train_dataloader.dataset.regions == path.stem.split('_')[-1]
    assert 'regions' not in config.test_dataloader.dataset
    train_and_test(config, 'iou/hmean')


@pytest.mark.parametrize(
    ('name', 'metric', 'weights_argument'),
    [
        ('nask_mobilenetv4_comic_synthetic.py', 'iou/hmean', 'detector_weights'),
        ('reader_ctc_synthetic.py', 'recog/word_acc', 'reader_weights'),
    ],
)
def test_synthetic_data_config_trains_every_module(name, metric, weights_argument, comics, tmp_path):
    config = build_smoke_config(CONFIG_DIRECTORY / name, comics, tmp_path)
    config.model.backbone.get('trunk', config.model.backbone).pretrained = False
    model, _ = train_and_test(config, metric)
    torch.save(model.state_dict(), tmp_path / 'trained.pth')
    # The architecture differs from the pretrained model's, and is inferred from the weights alone.
    inferencer = COOInferencer(**{weights_argument: tmp_path / 'trained.pth'})
    assert 'words' in inferencer(comics / 'images' / 'A' / '000.jpg')['predictions'][0]


@pytest.mark.parametrize(('name', 'metric'), [('nask-comic', 'iou/hmean'), ('coo-reader', 'recog/word_acc')])
def test_pretrained_model_config_trains_every_module(name, metric, comics, tmp_path):
    config = build_small_comic_config(list_pretrained_models()[name].config, comics, tmp_path)
    model, _ = train_and_test(config, metric)
    if name == 'coo-reader':
        assert 'ドン' in model.decoder.words.content


def test_linker_fine_tunes_on_detection_labels(comics, tmp_path):
    config = read_config(PAIRS_CONFIG)
    config.update(work_dir=str(tmp_path), load_from='nask://coo-linker')
    config.train_cfg.max_epochs, config.default_hooks.checkpoint = 1, None
    dataset = dict(type='ComicLinkDataset', ann_file=str(write_labeled_pages(tmp_path, comics)))
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        loader.dataset = dict(dataset, pipeline=loader.dataset.pipeline)
    model, _ = train_and_test(config, 'link/hmean')
    # The lexicon gains the four labeled pages and keeps the pretrained model's books.
    sources = model.lexicon.content['sources']
    assert sum(source.startswith(str(comics)) for source in sources) == 4
    assert 'UltraEleven' in sources
