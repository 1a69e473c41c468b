"""The transform that crops a region into the CTC recognizer's square input."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from coo.datasets.transforms.crops import get_region_polygon
from coo.recognition.cell_supervision import compute_cell_weights
from nask_core.geometry.crops import crop_bounding_box
from nask_core.geometry.polygons import compute_thickness, jitter_polygon, repair_polygon, to_shape
from nask_core.geometry.ribbons import compute_arc_lengths, compute_mean_height, fit_ribbons
from nask_core.geometry.text_layout import is_vertical_ribbon, orient_ribbon, rectify_ribbon

MARGIN_RATIO = 0.05
MAX_ANISOTROPY = 1.7  # the maximum ratio between the scale factors of the two axes
PADDING_COORDINATE = 1e6  # far from every character box, so that padding cells get no weight


@TRANSFORMS.register_module()
class ReaderCrop(BaseTransform):
    """Crop a region into a square whose channels are the grayscale region, twice, and the polygon's mask.

    Args:
        size: Side of the square, in pixels.
        letter_sizes: Thickness, in pixels, to which the polygon is scaled if it then fits. Each value gives one
            square; the squares are stacked vertically, and the decoder pools its predictions over them.
        straightened: Whether to sample along the polygon's ribbon instead of its box. Vertical text stays vertical.
        jitter: Polygon noise as a fraction of the polygon's size, to simulate a detector's errors in training.
        stride: Stride of the backbone, on whose map a sample's `letter_boxes` become `letter_cells`.
    """

    def __init__(
        self,
        size: int = 80,
        letter_sizes: Sequence[float] = (40,),
        straightened: bool = False,
        jitter: float = 0,
        stride: int = 8,
    ) -> None:
        self.size = size
        self.letter_sizes = letter_sizes
        self.straightened = straightened
        self.jitter = jitter
        self.stride = stride

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with `img` replaced by the squares, and `tallness` set to log(height / width)."""
        polygon = get_region_polygon(results)
        if self.jitter:
            polygon = jitter_polygon(polygon, self.jitter, box_probability=0.1, rng=np.random)
        low, high = polygon.min(0), polygon.max(0)
        margin = MARGIN_RATIO * (high - low).min() + 1
        crop, crop_points = crop_bounding_box(results['img'], np.vstack([low - margin, high + margin, polygon]))
        crop_polygon = crop_points[2:]
        planes = np.zeros((2, *crop.shape[:2]), np.uint8)
        planes[0] = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
        cv2.fillPoly(planes[1], [(crop_polygon * 4 - 2).clip(-1e6, 1e6).astype(np.int32)], (255,), shift=2)
        layers = [*planes]
        if 'letter_boxes' in results and len(self.letter_sizes) == 1:
            # Each pixel's page coordinates go through the same warp as the image.
            origin = polygon[0] - crop_polygon[0] + 0.5
            layers += [*(np.indices(crop.shape[:2], np.float32)[::-1] + origin[:, None, None]).astype(np.float32)]
        ring = repair_polygon(crop_polygon)[0] if self.straightened else None
        gray, mask, *coordinates = layers if ring is None else _rectify_layers(layers, ring)
        scale_noise = np.exp(np.random.normal(0.05, 4 * self.jitter)) if self.jitter else 1
        thickness = max(compute_thickness(to_shape(polygon)) / scale_noise, 1)
        sizes = [self._compute_target_size(gray.shape, letter_size / thickness) for letter_size in self.letter_sizes]
        if coordinates:
            (size,) = sizes
            grid = np.stack([self._resize_and_pad(plane, size, PADDING_COORDINATE) for plane in coordinates], 2)
            cell_centers = grid[self.stride // 2 :: self.stride, self.stride // 2 :: self.stride].reshape(-1, 2)
            cell_size = self.stride * max(gray.shape) / max(size)
            results['letter_cells'] = compute_cell_weights(results['letter_boxes'], cell_centers, cell_size)
        gray_squares, mask_squares = (
            np.vstack([self._resize_and_pad(plane, size, pad_value) for size in sizes])
            for plane, pad_value in ((gray, 128), (mask, 0))
        )
        results['img'] = cv2.merge([gray_squares, gray_squares, mask_squares])
        results.update(img_shape=gray_squares.shape, tallness=float(np.log(mask.shape[0] / mask.shape[1])))
        return results

    def _compute_target_size(self, shape: tuple[int, ...], scale: float) -> list[int]:
        """Return the (width, height) of `shape` at `scale`, reduced to fit the square, more along the longer axis."""
        sides = np.array(shape[::-1])
        scales = np.minimum(scale, self.size / sides)
        return np.maximum(sides * np.minimum(scales, MAX_ANISOTROPY * scales.min()), 1).astype(int).tolist()

    def _resize_and_pad(self, plane: np.ndarray, size: list[int], pad_value: float) -> np.ndarray:
        # INTER_AREA averages only if neither side grows, so downscaling and upscaling are separate steps.
        downscaled = cv2.resize(plane, np.minimum(plane.shape[::-1], size).tolist(), interpolation=cv2.INTER_AREA)
        left, top = ((self.size - side) // 2 for side in size)
        square = np.full((self.size, self.size), pad_value, plane.dtype)
        square[top : top + size[1], left : left + size[0]] = cv2.resize(downscaled, size)
        return square


def _rectify_layers(layers: list[np.ndarray], ring: np.ndarray) -> list[np.ndarray]:
    """Return each of `layers` resampled along the ribbon of the (P, 2) `ring`. Vertical text stays vertical."""
    ribbon = fit_ribbons(ring)[0]
    is_vertical = is_vertical_ribbon(ribbon)
    ribbon = orient_ribbon(ribbon, is_vertical)
    ribbon = ribbon + 2 * MARGIN_RATIO * (ribbon - ribbon.mean(0))
    extents = [compute_mean_height(ribbon), compute_arc_lengths(ribbon.mean(0))[-1]]
    height, width = np.clip(extents, 2, 2000).astype(int).tolist()
    strips = [rectify_ribbon(layer, ribbon, (height, width)) for layer in layers]
    return [cv2.rotate(strip, cv2.ROTATE_90_CLOCKWISE) if is_vertical else strip for strip in strips]
