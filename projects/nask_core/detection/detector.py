"""`Detector`: the public interface from images to text polygons."""

import os
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from nask_core.detection.backend import DetectionBackend, build_detection_backend, validate_min_score
from nask_core.detection.multi_scale import MultiScaleRefiner, drop_replaced_proposals
from nask_core.detection.resize import ShortSideResizer
from nask_core.errors import ModelError
from nask_core.io.inputs import Input
from nask_core.io.planning import plan_sources_lazily
from nask_core.io.sources import Source
from nask_core.runtime.executor import Outcome, Outcomes, WriteFunction, process_single_source, process_sources
from nask_core.structures.detections import DetectionOutput, Detections


class Detector:
    """Detects the text regions of an image.

    Args:
        model: A pretrained model's name, a file from `nask export`, or a backend. The default is `nask-fast`.
        short_side: Resizes every image to this shorter side, in pixels, and disables multi-scale inference.
            By default, very small or very large text gets further inference passes.
        min_score: Regions with a lower score are discarded. The default is the model's threshold.
        threads: The thread count for a single image. The default is one per core.
    """

    def __init__(
        self,
        model: str | os.PathLike | DetectionBackend | None = None,
        short_side: int | None = None,
        min_score: float | None = None,
        threads: int | None = None,
    ) -> None:
        validate_min_score(min_score)
        self.backend = build_detection_backend(model, threads=threads)
        if short_side is not None:
            _validate_short_side(short_side, self.backend.resizer)
        self.short_side, self.min_score = short_side, min_score
        # A comic detector is trained at one scale, so its height map is unreliable far from that scale.
        self.is_multi_scale = short_side is None and not self.backend.has_scale_head

    def __call__(self, image: Input) -> Detections:
        """Return the detections in `image`: a path, bytes, a file object, a PIL image or a BGR array.

        Raises `InputError` if `image` cannot be decoded.
        """
        return process_single_source(plan_sources_lazily([image]), self.stream)

    def stream(
        self,
        inputs: Input | Iterable[Input | Source],
        write: WriteFunction | None = None,
        batch_size: int | None = None,
        progress_bar: bool = False,
    ) -> Outcomes:
        """Yield the source, the pixels, and the `Detections` or `InputError` of each image in `inputs`, in order.

        Args:
            write: Called with each successful outcome. Its return value replaces the result.
            batch_size: The number of images per backend call. The default is the backend's, and 1 for an iterator.
            progress_bar: Whether to show a progress bar.
        """
        progress_label = 'Detecting' if progress_bar else None
        sources = plan_sources_lazily(inputs)
        if batch_size is None:  # the frames of an iterator may share one buffer
            batch_size = self.backend.batch_size if isinstance(sources, Sequence) else 1
        return process_sources(sources, self._predict_batch, write, batch_size, self.backend.workers, progress_label)

    def detect(self, images: Sequence[np.ndarray]) -> Iterable[Detections]:
        """Yield the detections in each of the decoded (H, W, 3) BGR `images`."""
        return (output.detections for output in self.run_passes(images))

    def run_passes(self, images: Sequence[np.ndarray]) -> Iterable[DetectionOutput]:
        """Yield the detections and the text cells of each of the decoded BGR `images`, merged over all passes."""
        resizer = self.backend.resizer if self.is_multi_scale else None
        outputs = self.backend.detect(
            images,
            short_side=self.short_side,
            min_score=self.min_score,
            proposal_filter=None if resizer is None else partial(drop_replaced_proposals, resizer),
        )
        for image, output in zip(images, outputs, strict=True):
            if resizer is None:
                yield output
            else:
                yield MultiScaleRefiner(self.backend, resizer, image, self.min_score).refine_output(output)

    def _predict_batch(self, batch: list[Outcome]) -> Iterable[Detections]:
        return self.detect([outcome.content for outcome in batch])


def _validate_short_side(short_side: int, resizer: ShortSideResizer | None) -> None:
    if resizer is None:
        raise ModelError('short_side requires a config whose test pipeline has ResizeShortSide')
    if short_side < resizer.multiple:
        raise ModelError(f'short_side must be at least {resizer.multiple} pixels, got {short_side}')
