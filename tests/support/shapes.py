"""Seeded polygons, and the degenerate ones that occur in real annotations."""

import numpy as np

from nask_core.geometry.polygons import to_shape

BOX = [20, 30, 100, 30, 100, 54, 20, 54]
REPAIRABLE_POLYGONS = {
    'triangle': [20, 30, 110, 45, 20, 60],
    'odd vertex count': [20, 30, 60, 26, 100, 30, 100, 54, 20, 54],
    'repeated vertices': [20, 30, 20, 30, 100, 30, 100, 54, 100, 54, 20, 54, 20, 30],
    'clockwise': BOX,
    'counter-clockwise': [20, 54, 100, 54, 100, 30, 20, 30],
    'bow-tie': [20, 30, 100, 30, 20, 54, 100, 54],
    'spike': [20, 30, 100, 30, 120, 30, 100, 30, 100, 54, 20, 54],
}
ZERO_AREA_POLYGONS = {
    'no points': [],
    'one point': [40, 40],
    'two points': [40, 40, 80, 44],
    'one point four times': [40, 40] * 4,
    'a line': [10, 10, 20, 20, 30, 30, 40, 40],
}


def make_curved_polygon(center, length, height, bend, angle, point_count=7):
    """Return a word-like ring with `point_count` vertices per side, rotated by `angle` and curved by `bend` radians."""
    positions = np.linspace(-0.5, 0.5, point_count)
    bend = bend or 1e-6
    tangents = np.exp(1j * bend * positions)
    center_line = (tangents - 1) * length / (1j * bend)
    ring = np.concatenate([center_line - 0.5j * height * tangents, (center_line + 0.5j * height * tangents)[::-1]])
    ring = ring * np.exp(1j * angle) + complex(*center)
    return np.stack([ring.real, ring.imag], 1)


def sample_curved_polygon(rng):
    """Return a curved polygon with a size, curvature and rotation drawn from `rng`."""
    height = rng.uniform(10, 60)
    aspect_ratio = rng.uniform(2.5, 10)
    bend, angle = rng.uniform(-1, 1) * min(aspect_ratio / 2, 2.5), rng.uniform(-np.pi, np.pi)
    return make_curved_polygon(rng.uniform(700, 900, 2), aspect_ratio * height, height, bend, angle, rng.integers(4, 9))


def compute_polygon_iou(first, second):
    """Return the IoU of the polygons `first` and `second` from their explicit union, as an independent oracle."""
    first, second = to_shape(first), to_shape(second)
    return first.intersection(second).area / first.union(second).area


def compute_signed_area(polygon):
    """Return the area of `polygon`, which is positive if it runs clockwise on screen."""
    x, y = np.reshape(polygon, (-1, 2)).T
    return (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2
