"""The text regions of one image, as annotations and evaluation use them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Regions:
    """The labeled or predicted regions of one image. Each field has an entry for each polygon, or is empty.

    Attributes:
        polygons: Pixel coordinates, as a flat x, y sequence or as (n, 2).
        ignored: Whether evaluation excludes the region.
        scores: Detection confidences.
        texts: Transcriptions, or None where there is none.
    """

    polygons: Sequence[ArrayLike] = ()
    ignored: Sequence[bool] = ()
    scores: Sequence[float] = ()
    texts: Sequence[str | None] = ()

    def get_ignored_mask(self) -> np.ndarray:
        """Return `ignored` as an (N,) boolean array, which is all False if the field is empty."""
        return np.asarray(self.ignored, dtype=bool) if len(self.ignored) else np.zeros(len(self.polygons), dtype=bool)

    def get_scores(self) -> np.ndarray:
        """Return `scores` as an (N,) float64 array, which is all 1 if the field is empty."""
        return np.asarray(self.scores, dtype=np.float64) if len(self.scores) else np.ones(len(self.polygons))
