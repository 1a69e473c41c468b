"""Merge the fragments of a word that the detector split, by recognizing the union of adjacent regions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from nask_core.detection.merging import compute_thicknesses
from nask_core.geometry.polygons import compute_thickness, to_ring, to_shape, to_shapes
from nask_core.structures.recognition import RecognitionResult

FRAGMENT_SCORE_RATIO = 0.45  # of the score threshold; a weaker region cannot be a fragment either
MAX_GAP_RATIO = 1  # of the thicker region's thickness
# Further apart, two fragments are left to the linker, unless their union corrects their transcriptions.
MAX_CONCATENATION_GAP_RATIO = 0.4
MIN_FILL_RATIO = 0.5  # of the union's convex hull
MIN_UNION_SCORE = 0.4
MIN_UNION_SCORE_RATIO = 0.8  # of the product of the fragments' recognition scores
MAX_NEIGHBOR_COUNT = 3  # bounds the number of recognitions on a crowded page

Recognizer = Callable[[Sequence[np.ndarray]], list[RecognitionResult]]  # maps (n, 2) polygons to their results


class RecognizedRegion(NamedTuple):
    """A detected (n, 2) `polygon` with its detection `score` and its `recognition`."""

    polygon: np.ndarray
    score: float
    recognition: RecognitionResult


def merge_fragments(
    regions: Sequence[RecognizedRegion], weak_polygons: Sequence[np.ndarray], recognize: Recognizer
) -> list[RecognizedRegion]:
    """Return `regions`, with those that form one word replaced by their convex hull, which keeps the highest score.

    Args:
        regions: The page's accepted regions, in descending order of score.
        weak_polygons: (n, 2) detections below the score threshold. They can only extend one of `regions`.
        recognize: Recognizes polygons on the page.
    """
    polygons = [*(region.polygon for region in regions), *weak_polygons]
    recognitions = {index: region.recognition for index, region in enumerate(regions)}
    shapes, is_available = to_shapes(polygons), np.ones(len(polygons), bool)
    thicknesses = compute_thicknesses(shapes)

    def extend_region(region: RecognizedRegion) -> RecognizedRegion | None:
        shape = to_shape(region.polygon)
        gap_ratios = shapely.distance(shape, shapes) / np.maximum(thicknesses, compute_thickness(shape)).clip(1)
        neighbors = np.flatnonzero(is_available & (gap_ratios <= MAX_GAP_RATIO))
        for index in neighbors[np.argsort(gap_ratios[neighbors], kind='stable')][:MAX_NEIGHBOR_COUNT]:
            hull = shapely.GeometryCollection([shape, shapes[index]]).convex_hull
            if shape.area + shapes[index].area < MIN_FILL_RATIO * hull.area or (ring := to_ring(hull)) is None:
                continue
            (union,) = recognize([ring])
            if union.score < MIN_UNION_SCORE:
                continue
            if index not in recognitions:
                (recognitions[index],) = recognize([polygons[index]])
            if _is_one_word(region.recognition, recognitions[index], union, gap_ratios[index]):
                is_available[index] = False
                return RecognizedRegion(ring, region.score, union)
        return None

    merged_regions = []
    for region_index, region in enumerate(regions):
        if is_available[region_index]:
            is_available[region_index] = False
            while extended_region := extend_region(region):
                region = extended_region
            merged_regions.append(region)
    return merged_regions


def _is_one_word(
    first: RecognitionResult, second: RecognitionResult, union: RecognitionResult, gap_ratio: float
) -> bool:
    """Return whether `union` explains the fragments `first` and `second`, which are `gap_ratio` thicknesses apart."""
    is_concatenation = union.text in (first.text + second.text, second.text + first.text)
    return (
        first.text != second.text  # a repeated effect is several words
        and len(union.text) >= len(first.text) + len(second.text)  # or the recognizer has ignored one fragment
        and union.score >= MIN_UNION_SCORE_RATIO * first.score * second.score
        and (gap_ratio <= MAX_CONCATENATION_GAP_RATIO or not is_concatenation)
    )
