import numpy as np

from nask_core.geometry.beziers import evaluate_bezier, fit_beziers
from nask_core.geometry.ribbons import fit_ribbons, ribbons_to_polygons
from shapes import compute_polygon_iou, sample_curved_polygon


def test_fit_beziers_covers_curved_polygon_from_either_end():
    rng = np.random.default_rng(0)
    for ring in (sample_curved_polygon(rng) for _ in range(100)):
        ribbon = fit_ribbons(ring)[0]
        control_points = fit_beziers(ribbon)
        assert compute_polygon_iou(ribbons_to_polygons(evaluate_bezier(control_points, 20)), ring) > 0.8
        np.testing.assert_allclose(fit_beziers(ribbon[::-1, ::-1]), control_points, atol=1e-6)


def test_fit_beziers_recovers_control_points():
    control_points = np.sort(np.random.default_rng(0).uniform(0, 100, (2, 4, 2)), 1)
    np.testing.assert_allclose(fit_beziers(evaluate_bezier(control_points, 16)), control_points)


def test_evaluate_bezier_matches_de_casteljau():
    rng = np.random.default_rng(0)
    for point_count in rng.integers(2, 30, 50):
        control_points = rng.uniform(-100, 100, (3, 4, 2))
        t = np.linspace(0, 1, point_count)[:, None, None]
        expected = control_points[:, None]
        for _ in range(3):
            expected = (1 - t) * expected[:, :, :-1] + t * expected[:, :, 1:]
        actual = evaluate_bezier(control_points, point_count)
        np.testing.assert_allclose(actual, expected[:, :, 0], atol=1e-9)
        assert np.array_equal(actual[:, [0, -1]], control_points[:, [0, -1]])
