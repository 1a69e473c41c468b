"""The plugin's models and modules in MMOCR's tools."""

import json
import runpy
import sys
import warnings
from pathlib import Path

import cv2
import mmocr
import numpy as np
import pytest
import torch
from mmengine.runner import Runner
from mmocr.apis import MMOCRInferencer, TextRecInferencer

from comics import build_small_comic_config
from nask_core.geometry.crops import crop_bounding_box
from nask_core.zoo import config_files, list_pretrained_models
from synthetic_data import build_smoke_config

PAGE = Path(__file__).parents[1] / 'samples' / 'comic' / 'page.png'
BROWSE_DATASET_SCRIPT = Path(mmocr.__file__).parent / '.mim' / 'tools' / 'visualizations' / 'browse_dataset.py'


def get_config_and_weights(name):
    return tuple(map(str, list_pretrained_models()[name][:2]))


def test_text_rec_inferencer_recognizes_and_draws_kana(comic_inferencer):
    (page,) = comic_inferencer(PAGE)['predictions']
    best_index = np.argmax(page['rec_scores'])
    crop, _ = crop_bounding_box(cv2.imread(str(PAGE)), np.reshape(page['det_polygons'][best_index], (-1, 2)))
    with warnings.catch_warnings():
        warnings.filterwarnings('error', 'Glyph')  # matplotlib's warning about a missing glyph
        result = TextRecInferencer(*get_config_and_weights('coo-reader'), 'cpu')(
            crop, return_vis=True, progress_bar=False
        )
    assert result['predictions'][0]['text'] == page['rec_texts'][best_index]


def test_mmocr_inferencer_result_matches_and_can_be_linked(comic_inferencer, linker):
    (expected,) = comic_inferencer(PAGE)['predictions']
    (actual,) = MMOCRInferencer(
        *get_config_and_weights('nask-comic'), *get_config_and_weights('coo-reader'), device='cpu'
    )(str(PAGE))['predictions']
    assert len(actual['det_polygons']) == len(expected['det_polygons'])
    assert len(set(actual['rec_texts']) & set(expected['rec_texts'])) >= 2
    assert linker(actual)['predictions'][0]['words']


def run_browse_dataset(monkeypatch, tmp_path, config, *options):
    command = [BROWSE_DATASET_SCRIPT, config, '-o', tmp_path / 'output', '-n', 1, '--not-show', *options]
    monkeypatch.setattr(sys, 'argv', list(map(str, command)))
    runpy.run_path(str(BROWSE_DATASET_SCRIPT), run_name='__main__')
    (path,) = (tmp_path / 'output').iterdir()
    return cv2.imread(str(path))


@pytest.mark.parametrize('options', ['-m pipeline', '-m original --task textdet', '-p test'])
def test_browse_dataset_aligns_labels_with_words(options, synthetic_dataset, tmp_path, monkeypatch):
    config = build_smoke_config(list_pretrained_models()['nask-fast'].config, synthetic_dataset, tmp_path)
    config.test_dataloader.dataset.pipeline[1].short_side = 256
    config.visualizer.update(name=f'browsing {options}', gt_color='r', alpha=1)
    config.dump(str(tmp_path / 'small.py'))
    visualization = run_browse_dataset(monkeypatch, tmp_path, tmp_path / 'small.py', *options.split())
    red_pixels = np.argwhere((visualization[..., 2] > 200) & (visualization[..., :2].max(2) < 80))
    assert len(red_pixels)
    if options == '-p test':
        instances = json.loads((synthetic_dataset / 'textdet_test.json').read_bytes())['data_list'][0]['instances']
        assert red_pixels[:, 0].max() == pytest.approx(2 * max(instances[1]['polygon'][1::2]), abs=4)


@pytest.mark.parametrize('name', ['nask-comic', 'coo-reader'])
def test_browse_dataset_draws_comic_samples(name, comics, tmp_path, monkeypatch):
    config = build_small_comic_config(get_config_and_weights(name)[0], comics, tmp_path)
    config.visualizer.name = name
    config.dump(str(tmp_path / 'small.py'))
    assert run_browse_dataset(monkeypatch, tmp_path, tmp_path / 'small.py').std() > 5


def test_vis_scheduler_plots_learning_rate(tmp_path, monkeypatch):
    tool, plot_path = BROWSE_DATASET_SCRIPT.with_name('vis_scheduler.py'), tmp_path / 'rate.png'
    command = [tool, get_config_and_weights('nask-fast')[0], '-d', 16, '-s', plot_path, '--not-show']
    monkeypatch.setattr(sys, 'argv', list(map(str, command)))
    runpy.run_path(str(tool), run_name='__main__')
    assert cv2.imread(str(plot_path)).std() > 5


def test_gsca_trains_as_dbnet_neck(synthetic_dataset, tmp_path):
    config = build_smoke_config(config_files()['dbnet_resnet18_totaltext'], synthetic_dataset, tmp_path)
    config.model.neck = [config.model.neck, dict(type='GSCA', channels=256)]
    config.default_hooks.checkpoint = None
    assert torch.count_nonzero(Runner.from_cfg(config).train().neck[1].gain) > 200  # it starts at zero
