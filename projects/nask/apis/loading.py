"""Loads a config, and builds its model with weights, from the `model` and `weights` arguments."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader
from mmocr.registry import MODELS
from torch import Tensor

from nask.apis.weights import load_weights, read_weights
from nask_core import zoo
from nask_core.errors import ModelError, summarize_error


@contextmanager
def open_config(
    model: str | os.PathLike | None, weights: str | os.PathLike | None, task: str
) -> Iterator[tuple[Config, Path]]:
    """Yield the config and the weights path of `model`, in MMOCR's registry scope.

    For a custom config, any exception in the block becomes a `ModelError`. If `weights` is given without a config,
    its tensor names and shapes select among the packaged configs of `task`.
    """
    config_path, weights_path = zoo.resolve_config_and_weights(model, weights, task)
    candidates = zoo.list_candidate_configs(model, task)
    with DefaultScope.overwrite_default_scope('mmocr'):
        if weights is not None and len(candidates) > 1:
            state_dict = read_weights(weights_path)
            config_path = next((path for path in candidates if _matches_architecture(state_dict, path)), config_path)
        with _translate_config_errors(config_path, is_packaged=bool(candidates)):
            yield Config.fromfile(str(config_path)), weights_path


def build_model(config: Config, weights: Path, expected_type: Any, type_description: str) -> Any:
    """Return the model of `config` with `weights` loaded, in eval mode.

    Raises `ModelError`, ending in "is not `type_description`", if it is not an instance of `expected_type`.
    """
    model = MODELS.build(config.model)
    if not isinstance(model, expected_type):
        raise ModelError(f'{config.model.type} is not {type_description}')
    load_weights(model, weights)
    return revert_sync_batchnorm(model).eval()


@CheckpointLoader.register_scheme('nask://')
def load_pretrained_checkpoint(filename: str, map_location: object = None) -> dict[str, Any]:
    """Return the checkpoint for a `filename` such as `nask://nask-fast`, on the CPU whatever `map_location` is."""
    pretrained = zoo.get_pretrained_model(filename.removeprefix('nask://'))
    return {'state_dict': read_weights(pretrained.weights), 'meta': {'made_by': str(pretrained.config)}}


@contextmanager
def _translate_config_errors(path: Path, is_packaged: bool) -> Iterator[None]:
    """Convert any exception into `ModelError`, since the config at `path` is arbitrary Python."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        if is_packaged:  # a bug in nask, so the traceback is kept
            raise
        raise ModelError(f'{path} is not a usable config: {summarize_error(error)}') from error


def _matches_architecture(state_dict: dict[str, Tensor], config_path: Path) -> bool:
    parameters = MODELS.build(Config.fromfile(str(config_path)).model).named_parameters()
    return all(name in state_dict and state_dict[name].shape == parameter.shape for name, parameter in parameters)
