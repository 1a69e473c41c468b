"""The interface of a detector's networks, and the factory that selects ONNX Runtime or torch for them."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from nask_core import zoo
from nask_core.detection.onnx_backend import OnnxDetectionBackend
from nask_core.detection.polygon_decoder import PolygonDecoder
from nask_core.detection.proposals import ProposalFilter
from nask_core.detection.resize import ShortSideResizer
from nask_core.errors import ModelError
from nask_core.structures.detections import DetectionOutput


class DetectionBackend(Protocol):
    """Runs both stages of a detector. Options are arguments of `detect`, so one backend can serve several callers."""

    resizer: ShortSideResizer | None  # None if the test pipeline has no `ResizeShortSide`
    polygon_decoder: PolygonDecoder
    has_scale_head: bool
    workers: int  # the maximum number of threads that may call `detect` concurrently
    batch_size: int  # the number of images per call of `detect` that is fastest

    def detect(
        self,
        images: Sequence[np.ndarray],
        scale: float | None = None,
        *,
        short_side: int | None = None,
        min_score: float | None = None,
        proposal_filter: ProposalFilter | None = None,
    ) -> list[DetectionOutput]:
        """Return the output of one inference pass for each of the BGR `images`, in that image's pixels.

        Args:
            scale: The resize factor. By default `resizer` computes it from the image's shape.
            short_side: Overrides `resizer.short_side`, in pixels.
            min_score: Overrides `polygon_decoder.threshold`.
            proposal_filter: Drops the proposals whose regions the caller would discard. A backend may ignore it.
        """


def build_detection_backend(
    model: str | os.PathLike | DetectionBackend | None = None,
    weights: str | os.PathLike | None = None,
    device: str | None = None,
    *,
    threads: int | None = None,
    torch_factory: zoo.TorchFactory | None = None,
    prefer_torch: bool = False,
) -> DetectionBackend:
    """Return the backend that runs the detector `model` with `weights` on `device`.

    `threads` is ONNX Runtime's thread count per call. See `zoo.build_backend` for `torch_factory` and `prefer_torch`.
    """
    onnx_factory = partial(OnnxDetectionBackend, threads=threads)
    return zoo.build_backend(zoo.DETECTION, onnx_factory, model, weights, device, torch_factory, prefer_torch)


def validate_min_score(min_score: float | None) -> None:
    """Raise `ModelError` unless `min_score` is None or in [0, 1]."""
    if min_score is not None and not 0 <= min_score <= 1:
        raise ModelError(f'min_score must be in [0, 1], got {min_score}')
