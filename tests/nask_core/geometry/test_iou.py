import numpy as np
import pytest
import shapely

from nask_core.geometry.iou import compute_intersection_areas, compute_iou, exceeds_iou
from nask_core.geometry.polygons import to_shapes
from shapes import compute_polygon_iou, sample_curved_polygon


def test_iou_matches_area_of_explicit_union():
    rng = np.random.default_rng(0)
    first, second = ([sample_curved_polygon(rng) for _ in range(200)] for _ in range(2))
    expected = np.array([*map(compute_polygon_iou, first, second)])
    first_shapes, second_shapes = to_shapes(first), to_shapes(second)
    areas = compute_intersection_areas(first_shapes, second_shapes), *shapely.area([first_shapes, second_shapes])
    assert compute_iou(*areas) == pytest.approx(expected)
    for threshold in (0, 0.05, 0.2):
        assert (expected > threshold).any()
        assert np.array_equal(exceeds_iou(*areas, threshold), expected > threshold)


def test_exceeds_iou_is_false_at_threshold_and_for_empty_union():
    assert not exceeds_iou(1, 1, 2, 0.5)
    assert not exceeds_iou(0, 0, 0, 0.5)
