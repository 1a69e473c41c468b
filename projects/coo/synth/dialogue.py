"""Render typeset dialogue and speech balloons, which are hard negatives for a sound effect detector."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nask_core.synth.random_generator import RandomGenerator
from nask_core.visualization.fonts import FONT_PATH

EM_SIZE = 48  # pixels per character before resizing
MAX_HALO_WIDTH = 7  # pixels
MAX_BALLOON_RADIUS_RATIO = 1.8  # a balloon's spikes extend this far, relative to the box that it encloses
HIRAGANA = 'あいうえおかがきくけこさしじすせそただちっつてでとどなにねのはばまみめもゃやよらりるれろわをん'
KATAKANA = 'アイウカガキクコサシスタッテトドナハバパフマラリルレロン'
KANJI = '私俺君何今日人見行来言思気手前出大事分本当時間話知金家食店待違無理夢学校先生戦死殺好誰'
SENTENCE_ENDINGS = ('', '', '', '!', '!!', '?', '!?', '\N{VERTICAL ELLIPSIS}', 'っ', 'っ!')


@lru_cache(4096)
def _rasterize_glyph(font_path: Path, character: str) -> np.ndarray:
    cell = Image.new('L', (EM_SIZE, EM_SIZE))
    draw = ImageDraw.Draw(cell)
    if character == '\N{VERTICAL ELLIPSIS}':
        for top in (5, 21, 37):
            draw.ellipse((21, top, 27, top + 6), 255)
    else:
        draw.text((EM_SIZE / 2, EM_SIZE * 0.86), character, 255, _load_font(font_path), 'ms')
    return np.asarray(cell)


@lru_cache(64)
def _load_font(path: Path) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(path), EM_SIZE - 2)


def _sample_sentence(length: int, rng: RandomGenerator) -> str:
    # A short line of katakana is how most sound effects look, so it must not be learned as background.
    script_weights = rng.choice(((6, 3, 1), (6, 3, 1), (1, 0, 0), (3, 2, 4))) if length > 4 else (2, 1, 0)
    scripts = rng.choices((HIRAGANA, KANJI, KATAKANA), script_weights, k=length)
    return ''.join(map(rng.choice, scripts)) + rng.choice(SENTENCE_ENDINGS)


def _render_text_block(fonts: Sequence[Path], rng: RandomGenerator) -> np.ndarray:
    """Return the uint8 coverage of one to four lines of random text, at `EM_SIZE` pixels per character."""
    font_path, line_pitch = rng.choice(fonts or [FONT_PATH]), int(EM_SIZE * rng.uniform(1.1, 1.6))
    lines = [_sample_sentence(rng.randint(1, 7), rng) for _ in range(rng.choice((1, 1, 2, 2, 3, 4)))]
    is_vertical = rng.sample_bernoulli(0.88)
    inline_size, block_size = EM_SIZE * max(map(len, lines)), line_pitch * (len(lines) - 1) + EM_SIZE
    block = np.zeros((inline_size, block_size) if is_vertical else (block_size, inline_size), np.uint8)
    for line_index, line in enumerate(lines):
        for index, character in enumerate(line):
            if is_vertical:
                top, left = index * EM_SIZE, block_size - EM_SIZE - line_index * line_pitch
            else:
                top, left = line_index * line_pitch, index * EM_SIZE
            block[top : top + EM_SIZE, left : left + EM_SIZE] = _rasterize_glyph(font_path, character)
    return cv2.dilate(block, np.ones((2, 2), np.uint8)) if rng.sample_bernoulli(0.3) else block


def render_balloon(
    image: np.ndarray, center: np.ndarray, half_size: np.ndarray, rng: RandomGenerator, fill_color: int = 255
) -> None:
    """Render an empty balloon of `fill_color` onto `image`, around the box `center` ± `half_size` (x, y in pixels).

    Its shape is sampled with `rng`.
    """
    shape = rng.sample_category(ellipse=0.55, polygon=0.17, star=0.17, box=0.11)
    vertex_count = {'ellipse': 40, 'polygon': rng.randint(6, 9), 'star': 2 * rng.randint(9, 20)}.get(shape, 4)
    angles = (np.arange(vertex_count) + 0.5) * 2 * np.pi / vertex_count
    radii = 1 + rng.numpy.normal(0, 0.05 if shape == 'polygon' else 0, vertex_count)
    if shape == 'star':
        radii[::2] += rng.numpy.uniform(0.1, 0.4, vertex_count // 2)
    elif shape != 'box' and rng.sample_bernoulli(0.5):  # the tail
        radii[rng.randrange(vertex_count)] += rng.uniform(0.15, 0.4)
    semi_axes = half_size * (1.42 if vertex_count == 4 else 1.3)
    vertices = center + np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None] * semi_axes
    ring = (vertices * 8).astype(np.int32)
    cv2.fillPoly(image, [ring], (fill_color,), cv2.LINE_AA, 3)
    cv2.polylines(image, [ring], True, (255 - fill_color,), rng.choice((1, 1, 1, 2, 2, 3)), cv2.LINE_AA, 3)


def render_dialogue(image: np.ndarray, fonts: Sequence[Path], rng: RandomGenerator, scale: float = 1) -> None:
    """Render random text at a random position, either in a balloon or without one, like a caption or a title.

    Args:
        image: (H, W) uint8 image, modified in place.
        fonts: Font files to select from. The default is the bundled font.
        rng: Source of all random values.
        scale: Resolution of `image`, relative to COO's pages.
    """
    font_size = rng.uniform(15, 28) if rng.sample_bernoulli(0.72) else rng.sample_log_uniform(28, 90)
    scale_factor = scale * font_size / EM_SIZE
    block = _render_text_block(fonts, rng)
    block = cv2.resize(block, None, fx=scale_factor, fy=scale_factor, interpolation=cv2.INTER_AREA)
    block = np.pad(block, MAX_HALO_WIDTH)
    center, half_size = rng.numpy.uniform(0, image.shape[::-1]), np.array(block.shape[::-1]) / 2
    background, foreground = (255, 0) if rng.sample_bernoulli(0.85) else (0, 255)
    if rng.sample_bernoulli(0.65):
        padding = EM_SIZE * scale_factor * rng.uniform(0.2, 1.2)
        render_balloon(image, center, half_size - MAX_HALO_WIDTH + padding, rng, background)

    origin = (center - half_size).astype(int)
    low, high = np.maximum(origin, 0), np.minimum(origin + block.shape[::-1], image.shape[::-1])
    if (high > low).all():
        patch = image[low[1] : high[1], low[0] : high[0]]
        coverage = block[low[1] - origin[1] : high[1] - origin[1], low[0] - origin[0] : high[0] - origin[0]]
        kernel_size = 2 * max(round(EM_SIZE * scale_factor * rng.uniform(0, 0.08)), 2) + 1
        halo = cv2.dilate(coverage, np.ones((kernel_size, kernel_size), np.uint8))
        for color, alpha in ((background, halo), (foreground, coverage)):
            patch[:] = patch + (color - patch.astype(np.float32)) * (alpha / np.float32(255))
