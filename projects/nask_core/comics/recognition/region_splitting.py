"""Split a long region between its characters, because a recognizer's canvas fits only a few."""

import math
from itertools import pairwise

import cv2
import numpy as np
import shapely

from nask_core.geometry.crops import crop_bounding_box
from nask_core.geometry.polygons import compute_thickness, to_ring, to_shape

SEGMENT_ASPECT_RATIO = 4.2  # a segment's length divided by the region's thickness, which is about one character
MAX_SEGMENT_COUNT = 12


def split_long_region(image: np.ndarray, polygon: np.ndarray, max_aspect_ratio: float) -> list[np.ndarray]:
    """Return the segments of an (n, 2) `polygon` in a BGR `image`, from top to bottom or from left to right.

    The list is empty if the region's length divided by its thickness is below `max_aspect_ratio`.
    """
    crop, crop_polygon = crop_bounding_box(image, polygon)
    axis, shape = int(crop.shape[0] > crop.shape[1]), to_shape(polygon)
    length, thickness = max(crop.shape[:2]), max(compute_thickness(shape), 4)
    if length < max_aspect_ratio * thickness:
        return []
    gray = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY).astype(np.float32)
    # A line between two characters crosses the fewest edges.
    edge_strengths = np.abs(np.diff(gray, axis=axis)).sum(axis)
    segment_count = min(math.ceil(length / thickness / SEGMENT_ASPECT_RATIO), MAX_SEGMENT_COUNT)
    positions, split_positions = np.arange(length), []
    for uniform_position in np.arange(1, segment_count) * length / segment_count:
        distances = np.abs(positions - uniform_position) / thickness
        costs = edge_strengths + (edge_strengths.mean() / 4 + 1) * distances
        split_positions.append(np.where(distances < 0.6, costs, np.inf).argmin() + 0.5)
    lower, upper, crop_offset = polygon.min(0), polygon.max(0), (polygon[0] - crop_polygon[0])[axis]
    rings = []
    for start, stop in pairwise([lower[axis], *(crop_offset + position for position in split_positions), upper[axis]]):
        corners = np.array([lower, upper])
        corners[:, axis] = start, stop
        rings.append(to_ring(shape.intersection(shapely.box(*corners.ravel()))))
    return [ring for ring in rings if ring is not None]
