"""Generate whole pages, square patches and single-effect crops from COO's layouts and texts."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace

import cv2
import numpy as np
import shapely

from coo.datasets.link_dataset import COOLinkDataset
from coo.datasets.pages import LabeledPage, read_labeled_pages
from coo.datasets.transforms.crops import estimate_character_size
from coo.synth.backgrounds import BackgroundSampler
from coo.synth.dialogue import render_dialogue
from coo.synth.effect_renderer import BALLOON_PROBABILITY, EffectRenderer, RenderedEffect
from coo.synth.elongation import elongate_text
from coo.synth.fill_style import SMALL_CHARACTER_SIZE, is_cluttered
from coo.synth.glyph_tracing import trace_glyphs
from nask_core.comics.charset import Charset
from nask_core.geometry.crops import crop_bounding_box
from nask_core.geometry.polygons import compute_thickness, to_shape, to_shapes
from nask_core.structures.page import Page
from nask_core.synth.fonts import find_fonts
from nask_core.synth.random_generator import RandomGenerator

Directories = Sequence[str | os.PathLike]

DEFAULT_PAGE_SIZE = 1654, 1170  # width and height of COO's two-page spreads
PIXELS_PER_DIALOGUE = 170_000
MIN_CHARACTER_SIZE = 15  # pixels
MIN_HOST_THICKNESS = 110  # pixels; a thinner effect has no room for another inside it
NESTING_PROBABILITY = 0.5
CROP_BALLOON_PROBABILITY = 0.15  # lower than on pages, since a crop shows little of a balloon
MAX_COORDINATE = 1e6  # bounds a box that represents the whole plane


class ComicGenerator:
    """Generate grayscale comic images with annotated sound effects. Each result depends only on its seed.

    Args:
        layouts: Pages that provide the polygons and texts.
        backgrounds: Directories of background images. Without any, backgrounds are procedural.
        fonts: Directories of fonts, used for a fraction of the sound effects.
        dialogue_fonts: Directories of fonts for dialogue. The default is the bundled font.
        traces: Directories of pen traces, as Tegaki character collections.
        real_pages: Labeled pages that provide glyphs and backgrounds.
        random_text_weight: Approximate fraction of crops in which characters are replaced at random, so that a
            recognizer cannot rely on its language prior alone.
    """

    def __init__(
        self,
        layouts: Sequence[Page],
        backgrounds: Directories = (),
        fonts: Directories = (),
        dialogue_fonts: Directories = (),
        traces: Directories = (),
        real_pages: Sequence[LabeledPage] = (),
        random_text_weight: float = 0.08,
    ) -> None:
        self.layouts = [page for page in layouts if page.texts]
        if not self.layouts:
            raise ValueError('The layout pages contain no sound effects to render.')
        self.regions = [region for page in self.layouts for region in zip(page.texts, page.polygons, strict=True)]
        self.unique_regions = list({text: (text, polygon) for text, polygon in self.regions}.values())
        layout_characters = set(''.join(text for text, _ in self.unique_regions))
        self.characters = sorted(layout_characters & set(Charset().characters)) or ['!']
        self.random_text_weight = random_text_weight
        self.background_sampler = BackgroundSampler(backgrounds, real_pages)
        self.renderer = EffectRenderer(find_fonts(fonts), traces, trace_glyphs(real_pages))
        self.dialogue_fonts = find_fonts(dialogue_fonts)

    def generate_page(self, seed: int | str) -> tuple[np.ndarray, Page]:
        """Return the (H, W) uint8 image of a layout selected by `seed`, and its rendered regions and links."""
        rng = RandomGenerator(seed)
        layout = rng.choice(self.layouts)
        width, height = map(int, layout.size or DEFAULT_PAGE_SIZE)
        image = self._render_background((height, width), rng, 1)
        style_seeds = {part: link_seed for link in layout.links for link_seed in [rng.getrandbits(32)] for part in link}
        effects = [
            self.renderer.render_effect(image, text, polygon, rng, style_seeds.get(index))
            for index, (text, polygon) in enumerate(zip(layout.texts, layout.polygons, strict=True))
        ]
        page = layout.select_regions([index for index, effect in enumerate(effects) if effect])
        polygons = tuple(effect.polygon for effect in effects if effect)
        return _add_scan_artifacts(image, rng), replace(page, size=(width, height), polygons=polygons)

    def generate_patch(
        self, seed: int | str, side: int, scale_range: tuple[float, float], mean_effect_count: float
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return a (`side`, `side`) uint8 image and its effects' (n, 2) polygons, which can extend beyond it.

        Args:
            seed: Determines the result.
            side: Side of the image, in pixels.
            scale_range: Range of the resolution, relative to COO's pages.
            mean_effect_count: Mean number of effects. A density far above a real page's gives each training step
                more positives.
        """
        rng = RandomGenerator(seed)
        scale = rng.sample_log_uniform(*scale_range)
        image = self._render_background((side, side), rng, scale)
        polygons = self.add_effects(image, rng.numpy.poisson(mean_effect_count), scale, [], rng)
        return _add_scan_artifacts(image, rng), polygons

    def add_effects(
        self, image: np.ndarray, count: int, scale: float, occupied_polygons: Sequence[np.ndarray], rng: RandomGenerator
    ) -> list[np.ndarray]:
        """Render about `count` effects onto `image` in place, and return their (n, 2) polygons.

        Effects are taken from windows of the layouts, so that neighbors have realistic relative positions.

        Args:
            image: (H, W) uint8 image.
            count: Target number of effects.
            scale: Resolution of `image`, relative to COO's pages.
            occupied_polygons: Areas that the new glyphs must not overlap.
            rng: Source of all random values.
        """
        size = np.array(image.shape[::-1])
        plane = shapely.box(-MAX_COORDINATE, -MAX_COORDINATE, MAX_COORDINATE, MAX_COORDINATE)
        allowed_area = plane.difference(shapely.union_all(to_shapes(occupied_polygons)))
        polygons: list[np.ndarray] = []
        for _ in range(4 * count):
            if len(polygons) >= count:
                break
            layout = rng.choice(self.layouts)
            # Modern pages have more panel-sized effects than COO's.
            layout_scale = scale * (rng.uniform(1.3, 2.5) if rng.sample_bernoulli(0.25) else 1)
            shift = rng.numpy.uniform(0.15, 0.85, 2) * size - rng.choice(layout.polygons).mean(0) * layout_scale
            layout_seed = rng.getrandbits(32)
            regions = zip(layout.texts, (polygon * layout_scale + shift for polygon in layout.polygons), strict=True)
            visible = [region for region in regions if (np.abs(region[1].mean(0) - size / 2) < size / 2).all()]
            is_repeated = bool(visible) and rng.sample_bernoulli(0.1)
            selected = _repeat_region(*visible[0], rng) if is_repeated else visible[: count - len(polygons) + 1]
            for text, polygon in selected:
                style_seed = layout_seed if is_repeated or rng.sample_bernoulli(0.7) else None
                is_small = estimate_character_size(text, polygon) < SMALL_CHARACTER_SIZE
                is_illegible = is_small and is_cluttered(crop_bounding_box(image, polygon)[0])
                # On real pages, small text is mostly on an uncluttered background or in a balloon.
                action = rng.sample_category(skip=0.4, balloon=0.35, render=0.25) if is_illegible else 'render'
                if np.ptp(polygon, axis=0).max() > 1.3 * size.max() or action == 'skip':
                    continue
                balloon_probability = 1 if action == 'balloon' else BALLOON_PROBABILITY
                enlarged = _enlarge_to_min_size(text, polygon)
                if effect := self.renderer.render_effect(
                    image, text, enlarged, rng, style_seed, allowed_area, balloon_probability=balloon_probability
                ):
                    for added in (effect.polygon, *self._add_nested_effect(image, effect.polygon, allowed_area, rng)):
                        polygons.append(added)
                        allowed_area = allowed_area.difference(shapely.polygons(added).buffer(-2))
        return polygons

    def _add_nested_effect(
        self, image: np.ndarray, host: np.ndarray, allowed_area: shapely.Geometry, rng: RandomGenerator
    ) -> list[np.ndarray]:
        """Sometimes render a small effect in the outer part of the large polygon `host`; return its polygon, if any."""
        thickness = compute_thickness(to_shape(host))
        if thickness < MIN_HOST_THICKNESS or not rng.sample_bernoulli(NESTING_PROBABILITY):
            return []
        text, polygon = rng.choice(self.regions)
        size = rng.uniform(MIN_CHARACTER_SIZE, thickness / 5)
        center = to_shape(host).buffer(-size).boundary.interpolate(rng.random(), normalized=True)
        polygon = (polygon - polygon.mean(0)) * size / estimate_character_size(text, polygon) + center.coords[0]
        # The detector separates regions by their kernels, so the host's core stays free.
        free_area = allowed_area.difference(to_shape(host).buffer(-0.3 * thickness))
        effect = self.renderer.render_effect(image, text, polygon, rng, allowed_area=free_area)
        return [effect.polygon] if effect else []

    def generate_crop(
        self, seed: int | str, size_range: tuple[float, float] = (27, 66), empty: bool = False, with_mask: bool = False
    ) -> tuple[np.ndarray, RenderedEffect, str]:
        """Return the (H, W) uint8 image of one effect with a margin, its annotations, and its text.

        Rare words and characters are oversampled.

        Args:
            seed: Determines the result.
            size_range: Approximate range of the character size, in pixels.
            empty: Whether to return a polygon over background only and an empty text, like a false positive.
            with_mask: Whether to compute the effect's `mask`.
        """
        rng = RandomGenerator(seed)
        for _ in range(100):
            text, polygon = self._sample_region(rng)
            source_size = estimate_character_size(text, polygon) * rng.uniform(1, 2)
            size = float(np.clip(source_size, *size_range)) * rng.uniform(0.85, 1.15) * min(4 / len(text), 1) ** 0.3
            polygon = (polygon - polygon.min(0)) * (size / estimate_character_size(text, polygon))
            margin = 0.4 * size + 0.12 * polygon.max()
            width, height = np.minimum(polygon.max(0) + 2 * margin, 2000).astype(int).tolist()
            scale = max(size / source_size, 0.45)
            panels = (
                self.background_sampler.sample_panel((height, width), rng, scale) for _ in range(3 if empty else 1)
            )
            image = max(panels, key=lambda panel: panel[::4, ::4].std())
            if not empty and rng.sample_bernoulli(0.25):  # real effects are often on nearly blank backgrounds
                image = cv2.addWeighted(image, 0.15, image, 0, 217)
            if not empty and rng.sample_bernoulli(0.07):  # a repeated effect has an adjacent copy
                direction = np.eye(2)[int(width > height)] * rng.choice((-1, 1))
                self.renderer.render_effect(image, text, polygon + margin + direction * 1.1 * polygon.max(0), rng)
            canvas = image.copy() if empty else image
            effect = self.renderer.render_effect(
                canvas, text, polygon + margin, rng, with_mask=with_mask, balloon_probability=CROP_BALLOON_PROBABILITY
            )
            tolerance = 0.2 * size
            if effect and effect.polygon.min() > -tolerance and (effect.polygon - (width, height)).max() < tolerance:
                if empty:
                    effect, text = RenderedEffect(effect.polygon, effect.character_boxes[:0]), ''
                return _add_scan_artifacts(image, rng), effect, text
        raise ValueError('None of the sampled texts can be rendered: specify fonts that have glyphs for them.')

    def _sample_region(self, rng: RandomGenerator) -> tuple[str, np.ndarray]:
        source = rng.sample_category(common=0.58, rare=0.26, elongated=0.08, random=self.random_text_weight)
        text, polygon = rng.choice(self.unique_regions if source == 'rare' else self.regions)
        if source == 'elongated':
            elongated = elongate_text(text, rng)
            stretch = np.where(np.arange(2) == np.ptp(polygon, axis=0).argmax(), len(elongated) / len(text), 1)
            text, polygon = elongated, polygon * stretch
        if source == 'random':
            text = ''.join(
                rng.choice(self.characters) if rng.sample_bernoulli(0.5) else character for character in text
            )
        return text, polygon

    def _render_background(self, shape: tuple[int, int], rng: RandomGenerator, scale: float) -> np.ndarray:
        """Return a uint8 image of `shape` with panels and dialogue."""
        image = np.full(shape, 255, np.uint8)
        self._render_panels(image, rng, scale)
        for _ in range(rng.numpy.poisson(image.size / scale**2 / PIXELS_PER_DIALOGUE)):
            render_dialogue(image, self.dialogue_fonts, rng, scale)
        return image

    def _render_panels(self, image: np.ndarray, rng: RandomGenerator, scale: float) -> None:
        """Split `image` recursively into panels separated by gutters, and fill each with a background."""
        axis = int(image.shape[1] > image.shape[0])
        if image.shape[axis] < scale * rng.uniform(330, 900):
            image[:] = self.background_sampler.sample_panel(image.shape, rng, scale)
            return
        boundary, half_gutter = int(image.shape[axis] * rng.uniform(0.3, 0.7)), int(scale * rng.uniform(3, 12)) + 2
        first, gutter, second = np.split(image, [boundary - half_gutter, boundary + half_gutter], axis)
        self._render_panels(first, rng, scale)
        self._render_panels(second, rng, scale)
        np.moveaxis(gutter, axis, 0)[[0, 1, -2, -1]] = 0


def build_comic_generator(
    data_root: str | os.PathLike,
    split: str,
    backgrounds: Directories = (),
    fonts: Directories = (),
    dialogue_fonts: Directories = (),
    traces: Directories = (),
    real_pages: str | os.PathLike | None = None,
    without_titles: Collection[str] = (),
) -> ComicGenerator:
    """Return a `ComicGenerator` for the paths in a config or a command.

    The layouts are `split` of COO at `data_root`. `real_pages` is an annotation file, from which the titles in
    `without_titles` are excluded. `backgrounds`, `fonts`, `dialogue_fonts` and `traces` are passed on unchanged.
    """
    layouts = COOLinkDataset(os.fspath(data_root), split, test_mode=True).pages
    pages = read_labeled_pages(real_pages) if real_pages else []
    pages = [page for page in pages if page.path.parent.name not in without_titles]
    return ComicGenerator(layouts, backgrounds, fonts, dialogue_fonts, traces, pages)


def _repeat_region(text: str, polygon: np.ndarray, rng: RandomGenerator) -> list[tuple[str, np.ndarray]]:
    """Return two to four adjacent copies of a region, as in effects for laughter or murmuring."""
    polygon = _enlarge_to_min_size(text, polygon)
    sides = np.ptp(polygon, axis=0)
    step = np.eye(2)[sides.argmin()] * sides.min() * rng.uniform(0.95, 1.4) * rng.choice((-1, 1))
    return [(text, polygon + index * step + rng.numpy.normal(0, 0.08, 2) * sides) for index in range(rng.randint(2, 4))]


def _enlarge_to_min_size(text: str, polygon: np.ndarray) -> np.ndarray:
    """Return `polygon`, enlarged if the characters of `text` would be too small to distinguish from the artwork."""
    center = polygon.mean(0)
    return center + (polygon - center) * np.clip(MIN_CHARACTER_SIZE / estimate_character_size(text, polygon), 1, 3)


def _add_scan_artifacts(image: np.ndarray, rng: RandomGenerator) -> np.ndarray:
    """Return `image` with random blur, contrast loss and JPEG compression."""
    if rng.sample_bernoulli(0.25):
        image = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.3, 0.7))
    if rng.sample_bernoulli(0.2):
        black_level, white_level = rng.uniform(0, 60), rng.uniform(200, 255)
        image = cv2.convertScaleAbs(image, alpha=(white_level - black_level) / 255, beta=black_level)
    if rng.sample_bernoulli(0.25):
        _, encoded = cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, rng.randint(35, 90)])
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    return image
