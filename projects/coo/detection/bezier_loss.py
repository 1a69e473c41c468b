"""FCOS's targets and losses, and ABCNet's loss on the control points.

Shapes: N images, M regions per image, L locations.
"""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss
from mmdet.structures.bbox import bbox_overlaps
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import Tensor, nn
from torch.nn import functional as F

from coo.detection.bezier_head import CONTROL_POINT_COUNT, BezierMaps
from nask.models.layers import compute_weighted_mean, disable_autocast
from nask_core.geometry.beziers import fit_beziers
from nask_core.geometry.polygons import repair_polygon
from nask_core.geometry.ribbons import fit_ribbons

UNASSIGNED_AREA = 1e12  # larger than any region's area


def _build_region_targets(data_samples: Sequence[TextDetDataSample]) -> np.ndarray:
    """Return (N, M, 21): each region's box, ignore flag and control points. A padding row has an empty box."""
    row_count = 1 + max(len(sample.gt_instances) for sample in data_samples)
    targets = np.zeros((len(data_samples), row_count, 21), np.float32)
    for rows, sample in zip(targets, data_samples, strict=True):
        instances = sample.gt_instances
        for row, polygon, is_ignored in zip(rows, instances.polygons, instances.ignored.tolist(), strict=False):
            if (ring := repair_polygon(polygon)[0]) is not None:
                row[:] = [*ring.min(0), *ring.max(0), is_ignored, *fit_beziers(fit_ribbons(ring)[0]).ravel()]
    return targets


def _compute_edge_distances(locations: Tensor, boxes: Tensor) -> Tensor:
    """Return the signed distances from `locations` to the left, top, right and bottom edges of `boxes`."""
    return torch.cat([locations - boxes[..., :2], boxes[..., 2:] - locations], -1)


@MODELS.register_module()
class BezierModuleLoss(nn.Module):
    """Compute the losses of `BezierHead`: focal for scores, GIoU for boxes and smooth L1 for control points.

    Args:
        radius: Maximum distance from a box's center to a positive location, in strides.
        reach: Maximum distance from a positive location to the box's farthest edge, in strides. The minimum is half
            of it, which assigns each region to one level.
    """

    def __init__(self, radius: float = 1.5, reach: float = 8) -> None:
        super().__init__()
        self.radius = radius
        self.max_edge_distance = reach

    def _assign_regions(self, maps: BezierMaps, regions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return, each (N, L), the index of the smallest eligible region, the positive mask and the valid mask."""
        boxes, is_ignored = regions[:, None, :, :4], regions[:, None, :, 4] > 0
        locations, strides = maps.locations[:, None], maps.strides[:, None]
        edge_distances = _compute_edge_distances(locations, boxes)
        is_inside, max_distances = edge_distances.amin(3) > 0, edge_distances.amax(3) / strides
        is_central = (locations - (boxes[..., :2] + boxes[..., 2:]) / 2).abs().amax(3) < self.radius * strides
        matches_level = (max_distances <= self.max_edge_distance) | (strides == strides.max())
        matches_level &= (max_distances > self.max_edge_distance / 2) | (strides == strides.min())
        areas = (boxes[..., 2:] - boxes[..., :2]).prod(3)
        is_eligible = is_inside & is_central & matches_level & ~is_ignored
        min_areas, region_indices = torch.where(is_eligible, areas, UNASSIGNED_AREA).min(2)
        is_positive = min_areas < UNASSIGNED_AREA / 2
        return region_indices, is_positive, is_positive | ~(is_inside & is_ignored).any(2)

    def forward(self, maps: BezierMaps, data_samples: Sequence[TextDetDataSample]) -> dict[str, Tensor]:
        """Return the losses of `maps` against the polygons in `data_samples`. Control-point errors are in strides."""
        regions = torch.from_numpy(_build_region_targets(data_samples)).to(maps.text_logits.device)
        with disable_autocast(maps.text_logits):
            region_indices, is_positive, valid_mask = self._assign_regions(maps, regions)
            focal_losses = py_sigmoid_focal_loss(maps.text_logits, is_positive.float(), reduction='none')
            image_indices, location_indices = positives = torch.where(is_positive)
            targets = regions[image_indices, region_indices[positives]]
            edge_distances = _compute_edge_distances(maps.locations[location_indices], targets[:, :4]).view(-1, 2, 2)
            centerness = (edge_distances.amin(1) / edge_distances.amax(1)).prod(1).sqrt()
            giou = bbox_overlaps(maps.boxes[positives], targets[:, :4], 'giou', is_aligned=True)
            target_points = targets[:, 5:].view(-1, CONTROL_POINT_COUNT, 2)
            errors = (maps.control_points[positives] - target_points) / maps.strides[location_indices, None, None]
            point_losses = F.smooth_l1_loss(errors, torch.zeros_like(errors), reduction='none').mean((1, 2))
            centerness_loss = F.binary_cross_entropy_with_logits(
                maps.centerness_logits[positives], centerness, reduction='sum'
            )
            positive_count = max(len(location_indices), 1)
            return {
                'loss_text': (focal_losses * valid_mask).sum() / positive_count,
                'loss_centredness': centerness_loss / positive_count,
                'loss_box': compute_weighted_mean(1 - giou, centerness),
                'loss_bezier': compute_weighted_mean(point_losses, centerness),
            }
