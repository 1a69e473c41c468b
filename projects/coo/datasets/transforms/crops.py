"""Crop a region from its page and resize it, for recognition."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS
from PIL import Image

from nask_core.geometry.crops import crop_bounding_box


def estimate_character_size(text: str, polygon: np.ndarray) -> float:
    """Return the square root of the area of the (n, 2) `polygon` per character of `text`, in pixels; at least 1."""
    return max(cv2.contourArea(polygon.astype(np.float32)) / max(len(text), 1), 1) ** 0.5


def get_region_polygon(results: dict[str, Any]) -> np.ndarray:
    """Return the (n, 2) polygon of the recognition sample `results`, or its image's corners if it has none."""
    height, width = results['img'].shape[:2]
    image_corners = [0, 0, width, 0, width, height, 0, height]
    return np.reshape(results.get('gt_polygons', [image_corners])[0], (-1, 2)).astype(np.float64)


@TRANSFORMS.register_module()
class CropRegion(BaseTransform):
    """Crop a page to the bounding box of the sample's region.

    It must follow `LoadOCRAnnotations(with_polygon=True)`.

    Args:
        margin: Margin around the box, as a fraction of the box's short side.
    """

    def __init__(self, margin: float = 0) -> None:
        self.margin = margin

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with the crop as `img`, and the polygon in the crop's coordinates."""
        polygon = get_region_polygon(results)
        crop, polygon = crop_bounding_box(results['img'], polygon, self.margin * np.ptp(polygon, axis=0).min())
        results.update(img=crop.copy(), gt_polygons=[polygon.astype(np.float32).ravel()])
        results['img_shape'] = results['ori_shape'] = crop.shape[:2]
        return results


@TRANSFORMS.register_module()
class StretchCrop(BaseTransform):
    """Resize a crop to a fixed size with Pillow's bicubic filter, as TRBA's authors do.

    OpenCV's bicubic filter differs: it does not antialias when downscaling.

    Args:
        size: Output size in pixels, as (rows, columns).
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with `img` resized to `size`."""
        results['img'] = np.array(Image.fromarray(results['img']).resize(self.size[::-1], Image.Resampling.BICUBIC))
        results['img_shape'] = self.size
        return results
