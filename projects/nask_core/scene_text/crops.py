"""Crops and rectifies words for a recognizer. A ribbon is a (2, n, 2) array, and a direction is x + iy."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import ArrayLike

from nask_core.errors import InputError
from nask_core.geometry.crops import crop_bounding_box, to_gray
from nask_core.geometry.polygons import repair_polygon
from nask_core.geometry.resampling import downsample_for_resize
from nask_core.geometry.ribbons import compute_mean_height, expand_ribbon, fit_ribbons
from nask_core.geometry.text_layout import compute_direction, rectify_ribbon, reverse_ribbon
from nask_core.io.inputs import Input
from nask_core.io.planning import plan_sources_lazily
from nask_core.runtime.executor import process_single_source, process_sources
from nask_core.scene_text.line_ribbons import compute_length

# Detected polygons tend to clip characters, so crops have a margin. Both ratios are relative to the text height.
CROP_HEIGHT_RATIO = 1.25
CROP_END_MARGIN_RATIO = 0.15
MAX_CROP_SIDE = 8192
BLUR_SIGMA = 1.3  # in the crop's pixels
# A word within 10 degrees of straight up is assumed to run downward, as on a vertical sign.
DIRECTION_BIAS = np.exp(1j * np.radians(10))


def find_candidate_ribbons(polygon: ArrayLike) -> list[np.ndarray]:
    """Return the ribbons that fit `polygon`: two along its long axis, and two across it if it is nearly square."""
    ring, _ = repair_polygon(polygon)
    if ring is None:
        raise InputError('a polygon must be finite x, y pairs that enclose an area')
    primary, alternative = fit_ribbons(ring)
    ribbons = [primary] if np.array_equal(primary, alternative) else [primary, alternative]
    return [candidate for ribbon in ribbons for candidate in (ribbon, reverse_ribbon(ribbon))]


def sort_by_direction(ribbons: Iterable[np.ndarray], text_direction: complex = 1) -> list[np.ndarray]:
    """Return `ribbons` in descending order of alignment with the unit vector `text_direction`."""
    return sorted(ribbons, key=lambda ribbon: -(compute_direction(ribbon) / (text_direction * DIRECTION_BIAS)).real)


def crop_ribbon(
    image: np.ndarray,
    ribbon: np.ndarray,
    height: int | None = None,
    end_margin: float = CROP_END_MARGIN_RATIO,
    interpolation: int = cv2.INTER_CUBIC,
) -> np.ndarray:
    """Return the rectified crop of `ribbon`, `height` pixels high or else at the scale of `image`.

    `end_margin` extends each end, in text heights. `interpolation` is an OpenCV flag.
    """
    ribbon = expand_ribbon(ribbon, CROP_HEIGHT_RATIO, end_margin)
    sides = max(compute_mean_height(ribbon), 1e-3), max(compute_length(ribbon), 1e-3)
    scale = min(1 if height is None else height / sides[0], MAX_CROP_SIDE / max(sides))
    patch, points = crop_bounding_box(image, ribbon.reshape(-1, 2), 2)
    downsampled = downsample_for_resize(patch, min(scale, MAX_CROP_SIDE / max(patch.shape)))
    points = points * (downsampled.shape[1] / patch.shape[1], len(downsampled) / len(patch))
    row_count, column_count = (max(round(side * scale), 1) for side in sides)
    crop_shape = height or row_count, column_count
    return rectify_ribbon(downsampled, points.reshape(ribbon.shape), crop_shape, interpolation)


def blur_crop(crop: np.ndarray) -> np.ndarray:
    """Return `crop` smoothed, which merges the outlines of neon and inlined letters."""
    return cv2.GaussianBlur(crop, (0, 0), BLUR_SIGMA)


def stretch_contrast(crop: np.ndarray) -> np.ndarray:
    """Return the BGR `crop` in gray, scaled to the full range."""
    gray = to_gray(crop)
    return cv2.cvtColor(cv2.normalize(gray, gray.copy(), 0, 255, cv2.NORM_MINMAX), cv2.COLOR_GRAY2BGR)


def crop_word(image: np.ndarray, polygon: ArrayLike, height: int | None = None) -> np.ndarray:
    """Return the rectified crop of `polygon` in the decoded `image`, `height` pixels high or at the image's scale."""
    return crop_ribbon(image, sort_by_direction(find_candidate_ribbons(polygon))[0], height)


def crop_words(image: Input, polygons: Iterable[ArrayLike], height: int | None = None) -> list[np.ndarray]:
    """Return a rectified BGR crop of each word, with a margin and running left to right.

    Args:
        image: Any input that `Detector` accepts.
        polygons: Flat or paired x, y pixel coordinates for each word.
        height: The height of every crop, in pixels. By default each keeps the image's scale.
    """
    if height is not None and not 0 < height <= MAX_CROP_SIDE:
        raise InputError(f'height must be in [1, {MAX_CROP_SIDE}] pixels, got {height}')
    pixels = process_single_source(
        plan_sources_lazily([image]), lambda sources: process_sources(sources, lambda batch: [batch[0].content])
    )
    return [crop_word(pixels, polygon, height) for polygon in polygons]
