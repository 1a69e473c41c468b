"""Render grayscale textures: screentone, hatching, noise, speed lines and scribbles."""

import cv2
import numpy as np

from nask_core.synth.random_generator import RandomGenerator

ImageShape = tuple[int, int]  # rows, columns


def _render_grating(shape: ImageShape, angle: float, period: float) -> np.ndarray:
    """Return a sine grating in [-1, 1], with `angle` in radians and `period` in pixels."""
    rows, columns = (np.arange(side, dtype=np.float32) * (2 * np.pi / period) for side in shape)
    return np.sin(rows[:, None] * np.float32(np.sin(angle)) + columns * np.float32(np.cos(angle)))


def render_screentone(
    shape: ImageShape, rng: RandomGenerator, gray_level: np.ndarray | float, period_scale: float = 1
) -> np.ndarray:
    """Return a float image of `shape` with halftone dots that average to `gray_level`, blurred as in a scan.

    The dot period is sampled with `rng` and multiplied by `period_scale`.
    """
    period = rng.uniform(2.2, 5) * period_scale
    dots = _render_grating(shape, np.pi / 4, period) + _render_grating(shape, -np.pi / 4, period)
    return np.clip(gray_level + dots * rng.uniform(0.05, 0.5) * np.minimum(gray_level, 255 - gray_level), 0, 255)


def render_fill_pattern(shape: ImageShape, rng: RandomGenerator, gray_level: float, period_scale: float) -> np.ndarray:
    """Return a float image of `shape` to fill glyphs with: hatching, dots or a gradient, sampled with `rng`.

    Hatching and dots vary around `gray_level`, and their period is multiplied by `period_scale`.
    """
    pattern = rng.sample_category(hatching=0.5, dots=0.3, gradient=0.2)
    if pattern == 'dots':
        return render_screentone(shape, rng, gray_level, period_scale)
    angle = rng.choice((0, 0, rng.uniform(0, np.pi)))
    if pattern == 'gradient':
        return 128 + 127 * _render_grating(shape, np.pi / 2 - angle, max(shape) * rng.uniform(1.5, 3))
    return np.clip(_render_grating(shape, angle, rng.uniform(2.5, 6) * period_scale) * 200 + gray_level + 30, 0, 255)


def sample_smooth_noise(
    shape: ImageShape, rng: RandomGenerator, cell_size: float, vertical_stretch: float = 1
) -> np.ndarray:
    """Return float32 noise of `shape` from `rng`, with a standard deviation near 1.

    It is interpolated from cells `cell_size` pixels wide and `vertical_stretch` times as tall.
    """
    grid_shape = int(shape[0] / cell_size / vertical_stretch) + 2, int(shape[1] / cell_size) + 2
    return cv2.resize(rng.numpy.standard_normal(grid_shape, np.float32), shape[::-1])


def render_speed_lines(image: np.ndarray, rng: RandomGenerator) -> None:
    """Render thin wedges that converge on a point from `rng` onto `image`. A distant point makes them parallel."""
    long_side = max(image.shape)
    is_parallel = rng.sample_bernoulli(0.5)
    direction = rng.uniform(0, 2 * np.pi)
    focus_distance = long_side * (8 if is_parallel else rng.uniform(0, 0.5))
    focus = complex(*image.shape[::-1]) / 2 - focus_distance * np.exp(1j * direction)
    count = int(long_side * rng.uniform(0.1, 0.45)) + 1
    angles = direction + rng.numpy.uniform(-1, 1, count) * (0.08 if is_parallel else np.pi)
    tip_radii = long_side * (rng.numpy.uniform(7.2, 8.3, count) if is_parallel else rng.numpy.uniform(0.1, 0.5, count))
    tips, bases = (focus + radii * np.exp(1j * angles) for radii in (tip_radii, tip_radii + long_side))
    offsets = 1j * np.exp(1j * angles) * rng.numpy.exponential(rng.uniform(0.2, 1.3), count)
    wedges = np.column_stack([tips, bases + offsets, bases - offsets]).view(np.float64).reshape(-1, 3, 2)
    color = 255 if image.mean() < 90 else 0
    cv2.fillPoly(image, list((wedges * 8).astype(np.int32)), (color,), cv2.LINE_AA, 3)


def render_scribbles(image: np.ndarray, rng: RandomGenerator) -> None:
    """Render non-text curves and blobs from `rng` onto `image`, to imitate hair, folds and motion marks."""
    t = np.linspace(0, 1, 9)[:, None]
    for _ in range(rng.randint(1, 2 + image.size // 12_000)):
        start, size = rng.numpy.uniform(0, image.shape[::-1]), rng.sample_log_uniform(8, 160)
        linear_term, quadratic_term, stroke_offset = rng.numpy.normal(0, size, (3, 2))
        color, width = rng.choice((0, 0, 0, 40, 255)), rng.choice((1, 1, 1, 1, 2))
        is_blob = rng.sample_bernoulli(0.12)
        for index in range(1 if is_blob else rng.choice((1, 1, 2, 3, 6))):
            curve = start + 0.07 * index * stroke_offset + t * linear_term + t**2 * quadratic_term
            polyline = (curve * 8).astype(np.int32)
            if is_blob:
                cv2.fillPoly(image, [polyline], (color,), cv2.LINE_AA, 3)
            else:
                cv2.polylines(image, [polyline], False, (color,), width, cv2.LINE_AA, 3)
