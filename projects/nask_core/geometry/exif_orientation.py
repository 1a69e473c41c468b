"""Conversion between displayed and stored pixel coordinates, for the EXIF orientations 1 to 8."""

import numpy as np
from numpy.typing import ArrayLike


def get_display_size(stored_size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Return the displayed (width, height) of an image with `stored_size` and the EXIF `orientation`."""
    return stored_size[::-1] if orientation > 4 else stored_size


def to_stored_pixels(polygon: ArrayLike, stored_size: tuple[int, int], orientation: int) -> np.ndarray:
    """Return the displayed `polygon` as (N, 2) points in a file of `stored_size` (W, H) and `orientation`."""
    points = np.reshape(polygon, (-1, 2))[:, :: -1 if orientation > 4 else 1]
    is_axis_flipped = orientation in (2, 3, 7, 8), orientation in (3, 4, 6, 7)
    return np.where(is_axis_flipped, stored_size - points, points)
