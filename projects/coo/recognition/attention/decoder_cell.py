"""One step of the attention decoder.

Shapes: N sequences, L feature-map cells, C channels.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class DecoderState(NamedTuple):
    """The recurrent state of N sequences."""

    hidden: Tensor  # (N, hidden_size): the LSTM's hidden state
    memory: Tensor  # (N, hidden_size): the LSTM's cell state
    glimpse: Tensor  # (N, C): the last attention-weighted feature
    attention: Tensor  # (N, L): the last attention weights
    coverage: Tensor  # (N, L): the sum of all attention weights so far

    def select_rows(self, rows: Tensor | slice) -> 'DecoderState':
        """Return the state of the sequences that `rows` indexes."""
        return DecoderState(*(tensor[rows] for tensor in self))


class AttentionDecoderCell(nn.Module):
    """An LSTM cell with coverage attention, which lets it end a text only once every character has been attended.

    Args:
        class_count: Number of token IDs, including the end token.
        channels: Channels of the feature map.
        hidden_size: Hidden size of the LSTM.
        key_channels: Channels of the attention keys.
    """

    def __init__(self, class_count: int, channels: int, hidden_size: int, key_channels: int = 64) -> None:
        super().__init__()
        self.embedding = nn.Embedding(class_count, 64)
        self.first_glimpse = nn.Linear(channels, channels)
        self.context = nn.LSTMCell(64 + channels, hidden_size)
        self.keys = nn.Linear(channels, key_channels)
        self.query = nn.Linear(hidden_size, key_channels, bias=False)
        self.history = nn.Linear(2, key_channels, bias=False)
        self.energy = nn.Linear(key_channels, 1, bias=False)
        self.output = nn.Sequential(
            nn.Linear(hidden_size + channels, hidden_size), nn.GELU(), nn.Linear(hidden_size, class_count)
        )

    def create_initial_state(self, cells: Tensor) -> DecoderState:
        """Return the state before the first step, for (N, L, C) `cells`."""
        hidden, attention = cells.new_zeros(cells.shape[0], self.context.hidden_size), cells.new_zeros(cells.shape[:2])
        return DecoderState(hidden, hidden, self.first_glimpse(cells.mean(1)), attention, attention)

    def forward(
        self, cells: Tensor, keys: Tensor, previous_ids: Tensor, state: DecoderState
    ) -> tuple[Tensor, DecoderState]:
        """Return the (N, classes) log probabilities of the token after (N,) `previous_ids`, and the next `state`.

        `cells` is (N, L, C). `keys` is `self.keys(cells)`, computed once for all steps.
        """
        hidden, memory = self.context(torch.cat([self.embedding(previous_ids), state.glimpse], 1), state[:2])
        history = self.history((8 * torch.stack([state.attention, state.coverage], 2)).tanh())
        attention = self.energy((keys + history + self.query(hidden)[:, None]).tanh())[..., 0].softmax(1)
        glimpse = (attention[:, None] @ cells)[:, 0]
        logits = self.output(torch.cat([hidden, glimpse], 1))
        return logits.log_softmax(1), DecoderState(hidden, memory, glimpse, attention, state.coverage + attention)
