"""Geometric augmentation with a single warp per crop, which is cheap relative to the network."""

import random
from collections import deque
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from nask.datasets.transforms.annotations import get_valid_polygons, set_clipped_polygons
from nask_core.geometry.polygons import compute_thickness, to_shape
from nask_core.geometry.quarter_turns import rotate_image, rotate_polygon
from nask_core.geometry.resampling import downsample_for_resize

RECENT_SAMPLE_COUNT = 40
CACHED_KEYS = 'img', 'gt_polygons', 'gt_ignored'


def _sample_log_uniform(low: float, high: float) -> float:
    return float(np.exp(np.random.uniform(np.log(low), np.log(high))))


@TRANSFORMS.register_module()
class RandomTextCrop(BaseTransform):
    """Scale, stretch, rotate and crop a sample with a single affine warp.

    Polygons are clipped to the crop, and slivers are marked as ignored. The sampled length of the image's shorter
    side is stored as the sample's `short_side`.

    Args:
        size: Side of the square crop, in pixels.
        short_side: Range in pixels from which the length of the image's shorter side is sampled, log-uniformly.
        max_stretch: Maximum factor by which the aspect ratio changes.
        angle_spread: Standard deviation of the rotation, in degrees.
        any_angle_share: Probability that the rotation is uniform over all angles instead.
        on_text_share: Probability that the crop is positioned around a region rather than uniformly.
        min_aspect: As for `ResizeShortSide`.
    """

    def __init__(
        self,
        size: int,
        short_side: tuple[float, float],
        max_stretch: float = 1.25,
        angle_spread: float = 8,
        any_angle_share: float = 0.05,
        on_text_share: float = 0.8,
        min_aspect: float = 1,
    ) -> None:
        self.size = size
        self.short_side = short_side
        self.max_stretch = max_stretch
        self.angle_spread = angle_spread
        self.any_angle_share = any_angle_share
        self.on_text_share = on_text_share
        self.min_aspect = min_aspect

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with a random crop of its image and annotations."""
        results['short_side'] = _sample_log_uniform(*self.short_side)
        height, width = results['img'].shape[:2]
        scale, polygons = results['short_side'] / min(width, height / self.min_aspect), get_valid_polygons(results)
        is_on_text = polygons and np.random.random() < self.on_text_share
        anchor = polygons[np.random.randint(len(polygons))] if is_on_text else None
        return self.crop_sample(results, (self.size, self.size), scale, anchor)

    def crop_sample(
        self, results: dict[str, Any], size: tuple[int, int], scale: float, anchor: np.ndarray | None
    ) -> dict[str, Any]:
        """Return `results` resized by `scale` and cropped to `size` = (width, height).

        The crop is positioned around the (n, 2) polygon `anchor`, or uniformly if that is `None`.
        """
        image, half_size = results['img'], np.array(size) / 2
        image_size = np.array(image.shape[1::-1], dtype=np.float64)
        linear = scale * self._sample_rotation_and_stretch()
        translation = half_size - linear @ self._sample_center(image_size, anchor, half_size / scale)

        source = downsample_for_resize(image, scale)
        source_linear = linear * (image_size / source.shape[1::-1])
        # Integer coordinates are pixel centers in OpenCV, and pixel corners in the annotations.
        matrix = np.column_stack([source_linear, translation + source_linear.sum(1) / 2 - 0.5])
        border_color = np.random.uniform(0, 255, 3).tolist()
        results['img'] = cv2.warpAffine(source, matrix, size, borderValue=border_color)
        results['img_shape'] = size[::-1]
        polygons = [polygon.reshape(-1, 2) @ linear.T + translation for polygon in results['gt_polygons']]
        set_clipped_polygons(results, polygons)
        return results

    def _sample_rotation_and_stretch(self) -> np.ndarray:
        is_uniform = np.random.random() < self.any_angle_share
        angle = np.radians(np.random.uniform(-180, 180) if is_uniform else np.random.normal(0, self.angle_spread))
        stretch = _sample_log_uniform(1 / self.max_stretch, self.max_stretch) ** 0.5
        return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [stretch, 1 / stretch]

    def _sample_center(self, image_size: np.ndarray, anchor: np.ndarray | None, half_size: np.ndarray) -> np.ndarray:
        """Return a random center for a crop of `half_size`, in the pixels of the original image."""
        # The inset keeps most of the crop on the image; the factor 0.9 lets the image's border appear in it.
        inset = np.minimum(0.9 * half_size, image_size / 2)
        if anchor is None:
            return np.random.uniform(inset, image_size - inset)
        box_min, box_max = anchor.min(0), anchor.max(0)
        max_offset = np.maximum(0.8 * (half_size - (box_max - box_min) / 2), 0.1 * half_size)
        return np.clip((box_min + box_max) / 2 + np.random.uniform(-max_offset, max_offset), inset, image_size - inset)


@TRANSFORMS.register_module()
class RandomQuarterTurn(BaseTransform):
    """Rotate a sample by a random multiple of 90 degrees.

    Args:
        sideways_share: Probability of a rotation by 90 degrees, split equally between the two directions.
        upside_down_share: Probability of a rotation by 180 degrees.
    """

    def __init__(self, sideways_share: float = 0.1, upside_down_share: float = 0.02) -> None:
        self.probabilities = (
            1 - sideways_share - upside_down_share,
            sideways_share / 2,
            upside_down_share,
            sideways_share / 2,
        )

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with its image and polygons rotated."""
        rotation_count = np.random.choice(4, p=self.probabilities)
        if rotation_count:
            size, quarter_turns = results['img'].shape[1::-1], -rotation_count  # the count is clockwise
            polygons = [polygon.reshape(-1, 2).astype(np.float64) for polygon in results['gt_polygons']]
            polygons = [rotate_polygon(polygon, size, quarter_turns) for polygon in polygons]
            image = rotate_image(results['img'], quarter_turns)
            results.update(img=image, img_shape=image.shape[:2])
            set_clipped_polygons(results, polygons)
        return results


@TRANSFORMS.register_module()
class StackTextStrips(BaseTransform):
    """Build a crop from horizontal strips, each around one word of the current sample or of a recent sample.

    It replaces `RandomTextCrop`. A crop then contains more words per pixel, including words close to an image border.

    Args:
        size: Side of the square crop, in pixels.
        strips: Minimum and maximum number of strips in a crop.
        min_height: A word's height is sampled between this many pixels and the height at which it fills its strip.
        scales: Minimum and maximum scale factor of a source image.
    """

    def __init__(
        self,
        size: int,
        strips: tuple[int, int] = (2, 4),
        min_height: float = 10,
        scales: tuple[float, float] = (0.2, 2.2),
    ) -> None:
        self.size = size
        self.strips = strips
        self.min_height = min_height
        self.scales = scales
        self.cropper = RandomTextCrop(size, (size, size), angle_spread=4, any_angle_share=0)
        self.recent_samples: deque[dict[str, Any]] = deque(maxlen=RECENT_SAMPLE_COUNT)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return a new sample whose top strip is cropped from `results`."""
        self.recent_samples.append({key: results[key] for key in CACHED_KEYS})
        relative_heights = np.random.uniform(1, 2, random.randint(*self.strips))
        edges = np.rint(np.cumsum([0, *relative_heights]) / relative_heights.sum() * self.size).astype(int)
        samples = [self.recent_samples[-1], *random.choices(self.recent_samples, k=len(relative_heights) - 1)]
        strips = [self._crop_strip(sample, int(height)) for sample, height in zip(samples, np.diff(edges), strict=True)]
        polygons = [
            (polygon.reshape(-1, 2) + np.array([0, top], np.float32)).ravel()
            for strip, top in zip(strips, edges[:-1], strict=True)
            for polygon in strip['gt_polygons']
        ]
        return {
            'img_path': results['img_path'],
            'img': np.concatenate([strip['img'] for strip in strips]),
            'img_shape': (self.size, self.size),
            'gt_polygons': polygons,
            'gt_ignored': np.concatenate([strip['gt_ignored'] for strip in strips]),
        }

    def _crop_strip(self, sample: dict[str, Any], strip_height: int) -> dict[str, Any]:
        polygons = get_valid_polygons(sample)
        anchor, scale = random.choice(polygons) if polygons else None, 1.0
        if anchor is not None:
            text_height = max(compute_thickness(to_shape(anchor)), 1)
            fill_scale = min(
                strip_height / max(np.ptp(anchor[:, 1]), 1), 1.2 * self.size / max(np.ptp(anchor[:, 0]), 1)
            )
            scale = np.clip(_sample_log_uniform(*sorted([self.min_height / text_height, fill_scale])), *self.scales)
        return self.cropper.crop_sample(dict(sample), (self.size, strip_height), scale, anchor)
