"""Builds a detector's modules from configs, inferring their channels and strides. docs/parts.md has the contracts."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from mmengine.model import Sequential
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import attach_to_graph, build_valid_mask

FeatureMaps = Tensor | Sequence[Tensor] | Mapping[str, Tensor]
ModuleConfig = dict[str, Any]


def build_module(config: ModuleConfig, **inferred: Any) -> Any:
    """Return the module of `config`, given each of the `inferred` arguments that it accepts and `config` omits."""
    with MODELS.switch_scope_and_registry(config.get('_scope_')) as registry:
        module_type = registry.get(config['type']) if isinstance(config.get('type'), str) else config.get('type')
    accepted = _list_constructor_parameters(module_type) if module_type else set()  # `build` reports an unknown type
    return MODELS.build({**{name: value for name, value in inferred.items() if name in accepted}, **config})


def _list_constructor_parameters(factory: Callable[..., Any]) -> set[str]:
    """Return the parameter names of `factory`, and those of the base classes that its `**kwargs` reach."""
    constructors = [vars(base)['__init__'] for base in getattr(factory, '__mro__', ()) if '__init__' in vars(base)]
    names: set[str] = set()
    for constructor in constructors or [factory]:
        parameters = inspect.signature(constructor).parameters
        names |= parameters.keys()
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
            break
    return names


def to_levels(maps: FeatureMaps) -> list[Tensor]:
    """Return a module's output `maps` as a list of (N, C, H, W) tensors, or raise `TypeError`."""
    levels = list(maps.values() if isinstance(maps, Mapping) else maps if isinstance(maps, Sequence) else [maps])
    if not levels or not all(isinstance(level, Tensor) and level.ndim == 4 for level in levels):
        actual = [tuple(level.shape) if isinstance(level, Tensor) else type(level).__name__ for level in levels]
        raise TypeError(f'A backbone or neck must return one or more (N, C, H, W) tensors, got {actual}.')
    return levels


def find_finest_level(levels: Sequence[Tensor]) -> int:
    """Return the index of the widest of the (N, C, H, W) `levels`, and of the first if several are equally wide."""
    return max(range(len(levels)), key=lambda index: int(levels[index].shape[3]))


def select_levels(levels: Sequence[Tensor], indices: Sequence[int]) -> Tensor:
    """Return the (N, C, H, W) `levels` at `indices`, concatenated at the resolution of the finest of them."""
    selected = [levels[index] for index in indices]
    features = selected[0]
    if len(selected) > 1:
        size = selected[find_finest_level(selected)].shape[2:]
        features = torch.cat([F.interpolate(level, size, mode='nearest') for level in selected], 1)
    # DistributedDataParallel requires a gradient for every parameter, including those of the unused levels.
    return attach_to_graph(features, levels) if len(selected) < len(levels) and features.requires_grad else features


def run_neck(neck: nn.Module, maps: FeatureMaps, valid_ratios: Tensor | None = None) -> FeatureMaps:
    """Return the output of `neck`, or of a sequence of necks, for the preceding module's `maps`.

    `valid_ratios` is (N, 2): the fraction of a padded batch's height and width that each image fills. It is passed only
    to a `forward` that declares it. A `forward` that declares `valid_mask` gets the finest map and that map's mask.
    """
    if isinstance(neck, NeckSequence):
        for module in neck:
            maps = run_neck(module, maps, valid_ratios)
        return maps
    parameters = inspect.signature(neck.forward).parameters
    if 'valid_mask' in parameters:
        levels = to_levels(maps)
        features = select_levels(levels, [find_finest_level(levels)])
        return neck(features, valid_mask=build_valid_mask(features, valid_ratios))
    maps = maps if isinstance(maps, Tensor) else to_levels(maps)
    return neck(maps, valid_ratios=valid_ratios) if 'valid_ratios' in parameters else neck(maps)


class NeckSequence(Sequential):
    """Holds necks that run in order, under the state-dict keys that MMOCR's detectors give a list of necks."""


def build_neck(config: ModuleConfig | Sequence[ModuleConfig] | None, maps: FeatureMaps) -> nn.Module:
    """Return the neck of `config`, which may be a list or `None`, for a backbone whose output is like `maps`."""
    if isinstance(config, Mapping):
        channels = maps.shape[1] if isinstance(maps, Tensor) else [level.shape[1] for level in to_levels(maps)]
        return build_module(config, in_channels=channels)
    necks: list[nn.Module] = []
    for neck_config in config or ():
        if necks:
            maps = probe_module(necks[-1], run_neck, necks[-1], maps)
        necks.append(build_neck(neck_config, maps))
    return NeckSequence(*necks)


@torch.no_grad()
def probe_module(module: nn.Module, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)` with `module` in eval mode, so that its batch-norm statistics do not change."""
    module.eval()  # returns `None` in mmdet's backbones
    try:
        return function(*arguments)
    finally:
        module.train()


def require_option(module_name: str, config: ModuleConfig, name: str, value: float, source: str) -> None:
    """Raise `ValueError` if `config` sets `name` of `module_name` to other than the `value` that `source` requires."""
    if config.get(name, value) != value:
        raise ValueError(f"{module_name}'s {name} is {config[name]}, but the model's {source} require {value:g}.")
