"""Evaluate a stroke mask against the ground-truth ink of text regions."""

from collections.abc import Iterable

import cv2
import numpy as np

TOLERANCE = 3  # radius in pixels of the band around the ink that is not evaluated


def count_stroke_pixels(mask: np.ndarray, ink: np.ndarray, region_mask: np.ndarray) -> np.ndarray:
    """Return four pixel counts: covered ink, total ink, spared background and total background.

    The predicted `mask`, the ground-truth `ink` and `region_mask` are (H, W) bool. Only `region_mask` is counted.
    """
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * TOLERANCE + 1,) * 2)
    foreground, background = ink & region_mask, region_mask & (cv2.dilate(ink.view(np.uint8), kernel) == 0)
    return np.array([(foreground & mask).sum(), foreground.sum(), (background & ~mask).sum(), background.sum()])


def aggregate_stroke_metrics(image_counts: Iterable[np.ndarray]) -> dict[str, float]:
    """Return the fractions of ink covered and of background spared, over `image_counts` from `count_stroke_pixels`."""
    covered, ink, spared, background = np.sum(list(image_counts), 0).tolist()
    return {'covered': covered / max(ink, 1), 'spared': spared / max(background, 1)}
