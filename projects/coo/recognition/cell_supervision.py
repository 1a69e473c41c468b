"""Supervision of a feature map's cells by the character boxes of synthetic samples.

A recognizer that must learn to locate characters without it converges many times more slowly.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nask_core.comics.charset import UNKNOWN_TOKEN_ID

BACKGROUND_WEIGHT = 3  # a map's background cells together weigh as much as this many characters


def compute_cell_weights(boxes: np.ndarray, cell_centers: np.ndarray, cell_size: float) -> np.ndarray:
    """Return (characters, cells) Gaussian weights: 1 at the cell nearest a character's center, nearly 0 at its edge.

    `boxes` is (characters, 2, 2), the min and max corners; `cell_centers` is (cells, 2). Both are in pixels, as is
    `cell_size`.
    """
    sigmas = np.maximum(boxes[:, 1] - boxes[:, 0], 1.5 * cell_size) / 4
    squared_distances = (((cell_centers - boxes.mean(1)[:, None]) / sigmas[:, None]) ** 2).sum(2)
    return np.exp((squared_distances.min(1, keepdims=True) - squared_distances) / 2).astype(np.float32)


def compute_cell_loss(
    log_probabilities: Tensor, cell_weights: Sequence[np.ndarray | None], token_ids: Sequence[Sequence[int]]
) -> Tensor:
    """Return the weighted cross-entropy of (samples, classes, cells) `log_probabilities`.

    For each sample, `token_ids` holds its label and `cell_weights` its `compute_cell_weights`, or None to skip it.
    """
    supervised = {index: weights for index, weights in enumerate(cell_weights) if weights is not None}
    if not supervised:
        return log_probabilities.sum() * 0  # so that the same parameters get gradients on every rank
    sample_indices = [index for index, weights in supervised.items() for _ in weights]
    targets = [token_id for index in supervised for token_id in token_ids[index]]
    is_background = np.array([(weights < 0.1).all(0) for weights in supervised.values()])
    character_weights, background_mask = (
        torch.from_numpy(values).to(log_probabilities.device)
        for values in (np.concatenate([*supervised.values()]), is_background)
    )
    character_terms = (log_probabilities[sample_indices, targets] * character_weights).sum(1) / character_weights.sum(1)
    background_terms = (log_probabilities[[*supervised], UNKNOWN_TOKEN_ID] * background_mask).mean(1)
    return -(character_terms.sum() + BACKGROUND_WEIGHT * background_terms.sum()) / len(supervised)
