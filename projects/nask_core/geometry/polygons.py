"""Conversion, repair, dilation, jitter, clipping and non-maximum suppression (NMS) of polygons.

A polygon is flat or paired x, y coordinates in pixels, and may be invalid. A shape is a valid shapely geometry.
A ring is an (N, 2) array of vertices that runs clockwise on screen and does not repeat its first vertex.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Literal

import numpy as np
import shapely
from numpy.typing import ArrayLike

from nask_core.geometry.iou import compute_intersection_areas, exceeds_iou
from nask_core.geometry.overlaps import exceeds_self_crossings, find_contested_shapes

# Multiples of 1/8 are exact in float32 and short in JSON, so a valid polygon stays valid when serialized.
GRID_SIZE = 0.125


def to_shape(polygon: ArrayLike) -> shapely.Geometry:
    """Return the area that `polygon` encloses as a valid shape, which is empty if there is none.

    A polygon that crosses itself too often to repair quickly becomes its convex hull.
    """
    coordinates = np.asarray(polygon, dtype=np.float64)
    if not _is_valid_coordinate_count(coordinates.size) or not np.isfinite(coordinates).all():
        return shapely.Polygon()
    points = coordinates.reshape(-1, 2)
    if (shape := shapely.polygons(points)).is_valid:
        return shape
    repaired = shape.convex_hull if exceeds_self_crossings(points) else shapely.make_valid(shape)
    return shapely.MultiPolygon(_get_polygon_parts(repaired))


def _is_valid_coordinate_count(count: Any) -> Any:
    return (count >= 6) & (count % 2 == 0)


def to_shapes(polygons: Sequence[ArrayLike]) -> np.ndarray:
    """Return an object array with `to_shape` of each of `polygons`. The valid ones are built in one vectorized call."""
    arrays = [np.asarray(polygon).ravel() for polygon in polygons]
    shapes, sizes = np.full(len(arrays), None, dtype=object), np.fromiter(map(len, arrays), int, len(arrays))
    polygon_indices, coordinates = np.repeat(np.arange(len(arrays)), sizes), np.concatenate([np.empty(0), *arrays])
    is_well_formed = _is_valid_coordinate_count(sizes)
    is_well_formed[polygon_indices[~np.isfinite(coordinates)]] = False
    if (mask := is_well_formed[polygon_indices]).any():
        rings = shapely.linearrings(coordinates[mask].reshape(-1, 2), indices=polygon_indices[mask][::2], out=shapes)
        shapes = shapely.polygons(rings)
    for index in np.flatnonzero(~shapely.is_valid(shapes)):
        shapes[index] = to_shape(arrays[index])
    return shapes


def _get_polygon_parts(shape: shapely.Geometry) -> list[shapely.Polygon]:
    parts = [shape] if isinstance(shape, shapely.Polygon) else shapely.get_parts(shapely.get_parts(shape))
    return [part for part in parts if isinstance(part, shapely.Polygon) and part.area > 0]


def to_ring(shape: shapely.Geometry) -> np.ndarray | None:
    """Return the exterior of the largest part of `shape`, from the vertex with minimal x + y; None if it is empty."""
    parts = _get_polygon_parts(shape)
    if not parts:
        return None
    exterior = (parts[0] if len(parts) == 1 else max(parts, key=shapely.area)).exterior
    closed_ring = shapely.get_coordinates(exterior)
    ring = closed_ring[1:][(closed_ring[1:] != closed_ring[:-1]).any(1)]
    if not exterior.is_ccw:  # shapely's y points up, so its counter-clockwise is clockwise on screen
        ring = ring[::-1]
    start = np.lexsort((ring[:, 0], ring.sum(1)))[0]
    return np.concatenate([ring[start:], ring[:start]])


def repair_polygon(polygon: ArrayLike) -> tuple[np.ndarray | None, bool]:
    """Return `polygon` as a valid ring, or None if it has no area, and whether its shape had to change."""
    shape = to_shape(polygon)
    is_changed = not isinstance(shape, shapely.Polygon)
    if is_changed and len(shape.geoms) > 1 and max(part.area for part in shape.geoms) < 0.8 * shape.area:
        shape = shape.convex_hull  # a bow-tie is a box with two corners swapped: both halves are text
    return to_ring(shape), is_changed


def compute_thickness(shape: shapely.Geometry) -> float:
    """Return the short side, in pixels, of the rectangle with the area and perimeter of `shape`."""
    quarter_perimeter = shape.length / 4
    return min(quarter_perimeter - np.sqrt(max(quarter_perimeter**2 - shape.area, 0)), np.sqrt(shape.area))


def dilate_polygon(polygon: np.ndarray, margin_ratio: float) -> np.ndarray:
    """Return `polygon` offset outward by `margin_ratio` times its thickness, or unchanged if that has no area."""
    shape = to_shape(polygon)
    ring = to_ring(shape.buffer(margin_ratio * compute_thickness(shape), join_style='mitre', mitre_limit=2))
    return polygon if ring is None else ring


def jitter_polygon(polygon: np.ndarray, strength: float, box_probability: float, rng: ModuleType) -> np.ndarray:
    """Return the (N, 2) `polygon` with random scale and vertex noise, which imitate a detector's errors.

    Args:
        polygon: The vertices, in pixels.
        strength: The mean standard deviation of the noise, as a fraction of the polygon's size.
        box_probability: The probability of replacing the polygon with its bounding box first.
        rng: `random` or `numpy.random`, for the two scalar draws. The noise always comes from `numpy.random`.
    """
    deviation = strength * rng.uniform(0, 2)
    low, high = polygon.min(0), polygon.max(0)
    if rng.random() < box_probability:
        polygon = np.array([low, (high[0], low[1]), high, (low[0], high[1])])
    center = polygon.mean(0)
    scaled = center + (polygon - center) * (1 + np.random.normal(0, deviation, 2))
    return scaled + np.random.normal(0, deviation * (high - low).min() * 0.7, polygon.shape)


def apply_polygon_nms(
    shapes: np.ndarray, scores: np.ndarray, max_overlap: float, metric: Literal['ios', 'iou'] = 'ios'
) -> list[int]:
    """Return the indices of the shapes that NMS keeps, in descending order of score, ties in input order.

    Args:
        shapes: (N,) shapes, as from `to_shapes`.
        scores: (N,) scores.
        max_overlap: A shape is suppressed if its overlap with a kept shape exceeds this.
        metric: 'iou' is intersection over union. 'ios', intersection over the smaller area, also suppresses fragments.
    """
    tree, areas = shapely.STRtree(shapes), shapely.area(shapes)
    order = np.argsort(-scores, kind='stable')
    ranks = np.argsort(order)
    is_kept = ~find_contested_shapes(shapes, ranks, max_overlap)  # IoU never exceeds the 'ios' metric
    for index in order[~is_kept[order]]:
        candidates = tree.query(shapes[index])
        candidates = candidates[is_kept[candidates] & (ranks[candidates] < ranks[index])]
        if not len(candidates):
            is_kept[index] = True
            continue
        intersection_areas = compute_intersection_areas(shapes[index], shapes[candidates])
        if metric == 'iou':
            is_duplicate = exceeds_iou(intersection_areas, areas[index], areas[candidates], max_overlap)
        else:
            is_duplicate = intersection_areas > max_overlap * np.minimum(areas[index], areas[candidates])
        is_kept[index] = not is_duplicate.any()
    return order[is_kept[order]].tolist()


def clip_to_image(shapes: np.ndarray, width: int, height: int, tolerance: float) -> np.ndarray:
    """Return `shapes` simplified, clipped to a `width` x `height` image and snapped to multiples of `GRID_SIZE`.

    `tolerance` is the Douglas-Peucker tolerance in pixels.
    """
    simplified = shapely.simplify(shapes, tolerance)
    snapped, image_box = (
        shapely.set_precision(simplified, GRID_SIZE, mode='pointwise'),
        shapely.box(0, 0, width, height),
    )
    # The exact intersection is ten times slower, and few shapes need it.
    needs_clipping = ~(shapely.is_valid(snapped) & shapely.covers(image_box, shapely.envelope(snapped)))
    snapped[needs_clipping] = shapely.intersection(simplified[needs_clipping], image_box, grid_size=GRID_SIZE)
    return snapped
