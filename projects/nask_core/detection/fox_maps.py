"""Decodes the second stage's output.

R is the number of RoIs. `xp` is the array module: NumPy, or torch where gradients or a GPU are needed.
"""

from typing import Any, NamedTuple

import numpy as np

from nask_core.geometry.ribbons import ROI_HEIGHT_RATIO
from nask_core.geometry.vectors import compute_lengths, normalize_vectors

PEAK_ROW, QUALITY_ROW = 4, 5  # indices along axis 1 of the output of `reduce_to_center_lines`


class FOXMaps(NamedTuple):
    """(R, rows, columns) maps. Points and vectors are x + iy in pixels of the network's input, with y down."""

    points: Any  # the image coordinates of each map pixel
    center_line: Any  # logit
    scale: Any  # the paper's s: half the character height
    theta: Any  # unit vector along the text
    phi: Any  # unit vector from the character's bottom to its top
    quality_logit: Any = None  # that the polygon through this pixel is correct; None without a quality branch


def sigmoid(logits: Any, xp: Any = np) -> Any:
    """Return the logistic function of `logits`, computed with `xp` and clipped against overflow."""
    return 1 / (1 + xp.exp(-logits.clip(-60, 60)))


def decode_fox_maps(raw_maps: Any, points: Any, xp: Any = np) -> FOXMaps:
    """Return the maps for the head's `raw_maps`, sampled at the complex (R, rows, columns) `points`, using `xp`."""
    # The head's input is already warped, so it predicts residuals relative to the warp's height and axes.
    row_count = points.shape[1]
    half_height = (points[:, :1] - points[:, -1:]) * (row_count / (row_count - 1) / 2 / ROI_HEIGHT_RATIO)
    center_line = points.mean(1)[:, None]
    padded = xp.concatenate([center_line[..., :1], center_line, center_line[..., -1:]], 2)
    return apply_fox_residuals(raw_maps, points, half_height, padded[..., 2:] - padded[..., :-2], xp)


def apply_fox_residuals(raw_maps: Any, points: Any, half_height: Any, direction: Any, xp: Any = np) -> FOXMaps:
    """Return the maps at `points` that result from applying `raw_maps` to a prior geometry, using `xp`.

    Args:
        raw_maps: The head's (R, 6 or 7, rows, columns) output.
        half_height: The prior complex vector from the center line to the top of the text, in pixels.
        direction: The prior complex vector along the text, of any length.
    """
    log_scale, center_line, cos_theta, sin_theta, cos_phi, sin_phi, *quality_logits = raw_maps.swapaxes(0, 1)
    return FOXMaps(
        points,
        center_line,
        scale=compute_lengths(half_height) * xp.exp(log_scale.clip(-3, 3)),
        theta=normalize_vectors(direction) * normalize_vectors(1 + cos_theta + 1j * sin_theta),
        phi=normalize_vectors(half_height) * normalize_vectors(1 + cos_phi + 1j * sin_phi),
        quality_logit=quality_logits[0] if quality_logits else None,
    )


def reduce_to_center_lines(maps: FOXMaps, xp: Any = np) -> Any:
    """Return the complex (R, 5 or 6, columns) center lines of `maps`, using `xp`.

    Axis 1 holds each column's point, scale, theta, phi, peak center-line probability and, if any, quality logit.
    """
    probability = sigmoid(maps.center_line, xp)
    weights = probability**2  # squared, so that low background probabilities do not bias the column's center
    weights = weights / weights.sum(1)[:, None].clip(1e-12)
    values = maps.points, maps.scale, maps.theta, maps.phi, maps.quality_logit
    means = [(value * weights).sum(1) + 0j for value in values if value is not None]
    return xp.stack([*means[:PEAK_ROW], xp.amax(probability, 1) + 0j, *means[PEAK_ROW:]], 1)
