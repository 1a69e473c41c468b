"""Refine a stroke mask by the connectivity of the dark pixels: complete the strokes, and remove the artwork's lines.

All arrays are (H, W), and cover one region and the artwork around it.
"""

import cv2
import numpy as np

MAX_DARK_INTENSITY = 180
CONFIDENT_PROBABILITY = 0.5
MIN_INSIDE_FRACTION = 0.2  # of a stroke's pixels, which must be in the polygon
MIN_CONFIDENT_FRACTION = 0.5  # of those, which must have `CONFIDENT_PROBABILITY`
MIN_DEPTH_RATIO = 0.3  # of the polygon's inradius; a stroke reaches this depth, and a line that grazes it does not
STROKE_PADDING = 2  # pixels, for the antialiasing

MIN_BALLOON_AREA_RATIO = 0.5  # of the polygon's area
MIN_BALLOON_SOLIDITY = 0.7  # its area over that of its convex hull
MIN_ENCLOSED_FRACTION = 0.75  # of the ink at `MIN_DEPTH_RATIO`, which a balloon must contain


def refine_stroke_mask(
    gray: np.ndarray,
    mask: np.ndarray,
    probabilities: np.ndarray,
    inside: np.ndarray,
    max_distance: float,
    max_line_width: int,
) -> np.ndarray:
    """Return the boolean `mask` with whole strokes, and without balloon outlines, panel borders and other lines.

    Args:
        gray: The uint8 image, with dark lines on a light background.
        mask: The network's boolean mask.
        probabilities: The network's ink probabilities.
        inside: The boolean mask of the region's polygon.
        max_distance: The distance from the polygon in pixels, beyond which a dark component is artwork.
        max_line_width: The width in pixels above which artwork is an area, where `mask` is left as it is.
    """
    depths, distances = (cv2.distanceTransform(area.view(np.uint8), cv2.DIST_L2, 3) for area in (inside, ~inside))
    is_dark, is_confident = gray < MAX_DARK_INTENSITY, probabilities > CONFIDENT_PROBABILITY
    is_deep_ink = is_dark & is_confident & (depths > MIN_DEPTH_RATIO * depths.max())
    is_excluded = _find_straight_lines(is_dark, max_distance, max_line_width)
    is_excluded |= _find_balloon_outline(is_dark, is_deep_ink, inside, max_line_width)
    is_dark &= ~is_excluded

    label_count, labels = cv2.connectedComponents(is_dark.view(np.uint8))
    areas, distant_areas, inside_areas, confident_areas = (
        np.bincount(labels[is_dark & pixels], minlength=label_count)
        for pixels in (is_dark, distances > max_distance, inside, inside & is_confident)
    )
    is_isolated = (distant_areas == 0) & (inside_areas > MIN_INSIDE_FRACTION * areas)
    is_stroke = (is_isolated & (confident_areas > MIN_CONFIDENT_FRACTION * inside_areas))[labels]
    is_artwork = is_dark & ~is_isolated[labels]
    is_line = is_artwork & ~_apply_morphology(is_artwork, cv2.MORPH_OPEN, max_line_width)
    is_attached_stroke = _select_components(is_artwork & mask, is_deep_ink)
    # Inside the polygon the network decides, since it tells a stroke from a line that crosses it.
    is_stroke_end = _select_components(is_stroke & (depths <= STROKE_PADDING), is_confident)
    padded_strokes = _apply_morphology(is_stroke_end | (is_stroke & mask), cv2.MORPH_DILATE, 2 * STROKE_PADDING + 1)
    return (mask | padded_strokes) & ~is_excluded & (is_attached_stroke | ~is_line)


def _apply_morphology(mask: np.ndarray, operation: int, height: int, width: int | None = None) -> np.ndarray:
    """Return the boolean `mask` after an OpenCV `operation` with a rectangular kernel, which is square by default."""
    kernel = np.ones((height | 1, (width or height) | 1), np.uint8)
    return cv2.morphologyEx(mask.astype(np.uint8), operation, kernel) > 0


def _select_components(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the connected components of `mask` that contain any of `seeds`."""
    label_count, labels = cv2.connectedComponents(mask.view(np.uint8))
    return (np.bincount(labels[mask & seeds], minlength=label_count) > 0)[labels]


def _find_straight_lines(is_dark: np.ndarray, min_length: float, max_width: int) -> np.ndarray:
    """Return the horizontal and vertical lines of `is_dark` that run at least `min_length` pixels from an edge."""
    lines = np.zeros_like(is_dark)
    for quarter_turns in range(4):
        runs = np.logical_and.accumulate(np.rot90(is_dark, quarter_turns), 1)
        runs[runs.sum(1) < min_length] = False
        np.rot90(lines, quarter_turns)[runs & ~_apply_morphology(runs, cv2.MORPH_OPEN, max_width, 1)] = True
    return lines


def _find_balloon_outline(
    is_dark: np.ndarray, is_ink: np.ndarray, inside: np.ndarray, max_line_width: int
) -> np.ndarray:
    """Return a band around the light area that surrounds `is_ink`, or none if that is not a balloon's interior."""
    label_count, labels = cv2.connectedComponents((~is_dark).view(np.uint8), connectivity=4)
    label = np.bincount(labels[inside & ~is_dark], minlength=label_count).argmax()
    if label == 0:
        return np.zeros_like(is_dark)
    contours, _ = cv2.findContours((labels == label).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    interior = cv2.drawContours(np.zeros(is_dark.shape, np.uint8), contours, -1, (1,), cv2.FILLED) > 0
    is_balloon = (
        (interior & inside).sum() > MIN_BALLOON_AREA_RATIO * inside.sum()
        and interior.sum() > MIN_BALLOON_SOLIDITY * cv2.contourArea(cv2.convexHull(contours[0]))
        and (interior & is_ink).sum() > MIN_ENCLOSED_FRACTION * is_ink.sum()
    )
    # The closing restores the strokes that touch the outline.
    interior = _apply_morphology(interior, cv2.MORPH_CLOSE, max_line_width)
    return is_balloon & ~interior & _apply_morphology(interior, cv2.MORPH_DILATE, max_line_width + 2)
