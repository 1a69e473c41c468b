"""Inference on one comic page: detection, recognition, linking and reading order, from arrays to a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nask_core.comics.detection import PageDetector, normalize_polarity
from nask_core.comics.fragments import FRAGMENT_SCORE_RATIO, RecognizedRegion, merge_fragments
from nask_core.comics.linking.backend import LinkingBackend
from nask_core.comics.linking.pages import link_pages
from nask_core.comics.nesting import remove_nested_parts
from nask_core.comics.orientation import TENTATIVE_EVIDENCE, estimate_quarter_turns
from nask_core.comics.reading_order import sort_in_reading_order
from nask_core.comics.recognition.backend import RecognitionBackend
from nask_core.comics.recognition.regions import recognize_regions
from nask_core.geometry.polygons import dilate_polygon
from nask_core.geometry.quarter_turns import rotate_image, rotate_polygon, rotate_size
from nask_core.structures.comic_result import ComicResult
from nask_core.structures.page import Chain, Page
from nask_core.structures.recognition import RecognitionResult

# Of a detected polygon's thickness. The detector tends to clip the corners of characters and their voicing marks.
RECOGNITION_MARGIN_RATIO = 0.08


@dataclass(frozen=True)
class ComicPipeline:
    """The inference steps for a comic page. `predict_page` runs all of them, and the others serve given regions.

    Attributes:
        detector, recognition_backend, linking_backend: The models of the three stages.
        left_to_right: The order of panels and words. The default is manga's, from right to left.
        quarter_turns: The counterclockwise rotation that makes the page of given regions upright. Their coordinates
            are always those of the input image. `orient_to_page` sets it, and `predict_page` estimates its own.
    """

    detector: PageDetector
    recognition_backend: RecognitionBackend
    linking_backend: LinkingBackend
    left_to_right: bool = False
    quarter_turns: int = 0

    @property
    def workers(self) -> int:
        """Return the number of threads that may use the pipeline concurrently."""
        return min(self.detector.backend.workers, self.recognition_backend.workers, self.linking_backend.workers)

    def predict_page(self, image: np.ndarray) -> ComicResult:
        """Return the sound effects in a BGR `image` of either polarity and any orientation, in its pixels."""
        size, image = (image.shape[1], image.shape[0]), normalize_polarity(image)
        quarter_turns, regions, weak_polygons = self._detect_upright(image)
        image = rotate_image(image, quarter_turns)
        regions = merge_fragments(regions, weak_polygons, partial(self._recognize_detections, image))
        recognitions = [region.recognition for region in regions]
        texts = tuple(recognition.text for recognition in recognitions)
        page = Page(tuple(region.polygon for region in regions), texts, rotate_size(size, quarter_turns))
        upright_pipeline = replace(self, quarter_turns=0)
        links = upright_pipeline.link_page(page) if texts else ()
        return ComicResult(
            replace(_rotate_page(page, -quarter_turns), links=links),
            [region.score for region in regions],
            [recognition.score for recognition in recognitions],
            [page.to_word(chain) for chain in upright_pipeline.sort_words(page, links, image)],
            recognitions=recognitions,
        )

    def orient_to_page(self, image: np.ndarray, vertices: Sequence[np.ndarray]) -> 'ComicPipeline':
        """Return a copy whose `quarter_turns` make the BGR `image` upright, given its regions' (n, 2) `vertices`."""
        if not len(vertices):
            return self
        quarter_turns = estimate_quarter_turns(self.recognition_backend, normalize_polarity(image), vertices)
        return replace(self, quarter_turns=quarter_turns)

    def normalize_image(self, image: np.ndarray) -> np.ndarray:
        """Return the BGR `image` upright, with dark lines on a light background, as the other steps expect it."""
        return rotate_image(normalize_polarity(image), self.quarter_turns)

    def recognize_regions(
        self, image: np.ndarray, vertices: Sequence[np.ndarray], is_detected: bool
    ) -> list[RecognitionResult]:
        """Return a transcription for each (n, 2) array of `vertices`, from the normalized `image`.

        If `is_detected`, the polygons come from a detector and are dilated first.
        """
        input_size = rotate_size((image.shape[1], image.shape[0]), self.quarter_turns)
        vertices = [rotate_polygon(polygon, input_size, self.quarter_turns) for polygon in vertices]
        if is_detected:
            return self._recognize_detections(image, vertices)
        return recognize_regions(self.recognition_backend, image, vertices)

    def link_page(self, page: Page) -> tuple[Chain, ...]:
        """Return the predicted links between the regions of `page`."""
        return next(link_pages(self.linking_backend, [_rotate_page(page, self.quarter_turns)]))

    def sort_words(self, page: Page, links: tuple[Chain, ...], image: np.ndarray) -> list[Chain]:
        """Return the words that `links` form on `page`, in the reading order of the normalized `image`."""
        polygons = _rotate_page(page, self.quarter_turns).polygons
        return sort_in_reading_order(page.get_word_chains(links), polygons, image, self.left_to_right)

    def _recognize_detections(self, image: np.ndarray, vertices: Sequence[np.ndarray]) -> list[RecognitionResult]:
        dilated_vertices = [dilate_polygon(polygon, RECOGNITION_MARGIN_RATIO) for polygon in vertices]
        return recognize_regions(self.recognition_backend, image, dilated_vertices)

    def _detect_upright(self, image: np.ndarray) -> tuple[int, list[RecognizedRegion], list[np.ndarray]]:
        """Return the quarter turns that make `image` upright, and `_detect_and_recognize` of the upright image."""
        regions, weak_polygons = self._detect_and_recognize(image)
        # The detector responds to effects at any rotation, if more weakly. A page without any is not examined.
        if not regions and not weak_polygons:
            return 0, regions, weak_polygons
        estimate = partial(estimate_quarter_turns, self.recognition_backend, image)
        polygons, scores = [region.polygon for region in regions], [region.recognition.score for region in regions]
        if quarter_turns := estimate(polygons, scores, TENTATIVE_EVIDENCE):
            rotated_regions, rotated_weak_polygons = self._detect_and_recognize(rotate_image(image, quarter_turns))
            # These regions are better evidence, and they are what a later run with given regions will have.
            size = rotate_size((image.shape[1], image.shape[0]), quarter_turns)
            if (
                estimate([rotate_polygon(region.polygon, size, -quarter_turns) for region in rotated_regions])
                == quarter_turns
            ):
                return quarter_turns, rotated_regions, rotated_weak_polygons
        return 0, regions, weak_polygons

    def _detect_and_recognize(self, image: np.ndarray) -> tuple[list[RecognizedRegion], list[np.ndarray]]:
        """Return the regions that pass the score threshold, best first, and the polygons of possible fragments."""
        threshold = self.detector.score_threshold
        detections = self.detector(image, FRAGMENT_SCORE_RATIO * threshold)
        scores = np.array(detections.scores)
        strong, weak = (
            detections.select_regions(np.flatnonzero(mask)) for mask in (scores >= threshold, scores < threshold)
        )
        recognitions = self._recognize_detections(image, strong.vertices)
        # The recognizer works at a higher resolution than the detector, and rejects false positives such as railings.
        regions = [
            RecognizedRegion(polygon, score * recognition.presence, recognition)
            for polygon, score, recognition in zip(strong.vertices, strong.scores, recognitions, strict=True)
        ]
        regions.sort(key=lambda region: -region.score)
        return remove_nested_parts([region for region in regions if region.score >= threshold]), weak.vertices


def _rotate_page(page: Page, quarter_turns: int) -> Page:
    """Return `page` with its polygons and its size rotated by `quarter_turns`. A page without a size is unchanged."""
    if page.size is None:
        return page
    polygons = tuple(rotate_polygon(polygon, page.size, quarter_turns) for polygon in page.polygons)
    return replace(page, polygons=polygons, size=rotate_size(page.size, quarter_turns))
