"""Sample backgrounds for sound effects: crops of the user's images, or procedural panels."""

import os
from collections.abc import Sequence

import cv2
import numpy as np

from coo.datasets.pages import LabeledPage, compute_title_weights
from coo.synth import textures
from coo.synth.textures import ImageShape
from nask_core.geometry.crops import crop_bounding_box
from nask_core.io.inputs import list_sources
from nask_core.synth.random_generator import RandomGenerator

PAGE_WIDTH = 830  # pixels; the short side of each image is resized to the width of a COO page
MAX_IMAGES = 500  # per directory, evenly spaced; they stay in memory
ERASE_MARGIN = 6  # pixels by which an effect can extend beyond its polygon


class BackgroundSampler:
    """Sample grayscale panel backgrounds.

    Args:
        directories: Directories of images. A grayscale image is used unchanged. A color image's sampling weight is
            divided between its grayscale version and a line-art version.
        pages: Labeled pages. Their effects are erased, so that no effect is learned as background.
    """

    def __init__(self, directories: Sequence[str | os.PathLike] = (), pages: Sequence[LabeledPage] = ()) -> None:
        pages = pages[:: max(-(-len(pages) // MAX_IMAGES), 1)]
        self.images = [_erase_effects(page) for page in pages]
        weights = compute_title_weights([page.effects.book for page in pages])
        self.weights = [weight * len(weights) / sum(weights) for weight in weights]
        for directory in directories:
            sources = list_sources(directory, 0)
            for source in sources[:: -(-len(sources) // MAX_IMAGES)]:
                image = _resize_to_page_width(source.read())
                gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
                is_color = cv2.absdiff(image[::4, ::4, 0], image[::4, ::4, 2]).mean() > 4
                self.images += [gray, _to_line_art(gray)] if is_color else [gray]
                self.weights += [0.5, 0.5] if is_color else [1]

    def sample_panel(self, shape: ImageShape, rng: RandomGenerator, scale: float = 1) -> np.ndarray:
        """Return a uint8 background of `shape`, sampled with `rng`, at about `scale` times a COO page's resolution."""
        uses_image = bool(self.images) and rng.sample_bernoulli(0.85)
        panel = self._sample_crop(shape, rng, scale) if uses_image else _render_plain_panel(shape, rng)
        if rng.sample_bernoulli(0.12 if uses_image else 0.35):
            textures.render_speed_lines(panel, rng)
        if rng.sample_bernoulli(0.25 if uses_image else 0.8):
            textures.render_scribbles(panel, rng)
        return panel

    def _sample_crop(self, shape: ImageShape, rng: RandomGenerator, scale: float) -> np.ndarray:
        (image,) = rng.choices(self.images, self.weights)
        scale_factor = scale * rng.sample_log_uniform(0.75, 1.6)
        rotation = rng.uniform(0, 360) if rng.sample_bernoulli(0.25) else 0
        center = rng.numpy.uniform(0.12, 0.88, 2) * image.shape[::-1]
        matrix = cv2.getRotationMatrix2D(center.tolist(), rotation, scale_factor)
        matrix[:, 2] += np.array(shape[::-1]) / 2 - center
        crop = cv2.warpAffine(image, matrix, shape[::-1], borderMode=cv2.BORDER_REFLECT)
        if rng.sample_bernoulli(0.35):
            crop = cv2.flip(crop, 1)
        augmentation = rng.sample_category(none=0.68, invert=0.05, screentone=0.09, darken=0.09, contrast=0.09)
        if augmentation == 'invert':
            return 255 - crop
        if augmentation == 'screentone':
            return textures.render_screentone(shape, rng, crop * np.float32(rng.uniform(0.6, 1))).astype(np.uint8)
        if augmentation == 'darken':
            return cv2.convertScaleAbs(crop, alpha=rng.uniform(0.35, 0.85))
        if augmentation == 'contrast':
            return cv2.addWeighted(crop, 4, crop, 0, 128 - 4 * rng.uniform(110, 210))
        return crop


def _resize_to_page_width(image: np.ndarray) -> np.ndarray:
    scale = min(PAGE_WIDTH / min(image.shape[:2]), 4)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _erase_effects(page: LabeledPage) -> np.ndarray:
    """Return the resized image of `page`, with the convex hull of each region filled with its median gray level."""
    image = page.read_gray()
    for polygon in (*page.effects.polygons, *page.ignored):
        if len(polygon):
            hull = cv2.convexHull(polygon.astype(np.int32))
            color = (float(np.median(crop_bounding_box(image, polygon, ERASE_MARGIN)[0])),)
            cv2.polylines(cv2.fillPoly(image, [hull], color), [hull], True, color, 2 * ERASE_MARGIN)
    return _resize_to_page_width(image)


def _to_line_art(gray: np.ndarray) -> np.ndarray:
    """Return `gray` quantized to four levels, with lines where it is darker than its neighborhood."""
    smoothed = cv2.medianBlur(cv2.equalizeHist(gray), 7)
    quantized = np.array([10, 110, 190, 255], np.uint8)[np.digitize(smoothed, (35, 75, 120))]
    ridges = cv2.subtract(cv2.GaussianBlur(gray, (0, 0), 2), cv2.GaussianBlur(gray, (0, 0), 0.6))
    return cv2.subtract(cv2.GaussianBlur(quantized, (0, 0), 0.6), cv2.convertScaleAbs(ridges, alpha=22))


def _render_plain_panel(shape: ImageShape, rng: RandomGenerator) -> np.ndarray:
    style = rng.sample_category(white=0.45, black=0.15, screentone=0.25, clouds=0.15)
    if style in ('white', 'black'):
        return np.full(shape, 255 if style == 'white' else 5, np.uint8)
    gray = rng.uniform(70, 230) + textures.sample_smooth_noise(shape, rng, 400 if style == 'screentone' else 30) * 35
    return textures.render_screentone(shape, rng, gray.clip(0, 255)).astype(np.uint8)
