"""The COO paper's baseline, which links regions by distance alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmocr.registry import MODELS

from coo.linking.base import BaseLinker
from nask_core.structures.page import Chain, Page


@MODELS.register_module()
class DistanceLinker(BaseLinker):
    """Link, in both directions, every two regions that are closer than the mean distance within training links.

    Args:
        **kwargs: Arguments of mmengine's `BaseModel`.
    """

    max_distance: torch.Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.register_buffer('max_distance', torch.zeros((), dtype=torch.float32))

    def fit(self, pages: Sequence[Page]) -> None:
        """Set `max_distance` to the mean distance, in pixels, between consecutive regions in the links of `pages`."""
        distances = [np.abs(np.diff(_compute_centers(page)[list(link)])) for page in pages for link in page.links]
        self.max_distance.fill_(np.concatenate(distances).mean())

    def predict(self, pages: Sequence[Page]) -> list[list[Chain]]:
        """Return, for each of `pages`, the ordered pairs of regions whose centers are closer than `max_distance`."""
        links: list[list[Chain]] = []
        for centers in map(_compute_centers, pages):
            close_pairs = np.argwhere(np.abs(centers[:, None] - centers) < float(self.max_distance)).tolist()
            links.append([(first, second) for first, second in close_pairs if first != second])
        return links


def _compute_centers(page: Page) -> np.ndarray:
    """Return the mean vertex of each polygon of `page` as a complex number, x + iy."""
    return np.array([complex(*polygon.mean(0)) for polygon in page.polygons])
