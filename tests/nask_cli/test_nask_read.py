"""`nask read`, and `nask detect --crops`."""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import cv2
import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.registry import init_default_scope
from mmocr.registry import MODELS

from cli import list_output_files
from nask.apis.recognition import MMOCR_CONFIGS
from nask_cli.nask_command import main
from nask_core import crop_words

RECORD, TEXT = Path('results/preds/a.jpg.json'), Path('results/text/a.jpg.txt')


@pytest.fixture(autouse=True)
def photo(temporary_working_directory, badge):
    shutil.copy(badge, 'a.jpg')


@pytest.fixture
def initial_read_results():
    pytest.importorskip('rapidocr', reason='needs the read extra')
    assert main(['read', 'a.jpg']) == 0


def read_record():
    return json.loads(RECORD.read_bytes())


def test_read_writes_record_and_text_that_score_accepts(initial_read_results, capsys):
    assert list_output_files() == ['preds/a.jpg.json', 'text/a.jpg.txt', 'vis/a.jpg']
    assert TEXT.read_bytes() == b'HARBOUR COFFEE\nSINCE\n1987\nROASTED DAILY\n'
    record = read_record()
    assert record.keys() >= {'width', 'height', 'det_polygons', 'det_scores', 'rec_texts', 'rec_scores', 'lines'}
    assert record['lines'][0] == {'text': 'HARBOUR COFFEE', 'regions': [0, 1], 'polygon': ANY, 'confidence': ANY}

    Path('truth').mkdir()
    Path('truth/a.jpg.json').write_text(json.dumps({**record, 'rec_texts': ['HARBOR', *record['rec_texts'][1:]]}))
    Path('words.txt').write_text('harbor\ncoffee\nsince\nroasted\ndaily\n')
    for options, expected in (([], 0.8), (['--lexicon', 'words.txt'], 1)):
        capsys.readouterr()
        assert main(['score', 'truth', 'results', '--protocol', 'spotting', '--json', *options]) == 0
        assert json.loads(capsys.readouterr().out)['hmean'] == pytest.approx(expected)
    assert main(['score', 'truth', 'results', '--lexicon', 'words.txt']) == 2


def test_missing_extra_prints_install_command(monkeypatch, capsys):
    monkeypatch.setattr('nask_core.errors.find_spec', lambda name: None)
    assert main(['read', 'a.jpg']) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "pip install '.[read]'" in line
    assert not Path('results').exists()


@pytest.mark.parametrize('name', ['crnn/crnn_mini-vgg_5e_mj', 'svtr/svtr-tiny_20e_st_mj'])
def test_read_uses_mmocr_recognizer(name):
    """The output bias is set so that the recognizer predicts the same character at every step."""
    init_default_scope('mmocr')
    model = MODELS.build(Config.fromfile(MMOCR_CONFIGS / f'{name}.py').model)
    bias = [parameter for parameter in model.decoder.parameters() if parameter.ndim == 1][-1]
    bias.data[model.decoder.dictionary.char2idx('k')] = 1000
    torch.save({'state_dict': model.state_dict()}, 'reader.pth')
    assert main(['read', 'a.jpg', '--reader', Path(name).name, '--reader-weights', 'reader.pth']) == 0
    assert read_record()['rec_texts'] == ['k'] * 6


def test_read_rejects_invalid_recognizer_options(capsys):
    for options, message in [
        (['--reader', 'crnn_mini-vgg_5e_mj'], 'must be given together'),
        (['--reader', 'missing.onnx'], 'missing.onnx: No such file'),
        (['--reader', 'a.onnx', '--reader-weights', 'a.jpg'], 'takes no --reader-weights'),
        (['--reader', 'crnn', '--reader-weights', 'a.jpg'], 'neither a config'),
        (['--reader', 'crnn_mini-vgg_5e_mj', '--reader-weights', 'a.jpg'], 'is corrupt'),
    ]:
        assert main(['read', 'a.jpg', *options]) == 2
        assert message in capsys.readouterr().err


def test_crops_match_polygons_and_stale_crops_are_removed():
    assert main(['detect', 'a.jpg', '--crops']) == 0
    crops = [cv2.imread(f'results/crops/a.jpg/{index:04}.png') for index in range(6)]
    assert all(map(np.array_equal, crops, crop_words('a.jpg', read_record()['polygons'])))
    assert main(['detect', 'a.jpg', '--crops', '--min-score', str(np.mean(read_record()['scores'][1:3]))]) == 0
    assert list_output_files('results/crops') == ['a.jpg/0000.png', 'a.jpg/0001.png']
    assert main(['detect', 'a.jpg']) == 0
    assert list_output_files('results/crops') == []


def test_crops_are_inputs_only_when_their_directory_is_explicit():
    for _ in range(2):
        assert main(['detect', '.', '--crops']) == 0
        assert list_output_files('results/preds') == ['a.jpg.json']
    assert main(['detect', 'results/crops', '--out', 'again']) == 0
    assert len(list_output_files('again/preds')) == 6
