"""Export a detector, a recognizer, a linker or a stroke segmenter to ONNX."""

import os
from functools import partial

import torch
from mmengine.config import Config
from mmocr.models.textrecog.recognizers import BaseRecognizer
from mmocr.registry import MODELS
from torch import Tensor

from coo.apis.backends import TorchLinkingBackend, TorchRecognitionBackend
from coo.linking import BaseLinker, PairLinker
from coo.masking import StrokeSegmenter
from coo.recognition.attention import CanvasCrop, CanvasEncoder, CoverageAttentionDecoder
from coo.recognition.attention.decoder_cell import DecoderState
from nask.apis.loading import build_model, open_config
from nask.export.detector import export_detector
from nask.export.onnx_export import OnnxExport, require_exact_type, trace_to_onnx
from nask_core import zoo
from nask_core.comics.linking.backend import COUNTS_KEY
from nask_core.comics.linking.lexicon import count_keys
from nask_core.comics.linking.problem import PAIR_FEATURE_COUNT, REGION_FEATURE_COUNT, TOKENS_PER_REGION
from nask_core.comics.recognition.backend import DECODER_CELL_KEY, DECODER_STATE_NAMES
from nask_core.errors import ModelError, require_extra

OptionalPath = str | os.PathLike | None
BEAM_SEARCH_OPTIONS = 'max_seq_len', 'beams', 'word_weight', 'length_weight'


def export_model(name: OptionalPath, weights: OptionalPath) -> OnnxExport:
    """Return the ONNX export of the pretrained model or config `name`, with `weights` loaded."""
    require_extra('onnx', 'onnx')
    if zoo.is_onnx_path(name):
        raise ModelError(f'{name} is already an ONNX file')
    if pretrained := zoo.list_pretrained_models().get(str(name)):
        task = pretrained.task
    else:
        with open_config(name, weights, zoo.DETECTION) as (config, _):
            task = _infer_task(config)
    exporters = {
        zoo.DETECTION: export_detector,
        zoo.RECOGNITION: _export_recognizer,
        zoo.LINKING: _export_linker,
        zoo.MASKING: _export_masker,
    }
    return exporters[task](name, weights)


def _infer_task(config: Config) -> str:
    tasks = {BaseLinker: zoo.LINKING, BaseRecognizer: zoo.RECOGNITION, StrokeSegmenter: zoo.MASKING}
    return next(
        (task for base, task in tasks.items() if issubclass(MODELS.get(config.model.type), base)), zoo.DETECTION
    )


def _export_recognizer(name: OptionalPath, weights: OptionalPath) -> OnnxExport:
    """Return the encoder as the main graph, with one decoder step as a subgraph."""
    backend = TorchRecognitionBackend(name, weights, 'cpu', torch.float32)
    model, (canvas_crop, *other_transforms) = backend.model, backend.pipeline.transforms
    require_exact_type(model.decoder, CoverageAttentionDecoder)
    require_exact_type(model.encoder, CanvasEncoder)
    if type(canvas_crop) is not CanvasCrop or len(other_transforms) != 1:
        raise ModelError('only a recognizer whose test pipeline has CanvasCrop alone can be exported')
    decoder_cell, beam_search, preprocessor = model.decoder.speller, model.decoder.search, model.data_preprocessor

    def encode_canvases(canvases: Tensor) -> tuple[Tensor, ...]:
        cells = model.encoder.encode_views((canvases.float() - preprocessor.mean) / preprocessor.std)
        return cells, decoder_cell.keys(cells), *decoder_cell.create_initial_state(cells)

    def run_decoder_step(cells: Tensor, keys: Tensor, token_ids: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        token_scores, next_state = decoder_cell(cells, keys, token_ids, DecoderState(*state))
        return token_scores, *next_state

    canvases, row_axes = torch.zeros(2, 2, 64, 144, dtype=torch.uint8), {0: 'rows'}
    with torch.no_grad():
        cells, keys, *state = (tensor.clone() for tensor in encode_canvases(canvases))
    step_inputs = {
        'cells': cells,
        'keys': keys,
        'previous': torch.zeros(2).long(),
        **dict(zip(DECODER_STATE_NAMES, state, strict=True)),
    }
    step_outputs = dict.fromkeys(['codes', *(f'next_{state_name}' for state_name in DECODER_STATE_NAMES)], row_axes)
    step_graph = trace_to_onnx(
        decoder_cell, run_decoder_step, {key: (value, row_axes) for key, value in step_inputs.items()}, step_outputs
    )
    encoder_inputs = {'canvases': (canvases, {**row_axes, 2: 'height', 3: 'width'})}
    encoder_outputs = dict.fromkeys(['cells', 'keys', *DECODER_STATE_NAMES], row_axes)
    encoder_graph = trace_to_onnx(model, encode_canvases, encoder_inputs, encoder_outputs)
    settings = {
        'task': zoo.RECOGNITION,
        'views': canvas_crop.views,
        'characters': beam_search.characters,
        'words': beam_search.word_counts.content,
        'lengths': beam_search.length_counts.content,
        'search': {option: getattr(beam_search, option) for option in BEAM_SEARCH_OPTIONS},
    }
    _, weights_path = zoo.resolve_config_and_weights(name, weights, zoo.RECOGNITION)
    return OnnxExport(encoder_graph, settings, weights_path, {DECODER_CELL_KEY: step_graph})


def _compute_pair_scores(model: PairLinker, *inputs: Tensor) -> Tensor:
    return model.compute_logits(*inputs).sigmoid().mean(0)


def _export_linker(name: OptionalPath, weights: OptionalPath) -> OnnxExport:
    from nask.export.fast_operators import replace_slow_operators  # lazy, because it requires the onnx extra

    backend = TorchLinkingBackend(name, weights, 'cpu')
    model = backend.model
    require_exact_type(model, PairLinker)
    if len(backend.pipeline.transforms) != 1:
        raise ModelError('only a linker whose test pipeline has PackLinkInputs alone can be exported')
    region_axes, pair_axes = {0: 'region_count'}, {0: 'pair_count'}
    inputs = {
        'letters': (torch.zeros(3, TOKENS_PER_REGION).long(), region_axes),
        'regions': (torch.zeros(3, REGION_FEATURE_COUNT), region_axes),
        'pairs': (torch.zeros(4, PAIR_FEATURE_COUNT), pair_axes),
        'first': (torch.tensor([0, 1, 0, 2]), pair_axes),
        'second': (torch.tensor([1, 0, 2, 0]), pair_axes),
    }
    graph = trace_to_onnx(model.scorers, partial(_compute_pair_scores, model), inputs, {'scores': pair_axes})
    graph = replace_slow_operators(graph)
    settings = {
        'task': zoo.LINKING,
        'characters': model.charset.characters,
        'neighbours': model.neighbours,
        'threshold': model.threshold,
    }
    _, weights_path = zoo.resolve_config_and_weights(name, weights, zoo.LINKING)
    key_counts = dict(sorted(count_keys(model.lexicon.content['words']).items()))
    return OnnxExport(graph, settings, weights_path, tables={COUNTS_KEY: key_counts})


def _export_masker(name: OptionalPath, weights: OptionalPath) -> OnnxExport:
    with open_config(name, weights, zoo.MASKING) as (config, weights_path):
        model = build_model(config, weights_path, StrokeSegmenter, 'a StrokeSegmenter')
    inputs = {'views': (torch.zeros(1, 2, 32, 48, dtype=torch.uint8), {2: 'height', 3: 'width'})}
    graph = trace_to_onnx(model, lambda views: model(views).sigmoid(), inputs, {'ink': {1: 'height', 2: 'width'}})
    return OnnxExport(graph, {'task': zoo.MASKING, 'threshold': model.threshold}, weights_path)
