"""Render the synthetic images in photos/ with matplotlib's bundled DejaVu fonts."""

import math
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Color = tuple[int, int, int]

FONT_DIRECTORY = Path(matplotlib.get_data_path()) / 'fonts' / 'ttf'
IMAGE_SIZE = 900, 640
SANS, SERIF, ITALIC = 'DejaVuSans-Bold', 'DejaVuSerif-Bold', 'DejaVuSerif-BoldItalic'


def render_text(
    image: Image.Image,
    text: str,
    font_name: str,
    size: int,
    color: Color,
    center: tuple[int, int],
    bend: float = 0.0,
    angle: float = 0.0,
) -> None:
    """Render `text` onto `image` in the font `font_name`, at `size` pixels and in `color`, along a circular arc.

    The arc spans `bend` degrees. Its midpoint is at `center` (x, y), where its direction is `angle` degrees.
    """
    font = ImageFont.truetype(FONT_DIRECTORY / f'{font_name}.ttf', size)
    length = font.getlength(text)
    curvature = math.radians(bend) / length or 1e-9
    for index, character in enumerate(text):
        arc_length = font.getlength(text[:index]) + font.getlength(character) / 2 - length / 2
        offset = np.expm1(1j * curvature * arc_length) / (1j * curvature) * np.exp(1j * math.radians(angle))
        glyph = Image.new('L', (2 * size, 2 * size))
        ImageDraw.Draw(glyph).text((size, size), character, 255, font, 'mm')
        glyph = glyph.rotate(-angle - math.degrees(curvature * arc_length), Image.Resampling.BICUBIC)
        image.paste(color, (round(center[0] + offset.real) - size, round(center[1] + offset.imag) - size), glyph)


def render_wall(brick_color: Color, mortar_color: Color) -> Image.Image:
    """Return an image of a wall, with bricks that vary around `brick_color` on `mortar_color`."""
    image = Image.new('RGB', IMAGE_SIZE, mortar_color)
    rng = np.random.default_rng(0)
    for row, top in enumerate(range(0, IMAGE_SIZE[1], 40)):
        for left in range(-55 * (row % 2), IMAGE_SIZE[0], 110):
            shaded_color = np.multiply(brick_color, rng.uniform(0.85, 1.1))
            color = tuple(int(value * rng.uniform(0.97, 1.03)) for value in shaded_color)
            ImageDraw.Draw(image).rectangle((left, top, left + 105, top + 35), color)
    return image


def render_badge() -> Image.Image:
    """Return an image of a round sign with curved text."""
    image = render_wall((150, 85, 65), (120, 105, 95))
    draw = ImageDraw.Draw(image)
    draw.ellipse((160, 30, 740, 610), (20, 70, 60), (235, 220, 180), 8)
    draw.ellipse((285, 155, 615, 485), (235, 220, 180))
    render_text(image, 'HARBOUR  COFFEE', SERIF, 56, (245, 235, 205), (450, 95), bend=148)
    render_text(image, 'ROASTED  DAILY', SANS, 50, (245, 235, 205), (450, 545), bend=-118)
    render_text(image, 'SINCE', SANS, 44, (20, 70, 60), (450, 270))
    render_text(image, '1987', SERIF, 84, (150, 50, 40), (450, 355))
    return image


def render_signs() -> Image.Image:
    """Return an image of three signs with vertical, curved and rotated text."""
    image = render_wall((190, 185, 170), (150, 145, 135))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((50, 60, 170, 580), 14, (170, 30, 40), (250, 240, 220), 5)
    render_text(image, 'LIBRARY', SANS, 76, (255, 245, 225), (110, 320), angle=90)
    draw.rounded_rectangle((230, 50, 850, 330), 30, (30, 50, 100), (230, 200, 110), 6)
    render_text(image, 'Riverside', ITALIC, 96, (250, 215, 120), (540, 135), bend=55)
    render_text(image, 'NIGHT  MARKET', SANS, 44, (240, 240, 240), (540, 270))
    draw.polygon([(250, 470), (740, 365), (845, 415), (770, 505), (280, 610)], (245, 240, 225), (60, 60, 60), 4)
    render_text(image, 'Ferry  tickets', SERIF, 62, (40, 40, 40), (525, 484), angle=-12)
    return image


def add_camera_artifacts(image: Image.Image) -> Image.Image:
    """Return `image` with uneven illumination, slight blur and noise."""
    rng = np.random.default_rng(0)
    light = Image.fromarray(rng.uniform(0.8, 1.05, (3, 4)).astype(np.float32)).resize(
        IMAGE_SIZE, Image.Resampling.BICUBIC
    )
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.7))) * np.asarray(light)[..., None]
    return Image.fromarray((pixels + rng.normal(0, 2.5, pixels.shape)).clip(0, 255).astype(np.uint8))


if __name__ == '__main__':
    for name, image in (('badge', render_badge()), ('signs', render_signs())):
        add_camera_artifacts(image).save(Path(__file__).parent / 'photos' / f'{name}.jpg', quality=82)
