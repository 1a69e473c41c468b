"""Render a synthetic comic page like comic/page.png with the current generator. Requires the `synth` extra."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from coo.synth import textures
from coo.synth.effect_renderer import EffectRenderer
from nask_core.synth.random_generator import RandomGenerator
from nask_core.visualization.captions import load_caption_font

WIDTH, HEIGHT = 826, 1170
# Each effect's text, polygon and style seed.
EFFECTS = [
    ('ド', [(70, 90), (235, 70), (245, 290), (85, 310)], 3),
    ('ン', [(575, 150), (745, 135), (750, 335), (580, 350)], 3),
    ('ザワザワ', [(690, 470), (765, 475), (750, 745), (675, 740)], 8),
    ('ぴょん', [(70, 560), (135, 520), (290, 690), (235, 740)], 5),
    ('ゴロゴロ', [(80, 860), (460, 825), (468, 915), (88, 950)], 3),
]


def render_panels(rng: RandomGenerator) -> np.ndarray:
    """Return a grayscale page with four illustrated panels. `rng` samples the speed lines and the screentone."""
    page = np.full((HEIGHT, WIDTH), 255, np.uint8)
    panels = (30, 30, 796, 410), (30, 430, 380, 780), (395, 430, 796, 780), (30, 800, 796, 1140)
    explosion, meadow, crowd, storm = (page[top:bottom, left:right] for left, top, right, bottom in panels)
    for angle in rng.numpy.uniform(0, 2 * np.pi, 130):
        radii = rng.uniform(130, 260), 600
        endpoints = [(383 + int(radius * np.cos(angle)), 190 + int(0.6 * radius * np.sin(angle))) for radius in radii]
        cv2.line(explosion, *endpoints, 90, 1, cv2.LINE_AA)
    cv2.circle(explosion, (383, 190), 62, 30, -1, cv2.LINE_AA)
    cv2.ellipse(meadow, (175, 430), (300, 115), 0, 0, 360, 190, -1, cv2.LINE_AA)
    cv2.circle(meadow, (270, 90), 36, 0, 2, cv2.LINE_AA)
    crowd[:] = textures.render_screentone(crowd.shape, rng, 215)
    for x in (45, 130, 215):
        cv2.circle(crowd, (x, 245), 30, 70, -1, cv2.LINE_AA)
        cv2.ellipse(crowd, (x, 350), (46, 75), 0, 0, 360, 70, -1, cv2.LINE_AA)
    storm[:] = np.linspace(120, 235, len(storm))[:, None]
    cv2.fillPoly(storm, [np.array([(0, 340), (170, 230), (300, 300), (480, 200), (766, 340)])], 35, cv2.LINE_AA)
    for left, top, right, bottom in panels:
        cv2.rectangle(page, (left, top), (right, bottom), 0, 3)
    return page


def add_dialogue(page: np.ndarray, columns: Sequence[str], center: tuple[int, int]) -> np.ndarray:
    """Return a copy of `page` with a balloon at `center` (x, y) that contains the vertical text `columns`."""
    image, (x, y) = Image.fromarray(page), center
    draw, font = ImageDraw.Draw(image), load_caption_font(27)
    draw.ellipse((x - 75, y - 115, x + 75, y + 115), 255, 0, 2)
    for column_index, column in enumerate(columns):
        for row_index, character in enumerate(column):
            draw.text((x + 20 - 40 * column_index, y - 56 + 28 * row_index), character, 0, font, 'mm')
    return np.array(image)


if __name__ == '__main__':
    rng = RandomGenerator(1)
    page = add_dialogue(render_panels(rng), ['かみなりだ', '早く帰ろう'], (675, 945))
    for text, polygon, style_seed in EFFECTS:
        EffectRenderer().render_effect(page, text, np.array(polygon, float), rng, style_seed)
    cv2.imwrite(str(Path(__file__).parent / 'comic' / 'page.png'), page)
