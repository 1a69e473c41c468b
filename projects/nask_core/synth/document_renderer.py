"""Render synthetic screenshots and documents: small text in panels, with icons and separator lines."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nask_core.annotations.schema import Annotation
from nask_core.synth.random_generator import RandomGenerator
from nask_core.synth.scene_text_renderer import find_default_fonts, sample_pseudoword

Box = tuple[float, float, float, float]  # left, top, right, bottom
Color = tuple[int, ...]

FONT_SIZE_RANGE = 4, 40  # pixels in the output image
MIN_RENDER_SIZE = 10  # pixels; smaller text is rendered at this size or more, then downscaled like a screenshot
MIN_WORD_LEVEL_SIZE = 7  # pixels; smaller words merge visually, so each line is annotated as one region
BOX_MARGINS = np.array([-0.06, -0.12, 0.06, 0.12])  # ems between the glyphs and their annotation


@lru_cache(512)
def _load_font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


class DocumentRenderer:
    """Render text sampled from `words` (default: pseudowords) in the font files `fonts` (default: matplotlib's)."""

    def __init__(self, fonts: Sequence[Path] = (), words: Sequence[str] = ()) -> None:
        self.fonts = list(fonts or find_default_fonts())
        self.words = words

    def render_document(self, side: int, rng: RandomGenerator) -> tuple[np.ndarray, list[Annotation]]:
        """Return a (`side`, `side`, 3) BGR image sampled with `rng`, and word annotations that may extend beyond it."""
        font_size = rng.sample_log_uniform(*FONT_SIZE_RANGE)
        render_size = max(min(font_size * rng.sample_log_uniform(0.5, 2), 28), rng.uniform(MIN_RENDER_SIZE, 14))
        canvas_side = round(side * render_size / font_size)
        background = _sample_background_color(rng)
        canvas = Image.new('RGB', (canvas_side, canvas_side), background)
        draw, annotations = ImageDraw.Draw(canvas), []
        bounds = -2 * render_size, -render_size, canvas_side + 2 * render_size, canvas_side + render_size
        is_word_level = font_size >= MIN_WORD_LEVEL_SIZE
        for panel in _split_into_panels(bounds, 9 * render_size, rng):
            # Small text fills fewer panels, or one image would contain a thousand words.
            if rng.sample_bernoulli(min(0.9, font_size / 14)):
                annotations += self._render_panel(draw, panel, render_size, background, is_word_level, rng)
        interpolation = cv2.INTER_AREA if canvas_side > side and rng.sample_bernoulli(0.4) else cv2.INTER_LINEAR
        image = cv2.resize(np.asarray(canvas), (side, side), interpolation=interpolation)
        return image, [
            Annotation(annotation.polygon * side / canvas_side, annotation.text) for annotation in annotations
        ]

    def _render_panel(
        self,
        draw: ImageDraw.ImageDraw,
        panel: Box,
        font_size: float,
        background: Color,
        is_word_level: bool,
        rng: RandomGenerator,
    ) -> list[Annotation]:
        """Fill `panel` with text. Return an annotation for each word if `is_word_level`, and else for each line."""
        if rng.sample_bernoulli(0.3):
            background = _sample_background_color(rng)
        text_color = _sample_foreground_color(background, rng)
        border_color = _sample_foreground_color(background, rng) if rng.sample_bernoulli(0.3) else None
        draw.rectangle(panel, background, border_color)
        left, top, right, bottom = np.add(panel, font_size * rng.uniform(0.3, 1.2) * np.array([1, 1, -1, -1]))
        font_size *= rng.choice((1, 1, 1, 0.9, 1.2, 1.6))
        font, line_height = _load_font(rng.choice(self.fonts), round(font_size)), font_size * rng.uniform(1.1, 1.9)
        is_list, has_separators, annotations = rng.sample_bernoulli(0.35), rng.sample_bernoulli(0.15), []
        for y in np.arange(top, bottom - font_size, line_height):
            if has_separators:
                separator_y = y + (font_size + line_height) / 2 + 1
                draw.line((left, separator_y, right, separator_y), _sample_foreground_color(background, rng))
            if is_list and rng.sample_bernoulli(0.7):
                _render_icon(draw, left, y, font_size, _sample_foreground_color(background, rng), rng)
            max_words = rng.randint(1, 3) if is_list or rng.sample_bernoulli(0.1) else 40
            origin = left + 1.7 * font_size * is_list, y + 0.85 * font_size
            regions = self._render_line(draw, font, origin, right, max_words, text_color, rng)
            if regions and not is_word_level:
                boxes = np.array([box for box, _ in regions])
                line_box = np.array([*boxes[:, :2].min(0), *boxes[:, 2:].max(0)])
                regions = [(line_box, ' '.join(word for _, word in regions))]
            annotations += [
                Annotation((box + font_size * BOX_MARGINS)[[[0, 1], [2, 1], [2, 3], [0, 3]]], text)
                for box, text in regions
            ]
        return annotations

    def _render_line(
        self,
        draw: ImageDraw.ImageDraw,
        font: ImageFont.FreeTypeFont,
        origin: tuple[float, float],
        max_x: float,
        max_words: int,
        color: Color,
        rng: RandomGenerator,
    ) -> list[tuple[np.ndarray, str]]:
        """Render words from `origin`, on the baseline, up to `max_x`. Return the bounding box and text of each."""
        (x, baseline), regions = origin, []
        space_width = max(font.getlength(' '), 0.24 * font.size) * rng.choice((1, 1, 1, 1.4))
        for _ in range(max_words):
            word, position = self._sample_word(rng), (round(x), round(baseline))
            box = np.add(font.getbbox(word, anchor='ls'), position * 2)
            if box[2] > max_x:
                break
            draw.text(position, word, color, font, 'ls')
            regions.append((box, word))
            x = box[2] + space_width
        return regions

    def _sample_word(self, rng: RandomGenerator) -> str:
        if self.words:
            word = rng.choice(self.words)
        else:
            word = sample_pseudoword(rng).lower()[: rng.choice((1, 2, 3, 3, 4, 5, 12, 12, 12))]
            word = rng.choices([word, word.capitalize(), word.upper()], [14, 5, 1])[0]
        return word + (rng.choice(',,..:;)?') if rng.sample_bernoulli(0.12) else '')


def _split_into_panels(box: Box, min_size: float, rng: RandomGenerator) -> list[Box]:
    left, top, right, bottom = box
    splits_width = (right - left) * rng.uniform(0.3, 0.7) > bottom - top
    low, high = (left, right) if splits_width else (top, bottom)
    if high - low < min_size * (2 if splits_width else 1) * rng.uniform(1, 2.5):
        return [box]
    boundary = low + (high - low) * rng.uniform(0.3, 0.7)
    halves = (
        [(left, top, boundary, bottom), (boundary, top, right, bottom)]
        if splits_width
        else [(left, top, right, boundary), (left, boundary, right, bottom)]
    )
    return [panel for half in halves for panel in _split_into_panels(half, min_size, rng)]


def _sample_background_color(rng: RandomGenerator) -> Color:
    ranges = {'white': (245, 256), 'light': (205, 256), 'dark': (10, 60), 'any': (0, 256)}
    low, high = ranges[rng.sample_category(white=5, light=2, dark=2, any=1)]
    return tuple(rng.numpy.integers(low, high, 3).tolist())


def _sample_foreground_color(background: Color, rng: RandomGenerator) -> Color:
    extreme = 0 if np.mean(background) > 128 else 255
    base_color = rng.numpy.uniform(0, 255, 3) if rng.sample_bernoulli(0.3) else np.array(background)
    return tuple((base_color + (extreme - base_color) * rng.uniform(0.5, 1)).astype(int).tolist())


def _render_icon(
    draw: ImageDraw.ImageDraw, x: float, y: float, size: float, color: Color, rng: RandomGenerator
) -> None:
    bounding_circle = x + size / 2, y + size / 2, size * rng.uniform(0.2, 0.55)
    side_count, rotation = rng.choice((3, 4, 4, 5, 6, 16)), rng.choice((0, 0, 45, 90))
    draw.regular_polygon(bounding_circle, side_count, rotation, color if rng.sample_bernoulli(0.7) else None, color)
