"""Tests of `COOInferencer`."""

import json
from pathlib import Path

import numpy as np
import pytest
from mmengine.registry import DefaultScope

from comics import make_box
from coo import COOInferencer, LinkInferencer
from fake_comics import replace_text
from nask_core import ComicReader
from nask_core.errors import InputError, ModelError
from nask_core.zoo import get_config_directory, resolve_config_and_weights

PAGE = Path(__file__).parents[3] / 'samples' / 'comic' / 'page.png'
EXPECTED_WORDS = sorted(['ドン', 'ザワザワ', 'ぴょん', 'ゴロゴロ'])


def get_sorted_words(prediction):
    return sorted(word['text'] for word in prediction['words'])


def test_inferencer_reads_sample_page_effects_but_not_dialogue(comic_inferencer):
    (prediction,) = comic_inferencer(PAGE)['predictions']
    assert list(prediction) == [
        'width',
        'height',
        'det_polygons',
        'det_scores',
        'rec_texts',
        'rec_scores',
        'rec_candidates',
        'links',
        'words',
    ]
    assert get_sorted_words(prediction) == EXPECTED_WORDS
    assert [[prediction['rec_texts'][index] for index in link] for link in prediction['links']] == [['ド', 'ン']]
    assert all(0.3 < score <= 1 for score in prediction['rec_scores'])


@pytest.mark.one_stack
def test_pretrained_models_on_cpu_match_comic_reader():
    assert COOInferencer(device='cpu')(PAGE)['predictions'] == [ComicReader()(PAGE).to_json()]


@pytest.mark.parametrize('inferencer_class', [COOInferencer, LinkInferencer])
def test_inferencer_sets_default_scope_on_cpu(inferencer_class, monkeypatch):
    monkeypatch.setattr(DefaultScope, '_instance_dict', {})  # as in a new process
    inferencer_class(device='cpu')
    assert DefaultScope.get_current_instance().scope_name == 'mmocr'


def test_inferencer_handles_blank_page_and_missing_file(comic_inferencer):
    blank, missing = comic_inferencer([np.full((1, 1), 255, np.uint8), 'missing.png'])['predictions']
    assert (blank['words'], missing['words'], missing['error']) == ([], [], 'missing.png: No such file or directory')
    with pytest.raises(InputError, match='missing'):
        comic_inferencer('missing.png')


def test_inferencer_preserves_order_of_given_regions_at_any_position(comic_inferencer, tmp_path):
    polygons = [
        ring.ravel().tolist()
        for ring in (make_box(70, 810, 410, 150), make_box(-50, -50, 20, 20), make_box(5, 5, 0, 0))
    ]
    (tmp_path / 'page.png.json').write_text(json.dumps({'polygons': polygons}), 'utf-8-sig')
    (prediction,) = comic_inferencer(PAGE, regions=tmp_path)['predictions']
    assert (prediction['det_polygons'], prediction['det_scores'], prediction['rec_texts'][0]) == (
        polygons,
        [1] * 3,
        'ゴロゴロ',
    )


@pytest.mark.parametrize(
    ('record', 'message'),
    [
        ({'polygons': [], 'width': 10, 'height': 20}, 'is for an image of 10 x 20'),
        ({'polygons': [[1, 2]], 'scores': []}, 'one score for each'),
        ({}, 'needs a list'),
    ],
)
def test_inferencer_rejects_invalid_regions_file(comic_inferencer, tmp_path, record, message):
    (tmp_path / 'page.png.json').write_text(json.dumps(record))
    with pytest.raises(InputError, match=rf'page\.png\.json: .*{message}'):
        comic_inferencer(PAGE, regions=tmp_path)


def test_inferencer_rejects_unsupported_recognizer_configs():
    config, weights = resolve_config_and_weights(None, None)
    with pytest.raises(ModelError, match='NASK is not a recognizer'):
        COOInferencer(reader=config, reader_weights=weights)
    with pytest.raises(ModelError, match='uses ground-truth texts'):
        COOInferencer(
            reader=get_config_directory() / 'coo' / 'trba' / 'row8_authors_protocol.py', reader_weights=weights
        )


def test_inferencer_keeps_and_logs_edits_in_out_dir(comic_inferencer, tmp_path, caplog):
    comic_inferencer(PAGE, out_dir=tmp_path, save_pred=True)
    replace_text(tmp_path / 'preds' / 'page.png.json', 'ぴょん', 'ガヤ')
    (prediction,) = comic_inferencer(PAGE, out_dir=tmp_path, save_pred=True)['predictions']
    assert 'ガヤ' in get_sorted_words(prediction)
    assert 'kept your edits (rec_texts)' in caplog.text
