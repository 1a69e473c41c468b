"""The layout of the output directory of `coo finetune`."""

import os
from pathlib import Path

from nask_core.errors import ModelError

DETECTOR_FILE_NAME, READER_FILE_NAME = 'detector.onnx', 'reader.onnx'


def locate_fine_tuned_models(directory: str | os.PathLike, *conflicting_options: object) -> tuple[Path, Path]:
    """Return the paths of the detector and the recognizer in `directory`.

    `conflicting_options` are the caller's other options that select either model. All must be None.
    """
    if any(option is not None for option in conflicting_options):
        raise ModelError(f'model={directory} cannot be combined with a detector or a reader')
    detector_path, reader_path = Path(directory, DETECTOR_FILE_NAME), Path(directory, READER_FILE_NAME)
    if not (detector_path.is_file() and reader_path.is_file()):
        raise ModelError(
            f'{directory} is not a directory from coo finetune: expected {DETECTOR_FILE_NAME} and {READER_FILE_NAME}'
        )
    return detector_path, reader_path
