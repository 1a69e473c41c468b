"""Test the rendering of synthetic scene text."""

import cv2
import numpy as np
import pytest
import shapely

from detection_metrics import compute_hmean
from nask_core.evaluation.breakdown import measure_height_and_curvature
from nask_core.synth.random_generator import RandomGenerator
from nask_core.synth.scene_text_renderer import SceneTextRenderer


@pytest.fixture(scope='module')
def scenes():
    """Return eight (image, word annotations) pairs, rendered on uniform backgrounds."""
    renderer, images = SceneTextRenderer(), [np.full((640, 800, 3), 30 * seed, np.uint8) for seed in range(8)]
    return [(image, renderer.render_text(image, RandomGenerator(seed))) for seed, image in enumerate(images)]


def test_render_text_polygons_are_valid_disjoint_in_bounds_and_contain_text(scenes):
    for image, words in scenes:
        shapes = shapely.polygons([word.polygon for word in words])
        assert shapely.is_valid(shapes).all()
        assert shapely.box(0, 0, 800, 640).covers(shapes).all()
        assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum(), rel=1e-3)
        for word in words:
            mask = cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), [word.polygon.astype(np.int32)], 1)
            assert image[mask > 0].std(0).max() > 8


def test_render_text_produces_straight_and_curved_words(scenes):
    shapes = [shapely.Polygon(word.polygon) for _, words in scenes for word in words]
    curvatures = [measure_height_and_curvature(shape)[1] for shape in shapes]
    assert np.quantile(curvatures, 0.2) < 0.05 < 0.3 < np.quantile(curvatures, 0.9)


def test_render_text_annotations_match_pretrained_detector(scenes, inferencer):
    predictions = inferencer([image for image, _ in scenes])['predictions']
    ground_truth = [[word.polygon for word in words] for _, words in scenes]
    assert compute_hmean(*zip(ground_truth, [prediction['polygons'] for prediction in predictions], strict=True)) > 0.7


def test_renderer_uses_only_words_that_a_font_supports():
    renderer = SceneTextRenderer(words=['OPEN', '営業中'])
    words = renderer.render_text(np.zeros((640, 640, 3), np.uint8), RandomGenerator(0))
    assert {word.text for word in words} == {'OPEN'}
    with pytest.raises(ValueError, match='no font has'):
        SceneTextRenderer(words=['営業中'])


def test_renderer_skips_words_that_need_shaping():
    assert SceneTextRenderer(words=['مفتوح', 'שלום', 'खुला', 'cafe\u0301']).words == ['café']
    with pytest.raises(ValueError, match='right to left'):
        SceneTextRenderer(words=['שלום'])
