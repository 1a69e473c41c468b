"""Evaluates the pretrained comic models on labeled real pages, beside RapidOCR if it is installed."""

import argparse
import unicodedata
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from coo.datasets.pages import LabeledPage, read_labeled_pages
from nask.benchmark.tables import describe_hardware
from nask_core import ComicReader
from nask_core.comics.recognition.regions import recognize_regions
from nask_core.evaluation.end_to_end import (
    PageCounts,
    compute_detection_hmean,
    compute_end_to_end_hmean,
    evaluate_page,
    sum_page_counts,
)
from nask_core.geometry.crops import crop_bounding_box

HEADINGS = 'P / R', 'Detection H', 'False a page, on pages with none', 'Read, given the regions', 'Whole job H'


def format_with_interval(counts: np.ndarray, statistic: Callable[[np.ndarray], Any]) -> str:
    """Return `statistic` of the summed `counts`, one row per page, with its 95% bootstrap interval."""
    resamples = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    low, high = np.percentile(100 * statistic(counts[resamples].sum(1).T), [2.5, 97.5])
    return f'{100 * statistic(counts.sum(0)):.1f} ({low:.0f}-{high:.0f})'


def print_row(name: str, pages: list[PageCounts], correct_counts: list[int]) -> None:
    """Print the table row `name` for `pages`. `correct_counts` has the correct transcriptions of each page."""
    total, counts = sum_page_counts(pages), np.array(pages)
    blank_page_detections = [page.detections for page in pages if not page.regions]
    cells = [
        f'{100 * total.matched_regions / max(total.detections, 1):.1f} / '
        f'{100 * total.matched_regions / total.regions:.1f}',
        format_with_interval(counts, lambda sums: compute_detection_hmean(PageCounts(*sums))),
        f'{sum(blank_page_detections) / max(len(blank_page_detections), 1):.2f} '
        f'({sum(blank_page_detections)} on {len(blank_page_detections)})',
        format_with_interval(np.column_stack([correct_counts, counts[:, 0]]), lambda sums: sums[0] / sums[1]),
        format_with_interval(counts, lambda sums: compute_end_to_end_hmean(PageCounts(*sums))),
    ]
    print(f'| {name} | {" | ".join(cells)} |')


def print_report(name: str, pages: list[LabeledPage], predict_page: Callable, recognize_texts: Callable) -> None:
    """Print the row `name` for all `pages`, and a row for each title.

    `predict_page(image)` returns a page record, and `recognize_texts(image, polygons)` the texts of given regions.
    """
    counts, correct_counts, length_signs = [], [], []
    for page in pages:
        image = cv2.imread(str(page.path))
        counts.append(evaluate_page(page.effects, page.ignored, predict_page(image)))
        pairs = list(zip(recognize_texts(image, page.effects.polygons), page.effects.texts, strict=True))
        correct_counts.append(sum(actual == expected for actual, expected in pairs))
        length_signs += [np.sign(len(actual) - len(expected)) for actual, expected in pairs if actual != expected]
    print_row(name, counts, correct_counts)
    for title in sorted({page.path.parent.name for page in pages}):
        indices = [index for index, page in enumerate(pages) if page.path.parent.name == title]
        print_row(
            f'The same, on *{title}*',
            [counts[index] for index in indices],
            [correct_counts[index] for index in indices],
        )
    print(
        f'\nOf {len(length_signs)} misreadings, {length_signs.count(-1)} are too short '
        f'and {length_signs.count(1)} too long.\n'
    )


def evaluate_comic_reader(pages: list[LabeledPage], comic_reader: ComicReader) -> None:
    """Print the table header, and the rows of `comic_reader` on `pages`."""
    print(f'{describe_hardware()}\n\n| | {" | ".join(HEADINGS)} |\n{"|---" * 6}|')
    print_report(
        '`coo read`',
        pages,
        lambda image: comic_reader(image).to_json(),
        lambda image, polygons: [
            result.text for result in recognize_regions(comic_reader.pipeline.recognition_backend, image, polygons)
        ],
    )


def evaluate_rapidocr(pages: list[LabeledPage]) -> None:
    """Print RapidOCR's rows on `pages`."""
    from rapidocr import RapidOCR

    page_engine, crop_engine = (RapidOCR(params={'Global.log_level': 'error'}) for _ in range(2))

    def normalize_text(text: str) -> str:
        return unicodedata.normalize('NFKC', text).replace('...', '・・・').replace(' ', '')

    def predict_page(image: np.ndarray) -> dict:
        result: Any = page_engine(image)
        boxes, texts = ([], []) if result.txts is None else (list(result.boxes), list(map(normalize_text, result.txts)))
        words = [{'text': text, 'regions': [index]} for index, text in enumerate(texts)]
        return {'det_polygons': boxes, 'rec_texts': texts, 'words': words}

    def recognize_texts(image: np.ndarray, polygons: list) -> list[str]:
        crops = [crop_bounding_box(image, polygon)[0] for polygon in polygons]
        # RapidOCR's pipeline rotates a tall box in the same way.
        rotated_crops = [np.rot90(crop).copy() if crop.shape[0] >= 1.5 * crop.shape[1] else crop for crop in crops]
        return [
            normalize_text(''.join(getattr(crop_engine(crop, use_det=False), 'txts', None) or ()))
            for crop in rotated_crops
        ]

    print_report('RapidOCR', pages, predict_page, recognize_texts)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('labels', type=Path, help="pages in MMOCR's JSON, with texts and links")
    for flag in ('--detector', '--reader'):
        parser.add_argument(flag, type=Path, help='a file from nask export')
    arguments = parser.parse_args()
    labeled_pages = read_labeled_pages(arguments.labels)
    evaluate_comic_reader(labeled_pages, ComicReader(arguments.detector, arguments.reader))
    if find_spec('rapidocr'):
        evaluate_rapidocr(labeled_pages)
