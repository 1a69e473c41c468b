"""Sampling of the second stage's training RoIs, and their assignment to ground-truth ribbons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import Tensor
from torch.nn import functional as F

from nask.models.layers import copy_to_device
from nask.models.roi.ribbon_fields import align_ribbons_to_rois, to_complex, to_roi_units
from nask_core.detection.proposals import Proposals
from nask_core.geometry.iou import compute_iou
from nask_core.geometry.rectangles import jitter_rectangles, to_rois
from nask_core.geometry.ribbons import ROI_END_MARGIN_RATIO, ROI_HEIGHT_RATIO, STRIDE


class RoITargets(NamedTuple):
    """K pairs of an RoI and a ribbon. A negative RoI is in no pair, and an RoI that merges words is in several."""

    rois: Tensor  # (R, 6)
    roi_indices: Tensor  # (K,)
    ribbons: Tensor  # (K, 2, P), complex, aligned with their RoIs
    proposal_count: int = 0  # number of leading RoIs that are the first stage's proposals


def to_roi_tensor(rectangles: Sequence[np.ndarray]) -> Tensor:
    """Return the (R, 6) RoIs of `rectangles`, which holds an (n, 5) array for each image."""
    return torch.from_numpy(to_rois(rectangles))


def concatenate_gt_ribbons(data_samples: Sequence[TextDetDataSample]) -> np.ndarray:
    """Return the (M, 2, 2, P, 2) pairs of candidate ribbons of all regions in `data_samples`."""
    return np.concatenate([sample.gt_regions.ribbons for sample in data_samples])


@MODELS.register_module()
class RibbonRoISampler:
    """Sample training RoIs from the first stage's proposals, negatives included, and jittered ground-truth rectangles.

    Args:
        rois_per_image: Average number of RoIs per image of a batch. Images with more text get more of them.
        proposal_share: Fraction of the RoIs that is sampled from the proposals.
        jitter: Magnitude of the perturbation of ground-truth rectangles, in text heights.
        match_iou: A proposal whose IoU with every region is below this is a negative.
        merge_iou: A proposal whose best IoU is below this is also assigned the other words that it contains.
        stride: Input pixels per cell of the samples' `gt_maps`.
        max_per_image: Limit on each of the two kinds of RoI, so that a page of print does not dominate the batch.
    """

    def __init__(
        self,
        rois_per_image: float = 8,
        proposal_share: float = 0.6,
        jitter: float = 0.1,
        match_iou: float = 0.35,
        merge_iou: float = 0.7,
        stride: int = STRIDE,
        max_per_image: int | None = None,
    ) -> None:
        self.rois_per_image = rois_per_image
        self.proposal_share = proposal_share
        self.jitter = jitter
        self.match_iou = match_iou
        self.merge_iou = merge_iou
        self.stride = stride
        self.max_per_image = max_per_image

    def __call__(
        self, proposals: Sequence[Proposals], data_samples: Sequence[TextDetDataSample], device: torch.device
    ) -> RoITargets:
        """Return RoIs sampled from each image's `proposals` and `data_samples`, with their ribbons, on `device`."""
        roi_count = round(self.rois_per_image * len(data_samples))
        proposal_rois = to_roi_tensor(
            [
                self._drop_ignored_rectangles(image_proposals.rectangles, sample)
                for image_proposals, sample in zip(proposals, data_samples, strict=True)
            ]
        )
        proposal_rois = proposal_rois[self._sample_indices(proposal_rois, round(self.proposal_share * roi_count))]
        proposal_count = len(proposal_rois)
        gt_rois = to_roi_tensor(
            [jitter_rectangles(sample.gt_regions.rectangles, self.jitter) for sample in data_samples]
        )
        gt_indices = self._sample_indices(gt_rois, roi_count - proposal_count)

        candidates = to_complex(torch.from_numpy(concatenate_gt_ribbons(data_samples)))
        roi_indices, region_indices = self._match_regions(proposal_rois, candidates[:, 0], gt_rois[:, 0])
        roi_indices = torch.cat([roi_indices, proposal_count + torch.arange(len(gt_indices))])
        rois = torch.cat([proposal_rois, gt_rois[gt_indices]])
        ribbons = align_ribbons_to_rois(candidates[torch.cat([region_indices, gt_indices])], rois[roi_indices])
        tensors = (copy_to_device(tensor, device) for tensor in (rois, roi_indices, ribbons))
        return RoITargets._make([*tensors, proposal_count])

    def _sample_indices(self, rois: Tensor, count: int) -> Tensor:
        """Return up to `count` random indices into `rois`, with at most `max_per_image` from each image."""
        order = torch.randperm(len(rois))
        if self.max_per_image and len(rois):
            image_mask = F.one_hot(rois[order, 0].long())
            order = order[(image_mask.cumsum(0) * image_mask).sum(1) <= self.max_per_image]
        return order[:count]

    def _drop_ignored_rectangles(self, rectangles: np.ndarray, sample: TextDetDataSample) -> np.ndarray:
        """Return the `rectangles` whose center is not on ignored text of `sample`."""
        valid_mask = sample.gt_maps.valid_mask[0]
        columns, rows = (rectangles[:, :2] // self.stride).astype(int).clip(0, np.array(valid_mask.shape[::-1]) - 1).T
        return rectangles[valid_mask[rows, columns] > 0]

    def _match_regions(self, rois: Tensor, ribbons: Tensor, ribbon_image_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the indices into `rois` and into `ribbons` of the matched pairs.

        Each RoI, without its margins, is compared with the bounding box, in its axes, of each region of its image.
        """
        roi_indices, region_indices = torch.where(rois[:, :1] == ribbon_image_indices)
        pair_rois = rois[roi_indices]
        points = to_roi_units(ribbons.flatten(1)[region_indices], pair_rois)
        coordinates = torch.stack([points.real, points.imag], 1)
        box_min, box_max = coordinates.amin(2), coordinates.amax(2)
        half_width = 1 - 2 * ROI_END_MARGIN_RATIO * pair_rois[:, 4] / ROI_HEIGHT_RATIO / pair_rois[:, 3]
        half_size = torch.stack([half_width, torch.full_like(half_width, 1 / ROI_HEIGHT_RATIO)], 1)
        intersection_size = (box_max.minimum(half_size) - box_min.maximum(-half_size)).clamp(min=0)
        intersection_area, areas = intersection_size.prod(1), (box_max - box_min).prod(1)
        iou = compute_iou(intersection_area, areas, 4 * half_size.prod(1))

        iou_matrix = iou.new_zeros(len(rois), len(ribbons) + 1)  # with a spare column, for a batch without regions
        iou_matrix[roi_indices, region_indices] = iou
        best_iou = iou_matrix.amax(1)[roi_indices]
        is_same_line = (intersection_area > 0.7 * areas) & (intersection_size[:, 1] > 1.2 / ROI_HEIGHT_RATIO)
        is_match = ((iou == best_iou) & (best_iou > self.match_iou)) | (is_same_line & (best_iou < self.merge_iou))
        return roi_indices[is_match], region_indices[is_match]
