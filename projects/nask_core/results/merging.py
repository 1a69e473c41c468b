"""Merges a page's corrections with predictions, or applies them without inference."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from nask_core.errors import InputError
from nask_core.results.corrections import PageCorrections, extract_corrections, list_word_regions
from nask_core.results.record import IGNORED_KEY, PageRecord
from nask_core.structures.comic_result import CANDIDATES_KEY, ComicResult
from nask_core.structures.page import Chain, Page
from nask_core.structures.recognition import RecognitionResult


class RegionPipeline(Protocol):
    """The inference steps that supply whatever a page's corrections leave open."""

    def normalize_image(self, image: np.ndarray) -> np.ndarray:
        """Return the BGR `image` in the form that the other steps take."""

    def recognize_regions(
        self, image: np.ndarray, vertices: Sequence[np.ndarray], is_detected: bool
    ) -> list[RecognitionResult]:
        """Return a result for each (n, 2) array of `vertices` in `image`; `is_detected` if a detector made them."""

    def link_page(self, page: Page) -> tuple[Chain, ...]:
        """Return the predicted links of `page`."""

    def sort_words(self, page: Page, links: tuple[Chain, ...], image: np.ndarray) -> list[Chain]:
        """Return the `links` and the unlinked regions of `page`, in their reading order in `image`."""


@dataclass(frozen=True, eq=False)
class CorrectedResult(ComicResult):
    """A `ComicResult` into which `corrections` were merged."""

    corrections: PageCorrections = field(repr=False)

    @cached_property
    def candidates(self) -> list[list[str]]:
        """Return the likeliest texts of each region, best first. A region's list is empty if they are unknown."""
        return list(self.corrections.candidates)

    def to_json(self) -> dict[str, Any]:
        """Return the content of the page's record, with the custom fields and the ignored regions before `words`."""
        content = {**super().to_json(), **self.corrections.custom_fields}
        if self.corrections.ignored_polygons:
            content[IGNORED_KEY] = [polygon.ravel().tolist() for polygon in self.corrections.ignored_polygons]
        content['words'] = content.pop('words')
        return content

    def to_labeled_page(self) -> tuple[Page, list[Chain]]:
        """Return the page with the texts and links that `words` gives it, and the regions of each word."""
        chains = [tuple(word['regions']) for word in self.words]
        unlinked_texts = {word['regions'][0]: word['text'] for word in self.words if len(word['regions']) == 1}
        texts = tuple(unlinked_texts.get(index, text) for index, text in enumerate(self.page.texts))
        return replace(self.page, texts=texts, links=tuple(chain for chain in chains if len(chain) > 1)), chains


@dataclass(frozen=True)
class LinkedPage:
    """An input `record`, its parsed `page`, and the `links` predicted for it."""

    record: PageRecord
    page: Page
    links: tuple[Chain, ...]

    def to_json(self) -> dict[str, Any]:
        """Return the record's content with new `links` and `words`."""
        # Reading order cannot be computed without the image, so the order of the record's words is retained.
        saved_order: list[int] = []
        with suppress(InputError):
            saved_order = list_word_regions(self.record.parse_words(len(self.page.texts)))
        chains = apply_saved_order(self.page.get_word_chains(self.links), saved_order)
        words = [self.page.to_word(chain) for chain in chains]
        content = {**self.record.content, 'links': [list(link) for link in self.links], 'words': words}
        if not self.record.parse_candidates():
            content.pop(CANDIDATES_KEY, None)
        return content


def merge_corrections(
    corrections: PageCorrections,
    image: np.ndarray,
    pipeline: RegionPipeline,
    word_counts: Mapping[str, int] | None = None,
) -> CorrectedResult:
    """Return the result for the BGR `image`: the values in `corrections`, completed by `pipeline`.

    The texts that are not fixed are rescored by `word_counts`, as in `RecognitionResult.apply_word_prior`.
    """
    (height, width), normalized_image = image.shape[:2], pipeline.normalize_image(image)
    predictions = pipeline.recognize_regions(normalized_image, corrections.vertices, corrections.is_detected)
    candidates = list(corrections.candidates) or [[] for _ in predictions]
    fixed_scores = corrections.rec_scores or [None] * len(predictions)
    for index, text in enumerate(corrections.texts):
        if not text:
            predictions[index] = predictions[index].apply_word_prior(word_counts or {})
        if not (text and candidates[index]):
            # A fixed text with a score below 1 is an earlier prediction, perhaps by another model.
            earlier_texts = [text] if text and fixed_scores[index] not in (None, 1) else []
            candidates[index] = [*dict.fromkeys([*earlier_texts, *predictions[index].candidates])]
    corrections = replace(corrections, candidates=candidates)
    texts = [text or prediction.text for text, prediction in zip(corrections.texts, predictions, strict=True)]
    rec_scores = [
        prediction.score if prediction.text == text else 1.0
        for prediction, text in zip(predictions, texts, strict=True)
    ]
    page = Page(tuple(corrections.vertices), tuple(texts), (width, height))
    page = replace(page, links=_merge_links(corrections, page, pipeline))
    return _build_result(corrections, page, rec_scores, pipeline.sort_words(page, page.links, normalized_image))


def apply_corrections(corrections: PageCorrections, size: tuple[float, float] | None = None) -> CorrectedResult:
    """Return the result that `corrections` alone give for a page of `size`. A text that is left open is empty."""
    texts = tuple(text or '' for text in corrections.texts)
    page = Page(tuple(corrections.vertices), texts, size, tuple(link for link in corrections.links if len(link) > 1))
    return _build_result(corrections, page, [1.0] * len(texts), page.get_word_chains(page.links))


def apply_edits(record: PageRecord) -> CorrectedResult:
    """Return the current state of `record`, whether or not a run has merged its edits. Raise if they are invalid."""
    if not {'det_polygons', 'rec_texts'} <= record.content.keys():
        raise InputError('a page needs det_polygons and rec_texts')
    return apply_corrections(extract_corrections(record, keep_predictions=True), record.size)


def _build_result(
    corrections: PageCorrections, page: Page, predicted_scores: list[float], chains: Sequence[Chain]
) -> CorrectedResult:
    fixed_scores = corrections.rec_scores or [None] * len(predicted_scores)
    rec_scores = [
        score if fixed is None else fixed for score, fixed in zip(predicted_scores, fixed_scores, strict=True)
    ]
    return CorrectedResult(page, corrections.scores, rec_scores, _merge_words(corrections, page, chains), corrections)


def _merge_links(corrections: PageCorrections, page: Page, pipeline: RegionPipeline) -> tuple[Chain, ...]:
    """Return the fixed links, then the predicted ones that contain a linkable region and no fixed one."""
    fixed_regions = {index for link in corrections.links for index in link}
    linkable_regions = set(corrections.linkable_regions)
    predicted_links = pipeline.link_page(page) if linkable_regions - fixed_regions else ()
    new_links = [
        link for link in predicted_links if fixed_regions.isdisjoint(link) and not linkable_regions.isdisjoint(link)
    ]
    return tuple(link for link in (*corrections.links, *new_links) if len(link) > 1)


def _merge_words(corrections: PageCorrections, page: Page, chains: Sequence[Chain]) -> list[dict[str, Any]]:
    """Return the page's words, given all its `chains` in predicted reading order."""
    if corrections.words is None:
        return [
            {'text': corrections.word_texts.get(chain, page.join_texts(chain)), 'regions': list(chain)}
            for chain in apply_saved_order(chains, corrections.region_order)
        ]
    # The user's list is preserved, including its omissions. Only a new region changes it.
    new_regions = set(corrections.linkable_regions) - set(corrections.region_order)
    new_chains = [chain for chain in chains if not new_regions.isdisjoint(chain)]
    preserved_words = [
        {**word, 'text': word['text'] or page.join_texts(word['regions'])}
        for word in corrections.words
        if all(set(chain).isdisjoint(word['regions']) for chain in new_chains)
    ]
    return [*preserved_words, *map(page.to_word, new_chains)]


def apply_saved_order(chains: Sequence[Chain], region_order: Sequence[int]) -> list[Chain]:
    """Return `chains` sorted by `region_order`. A chain with no region in that list stays after its predecessor."""
    ranks = {region: rank for rank, region in enumerate(region_order)}
    sort_keys, sort_key = [], (-1, 0)
    for chain in chains:
        chain_ranks = [ranks[index] for index in chain if index in ranks]
        sort_key = (chain_ranks[0], 0) if chain_ranks else (sort_key[0], sort_key[1] + 1)
        sort_keys.append(sort_key)
    return [chain for _, chain in sorted(zip(sort_keys, chains, strict=True))]
