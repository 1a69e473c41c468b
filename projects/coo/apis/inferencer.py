"""`COOInferencer`: `ComicReader` for any configs and devices, with results in MMOCR's format."""

import itertools
import logging
import os
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine.registry import init_default_scope

from coo.apis.backends import TorchRecognitionBackend
from nask.apis.acceleration import is_torch_preferred
from nask.apis.backend import TorchDetectionBackend
from nask_core import zoo
from nask_core.comics.detection import DEFAULT_DETECTOR
from nask_core.comics.masks import MaskRenderer
from nask_core.comics.reader import ComicReader
from nask_core.comics.recognition.backend import build_recognition_backend
from nask_core.detection.backend import build_detection_backend
from nask_core.errors import InputError, ModelError
from nask_core.io.inputs import Input
from nask_core.io.planning import plan_sources_lazily
from nask_core.results.corrections import RECOGNITION_KEYS
from nask_core.results.page_images import STROKES
from nask_core.results.writers.comics import ComicResultWriter
from nask_core.runtime.executor import Outcomes, log_failures

logger = logging.getLogger('coo')

PathLike = str | os.PathLike


class COOInferencer:
    """Detect, recognize and link the sound effects in images, PDFs, directories and zip or CBZ archives.

    On a CPU, a pretrained model runs on ONNX Runtime, as in `ComicReader`, unless `dtype` is given.

    Args:
        detector, reader: Pretrained models' names, configs, or files from `nask export`.
        detector_weights, reader_weights: Safetensors files or training checkpoints. Pretrained models have their own.
        device, dtype, min_score: As for `NASKInferencer`.
        page_height: The height of one whole page in pixels. By default the scale is estimated from the content.
        left_to_right: The order of panels and words. The default is the one that `out_dir` has stored, or else
            manga's, from right to left.
    """

    def __init__(
        self,
        detector: PathLike | None = None,
        detector_weights: PathLike | None = None,
        reader: PathLike | None = None,
        reader_weights: PathLike | None = None,
        device: str | None = None,
        dtype: torch.dtype | None = None,
        min_score: float | None = None,
        page_height: float | None = None,
        left_to_right: bool | None = None,
    ) -> None:
        init_default_scope('mmocr')  # as MMOCR's inferencers do, for the caller's later registry lookups
        detector = detector or DEFAULT_DETECTOR
        detection_factory = partial(TorchDetectionBackend, dtype=dtype)
        detection_backend = build_detection_backend(
            detector,
            detector_weights,
            device,
            torch_factory=detection_factory,
            prefer_torch=is_torch_preferred(device, dtype),
        )
        recognition_dtype = dtype
        if zoo.is_onnx_path(detector):
            if dtype not in (None, torch.float32):
                raise ModelError(f'{detector} runs in the precision that it was exported in, got dtype={dtype}')
            device, recognition_dtype = 'cpu', torch.float32  # the recognizer uses the detector's device and precision
        recognition_backend = build_recognition_backend(
            reader,
            reader_weights,
            device,
            torch_factory=partial(TorchRecognitionBackend, dtype=recognition_dtype),
            prefer_torch=is_torch_preferred(device, dtype),
        )
        self.comic_reader = ComicReader(
            detection_backend,
            recognition_backend,
            min_score=min_score,
            page_height=page_height,
            left_to_right=bool(left_to_right),
        )
        self.left_to_right = left_to_right
        self.stream = self.comic_reader.stream
        self._unnamed_image_counter = itertools.count()  # numbers the result files of in-memory images

    def __call__(
        self,
        inputs: Input | Iterable[Input],
        regions: PathLike | None = None,
        out_dir: PathLike = 'results',
        save_pred: bool = False,
        save_vis: bool = False,
        save_masks: bool | str = False,
        progress_bar: bool = True,
        overwrite: bool = False,
        glossary: PathLike | None = None,
    ) -> dict[str, list[dict[str, Any]]]:
        """Return `predictions`, with an entry for each page of `inputs`.

        A page that cannot be read is logged, and its entry has an `error` and no words. If no page can be read,
        `InputError` is raised.

        Args:
            regions, overwrite, glossary: As the options of `coo read`.
            out_dir: The output directory.
            save_pred, save_vis: Whether to write the records and the visualizations.
            save_masks: True or 'strokes' to write stroke masks, or 'regions' for whole regions.
            progress_bar: Whether to show progress.
        """
        sources = plan_sources_lazily(inputs, Path(out_dir) if save_vis or save_masks else None)
        if not (save_pred or save_vis or save_masks):
            return _collect_predictions(
                self.stream(sources, regions, lambda outcome: outcome.result.to_json(), progress_bar)
            )
        writer = ComicResultWriter(
            Path(out_dir),
            save_records=save_pred,
            save_visualizations=save_vis,
            mask_kind=STROKES if save_masks is True else save_masks or None,
            overwrite=overwrite,
            corrections_directory=None if regions is None else Path(regions),
            glossary_path=glossary,
            left_to_right=self.left_to_right,
            mask_renderer=MaskRenderer(),
            notify=logger.warning,
        )
        with writer.output_directory:
            sources = writer.prepare_run(sources, self._unnamed_image_counter)
            return _collect_predictions(self.comic_reader.stream_to_writer(sources, writer, progress_bar))


def _collect_predictions(outcomes: Outcomes) -> dict[str, list[dict[str, Any]]]:
    with closing(outcomes):
        return {'predictions': [_to_prediction(result) for *_, result in log_failures(outcomes, logger)]}


def _to_prediction(result: dict[str, Any] | InputError) -> dict[str, Any]:
    if isinstance(result, InputError):
        return {'error': str(result), **{key: [] for key in ('det_polygons', 'det_scores', *RECOGNITION_KEYS)}}
    return result
