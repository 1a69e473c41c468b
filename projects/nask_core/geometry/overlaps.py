"""Bounded searches for overlapping shapes and crossing edges, which stop before a quadratic result fills the memory."""

from collections.abc import Iterator

import numpy as np
import shapely

MAX_SELF_CROSSINGS = 500  # repair takes 0.2 s at this count, and 5 s at 4,000
MAX_EDGE_OVERLAPS = 2_000_000  # a validity check compares each such pair; a traced outline has a few for each edge
MAX_PAIRS_PER_QUERY = 2**18


def _iterate_box_overlaps(first_shapes: np.ndarray, second_shapes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield, in (2, P) chunks, the indices of the pairs whose bounding boxes intersect."""
    tree, chunk_size = shapely.STRtree(second_shapes), max(MAX_PAIRS_PER_QUERY // max(len(second_shapes), 1), 1)
    for start in range(0, len(first_shapes), chunk_size):
        yield tree.query(first_shapes[start : start + chunk_size]) + np.array([[start], [0]])


def find_overlapping_pairs(first_shapes: np.ndarray, second_shapes: np.ndarray, max_pairs: int) -> np.ndarray | None:
    """Return the (2, P) indices into `first_shapes` and `second_shapes` of the pairs whose bounding boxes intersect.

    The result is None if P exceeds `max_pairs`.
    """
    chunks, pair_count = [np.empty((2, 0), dtype=int)], 0
    for chunk in _iterate_box_overlaps(first_shapes, second_shapes):
        if (pair_count := pair_count + chunk.shape[1]) > max_pairs:
            return None
        chunks.append(chunk)
    return np.concatenate(chunks, 1)


def find_contested_shapes(shapes: np.ndarray, ranks: np.ndarray, min_ratio: float) -> np.ndarray:
    """Return the (N,) mask of the `shapes` that may overlap an earlier one by `min_ratio` of the smaller area.

    `ranks` holds each shape's position in the order.
    The intersection of two bounding boxes is an upper bound for that of their shapes, and is much faster to compute.
    """
    bounds, areas, is_contested = shapely.bounds(shapes), shapely.area(shapes), np.zeros(len(shapes), bool)
    for pairs in _iterate_box_overlaps(shapes, shapes):
        first_ranks, second_ranks = ranks[pairs]  # in one nested expression, these lines take mypy 40 s
        is_later = first_ranks > second_ranks
        pairs = pairs[:, is_later]
        box_areas = (bounds[pairs, 2:].min(0) - bounds[pairs, :2].max(0)).prod(1)
        is_contested[pairs[0, box_areas >= min_ratio * areas[pairs].min(0)]] = True
    return is_contested


def _to_edges(shapes: np.ndarray | shapely.Geometry) -> np.ndarray:
    """Return the (E, 2, 2) start and end points of the edges of `shapes` that have a length."""
    points, ring_indices = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(shapes)), return_index=True)
    is_edge = (ring_indices[:-1] == ring_indices[1:]) & (points[:-1] != points[1:]).any(1)
    return np.stack([points[:-1], points[1:]], 1)[is_edge]


def _compare_sides(edges: np.ndarray, other_edges: np.ndarray) -> np.ndarray:
    """Return, for each pair, -1 if the other edge's ends are on opposite sides of the edge's line, or 0 if on it."""
    directions, offsets = edges[:, 1:] - edges[:, :1], other_edges - edges[:, :1]
    sides = np.sign(directions[..., 0] * offsets[..., 1] - directions[..., 1] * offsets[..., 0])
    return sides[:, 0] * sides[:, 1]


def _exceeds_edge_intersections(first: np.ndarray, second: np.ndarray, max_count: int, counts_touches: bool) -> bool:
    """Return whether over `max_count` pairs of the `first` and `second` edges cross, or touch if `counts_touches`."""
    intersection_count = 0
    for first_indices, second_indices in _iterate_box_overlaps(shapely.linestrings(first), shapely.linestrings(second)):
        first_edges, second_edges = first[first_indices], second[second_indices]
        sides = np.maximum(_compare_sides(first_edges, second_edges), _compare_sides(second_edges, first_edges))
        intersection_count += int(np.count_nonzero(sides <= 0 if counts_touches else sides < 0))
        if intersection_count > max_count:
            return True
    return False


def exceeds_crossings(first_shapes: np.ndarray, second_shapes: np.ndarray, max_crossings: int) -> bool:
    """Return whether the edges of `first_shapes` cross those of `second_shapes` more than `max_crossings` times."""
    return _exceeds_edge_intersections(_to_edges(first_shapes), _to_edges(second_shapes), max_crossings, False)


def exceeds_edge_overlaps(points: np.ndarray) -> bool:
    """Return whether over `MAX_EDGE_OVERLAPS` pairs of edges of the (N, 2) polygon `points` have overlapping boxes."""
    if len(points) ** 2 <= 2 * MAX_EDGE_OVERLAPS:
        return False
    edges = shapely.linestrings(_to_edges(shapely.polygons(points)))
    return find_overlapping_pairs(edges, edges, 2 * MAX_EDGE_OVERLAPS) is None  # each pair occurs in both orders


def exceeds_self_crossings(points: np.ndarray) -> bool:
    """Return whether over `MAX_SELF_CROSSINGS` pairs of non-adjacent edges of the (N, 2) polygon `points` intersect."""
    if len(points) * (len(points) - 3) <= 2 * MAX_SELF_CROSSINGS or (polygon := shapely.polygons(points)).is_valid:
        return False
    edges = _to_edges(polygon)
    # Each edge touches itself and its two neighbors, and each pair is counted in both orders.
    return _exceeds_edge_intersections(edges, edges, 3 * len(edges) + 2 * MAX_SELF_CROSSINGS, True)
