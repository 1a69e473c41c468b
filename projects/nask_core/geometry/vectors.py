"""Vectors as complex numbers, x + iy, in NumPy arrays or torch tensors."""

from typing import Any

LENGTH_EPSILON = 1e-3  # pixels; prevents division by zero for a degenerate region


def compute_lengths(vectors: Any) -> Any:
    """Return the lengths of `vectors`, smoothed by `LENGTH_EPSILON` to be positive and differentiable everywhere."""
    return (vectors.real**2 + vectors.imag**2 + LENGTH_EPSILON**2) ** 0.5


def normalize_vectors(vectors: Any) -> Any:
    """Return `vectors` scaled to unit length. A zero vector stays zero."""
    return vectors * (1 / compute_lengths(vectors))
