"""timm's image models as MMOCR backbones."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmocr.registry import MODELS
from torch import Tensor, nn

from nask.models.layers import disable_autocast

BLOCK_NAME_PATTERN = r'blocks\.\d+\.\d+'  # as in timm's MobileNets
DYNAMIC_SIZE_OPTIONS = {'strict_img_size': False, 'dynamic_img_size': True}


class _DepthwiseConv(nn.Conv2d):
    """Train in float32 on a CPU, where oneDNN's bfloat16 gradient of a wide or strided filter is up to 100x slower."""

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and features.device.type == 'cpu' and features.dtype == torch.bfloat16):
            return super().forward(features)
        with disable_autocast(features):
            return super().forward(features.float()).bfloat16()


def _adapt_timm_options(model_name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` adapted to `model_name`: a transformer defaults to a fixed input size and cannot be dilated."""
    import timm  # slow to import, and not every user of the plugin needs it

    if 'output_stride' not in options and not getattr(timm.get_pretrained_cfg(model_name), 'fixed_input_size', False):
        return options
    with torch.device('meta'):
        accepted = inspect.signature(type(timm.create_model(model_name))).parameters
    optional = {*DYNAMIC_SIZE_OPTIONS, 'output_stride'}
    merged = DYNAMIC_SIZE_OPTIONS | options
    return {name: value for name, value in merged.items() if name in accepted or name not in optional}


def _resolve_submodule_names(model: nn.Module, names: Sequence[str]) -> list[str]:
    """Return `names` with the aliases 'stem' and 'widening' replaced by the submodule names that `model` uses."""
    modules = list(model.named_modules())
    with_parameters = [name for name, module in modules if list(module.parameters(recurse=False))]
    blocks = [(name, type(module).__name__) for name, module in modules if re.fullmatch(BLOCK_NAME_PATTERN, name)]
    aliases = {
        'stem': with_parameters[:2],
        'widening': [name for name, type_name in blocks[-1:] if type_name == 'ConvBnAct'],
    }
    return [resolved for name in names for resolved in aliases.get(name, [name])]


@MODELS.register_module()
class TimmFeatures(BaseModule):
    """Extract feature maps with any timm model.

    Args:
        model_name: Name of a timm model, such as 'resnet50.a1_in1k'.
        out_indices: Indices of the levels to return. The last four usually have strides from 4 to 32.
        pretrained: Whether to download ImageNet weights when training starts. Testing and inference download nothing.
        frozen: Names of submodules whose weights and statistics stay fixed. 'stem' is the first convolution
            and its norm.
        removed: Names of submodules to replace with the identity. 'widening' is a MobileNet's final convolution,
            which only a classifier needs.
        **timm_options: Passed to `timm.create_model`, such as `output_stride=8` for a model that can be dilated.
    """

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int] = (-4, -3, -2, -1),
        pretrained: bool = True,
        frozen: Sequence[str] = (),
        removed: Sequence[str] = (),
        **timm_options: Any,
    ) -> None:
        super().__init__()
        self.options: dict[str, Any] = {'model_name': model_name, 'features_only': True, 'out_indices': out_indices}
        self.options |= _adapt_timm_options(model_name, timm_options)
        self.pretrained = pretrained
        self.removed = removed
        self.model = self._create_model(pretrained=False)
        self.frozen = _resolve_submodule_names(self.model, frozen)
        for name in self.frozen:
            self.model.get_submodule(name).requires_grad_(False)

    def _create_model(self, pretrained: bool) -> nn.Module:
        import timm

        model = timm.create_model(pretrained=pretrained, **self.options)
        for name in _resolve_submodule_names(model, self.removed):
            parent, _, child = name.rpartition('.')
            setattr(model.get_submodule(parent), child, nn.Identity())
        for module in model.modules():
            if (
                type(module) is nn.Conv2d
                and 1 < module.groups == module.in_channels
                and (*module.kernel_size, *module.stride) != (3, 3, 1, 1)
            ):
                module.__class__ = _DepthwiseConv
        return model

    def init_weights(self) -> None:
        """Load the ImageNet weights, if `pretrained` is set."""
        if self.pretrained:
            self.model.load_state_dict(self._create_model(pretrained=True).state_dict())

    def train(self, mode: bool = True) -> 'TimmFeatures':
        """Set the training `mode` of all but the frozen submodules, and return this module."""
        super().train(mode)
        for name in self.frozen:
            self.model.get_submodule(name).eval()
        return self

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return an (N, C, H, W) feature map of the batch of `images` for each of `out_indices`."""
        levels = self.model(images)
        if getattr(self.model, 'output_fmt', None) == 'NHWC':
            return [level.permute(0, 3, 1, 2) for level in levels]
        return levels
