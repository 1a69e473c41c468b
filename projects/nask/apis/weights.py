"""Reads weights without executing code from the file, and writes them as safetensors."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from nask.compat.checkpoints import load_restricted
from nask_core.errors import ModelError, summarize_error
from nask_core.io.atomic_write import write_atomically


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return the state dict in the safetensors file or mmengine checkpoint at `path`."""
    if not path.is_file():
        raise ModelError(f'{path}: no such weights file')
    try:
        content: Any = (
            safetensors.torch.load_file(path) if path.suffix.lower() == '.safetensors' else load_restricted(path)
        )
    except Exception as error:  # unpickling a corrupt file can raise any exception
        raise ModelError(f'{path} is corrupt, or holds more than weights ({type(error).__name__})') from error
    state_dict = content.get('state_dict', content) if isinstance(content, dict) else None
    if not isinstance(state_dict, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in state_dict.items()
    ):
        raise ModelError(f'{path} is corrupt, or holds more than weights')
    return {name.removeprefix('module.'): tensor.detach() for name, tensor in state_dict.items()}


def load_weights(model: nn.Module, path: Path) -> None:
    """Load the weights at `path` into `model`, or raise `ModelError` if any key or shape differs.

    mmengine only warns in that case, and a partially loaded model gives meaningless output.
    """
    state_dict = read_weights(path)
    try:
        missing, unexpected = model.load_state_dict(state_dict, strict=False)
    except RuntimeError as error:  # torch lists each shape mismatch on a line of its own, after a heading
        raise ModelError(f'{path} does not fit this config: {str(error).splitlines()[-1].strip()}') from error
    except (LookupError, TypeError, ValueError) as error:  # from a module that parses its extra state
        raise ModelError(f'{path} is corrupt: {summarize_error(error)}') from error
    # Some of MMOCR's published weights include the config's mean and std.
    unexpected = [name for name in unexpected if not name.startswith('data_preprocessor.')]
    if mismatched := sorted([*missing, *unexpected]):
        raise ModelError(f'{path} does not fit this config: {len(mismatched)} tensors differ, such as {mismatched[0]}')


def publish_checkpoint(checkpoint: Path, destination: Path) -> None:
    """Write the weights in `checkpoint`, without its training state, to the safetensors file `destination`."""
    if destination.suffix.lower() != '.safetensors':
        raise ModelError(f'{destination} must end in .safetensors')
    write_weights(read_weights(checkpoint), destination)


def write_weights(weights: dict[str, Tensor], destination: Path) -> None:
    """Write `weights` to `destination` as safetensors, with multidimensional tensors in float16 to halve the file."""
    state_dict = {
        name: (tensor.half() if tensor.dtype == torch.float32 and tensor.ndim > 1 else tensor).contiguous().clone()
        for name, tensor in weights.items()
    }
    try:
        write_atomically(destination, safetensors.torch.save(state_dict))
    except OSError as error:
        raise ModelError(f'{destination}: {summarize_error(error)}') from error
