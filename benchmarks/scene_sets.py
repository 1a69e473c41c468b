"""Derives evaluation sets with other text sizes and angles. Each set yields BGR images with their ground truth."""

import json
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from nask_core.geometry.polygons import compute_thickness, to_shape, to_shapes
from nask_core.geometry.quarter_turns import rotate_image, rotate_polygon
from nask_core.io.images import read_stored_pixels
from nask_core.structures.regions import Regions

Samples = Iterator[tuple[np.ndarray, Regions]]


def read_photos(annotation_path: Path, stride: int = 1) -> Samples:
    """Yield every `stride`-th sample in `annotation_path`, a file in MMOCR's JSON format."""
    for image in json.loads(annotation_path.read_bytes())['data_list'][::stride]:
        polygons, ignored, texts = (
            [instance.get(key) for instance in image['instances']] for key in ('polygon', 'ignore', 'text')
        )
        ground_truth = Regions([np.reshape(polygon, (-1, 2)) for polygon in polygons], ignored, texts=texts)
        yield read_stored_pixels(annotation_path.parent / image['img_path']), ground_truth


def rotate_samples(samples: Samples, quarter_turns: tuple[int, ...]) -> Samples:
    """Yield `samples` rotated counterclockwise, cycling through the multiples of 90 degrees in `quarter_turns`."""
    for (image, ground_truth), turn_count in zip(samples, cycle(quarter_turns)):
        size = image.shape[1], image.shape[0]
        polygons = [rotate_polygon(np.asarray(polygon), size, turn_count) for polygon in ground_truth.polygons]
        yield rotate_image(image, turn_count), Regions(polygons, ground_truth.ignored, texts=ground_truth.texts)


def crop_largest_word(samples: Samples, full_width: bool = False, scale_factor: int = 1) -> Samples:
    """Yield a crop around the largest word of each of `samples`, resized by `scale_factor`.

    The margin is a fifth of the word's height, and `full_width` keeps the image's width. Truncated words are ignored.
    """
    for image, ground_truth in samples:
        shapes = to_shapes(ground_truth.polygons)
        areas = shapely.area(shapes) * ~ground_truth.get_ignored_mask()
        if not areas.any():
            continue
        word = ground_truth.polygons[areas.argmax()]
        margin, size = 0.2 * compute_thickness(to_shape(word)), image.shape[1::-1]
        low, high = (np.clip(corner, 0, size).astype(int) for corner in (word.min(0) - margin, word.max(0) + margin))
        if full_width:
            low[0], high[0] = 0, size[0]
        is_truncated = shapely.area(shapely.intersection(shapes, shapely.box(*low, *high))) < 0.9 * shapely.area(shapes)
        crop = Image.fromarray(image[low[1] : high[1], low[0] : high[0]])
        polygons = [(polygon - low) * scale_factor for polygon in ground_truth.polygons]
        upscaled = np.array(crop.resize((crop.width * scale_factor, crop.height * scale_factor)))
        yield (
            upscaled,
            Regions(polygons, (ground_truth.get_ignored_mask() | is_truncated).tolist(), texts=ground_truth.texts),
        )
