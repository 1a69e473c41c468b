"""Render one sound effect into a polygon."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from coo.datasets.transforms.crops import estimate_character_size
from coo.synth.dialogue import MAX_BALLOON_RADIUS_RATIO, render_balloon
from coo.synth.fill_style import FillStyle
from coo.synth.glyphs import SMALL_TO_LARGE_KANA, SYMBOL_SKELETONS, GlyphLibrary, NormalizedFont
from coo.synth.layout import sample_layout, sample_neat_layout
from coo.synth.occlusion import render_occluder, sample_occluder
from coo.synth.strokes import GlyphPolygons, GlyphStyle, build_glyph_from_contours
from nask_core.geometry.crops import crop_bounding_box
from nask_core.geometry.polygons import repair_polygon, to_ring
from nask_core.geometry.text_layout import compute_enclosing_ring
from nask_core.synth.fonts import Polylines
from nask_core.synth.random_generator import RandomGenerator
from nask_core.visualization.fonts import FONT_PATH

FONT_PROBABILITY = 0.22
TRACED_GLYPH_PROBABILITY = 0.12
OCCLUSION_PROBABILITY = 0.14
BALLOON_PROBABILITY = 0.3  # for effects with characters smaller than MAX_BALLOON_CHARACTER_SIZE
MAX_BALLOON_CHARACTER_SIZE = 60  # pixels
NEAT_PROBABILITY, NEAT_BALLOON_PROBABILITY = 0.1, 0.55  # of upright, evenly spaced text, outside and inside a balloon


class RenderedEffect(NamedTuple):
    """Hold the annotations of a rendered effect, in image pixels."""

    polygon: np.ndarray  # (n, 2), around the whole effect
    character_boxes: np.ndarray  # (characters, 2, 2): the top left and bottom right corners
    mask: np.ndarray | None = None  # (H, W) uint8: 255 on the glyphs, their border and their halo


class EffectRenderer:
    """Render sound effects, most of them from stroke skeletons.

    Args:
        fonts: Font files, used for a fraction of the effects.
        trace_directories: Directories of pen traces, which add skeletons to the `GlyphLibrary`.
        traced_glyphs: Contours of each character traced from real effects, used for a fraction of the effects.
    """

    def __init__(
        self,
        fonts: Sequence[Path] = (),
        trace_directories: Sequence[str | os.PathLike] = (),
        traced_glyphs: Mapping[str, Sequence[Polylines]] | None = None,
    ) -> None:
        self.fonts = [NormalizedFont(path) for path in fonts]
        self.glyph_library = GlyphLibrary(trace_directories)
        self.traced_glyphs = traced_glyphs or {}
        self.fallback_font = NormalizedFont(FONT_PATH)

    def render_effect(
        self,
        image: np.ndarray,
        text: str,
        polygon: np.ndarray,
        rng: RandomGenerator,
        style_seed: int | None = None,
        allowed_area: shapely.Geometry | None = None,
        with_mask: bool = False,
        balloon_probability: float = BALLOON_PROBABILITY,
    ) -> RenderedEffect | None:
        """Render `text` onto `image` in place. Return its annotations, or None if it cannot be rendered.

        Args:
            image: (H, W) uint8 image.
            text: The effect's characters.
            polygon: (n, 2) area to fill approximately, in pixels.
            rng: Source of all random values, except the style's if `style_seed` is given.
            style_seed: Effects with the same seed have the same glyph style and fill style.
            allowed_area: An effect whose glyphs would extend beyond this area is skipped.
            with_mask: Whether to compute the result's `mask`.
            balloon_probability: Probability that an effect with small characters is in a balloon.
        """
        ring, _ = repair_polygon(polygon)
        if ring is None or not text:
            return None
        style_rng = rng if style_seed is None else RandomGenerator(style_seed)
        has_katakana = any('ァ' <= character <= 'ヶ' for character in text)
        has_balloon = style_rng.sample_bernoulli(balloon_probability)
        has_balloon &= estimate_character_size(text, ring) < MAX_BALLOON_CHARACTER_SIZE
        is_neat = style_rng.sample_bernoulli(NEAT_BALLOON_PROBABILITY if has_balloon else NEAT_PROBABILITY)
        is_angular = style_rng.sample_bernoulli(0.75 if has_katakana else 0.15) and not is_neat
        source_selector = style_rng.random() * (0.5 if is_neat else 1)  # neat text is in a font twice as often
        quads = sample_neat_layout(text, ring, rng) if is_neat else sample_layout(text, ring, is_angular, rng)
        quad_sizes = _compute_quad_sizes(quads)
        character_size = float(quad_sizes.max())
        glyph_style = GlyphStyle.sample_style(style_rng, is_angular, is_neat)
        uses_font = self.fonts and source_selector < FONT_PROBABILITY
        font = style_rng.choice(self.fonts) if uses_font else None
        uses_traced = bool(self.traced_glyphs) and source_selector > 1 - TRACED_GLYPH_PROBABILITY

        glyphs: list[GlyphPolygons] = []
        for character, quad, quad_size in zip(text, quads, quad_sizes, strict=True):
            contours = [] if character in SYMBOL_SKELETONS else self._sample_contours(character, font, uses_traced, rng)
            size = 0.35 * character_size + 0.65 * quad_size
            glyph = None if contours else glyph_style.build_glyph(self.glyph_library, character, quad, size, rng)
            contours = contours or ([] if glyph else self.fallback_font.get_normalized_contours(character))
            if not glyph and not contours:
                return None  # the label must not contain a character that the image lacks
            glyphs.append(glyph or build_glyph_from_contours(contours, quad, rng, 0.01 if is_neat else 0.035))
        glyph_points = [np.concatenate([points for points, _ in glyph]) for glyph in glyphs]

        def is_allowed(shape: shapely.Geometry) -> bool:
            return allowed_area is None or allowed_area.covers(shape)

        hull = shapely.convex_hull(shapely.multipoints(np.concatenate([points[::3] for points in glyph_points])))
        if not is_allowed(hull.buffer(0.04 * character_size, 1)):
            return None
        low, high = np.reshape(hull.bounds, (2, 2))
        center, half_size = (low + high) / 2, (high - low) / 2 + character_size * rng.uniform(0, 0.5) ** 1.5
        balloon_radii = MAX_BALLOON_RADIUS_RATIO * half_size
        has_balloon = has_balloon and is_allowed(shapely.box(*center - balloon_radii, *center + balloon_radii))
        if has_balloon:
            render_balloon(image, center, half_size, rng)
        is_occluded = rng.sample_bernoulli(OCCLUSION_PROBABILITY) and not has_balloon
        occluder = sample_occluder(glyph_points, character_size, rng) if is_occluded else None
        occluder = occluder if occluder is not None and is_allowed(occluder) else None
        background = image if occluder is None else image.copy()

        uses_contours = font is not None or uses_traced
        dilation = character_size * style_rng.uniform(0, 0.022) * uses_contours * style_rng.sample_bernoulli(0.4)
        thickness = character_size * (0.1 if uses_contours else glyph_style.stroke_profile.width) + 2 * dilation
        patch, _ = crop_bounding_box(image, np.array([low, high]))
        fill_style = FillStyle.sample_style(style_rng, patch, character_size, thickness, dilation, has_balloon)
        mask = np.zeros_like(image) if with_mask else None
        # With a layer for each glyph, its border stays visible where it overlaps the next glyph.
        is_layered = len(text) < 6 and style_rng.sample_bernoulli(0.3)
        for layer in glyphs[::-1] if is_layered else [[part for glyph in glyphs for part in glyph]]:
            fill_style.render_glyphs(image, layer, character_size, rng, mask)

        margin = fill_style.margin + character_size * rng.uniform(0.02, 0.1) + 0.5
        boundary = compute_enclosing_ring(glyph_points, margin, bridge_ratio=min(rng.uniform(0.5, 1.3), 1))
        if occluder is not None:
            occlusion_mask = render_occluder(image, background, occluder, rng)
            mask = None if mask is None else mask * ~occlusion_mask
            boundary = (
                None if boundary is None else to_ring(shapely.polygons(boundary).difference(occluder).simplify(1))
            )
        character_boxes = np.array([(points.min(0), points.max(0)) for points in glyph_points])
        return None if boundary is None else RenderedEffect(boundary, character_boxes, mask)

    def _sample_contours(
        self, character: str, font: NormalizedFont | None, uses_traced: bool, rng: RandomGenerator
    ) -> Polylines:
        if uses_traced and (variants := self.traced_glyphs.get(character.translate(SMALL_TO_LARGE_KANA))):
            return rng.choice(variants)
        return font.get_normalized_contours(character) if font else []


def _compute_quad_sizes(quads: np.ndarray) -> np.ndarray:
    """Return the square root of the area of each of the (n, 4, 2) `quads`, from the cross product of its diagonals."""
    first, second = quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1]
    return np.sqrt(np.abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2)
