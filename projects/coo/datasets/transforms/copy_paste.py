"""Augment detection crops by pasting real effects from other pages."""

import random
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from coo.datasets.pages import LabeledPage, compute_title_weights, read_labeled_pages
from nask.datasets.transforms.annotations import append_annotations
from nask_core.geometry.crops import crop_bounding_box, to_gray
from nask_core.geometry.polygons import compute_thickness, to_shape, to_shapes
from nask_core.geometry.resampling import downsample_for_resize

FEATHER_WIDTH = 6  # source pixels around a polygon, over which a patch's alpha falls to 0
MIN_THICKNESS = 12  # pixels; no patch is pasted thinner
MAX_ATTEMPTS = 4


class Patch(NamedTuple):
    """Hold a region copied from a page: an effect, or a background area as a negative example."""

    pixels: np.ndarray  # (H, W, 2) uint8: gray and alpha
    polygon: np.ndarray  # (n, 2), in the coordinates of `pixels`
    page_short_side: float
    is_effect: bool


@TRANSFORMS.register_module()
class PasteEffects(BaseTransform):
    """Paste real sound effects from labeled pages between the existing regions of a crop.

    Background patches of the same shapes are pasted too, so that a seam alone does not identify an effect.
    It must follow `RandomTextCrop`, which sets `short_side`.

    Args:
        pages: Annotation file of labeled pages. Its image paths are relative to its directory.
        effects: Mean number of effects to paste.
        sizes: Range of a pasted effect's scale, relative to its size at the crop's resolution.
    """

    def __init__(self, pages: str, effects: float = 1, sizes: tuple[float, float] = (0.5, 1.7)) -> None:
        self.mean_effect_count = effects
        self.scale_range = sizes
        rng = np.random.default_rng(0)
        titled_patches = [
            (page.effects.book, patch) for page in read_labeled_pages(pages) for patch in _extract_patches(page, rng)
        ]
        self.patches = [patch for _, patch in titled_patches]
        self.weights = compute_title_weights([title for title, _ in titled_patches])
        self.effect_fraction = sum(patch.is_effect for patch in self.patches) / max(len(self.patches), 1)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with the patches in a grayscale `img`, and the pasted effects' polygons appended."""
        image = to_gray(results['img']).copy()
        occupied_shapes, effect_polygons = [*to_shapes(results['gt_polygons'])], []
        # There is nothing to paste if every labeled effect overlaps another.
        count = np.random.poisson(self.mean_effect_count / self.effect_fraction) if self.effect_fraction else 0
        for patch in random.choices(self.patches, self.weights, k=count) if count else ():
            scale = results['short_side'] / patch.page_short_side
            matrix = self._sample_placement(patch, scale, image.shape, occupied_shapes)
            if matrix is not None:
                _blend_patch(image, patch.pixels, matrix)
                polygon = patch.polygon @ matrix[:, :2].T + matrix[:, 2]
                occupied_shapes.append(to_shape(polygon))
                effect_polygons += [polygon] * patch.is_effect
        append_annotations(results, effect_polygons)
        results['img'] = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
        return results

    def _sample_placement(
        self, patch: Patch, scale: float, image_shape: tuple[int, ...], occupied_shapes: list[shapely.Geometry]
    ) -> np.ndarray | None:
        """Return a (2, 3) affine matrix that keeps `patch` off `occupied_shapes`, or None after `MAX_ATTEMPTS`."""
        size = np.array(image_shape[::-1])
        min_scale = MIN_THICKNESS / compute_thickness(to_shape(patch.polygon))
        scale = max(scale * np.exp(random.uniform(*np.log(self.scale_range))), min_scale)
        scale = min(scale, size.min() / np.ptp(patch.polygon, axis=0).max())
        linear = scale * np.random.normal(np.eye(2), 0.13)
        for _ in range(MAX_ATTEMPTS):
            shift = np.random.uniform(0.12, 0.88, 2) * size - linear @ patch.polygon.mean(0)
            distances = shapely.distance(to_shape(patch.polygon @ linear.T + shift), occupied_shapes)
            if not (distances < FEATHER_WIDTH * scale).any():
                return np.column_stack([linear, shift])
        return None


def _extract_patches(page: LabeledPage, rng: np.random.Generator) -> list[Patch]:
    """Return a patch for each effect on `page` that overlaps no other, and background patches of the same shapes."""
    image = page.read_gray() if page.effects.polygons else np.empty(0)
    shapes, patches = to_shapes([*page.effects.polygons, *page.ignored]), []
    for polygon, shape in zip(page.effects.polygons, shapes, strict=False):
        if shape.is_empty:
            continue
        max_offset = np.maximum(image.shape[::-1] - np.ptp(polygon, axis=0), 0)
        background_polygon = polygon - polygon.min(0) + rng.uniform(0, max_offset)
        if (shapely.area(shapely.intersection(shape, shapes)) > 0.03 * shape.area).sum() == 1:
            patches.append(Patch(*_crop_with_alpha(image, polygon), min(image.shape), True))
        if not (shapely.distance(to_shape(background_polygon), shapes) < FEATHER_WIDTH).any():
            patches.append(Patch(*_crop_with_alpha(image, background_polygon), min(image.shape), False))
    return patches


def _crop_with_alpha(image: np.ndarray, polygon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    crop, crop_polygon = crop_bounding_box(image, polygon, FEATHER_WIDTH)
    outside = cv2.fillPoly(np.ones_like(crop), [crop_polygon.astype(np.int32)], (0,))
    alpha = np.clip(1.3 - 1.3 * cv2.distanceTransform(outside, cv2.DIST_L2, 3) / FEATHER_WIDTH, 0, 1)
    return np.dstack([crop, (255 * alpha).astype(np.uint8)]), crop_polygon


def _blend_patch(image: np.ndarray, pixels: np.ndarray, matrix: np.ndarray) -> None:
    downsampled = downsample_for_resize(pixels, abs(np.linalg.det(matrix[:, :2])) ** 0.5)
    matrix = matrix * (*np.divide(pixels.shape[1::-1], downsampled.shape[1::-1]), 1)
    gray, alpha = cv2.split(cv2.warpAffine(downsampled, matrix, image.shape[::-1], borderValue=(255, 0)))
    weights = alpha * np.float32(1 / 255)
    image[:] = cv2.blendLinear(gray, image, weights, 1 - weights)
