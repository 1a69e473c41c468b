"""Render a region onto a fixed-size canvas, the input of `coo-reader`."""

from collections.abc import Sequence

import cv2
import numpy as np

from nask_core.geometry.crops import crop_bounding_box, to_gray
from nask_core.geometry.polygons import compute_thickness, to_shape

CANVAS_SIZES = (96, 96), (64, 144), (144, 64)  # width and height; all have the same number of feature cells
MARGIN_RATIO = 0.06  # of the region's thickness
MAX_ANISOTROPY = 1.45  # the ratio between the larger and the smaller of the two axes' scale factors
MAX_THICKNESS = 54  # pixels, so that a single character is not much larger than the characters of a word
MAX_ASPECT_RATIO = 7  # above this, a region's characters are too small on a canvas


def render_views(
    image: np.ndarray,
    polygon: np.ndarray,
    views: Sequence[tuple[float, float]],
    distortion: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Render a region once for each view, on the square, tall or wide canvas that fits its shape best.

    Args:
        image: A BGR or grayscale image.
        polygon: The region's (n, 2) pixel coordinates.
        views: For each view, the fraction of the canvas that the region fills, and a shear factor.
        distortion: A (2, 2) linear transform that is applied first.

    Returns:
        The (views, 2, H, W) uint8 canvases, whose channels are the grayscale region and its polygon's mask, and the
        last view's (2, 3) affine matrix from the image to the canvas.
    """
    distortion = np.eye(2) if distortion is None else distortion
    width, height = np.ptp(polygon @ distortion.T, axis=0) + 1
    canvas_size = min(CANVAS_SIZES, key=lambda size: abs(np.log(size[0] / size[1] * height / width)))
    canvases = []
    for fill_ratio, shear in views:
        matrix = _fit_affine_matrix(polygon, np.array([[1, shear], [shear, 1]]) @ distortion, canvas_size, fill_ratio)
        vertices = ((polygon @ matrix[:, :2].T + matrix[:, 2]) * 4 - 2).clip(-1e6, 1e6).astype(np.int32)
        mask = cv2.fillPoly(np.zeros(canvas_size[::-1], np.uint8), [vertices], (255,), shift=2)
        canvases.append([_warp_to_canvas(image, matrix, canvas_size), mask])
    return np.array(canvases), matrix


def _fit_affine_matrix(
    polygon: np.ndarray, linear_map: np.ndarray, canvas_size: tuple[int, int], fill_ratio: float
) -> np.ndarray:
    """Return the (2, 3) matrix that applies `linear_map`, then scales and centers `polygon` on the canvas."""
    mapped = polygon @ linear_map.T
    lower, upper, thickness = mapped.min(0), mapped.max(0), max(compute_thickness(to_shape(mapped)), 1)
    extent = upper - lower + 2 * MARGIN_RATIO * thickness + 2
    scales = np.minimum(np.array(canvas_size) / extent, MAX_THICKNESS / thickness)
    scales = np.minimum(scales, MAX_ANISOTROPY * scales.min()) * fill_ratio
    return np.column_stack([linear_map * scales[:, None], np.array(canvas_size) / 2 - scales * (lower + upper) / 2])


def _warp_to_canvas(image: np.ndarray, matrix: np.ndarray, canvas_size: tuple[int, int]) -> np.ndarray:
    inverse = cv2.invertAffineTransform(matrix)
    image_corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * canvas_size @ inverse[:, :2].T + inverse[:, 2]
    crop, crop_corners = crop_bounding_box(image, image_corners, 1)
    # warpAffine does not antialias and would drop thin lines, so the crop is first downsampled by area averaging.
    crop_size = np.array(crop.shape[1::-1])
    reduced_size = np.ceil(crop_size * np.minimum(1.15 * np.linalg.norm(matrix[:, :2], axis=0), 1)).astype(int)
    downsampled = cv2.resize(to_gray(crop), reduced_size.tolist(), interpolation=cv2.INTER_AREA)
    linear_map = matrix[:, :2] * crop_size / reduced_size
    # OpenCV puts a pixel's center at integer coordinates, whereas annotations put its corner there.
    translation = matrix[:, 2] + matrix[:, :2] @ (image_corners[0] - crop_corners[0]) + linear_map.sum(1) / 2 - 0.5
    return cv2.warpAffine(downsampled, np.column_stack([linear_map, translation]), canvas_size, borderValue=(128,))
