"""The second stage's loss: the paper's Equations 13 and 14."""

import torch
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import compute_weighted_mean
from nask.models.roi.ribbon_fields import RibbonField, compute_ribbon_field
from nask.models.roi.sampler import RoITargets
from nask_core.detection.fox_maps import FOXMaps
from nask_core.geometry.ribbons import KERNEL_HEIGHT_RATIO

EDGE_RAMP_WIDTH = 0.3  # half-heights over which the center-line target falls to 0, which encodes subpixel edges


def compute_center_line_target(field: RibbonField) -> Tensor:
    """Return the target at each point of `field`: 1 inside the ribbon's kernel, 0.5 on its edge and 0 outside."""
    signed_distance = torch.minimum(KERNEL_HEIGHT_RATIO - field.center_distance, field.end_distance)
    return (0.5 + signed_distance / EDGE_RAMP_WIDTH).clamp(0, 1)


@MODELS.register_module()
class FOXModuleLoss(nn.Module):
    """Compute cross-entropy for the center line, and smooth L1 for the geometry on that line.

    The targets depend on the predicted warp, so they are computed here from the ribbons. Each weight is the
    paper's lambda times its beta.

    Args:
        centre_line_weight: Weight of `loss_tcl`.
        scale_weight: Weight of `loss_scale`, the relative error of the characters' half-height.
        theta_weight: Weight of `loss_theta`, the error of the text direction.
        phi_weight: Weight of `loss_phi`, the error of the character orientation.
        smooth_below: Error below which smooth L1 is quadratic.
    """

    def __init__(
        self,
        centre_line_weight: float = 1,
        scale_weight: float = 1,
        theta_weight: float = 1,
        phi_weight: float = 1,
        smooth_below: float = 1,
    ) -> None:
        super().__init__()
        self.weights = {'tcl': centre_line_weight, 'scale': scale_weight, 'theta': theta_weight, 'phi': phi_weight}
        self.smooth_below = smooth_below

    def forward(self, maps: FOXMaps, targets: RoITargets) -> dict[str, Tensor]:
        """Return the weighted losses of `maps` against the ribbons in `targets`, by name."""
        indices = targets.roi_indices
        field = compute_ribbon_field(targets.ribbons, maps.points[indices])
        ribbon_targets = compute_center_line_target(field)
        roi_targets = torch.zeros_like(maps.center_line).index_add_(0, indices, ribbon_targets).clamp(max=1)
        cross_entropy = F.binary_cross_entropy_with_logits(maps.center_line, roi_targets, reduction='sum')

        def compute_smooth_l1(errors: Tensor) -> Tensor:
            return F.smooth_l1_loss(errors, torch.zeros_like(errors), reduction='none', beta=self.smooth_below)

        def compute_angle_loss(predicted: Tensor, target: Tensor) -> Tensor:
            # An absolute error: Equation 14 divides by the target's sine and cosine, which are often zero.
            errors = predicted[indices] - target
            losses = compute_smooth_l1(errors.real) + compute_smooth_l1(errors.imag)
            return compute_weighted_mean(losses, ribbon_targets)

        losses = {
            'tcl': cross_entropy / max(roi_targets.numel(), 1),
            'scale': compute_weighted_mean(
                compute_smooth_l1((maps.scale[indices] - field.scale) / field.scale.clamp(min=1)), ribbon_targets
            ),
            'theta': compute_angle_loss(maps.theta, field.theta),
            'phi': compute_angle_loss(maps.phi, field.phi),
        }
        return {f'loss_{name}': weight * losses[name] for name, weight in self.weights.items()}
