import numpy as np
import pytest
import shapely

from nask_core.geometry import overlaps
from nask_core.geometry.overlaps import (
    exceeds_crossings,
    exceeds_edge_overlaps,
    exceeds_self_crossings,
    find_overlapping_pairs,
)
from nask_core.geometry.polygons import repair_polygon


@pytest.mark.parametrize('seed', range(10))
def test_self_crossing_count_equals_shapely_count(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 100, (rng.integers(10, 40), 2))
    edges = shapely.linestrings(np.stack([points, np.roll(points, -1, 0)], 1))
    crossing_count = shapely.crosses(edges[:, None], edges).sum() // 2
    for limit, expected in ((crossing_count - 1, True), (crossing_count, False)):
        monkeypatch.setattr(overlaps, 'MAX_SELF_CROSSINGS', limit)
        assert exceeds_self_crossings(points) == exceeds_self_crossings(points.repeat(2, 0)) == expected


def test_repair_returns_convex_hull_past_crossing_limit():
    points = np.random.default_rng(0).uniform(0, 1000, (2000, 2))
    ring, is_changed = repair_polygon(points)
    assert is_changed
    assert shapely.Polygon(ring).equals(shapely.multipoints(points).convex_hull)


def test_edge_overlap_limit_accepts_circle_and_rejects_star():
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    circle = 500 * np.column_stack([np.cos(angles), np.sin(angles)])
    assert not exceeds_edge_overlaps(circle)
    assert exceeds_edge_overlaps(circle * np.tile([1, 0.01], 2500)[:, None])


def test_crossings_exclude_shared_edges():
    box, shifted_box = np.array([shapely.box(0, 0, 4, 4)]), np.array([shapely.box(2, 2, 6, 6)])
    assert [exceeds_crossings(box, shifted_box, limit) for limit in (1, 2)] == [True, False]
    assert not exceeds_crossings(box, box, 0)


def test_overlapping_pairs_are_independent_of_chunk_size(monkeypatch):
    corners = np.random.default_rng(0).uniform(0, 50, (2, 30))
    boxes = shapely.box(*corners, *corners + 10)
    expected = np.argwhere(shapely.intersects(boxes[:, None], boxes[10:])).tolist()
    monkeypatch.setattr(overlaps, 'MAX_PAIRS_PER_QUERY', 70)
    assert sorted(find_overlapping_pairs(boxes, boxes[10:], len(expected)).T.tolist()) == expected
    assert find_overlapping_pairs(boxes, boxes[10:], len(expected) - 1) is None
