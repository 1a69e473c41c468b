"""Tests of how the second stage selects among the first stage's alternative proposals."""

import numpy as np
import pytest

from nask.models.module_losses.quality_loss import compute_best_ious
from nask_core.detection.polygon_decoder import PolygonDecoder
from nask_core.detection.proposals import ProposalGenerator
from shapes import BOX
from synthetic_data import build_training_batch


def compute_proposal_lengths(profile, **options):
    """Return the proposals' sorted lengths in cells, for a row with four cells per probability in `profile`."""
    probability = np.pad(np.repeat([profile], 4, 1), 2, constant_values=0.01)
    logits = np.log(probability / (1 - probability))
    return sorted(ProposalGenerator('text', 0.45, **options).generate_proposals(logits, logits).rectangles[:, 2] / 4)


@pytest.mark.parametrize(
    ('profile', 'expected_default', 'expected_with_alternatives'),
    [
        ([0.9, 0.9], [8], [8]),
        ([0.3, 0.3], [], [8]),  # faint
        ([0.9, 0.3, 0.9], [4, 4], [4, 4, 12]),  # possibly one word
        ([0.9, 0.6, 0.9], [12], [4, 4, 12]),  # possibly two words
    ],
)
def test_proposal_generator_adds_weak_and_strong_alternatives(profile, expected_default, expected_with_alternatives):
    assert compute_proposal_lengths(profile) == pytest.approx(expected_default)
    assert compute_proposal_lengths(profile, weak_threshold=0.2, strong_threshold=0.75) == pytest.approx(
        expected_with_alternatives
    )


def build_straight_center_line(start, stop, quality_logit):
    columns = np.linspace(start, stop, 16) + 50j
    return np.stack([columns, *(np.full(16, value) for value in (10, 1, -1j, 0.9, quality_logit))])


@pytest.mark.parametrize(('word_logit', 'fragment_logit', 'expected_count'), [(3, 0.5, 1), (0.5, 3, 2)])
def test_quality_logit_selects_whole_word_or_fragments(word_logit, fragment_logit, expected_count):
    lines = np.array(
        [
            build_straight_center_line(20, 180, word_logit),
            build_straight_center_line(20, 85, fragment_logit),
            build_straight_center_line(115, 180, fragment_logit),
        ]
    )
    decoder = PolygonDecoder()
    scored_polygons = list(decoder.decode_center_lines(lines, np.full(3, 0.8)))
    assert len(decoder.finalize_detections(scored_polygons, 200, 100).polygons) == expected_count


def test_best_ious_use_only_regions_of_same_image():
    samples = build_training_batch([BOX], [])['data_samples']
    half_box = [20, 30, 60, 30, 60, 54, 20, 54]
    assert compute_best_ious([BOX, half_box, BOX], np.array([0, 0, 1]), samples) == pytest.approx([1, 0.5, 0], abs=0.01)
