import numpy as np
import pytest
import shapely

from nask_core.geometry.ribbons import fit_ribbons
from nask_core.geometry.text_layout import (
    UNIT_SQUARE,
    compute_character_quads,
    compute_enclosing_ring,
    is_vertical_ribbon,
    map_to_quad,
    orient_ribbon,
    rectify_ribbon,
)
from shapes import compute_polygon_iou, compute_signed_area, make_curved_polygon

ROW = np.array([[[0, 0], [90, 0]], [[0, 30], [90, 30]]], dtype=float)
COLUMN = np.array([[[30, 0], [30, 90]], [[0, 0], [0, 90]]], dtype=float)


@pytest.mark.parametrize('upright_weight', [0, 1])
def test_character_quads_are_upright_in_rows_and_columns(upright_weight):
    assert np.allclose(compute_character_quads(ROW, [1, 2], False, upright_weight)[1], UNIT_SQUARE * (60, 30) + (30, 0))
    assert np.allclose(
        compute_character_quads(COLUMN, [1, 2], True, upright_weight)[1], UNIT_SQUARE * (30, 60) + (0, 30)
    )


def test_character_quads_fill_ribbon_in_reading_order_without_mirroring():
    rng = np.random.default_rng(0)
    for _ in range(100):
        ring = make_curved_polygon(
            (0, 0), rng.uniform(100, 300), rng.uniform(20, 40), rng.uniform(-1.5, 1.5), rng.uniform(-3.2, 3.2)
        )
        ribbon = fit_ribbons(ring)[0]
        vertical = is_vertical_ribbon(ribbon)
        quads = compute_character_quads(orient_ribbon(ribbon, vertical), rng.uniform(0.5, 1, 7), vertical)
        assert (np.diff(quads.mean(1)[[0, -1], int(vertical)]) > 0).all()
        assert all(compute_signed_area(quad) > 0 for quad in quads)
        assert np.allclose(map_to_quad(UNIT_SQUARE, quads[0]), quads[0])
        enclosing_ring = compute_enclosing_ring(list(quads), 1)
        assert shapely.Polygon(enclosing_ring).is_valid
        assert compute_polygon_iou(enclosing_ring, ring) > 0.7


def test_rectify_ribbon_equals_crop_for_straight_ribbon():
    image = np.random.default_rng(0).integers(0, 255, (100, 100), dtype=np.uint8)
    assert np.array_equal(rectify_ribbon(image, ROW, (30, 90)), image[:30, :90])
    assert np.array_equal(rectify_ribbon(image, COLUMN, (30, 90)), np.rot90(image[:90, :30]))
