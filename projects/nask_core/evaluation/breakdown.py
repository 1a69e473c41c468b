"""Break recall down by text size and curvature."""

from collections.abc import Sequence

import numpy as np
import shapely

from nask_core.evaluation.comparison import Comparison
from nask_core.evaluation.protocols import match_pairs, select_valid_detections
from nask_core.geometry.polygons import to_ring
from nask_core.geometry.ribbons import compute_mean_height, fit_ribbons

# The lower bound of each bin. Sizes are text heights in source pixels, and curvatures are in text heights.
SIZE_BINS = {'small': 0, 'medium': 16, 'large': 48}
CURVATURE_BINS = {'straight': 0, 'bent': 0.15, 'curved': 0.6}


def measure_height_and_curvature(shape: shapely.Geometry) -> tuple[float, float]:
    """Return the text height of `shape` in pixels, and its center line's maximum distance from its chord in heights."""
    ring = to_ring(shape)
    if ring is None:
        return 0, 0
    ribbon = fit_ribbons(ring)[0]
    centers, height = ribbon.mean(0) @ np.array([1, 1j]), compute_mean_height(ribbon)
    offsets = (centers - centers[0]) * np.exp(-1j * np.angle(centers[-1] - centers[0]))
    return height, float(np.abs(offsets.imag).max() / max(height, 1e-6))


def compute_recall_by_category(comparisons: Sequence[Comparison], min_score: float) -> dict[str, tuple[int, int]]:
    """Return (matched, total) ground-truth counts of `comparisons` per size and curvature bin, at `min_score`."""
    rows = []
    for comparison in comparisons:
        matched_indices = comparison.ground_truth_indices[
            match_pairs(comparison, select_valid_detections(comparison, min_score))
        ]
        rows += [
            (*measure_height_and_curvature(comparison.ground_truth_shapes[index]), index in matched_indices)
            for index in np.flatnonzero(~comparison.ignored)
        ]
    heights, curvatures, is_matched = np.reshape(rows, (-1, 3)).T
    recalls: dict[str, tuple[int, int]] = {}
    for bins, values in ((SIZE_BINS, heights), (CURVATURE_BINS, curvatures)):
        bin_indices = np.digitize(values, list(bins.values())) - 1
        recalls |= {
            name: (int(is_matched[bin_indices == index].sum()), int((bin_indices == index).sum()))
            for index, name in enumerate(bins)
        }
    return recalls
