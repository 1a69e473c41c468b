"""Ribbons: a text region as two equally long chains, top and bottom, that run along it.

A ribbon is a (2, P, 2) array in pixels. Point i of the top chain and point i of the bottom chain are the ends of
a rib. The top chain followed by the reversed bottom chain runs clockwise on screen. Shape alone cannot determine
which end is the start, so a ribbon and its reverse, `ribbon[::-1, ::-1]`, are equivalent.
"""

import functools

import numpy as np
import shapely

CHAIN_POINT_COUNT = 16
STRIDE = 4  # pixels per cell of the target and prediction maps
MAX_VERTICES = 40  # the search for the end edges is quadratic
# The cost is the distance between the chains, which a short side edge chosen as an end would reduce further.
# Rewarding long end edges prevents that.
END_EDGE_REWARD = 0.2
MAX_CROSSWISE_COST = 2.0  # for a rectangle, this is the aspect ratio

# A ribbon's kernel is the central fraction of its height, less a fraction of the height at each end.
KERNEL_HEIGHT_RATIO = 0.45
KERNEL_END_TRIM_RATIO = 0.25
# GeoAlign samples a ribbon with a margin, in text heights, so that the text's edges stay inside the RoI.
ROI_HEIGHT_RATIO = 1.4
ROI_END_MARGIN_RATIO = 0.25


def fit_ribbons(ring: np.ndarray, point_count: int = CHAIN_POINT_COUNT) -> np.ndarray:
    """Return the main and the crosswise ribbon of the valid (N, 2) `ring`, as (2, 2, point_count, 2).

    A near-square region can be read along either axis. For any other region, the two ribbons are equal.
    """
    ring = _normalize_vertex_count(ring)
    vertex_count = len(ring)
    doubled_ring = np.concatenate([ring, ring, ring[:1]]) @ np.array([1, 1j])
    edge_lengths = np.abs(np.diff(doubled_ring))
    arc_lengths = np.concatenate([[0], np.cumsum(edge_lengths)])

    # Try each pair of edges as the two ends; the chains are the arcs between them.
    start_edges, end_edges = _list_edge_pairs(vertex_count)
    chain_starts = arc_lengths[np.stack([start_edges + 1, start_edges + vertex_count])]
    chain_ends = arc_lengths[np.stack([end_edges, end_edges + 1])]
    positions = chain_starts[..., None] + (chain_ends - chain_starts)[..., None] * np.linspace(0, 1, point_count)
    top, bottom = np.interp(positions, arc_lengths, doubled_ring)
    costs = np.abs(top - bottom).mean(1) - END_EDGE_REWARD * (edge_lengths[start_edges] + edge_lengths[end_edges])

    best = costs.argmin()
    chords = top[:, -1] + bottom[:, -1] - top[:, 0] - bottom[:, 0]
    rotations = chords * chords[best].conjugate()
    is_crosswise = (np.abs(rotations.imag) > 1.7 * np.abs(rotations.real)) & (costs < MAX_CROSSWISE_COST * costs[best])
    crosswise = np.where(is_crosswise, costs, np.inf).argmin() if is_crosswise.any() else best
    chains = np.stack([top[[best, crosswise]], bottom[[best, crosswise]]], 1)
    return np.stack([chains.real, chains.imag], -1)


@functools.cache
def _list_edge_pairs(edge_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of all pairs of non-adjacent edges in a ring with `edge_count` edges."""
    start_edges, end_edges = np.triu_indices(edge_count, 2)
    is_non_adjacent = end_edges - start_edges < edge_count - 1
    return start_edges[is_non_adjacent], end_edges[is_non_adjacent]


def _normalize_vertex_count(ring: np.ndarray) -> np.ndarray:
    """Return `ring` with 4 to `MAX_VERTICES` vertices."""
    if len(ring) == 3:
        # The sharpest corner, which is opposite the shortest edge, becomes an end edge of length 0.
        sharpest_index = np.linalg.norm(np.roll(ring, 1, 0) - np.roll(ring, -1, 0), axis=1).argmin()
        return np.insert(ring, sharpest_index, ring[sharpest_index], axis=0)
    if len(ring) <= MAX_VERTICES:
        return ring
    boundary = shapely.LinearRing(ring)
    tolerance = boundary.length / 4000
    while len(ring) > MAX_VERTICES:
        ring = shapely.get_coordinates(shapely.simplify(boundary, tolerance, preserve_topology=False))[:-1]
        tolerance *= 1.5
    return _normalize_vertex_count(ring if len(ring) > 2 else shapely.get_coordinates(boundary.envelope)[:4])


def ribbons_to_polygons(ribbons: np.ndarray) -> np.ndarray:
    """Return (..., 2, P, 2) `ribbons` as (..., 2P, 2) polygons."""
    return np.concatenate([ribbons[..., 0, :, :], ribbons[..., 1, ::-1, :]], -2)


def compute_mean_height(ribbon: np.ndarray) -> float:
    """Return the mean rib length of `ribbon`, in pixels."""
    ribs = ribbon[0] - ribbon[1]
    return float(np.hypot(ribs[..., 0], ribs[..., 1]).sum()) / (ribs.size // 2)


def compute_arc_lengths(polyline: np.ndarray) -> np.ndarray:
    """Return the (P,) distances along the (P, 2) `polyline` from its start to each of its points."""
    steps = polyline[1:] - polyline[:-1]
    return np.concatenate([[0], np.hypot(steps[:, 0], steps[:, 1]).cumsum()])


def interpolate_columns(values: np.ndarray, positions: np.ndarray, query_positions: np.ndarray) -> np.ndarray:
    """Return (P, D) `values`, given at increasing `positions`, interpolated at (Q,) `query_positions`, as (Q, D)."""
    return np.stack([np.interp(query_positions, positions, column) for column in values.T], 1)


def shrink_to_kernel(ribbon: np.ndarray) -> np.ndarray:
    """Return the kernel of `ribbon`: a narrower and shorter ribbon that cannot touch a neighbor's kernel."""
    centers, half_ribs = ribbon.mean(0), (ribbon[0] - ribbon[1]) / 2
    arc_lengths = compute_arc_lengths(centers)
    trim_length = KERNEL_END_TRIM_RATIO * min(compute_mean_height(ribbon), arc_lengths[-1])
    positions = np.linspace(trim_length, arc_lengths[-1] - trim_length, len(centers))
    trimmed = interpolate_columns(np.hstack([centers, half_ribs]), arc_lengths, positions)
    centers, offsets = trimmed[:, :2], KERNEL_HEIGHT_RATIO * trimmed[:, 2:]
    return np.stack([centers + offsets, centers - offsets])


def expand_ribbon(ribbon: np.ndarray, height_ratio: float, end_margin_ratio: float) -> np.ndarray:
    """Return `ribbon` with `height_ratio` times its height, and each end extended by `end_margin_ratio` heights."""
    centers, half_ribs = ribbon.mean(0), (ribbon[0] - ribbon[1]) / 2
    offsets = centers[[0, -1]] - centers[[1, -2]]
    offsets *= (
        end_margin_ratio * compute_mean_height(ribbon) / np.linalg.norm(offsets, axis=1, keepdims=True).clip(1e-9)
    )
    centers[[0, -1]] += offsets
    return np.stack([centers + height_ratio * half_ribs, centers - height_ratio * half_ribs])
