"""Trace single glyphs from real, labeled effects, so that they can be recombined into new words."""

from collections.abc import Iterable, Iterator
from functools import cache

import cv2
import numpy as np

from coo.datasets.pages import LabeledPage
from coo.datasets.transforms.crops import estimate_character_size
from coo.synth.glyphs import (
    SMALL_TO_LARGE_KANA,
    SYMBOL_SKELETONS,
    decompose_character,
    load_standard_skeleton,
    normalize_contours,
    normalize_glyph,
)
from nask_core.geometry.crops import crop_bounding_box
from nask_core.synth.fonts import Polylines

Segmentation = tuple[list[float], list[np.ndarray]]  # each character's matching error, and its (n, 2) pixels

TRACING_CHARACTER_SIZE = 64  # pixels per character at which effects are traced
GRID_SIZE = 32  # cells per side of the grid on which a glyph is compared with its template
MAX_TEXT_LENGTH = 6
MAX_COMPONENTS_PER_GLYPH = 6
MAX_MATCH_ERROR = 0.095  # fraction of the character size; above it, most glyphs lack a stroke or include a neighbor's


def trace_glyphs(pages: Iterable[LabeledPage]) -> dict[str, list[Polylines]]:
    """Return, for each full-size character in `pages`, the contours of its instances that do not touch the artwork."""
    glyphs: dict[str, list[Polylines]] = {}
    for page in pages:
        regions = [region for region in zip(page.effects.texts, page.effects.polygons, strict=True) if region[0]]
        image = page.read_gray() if regions else np.empty(0)
        for text, polygon in regions:
            for character, contours in _trace_effect(image, text.translate(SMALL_TO_LARGE_KANA), polygon):
                glyphs.setdefault(character, []).append(contours)
    return glyphs


def _trace_effect(image: np.ndarray, text: str, polygon: np.ndarray) -> Iterator[tuple[str, Polylines]]:
    if len(text) > MAX_TEXT_LENGTH or len(polygon) < 3 or any(_build_template(character) is None for character in text):
        return
    scale = min(TRACING_CHARACTER_SIZE / estimate_character_size(text, polygon), 5)
    crop, crop_polygon = crop_bounding_box(image, polygon, 8 / scale)
    size = np.maximum(np.array(crop.shape[::-1]) * scale, 1).astype(int).tolist()
    crop = cv2.resize(crop, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    polygon_mask = cv2.fillPoly(np.zeros_like(crop), [(crop_polygon * scale).astype(np.int32)], (1,))
    region_mask = cv2.dilate(polygon_mask, np.ones((7, 7), np.uint8)) > 0
    if not region_mask.any():
        return
    threshold, _ = cv2.threshold(crop[region_mask], 0, 255, cv2.THRESH_OTSU)
    # The foreground is either the dark or the light pixels, whichever matches the text better.
    segmentations = [
        _assign_components(_find_components(foreground, region_mask), text)
        for foreground in (crop <= threshold, crop > threshold)
    ]
    errors, glyph_pixels = min(segmentations, key=lambda segmentation: sum(segmentation[0]))
    if np.mean(errors) < 1.3 * MAX_MATCH_ERROR:
        for character, error, pixels in zip(text, errors, glyph_pixels, strict=True):
            if error < MAX_MATCH_ERROR and character not in SYMBOL_SKELETONS and (contours := _trace_contours(pixels)):
                yield character, contours


def _find_components(foreground: np.ndarray, region_mask: np.ndarray) -> list[np.ndarray]:
    """Return the (n, 2) pixels of each connected component of `foreground` within `region_mask`, in reading order."""
    count, labels = cv2.connectedComponents(foreground.view(np.uint8))
    areas = np.bincount(labels.ravel(), minlength=count)
    inner_areas = np.bincount(labels[region_mask], minlength=count)
    valid_labels = [
        label for label in range(1, count) if areas[label] > 20 and inner_areas[label] > 0.95 * areas[label]
    ]
    if len(valid_labels) > MAX_TEXT_LENGTH * MAX_COMPONENTS_PER_GLYPH:
        return []
    components = [np.argwhere(labels == label)[:, ::-1] for label in valid_labels]
    direction = np.array(foreground.shape[::-1], float) ** 3
    return sorted(components, key=lambda component: component.mean(0) @ direction)


def _assign_components(components: list[np.ndarray], text: str) -> Segmentation:
    """Return the assignment of consecutive `components` to the characters of `text` with the least total error."""
    best: dict[int, Segmentation] = {0: ([], [])}  # dynamic programming, keyed by the number of components used
    for index, character in enumerate(text):
        next_best: dict[int, Segmentation] = {}
        remaining_count = len(text) - index - 1
        for start, (errors, glyph_pixels) in best.items():
            for stop in range(start + 1, min(start + MAX_COMPONENTS_PER_GLYPH, len(components)) + 1):
                if remaining_count <= len(components) - stop <= remaining_count * MAX_COMPONENTS_PER_GLYPH:
                    pixels = np.concatenate(components[start:stop])
                    next_errors = [*errors, _compute_match_error(pixels, character)]
                    if stop not in next_best or sum(next_errors) < sum(next_best[stop][0]):
                        next_best[stop] = next_errors, [*glyph_pixels, pixels]
        best = next_best
    return best.get(len(components), ([np.inf], []))


def _rasterize_to_grid(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the grid cells that the normalized `points` occupy, and each cell's distance to the mask."""
    (normalized,) = normalize_glyph([points], float(np.ptp(points, axis=0).max()) + 1)
    columns, rows = (normalized * (GRID_SIZE - 1)).round().astype(int).T
    background = np.ones((GRID_SIZE, GRID_SIZE), np.uint8)
    background[rows, columns] = 0
    return background == 0, cv2.distanceTransform(background, cv2.DIST_L2, 3) / GRID_SIZE


@cache
def _build_template(character: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the standard skeleton of `character` as `_rasterize_to_grid` does, or None if it has none."""
    base, mark = decompose_character(character) or (character, [])
    if (strokes := load_standard_skeleton(base)) is None:
        return None
    if mark:
        strokes = [line * (0.82, 0.9) + (0, 0.1) for line in strokes] + [line * 0.28 + (0.75, 0) for line in mark]
    canvas = np.zeros((80, 80), np.uint8)
    cv2.polylines(canvas, [(stroke * 64 + 8).astype(np.int32) for stroke in strokes], False, (1,), 4)
    return _rasterize_to_grid(np.argwhere(canvas)[:, ::-1])


def _compute_match_error(pixels: np.ndarray, character: str) -> float:
    """Return the larger of the two directed chamfer distances between `pixels` and the template of `character`."""
    template = _build_template(character)
    assert template is not None
    template_mask, template_distances = template
    mask, distances = _rasterize_to_grid(pixels)
    # The cubic mean gives the most weight to the largest distances.
    return float(max((template_distances[mask] ** 3).mean(), (distances[template_mask] ** 3).mean()) ** (1 / 3))


def _trace_contours(pixels: np.ndarray) -> Polylines:
    """Return the normalized contours of the (n, 2) `pixels`; empty if the shape is too thick to be a glyph."""
    columns, rows = (pixels - pixels.min(0) + 1).T
    mask = np.zeros((rows.max() + 2, columns.max() + 2), np.uint8)
    mask[rows, columns] = 1
    if cv2.distanceTransform(mask, cv2.DIST_L2, 3).max() > 0.17 * max(mask.shape):
        return []
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    simplified = [cv2.approxPolyDP(contour, 0.7, True)[:, 0].astype(float) for contour in contours]
    return normalize_contours([contour for contour in simplified if len(contour) > 2], max(mask.shape))
