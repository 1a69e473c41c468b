"""Decoding of `BezierHead`'s predictions into polygons."""

from collections.abc import Sequence

import numpy as np
import shapely
import torch
from mmengine.structures import InstanceData
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torchvision.ops import nms

from coo.detection.bezier_head import BezierMaps
from nask_core.geometry.beziers import evaluate_bezier
from nask_core.geometry.ribbons import ribbons_to_polygons


@MODELS.register_module()
class BezierPostprocessor:
    """Apply box NMS and sample the remaining Bezier curves into polygons, dropping self-intersecting ones.

    Args:
        score_threshold: Threshold on the geometric mean of the text and centerness probabilities.
        nms_iou: IoU above which the lower-scoring of two boxes is suppressed.
        points: Number of points sampled on each curve.
        max_regions: Maximum number of regions per image.
    """

    def __init__(
        self, score_threshold: float = 0.3, nms_iou: float = 0.5, points: int = 10, max_regions: int = 100
    ) -> None:
        self.score_threshold = score_threshold
        self.nms_iou = nms_iou
        self.point_count = points
        self.max_regions = max_regions

    def __call__(self, maps: BezierMaps, data_samples: Sequence[TextDetDataSample]) -> Sequence[TextDetDataSample]:
        """Return `data_samples` with `pred_instances` decoded from `maps`, in pixels of the original images."""
        scores = (maps.text_logits.sigmoid() * maps.centerness_logits.sigmoid()).sqrt()
        candidates = torch.cat([scores[..., None], maps.boxes, maps.control_points.flatten(2)], 2).detach().cpu()
        for rows, sample in zip(candidates, data_samples, strict=True):
            rows = rows[rows[:, 0].argsort(descending=True)[: 10 * self.max_regions]]
            rows = rows[rows[:, 0] > self.score_threshold]
            rows = rows[nms(rows[:, 1:5], rows[:, 0], self.nms_iou)[: self.max_regions]]
            rings = ribbons_to_polygons(evaluate_bezier(rows[:, 5:].numpy().reshape(-1, 2, 4, 2), self.point_count))
            rings /= sample.get('scale_factor', (1, 1))
            is_valid = shapely.is_valid(shapely.polygons(rings))
            polygons = [ring.astype(np.float32).ravel() for ring in rings[is_valid]]
            sample.pred_instances = InstanceData(polygons=polygons, scores=rows[torch.from_numpy(is_valid), 0])
        return data_samples
