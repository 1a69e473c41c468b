import cv2
import numpy as np
import pytest

from nask_core.geometry.text_layout import UNIT_SQUARE
from nask_core.scene_text.crops import find_candidate_ribbons
from nask_core.scene_text.documents import complete_fragments
from nask_core.scene_text.fragments import Fragment, fit_box_ribbon
from nask_core.scene_text.ink import measure_ink_extension

WORD_BOX = UNIT_SQUARE * (80, 20) + (10, 10)


@pytest.fixture
def page():
    """A synthetic gray page with letter-like strokes in `WORD_BOX`."""
    page = np.full((300, 400), 245, np.uint8)
    for left in range(12, 90, 9):
        page[12:28, left : left + 3] = 20
    return page


@pytest.mark.parametrize(('stroke_length', 'expected'), [(14, 0.9), (56, 0)], ids=['dash', 'rule'])
def test_measure_ink_extension_includes_dash_but_not_rule(page, stroke_length, expected):
    page[19:21, 94 : 94 + stroke_length] = 20
    assert measure_ink_extension(page, fit_box_ribbon(WORD_BOX, 1), np.inf) == pytest.approx(expected, abs=0.1)


def test_complete_fragments_adds_lone_character_but_not_rule_or_halftone(page):
    cv2.circle(page, (300, 20), 7, 20, 2)
    cv2.line(page, (20, 70), (200, 84), 20)
    page[150:250, 50:350][np.random.default_rng(0).random((100, 300)) < 0.1] = 20
    _, *added = complete_fragments(page, [Fragment(WORD_BOX, 1, find_candidate_ribbons(WORD_BOX))], 1)
    assert [fragment.polygon.mean(0).tolist() for fragment in added] == [pytest.approx([300, 20], abs=2)]
