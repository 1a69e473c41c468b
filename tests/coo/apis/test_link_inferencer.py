"""Tests of `LinkInferencer`."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from comics import make_box
from coo import LinkInferencer
from nask.apis.weights import read_weights
from nask_core import Linker
from nask_core.errors import InputError, ModelError
from nask_core.results.record import MAX_REGIONS
from nask_core.structures.page import LinkResult, Page
from nask_core.zoo import list_pretrained_models, resolve_config_and_weights

POLYGONS = [make_box(420, 130, 110, 120), make_box(900, 700, 60, 130), make_box(100, 100, 130, 140)]
PAGE = {'det_polygons': [polygon.ravel().tolist() for polygon in POLYGONS], 'rec_texts': ['ン', 'ザワザワ', 'ド']}


def test_link_inferencer_links_page_without_size(linker):
    words = [{'text': 'ザワザワ', 'regions': [1]}, {'text': 'ドン', 'regions': [2, 0]}]
    assert linker(PAGE) == {'predictions': [{**PAGE, 'links': [[2, 0]], 'words': words}]}


def test_link_inferencer_links_half_width_text_without_normalizing_output(linker):
    (prediction,) = linker({'det_polygons': np.array(POLYGONS), 'rec_texts': ['ﾝ', 'ｻﾞﾜｻﾞﾜ', 'ﾄﾞ']})['predictions']
    assert prediction['words'][1] == {'text': 'ﾄﾞﾝ', 'regions': [2, 0]}


def test_link_inferencer_finds_link_among_thousand_regions(linker):
    distractors = [make_box(1500 + 200 * (index % 30), 200 * (index // 30), 60, 130) for index in range(1000)]
    (prediction,) = linker(
        {'det_polygons': distractors + POLYGONS, 'rec_texts': ['ザワザワ'] * 1000 + PAGE['rec_texts']}
    )['predictions']
    assert prediction['links'] == [[1002, 1000]]


@pytest.mark.parametrize(
    ('overrides', 'message'),
    [
        ({'rec_texts': ['ン', 12, 'ド']}, 'list of strings'),
        ({'rec_texts': 'ンザド'}, 'list of strings'),
        ({'rec_texts': ['ン']}, 'each of the 1 texts'),
        *(
            ({'det_polygons': [[0, 0], polygon, [0, 0]]}, 'polygon 1: a polygon must')
            for polygon in ([], [1, 2, 3], [1, float('nan')], None, 7, [[1, 2], [3]], [[1, 2, 3, 4]], [10**400, 1], {})
        ),
        ({'det_polygons': [[0, 0]] * (MAX_REGIONS + 1), 'rec_texts': [''] * (MAX_REGIONS + 1)}, 'may have 3000'),
    ],
)
def test_link_inferencer_reports_cause_of_invalid_page(linker, overrides, message):
    with pytest.raises(InputError, match=f'page 0: .*{message}'):
        linker({**PAGE, **overrides})


def test_link_inferencer_keeps_index_of_invalid_page(linker):
    invalid_prediction, valid_prediction = linker([{}, PAGE])['predictions']
    assert (invalid_prediction['error'], valid_prediction['links']) == (
        'page 0: a page needs det_polygons and rec_texts',
        [[2, 0]],
    )


def test_link_inferencer_rejects_other_models_and_corrupt_weights(tmp_path):
    with pytest.raises(ModelError, match='NASK is not a linker'):
        LinkInferencer(*resolve_config_and_weights(None, None))
    state = read_weights(list_pretrained_models()['coo-linker'].weights)
    save_file({**state, 'lexicon._extra_state': torch.zeros(5, dtype=torch.uint8)}, tmp_path / 'corrupt.safetensors')
    with pytest.raises(ModelError, match='is corrupt'):
        LinkInferencer(weights=tmp_path / 'corrupt.safetensors')


def test_get_valid_links_drops_malformed_links():
    links = (0,), (0, 1), (0, 1), (1, 2), (3, 3), (4, -5), (5, 4)
    assert LinkResult(Page((), ()), links).get_valid_links() == ((0, 1), (5, 4))


def test_onnx_linker_matches_link_inferencer(linker):
    assert Linker()(PAGE) == linker(PAGE)['predictions'][0]
