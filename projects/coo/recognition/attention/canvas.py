"""The transform that renders `coo-reader`'s input canvases, with its training augmentation."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from coo.datasets.transforms.crops import get_region_polygon
from coo.recognition.cell_supervision import compute_cell_weights
from nask_core.comics.recognition.canvas import render_views
from nask_core.comics.recognition.priors import compute_aspect_ratio
from nask_core.geometry.polygons import jitter_polygon

STRIDE = 8  # canvas pixels per cell of the encoder's feature map


@TRANSFORMS.register_module()
class CanvasCrop(BaseTransform):
    """Fit a region onto a square, tall or wide canvas.

    Each view has three channels: the grayscale region, twice so that MMOCR's tools can display it, and the polygon's
    mask. A sample's `letter_boxes` become `letter_cells`, and its aspect ratio is stored as `slenderness`.

    Args:
        views: A (scale, shear) pair per view, where a scale of 1 fills the canvas. The decoder pools its predictions
            over the views.
        distortion: Standard deviation of each entry of a random linear map, for training.
        jitter: Polygon noise as a fraction of the polygon's size, to simulate a detector's errors in training.
    """

    def __init__(
        self, views: Sequence[tuple[float, float]] = ((1, 0),), distortion: float = 0, jitter: float = 0
    ) -> None:
        self.views = views
        self.distortion = distortion
        self.jitter = jitter

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with `img` replaced by the (H, W, 3 * views) canvas of its region."""
        polygon = get_region_polygon(results)
        if self.jitter:
            polygon = jitter_polygon(polygon, self.jitter, box_probability=0.08, rng=random)
        linear_map = np.random.normal(np.eye(2), self.distortion) if self.distortion else np.eye(2)
        views = [(scale * (random.uniform(0.85, 1.03) if self.jitter else 1), shear) for scale, shear in self.views]
        planes, matrix = render_views(results['img'], polygon, views, linear_map)
        canvas_size = planes.shape[3], planes.shape[2]
        if 'letter_boxes' in results and len(self.views) == 1:
            results['letter_cells'] = _map_boxes_to_cells(results['letter_boxes'], matrix, canvas_size)
        results.update(
            img=np.dstack([*planes[:, [0, 0, 1]].reshape(-1, *planes.shape[2:])]),
            img_shape=canvas_size[::-1],
            slenderness=compute_aspect_ratio(polygon),
        )
        return results


def _map_boxes_to_cells(boxes: np.ndarray, matrix: np.ndarray, canvas_size: tuple[int, int]) -> np.ndarray:
    """Return the (characters, cells) weights of `boxes`, mapped by the 2 x 3 `matrix` onto a (width, height) canvas."""
    centers = boxes.mean(1) @ matrix[:, :2].T + matrix[:, 2]
    half_sizes = (boxes[:, 1] - boxes[:, 0]) / 2 * np.linalg.norm(matrix[:, :2], axis=1)
    grid_shape = canvas_size[1] // STRIDE, canvas_size[0] // STRIDE
    cell_centers = (np.indices(grid_shape)[::-1].reshape(2, -1).T + 0.5) * STRIDE
    return compute_cell_weights(np.stack([centers - half_sizes, centers + half_sizes], 1), cell_centers, STRIDE)
