"""Quantizes an exported detector, or any convolutional graph, to int8."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from nask.export.calibration import RecordingGraph
from nask.export.graph_editing import extract_graph, optimize_graph
from nask.export.int8_graph import Int8Converter, list_calibrated_tensors
from nask.export.layer_fusion import fuse_layers
from nask.export.onnx_export import OnnxExport
from nask_core import zoo
from nask_core.detection.onnx_backend import PLACEHOLDER_ROIS, SECOND_STAGE_KEY, OnnxDetectionBackend
from nask_core.errors import ModelError
from nask_core.geometry.rectangles import to_rois
from nask_core.io.sources import Source

MAX_CALIBRATION_IMAGES = 32
MAX_CALIBRATION_ROIS = 64  # per image
SECOND_STAGE_OUTPUTS = 'fox', 'points'

Item = TypeVar('Item')


def sample_evenly(items: Sequence[Item], max_count: int) -> Sequence[Item]:
    """Return up to `max_count` evenly spaced `items`."""
    return items[:: max(-(-len(items) // max_count), 1)]


def quantize_graph(model: Any, feeds: Iterable[Mapping[str, np.ndarray]]) -> Any:
    """Return the float `model` in int8, calibrated on the inputs `feeds`. `optimize_graph` makes its weights int8."""
    model = fuse_layers(model)
    graph = RecordingGraph(model, list_calibrated_tensors(model))
    for feed in feeds:
        graph(**feed)
    return Int8Converter(model, graph.collect_statistics()).convert_model()


def quantize_detector(export: OnnxExport, images: Sequence[Source[np.ndarray]], fold_weights: bool = True) -> None:
    """Quantize both stages of `export` in place, calibrated on an evenly spaced sample of `images`.

    Without `fold_weights`, the main graph keeps float weights for `share_weights`, and quantizes them on loading.
    """
    if export.settings['task'] != zoo.DETECTION:
        raise ModelError('only a detector can be exported in int8')
    with TemporaryDirectory() as directory:
        export.write(float_path := Path(directory, 'float.onnx'))
        backend = OnnxDetectionBackend(float_path)
    model = fuse_layers(export.graph)
    names = list_calibrated_tensors(model)
    backend.graph = first_stage = RecordingGraph(extract_first_stage(model), names)
    second_stage = RecordingGraph(_extract_second_stage(model), names)
    for source in sample_evenly(images, MAX_CALIBRATION_IMAGES):
        outputs, proposals = backend.run_first_stage(backend.preprocess_image(source.read()))
        rois = to_rois([proposals.rectangles[:MAX_CALIBRATION_ROIS]])
        second_stage(features=outputs['features'], rois=rois if len(rois) else PLACEHOLDER_ROIS)
    model = Int8Converter(model, first_stage.collect_statistics() | second_stage.collect_statistics()).convert_model()
    export.graph = optimize_graph(model) if fold_weights else model
    export.subgraphs[SECOND_STAGE_KEY] = optimize_graph(_extract_second_stage(model))
    export.settings['precision'] = 'int8'


def extract_first_stage(model: Any) -> Any:
    """Return a detector's main graph `model` without its second stage."""
    outputs = [output.name for output in model.graph.output if output.name not in SECOND_STAGE_OUTPUTS]
    return extract_graph(model, ['image'], outputs)


def _extract_second_stage(model: Any) -> Any:
    return extract_graph(model, ['features', 'rois'], SECOND_STAGE_OUTPUTS)
