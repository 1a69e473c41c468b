"""Runs a PP-OCR recognizer on ONNX Runtime, and decodes its CTC output with the position of each character."""

import importlib.metadata
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nask_core.errors import ModelError, require_extra, summarize_error
from nask_core.io.text_parsing import read_text
from nask_core.runtime.executor import count_usable_cores
from nask_core.runtime.onnx_model import OnnxGraph
from nask_core.structures.recognition import LineTranscription

DEFAULT_MODEL_PATTERN = 'models/PP-OCR*_rec_*.onnx'  # in RapidOCR's package
DEFAULT_CROP_HEIGHT = 48
MIN_INPUT_WIDTH = 96
PIXELS_PER_STEP = 8  # the input width is padded to a multiple of this, so that every step has the same width
MAX_CHARSET_BYTES = 2**22


class PPOCRRecognizer:
    """Implements `LineRecognizer` with a PP-OCR recognition model.

    Args:
        model: An ONNX file. The default is the one in RapidOCR's package, in int8, which needs the `read` extra.
    """

    crop_height: int | None
    batch_size = 1  # a batch would be padded to its widest crop, and padding changes the transcription

    def __init__(self, model: str | os.PathLike | None = None) -> None:
        path = _find_default_model() if model is None else Path(model)
        self.workers = count_usable_cores()
        try:
            # A crop is too small for intra-op parallelism, so each thread processes whole crops.
            self.graph = OnnxGraph(_load_default_model(path) if model is None else path.read_bytes(), 1)
            (graph_input,) = self.graph.session.get_inputs()
            _, _, height, _ = graph_input.shape
            self.input_name = graph_input.name
            self.crop_height = height = height if isinstance(height, int) else DEFAULT_CROP_HEIGHT
            _, class_count = self._predict_probabilities(np.zeros((height, 1, 3), np.uint8)).shape
        except OSError as error:
            raise ModelError(f'{path}: {summarize_error(error)}') from error
        except Exception as error:  # ONNX Runtime's errors have no other common base class
            raise ModelError(f'{path} is corrupt, or is not a PP-OCR recognizer ({type(error).__name__})') from error
        characters = _read_charset(path, self.graph.session.get_modelmeta().custom_metadata_map)
        if class_count - len(characters) not in (1, 2):
            raise ModelError(f'{path} has {class_count} classes, but its dictionary has {len(characters)} characters')
        self.charset = ['', *characters, ' '][:class_count]  # class 0 is CTC's blank, and the space is optional

    def read_lines(self, crops: Sequence[np.ndarray]) -> list[LineTranscription]:
        """Return the transcription of each of the (`crop_height`, W, 3) BGR `crops`."""
        return [self._recognize_crop(crop) for crop in crops]

    def _recognize_crop(self, crop: np.ndarray) -> LineTranscription:
        probabilities = self._predict_probabilities(crop)
        step_fraction = _compute_input_width(crop) / len(probabilities) / crop.shape[1]
        return decode_ctc(probabilities, self.charset, step_fraction)

    def _predict_probabilities(self, crop: np.ndarray) -> np.ndarray:
        """Return the (steps, classes) probabilities for `crop`."""
        batch = np.zeros((1, 3, len(crop), _compute_input_width(crop)), np.float32)
        batch[0, :, :, : crop.shape[1]] = crop.transpose(2, 0, 1) / np.float32(127.5) - 1
        return self.graph(**{self.input_name: batch})[self.graph.outputs[0]][0]


def decode_ctc(probabilities: np.ndarray, charset: Sequence[str], step_fraction: float) -> LineTranscription:
    """Return the best path through the (steps, classes) `probabilities`.

    Args:
        charset: Each class's character. The first is the blank, and the last may be the space.
        step_fraction: The width of one step, as a fraction of the crop's width.
    """
    class_ids = probabilities.argmax(1)
    starts = np.flatnonzero(np.diff(class_ids, prepend=-1))
    stops = np.append(starts[1:], len(class_ids))
    is_space = np.array([charset[class_id].isspace() for class_id in class_ids])
    space_probabilities = np.maximum(is_space, probabilities[:, -1] * (charset[-1] == ' '))
    is_character = (class_ids[starts] > 0) & ~is_space[starts]
    starts, stops = starts[is_character], stops[is_character]
    return LineTranscription(
        [charset[class_id] for class_id in class_ids[starts]],
        np.array(
            [probabilities[start:stop, class_ids[start]].max() for start, stop in zip(starts, stops, strict=True)]
        ),
        (starts + stops) / 2 * step_fraction,
        np.array(
            [space_probabilities[stop - 1 : start + 1].max() for stop, start in zip(stops, starts[1:], strict=False)]
        ),
    )


def _compute_input_width(crop: np.ndarray) -> int:
    return max(math.ceil(crop.shape[1] / PIXELS_PER_STEP) * PIXELS_PER_STEP, MIN_INPUT_WIDTH)


def _find_default_model() -> Path:
    """Return the path of RapidOCR's recognizer, without the slow import of that package."""
    for module in ('rapidocr', 'onnx'):
        require_extra(module, 'read')
    # The distribution's file list excludes the other models that RapidOCR may have downloaded beside it.
    for path in importlib.metadata.files('rapidocr') or ():
        if path.match(DEFAULT_MODEL_PATTERN):
            return Path(path.locate())
    raise ModelError(f'the installed rapidocr has no {DEFAULT_MODEL_PATTERN}; pass a PP-OCR recognizer as reader')


def _load_default_model(path: Path) -> bytes:
    from nask_core.scene_text.quantization import quantize_recognizer

    return quantize_recognizer(path.read_bytes())


def _read_charset(model_path: Path, metadata: dict[str, str]) -> list[str]:
    """Return the characters from the model's `metadata`, or else from a dictionary file beside `model_path`."""
    dictionary_path = model_path.with_suffix('.txt')
    if 'character' in metadata:
        text = metadata['character']
    elif dictionary_path.is_file():
        text = read_text(dictionary_path, MAX_CHARSET_BYTES)
    else:
        raise ModelError(
            f'{model_path} has no character list in its metadata; save its dictionary as {dictionary_path}'
        )
    # `splitlines` would also split at characters that a dictionary may list.
    return text.replace('\r\n', '\n').rstrip('\n').split('\n')
