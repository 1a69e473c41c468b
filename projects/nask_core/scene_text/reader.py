"""`SceneReader`: the public interface from photos to their words and lines."""

import os
import pkgutil
from collections.abc import Iterable
from functools import partial

from nask_core.detection.backend import DetectionBackend, build_detection_backend
from nask_core.detection.detector import Detector
from nask_core.errors import ModelError, require_extra
from nask_core.io.inputs import Input
from nask_core.io.planning import plan_sources_lazily
from nask_core.io.sources import Source
from nask_core.runtime.background import run_in_background
from nask_core.runtime.executor import Outcome, Outcomes, WriteFunction, process_single_source, process_sources
from nask_core.scene_text.backend import LineRecognizer, WordRecogniser, build_line_recognizer
from nask_core.scene_text.pipeline import recognize_scene_text
from nask_core.structures.scene_text import SceneText


class SceneReader:
    """Detects, rectifies and recognizes the text of an image.

    Args:
        model, short_side, min_score, threads: As for `Detector`.
        reader: A PP-OCR recognizer's ONNX file, or any `WordRecogniser`. The default needs the `read` extra.
        min_confidence: Words with a lower recognition confidence are discarded. By default the threshold depends on
            the other evidence for a word: it is 0.6 in a document or a confident phrase, and otherwise 0.9 or more.
        device: Where the detector runs, such as 'cuda:0', which needs the plugin. The default is the CPU.
    """

    def __init__(
        self,
        model: str | os.PathLike | DetectionBackend | None = None,
        reader: str | os.PathLike | WordRecogniser | LineRecognizer | None = None,
        short_side: int | None = None,
        min_score: float | None = None,
        min_confidence: float | None = None,
        threads: int | None = None,
        device: str | None = None,
    ) -> None:
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise ModelError(f'min_confidence must be in [0, 1], got {min_confidence}')
        self.min_confidence = min_confidence
        pending_recognizer = run_in_background(build_line_recognizer, reader)
        torch_factory = None if device in (None, 'cpu') else _build_torch_backend
        backend = build_detection_backend(model, device=device, threads=threads, torch_factory=torch_factory)
        self.detector = Detector(backend, short_side, min_score)
        self.recognizer = pending_recognizer.result()
        self.threads = min(threads or self.recognizer.workers, self.recognizer.workers)

    def __call__(self, image: Input) -> SceneText:
        """Return the text in `image`: a path, bytes, a file object, a PIL image or a BGR array.

        Raises `InputError` if `image` cannot be decoded.
        """
        return process_single_source(plan_sources_lazily([image]), self.stream)

    def stream(
        self, inputs: Input | Iterable[Input | Source], write: WriteFunction | None = None, progress_bar: bool = False
    ) -> Outcomes:
        """Yield the source, the pixels, and the `SceneText` or `InputError` of each image in `inputs`, in order.

        `write` and `progress_bar` are as for `Detector.stream`.
        """
        workers = min(self.detector.backend.workers, self.recognizer.workers)
        progress_label = 'Reading' if progress_bar else None
        predict_batch = partial(map, self._predict_image)
        return process_sources(plan_sources_lazily(inputs), predict_batch, write, 1, workers, progress_label)

    def _predict_image(self, outcome: Outcome) -> SceneText:
        image = outcome.content
        (output,) = self.detector.run_passes([image])
        return recognize_scene_text(
            self.recognizer, image, output, self.detector.min_score, self.min_confidence, self.threads
        )


def _build_torch_backend(model: object, weights: object, device: str | None) -> DetectionBackend:
    """Return the plugin's backend for `model` on `device`. The plugin is optional, so it is resolved by name."""
    require_extra('mmocr', 'lite')
    return pkgutil.resolve_name('nask.apis.backend:TorchDetectionBackend')(model, weights, device)
