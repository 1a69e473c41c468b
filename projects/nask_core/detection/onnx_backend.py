"""Runs a detector's two stages on ONNX Runtime."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np

from nask_core import zoo
from nask_core.detection.fox_maps import decode_fox_maps, reduce_to_center_lines
from nask_core.detection.polygon_decoder import PolygonDecoder
from nask_core.detection.proposals import ProposalFilter, ProposalGenerator, Proposals, extract_text_cells
from nask_core.detection.resize import ShortSideResizer, to_gray_bgr
from nask_core.runtime.executor import count_usable_cores
from nask_core.runtime.onnx_model import OnnxModel
from nask_core.structures.detections import DetectionOutput

RESIZE_STEP, GRAYSCALE_STEP = 'ResizeShortSide', 'ToGrey'  # the only preprocessing steps that a file may list
SECOND_STAGE_KEY = 'second_stage'
PLACEHOLDER_ROIS = np.array([[0, 8, 8, 8, 8, 0]], np.float32)  # for a main graph that includes the second stage


class OnnxDetectionBackend:
    """Implements `DetectionBackend` for an exported detector.

    Args:
        model: A pretrained model's name or a file from `nask export`. The default is `nask-fast`.
        threads: The thread count per call. The default is one per core.
    """

    batch_size = 1

    def __init__(self, model: str | os.PathLike | None = None, threads: int | None = None) -> None:
        onnx_model = OnnxModel(model, zoo.DETECTION, threads)
        self.graph, self.workers = onnx_model.graph, count_usable_cores()
        settings = onnx_model.settings
        with onnx_model.translate_errors():
            self.steps = {step.pop('type'): step for step in map(dict, settings['steps'])}
            if not self.steps.keys() <= {RESIZE_STEP, GRAYSCALE_STEP}:
                raise ValueError(f'unsupported preprocessing step in {list(self.steps)}')
            self.resizer = ShortSideResizer(**self.steps[RESIZE_STEP]) if RESIZE_STEP in self.steps else None
            self.proposer = ProposalGenerator(**settings['proposer'])
            self.polygon_decoder = PolygonDecoder(**settings['postprocessor'])
            has_second_stage = SECOND_STAGE_KEY in onnx_model.metadata
            self.second_stage = onnx_model.load_subgraph(SECOND_STAGE_KEY) if has_second_stage else None
            self.parameter_count = int(settings.get('parameters', 0))
            self.precision = str(settings.get('precision', 'float32'))
        self.has_scale_head = 'short_side' in self.graph.outputs

    def detect(
        self,
        images: Sequence[np.ndarray],
        scale: float | None = None,
        *,
        short_side: int | None = None,
        min_score: float | None = None,
        proposal_filter: ProposalFilter | None = None,
    ) -> list[DetectionOutput]:
        """Return an output for each of `images`. See `DetectionBackend` for the other parameters."""
        return [
            self.run_stages(
                self.preprocess_image(image, scale, short_side),
                image.shape[1],
                image.shape[0],
                min_score,
                proposal_filter,
            )
            for image in images
        ]

    def preprocess_image(
        self, image: np.ndarray, scale: float | None = None, short_side: int | None = None
    ) -> np.ndarray:
        """Return the network input for the BGR `image`, resized by `scale` or else to `short_side`."""
        for step in self.steps:
            if self.resizer and step == RESIZE_STEP:
                image = self.resizer.replace_short_side(short_side).resize(image, scale)
            else:
                image = to_gray_bgr(image)
        return image

    def run_first_stage(self, network_input: np.ndarray) -> tuple[dict[str, np.ndarray], Proposals]:
        """Return the main graph's outputs for the (H, W, 3) `network_input`, and the proposals in its maps."""
        outputs = self.graph(image=network_input, **({'rois': PLACEHOLDER_ROIS} if 'fox' in self.graph.outputs else {}))
        text_logits, kernel_logits, log_height = outputs['maps']
        source_logits = text_logits if self.proposer.source == 'text' else kernel_logits
        return outputs, self.proposer.generate_proposals(source_logits, log_height)

    def run_stages(
        self,
        network_input: np.ndarray,
        width: int,
        height: int,
        min_score: float | None = None,
        proposal_filter: ProposalFilter | None = None,
    ) -> DetectionOutput:
        """Return the output for `network_input`, mapped to an image of `width` x `height` pixels.

        See `DetectionBackend` for `min_score` and `proposal_filter`.
        """
        first_stage, proposals = self.run_first_stage(network_input)
        text_logits, _, log_height = first_stage['maps']
        scale_factors = network_input.shape[1] / width, network_input.shape[0] / height
        text_cells = extract_text_cells(text_logits, log_height, self.proposer.stride, scale_factors)
        if proposal_filter is not None:
            proposals = proposal_filter(proposals, text_cells, (width, height), scale_factors)
        # A file without a separate second-stage graph runs the main graph again.
        run_graph = (
            partial(self.graph, image=network_input)
            if self.second_stage is None
            else partial(self.second_stage, features=first_stage['features'])
        )

        def run_second_stage(rois: np.ndarray) -> np.ndarray:
            outputs = run_graph(rois=rois)
            return reduce_to_center_lines(decode_fox_maps(outputs['fox'], outputs['points'].view(np.complex64)[..., 0]))

        scored_polygons = self.polygon_decoder.decode_proposals(proposals, run_second_stage, min_score)
        return DetectionOutput(
            self.polygon_decoder.finalize_detections(scored_polygons, width, height, scale_factors),
            text_cells,
            first_stage['short_side'].item() if self.has_scale_head else None,
        )
