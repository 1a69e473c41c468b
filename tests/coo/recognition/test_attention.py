"""The attention recognizer: its crop, encoder, decoder and length prior."""

import itertools

import numpy as np
import pytest
import torch
from mmengine.structures import LabelData
from mmocr.structures import TextRecogDataSample

from comics import make_box
from coo.recognition.attention import CanvasCrop, CanvasEncoder, CoverageAttentionDecoder
from nask_core.comics.recognition.canvas import CANVAS_SIZES
from nask_core.comics.recognition.priors import LengthCounts, compute_aspect_ratio


def make_labeled_sample(text, **metainfo):
    return TextRecogDataSample(gt_text=LabelData(item=text), metainfo=metainfo)


@pytest.fixture
def decoder(tmp_path):
    (tmp_path / 'charset.txt').write_text('a\nb')
    decoder = CoverageAttentionDecoder(16, 32, str(tmp_path / 'charset.txt'), max_seq_len=3, beams=8, smoothing=0)
    decoder.fit(['ab'], [None])
    return decoder


def test_canvas_crop_accepts_any_polygon():
    rng = np.random.default_rng(0)
    image = rng.integers(0, 255, (60, 90, 3), dtype=np.uint8)
    for _ in range(300):
        polygon = rng.uniform(-50, 140, (rng.integers(1, 8), 2)) * rng.choice([1, 1, 1e-3, 1e4])
        results = CanvasCrop(distortion=0.1, jitter=0.05)({'img': image, 'gt_polygons': [polygon]})
        assert results['img'].shape[1::-1] in CANVAS_SIZES
        assert results['slenderness'] >= 1


@pytest.mark.parametrize('scale_factor', [0.5, 1, 9])
@pytest.mark.parametrize(('size', 'canvas'), [((40, 120), (144, 64)), ((120, 40), (64, 144)), ((60, 60), (96, 96))])
def test_canvas_crop_aligns_character_cells_and_mask(size, canvas, scale_factor):
    image = np.zeros((int(200 * scale_factor), int(200 * scale_factor), 3), np.uint8)
    character_box = (np.array([[50, 60], [70, 80]]) * scale_factor).astype(int)
    image[character_box[0, 1] : character_box[1, 1], character_box[0, 0] : character_box[1, 0]] = 255
    results = CanvasCrop()(
        {'img': image, 'gt_polygons': [make_box(50, 60, *size) * scale_factor], 'letter_boxes': character_box[None]}
    )
    ink, mask = (np.argwhere(results['img'][..., channel] > 160) for channel in (0, 2))
    cell = np.unravel_index(results['letter_cells'].argmax(), np.array(canvas) // 8)
    assert results['img_shape'] == canvas
    assert np.abs(ink.min(0) - mask.min(0)).max() <= 1
    assert np.abs(ink.mean(0) - (np.array(cell) + 0.5) * 8).max() <= 5


def test_canvas_encoder_is_independent_of_batch():
    trunk = dict(type='TimmFeatures', model_name='resnet10t', out_indices=[2, 3], pretrained=False)
    encoder, canvases = CanvasEncoder(trunk, channels=16).eval(), torch.rand(4, 6, 144, 144) * 2 - 1
    samples = [make_labeled_sample('', img_shape=CANVAS_SIZES[index]) for index in (1, 0, 1, 2)]
    unbatched = [encoder(canvas[None], [sample]) for canvas, sample in zip(canvases, samples, strict=True)]
    torch.testing.assert_close(encoder(canvases, samples), torch.cat(unbatched), atol=1e-4, rtol=0)


def test_beam_search_probabilities_match_training_loss(decoder):
    encoded = 3 * torch.randn(3, 1, 5, 16)
    words = [''.join(characters) for length in (1, 2, 3) for characters in itertools.product('ab', repeat=length)]
    with torch.no_grad():
        sample_hypotheses, presences = decoder.search.find_hypotheses(decoder.create_step_function(encoded), 3, 1)
        for cells, hypotheses, presence in zip(encoded[:, None], sample_hypotheses, presences, strict=True):
            losses = {
                word: float(decoder.loss(None, cells, [make_labeled_sample(word)])['loss_spelling'])
                for word in ['', *words]
            }
            expected = {word: -losses[word] for word in words}
            assert dict(hypotheses) == pytest.approx(expected, abs=1e-4)
            assert presence == pytest.approx(1 - np.exp(-losses['']), abs=1e-4)


def test_cell_and_alignment_losses_use_only_samples_with_boxes(decoder):
    encoded = torch.randn(4, 1, 5, 16, requires_grad=True)
    supervised = make_labeled_sample('ab', letter_cells=np.eye(5, dtype=np.float32)[:2])
    losses = decoder.loss(
        None, encoded, [make_labeled_sample('b漢aaaa'), supervised, make_labeled_sample(''), make_labeled_sample('a')]
    )
    assert all(loss.isfinite() and loss > 0 for loss in losses.values())
    (losses['loss_cells'] + losses['loss_gaze']).backward()
    assert (encoded.grad.flatten(1).abs().sum(1) > 0).tolist() == [False, True, False, False]


def test_length_prior_favors_long_text_for_high_aspect_ratio():
    lengths = LengthCounts()
    lengths.update_counts([('ド' * count, make_box(0, 0, 40, 40 * count)) for count in (1, 2, 4)] * 50)
    for count in (1, 2, 4):
        aspect_ratio = compute_aspect_ratio(make_box(9, 9, 7 * count, 7))
        assert max((1, 2, 4), key=lambda length: lengths.compute_log_ratio(length, aspect_ratio)) == count
    expected_content = lengths.content
    lengths.update_counts([('ド', make_box(0, 0, 40, 40))])  # as when a run is resumed, or fine-tuned on fewer labels
    assert lengths.content == expected_content
