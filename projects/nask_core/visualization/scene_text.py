"""Draws recognized scene text: the image with each word's polygon, and a panel with each text at its position."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from nask_core.geometry.ribbons import compute_arc_lengths, compute_mean_height, fit_ribbons, interpolate_columns
from nask_core.geometry.text_layout import is_vertical_ribbon, orient_ribbon
from nask_core.structures.scene_text import SceneText
from nask_core.visualization.glyphs import MAX_FONT_SIZE, draw_glyph, measure_advances, render_glyph
from nask_core.visualization.polygons import COLORS, draw_polygons

# Font sizes, in pixels.
MIN_FONT_SIZE = 8  # a text overflows its polygon rather than shrink further
LEGIBLE_FONT_SIZE = 14
MAX_THIN_OUTLINE_FONT_SIZE = 32
SMALL_TEXT_PERCENTILE = 20

MAX_SCALE_FACTOR = 3
# An image is upscaled at most to this size, and a larger one is downscaled toward it while its text stays legible.
MAX_AREA, MAX_SIDE = 6_000_000, 8000  # pixels
MAX_SIDE_BY_SIDE_ASPECT_RATIO = 1.6  # the panel of a wider image goes below it

SPACE_WIDTH = 0.3  # relative to the font size
MIN_ROTATION = 5  # degrees; rotation blurs a glyph
MIN_COLUMN_PITCH = 0.85  # in text heights; a rotated Latin word has less length per character
ROTATED_IN_COLUMN = frozenset('ー—…～()「」『』【】《》\uff08\uff09')
FILL_COLORS = (255 - 0.16 * (255 - np.array(COLORS))).round().tolist()


class _LineLayout(NamedTuple):
    """The positions and the size of one line's texts, in the image's pixels."""

    texts: list[str]
    center_line: np.ndarray  # (P, 2), in reading direction
    spans: np.ndarray  # (len(texts), 2): the arc lengths along `center_line` at which each word starts and stops
    font_size: float
    is_column: bool  # whether the characters are upright and stacked


def draw_scene_text(image: np.ndarray, scene_text: SceneText) -> np.ndarray:
    """Return the BGR `image` with the polygons of `scene_text`, joined to an equally large panel with its texts.

    The panel is to the right of the image, or below a wide one. Both are rescaled if that makes small text legible.
    """
    polygons = [np.reshape(polygon, (-1, 2)) for polygon in scene_text.polygons]
    layouts = [
        _compute_line_layout(
            np.reshape(line.polygon, (-1, 2)),
            [polygons[index] for index in line.regions],
            [scene_text.texts[index] for index in line.regions],
        )
        for line in scene_text.lines
    ]
    small_font_size = np.percentile([layout.font_size for layout in layouts] or [MAX_FONT_SIZE], SMALL_TEXT_PERCENTILE)
    scale_factor = _select_scale_factor(image, small_font_size)
    if scale_factor != 1:
        size = [max(round(side * scale_factor), 1) for side in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC if scale_factor > 1 else cv2.INTER_AREA)
        polygons = [polygon * scale_factor for polygon in polygons]

    panel = np.full_like(image, 255)
    for index, polygon in enumerate(polygons):
        cv2.fillPoly(panel, [np.rint(polygon).astype(np.int32)], FILL_COLORS[index % len(FILL_COLORS)])
    text_layer = np.zeros(image.shape[:2], np.uint8)
    for layout in layouts:
        _draw_line(text_layer, layout, scale_factor)
    cv2.subtract(panel, cv2.cvtColor(text_layer, cv2.COLOR_GRAY2BGR), panel)

    overlay = draw_polygons(image, polygons, is_thin=small_font_size * scale_factor < MAX_THIN_OUTLINE_FONT_SIZE)
    axis = 0 if image.shape[1] > MAX_SIDE_BY_SIDE_ASPECT_RATIO * len(image) else 1
    panel.swapaxes(0, axis)[0] = 128  # a divider
    return np.concatenate([overlay, panel], axis)


def _select_scale_factor(image: np.ndarray, font_size: float) -> float:
    """Return the factor by which to resize `image`, whose small text has `font_size` pixels."""
    height, width = image.shape[:2]
    size_limit = min(math.sqrt(MAX_AREA / (height * width)), MAX_SIDE / max(height, width))
    legible_factor = math.ceil(4 * LEGIBLE_FONT_SIZE / max(font_size, 1)) / 4
    return float(np.clip(legible_factor, min(size_limit, 1), np.clip(size_limit, 1, MAX_SCALE_FACTOR)))


def _compute_line_layout(line_polygon: np.ndarray, polygons: list[np.ndarray], texts: list[str]) -> _LineLayout:
    """Return the layout of one line's `texts`, given their (N, 2) `polygons` and the (N, 2) `line_polygon`."""
    character_count = sum(map(len, texts))
    ribbon = _fit_line_ribbon(line_polygon, character_count)
    center_line, height = ribbon.mean(0), compute_mean_height(ribbon)
    line_string = shapely.LineString(center_line)
    positions = [shapely.line_locate_point(line_string, shapely.points(polygon)) for polygon in polygons]
    spans = np.array([(values.min(), values.max()) for values in positions])
    if spans[0].mean() > spans[-1].mean():  # the line runs leftward or upward
        center_line, spans = center_line[::-1], line_string.length - spans[:, ::-1]

    length = np.ptp(spans) - (spans[1:, 0] - spans[:-1, 1] - SPACE_WIDTH * height).clip(0).sum()  # less any wide gaps
    is_column = is_vertical_ribbon(ribbon) and length > MIN_COLUMN_PITCH * height * character_count
    em_count = character_count if is_column else measure_advances(''.join(texts), MAX_FONT_SIZE).sum() / MAX_FONT_SIZE
    # A lone character may be wider than its polygon.
    font_size = height if character_count < 2 else min(height, length / (em_count + SPACE_WIDTH * (len(texts) - 1)))
    return _LineLayout(texts, center_line, spans, font_size, is_column)


def _fit_line_ribbon(polygon: np.ndarray, character_count: int) -> np.ndarray:
    """Return the ribbon along which the (N, 2) `polygon` is read, running rightward or downward."""
    if character_count == 1:  # the longer side of a character is no evidence of its direction
        (left, top), (right, bottom) = polygon.min(0), polygon.max(0)
        return np.array([[(left, top), (right, top)], [(left, bottom), (right, bottom)]], float)
    ribbon, crosswise = fit_ribbons(polygon)
    aspect_ratio = compute_arc_lengths(ribbon.mean(0))[-1] / max(compute_mean_height(ribbon), 1)
    if is_vertical_ribbon(ribbon) and aspect_ratio < 1.7:  # two or three narrow characters
        ribbon = crosswise
    return orient_ribbon(ribbon, is_vertical_ribbon(ribbon, 3))


def _compute_character_positions(advances: list[np.ndarray], spans: np.ndarray, space: float) -> np.ndarray:
    """Return the arc length of each character's center, given each word's character `advances`, all in pixels.

    A word is centered on its row of `spans`, and moves only to stay inside the line and `space` from its neighbors.
    """
    widths = np.array([word_advances.sum() for word_advances in advances])
    packed_starts = np.cumsum(widths + space) - widths - space
    shifts = spans.mean(1) - widths / 2 - packed_starts
    # No two words overlap if the shifts never decrease.
    shifts = (np.maximum.accumulate(shifts) + np.minimum.accumulate(shifts[::-1])[::-1]) / 2
    min_shift, max_shift = spans.min(), spans.max() - packed_starts[-1] - widths[-1]
    overflow = max(min_shift - max_shift, 0) / 2
    starts = np.rint(packed_starts + shifts.clip(min_shift - overflow, max_shift + overflow))
    return np.concatenate([start + row.cumsum() - row + row // 2 for start, row in zip(starts, advances, strict=True)])


def _draw_line(layer: np.ndarray, layout: _LineLayout, scale_factor: float) -> None:
    """Draw `layout`, enlarged by `scale_factor`, on the (H, W) coverage `layer`."""
    font_size = int(np.clip(layout.font_size * scale_factor, MIN_FONT_SIZE, MAX_FONT_SIZE))
    center_line, spans = layout.center_line * scale_factor, layout.spans * scale_factor
    advances = [
        np.full(len(text), (stop - start) / len(text)) if layout.is_column else measure_advances(text, font_size)
        for text, (start, stop) in zip(layout.texts, spans, strict=True)
    ]
    positions = _compute_character_positions(advances, spans, SPACE_WIDTH * font_size)

    # The center line is extended at both ends, for a text that overflows it.
    extension = np.ptp(positions) + font_size
    end_offsets = center_line[[0, -1]] - center_line[[1, -2]]
    end_offsets *= extension / np.linalg.norm(end_offsets, axis=1, keepdims=True).clip(1e-6)
    center_line = np.vstack([center_line[0] + end_offsets[0], center_line, center_line[-1] + end_offsets[1]])
    arc_lengths = compute_arc_lengths(center_line) - extension
    before, centers, after = (
        interpolate_columns(center_line, arc_lengths, positions + offset) for offset in (-font_size, 0, font_size)
    )
    characters = ''.join(layout.texts)
    angles = np.rint(np.angle((after - before) @ [1, 1j], deg=True))
    if layout.is_column:
        angles *= [character in ROTATED_IN_COLUMN for character in characters]
    elif (np.abs(angles) < MIN_ROTATION).all():
        angles[:] = 0
    for character, (x, y), angle in zip(characters, np.floor(centers + 0.5).tolist(), angles.tolist(), strict=True):
        draw_glyph(layer, render_glyph(character, font_size, int(angle)), (int(x), int(y)))
