"""The CTC recognizer: its crop and its decoder."""

import numpy as np
import pytest
import torch
from mmengine.structures import LabelData
from mmocr.structures import TextRecogDataSample
from torch import nn

from coo.recognition.ctc import ReaderCrop, WordListCTCDecoder

ZERO_CELL_LOGITS = torch.zeros(1, 183, 10, 10)


@pytest.fixture
def decoder():
    decoder = WordListCTCDecoder()
    decoder.fit(['ドン'] * 200 + ['ザワ'] * 50 + ['漢字'])
    decoder.output = decoder.cell_letters = nn.Identity()
    return decoder


def make_encoder_output(decoder, vertical, horizontal=None):
    """Return logits for a text along each axis. A step is a character, or a dict of character probabilities."""
    logits = torch.full((2, 1, 20, 183), -12.0)
    logits[..., 0] = 0
    for axis, steps in enumerate((vertical, horizontal or vertical)):
        for index, choices in enumerate(steps):
            logits[axis, 0, 2 * index + 1, 0] = -12
            for character, probability in ({choices: 1} if isinstance(choices, str) else choices).items():
                logits[axis, 0, 2 * index + 1, decoder.charset.token_ids[character]] = np.log(probability)
    return logits.reshape(2, 1, 10, -1)


def predict_text(decoder, *axis_texts, tallness=0):
    samples = [TextRecogDataSample(metainfo={'tallness': tallness})]
    return decoder.predict(ZERO_CELL_LOGITS, make_encoder_output(decoder, *axis_texts), samples)[0].pred_text


def test_word_prior_resolves_ambiguity_but_keeps_confident_new_word(decoder):
    assert predict_text(decoder, ['ド', {'ソ': 0.6, 'ン': 0.4}]).item == 'ドン'
    prediction = predict_text(decoder, 'ドソッッ')
    assert (prediction.item, prediction.score[0]) == ('ドソッッ', pytest.approx(1, abs=0.01))


def test_decoder_selects_axis_and_direction(decoder):
    assert [predict_text(decoder, 'ぷる', 'ぱた', tallness=tallness).item for tallness in (1, -1)] == ['ぷる', 'ぱた']
    decoder.reverse_probability = 0.3
    assert predict_text(decoder, 'ンド').item == 'ドン'


def test_blank_region_gets_low_score(decoder):
    assert predict_text(decoder, '').score[0] < 0.05


def test_ctc_loss_is_finite_for_degenerate_labels(decoder):
    for text in ('', '漢', 'ド' * 15):
        encoded = make_encoder_output(decoder, 'ドン').requires_grad_()
        loss = decoder.loss(ZERO_CELL_LOGITS, encoded, [TextRecogDataSample(gt_text=LabelData(item=text))])['loss_ctc']
        loss.backward()
        assert loss.isfinite()
        assert encoded.grad.isfinite().all()


@pytest.mark.parametrize('straightened', [False, True])
def test_reader_crop_accepts_any_polygon(straightened):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 255, (60, 90, 3), dtype=np.uint8)
    for _ in range(200):
        polygon = rng.uniform(-50, 140, (rng.integers(1, 8), 2))
        results = ReaderCrop(straightened=straightened, jitter=0.05)({'img': image, 'gt_polygons': [polygon]})
        assert results['img'].shape == (80, 80, 3)


@pytest.mark.parametrize('straightened', [False, True])
def test_reader_crop_keeps_vertical_text_upright(straightened):
    image = np.zeros((120, 40, 3), np.uint8)
    image[:60, :20] = 255
    results = ReaderCrop(straightened=straightened)(
        {'img': image, 'gt_polygons': [np.array([5, 5, 35, 5, 35, 115, 5, 115])]}
    )
    assert results['img'][[20, 20, 60], [32, 48, 32], 0].tolist() == [255, 0, 0]
    assert results['tallness'] > 1


@pytest.mark.parametrize('straightened', [False, True])
def test_reader_crop_aligns_cells_with_character_boxes(straightened):
    boxes = np.array([[[50, 60], [70, 80]], [[60, 140], [80, 160]]])
    sample = {'img': np.zeros((200, 200, 3), np.uint8), 'gt_polygons': [np.array([50, 60, 80, 60, 80, 160, 50, 160])]}
    cells = ReaderCrop(straightened=straightened)({**sample, 'letter_boxes': boxes})['letter_cells']
    assert np.abs(np.array(np.unravel_index(cells.argmax(1), (10, 10))).T - [[1, 3], [8, 6]]).max() <= 1
