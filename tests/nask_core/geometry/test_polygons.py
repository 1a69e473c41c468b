import random

import numpy as np
import pytest
import shapely

from nask_core.geometry.polygons import (
    apply_polygon_nms,
    clip_to_image,
    compute_thickness,
    jitter_polygon,
    repair_polygon,
    to_ring,
    to_shape,
    to_shapes,
)
from shapes import (
    BOX,
    REPAIRABLE_POLYGONS,
    ZERO_AREA_POLYGONS,
    compute_polygon_iou,
    compute_signed_area,
    make_curved_polygon,
)


@pytest.mark.parametrize('name', REPAIRABLE_POLYGONS)
def test_repair_polygon_returns_valid_clockwise_ring(name):
    ring, is_changed = repair_polygon(REPAIRABLE_POLYGONS[name])
    assert shapely.Polygon(ring).is_valid
    assert compute_signed_area(ring) > 0
    assert len(np.unique(ring, axis=0)) == len(ring)
    assert is_changed == (name in ('bow-tie', 'spike'))
    if name not in ('triangle', 'odd vertex count'):
        assert compute_polygon_iou(ring, BOX) == 1


@pytest.mark.parametrize(
    'polygon', [*ZERO_AREA_POLYGONS.values(), [0, 0, 9, 0, np.nan, 9], [0, 0, 9, 0, 9, 9, 0]], ids=str
)
def test_repair_polygon_returns_none_for_zero_area(polygon):
    assert repair_polygon(polygon)[0] is None


def test_clip_to_image_returns_valid_polygons_inside_image():
    rng = np.random.default_rng(0)
    polygons = [rng.uniform(-30, 130, (rng.integers(3, 20), 2)) for _ in range(300)]
    rings = [to_ring(shape) for shape in clip_to_image(to_shapes(polygons), 100, 80, 0.25)]
    rings = [ring.astype(np.float32) for ring in rings if ring is not None]
    assert len(rings) > 280
    for ring in rings:
        assert shapely.Polygon(ring).is_valid
        assert compute_signed_area(ring) > 0
        assert ring.sum(1).argmin() == 0
        assert (ring >= 0).all()
        assert (ring <= [100, 80]).all()


def test_thickness_of_rectangle_is_short_side():
    assert compute_thickness(to_shape(BOX)) == pytest.approx(24)


def test_polygon_nms_suppresses_duplicates_and_fragments():
    shapes = np.array([shapely.box(0, 0, 30, 10), shapely.box(0, 0, 100, 10), shapely.box(95, 0, 200, 10)])
    assert apply_polygon_nms(shapes, np.array([0.5, 0.9, 0.7]), 0.6) == [1, 2]


@pytest.mark.parametrize('metric', ['ios', 'iou'])
def test_polygon_nms_matches_brute_force(metric):
    def compute_overlap(first, second):
        denominator = first.union(second).area if metric == 'iou' else min(first.area, second.area)
        return first.intersection(second).area / denominator

    rng = np.random.default_rng(0)
    for count in range(30):
        shapes = to_shapes(
            [
                make_curved_polygon(rng.uniform(0, 80, 2), *rng.uniform((20, 8, -1, -3), (60, 20, 1, 3)))
                for _ in range(count)
            ]
        )
        scores, max_overlap = rng.random(count).round(1), rng.uniform(0, 0.5)  # rounded, to include ties
        expected = []
        for index in sorted(range(count), key=lambda index: -scores[index]):
            if all(compute_overlap(shapes[index], shapes[kept]) <= max_overlap for kept in expected):
                expected.append(index)
        assert apply_polygon_nms(shapes, scores, max_overlap, metric) == expected


@pytest.mark.parametrize('rng', [random, np.random], ids=['random', 'numpy'])
def test_jitter_polygon_is_seeded_unbiased_and_sometimes_returns_box(rng):
    polygon = make_curved_polygon((50, 50), 80, 20, 1, 0.5)

    def sample_polygons():
        random.seed(0)
        np.random.seed(0)
        return [jitter_polygon(polygon, 0.05, 0.25, rng) for _ in range(1000)]

    samples = sample_polygons()
    assert all(map(np.array_equal, samples, sample_polygons()))
    jittered = np.array([sample for sample in samples if len(sample) == len(polygon)])
    assert len(jittered) == pytest.approx(750, abs=50)
    assert jittered.mean(0) == pytest.approx(polygon, abs=0.5)
    assert (jittered.std(0) > 1).all()
    assert jitter_polygon(polygon, 0, 0, rng) == pytest.approx(polygon)
    assert to_shape(jitter_polygon(polygon, 0, 1, rng)).area == pytest.approx(np.ptp(polygon, axis=0).prod())
