"""Merges the detections of several inference passes on one image."""

from dataclasses import replace

import numpy as np

from nask_core.geometry.polygons import apply_polygon_nms, compute_thickness, to_shapes
from nask_core.structures.detections import Detections

MAX_OVERLAP_RATIO = 0.6  # intersection area over the smaller polygon's area


def remove_duplicate_detections(detections: Detections) -> Detections:
    """Return `detections` after polygon NMS, in descending order of score."""
    shapes = to_shapes(detections.vertices)
    return detections.select_regions(apply_polygon_nms(shapes, np.array(detections.scores), MAX_OVERLAP_RATIO))


def merge_detections(first: Detections, second: Detections) -> Detections:
    """Return the regions of `first` and `second` after polygon NMS, with the other fields of `first`."""
    vertices, scores = [*first.vertices, *second.vertices], [*first.scores, *second.scores]
    return remove_duplicate_detections(replace(first, vertices=vertices, scores=scores))


def merge_large_detections(
    detections: Detections, downscaled: Detections, min_thickness: float, scale: float = 1
) -> Detections:
    """Return `detections` merged with the large regions of the pass `downscaled`, which alone detects them whole.

    A region is large if its thickness in pixels, multiplied by `scale`, exceeds `min_thickness`.
    """
    is_large = compute_thicknesses(to_shapes(downscaled.vertices)) * scale > min_thickness
    return merge_detections(detections, downscaled.select_regions(np.flatnonzero(is_large)))


def compute_thicknesses(shapes: np.ndarray) -> np.ndarray:
    """Return the (N,) thicknesses of the Shapely `shapes`, in pixels."""
    return np.array([compute_thickness(shape) for shape in shapes])
