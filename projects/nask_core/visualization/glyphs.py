"""Renders single characters in the scene-text font. A cached glyph is far faster to copy than to rasterize."""

import math
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from nask_core.visualization.captions import load_font
from nask_core.visualization.fonts import SCENE_TEXT_FONT_PATH

MAX_FONT_SIZE = 96  # pixels; with the cache's length, it bounds the cache's memory


def measure_advances(text: str, font_size: int) -> np.ndarray:
    """Return the advance width of each character of `text` at `font_size`, both in pixels."""
    return np.array([_measure_advance(character, font_size) for character in text])


@lru_cache(maxsize=2**14)
def _measure_advance(character: str, font_size: int) -> float:
    return load_font(SCENE_TEXT_FONT_PATH, font_size).getlength(character)


@lru_cache(maxsize=2**11)
def render_glyph(character: str, font_size: int, angle: int = 0) -> np.ndarray:
    """Return a square coverage mask centered on `character`, at `font_size` pixels and `angle` degrees clockwise."""
    side = 2 * math.ceil(0.8 * font_size)
    mask = Image.new('L', (side, side))
    origin = side // 2 - _measure_advance(character, font_size) // 2, side // 2
    ImageDraw.Draw(mask).text(origin, character, 255, load_font(SCENE_TEXT_FONT_PATH, font_size), anchor='lm')
    return np.asarray(mask.rotate(-angle, Image.Resampling.BICUBIC))


def draw_glyph(layer: np.ndarray, mask: np.ndarray, center: tuple[int, int]) -> None:
    """Merge the square `mask` into the (H, W) coverage `layer`, in place, at `center` = (x, y) pixels."""
    left, top = center[0] - len(mask) // 2, center[1] - len(mask) // 2
    window = layer[max(top, 0) : max(top + len(mask), 0), max(left, 0) : max(left + len(mask), 0)]
    np.maximum(window, mask[max(-top, 0) :, max(-left, 0) :][: len(window), : window.shape[1]], out=window)
