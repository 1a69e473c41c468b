"""Keep a small sound effect that lies inside a panel-sized one, which NMS alone would take for a duplicate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from nask_core.comics.fragments import RecognizedRegion
from nask_core.detection.merging import MAX_OVERLAP_RATIO, compute_thicknesses, merge_large_detections
from nask_core.geometry.polygons import to_shapes
from nask_core.structures.detections import Detections

MAX_THICKNESS_RATIO = 1 / 3  # of the enclosing region's
MIN_RECOGNITION_SCORE = 0.5


def merge_downscaled_pass(detections: Detections, downscaled: Detections, min_thickness: float) -> Detections:
    """Return `merge_large_detections(detections, downscaled, min_thickness)`, without suppressing nested regions."""
    is_nested = np.zeros(len(detections.scores), bool)
    is_nested[_find_nested_pairs(detections.vertices, downscaled.vertices, min_thickness)[0]] = True
    nested, others = (detections.select_regions(np.flatnonzero(mask)) for mask in (is_nested, ~is_nested))
    merged = merge_large_detections(others, downscaled, min_thickness)
    merged = replace(merged, vertices=[*merged.vertices, *nested.vertices], scores=[*merged.scores, *nested.scores])
    return merged.select_regions(np.argsort(np.negative(merged.scores), kind='stable'))


def remove_nested_parts(regions: Sequence[RecognizedRegion]) -> list[RecognizedRegion]:
    """Return `regions` without the nested ones that are illegible, a single mark, or part of the enclosing text."""
    polygons, removed_indices = [region.polygon for region in regions], set()
    for inner_index, outer_index in _find_nested_pairs(polygons, polygons).T.tolist():
        inner, outer = regions[inner_index].recognition, regions[outer_index].recognition
        if inner.score < MIN_RECOGNITION_SCORE or len(inner.text) < 2 or inner.text in outer.text:
            removed_indices.add(inner_index)
    return [region for index, region in enumerate(regions) if index not in removed_indices]


def _find_nested_pairs(
    inner_polygons: Sequence[np.ndarray], outer_polygons: Sequence[np.ndarray], min_thickness: float = 0
) -> np.ndarray:
    """Return (2, P) indices of an inner polygon and of an outer one around it that exceeds `min_thickness` pixels."""
    inner_shapes, outer_shapes = to_shapes(inner_polygons), to_shapes(outer_polygons)
    pairs = shapely.STRtree(outer_shapes).query(inner_shapes)
    inner, outer = inner_shapes[pairs[0]], outer_shapes[pairs[1]]
    is_thick = compute_thicknesses(outer) > np.maximum(compute_thicknesses(inner) / MAX_THICKNESS_RATIO, min_thickness)
    is_inside = shapely.area(shapely.intersection(inner, outer)) > MAX_OVERLAP_RATIO * shapely.area(inner)
    return pairs[:, is_thick & is_inside]
