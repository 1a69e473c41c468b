"""Runs any MMOCR text detector on torch for the benchmark."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import init_default_scope
from mmocr.models.textdet.detectors import MMDetWrapper
from mmocr.models.textdet.detectors.base import BaseTextDetector
from torch import nn

from nask.apis.acceleration import create_autocast_context, optimize_for_inference, resolve_device, select_fastest_dtype
from nask.apis.complexity import count_flops
from nask.apis.loading import build_model, open_config
from nask.apis.preprocessing import enable_zero_copy_packing
from nask.benchmark.detectors import DetectorOptions, TimedDetector
from nask.models import NASK, FOXPostprocessor
from nask_core import zoo
from nask_core.errors import ModelError
from nask_core.io import images
from nask_core.structures.regions import Regions

ANNOTATION_STEPS = ('LoadOCRAnnotations', 'FixInvalidPolygon')
PROBE_SIZE = 64  # side in pixels of the blank image that reveals which pipeline step resizes


class TimedMMOCRDetector(TimedDetector):
    """Runs the MMOCR detector in `options` on `device`, with its config's test pipeline.

    `weights` is one checkpoint, or None for a pretrained model's own.
    """

    def __init__(self, options: DetectorOptions, weights: Path | None, device: str | None) -> None:
        super().__init__()
        self.device = resolve_device(device)
        init_default_scope('mmocr')
        with open_config(options.model, weights, zoo.DETECTION) as (config, self.weights_path):
            if options.short_side is not None:
                _set_short_side(config, options.short_side)
            self.config_path, self.config = Path(config.filename), copy.deepcopy(config)  # building mutates it
            self._build_model(config, options)
            self._build_pipeline(config)
        self.stored_threshold = next((module.threshold for module in _find_fox_postprocessors(self.model)), None)
        for name, module in self.model.named_children():
            self._register_timing_hooks(module, 'resize' if name == 'data_preprocessor' else 'networks')
        self.model.data_preprocessor.register_forward_hook(self._record_input_size)

    def _build_model(self, config: Config, options: DetectorOptions) -> None:
        model = build_model(config, self.weights_path, BaseTextDetector | MMDetWrapper, 'a text detector')
        self.reference_model = copy.deepcopy(model)  # in float32 and without hooks, for counting FLOPs
        self.parameter_count = sum(parameter.numel() for parameter in model.parameters())
        is_nask = isinstance(model, NASK)
        layout = options.layout or ('tuned' if is_nask else 'plain')
        precision = options.precision or ('fastest' if is_nask else 'float32')
        self.dtype = select_fastest_dtype(self.device) if precision == 'fastest' else getattr(torch, precision)
        self.model: Any = (
            optimize_for_inference(model, self.device, self.dtype) if layout == 'tuned' else model.to(self.device)
        )
        self.setting = f'{layout}, {str(self.dtype).removeprefix("torch.")}'
        if head := getattr(self.model, 'det_head', None):
            head.register_forward_hook(lambda module, inputs, outputs: _to_float32(outputs))  # NumPy has no bfloat16

    def _build_pipeline(self, config: Config) -> None:
        dataset = config.test_dataloader.dataset
        loader, *steps = [step for step in dataset.pipeline if step['type'] not in ANNOTATION_STEPS]
        is_nask = isinstance(self.model, NASK)
        self.load_image = _load_image if is_nask else Compose([{**loader, 'color_type': 'color_ignore_orientation'}])
        self.pipeline = Compose(steps)
        if not self.setting.startswith('plain'):
            enable_zero_copy_packing(self.pipeline)

    def _register_timing_hooks(self, module: nn.Module, stage: str) -> None:
        def add_timestamp(sign: int) -> None:
            self.stage_seconds[stage] += sign * self.read_clock()

        module.register_forward_pre_hook(lambda *_: add_timestamp(-1))
        module.register_forward_hook(lambda *_: add_timestamp(1))

    def _record_input_size(self, module: nn.Module, inputs: Any, batch: dict[str, Any]) -> None:
        self.input_size = batch['inputs'].shape[3], batch['inputs'].shape[2]

    def read_clock(self) -> float:
        """Return a monotonic timestamp in seconds, after all queued CUDA work has finished."""
        if self.device.type == 'cuda':
            torch.cuda.synchronize(self.device)
        return super().read_clock()

    def set_threshold(self, threshold: float) -> None:
        """Let NASK's postprocessor skip the regions that score below `threshold`."""
        for postprocessor in _find_fox_postprocessors(self.model, self.reference_model):
            postprocessor.configured_threshold = threshold

    def _load_batch(self, path: Path) -> dict[str, Any]:
        with self.time_stage('decode'):
            results = self.load_image({'img_path': str(path)})
        with self.time_stage('resize'):
            return pseudo_collate([self.pipeline(results)])

    @torch.no_grad()
    def detect_regions(self, path: Path) -> Regions:
        """Return the scored regions in the image at `path`."""
        batch = self._load_batch(path)
        with create_autocast_context(self.device, self.dtype):
            (sample,) = self.model.test_step(batch)
        return Regions(sample.pred_instances.polygons, scores=torch.as_tensor(sample.pred_instances.scores).tolist())

    def count_flops(self, paths: Sequence[Path]) -> float:
        """Return the mean multiply-adds for the images at `paths`, including any second stage."""
        model = self.reference_model.to(self.device)
        batches = (model.data_preprocessor(self._load_batch(path), False) for path in paths)
        try:
            counts = [count_flops(model, batch['inputs'], batch['data_samples']) for batch in batches]
        finally:
            model.cpu()
        if not all(counts):  # a trace omits every operation that no output tensor depends on, as in DRRG
            raise ModelError("the model returns no tensor with mode='tensor'")
        return fmean(counts)

    def measure_peak_bytes(self, path: Path) -> int | None:
        """Return the peak tensor memory for the image at `path`, including the weights."""
        # The process's peak memory would depend on which detector ran before.
        weight_bytes = sum(tensor.numel() * tensor.element_size() for tensor in self.model.state_dict().values())
        if self.device.type == 'cuda':
            torch.cuda.reset_peak_memory_stats(self.device)
            initial_bytes = torch.cuda.memory_allocated(self.device)
            self.detect_regions(path)
            return weight_bytes + torch.cuda.max_memory_allocated(self.device) - initial_bytes
        os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # otherwise the profiler logs to standard error
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            self.detect_regions(path)
        memory_events = sorted(
            (event.time_range.start if size > 0 else event.time_range.end, size)
            for event in profile.function_events
            if (size := event.self_cpu_memory_usage)
        )
        return weight_bytes + int(np.cumsum([0, *(size for _, size in memory_events)]).max())


def _set_short_side(config: Config, short_side: int) -> None:
    """Replace the resizing in the test pipeline of `config` with `ResizeShortSide` to `short_side` pixels."""
    steps = config.test_dataloader.dataset.pipeline
    # A resizing step is identified by its output, since its type may be the user's own.
    results = _add_image({}, np.zeros((PROBE_SIZE, PROBE_SIZE, 3), np.uint8))
    resize_indices = []
    for index, step in enumerate(steps[1:-1], 1):
        if step['type'] not in ANNOTATION_STEPS:
            results = Compose([step])(results)
            if results.pop('scale_factor', None) is not None:
                resize_indices.append(index)
    if len(resize_indices) != 1:
        raise ModelError(
            f'short_side requires one resizing step in the test pipeline of {config.filename}, '
            f'which has {len(resize_indices)}'
        )
    (index,) = resize_indices
    resize = steps[index] if steps[index]['type'] == 'ResizeShortSide' else {'type': 'ResizeShortSide'}
    resize = {**resize, 'short_side': short_side}
    config.test_dataloader.dataset.pipeline = [*steps[:index], resize, *steps[index + 1 :]]


def _find_fox_postprocessors(*models: nn.Module) -> list[FOXPostprocessor]:
    return [module for model in models for module in model.modules() if isinstance(module, FOXPostprocessor)]


def _to_float32(outputs: Any) -> Any:
    if isinstance(outputs, dict):
        return {key: _to_float32(value) for key, value in outputs.items()}
    if isinstance(outputs, list | tuple):
        return type(outputs)(map(_to_float32, outputs))
    return outputs.float() if isinstance(outputs, torch.Tensor) else outputs


def _load_image(results: dict[str, Any]) -> dict[str, Any]:
    """Return `results` with the image at its `img_path`, decoded as `nask detect` decodes it."""
    return _add_image(results, images.read_stored_pixels(results['img_path']))


def _add_image(results: dict[str, Any], image: np.ndarray) -> dict[str, Any]:
    return {**results, 'img': image, 'img_shape': image.shape[:2], 'ori_shape': image.shape[:2]}
