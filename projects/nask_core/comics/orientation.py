"""Estimate a page's orientation, as the rotation at which its dialogue and its sound effects are recognized best."""

import math
import statistics
from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal

import cv2
import numpy as np

from nask_core.comics.recognition.backend import RecognitionBackend
from nask_core.comics.recognition.regions import recognize_regions
from nask_core.geometry.crops import crop_bounding_box, to_gray
from nask_core.geometry.quarter_turns import rotate_image, rotate_polygon

# The search for glyphs covers the middle of the image, after subsampling. The lengths are in subsampled pixels.
MAX_SHORT_SIDE, MAX_LONG_SIDE = 1400, 2400
MIN_GLYPH_SIZE, MAX_GLYPH_SIZE = 8, 64
MAX_INK_INTENSITY = 160
MAX_COMPONENT_COUNT = 600
GLYPH_SAMPLE_COUNT, REGION_SAMPLE_COUNT = 12, 6

# A page whose effects have this mean recognition score is upright without a test. A rotated one has about 0.25.
UPRIGHT_MEAN_SCORE, UPRIGHT_MEAN_SCORE_WITH_COLUMNS = 0.8, 0.5
# A rotation's evidence is the log ratio of its recognition scores to those of the unrotated image.
SCORE_SMOOTHING = 0.05  # limits one sample's evidence to 3, so that a single sideways effect cannot rotate a page
CONFIDENT_SCORE = 0.85
CONFIDENT_SAMPLE_EVIDENCE = -1  # assumed for a sample that reaches `CONFIDENT_SCORE` unrotated, to save three passes
COLUMN_EVIDENCE = -1.5  # the prior of every rotation if the dialogue runs in columns, as an upright manga's does
REJECTION_EVIDENCE, TENTATIVE_EVIDENCE, ACCEPTANCE_EVIDENCE, DECISIVE_EVIDENCE = -2.5, 1, 3, 5
REJECTION_SLOPE = 0.4  # for each sample, which ends the test early on a page that is illegible at every rotation


def estimate_quarter_turns(
    backend: RecognitionBackend,
    image: np.ndarray,
    polygons: Sequence[np.ndarray],
    scores: Sequence[float] = (),
    min_evidence: float = ACCEPTANCE_EVIDENCE,
) -> int:
    """Return the number of counterclockwise quarter turns, from 0 to 3, that make a page upright.

    This is a sequential probability ratio test, so an upright page usually needs few recognitions or none.

    Args:
        backend: The recognizer.
        image: The BGR page, with dark lines on a light background.
        polygons: The (n, 2) pixel coordinates of its sound effects, the most reliable first.
        scores: Their recognition scores in the unrotated `image`, if known.
        min_evidence: The log ratio by which a rotation must beat the unrotated `image`.
    """
    mean_score = statistics.fmean(scores or [0])
    if mean_score >= UPRIGHT_MEAN_SCORE:
        return 0
    glyphs, direction = find_dialogue_glyphs(image)
    has_columns = direction == 'columns'
    if (has_columns and mean_score >= UPRIGHT_MEAN_SCORE_WITH_COLUMNS) or (direction != 'rows' and not len(polygons)):
        return 0
    regions = list(zip_longest(polygons[:REGION_SAMPLE_COUNT], scores[:REGION_SAMPLE_COUNT]))
    samples = [
        sample for pair in zip_longest([(glyph, None) for glyph in glyphs], regions) for sample in pair if sample
    ]
    samples.sort(key=lambda sample: (sample[1] or 0) < CONFIDENT_SCORE)  # a confident region costs nothing

    evidence = dict.fromkeys((1, 2, 3), COLUMN_EVIDENCE * has_columns)
    for sample_index, (polygon, known_score) in enumerate(samples):
        score = _score_rotation(backend, image, polygon, 0) if known_score is None else known_score
        for quarter_turns in evidence:
            if score >= CONFIDENT_SCORE:
                evidence[quarter_turns] += CONFIDENT_SAMPLE_EVIDENCE
            else:
                rotated_score = _score_rotation(backend, image, polygon, quarter_turns)
                evidence[quarter_turns] += math.log((rotated_score + SCORE_SMOOTHING) / (score + SCORE_SMOOTHING))
        rejection_evidence = min(REJECTION_EVIDENCE + REJECTION_SLOPE * sample_index, TENTATIVE_EVIDENCE)
        cutoff = max(rejection_evidence, max(evidence.values()) - DECISIVE_EVIDENCE)
        evidence = {quarter_turns: value for quarter_turns, value in evidence.items() if value > cutoff}
        if not evidence or (len(evidence) == 1 and max(evidence.values()) > DECISIVE_EVIDENCE):
            break
    evidence[0] = min_evidence
    return max(evidence, key=evidence.__getitem__)


def _score_rotation(backend: RecognitionBackend, image: np.ndarray, polygon: np.ndarray, quarter_turns: int) -> float:
    """Return the recognition score of the (n, 2) `polygon` in `image`, both rotated by `quarter_turns`."""
    crop, crop_polygon = crop_bounding_box(image, polygon, np.ptp(polygon, axis=0).max())
    rotated_polygon = rotate_polygon(crop_polygon, (crop.shape[1], crop.shape[0]), quarter_turns)
    return recognize_regions(backend, rotate_image(crop, quarter_turns), [rotated_polygon])[0].score


def find_dialogue_glyphs(image: np.ndarray) -> tuple[list[np.ndarray], Literal['rows', 'columns'] | None]:
    """Return (4, 2) boxes around a few typeset characters in the BGR `image`, and their clear direction, if any.

    A glyph is a roughly square connected component that has a neighbor of its size in the same row or column.
    """
    step = math.ceil(min(image.shape[:2]) / MAX_SHORT_SIDE)
    top, left = (max(side - MAX_LONG_SIDE * step, 0) // 2 for side in image.shape[:2])
    gray = to_gray(image[top : image.shape[0] - top, left : image.shape[1] - left])
    if step > 1:
        gray = cv2.resize(gray, None, fx=1 / step, fy=1 / step)
    components = cv2.connectedComponentsWithStats((gray < MAX_INK_INTENSITY).view(np.uint8))[2][1:]
    extents = components[:, 2:4]
    sizes, fill_ratios = extents.max(1), components[:, 4] / extents.prod(1)
    is_candidate = (sizes >= MIN_GLYPH_SIZE) & (sizes <= MAX_GLYPH_SIZE) & (extents.min(1) > 0.6 * sizes)
    indices = np.flatnonzero(is_candidate & (fill_ratios > 0.15) & (fill_ratios < 0.65))
    indices = indices[np.argsort(-sizes[indices], kind='stable')][:MAX_COMPONENT_COUNT]
    extents, sizes = extents[indices], sizes[indices]
    centers = components[indices, :2] + extents / 2

    mean_sizes = (sizes[:, None] + sizes) / 2
    x_offsets, y_offsets = (np.abs(values[:, None] - values) / mean_sizes for values in centers.T)
    has_similar_size = np.abs(sizes[:, None] - sizes) < 0.3 * mean_sizes
    in_row, in_column = (
        has_similar_size & (across < 0.2) & (along > 0.85) & (along < 1.35)
        for along, across in ((x_offsets, y_offsets), (y_offsets, x_offsets))
    )
    indices = np.flatnonzero((in_row | in_column).any(1))
    # The larger half excludes furigana and parts of kanji. The stride skips the very largest, which are often kanji.
    indices = indices[: max(len(indices) // 2, GLYPH_SAMPLE_COUNT)][::-1]
    indices = indices[:: max(len(indices) // GLYPH_SAMPLE_COUNT, 1)][:GLYPH_SAMPLE_COUNT]
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    boxes = [(centers[index] + corners * (extents[index] / 2 + 1)) * step + (left, top) for index in indices]
    row_count, column_count = in_row.sum(), in_column.sum()
    return (
        boxes,
        'columns' if column_count > 2 * row_count + 2 else 'rows' if row_count > 2 * column_count + 2 else None,
    )
