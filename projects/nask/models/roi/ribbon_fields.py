"""The second stage's targets, computed from ribbons with batched tensor operations.

Points and vectors are complex numbers, x + iy, in image pixels: a product with a conjugate then gives the dot
and the cross product together. Ribbons are (R, 2, P) and RoIs are GeoAlign's (R, 6). A rib is the vector from a
point of the center line to the top chain.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from nask_core.geometry.ribbons import KERNEL_END_TRIM_RATIO, ROI_END_MARGIN_RATIO, ROI_HEIGHT_RATIO
from nask_core.geometry.vectors import LENGTH_EPSILON, compute_lengths, normalize_vectors


class RibbonField(NamedTuple):
    """A ribbon's geometry at query points, each evaluated at the nearest point of the center line."""

    center_distance: Tensor  # distance from the center line, in half-heights
    end_distance: Tensor  # distance inside the nearer trimmed end, in half-heights; negative beyond it
    scale: Tensor  # the paper's s: the rib's length, which is half the character's height
    theta: Tensor  # unit vector along the text
    phi: Tensor  # unit vector toward the top of the characters


def to_complex(points: Tensor) -> Tensor:
    """Return the (..., 2) `points` as complex64 x + iy."""
    return torch.complex(*points.float().unbind(-1))


def to_roi_units(points: Tensor, rois: Tensor) -> Tensor:
    """Return the (R, ...) image `points` as u + iv, where each of the `rois` spans [-1, 1] on both axes."""
    _, cx, cy, width, height, angle = rois.view(-1, 6, *[1] * (points.ndim - 1)).unbind(1)
    local = (points - torch.complex(cx, cy)) * torch.complex(angle.cos(), -angle.sin())
    return torch.complex(
        2 * local.real / width.clamp(min=LENGTH_EPSILON), 2 * local.imag / height.clamp(min=LENGTH_EPSILON)
    )


def align_ribbons_to_rois(candidates: Tensor, rois: Tensor) -> Tensor:
    """Return the ribbon of each (R, 2, 2, P) pair of `candidates` that follows the long axis of its entry in `rois`.

    A ribbon that runs against that axis is reversed.
    """
    centers = candidates.mean(2)
    axis = torch.complex(rois[:, 5].cos(), rois[:, 5].sin())
    cosines = (normalize_vectors(centers[..., -1] - centers[..., 0]) * axis[:, None].conj()).real
    roi_indices, best_indices = torch.arange(len(rois), device=rois.device), cosines.abs().argmax(1)
    ribbons = candidates[roi_indices, best_indices]
    return torch.where(cosines[roi_indices, best_indices, None, None] < 0, ribbons.flip(1, 2), ribbons)


def _decompose_ribbons(ribbons: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the center points, the ribs and the cumulative arc lengths of `ribbons`, each (R, P)."""
    centers = ribbons.mean(1)
    arc_lengths = torch.nn.functional.pad(compute_lengths(centers.diff(dim=1)).cumsum(1), (1, 0))
    return centers, ribbons[:, 0] - centers, arc_lengths


def _interpolate_segments(values: Tensor, segments: Tensor, fractions: Tensor) -> Tensor:
    """Return the (R, P) `values` interpolated linearly at these `fractions` of the `segments`, which are indices."""
    start = values.gather(1, segments)
    return start + (values.gather(1, segments + 1) - start) * fractions


def compute_target_grid(ribbons: Tensor, size: tuple[int, int]) -> Tensor:
    """Return the (R, *size) sample points of an ideal warp: a uniform grid over the `ribbons` and their margins."""
    rows, columns = size
    centers, ribs, arc_lengths = _decompose_ribbons(ribbons)
    margin = 2 * ROI_END_MARGIN_RATIO * compute_lengths(ribs).mean(1, keepdim=True)
    steps = (torch.arange(columns, device=ribbons.device) + 0.5) / columns
    positions = steps * (arc_lengths[:, -1:] + 2 * margin) - margin
    segments = (torch.searchsorted(arc_lengths, positions) - 1).clamp(0, centers.shape[1] - 2)
    segment_lengths = arc_lengths.diff(dim=1).gather(1, segments).clamp(min=LENGTH_EPSILON)
    fractions = (positions - arc_lengths.gather(1, segments)) / segment_lengths
    row_offsets = ROI_HEIGHT_RATIO * (1 - (2 * torch.arange(rows, device=ribbons.device) + 1) / rows)
    # Beyond the ends, the center line is extrapolated and the ribs are constant.
    column_centers = _interpolate_segments(centers, segments, fractions)
    column_ribs = _interpolate_segments(ribs, segments, fractions.clamp(0, 1))
    return column_centers[:, None] + row_offsets[:, None] * column_ribs[:, None]


def compute_ribbon_field(ribbons: Tensor, points: Tensor) -> RibbonField:
    """Return the geometry of each of the `ribbons` at its (R, rows, columns) `points`."""
    centers, ribs, arc_lengths = _decompose_ribbons(ribbons)
    flat_points = points.flatten(1)
    steps = centers.diff(dim=1)
    # The nearest midpoint selects the segment; the projection onto that segment gives the exact position.
    origin = centers[:, :1]
    midpoints = torch.view_as_real(centers[:, :-1] + steps / 2 - origin)
    offsets = torch.view_as_real(flat_points - origin)
    segments = torch.baddbmm(midpoints.square().sum(2)[:, None], offsets, midpoints.mT, alpha=-2).min(2).indices

    theta, step_length = normalize_vectors(steps).gather(1, segments), compute_lengths(steps).gather(1, segments)
    local = (flat_points - centers.gather(1, segments)) * theta.conj()
    rib = _interpolate_segments(ribs, segments, (local.real / step_length).clamp(0, 1))
    scale = compute_lengths(rib)
    # The half-height of slanted characters is less than the length of their ribs.
    local_rib = rib * theta.conj()
    half_height = local_rib.imag.abs().maximum(scale / 4)
    # Projected along the ribs, so that the trimmed ends have the characters' slant. Up is -imag.
    position = arc_lengths.gather(1, segments) + local.real + local.imag / half_height * local_rib.real
    total_length = arc_lengths[:, -1:]
    trim = KERNEL_END_TRIM_RATIO * torch.minimum(2 * scale, total_length)
    end_distance = (torch.minimum(position, total_length - position) - trim) / torch.minimum(scale, total_length / 2)
    values = local.imag.abs() / half_height, end_distance, scale, theta, normalize_vectors(rib)
    return RibbonField(*(value.view(points.shape) for value in values))
