"""The regions of a batch of pages, in a canonical order that depends only on their geometry and texts."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nask_core.comics.charset import Charset
from nask_core.structures.page import Page


class RegionBatch:
    """The N regions of `pages`, grouped by page. No attribute depends on a polygon's first vertex or its winding.

    Attributes:
        starts: (pages + 1,) the offset of each page's first region.
        order: (N,) each region's index in the concatenation of the pages' regions.
        page_indices, positions: (N,) each region's page, and its original index within that page.
        texts: (N,) texts, normalized by `charset`.
        boxes: (N, 4) left, top, right, bottom, in pixels.
        centers, covariances: (N, 2) the mean of the boundary, and (N, 3) its covariance as xx, xy, yy.
        areas: (N,) in square pixels.
    """

    def __init__(self, pages: Sequence[Page], charset: Charset) -> None:
        region_counts = np.array([len(page.texts) for page in pages], dtype=np.intp)
        self.starts = np.concatenate([[0], np.cumsum(region_counts)])
        self.page_indices = np.repeat(np.arange(len(pages)), region_counts)
        texts = np.array([charset.normalize_text(text) for page in pages for text in page.texts], dtype=object)
        boxes, centers, covariances, areas = _measure_polygons([polygon for page in pages for polygon in page.polygons])

        self.order = np.lexsort([areas, np.unique(texts, return_inverse=True)[1], *boxes.T[::-1], self.page_indices])
        self.positions = self.order - self.starts[self.page_indices]
        self.texts, self.boxes, self.areas = texts[self.order], boxes[self.order], areas[self.order]
        self.centers, self.covariances = centers[self.order], covariances[self.order]

    def __len__(self) -> int:
        return len(self.page_indices)

    def get_page_spans(self) -> list[tuple[int, int]]:
        """Return the start and stop index of each page's regions."""
        return list(pairwise(self.starts.tolist()))

    def get_ground_truth_links(self, pages: Sequence[Page]) -> list[list[list[int]]]:
        """Return the links of each of `pages` as indices into the batch, sorted by their first region."""
        batch_indices = np.argsort(self.order).tolist()
        return [
            sorted([batch_indices[start + region_index] for region_index in link] for link in page.links)
            for page, start in zip(pages, self.starts.tolist(), strict=False)
        ]


def _measure_polygons(polygons: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Return the boxes, centers, covariances and areas of `polygons`.

    The moments are integrals along the boundary, so they exist for degenerate and self-intersecting polygons too.
    """
    vertex_counts = np.array([len(polygon) for polygon in polygons], dtype=np.intp)
    starts = np.cumsum(vertex_counts) - vertex_counts
    vertices = np.concatenate([np.empty((0, 2)), *polygons])
    lower, upper = np.minimum.reduceat(vertices, starts), np.maximum.reduceat(vertices, starts)
    next_indices = np.arange(1, len(vertices) + 1)
    next_indices[starts + vertex_counts - 1] = starts

    edge_starts = vertices - lower.repeat(vertex_counts, 0)
    edge_ends = edge_starts[next_indices]
    midpoints, edges = (edge_starts + edge_ends) / 2, edge_ends - edge_starts
    lengths = np.hypot(*edges.T) + 1e-12
    weights = (lengths / np.add.reduceat(lengths, starts).repeat(vertex_counts))[:, None]
    centers = np.add.reduceat(weights * midpoints, starts)
    offsets = midpoints - centers.repeat(vertex_counts, 0)
    rows, columns = [0, 0, 1], [0, 1, 1]
    second_moments = offsets[:, rows] * offsets[:, columns] + edges[:, rows] * edges[:, columns] / 12
    cross_products = edge_starts[:, 0] * edge_ends[:, 1] - edge_starts[:, 1] * edge_ends[:, 0]
    areas = np.abs(np.add.reduceat(cross_products, starts)) / 2
    return np.hstack([lower, upper]), centers + lower, np.add.reduceat(weights * second_moments, starts), areas
