"""Draws polygons on an image in a few milliseconds. MMOCR's visualizer takes longer than the detector."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

COLORS = [(80, 255, 0), (0, 215, 255), (255, 220, 0), (255, 90, 255), (40, 130, 255)]  # BGR
SUBPIXEL_BITS = 3


def draw_polygons(
    image: np.ndarray, polygons: Sequence[ArrayLike], colors: Sequence[Sequence[int]] = COLORS, is_thin: bool = False
) -> np.ndarray:
    """Return a copy of the BGR `image` with `polygons` (flat or paired x, y pixels) drawn in alternating `colors`.

    If `is_thin`, the lines are one pixel wide and have no border, so that they do not cover small text.
    """
    canvas = image.copy()
    line_width = 1 if is_thin else max(round(min(image.shape[:2]) / 400), 1)
    contours = [
        np.rint((np.reshape(polygon, (-1, 2)) - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32) for polygon in polygons
    ]
    if not is_thin:  # a bright line on a wider black one is visible on any background
        cv2.polylines(canvas, contours, True, (0, 0, 0), line_width + 2, cv2.LINE_AA, SUBPIXEL_BITS)
    for index, color in enumerate(colors):
        cv2.polylines(canvas, contours[index :: len(colors)], True, color, line_width, cv2.LINE_AA, SUBPIXEL_BITS)
    return canvas
