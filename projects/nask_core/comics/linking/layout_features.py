"""Position and shape features of regions, invariant to the page's size, scale and origin."""

import numpy as np

from nask_core.comics.linking.pairs import CandidatePairs
from nask_core.comics.linking.region_batch import RegionBatch


def compute_layout_features(regions: RegionBatch, pairs: CandidatePairs) -> tuple[np.ndarray, np.ndarray]:
    """Return two feature matrices, with a row for each of `regions` and a row for each of `pairs`."""
    character_counts = np.array([max(len(text), 1) for text in regions.texts], dtype=np.float64)
    box_sizes = regions.boxes[:, 2:] - regions.boxes[:, :2]
    min_sizes = box_sizes.max(1, initial=0) / 50 + 1e-9  # gives a line or a point a nonzero size
    box_sizes = np.maximum(box_sizes, min_sizes[:, None])
    areas = np.maximum(regions.areas, box_sizes.prod(1) / 20)
    xx, xy, yy = regions.covariances.T
    total_variances = xx + yy + min_sizes**2
    # The argument is twice the major axis's angle. The magnitude is 0 for a disc and 1 for a line.
    orientations = (xx - yy + 2j * xy) / total_variances
    thicknesses = np.sqrt(total_variances * (1 - np.abs(orientations)))
    character_sizes = np.sqrt(areas / character_counts)
    log_sizes = np.log(np.column_stack([box_sizes, np.sqrt(areas), character_sizes, thicknesses]))

    page_region_counts = np.diff(regions.starts)[regions.page_indices]
    page_mean_log_sizes = np.bincount(regions.page_indices, log_sizes[:, 3])[regions.page_indices] / page_region_counts
    region_features = np.column_stack(
        [
            log_sizes[:, [0, 1, 4]] - log_sizes[:, 3:4],
            log_sizes[:, 3] - page_mean_log_sizes,
            areas / box_sizes.prod(1),
            orientations.real,
            orientations.imag,
            np.abs(orientations),
            np.log(page_region_counts) / 2,
        ]
    )

    first, second = pairs.first, pairs.second
    unit_lengths = np.sqrt(character_sizes[first] * character_sizes[second])[:, None]
    offsets = regions.centers[second] - regions.centers[first]
    distances = np.hypot(*offsets.T) + unit_lengths[:, 0] / 100
    directions = offsets @ np.array([1, 1j]) / distances
    boxes = regions.boxes[first], regions.boxes[second]
    gaps = np.maximum(boxes[0][:, :2], boxes[1][:, :2]) - np.minimum(boxes[0][:, 2:], boxes[1][:, 2:])
    nearest_distances = np.full(len(regions), np.inf)
    np.minimum.at(nearest_distances, first, distances)
    alignments = [orientations[indices] * (directions**2).conj() for indices in (first, second)]
    log_size_ratios = log_sizes[second] - log_sizes[first]
    pair_features = np.column_stack(
        [
            np.arcsinh(np.hstack([offsets, gaps, boxes[1] - boxes[0]]) / unit_lengths) / 2,
            np.arcsinh(np.hypot(*np.maximum(gaps, 0).T) / unit_lengths[:, 0]),
            np.clip(-gaps / np.minimum(box_sizes[first], box_sizes[second]), 0, 1),
            np.log(distances / unit_lengths[:, 0]),
            np.log(distances) - page_mean_log_sizes[first],
            *(np.log(distances / nearest_distances[indices]) for indices in (first, second)),
            np.log(pairs.rank),
            np.log(pairs.rank[pairs.reverse]),
            *(
                component
                for value in (directions, directions**2, *alignments)
                for component in (value.real, value.imag)
            ),
            2 * log_size_ratios,
            2 * np.abs(log_size_ratios),
        ]
    )
    return region_features.clip(-8, 8), pair_features.clip(-8, 8)
