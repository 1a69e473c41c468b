"""Change the geometry of comic images and their polygons."""

import random
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from nask_core.annotations.schema import box_to_polygon


@TRANSFORMS.register_module()
class PolygonsToBoxes(BaseTransform):
    """Replace each polygon with its axis-aligned bounding box, as `regions='box'` does in `COODetDataset`.

    It must precede the geometric augmentations.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with the four corners of a box in place of each of `gt_polygons`."""
        rings = (polygon.reshape(-1, 2) for polygon in results['gt_polygons'])
        results['gt_polygons'] = [
            box_to_polygon(*ring.min(0), *ring.max(0)).astype(np.float32).ravel() for ring in rings
        ]
        return results


@TRANSFORMS.register_module()
class RandomWobble(BaseTransform):
    """Apply a smooth elastic distortion to a crop, leaving its annotations unchanged.

    Args:
        amount: Typical displacement, as a fraction of the crop's short side.
    """

    def __init__(self, amount: float = 0.03) -> None:
        self.amount = amount

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with a distorted `img`."""
        shape = np.array(results['img'].shape[:2])
        std = self.amount * shape.min() * random.uniform(0, 1.5)
        control_grid = np.random.normal(0, std, (*3 * shape // shape.min() + 1, 2))
        displacements = cv2.resize(control_grid.astype(np.float32), shape[::-1].tolist(), interpolation=cv2.INTER_CUBIC)
        coordinates = np.indices(shape.tolist(), np.float32)[::-1].transpose(1, 2, 0) + displacements
        results['img'] = cv2.remap(results['img'], coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return results
