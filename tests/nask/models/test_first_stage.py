"""Tests of the first stage's proposer and loss, and of the RoI sampler."""

import numpy as np
import pytest
import torch

from nask.models import RectangleProposer, RibbonRoISampler, TISModuleLoss
from nask.models.heads.tis_head import TISMaps
from nask.models.module_losses.tis_loss import select_hard_examples
from nask_core.detection.proposals import Proposals
from shapes import BOX, make_curved_polygon
from synthetic_data import IMAGE_SIZE, build_training_batch

TOUCHING_WORDS = [make_curved_polygon((36, 40), 56, 24, 0, 0), make_curved_polygon((92, 40), 56, 24, 0, 0)]


def build_ideal_maps(samples):
    targets = samples[0].gt_maps
    text, kernel, height = map(torch.from_numpy, (targets.text, targets.kernel, targets.height))
    return TISMaps(text.logit(1e-6), kernel.logit(1e-6), height.clamp(min=1).log())


def propose_rectangles(polygons, **options):
    samples = build_training_batch(polygons)['data_samples']
    return RectangleProposer(threshold=0.5, **options)(build_ideal_maps(samples), samples)[0].rectangles


@pytest.mark.parametrize('angle', [0, 0.5, -1.2])
def test_proposer_expands_kernel_to_word(angle):
    (rectangle,) = propose_rectangles([make_curved_polygon((64, 64), 100, 30, 0, angle)])
    assert rectangle[:2] == pytest.approx([64, 64], abs=2)
    excess = rectangle[2:4] - [100, 30]
    assert 0 <= excess.min() <= excess.max() < 9  # the kernel is quantized to one cell on each side
    assert rectangle[4] == pytest.approx(angle, abs=0.05)


def test_kernel_source_separates_words_that_text_source_merges():
    assert len(propose_rectangles(TOUCHING_WORDS)) == 2
    assert propose_rectangles(TOUCHING_WORDS, source='text').tolist() == [pytest.approx([64, 40, 112, 24, 0], abs=1e-4)]


def test_proposer_finds_word_inside_ring_of_text():
    samples = build_training_batch([])['data_samples']
    kernel = torch.full((1, 32, 32), 9.0)
    kernel[:, 3:-3, 3:-3], kernel[:, 14:18, 10:22] = -9, 9
    assert len(RectangleProposer()(TISMaps(kernel, kernel, kernel * 0), samples)[0].scores) == 2


def test_proposer_ignores_batch_padding():
    samples = build_training_batch([])['data_samples']
    kernel = torch.full((1, 64, 64), 9.0)
    kernel[:, : IMAGE_SIZE // 4, : IMAGE_SIZE // 4] = -9
    assert not len(RectangleProposer()(TISMaps(kernel, kernel, kernel * 0), samples)[0].scores)


def test_ohem_keeps_three_hardest_valid_negatives_per_positive():
    losses = torch.arange(20.0)
    mask = select_hard_examples(
        losses, positive_mask=losses < 2, valid_mask=losses != 19, negative_ratio=3, min_fraction=0
    )
    assert losses[mask].tolist() == [0, 1, 13, 14, 15, 16, 17, 18]


def test_ohem_keeps_min_fraction_without_positives():
    losses = torch.arange(20.0)
    assert losses[
        select_hard_examples(losses, losses < 0, losses >= 0, negative_ratio=3, min_fraction=0.1)
    ].tolist() == [18, 19]


def test_tis_loss_gives_ignored_cells_no_gradient():
    samples = build_training_batch(TOUCHING_WORDS)['data_samples']
    samples[0].gt_maps.valid_mask[:, 20:] = False
    maps = torch.randn(3, 1, 32, 32, requires_grad=True)
    sum(TISModuleLoss(dice_weight=1, gap_weight=4)(TISMaps(*maps), samples).values()).backward()
    assert maps.grad[:, :, :20].any()
    assert not maps.grad[:, :, 20:].any()


def count_matched_ribbons(rectangle, polygons):
    """Return the ribbon count assigned to `rectangle` in the first of two images, or `None` if it is not sampled."""
    samples = build_training_batch(polygons, [make_curved_polygon((64, 110), 80, 24, 0, 0)])['data_samples']
    samples[0].gt_maps.valid_mask[:, :3] = False
    proposals = [Proposals(np.array([rectangle], dtype=float), np.ones(1)), Proposals(np.empty((0, 5)), np.empty(0))]
    targets = RibbonRoISampler(rois_per_image=0.5, proposal_share=1)(proposals, samples, torch.device('cpu'))
    is_proposal = targets.rois[0, 1:3].tolist() == rectangle[:2]
    return len(targets.roi_indices) if is_proposal else None


def test_roi_sampler_matches_proposals_to_contained_words():
    assert count_matched_ribbons([62, 41, 76, 26, 0], [BOX]) == 1
    assert count_matched_ribbons([64, 40, 112, 24, 0], TOUCHING_WORDS) == 2
    assert count_matched_ribbons([30, 42, 20, 20, 0], [BOX]) == 0  # a fragment
    assert count_matched_ribbons([64, 110, 80, 24, 0], [BOX]) == 0  # that word is in the other image
    assert count_matched_ribbons([64, 6, 80, 10, 0], [BOX]) is None  # on ignored text
