"""Convert glyph skeletons and contours into polygons in image pixels, ready to be rasterized."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from coo.synth.glyphs import GlyphLibrary, decompose_character
from nask_core.geometry.ribbons import compute_arc_lengths
from nask_core.geometry.text_layout import map_to_quad
from nask_core.synth.fonts import Polylines
from nask_core.synth.random_generator import RandomGenerator

GlyphPolygons = list[tuple[np.ndarray, bool]]  # (n, 2) polygons in drawing order; True fills, False cuts a hole

DOTS = '・.'
AXIS_SNAP_TOLERANCE = np.radians(32)  # a segment within this angle of an axis is rotated toward it

_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(10) / 10)

# For each stroke type: the ranges of `StrokeProfile.width`, `start_ratio` and `end_ratio`.
_PROFILE_RANGES = {
    'marker': ((0.045, 0.2), (0.9, 1.1), (0.7, 1.1)),
    'brush': ((0.06, 0.24), (0.7, 1.2), (0.05, 0.5)),
    'spindle': ((0.04, 0.22), (0.05, 0.5), (0.03, 0.3)),
    'wedge': ((0.06, 0.24), (1.1, 1.6), (0.03, 0.6)),
    'slab': ((0.07, 0.27), (0.85, 1.25), (0.6, 1.3)),
}


@dataclass(frozen=True)
class StrokeProfile:
    """Describe the shape of a stroke around its center line.

    Attributes:
        has_flat_caps: Whether caps are flat and joins mitered, instead of both round.
        width: Stroke width, as a fraction of the character size.
        start_ratio: Width at the start of a stroke, relative to its middle.
        end_ratio: Width at the end of a stroke, relative to its middle.
        contrast: Dependence of the width on direction. The magnitude is its amplitude, and the phase is twice the
            direction of the widest strokes.
        cap_skew: Maximum shear of a flat cap.
        reverse_probability: Probability that `start_ratio` and `end_ratio` apply to the opposite ends.
    """

    has_flat_caps: bool
    width: float
    start_ratio: float
    end_ratio: float
    contrast: complex
    cap_skew: float
    reverse_probability: float

    @classmethod
    def sample_profile(cls, rng: RandomGenerator, is_angular: bool, is_neat: bool = False) -> 'StrokeProfile':
        """Return a profile sampled with `rng`. `is_angular` favors flat caps, and `is_neat` forces a thin marker."""
        if is_neat:
            stroke_type = 'marker'
        elif is_angular:
            stroke_type = rng.sample_category(marker=0.14, brush=0.1, spindle=0.14, wedge=0.27, slab=0.35)
        else:
            stroke_type = rng.sample_category(marker=0.62, brush=0.16, spindle=0.06, wedge=0.06, slab=0.1)
        width_range, start_range, end_range = _PROFILE_RANGES[stroke_type]
        has_flat_caps = stroke_type in ('wedge', 'slab')
        amplitude = rng.uniform(0, 0.45) if rng.sample_bernoulli(0.15 if stroke_type == 'marker' else 0.5) else 0
        if is_neat:
            width = rng.sample_log_uniform(0.045, 0.15)
        else:
            width = rng.sample_log_uniform(*width_range) * (1.05 if is_angular else 0.85)
        return cls(
            has_flat_caps,
            width,
            start_ratio=rng.uniform(*start_range),
            end_ratio=rng.uniform(*end_range),
            contrast=amplitude * np.exp(2j * rng.gauss(np.pi / 2, 0.6)),
            cap_skew=rng.uniform(0, 0.9) * has_flat_caps,
            reverse_probability=rng.choice((0, 0, 0.3)) * (stroke_type != 'marker'),
        )

    def expand_stroke(self, points: np.ndarray, width: float, rng: RandomGenerator) -> list[np.ndarray]:
        """Return the (n, 2) polygons of a stroke: a quad for each segment, and a disk for each round cap or join.

        `points` is the center line as complex x + iy, and `width` is in pixels, before a variation from `rng`.
        """
        if len(points) == 2 and not self.has_flat_caps:
            points = points[0] + (points[1] - points[0]) * np.array([0, 0.3, 0.65, 1])
        segments = np.diff(points) + 1e-6
        lengths = np.abs(segments)
        directions = segments / lengths
        tangents = np.concatenate([directions[:1], directions[1:] + directions[:-1], directions[-1:]])
        tangent_norms = np.abs(tangents) + 1e-9
        tangents = tangents / tangent_norms
        radii = self._sample_radii(lengths, tangents, width * rng.uniform(0.85, 1.15), rng)

        miter_ratios = np.minimum(2 / tangent_norms, 2.4 if self.has_flat_caps else 1.2)
        miter_ratios[[0, -1]] = 1
        offsets = 1j * tangents * miter_ratios * radii
        if self.has_flat_caps:
            points = points.copy()
            points[[0, -1]] += np.array([-1, 1]) * directions[[0, -1]] * width * 0.35
            offsets[[0, -1]] *= 1 + 1j * self.cap_skew * rng.numpy.uniform(-1, 1, 2)
        left, right = points + offsets, points - offsets
        polygons = list(np.column_stack([left[:-1], left[1:], right[1:], right[:-1]]))
        if not self.has_flat_caps:
            disk_indices = [0, len(points) - 1, *np.flatnonzero(tangent_norms[1:-1] < 1.7) + 1]
            polygons += [points[index] + radii[index] * _UNIT_CIRCLE for index in disk_indices]
        return [polygon.view(np.float64).reshape(-1, 2) for polygon in polygons]

    def _sample_radii(
        self, lengths: np.ndarray, tangents: np.ndarray, width: float, rng: RandomGenerator
    ) -> np.ndarray:
        """Return the half-width in pixels at each vertex of a stroke whose segments have these `lengths`."""
        positions = np.concatenate([[0], np.cumsum(lengths)]) / lengths.sum()
        positions = 1 - positions if rng.sample_bernoulli(self.reverse_probability) else positions
        is_dot = lengths.sum() < width
        ratios = self.start_ratio, 1, 0.9 + self.end_ratio / 10, self.end_ratio
        taper = 1 if is_dot else np.interp(positions, (0, 0.3, 0.55, 1), ratios)
        return np.maximum(width / 2 * taper * (1 + (tangents**2 * np.conj(self.contrast)).real), 0.45)


@dataclass(frozen=True)
class GlyphStyle:
    """Describe the handwriting style shared by all characters of an effect.

    Attributes:
        stroke_profile: Shape of each stroke.
        is_angular: Whether the angular comic variants of glyphs are preferred.
        simplify_tolerance: Tolerance for simplifying curves into segments, as a fraction of the character size.
        axis_snapping: Fraction of its angle to the nearest axis by which a segment is rotated, from 0 to 1.
        jitter: Standard deviation of each stroke's deviation from the skeleton.
        distortion_probability: Probability that a stroke is truncated, and that it is smoothed. It is extended
            with half this probability.
        corner_overshoot: Length by which segments extend past their corners, as a fraction of the character size.
        mark_matrix: (2, 2) matrix that scales and shears a voicing mark from the unit square.
        mark_center: (2,) center of the voicing mark.
    """

    stroke_profile: StrokeProfile
    is_angular: bool
    simplify_tolerance: float
    axis_snapping: float
    jitter: float
    distortion_probability: float
    corner_overshoot: float
    mark_matrix: np.ndarray
    mark_center: np.ndarray

    @classmethod
    def sample_style(cls, rng: RandomGenerator, is_angular: bool, is_neat: bool = False) -> 'GlyphStyle':
        """Return a style sampled with `rng`. `is_angular` favors straight strokes, and `is_neat` regular ones."""
        stroke_profile = StrokeProfile.sample_profile(rng, is_angular, is_neat)
        is_straight = is_angular and (stroke_profile.has_flat_caps or rng.sample_bernoulli(0.5))
        mark_width = rng.uniform(0.2, 0.46 if is_angular else 0.38)
        mark_height = rng.uniform(0.25, 0.7) if is_angular else mark_width * rng.uniform(0.7, 1.3)
        mark_shear = rng.gauss(-0.1, 0.2) if is_angular else rng.gauss(0.15, 0.25)
        return cls(
            stroke_profile,
            is_angular,
            simplify_tolerance=rng.uniform(0.03, 0.11) if is_straight else 0,
            axis_snapping=rng.uniform(0.3, 1) if rng.sample_bernoulli(0.4 if is_straight else 0.15) else 0,
            jitter=rng.uniform(0.012, 0.042) * (0.6 if is_neat else 1),
            distortion_probability=rng.uniform(0, 0.3 if is_neat else 0.7),
            corner_overshoot=rng.uniform(0, 0.12) if is_straight and rng.sample_bernoulli(0.25) else 0,
            mark_matrix=np.array([[mark_width, 0], [mark_shear * mark_height, mark_height]]),
            mark_center=np.array([rng.uniform(0.8, 1), rng.uniform(-0.05, 0.1) + mark_height / 4]),
        )

    def build_glyph(
        self, library: GlyphLibrary, character: str, quad: np.ndarray, character_size: float, rng: RandomGenerator
    ) -> GlyphPolygons | None:
        """Return the polygons of `character` in the (4, 2) `quad`, or None if `library` has no skeleton for it.

        `character_size` is in pixels and sets the stroke width. `rng` samples the skeleton and its distortions.
        """
        base, mark = decompose_character(character) or (character, [])
        skeleton = library.sample_skeleton(base, self.is_angular, rng)
        if skeleton is None:
            return None
        base_strokes = _warp_glyph([self._distort_stroke(stroke, rng) for stroke in skeleton], rng, 1.2 * self.jitter)
        width_factor = min((2.6 / len(base_strokes)) ** 0.4, 1.12) if character not in DOTS else 1.2
        width = self.stroke_profile.width * character_size * width_factor
        strokes = [(stroke, width) for stroke in base_strokes]
        if mark:
            base_scale, mark_strokes = self._lay_out_mark(base, mark, rng)
            mark_width = min(width, self.mark_matrix[0, 0] * character_size * (0.43 if len(mark) > 1 else 0.22))
            strokes = [(stroke * base_scale + (0, 1 - base_scale[1]), width) for stroke in base_strokes]
            strokes += [(stroke, mark_width) for stroke in mark_strokes]
        return [
            (polygon, True)
            for stroke, stroke_width in strokes
            for line in self._split_stroke(stroke)
            for polygon in self.stroke_profile.expand_stroke(
                map_to_quad(line, quad) @ np.array([1, 1j]), stroke_width, rng
            )
        ]

    def _lay_out_mark(self, base: str, mark: Polylines, rng: RandomGenerator) -> tuple[np.ndarray, Polylines]:
        """Return the (2,) scale of `base` that leaves space for its voicing `mark`, and the mark's placed strokes."""
        matrix = self.mark_matrix if len(mark) > 1 else np.eye(2) * self.mark_matrix[0, 0]
        center = self.mark_center + rng.numpy.normal(0, 0.03, 2)
        base_scale = np.array([rng.uniform(0.88, 1.08) - matrix[0, 0] * 0.65, rng.uniform(0.75, 1)])
        if base in 'トくしへヘ' and rng.sample_bernoulli(0.7):  # these glyphs have an empty corner for the mark
            center, base_scale = center + np.array([-rng.uniform(0.1, 0.3), 0.02]), np.array([0.97, 1])
        return base_scale, [(stroke - 0.5) @ matrix @ rng.sample_distortion(0.08) + center for stroke in mark]

    def _split_stroke(self, stroke: np.ndarray) -> Polylines:
        """Return the segments of `stroke` extended by `corner_overshoot`, or `[stroke]` if that does not apply."""
        overshoot = self.corner_overshoot
        if not overshoot or len(stroke) > 5:
            return [stroke]
        segments = [(start, end, (end - start) / (np.hypot(*(end - start)) + 1e-6)) for start, end in pairwise(stroke)]
        return [np.array([start - overshoot * unit, end + overshoot * unit]) for start, end, unit in segments]

    def _distort_stroke(self, stroke: np.ndarray, rng: RandomGenerator) -> np.ndarray:
        # Fast handwriting omits hooks and closing loops first.
        if len(stroke) > 8 and rng.sample_bernoulli(self.distortion_probability):
            arc_lengths = compute_arc_lengths(stroke)
            stroke = stroke[: max(int(arc_lengths.searchsorted(arc_lengths[-1] * rng.uniform(0.8, 0.97))) + 1, 2)]
        if len(stroke) > 6 and rng.sample_bernoulli(self.distortion_probability):
            for _ in range(rng.randint(1, 2)):
                stroke = np.vstack([stroke[:1], (stroke[:-2] + stroke[1:-1] + stroke[2:]) / 3, stroke[-1:]])
        if rng.sample_bernoulli(self.distortion_probability / 2):
            direction = stroke[-1] - stroke[max(len(stroke) - 3, 0)]
            extension = direction * rng.uniform(0.05, 0.6 if len(stroke) > 6 else 0.2)
            stroke = np.vstack([stroke[:-1], stroke[-1] + extension])
        if self.simplify_tolerance and len(stroke) > 2:
            corners = cv2.approxPolyDP(stroke.astype(np.float32), self.simplify_tolerance, False)[:, 0]
            stroke = corners if len(corners) > 1 else stroke
        if self.axis_snapping:
            stroke = _snap_to_axes(stroke, self.axis_snapping)
        if not self.simplify_tolerance and len(stroke) < 5:  # midpoints let a straight segment bend
            stroke = np.insert(stroke, range(1, len(stroke)), (stroke[1:] + stroke[:-1]) / 2, axis=0)
        noise = rng.numpy.standard_normal((4, 2)) * self.jitter
        offsets = stroke - stroke.mean(0)
        bend = (offsets**2).sum(1, keepdims=True) * 5 * noise[3]
        return stroke + offsets @ (3 * noise[:2]) + noise[2] + bend


def _snap_to_axes(stroke: np.ndarray, strength: float) -> np.ndarray:
    segments = np.diff(stroke @ np.array([1, 1j]))
    deviations = (np.angle(segments) + np.pi / 4) % (np.pi / 2) - np.pi / 4
    rotations = np.exp(-1j * strength * deviations * (np.abs(deviations) < AXIS_SNAP_TOLERANCE))
    path = np.concatenate([[0], np.cumsum(segments * rotations)])
    path -= path.mean()
    return stroke.mean(0) + np.column_stack([path.real, path.imag])


def _warp_glyph(polylines: Polylines, rng: RandomGenerator, amplitude: float) -> Polylines:
    """Return `polylines` under one sinusoidal warp, which shears the glyph and changes its proportions."""
    shear, stretch = rng.numpy.normal(0, amplitude, (2, 2))
    phases = rng.numpy.uniform(0, 6.3, (2, 2))
    return [
        line + shear * np.sin(5 * line[:, ::-1] + phases[0]) + stretch * np.sin(5 * line + phases[1])
        for line in polylines
    ]


def build_glyph_from_contours(
    contours: Polylines, quad: np.ndarray, rng: RandomGenerator, warp: float
) -> GlyphPolygons:
    """Return the polygons of a font's or a traced glyph in the (4, 2) `quad`, warped with `rng`.

    `warp` is the amplitude, as a fraction of the glyph's size. The largest of `contours` must come first. Contours
    with the opposite winding order are holes.
    """
    warped = _warp_glyph(contours, rng, warp)
    windings = [cv2.contourArea(contour.astype(np.float32), oriented=True) > 0 for contour in contours]
    return [
        (map_to_quad(contour, quad), winding == windings[0]) for contour, winding in zip(warped, windings, strict=True)
    ]
