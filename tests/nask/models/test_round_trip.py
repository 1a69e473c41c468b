"""Tests that encode ground-truth polygons as targets and decode them with the real postprocessor."""

import numpy as np
import pytest

from nask_core.geometry.polygons import repair_polygon
from ribbon_round_trip import (
    FAST_MAP_SIZE,
    PAPER_MAP_SIZE,
    compute_round_trip_ious,
    is_vertical,
    read_coo_polygons,
    read_totaltext_polygons,
)
from shapes import REPAIRABLE_POLYGONS, sample_curved_polygon

pytestmark = pytest.mark.one_stack


def assert_high_ious(ious):
    assert (ious > 0.5).mean() >= 0.995
    assert ious.mean() >= 0.90


@pytest.mark.parametrize('size', [PAPER_MAP_SIZE, FAST_MAP_SIZE])
def test_round_trip_preserves_curved_and_repaired_polygons(size):
    rng = np.random.default_rng(0)
    ious = compute_round_trip_ious(
        [
            *(sample_curved_polygon(rng) for _ in range(100)),
            *(repair_polygon(polygon)[0] for polygon in REPAIRABLE_POLYGONS.values()),
        ],
        size,
    )
    assert_high_ious(ious)
    assert ious.min() > 0.7


def test_round_trip_preserves_totaltext_polygons(real_data):
    polygons = read_totaltext_polygons(real_data)
    assert len(polygons) == 2201
    assert_high_ious(compute_round_trip_ious(polygons[::2], FAST_MAP_SIZE))


def test_round_trip_preserves_coo_polygons(real_data):
    polygons = read_coo_polygons(real_data)
    assert len(polygons) == 6765
    polygons = polygons[::5]
    ious = compute_round_trip_ious(polygons, FAST_MAP_SIZE)
    assert_high_ious(ious)
    assert_high_ious(ious[[is_vertical(polygon) for polygon in polygons]])
