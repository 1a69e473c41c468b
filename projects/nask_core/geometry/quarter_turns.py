"""Rotation of images and polygons by multiples of 90 degrees, counterclockwise on screen as in `numpy.rot90`."""

import cv2
import numpy as np

_ROTATION_CODES = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def rotate_image(image: np.ndarray, quarter_turns: int) -> np.ndarray:
    """Return `image` rotated by `quarter_turns`, or `image` itself for a multiple of 4."""
    return cv2.rotate(image, _ROTATION_CODES[quarter_turns % 4]) if quarter_turns % 4 else image


def rotate_size(size: tuple[float, float], quarter_turns: int) -> tuple[float, float]:
    """Return the width and height of an image of `size` after `quarter_turns`."""
    return (size[1], size[0]) if quarter_turns % 2 else size


def rotate_polygon(polygon: np.ndarray, size: tuple[float, float], quarter_turns: int) -> np.ndarray:
    """Return the (n, 2) `polygon` after its image, whose width and height are `size`, is rotated by `quarter_turns`."""
    for turn_index in range(quarter_turns % 4):
        polygon = np.column_stack([polygon[:, 1], size[turn_index % 2] - polygon[:, 0]])
    return polygon
