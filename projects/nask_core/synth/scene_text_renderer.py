"""Render straight and curved words onto a photo."""

import string
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np
import shapely

from nask_core.annotations.schema import Annotation
from nask_core.geometry.ribbons import interpolate_columns, ribbons_to_polygons
from nask_core.geometry.text_layout import compute_character_quads, map_to_quad
from nask_core.synth.fonts import Font, Polylines
from nask_core.synth.random_generator import RandomGenerator

# These are installed with matplotlib, which mmengine depends on.
DEFAULT_FONT_PATTERNS = 'DejaVuS*.ttf', 'STIXGeneral*.ttf', 'cm[brst]*10.ttf'
SYLLABLE_PARTS = (
    ['', *'bcdfghjklmnprstvwyz', 'ch', 'sh', 'st', 'th', 'tr', 'qu'],
    [*'aeiou' * 3, 'ea', 'oo', 'y'],
    [*[''] * 8, *'lmnrstx', 'ck', 'ng'],
)
HEIGHT_RANGE = 0.022, 0.16  # fractions of the photo's short side
POLYGON_MARGIN = 0.12  # ems between the glyphs and their polygon, as in manual annotations
MAX_SIGN_MARGIN = 0.7  # ems by which a sign's background extends beyond its words
CHAIN_POINT_COUNT = 7
SUBPIXEL_BITS = 4


def find_default_fonts() -> list[Path]:
    """Return the paths of matplotlib's bundled text fonts."""
    directory = Path(str(metadata.distribution('matplotlib').locate_file('matplotlib/mpl-data/fonts/ttf')))
    paths = (path for pattern in DEFAULT_FONT_PATTERNS for path in directory.glob(pattern))
    # The cmsy and Display fonts contain only symbols.
    return sorted(path for path in paths if not path.match('cmsy*') and 'Display' not in path.name)


def sample_pseudoword(rng: RandomGenerator) -> str:
    """Return a number or a word of one to three random syllables, sampled with `rng`."""
    if rng.sample_bernoulli(0.1):
        return ''.join(rng.choices(string.digits, k=rng.randint(2, 5)))
    word = ''.join(rng.choice(part) for _ in range(rng.randint(1, 3)) for part in SYLLABLE_PARTS)
    return rng.choices([word.upper(), word.capitalize(), word], [6, 3, 1])[0]


def _needs_shaping(character: str) -> bool:
    """Return whether `character` would be wrong in text that is laid out glyph by glyph, from left to right."""
    return unicodedata.bidirectional(character) in ('R', 'AL') or unicodedata.category(character).startswith('M')


class SceneTextRenderer:
    """Render text sampled from `words` (default: pseudowords) in the font files `fonts` (default: matplotlib's)."""

    def __init__(self, fonts: Sequence[Path] = (), words: Sequence[str] = ()) -> None:
        self.fonts = [Font(path) for path in fonts or find_default_fonts()]
        composed_words = (unicodedata.normalize('NFC', word) for word in words)
        self.words = [word for word in composed_words if not any(map(_needs_shaping, word))]
        if words and not self.words:
            raise ValueError('every word runs right to left or has combining marks, and those cannot be rendered')
        if not any(any(self._filter_fonts(word, self.fonts)) for word in self.words or ['Aa1']):
            raise ValueError('no font has glyphs for any of the words; specify a directory of fonts that do')

    @staticmethod
    def _filter_fonts(text: str, fonts: list[Font]) -> Iterator[Font]:
        """Yield the `fonts` that have a glyph for every character of `text`."""
        return (font for font in fonts if all(font.get_contours(character) for character in text))

    def render_text(
        self,
        photo: np.ndarray,
        rng: RandomGenerator,
        max_lines: int | None = None,
        height_range: tuple[float, float] = HEIGHT_RANGE,
        occupied_shapes: Iterable[shapely.Geometry] = (),
    ) -> list[Annotation]:
        """Render lines of text onto `photo` in place, and return an annotation for each word.

        Args:
            photo: (H, W, 3) BGR image.
            rng: Source of all random values.
            max_lines: Maximum number of lines. The default is sampled from 3 to 12.
            height_range: Range of the font size, as fractions of the photo's short side.
            occupied_shapes: Areas that the text must not overlap.
        """
        annotations: list[Annotation] = []
        occupied = list(occupied_shapes)
        image_box, max_lines = shapely.box(0, 0, *photo.shape[1::-1]), max_lines or rng.randint(3, 12)
        max_shape_count = len(occupied) + max_lines
        for _ in range(8 * max_lines):
            words = [
                rng.choice(self.words) if self.words else sample_pseudoword(rng)
                for _ in range(rng.choice((1, 1, 2, 3)))
            ]
            font = next(self._filter_fonts(''.join(words), rng.sample(self.fonts, len(self.fonts))), None)
            if font is None:
                continue
            font_size = max(rng.sample_log_uniform(*height_range) * min(photo.shape[:2]), 10)
            glyphs, polygons = _lay_out_line(words, font, font_size, photo.shape[1::-1], rng)
            shapes = shapely.polygons(polygons)
            hull = shapely.convex_hull(shapely.multipolygons(shapes))
            is_unoccupied = not (shapely.distance(hull, occupied) < MAX_SIGN_MARGIN * font_size).any()
            if shapely.is_valid(shapes).all() and image_box.contains(hull) and is_unoccupied:
                _render_line(photo, glyphs, polygons, font_size, rng)
                annotations += [
                    Annotation(polygon.round(1), word) for polygon, word in zip(polygons, words, strict=True)
                ]
                occupied.append(hull)
                if len(occupied) == max_shape_count:
                    break
        return annotations


def _sample_ribbon(
    length: float, height: float, image_size: Sequence[int], rng: RandomGenerator, point_count: int = 32
) -> np.ndarray:
    """Return a (2, `point_count`, 2) ribbon of `length` by `height` pixels, centered within `image_size` (W, H)."""
    positions = np.linspace(-0.5, 0.5, point_count)
    max_bend = min(0.6 * length / height, 3)  # radians; a tighter bend would collapse the glyphs on its inner side
    bend_profiles = {'straight': 0 * positions, 'arc': positions, 'wave': np.cos(2 * np.pi * positions) / 5}
    bend_profile = bend_profiles[rng.sample_category(straight=4, arc=5, wave=1)]
    rotation = rng.uniform(-np.pi, np.pi) if rng.sample_bernoulli(0.1) else rng.gauss(0, 0.2)
    directions = np.exp(1j * (rotation + bend_profile * rng.uniform(-max_bend, max_bend)))
    center_line = np.cumsum(directions) - directions / 2
    center = complex(*rng.numpy.uniform(0, image_size))
    center_line = (center_line - center_line.mean()) * length / (point_count - 1) + center
    # Shear and taper approximate a perspective view.
    offsets = directions * (rng.gauss(0, 0.1) - 1j) * height / 2 * (1 + rng.uniform(-0.3, 0.3) * positions)
    chains = center_line + np.array([[1], [-1]]) * offsets
    return np.stack([chains.real, chains.imag], -1)


def _lay_out_line(
    words: list[str], font: Font, font_size: float, image_size: Sequence[int], rng: RandomGenerator
) -> tuple[list[Polylines], np.ndarray]:
    """Return the contours of each character and the polygon of each of the `words`, in image pixels."""
    text, spacing = ' '.join(words), rng.sample_log_uniform(0.01, 0.25)
    advances = [
        rng.uniform(0.35, 0.7) if character == ' ' else max(font.get_advance(character), 0.1) + spacing
        for character in text
    ]
    points = np.concatenate(
        [contour for character in text.replace(' ', '') for contour in font.get_contours(character)]
    )
    top, bottom = points[:, 1].min() - POLYGON_MARGIN, points[:, 1].max() + POLYGON_MARGIN
    length = font_size * sum(advances) * rng.sample_log_uniform(0.6, 1.2)
    ribbon = _sample_ribbon(length, font_size * (bottom - top), image_size, rng)
    quads = compute_character_quads(ribbon, advances, vertical=False)
    glyphs = [
        [
            map_to_quad((contour + np.array([spacing / 2, -top])) / (advance, bottom - top), quad)
            for contour in font.get_contours(character)
        ]
        for character, advance, quad in zip(text, advances, quads, strict=True)
        if character != ' '
    ]
    polygons, start = [], 0
    for word in words:
        word_quads = quads[start : start + len(word)]
        chains = np.concatenate([word_quads[:, [0, 3]], word_quads[-1:, [1, 2]]]).swapaxes(0, 1)
        positions = np.linspace(0, len(word), CHAIN_POINT_COUNT)
        word_ribbon = np.stack([interpolate_columns(chain, np.arange(len(word) + 1), positions) for chain in chains])
        polygons.append(ribbons_to_polygons(word_ribbon))
        start += len(word) + 1
    return glyphs, np.array(polygons)


def _sample_contrasting_color(color: np.ndarray, rng: RandomGenerator) -> np.ndarray:
    base_color = rng.numpy.uniform(0, 255, 3)
    extreme = 0 if color.mean() + rng.uniform(-25, 25) > 128 else 255
    return base_color + (extreme - base_color) * rng.uniform(0.55, 1)


def _render_line(
    photo: np.ndarray, glyphs: list[Polylines], polygons: np.ndarray, font_size: float, rng: RandomGenerator
) -> None:
    """Blend `glyphs` into `photo`, optionally with a border and a sign background around the word `polygons`."""
    points = polygons.reshape(-1, 2)
    low, high = (points.min(0) - font_size).clip(0).astype(int), (points.max(0) + font_size).astype(int) + 1
    patch = photo[low[1] : high[1], low[0] : high[0]]

    def render_mask(shapes: Sequence[Polylines], dilation: float = 0) -> np.ndarray:
        canvas = np.zeros(patch.shape[:2], np.uint8)
        for shape in shapes:
            contours = [np.rint((contour - low - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32) for contour in shape]
            cv2.fillPoly(canvas, contours, (255,), cv2.LINE_AA, SUBPIXEL_BITS)
            if dilation >= 1:
                cv2.polylines(canvas, contours, True, (255,), round(2 * dilation), cv2.LINE_AA, SUBPIXEL_BITS)
        return cv2.GaussianBlur(canvas, (0, 0), blur_sigma).astype(np.float32) / 255

    def blend_color(alpha: np.ndarray, color: np.ndarray) -> None:
        # Partial opacity gives the text the photo's lighting and texture.
        alpha = alpha * rng.uniform(0.75, 1)
        patch[:] = cv2.blendLinear(np.full_like(patch, color), patch, alpha, 1 - alpha)

    blur_sigma, background = rng.uniform(0.3, 1), np.array(cv2.mean(patch)[:3])
    is_cluttered = cv2.meanStdDev(patch)[1].mean() > 45
    if rng.sample_bernoulli(0.7 if is_cluttered else 0.2):
        background = rng.numpy.uniform(0, 255, 3)
        sign_margin = font_size * rng.uniform(0.25, MAX_SIGN_MARGIN)
        blend_color(render_mask([[polygon] for polygon in polygons], sign_margin), background)
    text_color = _sample_contrasting_color(background, rng)
    if rng.sample_bernoulli(0.25):
        blend_color(render_mask(glyphs, font_size * rng.uniform(0.04, 0.1)), _sample_contrasting_color(text_color, rng))
    blend_color(render_mask(glyphs, font_size * rng.uniform(-0.02, 0.025)), text_color)
