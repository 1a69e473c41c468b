"""Links ribbons that continue each other, and joins, extends and slices them. A ribbon is (2, n, 2), in pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from nask_core.geometry.ribbons import CHAIN_POINT_COUNT, compute_arc_lengths, compute_mean_height

# Limits on the vector from one ribbon's end to the next one's start, in text heights.
MAX_OVERLAP = 6
MAX_OFFSET = 0.55
MAX_TURN_ANGLE = np.radians(55)
MAX_STRAIGHT_RESIDUAL = 0.13  # the root mean square distance of a straight line's center points, in text heights
MIN_SLOPE_LENGTH = 4  # in text heights; the height of a shorter line is constant
CHAIN_FRACTIONS = np.linspace(0, 1, CHAIN_POINT_COUNT)


class Links(NamedTuple):
    """Pairs of ribbons that may be consecutive. Each field is (L,)."""

    first: np.ndarray  # the index of the predecessor
    second: np.ndarray  # the index of the successor
    gaps: np.ndarray  # along the text, in text heights; negative for an overlap
    scores: np.ndarray  # higher for a closer pair


def to_complex(points: np.ndarray) -> np.ndarray:
    """Return the (..., 2) `points` as x + iy."""
    return points[..., 0] + 1j * points[..., 1]


def to_points(values: np.ndarray) -> np.ndarray:
    """Return the complex `values` as (..., 2) points."""
    return np.array(values, np.complex128, order='C')[..., None].view(np.float64)


def space_chain_points(coordinates: np.ndarray) -> np.ndarray:
    """Return `CHAIN_POINT_COUNT` equally spaced values from the minimum of `coordinates` to their maximum."""
    return coordinates.min() * CHAIN_FRACTIONS[::-1] + coordinates.max() * CHAIN_FRACTIONS


def compute_length(ribbon: np.ndarray) -> float:
    """Return the center-line length of `ribbon`, in pixels."""
    doubled_centers = ribbon[0] + ribbon[1]
    steps = doubled_centers[1:] - doubled_centers[:-1]
    return float(np.hypot(steps[:, 0], steps[:, 1]).sum()) / 2


def compute_aspect_ratio(ribbon: np.ndarray) -> float:
    """Return the center-line length of `ribbon` divided by its mean height."""
    return compute_length(ribbon) / max(compute_mean_height(ribbon), 1e-3)


def find_links(ribbons: Sequence[np.ndarray], max_gap: float, max_height_ratio: float) -> Links:
    """Return the pairs of `ribbons`, which have equally many points, in which the second continues the first.

    Args:
        max_gap: The maximum distance along the text, in text heights.
        max_height_ratio: The maximum ratio of the two heights.
    """
    chains = to_complex(np.array(ribbons).reshape(-1, 2, CHAIN_POINT_COUNT, 2))
    centers, heights = chains.mean(1), np.abs(chains[:, 0] - chains[:, 1]).mean(1).clip(1e-3)
    ends, starts = shapely.points(to_points(centers[:, -1])), shapely.points(to_points(centers[:, 0]))
    search_radii = (max(max_gap * max_height_ratio, MAX_OVERLAP) + MAX_OFFSET * max_height_ratio) * heights
    first, second = shapely.STRtree(starts).query(shapely.buffer(ends, search_radii, quad_segs=1))

    tangent_span = CHAIN_POINT_COUNT // 3
    end_tangents = np.exp(1j * np.angle(centers[first, -1] - centers[first, -1 - tangent_span]))
    start_tangents = np.exp(1j * np.angle(centers[second, tangent_span] - centers[second, 0]))
    # On an arc, the vector between two ribbons bisects their tangents.
    inverse_rotations = np.exp(-1j * np.angle(end_tangents + start_tangents))
    min_heights, max_heights = np.sort([heights[first], heights[second]], axis=0)
    offsets = (centers[second, 0] - centers[first, -1]) * inverse_rotations / max_heights
    is_linked = (
        (first != second)
        & (max_heights < max_height_ratio * min_heights)
        & (np.abs(np.angle(start_tangents / end_tangents)) < MAX_TURN_ANGLE)
        & (offsets.real > -MAX_OVERLAP)
        & (offsets.real < max_gap)
        & (np.abs(offsets.imag) < MAX_OFFSET)
        & (((centers[second].mean(1) - centers[first].mean(1)) * inverse_rotations).real > 0)
    )
    # The distance between the centers keeps overlapping ribbons in order, which the gap would not.
    scores = -np.abs(centers[second].mean(1) - centers[first].mean(1)) - 2 * np.abs(offsets.imag) * max_heights
    return Links(first[is_linked], second[is_linked], offsets.real[is_linked], scores[is_linked])


def fit_straight_ribbon(ribbons: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return a straight ribbon through the consecutive `ribbons`, or None if they follow a curve."""
    chains = to_complex(np.concatenate(ribbons, 1))
    centers, heights = chains.mean(0), np.abs(chains[0] - chains[1])
    weights = np.concatenate([np.full(ribbon.shape[1], compute_length(ribbon) + 1e-3) for ribbon in ribbons])
    weights /= weights.sum()
    origin, height = weights @ centers, weights @ heights
    direction = np.exp(0.5j * np.angle(weights @ (centers - origin) ** 2))  # the principal axis
    direction *= 1 if ((centers[-1] - centers[0]) / direction).real >= 0 else -1
    aligned = (centers - origin) / direction
    if np.sqrt(weights @ aligned.imag**2) > MAX_STRAIGHT_RESIDUAL * height:
        return None
    x = space_chain_points(aligned.real)
    if x[-1] - x[0] > MIN_SLOPE_LENGTH * height:  # perspective changes the height along the line
        height = np.polyval(np.polyfit(aligned.real, heights, 1, w=np.sqrt(weights)), x).clip(height / 2)
    return to_points(origin + direction * (x + np.array([[-0.5j], [0.5j]]) * height))


def join_ribbons(ribbons: Sequence[np.ndarray]) -> np.ndarray:
    """Return one ribbon that follows the consecutive `ribbons`."""
    if len(ribbons) == 1:
        return ribbons[0]
    if (straight := fit_straight_ribbon(ribbons)) is not None:
        return straight
    joined = ribbons[0]
    for ribbon in ribbons[1:]:
        centers, last_center = to_complex(ribbon.mean(0)), to_complex(joined[:, -1].mean(0))
        is_ahead = ((centers - last_center) * np.gradient(centers).conjugate()).real > 0
        joined = np.concatenate([joined, ribbon[:, np.maximum.accumulate(is_ahead)]], 1)
    # Resampling at intervals of one text height smooths the steps between the ribbons.
    coarse = slice_ribbon(joined, 0, compute_length(joined), max(round(compute_aspect_ratio(joined)), 2) + 1)
    smoothed = coarse.copy()
    smoothed[:, 1:-1] = (coarse[:, :-2] + 4 * coarse[:, 1:-1] + coarse[:, 2:]) / 6
    return smoothed


def slice_ribbon(ribbon: np.ndarray, start: float, stop: float, point_count: int = CHAIN_POINT_COUNT) -> np.ndarray:
    """Return `ribbon` from arc length `start` to `stop`, in pixels, with `point_count` points per chain.

    Beyond its ends, the ribbon continues in a straight line.
    """
    chains = to_complex(ribbon)
    centers = (chains[0] + chains[1]) / 2
    arc_lengths = compute_arc_lengths(to_points(centers))
    length = arc_lengths[-1]
    positions = start + np.arange(point_count) * ((stop - start) / (point_count - 1))
    sliced = np.array([np.interp(positions, arc_lengths, chain) for chain in chains])
    if min(start, stop) < 0 or max(start, stop) > length:
        span = min(compute_mean_height(ribbon), length)
        tangents = np.exp(1j * np.angle(centers[[0, -1]] - np.interp([span, length - span], arc_lengths, centers)))
        sliced += tangents[0] * np.maximum(-positions, 0) + tangents[1] * np.maximum(positions - length, 0)
    return to_points(sliced)
