"""Evaluates both mask kinds against an artist's lettering layer, and on synthetic outlines and borders."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import shapely

from coo.evaluation.lettering_layers import LetteredPage, count_page_strokes, read_lettered_pages
from nask_core.comics.masks import StrokeMasker, fill_polygon, render_region_mask
from nask_core.evaluation.strokes import aggregate_stroke_metrics
from nask_core.geometry.polygons import dilate_polygon, to_ring

MAX_CLEAN_PIXEL_COUNT = 10  # a line counts as intact if at most this many of its pixels are masked


def generate_variants(pages: list[LetteredPage], kind: str) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield an image, a polygon, and the boolean masks of the ink and of a synthetic line, for each region of `pages`.

    `kind` is 'balloon', for an outline 3 to 8 pixels from the ink; 'border', for a straight line along the ink's edge;
    or 'tight', for no line and a polygon that is too small.
    """
    rng = np.random.default_rng(1)
    for original, polygons, page_ink in pages:
        for index, polygon in enumerate(polygons):
            image, line = original.copy(), np.zeros(page_ink.shape, np.uint8)
            ink = page_ink & (fill_polygon(line.copy(), polygon, 2) > 0)
            points = np.argwhere(ink)[:, ::-1].astype(np.int32)
            if kind == 'balloon':
                hull = shapely.MultiPoint(cv2.convexHull(points)[:, 0]).convex_hull
                ring = np.round(np.asarray(to_ring(hull.buffer(rng.uniform(3, 8))))).astype(np.int32)
                cv2.fillPoly(image, [ring], (255, 255, 255))
                cv2.polylines(line, [ring], True, (255,), int(rng.integers(1, 3)), cv2.LINE_AA)
            elif kind == 'border':
                start = points[:, index % 2].max() + rng.integers(-6, 5)
                (line if index % 2 else line.T)[start : start + 3] = 255
            image = np.where(ink[..., None], original, np.minimum(image, 255 - line[..., None]))
            is_line = (line > 127) & (cv2.dilate(ink.view(np.uint8), np.ones((3, 3))) == 0)
            yield image, dilate_polygon(polygon, -0.12 if kind == 'tight' else 0.08), ink, is_line


def print_variant_rows(render_mask: Callable[..., np.ndarray], pages: list[LetteredPage]) -> None:
    """Print a table of `render_mask(image, polygons)` on each kind of variant of the regions in `pages`."""
    print('\n| Variant | Ink covered | Regions whose line is intact |')
    for kind in ('balloon', 'border', 'tight'):
        rows = []
        for image, polygon, ink, is_line in generate_variants(pages, kind):
            mask = render_mask(image, [polygon]) > 0
            rows.append([(mask & ink).sum(), ink.sum(), (mask & is_line).sum() <= MAX_CLEAN_PIXEL_COUNT])
        covered_count, ink_count, intact_count = np.sum(rows, 0)
        intact_cell = '' if kind == 'tight' else f'{intact_count} of {len(rows)}'
        print(f'| {kind} | {100 * covered_count / ink_count:.1f} | {intact_cell} |')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('manga', type=Path, help='a directory with textdet_train.json and lettering/')
    parser.add_argument('--model', type=Path, help='a file from nask export')
    arguments = parser.parse_args()
    pages = list(read_lettered_pages(arguments.manga))
    region_count = sum(len(polygons) for _, polygons, _ in pages)
    print(
        f'{len(pages)} pages, {region_count} regions\n\n| Masks | Ink covered | Rest spared | Milliseconds a region |'
    )
    masker = StrokeMasker(arguments.model)
    for name, render_mask in (('strokes', masker), ('regions', render_region_mask)):
        counts, start = count_page_strokes(render_mask, pages), time.perf_counter()
        for image, polygons, _ in pages:
            render_mask(image, polygons)
        milliseconds = 1000 * (time.perf_counter() - start) / region_count
        resamples = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
        bounds = 100 * np.percentile(
            [[*aggregate_stroke_metrics(counts[indices]).values()] for indices in resamples], [2.5, 97.5], axis=0
        )
        metrics = zip(aggregate_stroke_metrics(counts).values(), *bounds, strict=True)
        cells = [f'{100 * value:.1f} ({low:.0f}-{high:.0f})' for value, low, high in metrics]
        print(f'| `{name}` | {" | ".join(cells)} | {milliseconds:.1f} |')
    print_variant_rows(masker, pages)
