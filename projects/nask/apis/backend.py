"""Runs a NASK model on torch, behind the `DetectionBackend` interface."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import init_default_scope
from mmocr.apis import TextDetInferencer
from mmocr.structures import TextDetDataSample

from nask.apis.acceleration import optimize_for_inference, resolve_device, select_fastest_dtype
from nask.apis.device_thread import count_workers, run_on_device
from nask.apis.loading import build_model, open_config
from nask.apis.padded_predictor import PackedImage, PaddedPredictor
from nask.apis.padding import is_padding_exact
from nask.apis.preprocessing import enable_zero_copy_packing
from nask.models import NASK
from nask.models.heads.tis_head import TISMaps
from nask_core import zoo
from nask_core.detection.polygon_decoder import PolygonDecoder
from nask_core.detection.proposals import ProposalFilter, extract_text_cells
from nask_core.detection.resize import ShortSideResizer
from nask_core.structures.detections import DetectionOutput, Detections

GPU_BATCH_SIZE = 8  # each worker holds two batches of decoded images


class TorchDetectionBackend:
    """Implements `DetectionBackend` with a config's test pipeline and modules, custom ones included.

    Args:
        model: A pretrained model's name or a config. The default is `nask-fast`.
        weights: A safetensors file or a training checkpoint. The default is the pretrained model's.
        device: Such as 'cpu' or 'cuda:1'. The default is a GPU if there is one.
        dtype: The networks' precision. The default is the fastest that `device` supports in hardware.
    """

    model: Any  # a `NASK`; its submodules are built from the config, so their types are not static
    padded_predictor: PaddedPredictor | None

    def __init__(
        self,
        model: str | os.PathLike | None = None,
        weights: str | os.PathLike | None = None,
        device: str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.device = resolve_device(device)
        is_gpu = self.device.type == 'cuda'
        self.workers, self.batch_size = count_workers(self.device), GPU_BATCH_SIZE if is_gpu else 1
        init_default_scope('mmocr')  # the scope that `open_config` sets ends with its block
        with open_config(model, weights, zoo.DETECTION) as (self.config, self.weights_path):
            description = "a NASK model; MMOCR's TextDetInferencer runs it"
            detector = build_model(self.config, self.weights_path, NASK, description)
            self.dtype = dtype or select_fastest_dtype(self.device, detector)
            can_pad = is_gpu and is_padding_exact(detector)
            self.set_model(optimize_for_inference(detector, self.device, self.dtype))
            self.pipeline = _build_inference_pipeline(self.config)
        self.padded_predictor = PaddedPredictor(self.model, self.device, self.dtype) if can_pad else None
        self.resizer = next((step for step in self.pipeline.transforms if isinstance(step, ShortSideResizer)), None)

    def set_model(self, model: Any) -> None:
        """Run `model` from now on: a `NASK` in eval mode on this backend's device."""
        self.model, self.padded_predictor = model, None
        self.polygon_decoder: PolygonDecoder = model.fox_head.postprocessor
        self.has_scale_head = model.scale_head is not None

    def detect(
        self,
        images: Sequence[np.ndarray],
        scale: float | None = None,
        *,
        short_side: int | None = None,
        min_score: float | None = None,
        proposal_filter: ProposalFilter | None = None,
    ) -> list[DetectionOutput]:
        """Return an output for each of `images`. See `DetectionBackend` for `scale`, `short_side` and `min_score`.

        `proposal_filter` only saves time, and is ignored, since the model selects its own proposals.
        """
        pipeline = self.get_pipeline(short_side)
        packed_images = [pipeline({'img': image, 'img_path': '', 'target_scale': scale}) for image in images]
        predictor = self.padded_predictor
        predict = predictor.predict if predictor and predictor.is_applicable(packed_images) else self._predict_by_shape
        outputs: dict[int, DetectionOutput] = {}
        for indices, data_samples, maps in predict(packed_images, min_score):
            outputs.update(zip(indices, self._to_outputs(data_samples, maps), strict=True))
        return [outputs[index] for index in range(len(images))]

    def get_pipeline(self, short_side: int | None = None) -> Compose:
        """Return the test pipeline, or a copy of it that resizes to `short_side` pixels."""
        if short_side is None or self.resizer is None:
            return self.pipeline
        resizer = self.resizer.replace_short_side(short_side)
        return Compose([resizer if step is self.resizer else step for step in self.pipeline.transforms])

    def predict_batch(
        self, batch: dict[str, Any], min_score: float | None = None
    ) -> tuple[list[TextDetDataSample], TISMaps]:
        """Return the predictions at `min_score` for a collated `batch`, and the first stage's maps on the host."""
        return run_on_device(self.device, self.dtype, partial(self._run_model, batch, min_score))

    def _run_model(self, batch: dict[str, Any], min_score: float | None) -> tuple[list[TextDetDataSample], TISMaps]:
        batch = self.model.data_preprocessor(batch, False)
        data_samples, maps = self.model.predict_with_maps(batch['inputs'], batch['data_samples'], min_score)
        return data_samples, TISMaps(*torch.stack(maps).cpu())

    def _predict_by_shape(
        self, packed_images: Sequence[PackedImage], min_score: float | None = None
    ) -> Iterator[tuple[list[int], Sequence[TextDetDataSample], TISMaps]]:
        """Yield what `PaddedPredictor.predict` does, with a batch for each size, since padding would change results."""
        indices_by_shape = defaultdict(list)
        for index, packed in enumerate(packed_images):
            indices_by_shape[packed['inputs'].shape].append(index)
        for indices in indices_by_shape.values():
            yield indices, *self.predict_batch(pseudo_collate([packed_images[index] for index in indices]), min_score)

    def _to_outputs(self, data_samples: Sequence[TextDetDataSample], maps: TISMaps) -> Iterator[DetectionOutput]:
        text_maps, log_heights = maps.text.numpy(), maps.log_height.numpy()
        for data_sample, text_logits, log_height in zip(data_samples, text_maps, log_heights, strict=True):
            instances, (height, width) = data_sample.pred_instances, data_sample.ori_shape[:2]
            vertices = [np.reshape(polygon, (-1, 2)).astype(np.float64) for polygon in instances.polygons]
            scale_factors = data_sample.get('scale_factor', (1, 1))
            yield DetectionOutput(
                Detections(width, height, vertices, instances.scores.tolist(), data_sample),
                extract_text_cells(text_logits, log_height, self.model.stride, scale_factors),
                data_sample.get('short_side'),
            )


def _build_inference_pipeline(config: Config) -> Compose:
    """Return the test pipeline of `config` for images without annotations, as MMOCR's inferencers build it."""
    steps = [dict(step) for step in config.test_dataloader.dataset.pipeline if step['type'] != 'LoadOCRAnnotations']
    if 'meta_keys' in steps[-1]:
        steps[-1]['meta_keys'] = tuple(key for key in steps[-1]['meta_keys'] if key != 'instances')
    loader_types = TextDetInferencer.loading_transforms  # `nask.datasets` adds `LoadImage`
    loader = next((step for step in steps if step['type'] in loader_types), None)
    if loader is None:
        raise ValueError(f'the test pipeline has none of {loader_types}')
    loader['type'] = 'InferencerLoader'
    pipeline = Compose(steps)
    enable_zero_copy_packing(pipeline)
    return pipeline
