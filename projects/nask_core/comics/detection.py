"""Run a detector on comic images of any layout, scale and polarity."""

import math
import statistics
from collections.abc import Callable
from functools import cache
from itertools import pairwise, product

import cv2
import numpy as np

from nask_core.comics.nesting import merge_downscaled_pass
from nask_core.detection.backend import DetectionBackend, validate_min_score
from nask_core.detection.tiles import Span, Tile, merge_tile_detections, plan_tiles
from nask_core.errors import ModelError
from nask_core.geometry.crops import to_gray
from nask_core.geometry.resampling import downsample_for_resize
from nask_core.structures.detections import DetectionOutput, Detections

DEFAULT_DETECTOR = 'nask-comic'
PAGE_ASPECT_RATIO = 1.41
MIN_PAGE_HEIGHT = 100
MAX_INPUT_PIXELS = 200_000_000  # of all tiles together, which is about 400 pages
DOWNSCALED_PASS_FACTOR = 0.5  # the relative scale of the additional pass for large effects
LARGE_THICKNESS_RATIO = 0.1  # of a page's width; a thicker effect is also taken from the downscaled pass

SAMPLE_TILE_COUNT, SAMPLE_WINDOW_COUNT = 3, 4
SAMPLE_WINDOW_SIDE = 352  # pixels of the network's input
MIN_RELATIVE_CONTRAST = 0.25  # of the highest standard deviation of any tile; below it, a tile counts as blank
MAX_INITIAL_SCALE_FACTOR = 1.5  # a small image is more often a panel than a whole page
# The estimate from the image's shape holds for pages, spreads and strips, so only a large error overrides it.
INITIAL_SCALE_TOLERANCE = 1.5
SCALE_TOLERANCE = 1.2
REVERSION_TOLERANCE = 1.3  # an estimate from windows that is this close to the initial one confirms it
MAX_SCALE_PASSES = 4
MAX_SCALE_CHANGE = 12

POLARITY_PIXEL_COUNT = 1_000_000


class PageDetector:
    """Detect sound effects, scaling an image by its content if the model has a `ScaleHead`, and tiling a long one.

    Args:
        backend: The detector's networks.
        page_height: The height of one whole page in the images' pixels. It fixes the scale.
        min_score: Regions with a lower score are dropped. The default is the model's threshold.
    """

    def __init__(
        self, backend: DetectionBackend, page_height: float | None = None, min_score: float | None = None
    ) -> None:
        validate_min_score(min_score)
        if page_height is not None and backend.resizer is None:
            raise ModelError('page_height requires a config whose test pipeline has ResizeShortSide')
        if page_height is not None and not page_height >= MIN_PAGE_HEIGHT:
            raise ModelError(f'page_height must be at least {MIN_PAGE_HEIGHT} pixels, got {page_height}')
        self.backend = backend
        self.page_height = page_height
        self.min_score = min_score

    @property
    def score_threshold(self) -> float:
        """Return `min_score`, or the model's threshold if that is None."""
        return self.backend.polygon_decoder.threshold if self.min_score is None else self.min_score

    def __call__(self, image: np.ndarray, min_score: float | None = None) -> Detections:
        """Return the regions in a BGR `image`, in its pixels. `min_score` overrides the constructor's."""
        min_score = self.min_score if min_score is None else min_score
        if (resizer := self.backend.resizer) is None:
            return self.backend.detect([image], min_score=min_score)[0].detections
        (height, width), target_side = image.shape[:2], resizer.short_side

        @cache  # the passes that estimate the scale are reused for detection
        def detect_in_tile(scale_factor: float, tile: Tile) -> DetectionOutput:
            return self.backend.detect([tile.crop_image(image)], scale_factor, min_score=min_score)[0]

        def measure_in_tiles(scale_factor: float, tiles: list[Tile], max_count: int) -> float:
            sampled = _sample_nonblank_tiles(image, tiles, max_count)
            short_sides = [detect_in_tile(scale_factor, tile).short_side or target_side for tile in sampled]
            return statistics.median(short_sides) / target_side

        def measure_size_ratio(scale_factor: float) -> float:
            if scale_factor > default_scale:
                # Sparse artwork can mislead the first pass. Small windows show that at a fraction of a tile's cost.
                ratio = measure_in_tiles(scale_factor, _plan_windows(width, height, scale_factor), SAMPLE_WINDOW_COUNT)
                if scale_factor / ratio < REVERSION_TOLERANCE * default_scale:
                    return scale_factor / default_scale
            return measure_in_tiles(scale_factor, plan_tiles(width, height, scale_factor), SAMPLE_TILE_COUNT)

        def detect_at_scale(scale_factor: float) -> Detections:
            tiles = plan_tiles(width, height, scale_factor)
            return merge_tile_detections(tiles, [detect_in_tile(scale_factor, tile).detections for tile in tiles])

        default_scale = resizer.compute_target_scale(width, height)
        max_scale = resizer.compute_max_scale(width, height, MAX_INPUT_PIXELS)
        if self.page_height is not None:
            scale_factor = min(target_side * PAGE_ASPECT_RATIO / self.page_height, max_scale)
        elif self.backend.has_scale_head:
            scale_factor = estimate_scale_factor(default_scale, max_scale, measure_size_ratio)
        else:
            scale_factor = min(default_scale, max_scale)
        # A panel-sized effect is detected whole only in the downscaled pass.
        return merge_downscaled_pass(
            detect_at_scale(scale_factor),
            detect_at_scale(scale_factor * DOWNSCALED_PASS_FACTOR),
            LARGE_THICKNESS_RATIO * target_side / scale_factor,
        )


def _plan_windows(width: int, height: int, scale_factor: float) -> list[Tile]:
    """Return a grid of small tiles over a `width` x `height` image that is resized by `scale_factor`."""

    def plan_spans(length: int) -> list[Span]:
        borders = np.linspace(0, length, math.ceil(length * scale_factor / SAMPLE_WINDOW_SIDE) + 1).astype(int)
        return [Span(pixel_range, pixel_range) for pixel_range in pairwise(borders.tolist())]

    return [Tile(x_span, y_span) for y_span, x_span in product(plan_spans(height), plan_spans(width))]


def _sample_nonblank_tiles(image: np.ndarray, tiles: list[Tile], max_count: int) -> list[Tile]:
    """Return up to `max_count` evenly spaced `tiles` of `image`. Blank ones are skipped, since they show no scale."""
    if len(tiles) > 1:
        contrasts = [tile.crop_image(image)[::8, ::8].std(axis=(0, 1)).max() for tile in tiles]
        min_contrast = MIN_RELATIVE_CONTRAST * max(contrasts)
        tiles = [tile for tile, contrast in zip(tiles, contrasts, strict=True) if contrast >= min_contrast]
    return tiles[len(tiles) // (2 * max_count) :: -(-len(tiles) // max_count)]


def estimate_scale_factor(
    default_scale: float, max_scale: float, measure_size_ratio: Callable[[float], float]
) -> float:
    """Return the scale factor at which an image's content has the size that the detector was trained on.

    Args:
        default_scale: The initial estimate, which assumes that the image is a whole page.
        max_scale: The upper bound of the result.
        measure_size_ratio: Runs inference at a scale factor, and returns the content's size divided by the target size.
    """
    scale_factor = initial_scale = min(default_scale, MAX_INITIAL_SCALE_FACTOR, max_scale)
    lower, upper = scale_factor / MAX_SCALE_CHANGE, min(scale_factor * MAX_SCALE_CHANGE, max_scale)
    for pass_index in range(MAX_SCALE_PASSES):
        estimate = min(max(scale_factor / measure_size_ratio(scale_factor), lower), upper)
        if math.isclose(estimate, initial_scale):
            return initial_scale
        tolerance = SCALE_TOLERANCE if pass_index else INITIAL_SCALE_TOLERANCE
        if not abs(math.log(estimate / scale_factor)) > math.log(tolerance):
            break
        scale_factor = estimate
    return scale_factor


def normalize_polarity(image: np.ndarray) -> np.ndarray:
    """Return `image` or its negative, whichever has dark lines. An image and its negative give the same result."""
    gray = to_gray(downsample_for_resize(image, (POLARITY_PIXEL_COUNT / image.shape[0] / image.shape[1]) ** 0.5 / 2))
    # Thin lines are the few pixels that differ most from the local mean, so they decide the sign of the third moment.
    contrast = cv2.subtract(gray, cv2.blur(gray, (7, 7)), dtype=cv2.CV_32F)
    return cv2.bitwise_not(image) if np.vdot(contrast * contrast, contrast) > 0 else image
