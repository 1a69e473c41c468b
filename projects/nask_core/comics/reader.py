"""`ComicReader`: from comic pages to their detected, recognized and linked sound effects."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from nask_core.comics.detection import DEFAULT_DETECTOR, PageDetector
from nask_core.comics.fine_tuned import locate_fine_tuned_models
from nask_core.comics.linking.backend import LinkingBackend, build_linking_backend
from nask_core.comics.pipeline import ComicPipeline
from nask_core.comics.recognition.backend import RecognitionBackend, build_recognition_backend
from nask_core.detection.backend import DetectionBackend, build_detection_backend
from nask_core.errors import InputError
from nask_core.io.inputs import Input
from nask_core.io.planning import plan_sources_lazily
from nask_core.io.sources import Source
from nask_core.results.correction_files import read_corrections, resolve_corrections_directory
from nask_core.results.corrections import PageCorrections
from nask_core.results.merging import merge_corrections
from nask_core.runtime.background import run_in_background
from nask_core.runtime.executor import Outcome, Outcomes, WriteFunction, process_single_source, process_sources
from nask_core.structures.comic_result import ComicResult

if TYPE_CHECKING:
    from nask_core.results.writers.comics import ComicResultWriter

CorrectionsLoader = Callable[[Source, np.ndarray], PageCorrections | None]  # None if the regions are to be detected


class ComicReader:
    """Detect, recognize and link the sound effects on comic pages.

    Args:
        detector, reader, linker: Files from `nask export`. The defaults are the pretrained models.
        min_score, threads: As for `Detector`.
        page_height: The height of one whole page in pixels. By default the scale is estimated from the content.
        left_to_right: The order of panels and words. The default is manga's, from right to left.
        model: An output directory of `coo finetune`, instead of `detector` and `reader`.
    """

    def __init__(
        self,
        detector: str | os.PathLike | DetectionBackend | None = None,
        reader: str | os.PathLike | RecognitionBackend | None = None,
        linker: str | os.PathLike | LinkingBackend | None = None,
        min_score: float | None = None,
        page_height: float | None = None,
        threads: int | None = None,
        left_to_right: bool = False,
        model: str | os.PathLike | None = None,
    ) -> None:
        if model is not None:
            detector, reader = locate_fine_tuned_models(model, detector, reader)
        linking_backend = run_in_background(build_linking_backend, linker)
        detection_backend = build_detection_backend(detector or DEFAULT_DETECTOR, threads=threads)
        self.pipeline = ComicPipeline(
            PageDetector(detection_backend, page_height, min_score),
            build_recognition_backend(reader, threads=threads),
            linking_backend.result(),
            left_to_right,
        )

    def __call__(self, page: Input) -> ComicResult:
        """Return the sound effects on `page`: a path, bytes, a file object, a PIL image or a BGR array.

        Raises `InputError` if `page` cannot be read.
        """
        return process_single_source(plan_sources_lazily([page]), self.stream)

    def stream(
        self,
        inputs: Input | Iterable[Input | Source],
        regions: str | os.PathLike | None = None,
        write: WriteFunction | None = None,
        progress_bar: bool = False,
    ) -> Outcomes:
        """Yield each page's source, its BGR image, and its `ComicResult` or `InputError`, in order.

        Args:
            inputs: Images, PDFs, directories and archives.
            regions: A `preds/` directory or a directory of LabelMe files, whose regions replace detection.
            write: Called with each successful outcome. Its return value replaces the result.
            progress_bar: Whether to show progress.
        """
        if regions is not None:
            resolve_corrections_directory(Path(regions))

        def load_corrections(source: Source, image: np.ndarray) -> PageCorrections | None:
            return None if regions is None else read_corrections(Path(regions), source.name, image)

        return _stream_pages(self.pipeline, plan_sources_lazily(inputs), load_corrections, write, progress_bar)

    def stream_to_writer(self, sources: Iterable[Source], writer: 'ComicResultWriter', progress_bar: bool) -> Outcomes:
        """Return the outcomes of `stream` for `sources`, with the corrections and settings of `writer`.

        Each successful result is the JSON that `writer` wrote. `progress_bar` is as in `stream`.
        """
        pipeline = replace(self.pipeline, left_to_right=bool(writer.left_to_right))
        return _stream_pages(
            pipeline, sources, writer.load_corrections, writer.write_result, progress_bar, writer.get_word_counts
        )


def _stream_pages(
    pipeline: ComicPipeline,
    sources: Iterable[Source],
    load_corrections: CorrectionsLoader,
    write: WriteFunction | None,
    progress_bar: bool,
    get_word_counts: Callable[[PurePosixPath], Mapping[str, int]] = lambda name: {},
) -> Outcomes:
    def predict_page(outcome: Outcome) -> ComicResult | InputError:
        source, image, _ = outcome
        try:
            corrections = load_corrections(source, image)
        except InputError as error:
            return error
        word_counts = get_word_counts(source.name)
        if corrections is None:
            return pipeline.predict_page(image).apply_word_prior(word_counts)
        return merge_corrections(corrections, image, pipeline.orient_to_page(image, corrections.vertices), word_counts)

    progress_label = 'Reading' if progress_bar else None
    return process_sources(sources, partial(map, predict_page), write, 1, pipeline.workers, progress_label)
