"""Evaluates stroke masks against an artist's lettering layer, given the ground-truth regions."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from coo.datasets.pages import read_labeled_pages
from nask_core.evaluation.strokes import count_stroke_pixels
from nask_core.io.images import read_stored_pixels

MIN_INK_RATIO = 0.03  # of a region's area. A layer lacks a few effects, and their regions are skipped.


class LetteredPage(NamedTuple):
    """A BGR page, its regions, and the (H, W) boolean mask of its lettering layer."""

    image: np.ndarray
    polygons: list[np.ndarray]
    ink_mask: np.ndarray


def read_lettered_pages(data_directory: Path) -> Iterator[LetteredPage]:
    """Yield the pages of `textdet_train.json` in `data_directory` that have a `lettering/<title>/<page>.png`."""
    for page in read_labeled_pages(data_directory / 'textdet_train.json'):
        layer_path = data_directory / 'lettering' / page.path.parent.name / f'{page.path.stem}.png'
        if layer_path.is_file():
            ink_mask = np.asarray(cv2.imread(str(layer_path), cv2.IMREAD_UNCHANGED))[..., -1] > 127
            polygons = [
                polygon
                for polygon in page.effects.polygons
                if ink_mask[_rasterize_polygons([polygon], ink_mask.shape)].mean() > MIN_INK_RATIO
            ]
            yield LetteredPage(read_stored_pixels(page.path), polygons, ink_mask)


def count_page_strokes(render_mask: Callable[..., np.ndarray], pages: Sequence[LetteredPage]) -> np.ndarray:
    """Return one row of `count_stroke_pixels` for each of `pages`, masked by `render_mask(image, polygons)`."""
    return np.array(
        [
            count_stroke_pixels(
                render_mask(image, polygons) > 0, ink_mask, _rasterize_polygons(polygons, ink_mask.shape)
            )
            for image, polygons, ink_mask in pages
        ]
    )


def _rasterize_polygons(polygons: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [(polygon - 0.5).round().astype(np.int32)], (1,))
    return mask > 0
