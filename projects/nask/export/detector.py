"""Exports a NASK detector to ONNX."""

import os
from functools import partial
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor
from torch.nn import functional as F

from geoalign import sample_points
from nask.apis.backend import TorchDetectionBackend
from nask.export.onnx_export import OnnxExport, require_exact_type, trace_to_onnx
from nask.export.tracing import discard_native_stdout, make_layers_traceable
from nask.models import NASK, FOXPostprocessor, RectangleProposer, RoIAlignExtractor
from nask_core import zoo
from nask_core.detection.onnx_backend import GRAYSCALE_STEP, RESIZE_STEP, SECOND_STAGE_KEY
from nask_core.errors import ModelError, summarize_error
from nask_core.runtime.onnx_model import OnnxGraph

VERIFICATION_SHAPE = 256, 160, 3  # differs from the traced image on both axes
VERIFICATION_TOLERANCE = 1e-3  # relative to an output's largest magnitude


def export_detector(name: str | os.PathLike | None, weights: str | os.PathLike | None) -> OnnxExport:
    """Return the graphs and settings of the pretrained model or config `name`, with `weights`."""
    backend = TorchDetectionBackend(name, weights, 'cpu', torch.float32)
    model = backend.model
    settings = _collect_settings(backend.config, model)
    if type(model.roi_extractor).pool_features is RoIAlignExtractor.pool_features:
        model.roi_extractor.pool_features = partial(_pool_with_grid_sample, model.roi_extractor)
    model.set_memory_format(torch.contiguous_format)
    make_layers_traceable(model)
    image, rois = torch.zeros(96, 128, 3, dtype=torch.uint8), torch.tensor([[0.0, 60, 40, 50, 20, 0]] * 3)
    with torch.no_grad():
        features = _run_both_stages(model, image, rois)[1].contiguous()

    roi_axes, feature_axes = {0: 'regions'}, {2: 'feature_rows', 3: 'feature_columns'}
    second_inputs = {'features': (features, feature_axes), 'rois': (rois, roi_axes)}
    second_outputs = {'fox': roi_axes, 'points': roi_axes}
    inputs = {'image': (image, {0: 'height', 1: 'width'}), 'rois': (rois, roi_axes)}
    outputs = {'maps': {1: 'rows', 2: 'columns'}, 'features': feature_axes, **second_outputs}
    outputs |= {} if model.scale_head is None else {'short_side': {}}
    try:
        with discard_native_stdout():  # torch prints the whole graph there when it fails
            second_stage = trace_to_onnx(model, partial(_run_second_stage, model), second_inputs, second_outputs)
            main_graph = trace_to_onnx(model, partial(_run_both_stages, model), inputs, outputs)
        _verify_graph(main_graph, model, rois[:2])
    except Exception as error:  # a config's modules are arbitrary code, and ONNX Runtime's errors share no base class
        cause = summarize_error(error).partition(' Please feel free')[0]  # torch appends a dump of the failing node
        raise ModelError(f'this model cannot be exported to ONNX: {cause}') from error
    return OnnxExport(main_graph, settings, backend.weights_path, {SECOND_STAGE_KEY: second_stage})


@torch.no_grad()
def _verify_graph(graph: Any, model: NASK, rois: Tensor) -> None:
    """Raise unless the main `graph` matches `model` at another input size, since tracing can make a size constant."""
    generator = torch.Generator().manual_seed(0)
    image = torch.randint(256, VERIFICATION_SHAPE, dtype=torch.uint8, generator=generator)
    outputs = OnnxGraph(graph.SerializeToString(), 1)(image=image.numpy(), rois=rois.numpy())
    for (name, actual), expected in zip(outputs.items(), _run_both_stages(model, image, rois), strict=True):
        tolerance = VERIFICATION_TOLERANCE * max(float(expected.abs().max()), 1)
        if actual.shape != expected.shape or not np.allclose(actual, expected.numpy(), 0, tolerance):
            raise ValueError(f"the graph's output {name!r} differs from torch's at an input size other than the traced")


def _pool_with_grid_sample(extractor: RoIAlignExtractor, features: Tensor, rois: Tensor, warp: Tensor | None) -> Tensor:
    """Return GeoAlign's output for the `features` of one image, using only ONNX operators and dynamic sizes."""
    points = sample_points(rois, warp, extractor.sample_grid_size)
    feature_size = torch._shape_as_tensor(features)[2:].flip(0)
    grid = points * (2 * extractor.spatial_scale) / feature_size - 1
    samples = F.grid_sample(features, grid.reshape(1, -1, extractor.sample_grid_size[1], 2), align_corners=False)
    roi_samples = samples.reshape(int(features.shape[1]), -1, *extractor.sample_grid_size).transpose(0, 1)
    return F.avg_pool2d(roi_samples, extractor.sampling_ratio) if extractor.sampling_ratio > 1 else roi_samples


def _run_second_stage(model: NASK, features: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
    pooled = model.roi_extractor(features, rois)
    map_size = [side * model.fox_head.upsample for side in model.roi_extractor.output_size]
    return model.fox_head.predict_raw_maps(pooled.features), pooled.compute_coordinates(tuple(map_size))


def _run_both_stages(model: NASK, image: Tensor, rois: Tensor) -> tuple[Tensor, ...]:
    preprocessor: Any = getattr(model.data_preprocessor, 'fallback', model.data_preprocessor)
    inputs = image.permute(2, 0, 1)[None]
    inputs = (inputs[:, [2, 1, 0]] if preprocessor._channel_conversion else inputs).float()
    if preprocessor._enable_normalize:
        inputs = (inputs - preprocessor.mean) * (1 / preprocessor.std)
    features = model.extract_feat(inputs)
    short_side = [] if model.scale_head is None else [model.scale_head(features).exp()]
    return torch.cat(model.tis_head(features)), features, *_run_second_stage(model, features, rois), *short_side


def _collect_settings(config: Config, model: NASK) -> dict[str, Any]:
    """Return the metadata from which `OnnxDetectionBackend` rebuilds the pre- and postprocessing."""
    steps = config.test_dataloader.dataset.pipeline
    steps = [dict(step) for step in steps if not step['type'].startswith(('Load', 'Inferencer', 'Pack'))]
    if unsupported := [step['type'] for step in steps if step['type'] not in (RESIZE_STEP, GRAYSCALE_STEP)]:
        raise ModelError(
            f"an exported model's test pipeline supports {RESIZE_STEP} and {GRAYSCALE_STEP}, got {unsupported[0]}"
        )
    proposer, postprocessor = model.tis_head.proposer, model.fox_head.postprocessor
    for component, expected_type in ((model, NASK), (proposer, RectangleProposer), (postprocessor, FOXPostprocessor)):
        require_exact_type(component, expected_type)
    component_configs = {
        'proposer': {**config.model.tis_head.proposer, 'stride': proposer.stride},
        'postprocessor': {**config.model.fox_head.postprocessor, 'score_threshold': postprocessor.threshold},
    }
    arguments = {
        name: {key: value for key, value in component_config.items() if key != 'type'}
        for name, component_config in component_configs.items()
    }
    parameter_count = sum(parameter.numel() for parameter in model.parameters())
    return {'task': zoo.DETECTION, 'parameters': parameter_count, 'steps': steps, **arguments}
