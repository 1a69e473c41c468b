"""TRBA's attention decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from mmocr.models.textrecog.decoders import BaseDecoder
from mmocr.registry import MODELS
from mmocr.structures import TextRecogDataSample
from torch import Tensor, nn
from torch.nn import functional as F

from nask.models.layers import disable_autocast


@MODELS.register_module()
class TRBAAttentionDecoder(BaseDecoder):
    """Decode text with an LSTM cell and additive attention.

    Args:
        hidden: Hidden size of the LSTM, equal to the channels of the encoder's output.
        **kwargs: Arguments of MMOCR's `BaseDecoder`. `module_loss` must be `CEModuleLoss(ignore_first_char=True)`.
    """

    def __init__(self, hidden: int = 256, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key = nn.Linear(hidden, hidden, bias=False)
        self.query = nn.Linear(hidden, hidden)
        self.energy = nn.Linear(hidden, 1, bias=False)
        self.cell = nn.LSTMCell(2 * hidden, hidden)
        self.embedding = nn.Embedding(self.dictionary.num_classes, hidden)
        self.classifier = nn.Linear(hidden, self.dictionary.num_classes)

    def _compute_logits(self, encoded: Tensor, targets: Tensor | None) -> Tensor:
        """Return (N, steps, classes) logits up to the last end token, teacher-forced by `targets` or else greedy."""
        with disable_autocast(encoded):
            keys = self.key(encoded)
            state = (encoded.new_zeros(len(encoded), self.cell.hidden_size),) * 2
            previous_ids = torch.full((len(encoded),), self.dictionary.start_idx, device=encoded.device)
            is_finished = torch.zeros_like(previous_ids, dtype=torch.bool)
            logits = []
            for step in range(1, self.max_seq_len):
                attention = self.energy((keys + self.query(state[0])[:, None]).tanh()).softmax(1)
                state = self.cell(torch.cat([(attention * encoded).sum(1), self.embedding(previous_ids)], 1), state)
                logits.append(self.classifier(state[0]))
                previous_ids = logits[-1].argmax(1) if targets is None else targets[:, step]
                is_finished |= previous_ids == self.dictionary.end_idx
                if is_finished.all():
                    break
            return torch.stack(logits, 1)

    def forward_train(self, feat: Tensor, out_enc: Tensor, data_samples: Sequence[TextRecogDataSample]) -> Tensor:
        """Return (N, max_seq_len, classes) logits for `out_enc`, teacher-forced by `data_samples`. `feat` is unused."""
        targets = torch.stack([sample.gt_text.padded_indexes for sample in data_samples]).to(out_enc.device)
        logits = self._compute_logits(out_enc, targets)
        return F.pad(logits, (0, 0, 0, self.max_seq_len - logits.shape[1]))

    def forward_test(self, feat: Tensor, out_enc: Tensor, data_samples: Any = None) -> Tensor:
        """Return greedy (N, steps, classes) probabilities for `out_enc`. `feat` and `data_samples` are unused."""
        return self._compute_logits(out_enc, None).softmax(2)
