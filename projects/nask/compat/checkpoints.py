"""Checkpoint loaders: mmengine checkpoints under torch's weights-only rule, safetensors files and timm weights."""

import pickle
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from mmengine.runner.checkpoint import load_from_local
from safetensors.torch import load_file

LOADS_WEIGHTS_ONLY = torch.__version__ >= '2.6'


def _get_history_statistic(owner: object, name: str) -> Callable:
    """Return the `HistoryBuffer` method `name`. Replaces `getattr`, which would let a checkpoint run any code."""
    if owner is HistoryBuffer and name in ('min', 'max', 'current', 'mean'):
        return getattr(HistoryBuffer, name)
    raise pickle.UnpicklingError(f'A checkpoint may not access the attribute {name!r}.')


def _get_allowed_globals() -> dict[str, Any]:
    """Return the globals, by qualified name, that the scalar log of an mmengine checkpoint references."""
    allowed = {
        'mmengine.logging.history_buffer.HistoryBuffer': HistoryBuffer,
        'builtins.getattr': _get_history_statistic,
        'numpy.ndarray': np.ndarray,
        'numpy.dtype': np.dtype,
    }
    for module in ('numpy.core.multiarray', 'numpy._core.multiarray'):  # NumPy 1's name and NumPy 2's
        allowed[f'{module}._reconstruct'] = np.empty(0).__reduce__()[0]
        allowed[f'{module}.scalar'] = np.float64(0).__reduce__()[0]
    return allowed


def allow_mmengine_checkpoints() -> None:
    """Allowlist the globals of mmengine checkpoints for torch's weights-only loader (torch 2.6 and later)."""
    if LOADS_WEIGHTS_ONLY:
        dtypes = {type(np.dtype(code)) for code in '?' + np.typecodes['AllInteger'] + np.typecodes['Float']}
        torch.serialization.add_safe_globals(
            [*dtypes, *((value, name) for name, value in _get_allowed_globals().items())]
        )


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        path = f'{module}.{name}'.replace('__builtin__.', 'builtins.')
        if path in ('collections.OrderedDict', 'torch._utils._rebuild_tensor_v2', '_codecs.encode'):
            return super().find_class(module, name)
        if path not in _get_allowed_globals():
            raise pickle.UnpicklingError(f'A checkpoint may not reference the global {path}.')
        return _get_allowed_globals()[path]


def _unpickle_restricted(file: IO[bytes], **options: Any) -> Any:
    return _RestrictedUnpickler(file, **options).load()


def _is_zip(path: Path) -> bool:
    """Return whether `path` uses torch's zip serialization format. OpenMMLab publishes the legacy format."""
    with path.open('rb') as file:
        return torch.serialization._is_zipfile(file)


def load_restricted(path: Path) -> Any:
    """Return the checkpoint at `path`, loaded on the CPU without running code from it, on any version of torch."""
    if is_zip := _is_zip(path):
        with zipfile.ZipFile(path) as archive:
            bypasses_unpickler = any(name.endswith('constants.pkl') for name in archive.namelist())
    else:
        bypasses_unpickler = tarfile.is_tarfile(path)
    if bypasses_unpickler:
        raise pickle.UnpicklingError(f'{path} is a TorchScript program or a tar file, and not a checkpoint.')
    if LOADS_WEIGHTS_ONLY and is_zip:
        return torch.load(path, 'cpu', weights_only=True)
    # torch's own weights-only loader cannot allowlist mmengine's types before 2.6, and in 2.16 it reads only zip.
    restricted = SimpleNamespace(__name__='restricted', Unpickler=_RestrictedUnpickler, load=_unpickle_restricted)
    return torch.load(path, 'cpu', restricted)


def load_from_disk(filename: str, map_location: object = None) -> Any:
    """Return the checkpoint `filename`, loaded to `map_location`; a rejected legacy file uses `load_restricted`."""
    try:
        return load_from_local(filename, map_location)
    except pickle.UnpicklingError:
        if _is_zip(path := Path(filename).expanduser()):
            raise
        return load_restricted(path)


def load_from_safetensors(filename: str, map_location: object = None) -> dict[str, Any]:
    """Return the safetensors file `filename` as a checkpoint on the CPU. `map_location` is ignored."""
    return {'state_dict': load_file(filename), 'meta': {}}


def load_from_timm(filename: str, map_location: object = None) -> dict[str, Any]:
    """Return the state dict of the timm model `filename`, such as `timm://resnet18.a1_in1k`.

    Its keys are torchvision's, so it can initialize MMOCR's backbones. `map_location` is ignored.
    """
    import timm  # slow to import

    return timm.create_model(filename.removeprefix('timm://'), pretrained=True, num_classes=0).state_dict()


def register_loaders() -> None:
    """Register the local, safetensors and `timm://` loaders with mmengine's `CheckpointLoader`."""
    CheckpointLoader.register_scheme('', load_from_disk, force=True)
    CheckpointLoader.register_scheme(r'(?i)(?!\w+://).*\.safetensors$', load_from_safetensors, force=True)
    CheckpointLoader.register_scheme('timm://', load_from_timm, force=True)
