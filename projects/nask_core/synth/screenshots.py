"""Renders synthetic screenshots of dense prose with word boxes, to evaluate detection of small text."""

import pydoc_data.topics
import re
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nask_core.structures.regions import Regions

FONT_DIRECTORY = Path(matplotlib.get_data_path(), 'fonts', 'ttf')  # not in the pretrained model's training data
THEMES = [  # font, text color, background color
    ('DejaVuSans.ttf', 'black', 'white'),
    ('DejaVuSerif.ttf', '#333333', '#f6f3ea'),
    ('DejaVuSansMono.ttf', '#d4d4d4', '#1e1e1e'),
]


def render_screenshots(size: tuple[int, int], font_size: int, topic: str) -> Iterator[tuple[np.ndarray, Regions]]:
    """Yield a BGR image and its words for each of `THEMES`. A word's region is its bounding box plus one pixel.

    Args:
        size: The (width, height) in pixels.
        font_size: The font size in pixels.
        topic: The topic of Python's manual that supplies the words.
    """
    words = cycle(re.findall(r'[A-Za-z]+[.,]?', pydoc_data.topics.topics[topic]))
    for font_name, text_color, background_color in THEMES:
        image, font = (
            Image.new('RGB', size, background_color),
            ImageFont.truetype(FONT_DIRECTORY / font_name, font_size),
        )
        canvas, polygons, texts = ImageDraw.Draw(image), [], []
        for y in range(font_size, size[1] - 2 * font_size, round(1.5 * font_size)):
            x = font_size
            while x + font.getlength(word := next(words)) < size[0] - font_size:
                canvas.text((x, y), word, text_color, font)
                left, top, right, bottom = np.add(canvas.textbbox((x, y), word, font), (-1, -1, 1, 1))
                polygons.append(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]))
                texts.append(word)
                x += round(font.getlength(f'{word} '))
        yield np.array(image)[..., ::-1].copy(), Regions(polygons, texts=texts)
