"""An attention decoder whose beam search is rescored by word frequency and by the region's aspect ratio.

Shapes: N samples, V views per sample, L feature-map cells, C channels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModule
from mmengine.structures import LabelData
from mmocr.registry import MODELS
from mmocr.structures import TextRecogDataSample
from torch import Tensor, nn

from coo.recognition.attention.decoder_cell import AttentionDecoderCell
from coo.recognition.cell_supervision import compute_cell_loss
from coo.stored_table import StoredTable
from nask.models.layers import disable_autocast
from nask_core.comics.charset import UNKNOWN_TOKEN_ID, Charset
from nask_core.comics.recognition.beam_search import END_TOKEN_ID, BeamSearch, DecoderStep
from nask_core.comics.recognition.priors import LengthCounts, WordCounts

Samples = Sequence[TextRecogDataSample]


class StoredWordCounts(WordCounts, StoredTable):
    """`WordCounts` that are saved in the state dict."""


class StoredLengthCounts(LengthCounts, StoredTable):
    """`LengthCounts` that are saved in the state dict."""


@MODELS.register_module()
class CoverageAttentionDecoder(BaseModule):
    """Decode text with coverage attention and a beam search.

    CTC prefers a blank to an uncertain character, and so drops characters. This decoder must emit an end token.
    A prediction's `score` is the probability of its whole text, repeated for each character. Its `presence` is the
    probability that the region contains a sound effect; a text is predicted regardless.

    Args:
        in_channels: Channels of the encoder's output.
        hidden: Hidden size of the LSTM.
        dict_file: Path of the charset; by default COO's.
        max_seq_len: Maximum number of characters in a text.
        beams: Beam width.
        word_weight: Weight of a word's log frequency in rescoring.
        length_weight: Weight of the prior on a text's length given the region's aspect ratio.
        smoothing: Label smoothing.
        cell_weight: Weight of the per-cell character loss, on samples with character boxes.
        gaze_weight: Weight of the attention alignment loss, on samples with character boxes.
    """

    def __init__(
        self,
        in_channels: int = 160,
        hidden: int = 192,
        dict_file: str | None = None,
        max_seq_len: int = 25,
        beams: int = 6,
        word_weight: float = 0.3,
        length_weight: float = 0.5,
        smoothing: float = 0.02,
        cell_weight: float = 0.3,
        gaze_weight: float = 0.3,
    ) -> None:
        super().__init__()
        self.charset = Charset(dict_file)
        self.max_seq_len = max_seq_len
        self.smoothing = smoothing
        self.cell_loss_weight = cell_weight
        self.alignment_loss_weight = gaze_weight
        self.words = StoredWordCounts()
        self.lengths = StoredLengthCounts()
        options = max_seq_len, beams, word_weight, length_weight
        self.search = BeamSearch(self.charset.characters, self.words, self.lengths, *options)
        self.speller = AttentionDecoderCell(len(self.charset) + 1, in_channels, hidden)
        self.cell_letters = nn.Linear(in_channels, len(self.charset) + 1)

    def fit(self, texts: Sequence[str], polygons: Sequence[np.ndarray | None]) -> None:
        """Count the word and length priors from the training `texts` and their `polygons`."""
        self.words.update_counts(text for text in texts if text and UNKNOWN_TOKEN_ID not in self.charset.encode(text))
        regions = zip(texts, polygons, strict=True)
        self.lengths.update_counts((text, polygon) for text, polygon in regions if polygon is not None)

    def forward(self, features: Tensor, encoded: Tensor, data_samples: Any = None) -> Tensor:
        """Return the (N, V, L, classes) per-cell logits of `encoded`, the only output that needs no search.

        `features` and `data_samples` are unused.
        """
        return self.cell_letters(encoded)

    def loss(self, features: Tensor, encoded: Tensor, data_samples: Samples) -> dict[str, Tensor]:
        """Return the losses of the first view of (N, V, L, C) `encoded` on `data_samples`. `features` is unused."""
        labels = [self.charset.encode(sample.gt_text.item) for sample in data_samples]
        cell_weights = [sample.get('letter_cells') for sample in data_samples]
        cell_logits = self.cell_letters(encoded[:, 0])
        with disable_autocast(encoded):
            cell_loss = compute_cell_loss(cell_logits.float().log_softmax(2).transpose(1, 2), cell_weights, labels)
            losses = self._compute_sequence_losses(encoded[:, 0], labels, cell_weights)
            return {**losses, 'loss_cells': self.cell_loss_weight * cell_loss}

    def _compute_sequence_losses(
        self, cells: Tensor, labels: list[list[int]], cell_weights: list[np.ndarray | None]
    ) -> dict[str, Tensor]:
        """Return the teacher-forced cross-entropy and the attention alignment loss of (N, L, C) `cells`."""
        # Characters outside the charset are dropped from the label.
        valid_positions = [
            [position for position, token_id in enumerate(label) if token_id != UNKNOWN_TOKEN_ID][: self.max_seq_len]
            for label in labels
        ]
        # Longest first, so that the unfinished sequences are always a prefix of the batch.
        order = sorted(range(len(labels)), key=lambda index: -len(valid_positions[index]))
        lengths = np.array([len(valid_positions[index]) for index in order])
        padded_ids = np.full((len(order), lengths[0] + 2), END_TOKEN_ID)
        padded_weights = np.zeros((len(order), lengths[0] + 1, cells.shape[1]), np.float32)
        for row, index in enumerate(order):
            padded_ids[row, 1 : lengths[row] + 1] = [labels[index][position] for position in valid_positions[index]]
            if (weights := cell_weights[index]) is not None:
                padded_weights[row, : lengths[row]] = weights[valid_positions[index]]
        token_ids, target_attention = (
            torch.from_numpy(values).to(cells.device) for values in (padded_ids, padded_weights)
        )

        cells = cells[order]
        keys, state = self.speller.keys(cells), self.speller.create_initial_state(cells)
        token_loss, alignment_loss = cells.new_zeros(2)
        for step in range(lengths[0] + 1):
            count = int((lengths >= step).sum())
            cells, keys = cells[:count], keys[:count]
            log_probs, state = self.speller(cells, keys, token_ids[:count, step], state.select_rows(slice(count)))
            target_log_probs = log_probs.gather(1, token_ids[:count, step + 1, None])
            token_loss = (
                token_loss - (1 - self.smoothing) * target_log_probs.sum() - self.smoothing * log_probs.mean(1).sum()
            )
            overlap = (state.attention * target_attention[:count, step]).sum(1) + 1e-4
            alignment_loss = alignment_loss - (overlap.log() * target_attention[:count, step].amax(1)).sum()
        return {
            'loss_spelling': token_loss / len(order),
            'loss_gaze': self.alignment_loss_weight * alignment_loss / len(order),
        }

    def predict(self, features: Tensor, encoded: Tensor, data_samples: Samples) -> Samples:
        """Return `data_samples` with `pred_text` decoded from (N, V, L, C) `encoded`. `features` is unused."""
        with disable_autocast(encoded):
            aspect_ratios = [sample.get('slenderness') for sample in data_samples]
            results = self.search.decode(self.create_step_function(encoded), encoded.shape[1], aspect_ratios)
        for sample, (text, score, presence, alternatives) in zip(data_samples, results, strict=True):
            sample.pred_text = LabelData(item=text, score=[score] * len(text), presence=presence)
            sample.pred_text.set_metainfo({'alternatives': alternatives})
        return data_samples

    def create_step_function(self, encoded: Tensor) -> DecoderStep:
        """Return the stateful step function that `BeamSearch` calls to decode (N, V, L, C) `encoded`."""
        cells = encoded.flatten(0, 1)
        keys, state = self.speller.keys(cells), self.speller.create_initial_state(cells)

        def decode_step(*indices: np.ndarray) -> np.ndarray:
            nonlocal state
            canvases, parents, previous_ids = (torch.from_numpy(array).to(cells.device) for array in indices)
            log_probs, state = self.speller(cells[canvases], keys[canvases], previous_ids, state.select_rows(parents))
            return log_probs.detach().cpu().numpy()

        return decode_step
