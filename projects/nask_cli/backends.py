"""Builds the backends of the commands. Each `torch_factory` imports torch only when it is called."""

from collections.abc import Callable, Sized
from pathlib import Path
from typing import Any

from nask_cli.plugins import import_plugin
from nask_core.errors import ModelError


def choose_thread_count(sources: Sized) -> int | None:
    """Return the intra-op thread count for `sources`: None (all cores) for one image, else 1, as each gets a core."""
    return 1 if len(sources) > 1 else None


def start_backend(
    build_backend: Callable[..., Any], torch_factory: Callable[..., Any], *options: Any, threads: int | None
) -> Callable[[], Any]:
    """Start to open a model in the background, and return a function that returns its backend or raises its error.

    Args:
        build_backend: A `build_*_backend` function.
        torch_factory: Builds a torch backend. The returned function calls it, so torch is imported on the main thread.
        options: The model, the weights and the device.
        threads: ONNX Runtime's thread count per call.
    """
    from nask_core.runtime.background import run_in_background

    future = run_in_background(build_backend, *options, threads=threads, torch_factory=lambda *_: None)
    return lambda: future.result() or torch_factory(*options)


def build_torch_detection_backend(model: Any, weights: Any, device: Any) -> Any:
    """Import the `nask` plugin and return its detection backend for `model` and `weights` on `device`."""
    import_plugin('nask')
    from nask.apis.backend import TorchDetectionBackend

    return TorchDetectionBackend(model, weights, device)


def build_torch_recognition_backend(model: Any, weights: Any, device: Any) -> Any:
    """Import the `coo` plugin and return its recognition backend for `model` and `weights` on `device`."""
    import_plugin('coo')
    from coo.apis.backends import TorchRecognitionBackend

    return TorchRecognitionBackend(model, weights, device)


def build_torch_linking_backend(model: Any, weights: Any, device: Any) -> Any:
    """Import the `coo` plugin and return its linking backend for `model` and `weights` on `device`."""
    import_plugin('coo')
    from coo.apis.backends import TorchLinkingBackend

    return TorchLinkingBackend(model, weights, device)


def build_word_recognizer(config: str | None, weights: Path | None, device: str | None) -> Any:
    """Return the `reader` of `SceneReader`: the MMOCR recognizer for `config` and `weights` on `device`.

    If `config` is an ONNX file, or None for the default, it is returned as is.
    """
    from nask_core.zoo import is_onnx_path

    if weights is None and (config is None or is_onnx_path(config)):
        return config
    if is_onnx_path(config):
        raise ModelError(f'{config} holds its own weights, so it takes no --reader-weights')
    if config is None or weights is None:
        raise ModelError('--reader and --reader-weights must be given together')
    import_plugin('nask')
    from nask.apis.recognition import MMOCRRecogniser

    return MMOCRRecogniser(config, weights, device)
