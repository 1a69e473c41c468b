"""Collects an image's fragments: the detected regions, and the parts of the text map that they leave uncovered.

A fragment may be a word, part of one, or several. A direction is a unit vector x + iy, with y down.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from nask_core.geometry.ribbons import CHAIN_POINT_COUNT
from nask_core.geometry.text_layout import compute_direction
from nask_core.scene_text.crops import find_candidate_ribbons, sort_by_direction
from nask_core.scene_text.line_ribbons import compute_aspect_ratio, space_chain_points, to_complex, to_points
from nask_core.structures.detections import DetectionOutput

UNDETECTED_SCORE = 0.5  # of a fragment without a detection; every text cell exceeds this probability
MIN_ASPECT_RATIO = 2  # the shape of a shorter fragment does not indicate its axis
MAX_CHARACTER_ASPECT_RATIO = 4  # of a narrow upright character, such as I or 1
MAX_CHARACTER_WIDTH = 1.5  # in its own height
MAX_SHORT_ASPECT_RATIO = 1.6
MIN_WORD_ASPECT_RATIO = 2.5
MIN_TABLE_WORDS = 15  # among this many horizontal words, a stack of characters may be the digits of several rows
MAX_UPRIGHT_COSINE = 0.45
MAX_TANGENT_ANGLE = np.radians(70)
MAX_NEIGHBOR_DISTANCE = 1.3  # from a short fragment's center to a word's end, relative to the fragment's size
MIN_TANGENT_ANGLE = np.radians(12)  # a smaller deviation from the image's direction is noise
# Limits on an uncovered component of the text map, in its predicted text heights.
MIN_COMPONENT_WIDTH = 0.3
MIN_COMPONENT_SIDE = 0.55
MAX_COMPONENT_THICKNESS = 1.7
GRID_STEP_RATIO = 1.1  # cells are not exactly square, so a grid at their mean size would have holes


class Fragment(NamedTuple):
    """A region of text, before recognition."""

    polygon: np.ndarray  # (n, 2), in pixels
    score: float
    candidates: list[np.ndarray]  # the (2, n, 2) ribbons that fit `polygon`, those along its long axis first
    is_detected: bool = True  # False if it comes from the text map or from the ink

    @property
    def is_elongated(self) -> bool:
        """Return whether the shape indicates the axis of the text."""
        return compute_aspect_ratio(self.candidates[0]) > MIN_ASPECT_RATIO


def select_ribbons(fragments: Sequence[Fragment], text_direction: complex, is_document: bool) -> list[np.ndarray]:
    """Return the most likely ribbon of each of `fragments`, given the image's `text_direction`.

    A short fragment has no axis of its own, so it takes the direction of an adjacent word, or else of the image.
    If `is_document`, it always takes the latter.
    """
    ribbons = [sort_by_direction(fragment.candidates[:2], text_direction)[0] for fragment in fragments]
    aspect_ratios = np.array([compute_aspect_ratio(ribbon) for ribbon in ribbons])
    angles = np.abs(np.angle([compute_direction(ribbon) / text_direction for ribbon in ribbons]))
    # A single I or 1 is higher than it is wide, so its own ribbon would rotate it into a dash.
    is_narrow_character = (np.abs(np.cos(angles)) < MAX_UPRIGHT_COSINE) & (aspect_ratios < MAX_CHARACTER_ASPECT_RATIO)
    is_word = ~is_narrow_character & (aspect_ratios > MIN_WORD_ASPECT_RATIO)
    is_short = is_narrow_character | (aspect_ratios < MAX_SHORT_ASPECT_RATIO)
    if is_document:
        is_short, is_word = ~is_word, np.zeros_like(is_word)  # a slanted fragment is the detector's error
    words = [ribbons[index] for index in np.flatnonzero(is_word)]
    centers = to_complex(np.array(words).reshape(-1, 2, CHAIN_POINT_COUNT, 2).mean(1))
    span = CHAIN_POINT_COUNT // 2
    ends = np.concatenate([centers[:, 0], centers[:, -1]])
    tangents = np.concatenate([centers[:, span] - centers[:, 0], centers[:, -1] - centers[:, -span]])
    for index in np.flatnonzero(is_short):
        polygon, direction = fragments[index].polygon, text_direction
        distances = np.abs(ends - to_complex(polygon).mean())
        if len(ends) and distances.min() < MAX_NEIGHBOR_DISTANCE * np.ptp(polygon, axis=0).max():
            tangent = np.exp(1j * np.angle(tangents[distances.argmin()]))
            direction = (
                tangent
                if MIN_TANGENT_ANGLE < abs(np.angle(tangent / text_direction)) < MAX_TANGENT_ANGLE
                else direction
            )
        ribbons[index] = fit_box_ribbon(polygon, direction)
    return ribbons


def fit_box_ribbon(points: np.ndarray, direction: complex) -> np.ndarray:
    """Return the bounding box of the (n, 2) `points` as a ribbon that runs in `direction`."""
    aligned = to_complex(points) / direction
    x = space_chain_points(aligned.real)
    return to_points(np.array([x + 1j * aligned.imag.min(), x + 1j * aligned.imag.max()]) * direction)


def collect_fragments(output: DetectionOutput, use_text_map: bool) -> list[Fragment]:
    """Return a fragment for each detection in `output`, and if `use_text_map`, for the text cells outside them."""
    polygons, scores = output.detections.vertices, output.detections.scores
    fragments = [
        Fragment(polygon, score, find_candidate_ribbons(polygon))
        for polygon, score in zip(polygons, scores, strict=True)
    ]
    # Each inference pass has its own cell area.
    for cell_area in np.unique(output.text_cells[:, 3]) if use_text_map else ():
        cells = output.text_cells[output.text_cells[:, 3] == cell_area]
        boxes = list(_find_uncovered_boxes(cells, [fragment.polygon for fragment in fragments]))
        fragments += [Fragment(box, UNDETECTED_SCORE, find_candidate_ribbons(box), False) for box in boxes]
    return fragments


def _find_uncovered_boxes(cells: np.ndarray, polygons: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield a (4, 2) box around each text-shaped component of the (N, 4) `cells` of one pass outside `polygons`."""
    step = GRID_STEP_RATIO * np.sqrt(cells[0, 3])
    origin = cells[:, :2].min(0) - 2.5 * step
    columns, rows = ((cells[:, :2] - origin) // step).astype(int).T
    heights = np.zeros((rows.max() + 3, columns.max() + 3), np.float32)
    heights[rows, columns] = cells[:, 2] / step
    mask = (heights > 0).view(np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.rint((polygon - origin) / step - 0.5).astype(np.int32)], 0)
    # Opening removes the slivers along the edges of the polygons.
    mask = cv2.dilate(cv2.erode(mask, np.ones((2, 2), np.uint8), anchor=(0, 0)), np.ones((2, 2), np.uint8))
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        points = contour[:, 0]
        text_height = np.median(heights[points[:, 1], points[:, 0]])
        center, size, angle = cv2.minAreaRect(points)
        if max(size) + 1 < MIN_ASPECT_RATIO * (min(size) + 1):
            center, size, angle = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0), 0
        thickness, length = (np.sort(size) + 1) / text_height
        min_thickness = MIN_COMPONENT_WIDTH if length < MAX_COMPONENT_THICKNESS else MIN_COMPONENT_SIDE
        if length > MIN_COMPONENT_SIDE and min_thickness < thickness < MAX_COMPONENT_THICKNESS:
            corners = cv2.boxPoints((tuple(map(float, center)), tuple(np.add(size, 2.0).tolist()), angle))
            yield (corners + 0.5) * step + origin
