"""Recognizes printed documents, where the rows are parallel and the ink shows what the detector missed."""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np
import shapely

from nask_core.geometry.polygons import to_shapes
from nask_core.geometry.resampling import downsample_for_resize
from nask_core.geometry.ribbons import compute_mean_height, ribbons_to_polygons
from nask_core.geometry.text_layout import UNIT_SQUARE, compute_direction
from nask_core.scene_text.crops import find_candidate_ribbons
from nask_core.scene_text.fragments import (
    MAX_CHARACTER_WIDTH,
    MIN_ASPECT_RATIO,
    MIN_TABLE_WORDS,
    MIN_TANGENT_ANGLE,
    MIN_WORD_ASPECT_RATIO,
    UNDETECTED_SCORE,
    Fragment,
    fit_box_ribbon,
)
from nask_core.scene_text.ink import MAX_RULE_THICKNESS, MIN_RULE_LENGTH
from nask_core.scene_text.line_ribbons import compute_aspect_ratio, compute_length, to_complex, to_points

MIN_LEVEL_FRACTION = 0.9  # of the words, parallel or perpendicular to the text direction
# Fragment counts, and the fraction of a document's pixels within `PLAIN_TOLERANCE` gray levels of the median.
PLAIN_FRACTION_BY_COUNT = (20, 40, 120), (0.8, 0.5, 0)
PLAIN_TOLERANCE = 12
SAMPLES_PER_SIDE = 100
MIN_SKEW_WORDS = 3
SKEW_CORRECTIONS = np.radians(sorted(np.arange(-20, 21) / 10, key=abs))  # the smallest wins a tie
INK_TEXT_HEIGHT = 20  # pixels; larger text is downscaled to this for the search for ink
BACKGROUND_STRIDE, BACKGROUND_KERNEL_SIZE = 3, 13  # the median filter spans two text heights
MAX_COVERED_INK_FRACTION = 0.4
MIN_INK_CONTRAST = 60  # gray levels
# Lengths are in text heights.
MIN_INK_SIDE, MAX_INK_HEIGHT, MAX_INK_WIDTH = 0.35, 1.4, 12
MIN_INK_HEIGHT, MAX_STROKE_HEIGHT = 0.15, 0.35
MAX_SIGN_HEIGHT = 0.9
MAX_ROW_OFFSET = 0.4
MAX_ROW_HEIGHT = 1.5
MAX_TOKEN_GAP = 0.7
MAX_COMPONENT_DENSITY = 3  # per squared text height; denser ink is a halftone or noise


def is_document_image(image: np.ndarray, fragments: Sequence[Fragment], text_direction: complex) -> bool:
    """Return whether the `fragments` of the gray `image` follow `text_direction`, and are dense or on paper."""
    ribbons = [fragment.candidates[0] for fragment in fragments if fragment.is_detected]
    words = [ribbon for ribbon in ribbons if compute_aspect_ratio(ribbon) > MIN_WORD_ASPECT_RATIO]
    angles = np.angle([(compute_direction(ribbon) / text_direction) ** 4 for ribbon in words]) / 4
    if (np.abs(angles) < MIN_TANGENT_ANGLE).sum() < MIN_LEVEL_FRACTION * len(words):
        return False
    samples = image[:: len(image) // SAMPLES_PER_SIDE + 1, :: image.shape[1] // SAMPLES_PER_SIDE + 1]
    plain_fraction = (np.abs(samples - np.median(samples)) < PLAIN_TOLERANCE).mean()
    return bool(plain_fraction >= np.interp(len(ribbons), *PLAIN_FRACTION_BY_COUNT))


def refine_row_direction(fragments: Sequence[Fragment], text_direction: complex) -> complex:
    """Return the direction near `text_direction` that aligns the centers of most `fragments` in rows.

    The words' own directions are accurate to about a degree, which is a whole row across a wide table.
    """
    boxes = [fit_box_ribbon(fragment.polygon, text_direction) for fragment in fragments]
    word_heights = [compute_mean_height(box) for box in boxes if compute_aspect_ratio(box) > MIN_ASPECT_RATIO]
    if len(word_heights) < MIN_SKEW_WORDS:
        return text_direction
    centers = np.array([to_complex(box).mean() for box in boxes]) / np.median(word_heights)
    directions = text_direction * np.exp(1j * SKEW_CORRECTIONS)
    row_distances = np.diff(np.sort((centers / directions[:, None]).imag))
    return directions[row_distances.clip(0, MAX_ROW_OFFSET).sum(1).argmin()]


def complete_fragments(image: np.ndarray, fragments: Sequence[Fragment], text_direction: complex) -> list[Fragment]:
    """Return `fragments` and those that only the ink of the gray `image` shows, with each sign at its row's height.

    `text_direction` is the direction of the rows.
    """
    ribbons = [fit_box_ribbon(fragment.polygon, text_direction) for fragment in fragments if fragment.is_detected]
    if not ribbons:
        return list(fragments)
    words = [ribbon for ribbon in ribbons if compute_aspect_ratio(ribbon) > MIN_ASPECT_RATIO]
    heights = np.array([compute_mean_height(ribbon) for ribbon in words])
    centers = np.array([to_complex(ribbon).mean() for ribbon in words]) / text_direction
    text_height = np.median([min(compute_mean_height(ribbon), 1.2 * compute_length(ribbon)) for ribbon in ribbons])
    if len(words) >= MIN_TABLE_WORDS:
        fragments = _remove_multi_row_fragments(fragments, text_direction, text_height)
    # The text map is too coarse to outline one character, so the ink replaces its small fragments.
    kept = [fragment for fragment in fragments if fragment.is_detected or fragment.is_elongated]
    boxes = _find_uncovered_ink(image, [fragment.polygon for fragment in kept], text_height)
    completed = []
    for fragment in kept + [Fragment(box, UNDETECTED_SCORE, find_candidate_ribbons(box), False) for box in boxes]:
        box = fit_box_ribbon(fragment.polygon, text_direction)
        offsets = centers - to_complex(box).mean() / text_direction
        row = np.flatnonzero(np.abs(offsets.imag) < MAX_ROW_OFFSET * heights)
        if len(row) and compute_aspect_ratio(box) < MIN_WORD_ASPECT_RATIO:
            nearest = row[np.abs(offsets[row]).argmin()]
            # Without the row's height, the crop of an equals sign looks like a Chinese character.
            size = np.array([compute_mean_height(box), compute_length(box)]) / heights[nearest]
            if MIN_INK_SIDE < size[0] < MAX_SIGN_HEIGHT and size[1] < MAX_CHARACTER_WIDTH:
                edges = 1j * (offsets[nearest].imag + np.array([[-0.5], [0.5]]) * heights[nearest]) * text_direction
                polygon = ribbons_to_polygons(to_points(to_complex(box.mean(0)[[0, -1]]) + edges))
                fragment = fragment._replace(polygon=polygon, candidates=find_candidate_ribbons(polygon))
        completed.append(fragment)
    return completed


def _remove_multi_row_fragments(
    fragments: Sequence[Fragment], text_direction: complex, text_height: float
) -> list[Fragment]:
    """Return `fragments` without those that span several rows, as in a tightly spaced column of numbers."""
    boxes = [fit_box_ribbon(fragment.polygon, text_direction) for fragment in fragments]
    heights, widths = np.array([(compute_mean_height(box), compute_length(box)) for box in boxes]).T
    is_detected = np.array([fragment.is_detected for fragment in fragments])
    is_tall = heights > MAX_ROW_HEIGHT * text_height
    is_removed = is_tall & ~is_detected
    shapes = to_shapes([fragment.polygon for fragment in fragments])
    for index in np.flatnonzero(is_tall & is_detected & (heights > widths)):
        # A vertical word has no adjacent characters, and a large character is adjacent to an equally high word.
        is_adjacent = shapely.distance(shapes[index], shapes) < MAX_TOKEN_GAP * text_height
        is_similar = is_detected & (MAX_ROW_HEIGHT * heights > heights[index])
        is_removed[index] = (is_adjacent & ~is_similar).any() and not (
            is_adjacent & is_similar & (widths > heights)
        ).any()
    return list(compress(fragments, ~is_removed))


def _find_uncovered_ink(image: np.ndarray, polygons: Sequence[np.ndarray], text_height: float) -> list[np.ndarray]:
    """Return a (4, 2) box around each character-sized cluster of ink in `image` that lies outside `polygons`."""
    scale = min(INK_TEXT_HEIGHT / text_height, 1)
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    gray = cv2.resize(downsample_for_resize(image, scale), size, interpolation=cv2.INTER_AREA)
    height = text_height * scale
    is_covered = np.zeros_like(gray)
    for polygon in polygons:
        cv2.fillPoly(is_covered, [np.rint(polygon * scale - 0.5).astype(np.int32)], 1)
    background = cv2.medianBlur(gray[::BACKGROUND_STRIDE, ::BACKGROUND_STRIDE], BACKGROUND_KERNEL_SIZE)
    ink = (cv2.absdiff(gray, cv2.resize(background, size)) > MIN_INK_CONTRAST).view(np.uint8)
    _, labels, statistics, centroids = cv2.connectedComponentsWithStats(ink)
    indices = np.flatnonzero(ink)
    ink_labels = labels.flat[indices]
    covered_areas = np.bincount(ink_labels, is_covered.flat[indices], len(statistics))
    is_uncovered = covered_areas <= MAX_COVERED_INK_FRACTION * statistics[:, cv2.CC_STAT_AREA]
    is_flat = statistics[:, cv2.CC_STAT_HEIGHT] < MAX_STROKE_HEIGHT * height
    strokes = np.zeros_like(ink)
    ink.flat[indices], strokes.flat[indices] = is_uncovered[ink_labels], (is_uncovered & is_flat)[ink_labels]
    # Only flat strokes, such as those of an equals sign, are joined vertically, so that adjacent rows stay apart.
    kernel = np.ones((1, 2 * round(height / 8) + 1), np.uint8)
    ink |= cv2.morphologyEx(strokes, cv2.MORPH_CLOSE, kernel.T)
    clusters = cv2.connectedComponentsWithStats(cv2.morphologyEx(ink, cv2.MORPH_CLOSE, kernel))[2][1:]
    boxes = clusters[:, :4]
    widths, heights = boxes[:, 2:].T / height
    is_rule = (widths > MIN_RULE_LENGTH) & (clusters[:, cv2.CC_STAT_AREA] / height**2 < MAX_RULE_THICKNESS * widths)
    is_character = (
        (np.maximum(widths, heights) > MIN_INK_SIDE) & (heights > MIN_INK_HEIGHT) & (heights < MAX_INK_HEIGHT)
    )
    boxes = boxes[is_character & ~is_rule & (widths < MAX_INK_WIDTH)]
    boxes = boxes[_compute_component_densities(boxes, centroids[is_uncovered], height) < MAX_COMPONENT_DENSITY]
    padding = 0.15 * height
    return [(box[:2] - padding + UNIT_SQUARE * (box[2:] + 2 * padding)) / scale for box in boxes]


def _compute_component_densities(boxes: np.ndarray, centroids: np.ndarray, text_height: float) -> np.ndarray:
    """Return (N,): the number of the (M, 2) `centroids` per squared `text_height` in and around each of `boxes`.

    `boxes` is (N, 4): left, top, width and height. All lengths are in pixels.
    """
    windows = shapely.box(*(boxes[:, :2] - text_height).T, *(boxes[:, :2] + boxes[:, 2:] + text_height).T)
    window_indices, _ = shapely.STRtree(shapely.points(centroids)).query(windows)
    return np.bincount(window_indices, minlength=len(boxes)) * text_height**2 / shapely.area(windows)
