"""Select the ordered pairs of regions that a linker scores."""

from typing import NamedTuple

import numpy as np

from nask_core.comics.linking.region_batch import RegionBatch


class CandidatePairs(NamedTuple):
    """P ordered pairs of regions, grouped by page. Pair 2i + 1 is the reverse of pair 2i.

    Attributes:
        first, second: (P,) indices into a `RegionBatch`.
        rank: (P,) the rank of `second` among the neighbors of `first`, where 1 is the nearest.
        starts: (pages + 1,) the offset of each page's first pair.
    """

    first: np.ndarray
    second: np.ndarray
    rank: np.ndarray
    starts: np.ndarray

    @property
    def reverse(self) -> np.ndarray:
        """Return the (P,) index of each pair's reverse."""
        return np.arange(len(self.first)) ^ 1


def find_candidate_pairs(regions: RegionBatch, neighbor_count: int) -> CandidatePairs:
    """Return both orders of each of `regions` paired with its `neighbor_count` nearest regions on the same page."""
    centers = regions.centers @ np.array([1, 1j])
    page_pairs, pair_counts = [np.empty((3, 0), np.intp)], []
    for start, stop in regions.get_page_spans():
        if stop - start < 2:
            pair_counts.append(0)
            continue
        distances = np.abs(centers[start:stop, None] - centers[start:stop])
        distances.flat[:: stop - start + 1] = -1
        ranks = distances.argsort(kind='stable').argsort()
        rows, columns = np.nonzero(np.minimum(ranks, ranks.T) <= neighbor_count)
        unordered_pairs = np.stack([rows, columns], 1)[rows < columns]
        first, second = unordered_pairs.ravel(), unordered_pairs[:, ::-1].ravel()
        page_pairs.append(np.array([first + start, second + start, ranks[first, second]]))
        pair_counts.append(len(first))
    first, second, rank = np.hstack(page_pairs)
    return CandidatePairs(first, second, rank, np.cumsum([0, *pair_counts]))
