"""Composite glyph polygons onto a page with a fill, a border and a halo that keep them legible."""

from dataclasses import dataclass

import cv2
import numpy as np

from coo.synth import textures
from coo.synth.strokes import GlyphPolygons
from nask_core.synth.random_generator import RandomGenerator

SUBPIXEL_BITS = 3
SMALL_CHARACTER_SIZE = 45  # pixels; smaller characters are supersampled by a factor of 2
LARGE_CHARACTER_SIZE = 90  # pixels
COLOR_INK_PROBABILITY = 0.14
MIN_INK_CONTRAST = 65  # gray levels between colored ink and a lighter background
MIN_PATTERN_THICKNESS = 2.2  # pixels; a fill pattern is not visible in a thinner stroke
HALO_CONTRAST_THRESHOLD = 25  # gray levels between a halo and the background, above which the halo is visible
CLUTTER_THRESHOLD = 14  # gray levels between a background and its blurred copy, above which text needs a halo


def is_cluttered(background: np.ndarray) -> bool:
    """Return whether the grayscale `background` has enough detail or contrast to make text hard to read."""
    detail = cv2.absdiff(background, cv2.blur(background, (7, 7))).mean()
    return bool(detail > CLUTTER_THRESHOLD or background.std() > 60)


@dataclass(frozen=True)
class FillStyle:
    """Describe the appearance of one effect. Lengths are in pixels.

    Attributes:
        fill: 'solid', 'white', 'gray', 'textured', 'hollow' (border only) or 'translucent'.
        dilation: Distance by which the glyphs are dilated.
        border_width: Width of the border around the glyphs.
        halo_width: Width of the light margin around the border.
        halo_falloff: Distance over which the halo fades out.
        shadow_offset: Offset of the drop shadow, as (rows, columns).
        edge_noise: Amplitude of the noise that displaces the glyphs' edges.
        edge_noise_cell_size: Spatial scale of that noise.
        streak_strength: Controls how much of a solid stroke is left unfilled, as by a dry brush.
        dark_level: Gray level of the border and of a solid fill.
        light_level: Gray level of the halo and of a white fill.
        gray_level: Gray level of the other fills.
    """

    fill: str
    dilation: float
    border_width: float
    halo_width: float
    halo_falloff: float
    shadow_offset: tuple[int, int]
    edge_noise: float
    edge_noise_cell_size: float
    streak_strength: float
    dark_level: float
    light_level: float
    gray_level: float

    @classmethod
    def sample_style(
        cls,
        rng: RandomGenerator,
        background: np.ndarray,
        character_size: float,
        thickness: float,
        dilation: float = 0,
        is_plain: bool = False,
    ) -> 'FillStyle':
        """Return a style sampled with `rng` that is legible on the grayscale `background`.

        `character_size`, the stroke `thickness` and the minimum `dilation` are in pixels. `is_plain` favors a
        solid fill.
        """
        textured_weight = 0.2 if character_size > LARGE_CHARACTER_SIZE else 0.08
        fill = rng.sample_category(
            solid=4 if is_plain else 0.5, white=0.27, gray=0.07, textured=textured_weight, hollow=0.07, translucent=0.04
        )
        if (thickness < MIN_PATTERN_THICKNESS or character_size < 20) and fill != 'solid':
            fill = rng.sample_category(solid=0.7, white=0.3)
        background_level = float(background.mean())
        has_clutter = is_cluttered(background)
        if has_clutter and fill in ('hollow', 'translucent') and character_size < SMALL_CHARACTER_SIZE:
            fill = 'white'
        border_ratio = rng.sample_log_uniform(0.02 if has_clutter else 0.014, 0.07)
        border_width = max(min(character_size * border_ratio, 9), 1.2 if has_clutter else 0.9)
        needs_halo = has_clutter or (background_level < 130 and fill != 'white')
        is_conspicuous = fill == 'white' or character_size > LARGE_CHARACTER_SIZE
        has_halo = rng.sample_bernoulli((0.72 if is_conspicuous else 0.94) if needs_halo else 0.4)
        dark_level, light_level = rng.choice((0, 0, 0, 15, 40)), rng.choice((255, 255, 255, 245))
        is_on_dark = background_level < rng.uniform(75, 170 if fill == 'solid' and not has_clutter else 95)
        if is_on_dark and fill in ('solid', 'hollow') and (not has_halo or rng.sample_bernoulli(0.45)):
            dark_level, light_level = light_level, dark_level
        elif rng.sample_bernoulli(COLOR_INK_PROBABILITY):  # colored ink is a middle gray to the models
            dark_level = max(min(rng.randint(60, 165), int(background_level) - MIN_INK_CONTRAST), 60)
        shadow_offset = rng.numpy.normal(0, 0.04 * character_size, 2) * (fill != 'solid' and rng.sample_bernoulli(0.1))
        if fill != 'solid':  # the fill must be visible between its borders
            dilation += max(0.8 - thickness / 2, 0)
        return cls(
            fill,
            dilation,
            border_width=0 if fill == 'solid' else border_width,
            halo_width=max(min(character_size * rng.sample_log_uniform(0.02, 0.1), 9), 1.3) * has_halo,
            halo_falloff=max(character_size * rng.uniform(0.03, 0.15), 1) if rng.sample_bernoulli(0.15) else 1,
            shadow_offset=(int(shadow_offset[0]), int(shadow_offset[1])),
            edge_noise=thickness * rng.uniform(0.03, 0.14) * rng.sample_bernoulli(0.22 if character_size > 25 else 0),
            edge_noise_cell_size=max(character_size * rng.sample_log_uniform(0.015, 0.1), 1.5),
            streak_strength=rng.uniform(0.6, 1.6) * (fill == 'solid' and thickness > 4 and rng.sample_bernoulli(0.14)),
            dark_level=dark_level,
            light_level=light_level,
            gray_level=rng.uniform(90, 225),
        )

    @property
    def margin(self) -> float:
        """Return the distance in pixels by which rendered glyphs extend beyond their polygons, without the halo."""
        return max(self.dilation, 0) + self.border_width + max(map(abs, self.shadow_offset)) / 2

    def render_glyphs(
        self,
        image: np.ndarray,
        polygons: GlyphPolygons,
        character_size: float,
        rng: RandomGenerator,
        mask: np.ndarray | None = None,
    ) -> None:
        """Composite `polygons` onto `image` in place.

        Args:
            image: (H, W) uint8 image.
            polygons: Polygons of one or more glyphs, in image pixels.
            character_size: Side of the largest glyph, in pixels.
            rng: Source of the noise and the fill pattern.
            mask: (H, W) uint8 array that accumulates the coverage, with 255 where the glyphs are visible.
        """
        points = np.concatenate([polygon for polygon, _ in polygons])
        padding = 2 * self.margin + self.halo_width + self.halo_falloff + 3
        low = np.maximum(points.min(0) - padding, 0).astype(int)
        high = np.minimum(points.max(0) + padding + 1, image.shape[::-1]).astype(int)
        if (high - low).min() < 2:
            return
        patch = image[low[1] : high[1], low[0] : high[0]]
        supersampling = 2 if character_size < SMALL_CHARACTER_SIZE else 1
        distance = _compute_signed_distance(polygons, low, patch.shape, supersampling) - np.float32(self.dilation)
        if self.edge_noise:
            noise = textures.sample_smooth_noise(
                patch.shape, rng, self.edge_noise_cell_size, rng.choice((1, 1, 0.2, 5))
            )
            distance += noise * self.edge_noise
        border_distance = distance
        if any(self.shadow_offset):
            border_distance = np.minimum(distance, np.roll(distance, self.shadow_offset, (0, 1)))

        canvas = patch.astype(np.float32)
        if self.halo_width:
            halo_alpha = (self.border_width + self.halo_width - 0.5 - border_distance) / self.halo_falloff + 1
            canvas += (self.light_level - canvas) * np.clip(halo_alpha, 0, 1)
        if self.border_width:
            canvas += (self.dark_level - canvas) * np.clip(self.border_width + 0.5 - border_distance, 0, 1)
        canvas += (self._render_fill(patch, character_size, rng) - canvas) * np.clip(0.5 - distance, 0, 1)
        if mask is not None:
            mask_patch = mask[low[1] : high[1], low[0] : high[0]]
            np.maximum(mask_patch, self._compute_coverage(patch, border_distance), out=mask_patch)
        patch[:] = canvas

    def _compute_coverage(self, background: np.ndarray, border_distance: np.ndarray) -> np.ndarray:
        """Return the uint8 coverage of the glyphs, their border, and the visible part of their halo."""
        # A halo is invisible on a background of its own gray level, so it counts only near contrasting pixels.
        has_contrast = (np.abs(background - np.float32(self.light_level)) > HALO_CONTRAST_THRESHOLD).view(np.uint8)
        halo_widths = self.halo_width * cv2.dilate(has_contrast, np.ones((7, 7), np.uint8)).astype(np.float32)
        coverage = np.clip(self.border_width + np.maximum(halo_widths, 1) + 0.5 - border_distance, 0, 1)
        return (255 * coverage).astype(np.uint8)

    def _render_fill(self, background: np.ndarray, character_size: float, rng: RandomGenerator) -> np.ndarray | float:
        if self.streak_strength:
            cell_size = max(character_size / 50, 1.2)
            noise = textures.sample_smooth_noise(background.shape, rng, cell_size, rng.choice((1, 8, 8)))
            streaks = np.clip((noise - 2 + self.streak_strength) * 1.5, 0, 1)
            return self.dark_level + (self.light_level - self.dark_level) * streaks
        if self.fill == 'textured':
            return textures.render_fill_pattern(background.shape, rng, self.gray_level, max(character_size / 60, 1))
        if self.fill == 'hollow':
            return background.astype(np.float32)
        if self.fill == 'translucent':
            return background * np.float32(0.45) + (140 if self.gray_level > 130 else 30)
        return {'solid': self.dark_level, 'white': self.light_level, 'gray': self.gray_level}[self.fill]


def _compute_signed_distance(
    polygons: GlyphPolygons, origin: np.ndarray, shape: tuple[int, int], supersampling: int
) -> np.ndarray:
    """Return the distance in pixels to the edge of `polygons`, negative inside, on a patch of `shape` at `origin`."""
    mask = np.zeros((shape[0] * supersampling, shape[1] * supersampling), np.uint8)
    scale, shift = supersampling * 2**SUBPIXEL_BITS, (origin * supersampling + 0.5) * 2**SUBPIXEL_BITS
    for polygon, is_filled in polygons:
        cv2.fillPoly(mask, [(polygon * scale - shift).astype(np.int32)], (int(is_filled),), cv2.LINE_8, SUBPIXEL_BITS)
    outside, inside = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (1 - mask, mask))
    distance = np.minimum(outside, 1e3) - np.minimum(inside, 1e3) + mask  # fillPoly dilates by half a pixel
    if supersampling == 1:
        return cv2.blur(distance, (2, 2))
    return cv2.resize(distance, shape[::-1], interpolation=cv2.INTER_AREA) / supersampling
