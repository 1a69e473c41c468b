"""Cubic Bezier curves. A ribbon is two of them: (2, 4, 2) control points, for its top and bottom chains."""

import numpy as np


def compute_bernstein_basis(point_count: int) -> np.ndarray:
    """Return the (point_count, 4) weights of a cubic curve's control points, at evenly spaced t from 0 to 1."""
    t = np.linspace(0, 1, point_count)[:, None]
    return np.array([1, 3, 3, 1]) * t ** np.arange(4) * (1 - t) ** np.arange(3, -1, -1)


def evaluate_bezier(control_points: np.ndarray, point_count: int) -> np.ndarray:
    """Return (..., point_count, 2) points on the curves with (..., 4, 2) `control_points`, both ends included."""
    return compute_bernstein_basis(point_count) @ control_points


def fit_beziers(ribbon: np.ndarray) -> np.ndarray:
    """Return the (2, 4, 2) control points of a least-squares fit to the (2, P, 2) `ribbon`, with its ends fixed."""
    # The curves always run rightward or downward, since a network cannot learn an arbitrary direction.
    if (ribbon[:, -1] - ribbon[:, 0]).sum() < 0:
        ribbon = ribbon[::-1, ::-1]
    basis, endpoints = compute_bernstein_basis(ribbon.shape[1]), ribbon[:, [0, -1]]
    inner_points = np.linalg.pinv(basis[:, 1:3]) @ (ribbon - basis[:, [0, 3]] @ endpoints)
    return np.concatenate([endpoints[:, :1], inner_points, endpoints[:, 1:]], 1)
