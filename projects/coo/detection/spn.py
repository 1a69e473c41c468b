"""The segmentation proposal network (SPN) of Mask TextSpotter v3 (Liao et al., 2020)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
import torch
from mmocr.models.common.losses import MaskedDiceLoss
from mmocr.models.textdet.heads import BaseTextDetHead
from mmocr.models.textdet.module_losses.seg_based_module_loss import SegBasedModuleLoss
from mmocr.models.textdet.postprocessors import DBPostprocessor
from mmocr.registry import MODELS
from mmocr.structures import TextDetDataSample
from torch import Tensor, nn

from nask.models.layers import build_conv_block
from nask_core.geometry.polygons import apply_polygon_nms, compute_thickness, to_shapes

PRIOR_LOGIT = -3.0  # a probability below the default `mask_thr` of 0.1, so that an untrained map is empty


@MODELS.register_module()
class SPNHead(BaseTextDetHead):
    """Predict each pixel's probability of lying in a text kernel, from a feature map of stride 4.

    Args:
        in_channels: Channels of the feature map.
        module_loss: Config of the loss, normally `SPNModuleLoss`.
        postprocessor: Config of the postprocessor, normally `SPNPostprocessor`.
        channels: Channels of the hidden layers.
    """

    def __init__(
        self, in_channels: int, module_loss: dict[str, Any], postprocessor: dict[str, Any], channels: int = 64
    ) -> None:
        super().__init__(module_loss, postprocessor)
        output = nn.ConvTranspose2d(channels, 1, 2, stride=2)
        output.bias = nn.Parameter(torch.tensor([PRIOR_LOGIT]))
        self.network = nn.Sequential(
            build_conv_block(in_channels, channels),
            nn.ConvTranspose2d(channels, channels, 2, stride=2, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(inplace=True),
            output,
        )

    def forward(self, features: Tensor, data_samples: Any = None) -> Tensor:
        """Return (N, H, W) probabilities for (N, C, H / 4, W / 4) `features`. `data_samples` is unused."""
        return self.network(features)[:, 0].float().sigmoid()


@MODELS.register_module()
class SPNModuleLoss(SegBasedModuleLoss):
    """Compute the Dice loss of `SPNHead` against shrunk polygons.

    Args:
        shrink_ratio: Each polygon is offset inward by area * (1 - `shrink_ratio` ** 2) / perimeter.
    """

    def __init__(self, shrink_ratio: float = 0.4) -> None:
        super().__init__()
        self.shrink_ratio = shrink_ratio
        self.dice = MaskedDiceLoss()

    def forward(self, probabilities: Tensor, data_samples: Sequence[TextDetDataSample]) -> dict[str, Tensor]:
        """Return the loss of (N, H, W) `probabilities` against the polygons in `data_samples`."""
        targets = self.get_targets(data_samples, (probabilities.shape[1], probabilities.shape[2]))
        return {'loss_dice': self.dice(probabilities, *targets.to(probabilities.device).float())}

    def get_targets(self, data_samples: Sequence[TextDetDataSample], size: tuple[int, int]) -> Tensor:
        """Return (2, N, H, W): the kernel masks and the valid masks of `data_samples`, for a `size` of (H, W)."""
        targets = [self._render_targets(size, sample.gt_instances) for sample in data_samples]
        return torch.from_numpy(np.stack(targets, 1))

    def _render_targets(self, size: tuple[int, int], instances: Any) -> np.ndarray:
        kernels, ignore_flags = self._generate_kernels(
            size, instances.polygons, self.shrink_ratio, ignore_flags=instances.ignored.tolist()
        )
        ignored = [polygon for polygon, is_ignored in zip(instances.polygons, ignore_flags, strict=True) if is_ignored]
        return np.stack([kernels > 0, self._generate_effective_mask(size, ignored) > 0])


@MODELS.register_module()
class SPNPostprocessor(DBPostprocessor):
    """Run `DBPostprocessor` with COO's settings, then NMS on the regions' convex hulls.

    Args:
        mask_thr: Probability above which a pixel belongs to a kernel.
        min_text_score: Minimum mean probability of a kernel.
        unclip_ratio: A kernel is offset outward by area * `unclip_ratio` / perimeter.
        epsilon_ratio: Tolerance of contour simplification, as a fraction of the perimeter.
        nms_iou: IoU above which the lower-scoring of two convex hulls is suppressed.
        **kwargs: Other arguments of MMOCR's `DBPostprocessor`.
    """

    def __init__(
        self,
        mask_thr: float = 0.1,
        min_text_score: float = 0.4,
        unclip_ratio: float = 3,
        epsilon_ratio: float = 0.002,
        nms_iou: float = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            mask_thr=mask_thr,
            min_text_score=min_text_score,
            unclip_ratio=unclip_ratio,
            epsilon_ratio=epsilon_ratio,
            **kwargs,
        )
        self.nms_iou = nms_iou

    def get_text_instances(self, prob_map: Tensor, data_sample: TextDetDataSample) -> TextDetDataSample:
        """Return `data_sample` with `pred_instances` decoded from the (H, W) `prob_map`."""
        instances = super().get_text_instances(prob_map, data_sample).pred_instances
        hulls = shapely.convex_hull(to_shapes(instances.polygons))
        order = instances.scores.argsort(descending=True).tolist()
        order = [index for index in order if compute_thickness(hulls[index]) >= self.min_text_width]
        # Ranks stand in for the scores, so that ties keep torch's order.
        kept = [
            order[rank] for rank in apply_polygon_nms(hulls[order], -np.arange(len(order)), self.nms_iou, metric='iou')
        ]
        polygons = [instances.polygons[index] for index in kept]
        data_sample.pred_instances = instances.new(polygons=polygons, scores=instances.scores[kept])
        return data_sample
