"""The recognition backend: its protocol, its ONNX Runtime implementation, and the function that selects one."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from nask_core import zoo
from nask_core.comics.recognition.beam_search import BeamSearch
from nask_core.comics.recognition.canvas import MAX_ASPECT_RATIO, render_views
from nask_core.comics.recognition.priors import LengthCounts, WordCounts, compute_aspect_ratio
from nask_core.runtime.executor import count_usable_cores
from nask_core.runtime.onnx_model import OnnxModel
from nask_core.structures.recognition import RecognitionResult

DECODER_CELL_KEY = 'speller'  # the ONNX metadata entry that holds the graph of one decoder step
DECODER_STATE_NAMES = 'hidden', 'memory', 'glimpse', 'attention', 'coverage'


class RecognitionBackend(Protocol):
    """A recognizer of sound effects, on ONNX Runtime or on torch."""

    max_aspect_ratio: float | None  # above this, a region is also recognized in segments
    workers: int  # the number of threads that may call `recognize_batch` concurrently

    def recognize_batch(self, image: np.ndarray, polygons: Sequence[np.ndarray]) -> list[RecognitionResult]:
        """Return the transcription of each of the (n, 2) `polygons` in a BGR `image`, computed as one batch."""


class OnnxRecognitionBackend:
    """A `RecognitionBackend` on ONNX Runtime.

    Args:
        model: A file from `nask export`. The default is `coo-reader`.
        threads: The number of inference threads. The default is one for each core.
    """

    max_aspect_ratio: float | None = MAX_ASPECT_RATIO

    def __init__(self, model: str | os.PathLike | None = None, threads: int | None = None) -> None:
        onnx_model = OnnxModel(model, zoo.RECOGNITION, threads)
        self.encoder, self.workers = onnx_model.graph, count_usable_cores()
        with onnx_model.translate_errors():
            settings, word_counts, length_counts = onnx_model.settings, WordCounts(), LengthCounts()
            word_counts.set_content(dict(settings['words']))
            length_counts.set_content(settings['lengths'])
            self.views = [(float(fill_ratio), float(shear)) for fill_ratio, shear in settings['views']]
            self.beam_search = BeamSearch(settings['characters'], word_counts, length_counts, **settings['search'])
            self.decoder_cell = onnx_model.load_subgraph(DECODER_CELL_KEY)

    def recognize_batch(self, image: np.ndarray, polygons: Sequence[np.ndarray]) -> list[RecognitionResult]:
        """Return the transcription of each of the (n, 2) `polygons` in a BGR `image`."""
        encodings = [self.encoder(canvases=render_views(image, polygon, self.views)[0]) for polygon in polygons]
        state = {name: np.concatenate([encoding[name] for encoding in encodings]) for name in self.encoder.outputs}
        cells, keys = state['cells'], state['keys']

        def run_decoder_step(canvas_indices: np.ndarray, parent_rows: np.ndarray, token_ids: np.ndarray) -> np.ndarray:
            parent_state = {name: state[name][parent_rows] for name in DECODER_STATE_NAMES}
            outputs = self.decoder_cell(
                cells=cells[canvas_indices], keys=keys[canvas_indices], previous=token_ids, **parent_state
            )
            state.update({name: outputs[f'next_{name}'] for name in DECODER_STATE_NAMES})
            return outputs['codes']

        aspect_ratios = [compute_aspect_ratio(polygon) for polygon in polygons]
        return self.beam_search.decode(run_decoder_step, len(self.views), aspect_ratios)


def build_recognition_backend(
    model: str | os.PathLike | RecognitionBackend | None = None,
    weights: str | os.PathLike | None = None,
    device: str | None = None,
    *,
    threads: int | None = None,
    torch_factory: zoo.TorchFactory | None = None,
    prefer_torch: bool = False,
) -> RecognitionBackend:
    """Return the backend for `model`, on ONNX Runtime or on torch.

    Args:
        model: A pretrained model's name, a config, a file from `nask export`, or a backend, which is returned as is.
        weights: A safetensors file or a training checkpoint.
        device: A torch device name, such as 'cuda'.
        threads: The number of ONNX Runtime threads. The default is one for each core.
        torch_factory: Builds the torch backend from `model`, `weights` and `device`.
        prefer_torch: Whether a pretrained model also runs on torch.
    """
    onnx_factory = partial(OnnxRecognitionBackend, threads=threads)
    return zoo.build_backend(zoo.RECOGNITION, onnx_factory, model, weights, device, torch_factory, prefer_torch)
