"""The loss that trains FOX to score its polygons, as Mask Scoring R-CNN (Huang et al., 2019) does for masks."""

from collections.abc import Sequence

import numpy as np
import shapely
import torch
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.roi.sampler import RoITargets, concatenate_gt_ribbons
from nask_core.detection.fox_maps import QUALITY_ROW, FOXMaps, reduce_to_center_lines
from nask_core.detection.polygon_decoder import PolygonDecoder
from nask_core.geometry.iou import compute_intersection_areas, compute_iou
from nask_core.geometry.polygons import to_shapes
from nask_core.geometry.ribbons import ribbons_to_polygons


def compute_best_ious(
    polygons: Sequence[np.ndarray], image_indices: np.ndarray, data_samples: Sequence[TextDetDataSample]
) -> np.ndarray:
    """Return the highest IoU of each of the `polygons` with a ground-truth region of the same image.

    `image_indices` holds each polygon's index into `data_samples`.
    """
    ribbons = concatenate_gt_ribbons(data_samples)[:, 0]
    gt_image_indices = np.repeat(np.arange(len(data_samples)), [len(sample.gt_regions) for sample in data_samples])
    shapes, gt_shapes = to_shapes(polygons), to_shapes(list(ribbons_to_polygons(ribbons)))
    pairs = shapely.STRtree(gt_shapes).query(shapes)
    indices, gt_indices = pairs[:, image_indices[pairs[0]] == gt_image_indices[pairs[1]]]
    intersection_areas = compute_intersection_areas(shapes[indices], gt_shapes[gt_indices])
    ious = compute_iou(intersection_areas, shapely.area(shapes[indices]), shapely.area(gt_shapes[gt_indices]))
    best_ious = np.zeros(len(shapes))
    np.maximum.at(best_ious, indices, ious)
    return best_ious


@MODELS.register_module()
class CheckModuleLoss(nn.Module):
    """Compute cross-entropy between a center-line segment's mean quality logit and its polygon's IoU target.

    Only the first stage's proposals contribute: ground-truth rectangles would bias the model toward accepting all
    faint text.

    Args:
        weight: Weight of `loss_check`.
        ious: IoU range over which the target rises linearly from 0 to 1.
    """

    def __init__(self, weight: float = 1, ious: tuple[float, float] = (0.3, 0.8)) -> None:
        super().__init__()
        self.weight = weight
        self.ious = ious

    def forward(
        self,
        maps: FOXMaps,
        targets: RoITargets,
        polygon_decoder: PolygonDecoder,
        data_samples: Sequence[TextDetDataSample],
    ) -> dict[str, Tensor]:
        """Return `loss_check` for the proposals in `targets`.

        `polygon_decoder` decodes their `maps`, and the polygons are compared with the regions of `data_samples`.
        """
        # The center line is detached, so that this loss cannot move it.
        detached_maps = maps._replace(center_line=maps.center_line.detach())
        lines = reduce_to_center_lines(detached_maps, torch)[: targets.proposal_count]
        host_lines = lines.detach().cpu().numpy()
        segments = polygon_decoder.find_segments(host_lines)
        polygons = list(polygon_decoder.decode_segments(host_lines, segments))
        ious = compute_best_ious(polygons, targets.rois[:, 0].cpu().numpy()[segments[:, 0]], data_samples)

        logits = lines[:, QUALITY_ROW].real
        roi_indices, starts, stops = torch.from_numpy(segments).to(logits.device).T
        prefix_sums = F.pad(logits.cumsum(1), (1, 0))
        mean_logits = (prefix_sums[roi_indices, stops] - prefix_sums[roi_indices, starts]) / (stops - starts)
        quality_targets = logits.new_tensor(np.interp(ious, self.ious, (0, 1)))
        total = F.binary_cross_entropy_with_logits(mean_logits, quality_targets, reduction='sum')
        return {'loss_check': self.weight * total / max(len(segments), 1)}
