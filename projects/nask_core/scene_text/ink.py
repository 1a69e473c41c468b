"""Measures how far the text continues beyond a ribbon's ends, from the pixels of a plain background.

The detector omits signs, punctuation and lone characters. A fixed margin would recover them, but in a photo it also
adds clutter, which the recognizer transcribes as characters.
"""

import cv2
import numpy as np

from nask_core.geometry.ribbons import compute_mean_height
from nask_core.scene_text.crops import CROP_HEIGHT_RATIO, crop_ribbon
from nask_core.scene_text.line_ribbons import compute_length, slice_ribbon

STRIP_HEIGHT = 30  # pixels
# Lengths are in text heights.
MAX_EXTENSION = 4
MAX_INK_GAP = 0.75
MIN_RULE_LENGTH, MAX_RULE_THICKNESS = 1.5, 0.18  # of a horizontal rule; an em dash is shorter
REFERENCE_LENGTH = 2  # of the text that gives the colors of the ink and the background
MAX_BACKGROUND_DEVIATION = 0.15  # relative to the contrast of the text
MIN_INK_CONTRAST = 0.4


def measure_ink_extension(image: np.ndarray, ribbon: np.ndarray, max_extension: float) -> float:
    """Return how far the ink in the gray `image` continues beyond the end of `ribbon`, in text heights.

    The result is 0 unless the ink ends at a blank gap, or at `max_extension`, where the next text starts.
    """
    height, length = compute_mean_height(ribbon), compute_length(ribbon)
    reference_length = min(REFERENCE_LENGTH, length / height)
    search_length = min(max_extension, MAX_EXTENSION)
    strip_ribbon = slice_ribbon(ribbon, length - reference_length * height, length + search_length * height)
    strip = crop_ribbon(image, strip_ribbon, STRIP_HEIGHT, 0, cv2.INTER_LINEAR)
    columns_per_height = strip.shape[1] / (reference_length + search_length)
    end_column = max(round(reference_length * columns_per_height), 1)
    contrast = _normalize_contrast(strip, end_column)
    if contrast is None or end_column >= strip.shape[1]:
        return 0
    contrast = contrast[:, end_column:]
    margin = round(STRIP_HEIGHT * (1 - 1 / CROP_HEIGHT_RATIO) / 2) + 2
    is_ink = contrast > MIN_INK_CONTRAST
    # Neither a rule, across the line or along it, nor the edge of a sign is a character.
    is_obstacle = (is_ink.mean(0) > 0.9) | ((contrast < -MIN_INK_CONTRAST).mean(0) > 0.2)
    thicknesses = is_ink[margin:-margin].sum(0) / columns_per_height
    is_thin = (thicknesses > 0) & (thicknesses < MAX_RULE_THICKNESS)
    rule_kernel = np.ones((1, round(MIN_RULE_LENGTH * columns_per_height) | 1), np.uint8)
    is_obstacle |= cv2.morphologyEx(is_thin[None].view(np.uint8), cv2.MORPH_OPEN, rule_kernel, borderValue=0)[0] > 0
    stop_column = int(np.argmax(np.append(is_obstacle, True)))
    ink_stops = np.concatenate([[0], np.flatnonzero(is_ink[margin:-margin, :stop_column].any(0)) + 1])
    blank_lengths = np.diff(ink_stops, append=stop_column) / columns_per_height
    is_end = blank_lengths > MAX_INK_GAP
    if stop_column < len(is_obstacle):
        is_end[-1] = blank_lengths[-1] > 0.15
    elif not is_end.any() and max_extension <= MAX_EXTENSION:
        return max_extension
    if not is_end.any():
        return 0
    ink_stop = ink_stops[is_end.argmax()]
    blank = contrast[
        margin:-margin, ink_stop + 1 : min(ink_stop + round(MAX_INK_GAP * columns_per_height), stop_column)
    ]
    is_plain = blank.size and np.abs(blank).mean() < MAX_BACKGROUND_DEVIATION
    return ink_stop / columns_per_height if is_plain else 0


def _normalize_contrast(strip: np.ndarray, end_column: int) -> np.ndarray | None:
    """Return the gray `strip` with 0 for the background and 1 for the ink of its columns before `end_column`."""
    reference = strip[:, :end_column]
    _, is_bright = cv2.threshold(reference, 0, 1, cv2.THRESH_OTSU)
    bright_count = np.count_nonzero(is_bright)
    if bright_count in (0, reference.size):
        return None
    values, dark_count = np.sort(reference, None, 'stable'), reference.size - bright_count
    dark, bright = float(values[dark_count // 2]), float(values[dark_count + bright_count // 2])  # the medians
    border = is_bright[[0, 1, -2, -1]]
    is_light_background = np.count_nonzero(border) / border.size + bright_count / reference.size > 1
    background, ink = (bright, dark) if is_light_background else (dark, bright)
    return (strip - np.float32(background)) / (ink - background)
