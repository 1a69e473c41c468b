"""Antialiasing for image resizing."""

import cv2
import numpy as np


def downsample_for_resize(image: np.ndarray, scale: float) -> np.ndarray:
    """Return `image` halved until a bilinear resize to `scale` times its original size would skip no pixels."""
    # Repeated halving is much faster than INTER_AREA.
    while scale < 0.5 and min(image.shape[:2]) > 1:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
        scale *= 2
    return image
