"""Compute the areas and intersections that every detection protocol needs, once for a whole dataset."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import shapely

from nask_core.evaluation.limits import iterate_candidate_pairs
from nask_core.geometry.iou import compute_intersection_areas
from nask_core.geometry.polygons import to_shapes
from nask_core.runtime.cores import count_available_cores
from nask_core.structures.regions import Regions

PAIRS_PER_TASK = 256


@dataclass(frozen=True)
class Comparison:
    """The overlaps of one image's G ground-truth regions and D detections, valid for any score threshold.

    Overlaps are stored sparsely, as P candidate pairs sorted by ground-truth index and then by detection index.
    """

    ground_truth_shapes: np.ndarray  # (G,) shapely geometries
    ground_truth_areas: np.ndarray  # (G,)
    ignored: np.ndarray  # (G,) bool
    detection_shapes: np.ndarray  # (D,) shapely geometries
    detection_areas: np.ndarray  # (D,)
    scores: np.ndarray  # (D,)
    ignored_detections: np.ndarray  # (D,) bool; the regions that a user marked as ignored in a result
    ground_truth_indices: np.ndarray  # (P,)
    detection_indices: np.ndarray  # (P,)
    intersection_areas: np.ndarray  # (P,)


def compare_regions(images: Sequence[tuple[Regions, Regions]], min_iou: float = 0) -> list[Comparison]:
    """Return a comparison for each (ground truth, detections) pair in `images`.

    A positive `min_iou` omits the pairs that cannot affect the IoU protocol at that threshold.
    An image whose regions overlap too much raises `OverlapLimitError`.
    """
    region_sets = [regions for image in images for regions in image]
    offsets = np.cumsum([0, *(len(regions.polygons) for regions in region_sets)]).tolist()
    shapes = to_shapes([polygon for regions in region_sets for polygon in regions.polygons])
    areas = shapely.area(shapes)
    ignored = np.concatenate([Regions().get_ignored_mask(), *map(Regions.get_ignored_mask, region_sets)])
    spans = [
        (slice(*offsets[index : index + 2]), slice(*offsets[index + 1 : index + 3]))
        for index in range(0, len(region_sets), 2)
    ]

    candidate_pairs = iterate_candidate_pairs(shapes, spans)
    truth_indices, detection_indices = np.concatenate([np.empty((2, 0), dtype=int), *candidate_pairs], 1)
    boxes = shapely.bounds(shapes)
    overlap_starts = np.maximum(boxes[truth_indices, :2], boxes[detection_indices, :2])
    overlap_sizes = np.minimum(boxes[truth_indices, 2:], boxes[detection_indices, 2:]) - overlap_starts
    max_intersections = np.minimum(overlap_sizes.prod(1), np.minimum(areas[truth_indices], areas[detection_indices]))
    match_intersections = min_iou / (1 + min_iou) * (areas[truth_indices] + areas[detection_indices])
    ignore_intersections = areas[detection_indices] / 2 * (min_iou > 0)
    min_intersections = np.where(ignored[truth_indices], ignore_intersections, match_intersections)
    order = np.lexsort((detection_indices, truth_indices))
    order = order[max_intersections[order] > min_intersections[order] * (1 - 1e-9)]
    truth_indices, detection_indices = truth_indices[order], detection_indices[order]
    intersection_areas = _intersect_in_parallel(shapes[truth_indices], shapes[detection_indices])

    pair_offsets = np.searchsorted(truth_indices, offsets[::2]).tolist()
    pair_spans = map(slice, pair_offsets, pair_offsets[1:])
    return [
        Comparison(
            ground_truth_shapes=shapes[truth_span],
            ground_truth_areas=areas[truth_span],
            ignored=ignored[truth_span],
            detection_shapes=shapes[detection_span],
            detection_areas=areas[detection_span],
            scores=detections.get_scores(),
            ignored_detections=ignored[detection_span],
            ground_truth_indices=truth_indices[pair_span] - truth_span.start,
            detection_indices=detection_indices[pair_span] - detection_span.start,
            intersection_areas=intersection_areas[pair_span],
        )
        for (truth_span, detection_span), (_, detections), pair_span in zip(spans, images, pair_spans, strict=True)
    ]


def _intersect_in_parallel(first_shapes: np.ndarray, second_shapes: np.ndarray) -> np.ndarray:
    def intersect_chunk(start: int) -> np.ndarray:
        chunk = slice(start, start + PAIRS_PER_TASK)
        return compute_intersection_areas(first_shapes[chunk], second_shapes[chunk])

    with ThreadPoolExecutor(count_available_cores()) as pool:  # shapely releases the GIL
        return np.concatenate([np.empty(0), *pool.map(intersect_chunk, range(0, len(first_shapes), PAIRS_PER_TASK))])
