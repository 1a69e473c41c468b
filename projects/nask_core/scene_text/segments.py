"""Chains fragments into segments. A segment is the unit of recognition: a run of text without a wide gap."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from nask_core.geometry.chains import build_chains
from nask_core.geometry.polygons import to_shapes
from nask_core.geometry.ribbons import compute_mean_height, ribbons_to_polygons
from nask_core.geometry.text_layout import compute_direction, reverse_ribbon
from nask_core.scene_text.fragments import (
    MAX_CHARACTER_WIDTH,
    MIN_TABLE_WORDS,
    Fragment,
    fit_box_ribbon,
    select_ribbons,
)
from nask_core.scene_text.ink import MAX_EXTENSION, measure_ink_extension
from nask_core.scene_text.line_ribbons import (
    compute_aspect_ratio,
    compute_length,
    find_links,
    join_ribbons,
    slice_ribbon,
    to_complex,
)

# Lengths are in text heights.
MAX_GAP = 0.9
MAX_HEIGHT_RATIO = 1.7
END_MARGIN = 0.15
MAX_SEGMENT_LENGTH = 60
MAX_COVERED_FRACTION = 0.55  # of the area
# Lengths are in column widths.
MAX_COLUMN_GAP = 1.2
MAX_COLUMN_WIDTH_RATIO = 4
MIN_COLUMN_LENGTH = 2


class Segment(NamedTuple):
    """Consecutive fragments that are recognized as one crop."""

    fragments: list[Fragment]
    ribbon: np.ndarray  # (2, n, 2), through all the fragments
    is_column: bool = False  # whether `ribbon` runs down a stack of upright characters


def isolate_fragments(fragments: Sequence[Fragment], text_direction: complex) -> list[Segment]:
    """Return a segment for each of `fragments`, oriented by the image's `text_direction`."""
    ribbons = select_ribbons(fragments, text_direction, is_document=False)
    return [Segment([fragment], ribbon) for fragment, ribbon in zip(fragments, ribbons, strict=True)]


def chain_fragments(
    image: np.ndarray, fragments: Sequence[Fragment], text_direction: complex, is_document: bool
) -> list[Segment]:
    """Return the columns and the line segments of the `fragments` of the gray `image`.

    `text_direction` and `is_document` are as for `select_ribbons`.
    """
    ribbons = select_ribbons(fragments, text_direction, is_document)
    columns = _find_columns(fragments, ribbons, text_direction)
    segments = []
    for column in columns:
        members = [fragments[index] for index in column]
        points = np.concatenate([fragment.polygon for fragment in members])
        boxes = [fit_box_ribbon(fragment.polygon, 1j * text_direction) for fragment in members]
        direction = compute_direction(join_ribbons(boxes)) if len(members) > 2 else 1j * text_direction
        ribbon = fit_box_ribbon(points, direction)
        start, end = (
            compute_mean_height(ribbon) * measure_ink_extension(image, side, np.inf)
            for side in (reverse_ribbon(ribbon), ribbon)
        )
        segments.append(Segment(members, slice_ribbon(ribbon, -start, compute_length(ribbon) + end), is_column=True))
    remaining = sorted(set(range(len(fragments))).difference(*columns))
    segments += _chain_rows(image, [fragments[index] for index in remaining], [ribbons[index] for index in remaining])
    return _remove_covered_segments(segments) if is_document else segments


def _remove_covered_segments(segments: list[Segment]) -> list[Segment]:
    """Return `segments` without those that mostly repeat the text of more elongated ones."""
    shapes = to_shapes([ribbons_to_polygons(segment.ribbon) for segment in segments])
    aspect_ratios = np.array([compute_aspect_ratio(segment.ribbon) for segment in segments])
    first, second = shapely.STRtree(shapes).query(shapes, 'intersects')
    is_shorter = aspect_ratios[first] < aspect_ratios[second]
    first, second = first[is_shorter], second[is_shorter]
    covered_areas = np.bincount(first, shapely.area(shapely.intersection(shapes[first], shapes[second])), len(shapes))
    return list(compress(segments, covered_areas <= MAX_COVERED_FRACTION * shapely.area(shapes)))


def _chain_rows(image: np.ndarray, fragments: Sequence[Fragment], ribbons: Sequence[np.ndarray]) -> list[Segment]:
    """Return the segments of `fragments`, whose `ribbons` are joined across narrow gaps and across ink in `image`."""
    links = find_links(ribbons, MAX_EXTENSION, 2 * MAX_HEIGHT_RATIO)
    heights = np.array([compute_mean_height(ribbon) for ribbon in ribbons])
    min_heights, max_heights = np.sort([heights[links.first], heights[links.second]], axis=0)
    # An extension stops at the nearest fragment, so that no character is recognized twice.
    limits = np.full((2, len(ribbons)), np.inf)
    for side_limits, indices in zip(limits, (links.second, links.first), strict=True):
        np.minimum.at(side_limits, indices, (links.gaps * max_heights / heights[indices]).clip(0))
    is_similar = max_heights < MAX_HEIGHT_RATIO * min_heights
    is_joined = is_similar & (links.gaps < MAX_GAP)
    extensions = np.zeros((2, len(ribbons)))
    for side, indices in enumerate((links.second, links.first)):
        for index in np.setdiff1d(np.arange(len(ribbons)), indices[is_joined]):
            if limits[side, index] > END_MARGIN:
                ribbon = ribbons[index] if side else reverse_ribbon(ribbons[index])
                extensions[side, index] = measure_ink_extension(image, ribbon, limits[side, index])
    bridged_lengths = (
        extensions[1, links.first] * heights[links.first] + extensions[0, links.second] * heights[links.second]
    )
    is_joined |= is_similar & (bridged_lengths > 0) & (links.gaps - bridged_lengths / max_heights < END_MARGIN)
    extensions[extensions >= limits] = 0
    segments = []
    for chain in build_chains(links.first[is_joined], links.second[is_joined], links.scores[is_joined], len(ribbons)):
        for part in _split_long_chain(chain, ribbons):
            ribbon = join_ribbons([ribbons[index] for index in part])
            start, end = extensions[0, part[0]] * heights[part[0]], extensions[1, part[-1]] * heights[part[-1]]
            if start or end:
                ribbon = slice_ribbon(ribbon, -start, compute_length(ribbon) + end, ribbon.shape[1])
            segments.append(Segment([fragments[index] for index in part], ribbon))
    return segments


def _split_long_chain(chain: list[int], ribbons: Sequence[np.ndarray]) -> list[list[int]]:
    """Return `chain` in parts of at most `MAX_SEGMENT_LENGTH`, split at the widest gaps."""
    if len(chain) < 4 or sum(compute_aspect_ratio(ribbons[index]) for index in chain) < MAX_SEGMENT_LENGTH:
        return [chain]
    centers = to_complex(np.array([ribbons[index].mean(0) for index in chain]))
    gaps = ((centers[1:, 0] - centers[:-1, -1]) / compute_direction(ribbons[chain[len(chain) // 2]])).real
    quarter = len(chain) // 4
    split_index = quarter + int(gaps[quarter:-quarter].argmax()) + 1
    return _split_long_chain(chain[:split_index], ribbons) + _split_long_chain(chain[split_index:], ribbons)


def _find_columns(
    fragments: Sequence[Fragment], ribbons: Sequence[np.ndarray], text_direction: complex
) -> list[list[int]]:
    """Return the indices of the `fragments` in each stack of upright characters, from top to bottom."""
    boxes = [fit_box_ribbon(fragment.polygon, 1j * text_direction) for fragment in fragments]
    widths = np.array([compute_mean_height(box) for box in boxes])
    heights = np.array([compute_length(box) for box in boxes])
    rows = np.array([(to_complex(box).mean() / text_direction).imag for box in boxes])
    is_word = widths > MAX_CHARACTER_WIDTH * heights
    candidates = np.flatnonzero(~is_word)
    links = find_links([boxes[index] for index in candidates], MAX_COLUMN_GAP, MAX_COLUMN_WIDTH_RATIO)
    row_links = find_links(ribbons, MAX_GAP, MAX_HEIGHT_RATIO)
    row_gaps = np.full(len(fragments), np.inf)  # to the nearest fragment on either side, in pixels
    for indices in (row_links.first, row_links.second):
        np.minimum.at(row_gaps, indices, row_links.gaps * heights[indices])

    columns = []
    for chain in build_chains(links.first, links.second, links.scores, len(candidates)):
        column = candidates[chain]
        width = widths[column].max()
        if np.ptp(rows[column]) + heights[column[[0, -1]]].mean() < MIN_COLUMN_LENGTH * width:
            continue
        if len(column) == 1 and abs((compute_direction(ribbons[column[0]]) / text_direction).real) > 0.2:
            continue  # a narrow character, or a slanted or curved word
        gaps = np.diff(rows[column]) - (heights[column[1:]] + heights[column[:-1]]) / 2
        is_in_row = row_gaps[column] < (np.median(gaps) if len(gaps) else 0) + 0.1 * width
        is_in_row |= np.isfinite(row_gaps[column]) & (is_word.sum() >= MIN_TABLE_WORDS)
        # The digits in a table's column are stacked too, but share their rows with words.
        is_table_cell = (
            (np.abs(rows[column, None] - rows[is_word]) < 0.35 * heights[column, None])
            & (np.abs(np.log(heights[column, None] / heights[is_word])) < np.log(MAX_HEIGHT_RATIO))
        ).any(1)
        if is_in_row.mean() < 0.5 and is_table_cell.mean() < 0.5:
            columns.append(column.tolist())
    return columns
