"""Conversion of rotated boxes, ellipses, Bezier curves and masks to (N, 2) polygons."""

from typing import Any

import cv2
import numpy as np
import shapely

from nask_core.annotations.schema import to_points
from nask_core.errors import InputError
from nask_core.geometry.beziers import evaluate_bezier
from nask_core.io.images import MAX_PIXELS

CURVE_POINT_COUNT = 10  # along each side of a Bezier region
ELLIPSE_POINT_COUNT = 16


def rotate_polygon(points: np.ndarray, radians: float, pivot: np.ndarray | None = None) -> np.ndarray:
    """Return (N, 2) `points` rotated by `radians`, clockwise on screen, about `pivot` or else their mean."""
    center, cos, sin = points.mean(0) if pivot is None else pivot, np.cos(radians), np.sin(radians)
    return to_points((points - center) @ np.array([[cos, sin], [-sin, cos]]) + center) if radians else points


def ellipse_to_polygon(center: np.ndarray, radii: Any) -> np.ndarray:
    """Return a polygon inscribed in the axis-aligned ellipse at `center`. `radii` is one radius, or those for x, y."""
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_POINT_COUNT, endpoint=False)
    return to_points(center + radii * np.column_stack([np.cos(angles), np.sin(angles)]))


def beziers_to_polygon(control_points: np.ndarray) -> np.ndarray:
    """Return the polygon for (8, 2) `control_points`: the top curve's, then those of the reversed bottom curve."""
    if len(control_points) != 8:
        raise InputError(f'two cubic Bezier curves must have 8 control points, got {len(control_points)}')
    return evaluate_bezier(control_points.reshape(2, 4, 2), CURVE_POINT_COUNT).reshape(-1, 2).round(2)


def merge_rings(rings: list[np.ndarray]) -> np.ndarray:
    """Return the only element of `rings`, or the convex hull of several."""
    if len(rings) == 1:
        return rings[0]
    hull = shapely.get_coordinates(shapely.multipoints(np.concatenate(rings)).convex_hull)
    return hull[:-1] if len(hull) > 3 else hull


def mask_to_polygon(mask: np.ndarray) -> np.ndarray:
    """Return a polygon around the positive pixels of the (H, W) `mask`, or a single point if there are none."""
    # Contours run through pixel centers. Dilating the mask by one pixel moves them to the pixel corners.
    padded = np.pad((mask > 0).view(np.uint8), ((0, 1), (0, 1)))
    dilated = cv2.dilate(padded, np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(dilated, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = [cv2.approxPolyDP(contour, 0.9, True)[:, 0].astype(np.float64) for contour in contours]
    return to_points(merge_rings(rings)) if rings else np.zeros((1, 2))


def run_lengths_to_polygon(run_lengths: list[Any], height: Any, width: Any) -> np.ndarray:
    """Return the polygon of a `height` x `width` mask whose row-major `run_lengths` alternate, background first."""
    sizes = [*run_lengths, height, width]
    if not all(type(size) is int and 0 <= size <= MAX_PIXELS for size in sizes) or not 0 < height * width <= MAX_PIXELS:
        raise InputError(f"a mask's size and run lengths must be non-negative integers, for 1 to {MAX_PIXELS} pixels")
    if sum(run_lengths) > height * width:
        raise InputError(f"a mask's run lengths sum to {sum(run_lengths)}, more than its {height * width} pixels")
    # Decode only from the first row with foreground to the last.
    first_row, first_column = divmod(run_lengths[0] if run_lengths else 0, width)
    trimmed_runs = [first_column, *run_lengths[1 : len(run_lengths) // 2 * 2]]
    pixels = np.repeat((np.arange(len(trimmed_runs)) % 2).astype(np.uint8), trimmed_runs)
    return mask_to_polygon(np.pad(pixels, (0, -len(pixels) % width)).reshape(-1, width)) + np.array([0, first_row])
