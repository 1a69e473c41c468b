"""The output types of a detector."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """The regions detected in one image, in descending order of score.

    Attributes:
        width, height: The image's size in pixels.
        vertices: An (n, 2) array of x, y pixel coordinates for each region.
        scores: A confidence in [0, 1] for each region.
        data_sample: MMOCR's `TextDetDataSample` of the first inference pass, if the backend is torch.
    """

    width: int
    height: int
    vertices: list[np.ndarray]
    scores: list[float]
    data_sample: Any = field(default=None, repr=False)

    @cached_property
    def polygons(self) -> list[list[float]]:
        """Return a flat x, y list for each region."""
        return [points.ravel().tolist() for points in self.vertices]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections) and self.to_json() == other.to_json()

    def select_regions(self, indices: Sequence[int] | np.ndarray) -> 'Detections':
        """Return the regions at `indices`, in that order."""
        vertices, scores = [self.vertices[index] for index in indices], [self.scores[index] for index in indices]
        return replace(self, vertices=vertices, scores=scores)

    def to_json(self) -> dict[str, Any]:
        """Return the content of the image's record."""
        return {'width': self.width, 'height': self.height, 'polygons': self.polygons, 'scores': self.scores}


class DetectionOutput(NamedTuple):
    """The result of one inference pass, with what a multi-scale controller needs to plan the next.

    Attributes:
        detections: The regions, in the pixels of the input image.
        text_cells: (N, 4) x, y, text height and area of the first stage's text cells, in the same pixels.
        short_side: The scale head's estimate of the page's shorter side, in the network's pixels.
    """

    detections: Detections
    text_cells: np.ndarray
    short_side: float | None = None
