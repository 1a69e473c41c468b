"""Rotated rectangles: (N, 5) rows of cx, cy, w and h in pixels, and the angle of the w side in radians."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from nask_core.geometry.ribbons import ROI_END_MARGIN_RATIO, ROI_HEIGHT_RATIO


def compute_min_area_rectangles(point_sets: Iterable[np.ndarray]) -> np.ndarray:
    """Return the minimum-area rectangle around each (P, 2) array in `point_sets`."""
    rectangles = [cv2.minAreaRect(points.astype(np.float32)) for points in point_sets]
    return np.array([(*center, *size, np.radians(angle)) for center, size, angle in rectangles]).reshape(-1, 5)


def normalize_rectangles(rectangles: np.ndarray) -> np.ndarray:
    """Return `rectangles` with w >= h and the angle in [-pi/2, pi/2), so that upright text stays upright."""
    cx, cy, width, height, angle = rectangles.T
    angle = (angle + np.where(width < height, np.pi, np.pi / 2)) % np.pi - np.pi / 2
    return np.stack([cx, cy, np.maximum(width, height), np.minimum(width, height), angle], 1)


def _add_roi_margin(rectangles: np.ndarray) -> np.ndarray:
    cx, cy, width, height, angle = normalize_rectangles(rectangles).T
    return np.stack([cx, cy, width + 2 * ROI_END_MARGIN_RATIO * height, ROI_HEIGHT_RATIO * height, angle], 1)


def to_rois(rectangles: Sequence[np.ndarray]) -> np.ndarray:
    """Return each image's `rectangles`, with a margin and the image's index, as (R, 6) float32 RoIs for GeoAlign."""
    rois = [
        np.insert(_add_roi_margin(image_rectangles), 0, image_index, axis=1)
        for image_index, image_rectangles in enumerate(rectangles)
    ]
    return np.concatenate(rois).astype(np.float32)


def jitter_rectangles(rectangles: np.ndarray, strength: float) -> np.ndarray:
    """Return `rectangles` randomly translated, scaled and rotated by about `strength` times their height."""
    cx, cy, width, height, angle = normalize_rectangles(rectangles).T
    noise = np.random.normal(0, strength, (5, len(rectangles))).clip(-2.5 * strength, 2.5 * strength)
    tangent_shift, normal_shift = 1.5 * noise[0] * height, noise[1] * height
    return np.stack(
        [
            cx + tangent_shift * np.cos(angle) - normal_shift * np.sin(angle),
            cy + tangent_shift * np.sin(angle) + normal_shift * np.cos(angle),
            width * np.exp(3 * noise[2] * np.minimum(height / width, 0.5)),
            height * np.exp(1.5 * noise[3]),
            angle + 1.5 * noise[4] * height / width,
        ],
        1,
    )
