"""The reading direction of a ribbon, the layout of characters along it, and its rectification.

A ribbon is (2, P, 2). A quad is (4, 2): a character's top left, top right, bottom right and bottom left corners.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from nask_core.geometry.polygons import to_ring
from nask_core.geometry.ribbons import compute_arc_lengths, interpolate_columns

UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], dtype=np.float32)


def _compute_chord(ribbon: np.ndarray) -> np.ndarray:
    """Return twice the vector from the start of the center line of `ribbon` to its end."""
    return ribbon[:, -1].sum(0) - ribbon[:, 0].sum(0)


def compute_direction(ribbon: np.ndarray) -> complex:
    """Return the unit vector from the start of `ribbon` to its end, as x + iy."""
    return np.exp(1j * np.angle(complex(*_compute_chord(ribbon))))


def reverse_ribbon(ribbon: np.ndarray) -> np.ndarray:
    """Return `ribbon` with its ends and its chains swapped, which rotates its text by 180 degrees."""
    return ribbon[::-1, ::-1]


def is_vertical_ribbon(ribbon: np.ndarray, min_slope: float = 1) -> bool:
    """Return whether |dy / dx| between the ends of `ribbon` exceeds `min_slope`."""
    dx, dy = np.abs(_compute_chord(ribbon))
    return bool(dy > min_slope * dx)


def orient_ribbon(ribbon: np.ndarray, vertical: bool) -> np.ndarray:
    """Return `ribbon`, reversed if necessary to run downward if `vertical`, and rightward otherwise."""
    return ribbon if _compute_chord(ribbon)[int(vertical)] >= 0 else reverse_ribbon(ribbon)


def compute_character_quads(
    ribbon: np.ndarray, advances: Sequence[float], vertical: bool, upright_weight: float = 0
) -> np.ndarray:
    """Return (len(advances), 4, 2) quads that partition `ribbon` along its length.

    Args:
        ribbon: The region to fill, in reading direction.
        advances: Each character's relative advance. A quad's length is proportional to it times the local height.
        vertical: Whether the characters are stacked in a column, with the top chain on their right.
        upright_weight: From 0, which rotates and shears the quads with the ribbon, to 1, which makes them axis-aligned.
    """
    arc_lengths = compute_arc_lengths(ribbon.mean(0))
    chains = np.hstack(list(ribbon))
    heights = np.linalg.norm(ribbon[0] - ribbon[1], axis=1)
    heights = np.maximum(heights, heights.mean() / 2 + 1e-6)
    # Arc length in units of the local height.
    positions = np.concatenate([[0], np.cumsum(np.diff(arc_lengths) / (heights[1:] + heights[:-1]) + 1e-9)])
    boundaries = np.concatenate([[0], np.cumsum(advances)]) / np.sum(advances) * positions[-1]
    boundary_ribs = interpolate_columns(chains, positions, boundaries)
    center_ribs = interpolate_columns(chains, positions, (boundaries[1:] + boundaries[:-1]) / 2)
    top, bottom = boundary_ribs[:, :2], boundary_ribs[:, 2:]
    quads = np.stack([top[:-1], top[1:], bottom[1:], bottom[:-1]], 1)

    lengths = np.linalg.norm(np.diff(top + bottom, axis=0), axis=1) / 2
    sizes = np.column_stack([lengths, np.linalg.norm(center_ribs[:, :2] - center_ribs[:, 2:], axis=1)])
    if vertical:
        quads, sizes = np.roll(quads, 1, 1), sizes[:, ::-1]
    upright_quads = quads.mean(1, keepdims=True) + (UNIT_SQUARE - 0.5) * sizes[:, None]
    return (1 - upright_weight) * quads + upright_weight * upright_quads


def map_to_quad(points: np.ndarray, quad: np.ndarray) -> np.ndarray:
    """Return (N, 2) `points` of the unit square mapped bilinearly into `quad`."""
    # Unlike a homography, a bilinear map is well behaved for any quad.
    x, y = points[:, :1], points[:, 1:]
    return (1 - y) * ((1 - x) * quad[0] + x * quad[1]) + y * ((1 - x) * quad[3] + x * quad[2])


def compute_enclosing_ring(
    characters: Sequence[np.ndarray], margin: float, bridge_ratio: float = 1
) -> np.ndarray | None:
    """Return a tight ring around consecutive characters and the gaps between them, or None if it has no area.

    Args:
        characters: Each character's (N, 2) points, in reading order.
        margin: The ring's distance from the characters, in pixels.
        bridge_ratio: The ring's width between two characters, as a fraction of their width.
    """
    hulls = [cv2.convexHull(points.astype(np.float32))[:, 0] for points in characters]
    scaled_hulls = [hull.mean(0) + bridge_ratio * (hull - hull.mean(0)) for hull in hulls]
    bridges = [np.concatenate(scaled_hulls[index : index + 2]) for index in range(max(len(characters) - 1, 1))]
    point_sets = bridges if bridge_ratio == 1 else bridges + hulls
    shape = shapely.union_all([shapely.convex_hull(shapely.multipoints(points)) for points in point_sets])
    return to_ring(shapely.simplify(shapely.buffer(shape, margin, quad_segs=1), 0.9 * margin))


def rectify_ribbon(
    image: np.ndarray, ribbon: np.ndarray, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """Return the part of `image` under `ribbon`, warped to `size` = (height, width) with the top chain at the top.

    `interpolation` is an OpenCV flag.
    """
    height, width = size
    arc_lengths = compute_arc_lengths(ribbon.mean(0)) + np.arange(ribbon.shape[1]) * 1e-9
    ribs = interpolate_columns(np.hstack(list(ribbon)), arc_lengths, (np.arange(width) + 0.5) / width * arc_lengths[-1])
    row_fractions = ((np.arange(height) + 0.5) / height)[:, None]
    # Separate maps are several times faster to compute than an interleaved one.
    tops, bottoms = np.ascontiguousarray(ribs.T).reshape(2, 2, 1, width)
    x_map, y_map = (tops - 0.5 + row_fractions * (bottoms - tops)).astype(np.float32)
    return cv2.remap(image, x_map, y_map, interpolation, borderMode=cv2.BORDER_REPLICATE)
