"""Evaluates `coo read` on the same pages as panels, spreads, sheets, strips and negatives, rescaled and rotated."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from coo.datasets.pages import LabeledPage, read_labeled_pages
from nask_core import ComicReader
from nask_core.evaluation.end_to_end import PageCounts, compute_detection_hmean, evaluate_page, sum_page_counts
from nask_core.geometry.quarter_turns import rotate_image, rotate_polygon
from nask_core.structures.page import Page


class Sample(NamedTuple):
    """A gray image with its sound effects and ignored regions."""

    image: np.ndarray
    effects: Page
    ignored: tuple


def load_samples(pages: list[LabeledPage]) -> list[Sample]:
    """Return a sample for each of `pages`."""
    return [Sample(page.read_gray(), page.effects, page.ignored) for page in pages]


def _transform_sample(
    sample: Sample, image: np.ndarray, transform_polygon: Callable[[np.ndarray], np.ndarray]
) -> Sample:
    effects = replace(sample.effects, polygons=tuple(map(transform_polygon, sample.effects.polygons)))
    return Sample(image, effects, tuple(map(transform_polygon, sample.ignored)))


def resize_pages(pages: list[Sample], height: int) -> Iterator[Sample]:
    """Yield each of `pages` resized to `height` pixels."""
    for page in pages:
        scale_factor = height / len(page.image)
        image = cv2.resize(
            page.image,
            None,
            fx=scale_factor,
            fy=scale_factor,
            interpolation=cv2.INTER_AREA if scale_factor < 1 else cv2.INTER_CUBIC,
        )
        yield _transform_sample(page, image, partial(np.multiply, scale_factor))


def invert_pages(pages: list[Sample]) -> Iterator[Sample]:
    """Yield the negative of each of `pages`."""
    return (page._replace(image=255 - page.image) for page in pages)


def rotate_pages(pages: list[Sample], quarter_turns: int) -> Iterator[Sample]:
    """Yield each of `pages` rotated counterclockwise by `quarter_turns`."""
    for page in pages:
        rotate = partial(rotate_polygon, size=page.image.shape[::-1], quarter_turns=quarter_turns)
        yield _transform_sample(page, rotate_image(page.image, quarter_turns), rotate)


def tile_pages(pages: list[Sample], rows: int, columns: int) -> Iterator[Sample]:
    """Yield sheets of `rows` x `columns` `pages`. Unused cells of the last sheet are white."""
    height, width = np.max([page.image.shape for page in pages], 0)
    for start in range(0, len(pages), rows * columns):
        image = np.full((rows * height, columns * width), 255, np.uint8)
        polygons: list[np.ndarray] = []
        texts: list[str] = []
        links: list[tuple[int, ...]] = []
        ignored: list[np.ndarray] = []
        for index, page in enumerate(pages[start : start + rows * columns]):
            left, top = index % columns * width, index // columns * height
            image[top:, left:][: page.image.shape[0], : page.image.shape[1]] = page.image
            page = _transform_sample(page, image, partial(np.add, (left, top)))
            links += [tuple(len(texts) + part for part in link) for link in page.effects.links]
            polygons += page.effects.polygons
            texts += page.effects.texts
            ignored += page.ignored
        yield Sample(image, Page(tuple(polygons), tuple(texts), links=tuple(links)), tuple(ignored))


def crop_panels(pages: list[Sample], width: int, height: int) -> Iterator[Sample]:
    """Yield a crop of at least `width` x `height` around each effect in `pages`, with the other effects ignored."""
    for page in pages:
        for index, polygon in enumerate(page.effects.polygons):
            extent = np.array(page.image.shape[::-1])
            size = np.minimum(np.maximum((width, height), np.ptp(polygon, axis=0) + 40), extent).astype(int)
            left, top = np.clip((polygon.min(0) + polygon.max(0) - size) / 2, 0, extent - size).astype(int)
            ignored = (*page.ignored, *page.effects.polygons[:index], *page.effects.polygons[index + 1 :])
            crop = page.image[top : top + size[1], left : left + size[0]]
            yield _transform_sample(
                Sample(crop, page.effects.select_regions([index]), ignored), crop, partial(np.add, (-left, -top))
            )


LAYOUTS: dict[str, Callable[[list[Sample]], Iterator[Sample]]] = {
    'Pages': iter,
    'Panels of 380 x 300': partial(crop_panels, width=380, height=300),
    'Crops of 830 x 500': partial(crop_panels, width=830, height=500),
    'Spreads': partial(tile_pages, rows=1, columns=2),
    'Sheets of 6': partial(tile_pages, rows=2, columns=3),
    'Sheets of 25': partial(tile_pages, rows=5, columns=5),
    'Strips of 38': partial(tile_pages, rows=38, columns=1),
    'Negatives': invert_pages,
    'Scans 600 high': partial(resize_pages, height=600),
    'Scans 4,000 high': partial(resize_pages, height=4000),
    **{f'Rotated by {90 * turns} degrees': partial(rotate_pages, quarter_turns=turns) for turns in (1, 2, 3)},
}


def evaluate_samples(reader: ComicReader, samples: Iterator[Sample]) -> PageCounts:
    """Return the end-to-end counts of `reader`, summed over `samples`."""
    return sum_page_counts(
        [evaluate_page(effects, ignored, reader(image).to_json()) for image, effects, ignored in samples]
    )


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('labels', type=Path, help="pages in MMOCR's JSON, with texts and links")
    labeled_samples, reader = load_samples(read_labeled_pages(parser.parse_args().labels)), ComicReader()
    print(
        "| Layout | Effects found | Share of the pages' | Found and read | False | Detection H |\n" + '|---' * 6 + '|'
    )
    baseline_match_count = 0
    for name, apply_layout in LAYOUTS.items():
        counts = evaluate_samples(reader, apply_layout(labeled_samples))
        baseline_match_count = baseline_match_count or counts.matched_regions
        cells = (
            counts.matched_regions,
            f'{counts.matched_regions / baseline_match_count:.0%}',
            counts.recognized_regions,
            counts.detections - counts.matched_regions,
        )
        print(f'| {name} | {" | ".join(map(str, cells))} | {100 * compute_detection_hmean(counts):.1f} |', flush=True)
