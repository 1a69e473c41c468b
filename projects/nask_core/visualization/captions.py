"""Draws captions on an image in the bundled font."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nask_core.visualization.fonts import FONT_PATH

MAX_CAPTION_LENGTH = 40  # characters


class Caption(NamedTuple):
    """A text to draw above a region."""

    polygon: np.ndarray  # (n, 2) pixel coordinates
    text: str
    font_size: int  # pixels
    color: tuple[int, int, int] = (0, 0, 0)  # BGR


@cache
def load_font(path: Path, font_size: int) -> ImageFont.FreeTypeFont:
    """Return the font in the file `path`, at `font_size` pixels."""
    return ImageFont.truetype(str(path), font_size, layout_engine=ImageFont.Layout.BASIC)


def load_caption_font(font_size: int) -> ImageFont.FreeTypeFont:
    """Return the font of captions, at `font_size` pixels."""
    return load_font(FONT_PATH, font_size)


def compute_font_size(image: np.ndarray) -> int:
    """Return a font size in pixels that is legible when all of `image` fits on a screen."""
    return int(np.clip(min(image.shape[:2]) / 36, 14, 120))


def draw_captions(canvas: np.ndarray, captions: Sequence[Caption]) -> np.ndarray:
    """Draw each of `captions` on a white background onto the BGR `canvas`, in place, and return `canvas`."""
    for polygon, text, font_size, color in captions:
        label, font = ' '.join(text.split())[:MAX_CAPTION_LENGTH], load_caption_font(font_size)
        left, top = polygon.min(0)
        position = max(min(left, canvas.shape[1] - font.getlength(label) - 2), 2), max(top - 1.25 * font_size, 0)
        padding = min(font_size // 4, 3) * np.array([-1, -1, 1, 1])
        box = np.add(font.getbbox(label), np.tile(position, 2)) + padding
        # Only the caption's window is converted to Pillow's format, which would copy all of a large page twice.
        origin, stop = box[:2].clip(0).astype(int), (box[2:] + 2).clip(0).astype(int)
        if (window := canvas[origin[1] : stop[1], origin[0] : stop[0]]).size:
            context = ImageDraw.Draw(patch := Image.fromarray(window))
            context.rectangle((box - np.tile(origin, 2)).tolist(), 'white')
            context.text((position - origin).tolist(), label, color, font)
            window[:] = patch
    return canvas
