"""Splits a long or large image into overlapping tiles, and merges their detections."""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from nask_core.detection.merging import remove_duplicate_detections
from nask_core.detection.proposals import Proposals
from nask_core.structures.detections import Detections

# In pixels of the network's input, where a comic page is about 800 high.
MAX_TILE_SIDE = 2048
TILE_MARGIN = 320  # around a tile's assigned range, so that a word of twice this length is never truncated
BORDER_TOLERANCE = 24  # two tiles can disagree on a word's center, so their assigned ranges overlap by this much


class Span(NamedTuple):
    """A tile's extent along one axis, in the image's pixels."""

    crop_range: tuple[int, int]
    assigned_range: tuple[float, float]  # the tile reports the regions whose centers lie in this range


class Tile(NamedTuple):
    """A rectangular part of an image."""

    x_span: Span
    y_span: Span

    @property
    def origin(self) -> tuple[int, int]:
        """Return the x, y of the top-left corner, in the image's pixels."""
        return self.x_span.crop_range[0], self.y_span.crop_range[0]

    def crop_image(self, image: np.ndarray) -> np.ndarray:
        """Return this tile's view of `image`."""
        return image[slice(*self.y_span.crop_range), slice(*self.x_span.crop_range)]

    def contains_center(self, polygon: np.ndarray) -> bool:
        """Return whether the bounding-box center of the (n, 2) `polygon` lies in both assigned ranges."""
        center = (polygon.min(0) + polygon.max(0)) / 2
        return all(
            span.assigned_range[0] <= coordinate <= span.assigned_range[1]
            for span, coordinate in zip(self, center, strict=True)
        )

    def drop_unassigned_proposals(
        self, proposals: Proposals, text_cells: np.ndarray, size: tuple[int, int], scale_factors: tuple[float, float]
    ) -> Proposals:
        """Return the `proposals` that reach the assigned ranges.

        See `ProposalFilter` for `text_cells`, `size` and `scale_factors`.
        """
        boxes = proposals.compute_bounds(scale_factors) + np.tile(self.origin, 2)
        starts, stops = np.transpose([span.assigned_range for span in self])
        return proposals.select_rows(((boxes[:, 2:] >= starts) & (boxes[:, :2] <= stops)).all(1))


def plan_tiles(width: int, height: int, scale: float) -> list[Tile]:
    """Return the tiles, in row-major order, of a `width` x `height` image that is resized by `scale` for inference."""
    return [Tile(x_span, y_span) for y_span, x_span in product(_plan_spans(height, scale), _plan_spans(width, scale))]


def merge_tile_detections(tiles: Sequence[Tile], tile_detections: Sequence[Detections]) -> Detections:
    """Return the image's detections, without duplicates, from the `tile_detections` in the pixels of `tiles`."""
    if len(tiles) == 1:
        return tile_detections[0]
    vertices, scores = [], []
    for tile, detections in zip(tiles, tile_detections, strict=True):
        for polygon, score in zip(detections.vertices, detections.scores, strict=True):
            if tile.contains_center(translated := polygon + np.array(tile.origin)):
                vertices.append(translated)
                scores.append(score)
    width, height = (span.crop_range[1] for span in tiles[-1])
    return remove_duplicate_detections(Detections(width, height, vertices, scores))


def _plan_spans(length: int, scale: float) -> list[Span]:
    span_count = max(math.ceil((length * scale - 2 * TILE_MARGIN) / (MAX_TILE_SIDE - 2 * TILE_MARGIN)), 1)
    margin, tolerance = TILE_MARGIN / scale, BORDER_TOLERANCE / scale
    # The first and the last tile need no margin on their outer side.
    borders = [-math.inf, *np.linspace(margin, length - margin, span_count + 1)[1:-1].tolist(), math.inf]
    return [
        Span(
            (int(max(start - margin, 0)), math.ceil(min(stop + margin, length))), (start - tolerance, stop + tolerance)
        )
        for start, stop in pairwise(borders)
    ]
