"""Cropping and color conversion of images."""

import cv2
import numpy as np


def to_gray(image: np.ndarray) -> np.ndarray:
    """Return the BGR or grayscale `image` as (H, W) grayscale."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def crop_bounding_box(image: np.ndarray, polygon: np.ndarray, margin: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return a view of `image` around the (N, 2) `polygon`, and the polygon in that crop's coordinates.

    The crop is the bounding box plus `margin` pixels on each side, clipped to the image, and at least 1 x 1.
    """
    image_size = np.array(image.shape[1::-1])
    start = np.floor(polygon.min(0) - margin).clip(0, image_size - 1).astype(int)
    stop = np.ceil(polygon.max(0) + margin).clip(start + 1, image_size).astype(int)
    return image[start[1] : stop[1], start[0] : stop[0]], polygon - start
