"""Occlude part of a sound effect, as a panel border, a speech balloon or a figure does."""

import cv2
import numpy as np
import shapely

from nask_core.synth.random_generator import RandomGenerator

MIN_VISIBLE_FRACTION = 0.7  # of each glyph


def sample_occluder(
    glyph_points: list[np.ndarray], character_size: float, rng: RandomGenerator
) -> shapely.Polygon | None:
    """Return a polygon that overlaps one side of an effect, or None if it would hide too much of a glyph.

    Args:
        glyph_points: (n, 2) contour points of each glyph.
        character_size: Side of the largest glyph, in pixels.
        rng: Source of all random values.
    """
    all_points = np.concatenate(glyph_points)
    is_border = rng.sample_bernoulli(0.5)
    angle = rng.randrange(4) * np.pi / 2 + rng.gauss(0, 0.06) if is_border else rng.uniform(0, 2 * np.pi)
    outward = np.exp(1j * angle)
    positions = all_points @ np.array([1, 1j])
    origin = positions[(positions / outward).real.argmax()] - outward * character_size * rng.uniform(0.08, 0.35)
    if is_border:
        length = float(np.ptp(all_points, axis=0).max()) + character_size
        vertices = np.array([-1j * length, 1j * length, character_size + 1j * length, character_size - 1j * length])
    else:
        angles = np.linspace(0, 2 * np.pi, 18, endpoint=False)
        radii = 1 + rng.numpy.normal(0, rng.choice((0, 0.03, 0.15)), len(angles))
        vertices = character_size * rng.uniform(0.4, 1.2) * (1 - radii * (np.cos(angles) + 1.3j * np.sin(angles)))
    occluder = shapely.polygons((origin + outward * vertices).view(np.float64).reshape(-1, 2)).buffer(0)
    hulls = [shapely.multipoints(points).convex_hull.buffer(0.5) for points in glyph_points]
    is_legible = all(hull.difference(occluder).area > MIN_VISIBLE_FRACTION * hull.area for hull in hulls)
    # Limiting the fraction of hidden points as well keeps a voicing mark visible.
    is_legible = is_legible and all(
        shapely.contains_xy(occluder, *points.T).mean() < 0.8 * (1 - MIN_VISIBLE_FRACTION) for points in glyph_points
    )
    return occluder if is_legible and isinstance(occluder, shapely.Polygon) else None


def render_occluder(
    image: np.ndarray, background: np.ndarray, occluder: shapely.Polygon, rng: RandomGenerator
) -> np.ndarray:
    """Fill `occluder` on `image` with white or with `background`, as `rng` selects, and render its border.

    Return the (H, W) boolean mask of the occluded pixels.
    """
    ring = (shapely.get_coordinates(occluder.exterior) * 8).astype(np.int32)
    mask = cv2.fillPoly(np.zeros_like(image), [ring], (1,), cv2.LINE_8, 3) > 0
    image[mask] = 255 if rng.sample_bernoulli(0.5) else background[mask]
    cv2.polylines(image, [ring], True, (0,), rng.choice((1, 1, 2, 3)), cv2.LINE_AA, 3)
    return mask
