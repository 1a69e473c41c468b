"""`NASKInferencer`: `Detector` as an MMOCR inferencer, for any config and device."""

import itertools
import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from mmocr.apis import TextDetInferencer
from mmocr.structures import TextDetDataSample
from mmocr.visualization import TextDetLocalVisualizer
from torch import nn

from nask.apis.acceleration import is_torch_preferred
from nask.apis.backend import TorchDetectionBackend
from nask_core import zoo
from nask_core.detection.backend import build_detection_backend
from nask_core.detection.detector import Detector
from nask_core.detection.onnx_backend import OnnxDetectionBackend
from nask_core.errors import InputError, ModelError
from nask_core.io.generated_files import VISUALIZATION
from nask_core.io.inputs import Input
from nask_core.io.planning import plan_sources_lazily
from nask_core.results.output_directory import OutputDirectory
from nask_core.results.record import NASK_DETECT
from nask_core.results.writers.scene_text import write_detections
from nask_core.runtime.executor import Outcome, log_failures
from nask_core.structures.detections import Detections
from nask_core.visualization.polygons import draw_polygons

logger = logging.getLogger('nask')


class NASKInferencer(TextDetInferencer):
    """Detects text in images, PDFs, directories and zip or CBZ archives.

    On a CPU, a pretrained model runs on ONNX Runtime, as in `Detector`, unless `dtype` is given. It switches to torch
    at the first use of `model`, `pipeline`, `cfg`, `backend`, `preprocess` or `forward`.

    Args:
        model: A pretrained model's name, a config, or an ONNX file from `nask export`. The default is `nask-fast`.
        weights: A safetensors file or a training checkpoint. The default is the pretrained model's.
        device: Such as 'cpu' or 'cuda:1'. The default is a GPU if there is one.
        dtype: The networks' precision. The default is the fastest that `device` supports in hardware.
        short_side: Resizes every image to this shorter side, in pixels, and disables multi-scale inference.
            By default, very small or very large text gets further inference passes.
        min_score: Regions with a lower score are discarded. The default is the threshold stored with the weights.
    """

    def __init__(
        self,
        model: str | os.PathLike | None = None,
        weights: str | os.PathLike | None = None,
        device: str | None = None,
        dtype: torch.dtype | None = None,
        short_side: int | None = None,
        min_score: float | None = None,
    ) -> None:
        if zoo.is_onnx_path(model) and dtype not in (None, torch.float32):
            raise ModelError(f'{model} runs in the precision that it was exported in, so dtype={dtype} cannot be set')
        torch_factory = partial(TorchDetectionBackend, dtype=dtype)
        backend = build_detection_backend(
            model, weights, device, torch_factory=torch_factory, prefer_torch=is_torch_preferred(device, dtype)
        )
        self.detector = Detector(backend, short_side, min_score)
        self.stream = self.detector.stream
        self._model_name = model
        self._unnamed_image_indices = itertools.count()  # name the result files of in-memory images

        # The base class's constructor is not called. It would unpickle the weights, ignore mismatched keys, and print
        # warnings that no user can act on. These are its other effects.
        init_default_scope('mmocr')
        self.scope, self.show_progress, self.num_unnamed_imgs = 'mmocr', True, 0
        self.collate_fn, self.visualizer = pseudo_collate, TextDetLocalVisualizer(name='nask')

    @property
    def backend(self) -> Any:
        """Return the backend. A pretrained model switches to torch for good, so that changes to it take effect."""
        if isinstance(self.detector.backend, OnnxDetectionBackend) and not zoo.is_onnx_path(self._model_name):
            self.detector.backend = TorchDetectionBackend(self._model_name, device='cpu')
        return self.detector.backend

    @property
    def model(self) -> nn.Module:
        """Return the torch model of `backend`."""
        return self.backend.model

    @model.setter
    def model(self, model: nn.Module) -> None:
        """Replace the torch model of `backend` with `model`."""
        self.backend.set_model(model)

    @cached_property
    def pipeline(self) -> Compose:
        """Return the test pipeline of `backend`."""
        return self.backend.get_pipeline(self.detector.short_side)

    @cached_property
    def cfg(self) -> Config:
        """Return the config of `backend`."""
        return self.backend.config

    @property
    def device(self) -> torch.device:
        """Return the device that the networks run on."""
        return getattr(self.detector.backend, 'device', torch.device('cpu'))

    @property
    def dtype(self) -> torch.dtype:
        """Return the networks' precision on torch, or float32 on ONNX Runtime."""
        return getattr(self.detector.backend, 'dtype', torch.float32)

    def forward(self, inputs: dict[str, Any], **kwargs: Any) -> list[TextDetDataSample]:
        """Return the predictions of one inference pass on the collated batch `inputs`."""
        return self.backend.predict_batch(inputs, self.detector.min_score)[0]

    def __call__(
        self,
        inputs: Input | Iterable[Input],
        return_datasamples: bool = False,
        batch_size: int | None = None,
        progress_bar: bool = True,
        return_vis: bool = False,
        show: bool = False,
        wait_time: float = 0,
        draw_pred: bool = True,
        pred_score_thr: float = 0,
        out_dir: str | os.PathLike = 'results',
        save_vis: bool = False,
        save_pred: bool = False,
        print_result: bool = False,
        overwrite: bool = False,
    ) -> dict[str, list]:
        """Return the `predictions` and `visualization` lists for `inputs`, with `TextDetInferencer`'s arguments.

        The default `batch_size` suits the device, and `overwrite` allows replacing conflicting files in `out_dir`.
        An image that cannot be decoded is logged, and its prediction has an `error` and no polygons. Raises
        `InputError` if every image fails.
        """
        sources = plan_sources_lazily(inputs, Path(out_dir) if save_vis else None)
        output_directory = OutputDirectory(
            Path(out_dir), [VISUALIZATION] * save_vis, save_pred, overwrite, command=NASK_DETECT, notify=logger.warning
        )
        results: dict[str, list] = {'predictions': [], 'visualization': []}

        def write_result(outcome: Outcome) -> tuple[Detections, dict[str, Any], list[list[float]]]:
            detections = outcome.result
            scored_polygons = zip(detections.polygons, detections.scores, strict=True)
            visible_polygons = [polygon for polygon, score in scored_polygons if draw_pred and score > pred_score_thr]
            if save_pred or save_vis:
                return detections, write_detections(output_directory, outcome, visible_polygons), visible_polygons
            return detections, detections.to_json(), visible_polygons

        with ExitStack() as stack:
            if save_pred or save_vis:
                stack.enter_context(output_directory)
                sources = output_directory.reserve_output_paths(sources, self._unnamed_image_indices)
            outcomes = stack.enter_context(closing(self.stream(sources, write_result, batch_size, progress_bar)))
            for source, image, result in log_failures(outcomes, logger):
                detections, visualization = None, None
                if isinstance(result, InputError):
                    prediction = {'error': str(result), 'polygons': [], 'scores': []}
                else:
                    detections, prediction, visible_polygons = result
                    if return_vis or show:
                        visualization = draw_polygons(image, visible_polygons)[..., ::-1].copy()  # MMOCR returns RGB
                    if show:
                        self.visualizer.show(visualization, win_name=source.label, wait_time=wait_time)
                if print_result:
                    print(prediction)
                if return_datasamples:
                    first_pass = detections and (detections.data_sample or self._describe_onnx_input(image))
                    prediction = _to_data_sample(prediction, first_pass)
                    prediction.set_metainfo({'img_path': source.label})
                results['predictions'].append(prediction)
                if return_vis:
                    results['visualization'].append(visualization)
        return results

    def _describe_onnx_input(self, image: np.ndarray) -> TextDetDataSample:
        """Return a data sample with the metainfo that the test pipeline would give `image`."""
        backend: Any = self.detector.backend
        height, width = backend.preprocess_image(image, short_side=self.detector.short_side).shape[:2]
        scale_factors = width / image.shape[1], height / image.shape[0]
        return TextDetDataSample(
            metainfo={'ori_shape': image.shape[:2], 'img_shape': (height, width), 'scale_factor': scale_factors}
        )


def _to_data_sample(prediction: dict[str, Any], first_pass: TextDetDataSample | None) -> Any:
    """Return `prediction` in the data sample `first_pass`, which is None for a failed image."""
    data_sample = first_pass or TextDetDataSample(metainfo={'error': prediction['error']})
    instances = data_sample.get('pred_instances')
    if instances is None or [points.tolist() for points in instances.polygons] != prediction['polygons']:
        polygons = [np.float32(polygon) for polygon in prediction['polygons']]
        data_sample.pred_instances = InstanceData(polygons=polygons, scores=torch.tensor(prediction['scores']))
    return data_sample
