"""Functions that read and update the polygon annotations in a pipeline's `results` dictionary."""

from typing import Any

import numpy as np
import shapely

from nask_core.geometry.polygons import compute_thickness, to_ring, to_shape


def get_valid_polygons(results: dict[str, Any]) -> list[np.ndarray]:
    """Return the (n, 2) polygons of `results` that are not ignored and have at least three vertices."""
    polygons = (results['gt_polygons'][index].reshape(-1, 2) for index in np.flatnonzero(~results['gt_ignored']))
    return [polygon for polygon in polygons if len(polygon) > 2]


def append_annotations(results: dict[str, Any], polygons: list[np.ndarray]) -> None:
    """Append the (n, 2) `polygons` to those of `results`, clipped to its image."""
    added = {'img_shape': results['img_shape'], 'gt_ignored': np.zeros(len(polygons), dtype=bool)}
    set_clipped_polygons(added, polygons)
    results['gt_polygons'] = [*results['gt_polygons'], *added['gt_polygons']]
    results['gt_ignored'] = np.concatenate([results['gt_ignored'], added['gt_ignored']]).astype(bool)


def set_clipped_polygons(results: dict[str, Any], polygons: list[np.ndarray]) -> None:
    """Replace the polygons of `results` with the (n, 2) `polygons`, clipped to its image.

    Slivers are marked as ignored. A polygon outside the image is dropped, together with its other annotations.
    """
    size = results['img_shape'][::-1]
    image_box = shapely.box(0, 0, *size)
    kept_indices, rings, sliver_flags = [], [], []
    for index, polygon in enumerate(polygons):
        if len(polygon) < 3 or polygon.max(0).min() <= 0 or (polygon.min(0) >= size).any():
            continue
        ring, is_sliver = polygon, False
        if polygon.min() < 0 or (polygon > size).any():
            shape = to_shape(polygon)
            visible = shape.intersection(image_box)
            clipped = to_ring(visible)
            if clipped is None:
                continue
            if isinstance(visible, shapely.Polygon):
                ring, is_sliver = clipped, compute_thickness(visible) < 0.7 * compute_thickness(shape)
            else:
                is_sliver = True  # an arc that exits and re-enters the image: all of its fragments are ignored
        kept_indices.append(index)
        rings.append(ring.astype(np.float32).ravel())
        sliver_flags.append(is_sliver)
    results['gt_polygons'] = rings
    results['gt_ignored'] = results['gt_ignored'][kept_indices] | np.array(sliver_flags, dtype=bool)
    if 'gt_bboxes' in results:
        boxes = [(*ring.reshape(-1, 2).min(0), *ring.reshape(-1, 2).max(0)) for ring in rings]
        results['gt_bboxes'] = np.array(boxes, dtype=np.float32).reshape(-1, 4)
    if 'gt_bboxes_labels' in results:
        results['gt_bboxes_labels'] = results['gt_bboxes_labels'][kept_indices]
    if 'gt_texts' in results:
        results['gt_texts'] = [results['gt_texts'][index] for index in kept_indices]
