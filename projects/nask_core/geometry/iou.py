"""Intersection over union (IoU). Areas are numbers, NumPy arrays or torch tensors that broadcast together."""

from typing import Any

import shapely


def compute_intersection_areas(first_shapes: Any, second_shapes: Any) -> Any:
    """Return the elementwise intersection areas of the shapely geometries `first_shapes` and `second_shapes`."""
    return shapely.area(shapely.intersection(first_shapes, second_shapes))


def compute_iou(intersection_area: Any, first_area: Any, second_area: Any) -> Any:
    """Return the IoU of two regions of `first_area` and `second_area` that overlap by `intersection_area`."""
    return intersection_area / (first_area + second_area - intersection_area)


def exceeds_iou(intersection_area: Any, first_area: Any, second_area: Any, threshold: float) -> Any:
    """Return whether `compute_iou(intersection_area, first_area, second_area)` is above `threshold`."""
    # Without a division, an empty union gives False and no warning.
    return intersection_area > threshold * (first_area + second_area - intersection_area)
