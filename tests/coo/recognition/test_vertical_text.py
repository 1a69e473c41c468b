"""The rotation trick, SAR decoding and hard RoI masking."""

from itertools import islice

import numpy as np
import pytest
import torch
from mmengine.structures import LabelData
from mmocr.models.textrecog.recognizers import EncoderDecoderRecognizer

from coo.recognition.vertical_text import (
    BestViewRecognizer,
    HardRoIMask,
    MaskShareSampler,
    PackedViews,
    RotateTallText,
    SARViews,
)

TALL_IMAGE = np.arange(1, 19, dtype=np.uint8).reshape(3, 2, 3)


@pytest.mark.parametrize(
    ('image', 'text', 'rotations'), [(TALL_IMAGE, 'ドーン', 1), (TALL_IMAGE, 'ドン', 0), (TALL_IMAGE[:2], 'ドーン', 0)]
)
def test_rotate_tall_text_rotates_tall_crop_with_three_characters(image, text, rotations):
    assert np.array_equal(RotateTallText()({'img': image, 'gt_texts': [text]})['img'], np.rot90(image, rotations))


def test_rotate_tall_text_uses_aspect_ratio_without_label():
    assert [RotateTallText(0, aspect)({'img': TALL_IMAGE})['img'].shape[0] for aspect in (1.4, 1.8)] == [2, 3]


@pytest.mark.parametrize(('image', 'rotations'), [(TALL_IMAGE, [0, 1, -1]), (TALL_IMAGE[:2], [0])])
def test_sar_views_add_both_rotations_of_tall_crop(image, rotations):
    views = SARViews([])({'img': image})['views'].packed
    assert [view['img'].tolist() for view in views] == [np.rot90(image, rotation).tolist() for rotation in rotations]


def test_best_view_maximizes_score_product_and_prefers_first_on_tie(monkeypatch):
    def fake_test_step(self, data):
        return [type('Sample', (), {'pred_text': text}) for text in data['inputs']]

    def make_views(*predictions):
        return PackedViews([{'inputs': LabelData(item=item, score=score)} for item, score in predictions])

    monkeypatch.setattr(EncoderDecoderRecognizer, 'test_step', fake_test_step)
    model = BestViewRecognizer.__new__(BestViewRecognizer)
    torch.nn.Module.__init__(model)
    batch = [
        make_views(('', []), ('abc', [0.9] * 3), ('d', [0.8])),
        make_views(('e', [0.5]), ('f', [0.5])),
        make_views(('', [])),
    ]
    assert [sample.pred_text.item for sample in model.val_step({'views': batch})] == ['d', 'e', '']


def test_hard_roi_mask_zeroes_outside_of_flagged_samples():
    sample = {'img': np.full((9, 9, 3), 200, np.uint8), 'gt_polygons': [np.array([0, 0, 8, 0, 0, 8])]}
    unmasked, masked = (HardRoIMask()({**sample, 'hard_roi': is_masked})['img'] for is_masked in (False, True))
    assert (unmasked.min(), masked[1, 1, 0], masked[7, 7, 0]) == (200, 200, 0)
    with pytest.raises(ValueError, match='MaskableDataset'):
        HardRoIMask()(sample)


@pytest.mark.parametrize('masked_fraction', [0, 0.25, 0.5, 1])
def test_mask_share_sampler_masks_exact_fraction_of_each_batch(masked_fraction):
    indices = np.array(list(islice(MaskShareSampler(range(2 * 13), masked_fraction, seed=0), 8 * 26)))
    assert ((indices >= 13).reshape(-1, 8).sum(1) == 8 * masked_fraction).all()
    assert set(indices % 13) == set(range(13))
