"""The detection branch of ABCNet v2 (Liu et al., 2021): FCOS (Tian et al., 2019), plus two Bezier curves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmcv.cnn import ConvModule
from mmdet.models.task_modules import MlvlPointGenerator
from mmocr.models.textdet.heads import BaseTextDetHead
from mmocr.registry import MODELS
from torch import Tensor, nn

PRIOR_LOGIT = -4.6  # an initial text probability of 0.01
CONTROL_POINT_COUNT = 8


class BezierMaps(NamedTuple):
    """Predictions for N images at the L locations of all levels, in float32 and in pixels of the network's input."""

    locations: Tensor  # (L, 2)
    strides: Tensor  # (L,)
    text_logits: Tensor  # (N, L)
    centerness_logits: Tensor  # (N, L)
    boxes: Tensor  # (N, L, 4): left, top, right, bottom
    control_points: Tensor  # (N, L, 8, 2): the top curve's points, then the bottom curve's


@MODELS.register_module()
class BezierHead(BaseTextDetHead):
    """Predict a score, a box and Bezier control points at each location, with weights shared by all levels.

    Args:
        in_channels: Channels of each of the neck's levels.
        module_loss: Config of the loss, normally `BezierModuleLoss`.
        postprocessor: Config of the postprocessor, normally `BezierPostprocessor`.
        strides: Stride of each level, in pixels.
        depth: Number of convolutions in each of the two towers.
    """

    def __init__(
        self,
        in_channels: int,
        module_loss: dict[str, Any],
        postprocessor: dict[str, Any],
        strides: Sequence[int] = (8, 16, 32, 64, 128),
        depth: int = 4,
    ) -> None:
        super().__init__(module_loss, postprocessor)
        norm = {'type': 'GN', 'num_groups': min(32, in_channels // 4)}
        self.text_tower, self.shape_tower = (
            nn.Sequential(*(ConvModule(in_channels, in_channels, 3, padding=1, norm_cfg=norm) for _ in range(depth)))
            for _ in range(2)
        )
        self.text = nn.Conv2d(in_channels, 1, 3, padding=1)
        self.shape = nn.Conv2d(in_channels, 1 + 4 + 2 * CONTROL_POINT_COUNT, 3, padding=1)
        for output, bias in ((self.text, PRIOR_LOGIT), (self.shape, 0)):
            nn.init.normal_(output.weight, std=0.01)
            output.bias = nn.Parameter(torch.full((output.out_channels,), float(bias)))
        self.point_generator = MlvlPointGenerator(list(strides))

    def forward(self, levels: Sequence[Tensor], data_samples: Any = None) -> BezierMaps:
        """Return the predictions for `levels`, one (N, C, H, W) map per stride. `data_samples` is unused."""
        level_outputs = [
            torch.cat([self.text(self.text_tower(level)), self.shape(self.shape_tower(level))], 1) for level in levels
        ]
        outputs = torch.cat([output.flatten(2) for output in level_outputs], 2).mT.float()
        level_sizes = [level.shape[2:] for level in levels]
        priors = self.point_generator.grid_priors(level_sizes, device=outputs.device, with_stride=True)
        locations, strides = torch.cat(priors).split(2, 1)
        edge_distances = outputs[..., 2:6].clamp(max=6).exp() * strides[:, :1]
        boxes = torch.cat([locations - edge_distances[..., :2], locations + edge_distances[..., 2:]], 2)
        control_points = locations[:, None] + outputs[..., 6:].unflatten(2, (CONTROL_POINT_COUNT, 2)) * strides[:, None]
        return BezierMaps(locations, strides[:, 0], outputs[..., 0], outputs[..., 1], boxes, control_points)
