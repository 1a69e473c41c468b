"""Binary masks of a page's sound effects: 255 on whole regions, or on their strokes only."""

import os
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from nask_core import zoo
from nask_core.comics.detection import normalize_polarity
from nask_core.comics.stroke_refinement import refine_stroke_mask
from nask_core.geometry.crops import crop_bounding_box, to_gray
from nask_core.geometry.polygons import compute_thickness, to_shape
from nask_core.runtime.onnx_model import OnnxModel

REGION_MARGIN_RATIO = 0.04  # of a region's size, to include the outlines and halos that its polygon intersects
STROKE_MARGIN_RATIO = 0.15  # of a region's thickness: how far beyond the polygon the network segments
# In units of that margin: how far a connected stroke is followed, and how much artwork around it is examined.
STROKE_DISTANCE_FACTOR, CONTEXT_MARGIN_FACTOR = 2, 3
LINE_WIDTH_RATIO, LINE_WIDTH_RANGE = 0.011, (9, 45)  # the widest line, relative to the shorter side and in pixels
REFERENCE_THICKNESS = 64  # pixels; a region of this thickness is not rescaled
MAX_INPUT_THICKNESS = 160
MAX_SCALE_FACTOR = 2
MAX_INPUT_SIDE = 1536
SIZE_DIVISOR = 16


def fill_polygon(mask: np.ndarray, polygon: np.ndarray, margin: float = 0) -> np.ndarray:
    """Set the (n, 2) `polygon`, dilated by `margin` pixels, to 255 in the (H, W) uint8 `mask`, and return `mask`."""
    ring = (polygon.clip(-1e5, 1e5) - 0.5).round().astype(np.int32)
    cv2.fillPoly(mask, [ring], (255,))
    return cv2.polylines(mask, [ring], True, (255,), int(np.clip(2 * margin, 1, 2000)))


def render_region_mask(image: np.ndarray, polygons: Sequence[np.ndarray]) -> np.ndarray:
    """Return an (H, W) uint8 mask of the size of `image`, covering the (n, 2) `polygons` and a small margin."""
    mask = np.zeros(image.shape[:2], np.uint8)
    for polygon in polygons:
        area = cv2.contourArea((polygon.clip(-1e5, 1e5) - 0.5).round().astype(np.int32))
        fill_polygon(mask, polygon, min(round(REGION_MARGIN_RATIO * area**0.5), 100) + 1)
    return mask


def compute_stroke_margin(polygon: np.ndarray) -> float:
    """Return the distance in pixels by which strokes may extend beyond the (n, 2) `polygon`."""
    return STROKE_MARGIN_RATIO * compute_thickness(to_shape(polygon)) + 4


def build_stroke_input(crop: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    """Return the (2, H, W) network input: the resized grayscale `crop`, and the mask of `polygon` in its pixels."""
    thickness = max(compute_thickness(to_shape(polygon)), 1)
    # The square root downscales a large region only partially, because some have thin strokes.
    scale_factor = min(
        (REFERENCE_THICKNESS / thickness) ** 0.5,
        MAX_INPUT_THICKNESS / thickness,
        MAX_SCALE_FACTOR,
        MAX_INPUT_SIDE / max(crop.shape),
    )
    size = [max(round(side * scale_factor / SIZE_DIVISOR), 1) * SIZE_DIVISOR for side in crop.shape[::-1]]
    resized = cv2.resize(crop, size, interpolation=cv2.INTER_AREA if scale_factor < 0.7 else cv2.INTER_LINEAR)
    return np.stack([resized, fill_polygon(np.zeros_like(resized), polygon * size / crop.shape[::-1])])


class StrokeMasker:
    """Segment the ink, outline and halo of the characters in given regions, without the lines around them.

    Args:
        model: A file from `nask export`. The default is `coo-masker`.
        threads: The number of inference threads. The default is one for each core.
    """

    def __init__(self, model: str | os.PathLike | None = None, threads: int | None = None) -> None:
        onnx_model = OnnxModel(model, zoo.MASKING, threads)
        with onnx_model.translate_errors():
            self.graph, self.threshold = onnx_model.graph, float(onnx_model.settings['threshold'])

    def __call__(self, image: np.ndarray, polygons: Sequence[np.ndarray]) -> np.ndarray:
        """Return the (H, W) uint8 stroke mask of the (n, 2) `polygons` in a BGR or grayscale `image`."""
        mask = np.zeros(image.shape[:2], np.uint8)
        if not len(polygons):
            return mask
        gray = to_gray(image)
        normalized_gray = normalize_polarity(gray)
        max_line_width = int(np.clip(LINE_WIDTH_RATIO * min(gray.shape), *LINE_WIDTH_RANGE))
        for polygon in polygons:
            margin = compute_stroke_margin(polygon)
            context, context_polygon = crop_bounding_box(normalized_gray, polygon, CONTEXT_MARGIN_FACTOR * margin)
            probabilities = np.zeros(context.shape, np.float32)
            probabilities_view, _ = crop_bounding_box(probabilities, context_polygon, margin)
            inputs = build_stroke_input(*crop_bounding_box(gray, polygon, margin))
            probabilities_view[:] = cv2.resize(self.graph(views=inputs[None])['ink'][0], probabilities_view.shape[::-1])
            inside, nearby = (fill_polygon(np.zeros_like(context), context_polygon, width) > 0 for width in (0, margin))
            is_ink = nearby & (probabilities > self.threshold)
            max_distance = STROKE_DISTANCE_FACTOR * margin
            is_ink = refine_stroke_mask(context, is_ink, probabilities, inside, max_distance, max_line_width)
            crop_bounding_box(mask, polygon, CONTEXT_MARGIN_FACTOR * margin)[0][is_ink] = 255
        return mask


class MaskRenderer:
    """Render either kind of mask for a result writer. `coo-masker` is loaded on first use."""

    @cached_property
    def _stroke_masker(self) -> StrokeMasker:
        return StrokeMasker()

    def __call__(self, kind: str, image: np.ndarray, polygons: Sequence[np.ndarray]) -> np.ndarray:
        """Return the (H, W) uint8 mask of the (n, 2) `polygons` in `image`. `kind` is 'strokes' or 'regions'."""
        return (self._stroke_masker if kind == 'strokes' else render_region_mask)(image, polygons)
