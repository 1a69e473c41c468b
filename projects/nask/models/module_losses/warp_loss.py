"""The loss of GeoAlign's warp: the paper's Equation 12."""

import torch
from mmocr.registry import MODELS
from torch import Tensor, nn

from nask.models.layers import compute_weighted_mean
from nask.models.roi.extractors import RoIFeatures
from nask.models.roi.ribbon_fields import compute_target_grid, to_roi_units
from nask.models.roi.sampler import RoITargets


@MODELS.register_module()
class WarpModuleLoss(nn.Module):
    """Compute the L1 distance between the warped sample points and the ribbon's target grid, in RoI units.

    Args:
        weight: Weight of `loss_align`: the paper's alpha.
    """

    def __init__(self, weight: float = 1) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, pooled: RoIFeatures, targets: RoITargets) -> dict[str, Tensor]:
        """Return `loss_align` for the warp in `pooled` against the ribbons in `targets`."""
        size = pooled.warp.shape[1], pooled.warp.shape[2]
        indices = targets.roi_indices
        rois = targets.rois[indices]
        points = to_roi_units(pooled.compute_points(size)[indices], rois)
        errors = points - to_roi_units(compute_target_grid(targets.ribbons, size), rois)
        # An RoI that contains several words has no unique target warp.
        has_single_word = torch.bincount(indices)[indices] == 1
        distances = torch.view_as_real(errors).abs().sum(3).mean((1, 2))
        return {'loss_align': self.weight * compute_weighted_mean(distances, has_single_word.float())}
