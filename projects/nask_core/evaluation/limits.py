"""Limits on the overlaps that an evaluation computes, whose time and memory are quadratic in its input."""

from collections.abc import Iterator

import numpy as np
import shapely

from nask_core.errors import InputError
from nask_core.geometry.overlaps import exceeds_crossings, find_overlapping_pairs

# For one image. In real data, a region overlaps a few others.
MAX_PAIRS = 200_000
MAX_PAIR_VERTICES = 20_000_000
MAX_CROSSINGS = 500_000
MAX_MEAN_PAIRS_PER_REGION = 20  # for a dataset, in addition to `MAX_PAIRS`


class OverlapLimitError(InputError):
    """The image at `image_index` exceeds the limit that `cause` describes."""

    def __init__(self, cause: str, image_index: int) -> None:
        super().__init__(f'its ground truth and predictions overlap too much to score: {cause}')
        self.image_index = image_index


def iterate_candidate_pairs(shapes: np.ndarray, spans: list[tuple[slice, slice]]) -> Iterator[np.ndarray]:
    """Yield each image's (2, P) indices into `shapes` of the pairs whose bounding boxes intersect.

    `spans` has the slices of each image's ground truth and detections. Raise `OverlapLimitError` past a limit.
    """
    vertex_counts = shapely.get_num_coordinates(shapes).astype(np.int64)
    remaining_pairs = MAX_PAIRS + MAX_MEAN_PAIRS_PER_REGION * len(shapes)
    for image_index, (truth_span, detection_span) in enumerate(spans):
        pairs = find_overlapping_pairs(shapes[truth_span], shapes[detection_span], MAX_PAIRS)
        if pairs is None:
            raise OverlapLimitError(f'an image may have {MAX_PAIRS:,} overlapping pairs of regions', image_index)
        if (remaining_pairs := remaining_pairs - pairs.shape[1]) < 0:
            cause = f'a dataset may average {MAX_MEAN_PAIRS_PER_REGION} overlapping pairs for each region'
            raise OverlapLimitError(cause, image_index)
        pairs += np.array([[truth_span.start], [detection_span.start]])
        if vertex_counts[pairs].sum() > MAX_PAIR_VERTICES:
            raise OverlapLimitError(f'its overlapping pairs may total {MAX_PAIR_VERTICES:,} vertices', image_index)
        max_crossings = vertex_counts[pairs].prod(0).sum()
        if max_crossings > MAX_CROSSINGS and exceeds_crossings(
            shapes[truth_span], shapes[detection_span], MAX_CROSSINGS
        ):
            raise OverlapLimitError(f'their edges may cross {MAX_CROSSINGS:,} times', image_index)
        yield pairs
