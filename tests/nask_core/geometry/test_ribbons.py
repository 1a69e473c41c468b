import numpy as np
import pytest
import shapely
import torch

from nask.models.roi.ribbon_fields import align_ribbons_to_rois, compute_ribbon_field, compute_target_grid, to_complex
from nask_core.geometry.polygons import repair_polygon, to_ring, to_shape
from nask_core.geometry.rectangles import compute_min_area_rectangles, normalize_rectangles
from nask_core.geometry.ribbons import compute_mean_height, fit_ribbons, ribbons_to_polygons, shrink_to_kernel
from shapes import (
    BOX,
    REPAIRABLE_POLYGONS,
    compute_polygon_iou,
    compute_signed_area,
    make_curved_polygon,
    sample_curved_polygon,
)

BOX_RIBBON = torch.stack([torch.linspace(20, 100, 16) + 30j, torch.linspace(20, 100, 16) + 54j])[None]


def test_fit_ribbons_is_independent_of_start_vertex():
    rng = np.random.default_rng(0)
    for _ in range(200):
        ring = sample_curved_polygon(rng)
        ribbon = fit_ribbons(np.roll(ring, rng.integers(len(ring)), axis=0))[0]
        assert compute_polygon_iou(ribbons_to_polygons(ribbon), ring) > 0.95
        assert compute_signed_area(ribbons_to_polygons(ribbon)) > 0
        assert compute_mean_height(ribbon) == pytest.approx(np.linalg.norm(ring[0] - ring[-1]), rel=0.07)


def test_fit_ribbons_follows_long_axis_of_vertical_text():
    centers = fit_ribbons(np.array([[0.0, 0], [20, 0], [20, 100], [0, 100]]))[0].mean(0)
    assert centers[:, 0] == pytest.approx(10)
    assert sorted(centers[[0, -1], 1]) == [0, 100]


@pytest.mark.parametrize('name', REPAIRABLE_POLYGONS)
def test_fit_ribbons_covers_repaired_polygons(name):
    ring, _ = repair_polygon(REPAIRABLE_POLYGONS[name])
    assert compute_polygon_iou(ribbons_to_polygons(fit_ribbons(ring)[0]), ring) > 0.95


def test_fit_ribbons_covers_dense_contour():
    ring = to_ring(shapely.LineString([(0, 0), (100, 30), (200, 0)]).buffer(15).segmentize(0.5))
    assert len(ring) > 1000
    assert compute_polygon_iou(ribbons_to_polygons(fit_ribbons(ring)[0]), ring) > 0.9


def test_kernel_is_narrower_and_shorter_than_ribbon():
    ribbon = fit_ribbons(repair_polygon(BOX)[0])[0]
    assert to_shape(ribbons_to_polygons(shrink_to_kernel(ribbon))).bounds == pytest.approx((26, 42 - 5.4, 94, 42 + 5.4))


@pytest.mark.parametrize('angle', [0, np.pi / 2, np.pi, -np.pi / 2])
def test_square_ribbon_is_aligned_to_its_roi(angle):
    square = make_curved_polygon((50, 50), 22, 20, 0, 0, point_count=2)
    candidates = to_complex(torch.from_numpy(fit_ribbons(square)))[None]
    ribbon = align_ribbons_to_rois(candidates, torch.tensor([[0, 50, 50, 30, 30, angle]]))[0]
    centers = ribbon.mean(0)
    assert complex((centers[-1] - centers[0]).sgn()) == pytest.approx(np.exp(1j * angle), abs=1e-4)
    assert complex((ribbon[0, 0] - ribbon[1, 0]).sgn()) == pytest.approx(-1j * np.exp(1j * angle), abs=1e-4)


def test_elongated_region_has_no_crosswise_ribbon():
    main, crosswise = fit_ribbons(repair_polygon(BOX)[0])
    assert np.array_equal(main, crosswise)


def test_target_grid_includes_roi_margins():
    # 80 + 2 x 6 pixels long and 1.4 x 24 high, sampled at the centers of 2 x 2 cells.
    expected = [37 + 33.6j, 83 + 33.6j, 37 + 50.4j, 83 + 50.4j]
    assert compute_target_grid(BOX_RIBBON, (2, 2)).flatten().tolist() == pytest.approx(expected, abs=1e-3)


def test_ribbon_field_of_box_has_expected_values():
    field = compute_ribbon_field(BOX_RIBBON, torch.tensor([[[60 + 42j, 26 + 48j, 112 + 30j]]]))
    assert field.center_distance.flatten().tolist() == pytest.approx([0, 0.5, 1], abs=1e-3)
    assert field.end_distance.flatten().tolist() == pytest.approx([34 / 12, 0, -1.5], abs=1e-3)
    assert field.scale.flatten().tolist() == pytest.approx([12] * 3, abs=1e-3)
    assert field.theta.flatten().tolist() == pytest.approx([1] * 3, abs=1e-3)
    assert field.phi.flatten().tolist() == pytest.approx([-1j] * 3, abs=1e-3)


def test_normalize_rectangles_aligns_width_with_long_side():
    rng = np.random.default_rng(0)
    for angle in rng.uniform(-np.pi, np.pi, 50):
        polygon = make_curved_polygon((5, 7), 80, 20, 0, angle, point_count=2)
        rectangle = normalize_rectangles(compute_min_area_rectangles([polygon]))[0]
        assert rectangle == pytest.approx([5, 7, 80, 20, np.arctan(np.tan(angle))], abs=1e-2)
