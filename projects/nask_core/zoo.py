"""Lists the pretrained models, resolves a model argument to its files, and selects the inference backend."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from nask_core.errors import ModelError

PLUGIN_DIRECTORY = Path(__file__).absolute().parents[1] / 'nask'
# Contains configs/ and model-index.yml: `.mim` in an installed package, as MIM requires, or else the repository root.
RESOURCE_DIRECTORY = PLUGIN_DIRECTORY / '.mim' if (PLUGIN_DIRECTORY / '.mim').is_dir() else PLUGIN_DIRECTORY.parents[1]
ONNX_DIRECTORY = Path(__file__).absolute().with_name('pretrained')

DETECTION, RECOGNITION, LINKING = 'Text Detection', 'Text Recognition', 'Link Prediction'
MASKING = 'Stroke Segmentation'
DEFAULT_MODELS = {DETECTION: 'nask-fast', RECOGNITION: 'coo-reader', LINKING: 'coo-linker', MASKING: 'coo-masker'}

TorchFactory = Callable[[Any, Any, str | None], Any]  # (model, weights, device) -> backend


class PretrainedModel(NamedTuple):
    """A model with bundled weights, from one of the metafiles that `model-index.yml` imports."""

    config: Path
    weights: Path
    task: str
    other_configs: tuple[Path, ...]  # alternative architectures for the same task


@cache
def list_pretrained_models() -> dict[str, PretrainedModel]:
    """Return the pretrained models by name."""
    import yaml  # lazy: running a pretrained ONNX model does not need it

    metafiles = yaml.safe_load((RESOURCE_DIRECTORY / 'model-index.yml').read_bytes())['Import']
    return {
        model['Name']: PretrainedModel(
            RESOURCE_DIRECTORY / model['Config'],
            ONNX_DIRECTORY / f'{model["Name"]}.safetensors',
            model['Metadata']['Task'],
            tuple(RESOURCE_DIRECTORY / path for path in model['Metadata'].get('Other Configs', ())),
        )
        for metafile in metafiles
        for model in yaml.safe_load((RESOURCE_DIRECTORY / metafile).read_bytes())['Models']
        if model['Weights'].startswith('nask://')
    }


def get_pretrained_model(name: str) -> PretrainedModel:
    """Return the pretrained model called `name`, or raise `ModelError`."""
    if name not in list_pretrained_models():
        raise ModelError(f'{name} is not a pretrained model ({", ".join(list_pretrained_models())})')
    return list_pretrained_models()[name]


def get_config_directory() -> Path:
    """Return the root directory of the packaged configs."""
    return RESOURCE_DIRECTORY / 'configs'


def config_files() -> dict[str, Path]:
    """Return the path of every trainable config, by file stem."""
    return {path.stem: path for path in sorted(get_config_directory().rglob('*.py')) if '_base_' not in path.parts[-3:]}


def resolve_config_and_weights(
    model: str | os.PathLike | None, weights: str | os.PathLike | None, task: str = DETECTION
) -> tuple[Path, Path]:
    """Return the config path and the weights path of a torch model.

    Args:
        model: A pretrained model's name, or a config's path or stem. None selects the default model of `task`.
        weights: A path or `nask://<name>`. None selects the pretrained model's weights.
    """
    # `Path` collapses the scheme's two slashes into one.
    if weights is not None and (match := re.fullmatch(r'nask:[/\\]+(.*)', os.fspath(weights))):
        weights = get_pretrained_model(match[1]).weights
    task_models = _list_task_models(task)
    name = DEFAULT_MODELS[task] if model is None else os.fspath(model)
    if name in task_models:
        return task_models[name].config, Path(weights or task_models[name].weights)
    config_path = Path(name) if Path(name).is_file() else config_files().get(name.removesuffix('.py'))
    if config_path is None:
        raise ModelError(f'{name} is neither a config file nor a pretrained model ({", ".join(task_models)})')
    if weights is None:
        raise ModelError(f'{name} is a config, so it needs weights too')
    return config_path, Path(weights)


def list_candidate_configs(model: str | os.PathLike | None, task: str) -> list[Path]:
    """Return the packaged configs of `task` that custom weights may match, in priority order.

    The list is empty if `model` is itself a config.
    """
    task_models = _list_task_models(task)
    if model is not None and os.fspath(model) not in task_models:
        return []
    candidates = task_models.values() if model is None else [task_models[os.fspath(model)]]
    return [config for candidate in candidates for config in (candidate.config, *candidate.other_configs)]


def is_onnx_path(model: str | os.PathLike | None) -> bool:
    """Return whether `model` is a path with the suffix `.onnx`."""
    return model is not None and Path(model).suffix.lower() == '.onnx'


def resolve_onnx_path(model: str | os.PathLike | None, task: str) -> Path:
    """Return the ONNX file of `model`: a pretrained model's name, a path, or None for the default of `task`."""
    model = model or DEFAULT_MODELS[task]
    if is_onnx_path(model):
        return Path(model)
    if not _is_pretrained_name(model):
        names = ', '.join(_list_task_models(task))
        raise ModelError(f'{model} is neither a file from nask export nor a pretrained model ({names})')
    return ONNX_DIRECTORY / f'{model}.onnx'


def build_backend(
    task: str,
    onnx_factory: Callable[[Any], Any],
    model: Any = None,
    weights: str | os.PathLike | None = None,
    device: str | None = None,
    torch_factory: TorchFactory | None = None,
    prefer_torch: bool = False,
) -> Any:
    """Return the ONNX Runtime or torch backend that runs `model` for `task`.

    Args:
        onnx_factory: Builds the ONNX Runtime backend from `model`.
        model: A pretrained model's name, a config, an ONNX file, or None for the default. A backend is returned as is.
        torch_factory: Builds the torch backend from `model`, `weights` and `device`. It is called for a config, for
            `weights` and for any device but the CPU. If it is None, only ONNX models are accepted.
        prefer_torch: Whether to call `torch_factory` for a pretrained model too.
    """
    if model is not None and not isinstance(model, str | os.PathLike):
        return model
    if torch_factory is None or is_onnx_path(model):
        _validate_onnx_options(model, weights, device)
        return onnx_factory(model)
    if prefer_torch or _requires_torch(task, model, weights, device):
        return torch_factory(model, weights, device)
    return onnx_factory(model)


def _validate_onnx_options(model: object, weights: object, device: str | None) -> None:
    """Raise `ModelError` if `weights` or `device` is incompatible with the ONNX file `model`."""
    if weights is not None or device not in (None, 'cpu'):
        raise ModelError(f'{model} holds its own weights, and runs on the CPU')


def _requires_torch(
    task: str, model: str | os.PathLike | None, weights: str | os.PathLike | None, device: str | None
) -> bool:
    """Return whether `model` is a config for `task`, `weights` is given, or `device` is not the CPU."""
    is_config = model is not None and not _is_pretrained_name(model)
    if is_config and weights is None:
        resolve_config_and_weights(model, weights, task)  # raises before the slow import of torch
    return is_config or weights is not None or device not in (None, 'cpu')


def _list_task_models(task: str) -> dict[str, PretrainedModel]:
    return {name: model for name, model in list_pretrained_models().items() if model.task == task}


def _is_pretrained_name(model: str | os.PathLike) -> bool:
    return os.fspath(model) in (path.stem for path in ONNX_DIRECTORY.glob('*.onnx'))
