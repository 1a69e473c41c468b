"""The interfaces of a recognizer, and the adapter between them."""

import os
import re
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from nask_core import zoo
from nask_core.errors import ModelError
from nask_core.scene_text.ppocr import PPOCRRecognizer
from nask_core.structures.recognition import LineTranscription, RecognitionResult


@runtime_checkable
class WordRecogniser(Protocol):
    """Transcribes rectified word crops for `SceneReader`."""

    crop_height: int | None  # in pixels; None keeps the image's scale
    workers: int  # the maximum number of threads that may call `read` concurrently

    def read(self, crops: Sequence[np.ndarray]) -> Sequence[RecognitionResult | tuple[str, float]]:
        """Return the text and a confidence in [0, 1] for each of the (H, W, 3) BGR `crops`."""


@runtime_checkable
class LineRecognizer(Protocol):
    """Transcribes rectified line crops, and locates their characters. See `WordRecogniser` for the attributes."""

    crop_height: int | None
    workers: int
    batch_size: int  # the maximum number of crops per call

    def read_lines(self, crops: Sequence[np.ndarray]) -> Sequence[LineTranscription]:
        """Return the transcription of each of the (H, W, 3) BGR `crops`."""


class WordRecognizerAdapter:
    """Implements `LineRecognizer` with the word recognizer `recognizer`, assuming equally wide characters."""

    batch_size = 256

    def __init__(self, recognizer: WordRecogniser) -> None:
        self.recognizer = recognizer
        self.crop_height, self.workers = recognizer.crop_height, recognizer.workers

    def read_lines(self, crops: Sequence[np.ndarray]) -> list[LineTranscription]:
        """Return the transcription of each of the (H, W, 3) BGR `crops`."""
        transcriptions = []
        for text, confidence, *_ in self.recognizer.read(crops):
            indices = np.array([match.start() for match in re.finditer(r'\S', text)], int)
            transcriptions.append(
                LineTranscription(
                    [text[index] for index in indices],
                    np.full(len(indices), float(confidence)),
                    (indices + 0.5) / max(len(text), 1),
                    (np.diff(indices) > 1).astype(float),
                )
            )
        return transcriptions


def build_line_recognizer(reader: str | os.PathLike | WordRecogniser | LineRecognizer | None) -> LineRecognizer:
    """Return the recognizer for `reader`: a recognizer, a PP-OCR model's ONNX file, or None for the default."""
    if reader is None or (isinstance(reader, str | os.PathLike) and zoo.is_onnx_path(reader)):
        return PPOCRRecognizer(reader)
    if isinstance(reader, LineRecognizer):
        return reader
    if isinstance(reader, WordRecogniser):
        return WordRecognizerAdapter(reader)
    raise ModelError(
        f'reader must be a PP-OCR recognizer in ONNX, or have read, crop_height and workers; got {reader!r:.80}'
    )
