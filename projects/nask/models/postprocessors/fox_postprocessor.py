"""The registered form of `PolygonDecoder`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from mmengine.structures import InstanceData
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import nn

from nask_core.detection.fox_maps import FOXMaps, reduce_to_center_lines
from nask_core.detection.polygon_decoder import DEFAULT_SCORE_THRESHOLD, PolygonDecoder, ScoredPolygon


def extract_center_lines(maps: FOXMaps) -> np.ndarray:
    """Return the complex (R, 5 or 6, columns) center lines of `maps`, reduced on their device, as a NumPy array."""
    return reduce_to_center_lines(maps, torch).detach().cpu().numpy()


@MODELS.register_module()
class FOXPostprocessor(PolygonDecoder, nn.Module):
    """Decode FOX's maps into polygons by placing fiducial points above and below each center line.

    Args:
        num_points: The paper's n: center points per region, both ends included.
        centre_line_threshold: The paper's T_tcl: the probability above which a column is on the center line.
        score_threshold: Regions that score lower are dropped. `None` selects the buffer of this name, which
            `ScoreThresholdHook` sets from validation data and which is saved with the weights.
        max_shared: If two polygons intersect in more than this fraction of the smaller, the weaker is dropped.
        tolerance: Douglas-Peucker simplification tolerance, in image pixels.
        check_weight: Weight of the predicted quality in a region's score, if the head has a `check_loss`.
        *args: The arguments above by position, passed to `PolygonDecoder`.
        **kwargs: The arguments above by name, passed to `PolygonDecoder`.
    """

    score_threshold: torch.Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        nn.Module.__init__(self)
        PolygonDecoder.__init__(self, *args, **kwargs)
        self.register_buffer('score_threshold', torch.tensor(DEFAULT_SCORE_THRESHOLD))
        # `ScoreThresholdHook` sets this during validation, since mmengine's loop passes no arguments to `predict`.
        self.keep_all = False

    @property
    def threshold(self) -> float:
        """Return the config's `score_threshold`, or else the one stored with the weights."""
        return float(self.score_threshold if self.configured_threshold is None else self.configured_threshold)

    @property
    def min_score(self) -> float:
        """Return the minimum score that applies when a call passes none: `threshold`, or 0 with `keep_all`."""
        return 0 if self.keep_all else self.threshold

    def trace(
        self, maps: FOXMaps, proposal_scores: np.ndarray, min_score: float | None = None
    ) -> Iterator[ScoredPolygon]:
        """Yield a polygon and its score for each center-line segment in `maps` that reaches `min_score`.

        `proposal_scores` is (R,), the first stage's score of each RoI. Polygons are in the network's input pixels.
        """
        return self.decode_center_lines(extract_center_lines(maps), proposal_scores, min_score)

    def forward(self, scored_polygons: list[ScoredPolygon], data_sample: TextDetDataSample) -> InstanceData:
        """Return the `scored_polygons` after NMS, as flat valid polygons in the original pixels of `data_sample`."""
        height, width = data_sample.ori_shape[:2]
        detections = self.finalize_detections(scored_polygons, width, height, data_sample.get('scale_factor', (1, 1)))
        polygons = [vertices.astype(np.float32).ravel() for vertices in detections.vertices]
        return InstanceData(polygons=polygons, scores=torch.tensor(detections.scores))
