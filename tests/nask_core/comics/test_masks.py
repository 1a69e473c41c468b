"""Tests of `StrokeMasker` around balloon outlines and panel borders."""

import cv2
import numpy as np
import pytest

from comics import make_box
from nask_core.comics.masks import StrokeMasker

POLYGON = make_box(100, 80, 60, 100)


@pytest.fixture(scope='module')
def masker():
    """Return a masker whose network takes everything for ink."""
    masker = StrokeMasker(threads=1)
    masker.graph = lambda views: {'ink': np.ones(views[:, 0].shape, np.float32)}
    return masker


def render_shape(draw, *arguments):
    return draw(np.zeros((260, 260), np.uint8), *arguments) > 0


@pytest.mark.parametrize(
    'line',
    [
        render_shape(cv2.ellipse, ((130, 130), (56, 104), 0), 255, 2),
        render_shape(cv2.line, (0, 172), (259, 172), 255, 3),
        render_shape(cv2.line, (106, 0), (106, 259), 255, 3),
        render_shape(cv2.line, (140, 0), (175, 259), 255, 2),
    ],
    ids=['balloon', 'horizontal_border', 'vertical_border', 'slanted_border'],
)
@pytest.mark.parametrize('is_negative', [False, True])
def test_masker_covers_strokes_and_spares_line(masker, line, is_negative):
    ink = render_shape(cv2.line, (125, 100), (135, 155), 255, 5)
    mask = masker(np.where((ink | line) == is_negative, 255, 0).astype(np.uint8), [POLYGON]) > 0
    assert mask[ink].all() and not mask[line].any()


def test_masker_follows_stroke_beyond_polygon_but_not_separate_mark(masker):
    ink, mark = render_shape(cv2.line, (130, 100), (135, 200), 255, 5), render_shape(cv2.circle, (110, 200), 3, 255, -1)
    mask = masker(np.where(ink | mark, 0, 255).astype(np.uint8), [POLYGON]) > 0
    assert mask[ink].all() and not mask[mark].any()
