"""The first stage's loss: the paper's Equation 11, applied to the text and kernel maps."""

from collections.abc import Sequence

import numpy as np
import torch
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.heads.tis_head import TYPICAL_HEIGHT, TISMaps
from nask.models.layers import compute_weighted_mean, copy_to_device


def _stack_gt_maps(data_samples: Sequence[TextDetDataSample], names: Sequence[str], prediction: Tensor) -> Tensor:
    """Return the `gt_maps` of these `names` as (len(names), N, H, W), zero-padded to the shape of `prediction`."""
    batch = np.zeros((len(names), *prediction.shape), np.float32)
    for index, sample in enumerate(data_samples):
        rows, columns = sample.gt_maps.shape
        batch[:, index, :rows, :columns] = [sample.gt_maps.get(name)[0] for name in names]
    return copy_to_device(torch.from_numpy(batch), prediction.device)


def select_hard_examples(
    losses: Tensor, positive_mask: Tensor, valid_mask: Tensor, negative_ratio: float, min_fraction: float
) -> Tensor:
    """Return the OHEM mask: within `valid_mask`, all of `positive_mask` and the negatives with the highest `losses`.

    It keeps `negative_ratio` negatives per positive of the batch, and at least `min_fraction` of all cells.
    """
    negative_mask = valid_mask & ~positive_mask
    negative_count = max(negative_ratio * int((positive_mask & valid_mask).sum()), min_fraction * losses.numel(), 1)
    negative_losses = losses.masked_fill(~negative_mask, -1).flatten()
    hardest = negative_losses.topk(min(int(negative_count), losses.numel()), sorted=False).indices
    return positive_mask.flatten().index_fill(0, hardest, True).view_as(positive_mask) & valid_mask


@MODELS.register_module()
class TISModuleLoss(nn.Module):
    """Compute the first stage's losses: cross-entropy with online hard example mining, Dice, and height regression.

    Args:
        negative_ratio: Negatives kept per positive.
        min_negative_share: Fraction of all cells that is kept as negatives even in a batch without text.
        text_weight: Weight of `loss_text`.
        kernel_weight: Weight of `loss_kernel`.
        height_weight: Weight of `loss_height`.
        dice_weight: Weight of `loss_dice`, a Dice loss on the kernel.
        size_balance: Weights text by height ** -size_balance, since a small word has few cells but counts as much as
            a large word in evaluation.
        gap_weight: Extra kernel weight in the gaps between words, where a single false positive merges two words.
        crowd: An image with more regions than this is down-weighted to count as an image with this many.
    """

    def __init__(
        self,
        negative_ratio: float = 3,
        min_negative_share: float = 0.01,
        text_weight: float = 1,
        kernel_weight: float = 1,
        height_weight: float = 1,
        dice_weight: float = 0,
        size_balance: float = 0,
        gap_weight: float = 0,
        crowd: int | None = None,
    ) -> None:
        super().__init__()
        self.negative_ratio = negative_ratio
        self.min_negative_share = min_negative_share
        self.weights = {'text': text_weight, 'kernel': kernel_weight, 'height': height_weight, 'dice': dice_weight}
        self.size_balance = size_balance
        self.gap_weight = gap_weight
        self.crowd = crowd

    def forward(self, maps: TISMaps, data_samples: Sequence[TextDetDataSample]) -> dict[str, Tensor]:
        """Return the losses of `maps` against the `gt_maps` of `data_samples`, omitting those of weight 0."""
        names = 'text', 'kernel', 'height', 'gap', 'valid_mask'
        text, kernel, height, gap, valid_mask = _stack_gt_maps(data_samples, names, maps.text)
        has_height = height > 0
        height = torch.where(has_height, height, TYPICAL_HEIGHT)
        cell_weights = (TYPICAL_HEIGHT / height).clamp(max=3) ** self.size_balance
        if self.crowd:
            region_counts = [max(len(sample.gt_regions), self.crowd) for sample in data_samples]
            image_weights = copy_to_device(self.crowd / torch.tensor(region_counts), cell_weights.device)
            cell_weights = cell_weights * image_weights[:, None, None]
        kernel_weights = cell_weights * (1 + self.gap_weight * gap * (1 - kernel))

        def compute_ohem_loss(logits: Tensor, target: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
            losses = F.binary_cross_entropy_with_logits(logits, target, reduction='none')
            mask = select_hard_examples(
                losses.detach(), target > 0, valid_mask > 0, self.negative_ratio, self.min_negative_share
            )
            return compute_weighted_mean(losses, mask * weights), mask

        text_loss, text_ohem_mask = compute_ohem_loss(maps.text, text, cell_weights)
        kernel_loss, _ = compute_ohem_loss(maps.kernel, kernel, kernel_weights)
        probability, dice_weights = maps.kernel.sigmoid(), (text_ohem_mask | (gap * valid_mask > 0)) * kernel_weights
        squared_error = (dice_weights * (probability - kernel).square()).sum()
        height_errors = F.smooth_l1_loss(maps.log_height, height.log(), reduction='none', beta=0.1)
        losses = {
            'text': text_loss,
            'kernel': kernel_loss,
            'height': compute_weighted_mean(height_errors, kernel * has_height * cell_weights),
            'dice': squared_error / ((dice_weights * (probability.square() + kernel.square())).sum() + 1),
        }
        return {f'loss_{name}': weight * losses[name] for name, weight in self.weights.items() if weight}
