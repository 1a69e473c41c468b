"""M4C's joint transformer over regions and decoding slots, with several pages packed into each batch row."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

MIN_ROW_LENGTH = 32


class MultimodalTransformer(nn.Module):
    """BERT layers in which a region attends to its page's regions, and a slot also to the page's slots up to itself.

    Args:
        width: Hidden size.
        layers: Number of layers.
        heads: Number of attention heads.
        feed_forward: Hidden size of the feed-forward blocks.
        dropout: Dropout probability.
    """

    def __init__(self, width: int, layers: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.head_count = heads
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, feed_forward, dropout, 'gelu', batch_first=True)
            for _ in range(layers)
        )
        if torch.__version__ < '2.1':
            for layer in self.layers:
                layer.self_attn.merge_masks = _split_mask_by_head  # type: ignore[union-attr]

    def forward(self, tokens: Tensor, sequences: Sequence[np.ndarray], first_slot: int) -> Tensor:
        """Return the (T, width) outputs for (T, width) `tokens`, with zeros for tokens that belong to no page.

        `sequences` holds each page's token indices, with its slots last and in order. Indices from `first_slot` on
        are slots, and lower ones are regions.
        """
        indices, page_indices = (torch.from_numpy(table).to(tokens.device) for table in _pack_sequences(sequences))
        is_future_slot = (indices[:, None, :] >= first_slot) & (indices[:, None, :] > indices[:, :, None])
        is_other_page = page_indices[:, None, :] != page_indices[:, :, None]
        attention_mask = (is_other_page | is_future_slot).repeat_interleave(self.head_count, 0)
        rows = nn.functional.embedding(indices, tokens)
        for layer in self.layers:
            rows = layer(rows, attention_mask)
        valid_positions = (page_indices.flatten() >= 0).nonzero()[:, 0]
        return rows.new_zeros(tokens.shape).index_copy(
            0, indices.flatten()[valid_positions], rows.flatten(0, 1).index_select(0, valid_positions)
        )


def _split_mask_by_head(mask: Tensor, padding_mask: None, rows: Tensor) -> tuple[Tensor, int]:
    """Return `mask` as (rows, heads, length, length), which the fused layer requires and torch 2.0 does not supply."""
    return mask.unflatten(0, (len(rows), -1)).bool(), 2


def _pack_sequences(sequences: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, length) token indices and page indices of the packed `sequences`. Padding has page -1."""
    # First-fit decreasing. Padding each page to the longest would spend 80% of the computation on padding.
    row_length = max(MIN_ROW_LENGTH, *map(len, sequences))
    indices, page_indices = np.zeros((len(sequences), row_length), np.int64), np.full((len(sequences), row_length), -1)
    used_lengths = np.zeros(len(sequences), np.intp)
    for page in sorted(range(len(sequences)), key=lambda page: -len(sequences[page])):
        row = np.argmax(used_lengths + len(sequences[page]) <= row_length)
        destination = row, slice(used_lengths[row], used_lengths[row] + len(sequences[page]))
        indices[destination], page_indices[destination] = sequences[page], page
        used_lengths[row] += len(sequences[page])
    return indices[used_lengths > 0], page_indices[used_lengths > 0]
