"""COO's detection, recognition and link metrics, and the end-to-end one, for files of labels and predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nask_core.annotations.loading import AnnotatedImage
from nask_core.evaluation.comic_files import ComicAnnotations, pair_pages, read_comic_pages
from nask_core.evaluation.comparison import Comparison, compare_regions
from nask_core.evaluation.end_to_end import map_words, match_regions
from nask_core.evaluation.label_files import pair_images
from nask_core.evaluation.links import count_links
from nask_core.evaluation.protocols import MatchCounts, aggregate_metrics
from nask_core.structures.page import Chain, Page
from nask_core.structures.regions import Regions

TextNormalizer = Callable[[str], str]


class TaskCounts(NamedTuple):
    """The correct, predicted and ground-truth items of one task: regions, texts, links or words."""

    correct: int
    predicted: int
    ground_truth: int

    def compute_metrics(self) -> dict[str, float]:
        """Return the precision, recall and hmean. An undefined ratio is 0."""
        return aggregate_metrics([MatchCounts(self.correct, self.predicted, self.correct, self.ground_truth)])


@dataclass(frozen=True)
class ComicEvaluation:
    """The counts of each task, summed over the pages. A task is None if the files lack what it needs."""

    detection: TaskCounts
    recognition: TaskCounts | None  # `predicted` is the number of transcribed ground-truth regions that were matched
    links: TaskCounts | None
    end_to_end: TaskCounts | None
    page_count: int
    warnings: list[str]


class _PageTexts(NamedTuple):
    texts: tuple[str, ...]  # of the regions; empty if untranscribed
    words: dict[Chain, str]


def evaluate_comic_files(
    ground_truth_path: Path,
    predictions_path: Path,
    normalize_text: TextNormalizer,
    min_score: float = -np.inf,
    images_path: Path | None = None,
    split: str | None = None,
) -> ComicEvaluation:
    """Return the counts of the pages at `predictions_path` against those at `ground_truth_path`.

    Args:
        ground_truth_path: A file, directory or archive, as for `read_comic_pages`.
        predictions_path: The same.
        normalize_text: Applied to the texts of both sides before they are compared.
        min_score: Predicted regions with a lower detection score are excluded.
        images_path: As in `pair_images`.
        split: The split of the ground truth to evaluate. By default, all of it.
    """
    ground_truth, predictions = read_comic_pages(ground_truth_path, split), read_comic_pages(predictions_path)
    pages = pair_images(ground_truth, predictions, pair_pages(ground_truth, predictions), images_path)
    with pages.name_overlap_errors():
        comparisons = compare_regions([(page.ground_truth, page.predictions) for page in pages.aligned], 0.5)
    page_counts = [
        _count_page(comparison, _get_texts(truth, normalize_text), _get_texts(predicted, normalize_text), min_score)
        for comparison, truth, predicted in zip(comparisons, pages.ground_truth, pages.predictions, strict=True)
    ]
    detection, recognition, links, words = (TaskCounts(*counts) for counts in np.sum(page_counts, 0).tolist())
    predicted_texts = [text for page in pages.aligned for text in page.predictions.texts]
    has_texts = recognition.ground_truth > 0 and (any(predicted_texts) or not predicted_texts)
    return ComicEvaluation(
        detection,
        recognition if has_texts else None,
        links if any(links) else None,
        words if has_texts else None,
        len(page_counts),
        pages.warnings,
    )


def _get_texts(image: AnnotatedImage | None, normalize_text: TextNormalizer) -> _PageTexts:
    annotations = image.annotations if image else None
    regions = annotations.regions if annotations else Regions()
    page = Page((), tuple(normalize_text(text or '') for text in regions.texts))
    links = annotations.links if annotations else ()
    word_texts = annotations.word_texts if isinstance(annotations, ComicAnnotations) else {}
    words = {
        chain: normalize_text(word_texts[chain]) if chain in word_texts else page.join_texts(chain)
        for chain in page.get_word_chains(links)
    }
    return _PageTexts(page.texts, words)


def _count_page(
    comparison: Comparison, truth: _PageTexts, predicted: _PageTexts, min_score: float
) -> tuple[TaskCounts, TaskCounts, TaskCounts, TaskCounts]:
    """Return one page's counts for detection, recognition, links and words."""
    valid_mask, truth_by_detection = match_regions(comparison, min_score)
    is_scored = ~comparison.ignored
    detection = TaskCounts(len(truth_by_detection), int(valid_mask.sum()), int(is_scored.sum()))

    is_transcribed = is_scored & np.array([*map(bool, truth.texts)], dtype=bool)
    text_pairs = [
        (predicted.texts[index], truth.texts[truth_index])
        for index, truth_index in truth_by_detection.items()
        if is_transcribed[truth_index]
    ]
    recognition = TaskCounts(
        sum(first == second for first, second in text_pairs), len(text_pairs), is_transcribed.sum()
    )

    predicted_words = map_words(predicted.words, valid_mask, truth_by_detection)
    correct_links, false_links, missed_links = count_links(
        [chain for chain in truth.words if len(chain) > 1 and is_scored[list(chain)].all()],
        [chain for chain in predicted_words if len(chain) > 1],
    )
    links = TaskCounts(correct_links, correct_links + false_links, correct_links + missed_links)

    truth_words = {chain: text for chain, text in truth.words.items() if is_transcribed[list(chain)].all()}
    unscored_indices = {index for chain in truth.words.keys() - truth_words.keys() for index in chain}
    scored_words = {chain: text for chain, text in predicted_words.items() if not unscored_indices.issuperset(chain)}
    words = TaskCounts(len(scored_words.items() & truth_words.items()), len(scored_words), len(truth_words))
    return detection, recognition, links, words
