"""CTC decoding along either axis and in either direction, rescored by the word frequencies of the training set.

Shapes: N samples, S squares per sample, T frames. A leading dimension of 2 is the vertical and the horizontal axis.
"""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModule
from mmengine.structures import LabelData
from mmocr.registry import MODELS
from mmocr.structures import TextRecogDataSample
from torch import Tensor, nn
from torch.nn import functional as F

from coo.recognition.cell_supervision import compute_cell_loss
from coo.recognition.ctc.networks import pool_rows_and_columns
from coo.stored_table import StoredTable
from nask.models.layers import disable_autocast
from nask_core.comics.charset import UNKNOWN_TOKEN_ID, Charset
from nask_core.comics.recognition.priors import WordCounts

Samples = Sequence[TextRecogDataSample]

BLANK_TOKEN_ID = UNKNOWN_TOKEN_ID  # free for CTC's blank, since characters outside the charset are dropped from labels
FRAMES_PER_STEP = 2
AXIS_PRIOR_SCALE = 3  # the prior log odds of vertical text per unit of log(height / width)
INFEASIBLE_LOG_LIKELIHOOD = -1e4  # of a text that needs more frames than there are


class WordList(WordCounts, StoredTable):
    """Stored word counts that can be searched by the characters of `charset` that a word contains."""

    def __init__(self, charset: Charset) -> None:
        super().__init__()
        self.charset = charset

    def set_content(self, content: dict[str, int]) -> None:
        """Store `content`, a count per word, and index the words by character."""
        super().set_content(content)
        self.words = list(content)
        self.character_counts = torch.zeros(len(content), len(self.charset) + 1)
        entries = [(row, token_id) for row, word in enumerate(content) for token_id in self.charset.encode(word)]
        indices = tuple(torch.from_numpy(np.array(entries).reshape(-1, 2)).long().T)
        self.character_counts.index_put_(indices, torch.ones(()), True)
        self.has_character = self.character_counts.clamp(max=1)
        self.log_priors = torch.tensor([self.compute_log_prior(word) for word in content])

    def find_candidates(self, peaks: Tensor, count: int, prior_weight: float) -> list[list[str]]:
        """Return, for each sample, the `count` words that best match the set of detected characters.

        `peaks` is (N, classes), each class's maximum probability. `prior_weight` scales a word's log frequency.
        """
        log_present, log_absent = (peaks + 1e-5).log(), (1.01 - peaks).log()
        scores = (
            log_present @ self.character_counts.T - log_absent @ self.has_character.T + prior_weight * self.log_priors
        )
        top_indices = scores.topk(min(count, len(self.words))).indices.tolist()
        return [[self.words[index] for index in row] for row in top_indices]


@MODELS.register_module()
class WordListCTCDecoder(BaseModule):
    """Decode text with CTC, choosing among the greedy paths and similar words from the training set.

    A prediction's `score`, repeated for each character, is its probability among the candidates times their total
    per-character likelihood.

    Args:
        in_channels: Channels of the encoder's output.
        map_channels: Channels of the backbone's output.
        dict_file: Path of the charset; by default COO's.
        max_seq_len: Number of CTC frames that the encoder's steps give. A repeated character takes an extra frame.
        candidates: Number of training words that compete with the greedy paths.
        prior_weight: Weight of a word's log frequency. If it and `candidates` are 0, this is plain CTC.
        backwards: Prior probability that a text runs bottom to top or right to left.
    """

    def __init__(
        self,
        in_channels: int = 192,
        map_channels: int = 192,
        dict_file: str | None = None,
        max_seq_len: int = 20,
        candidates: int = 32,
        prior_weight: float = 0.5,
        backwards: float = 0.003,
    ) -> None:
        super().__init__()
        self.charset = Charset(dict_file)
        self.max_seq_len = max_seq_len
        self.candidate_count = candidates
        self.prior_weight = prior_weight
        self.reverse_probability = backwards
        self.word_list = WordList(self.charset)
        self.cell_letters = nn.Conv2d(map_channels, len(self.charset) + 1, 1)
        self.output = nn.Linear(in_channels, FRAMES_PER_STEP * (len(self.charset) + 1))

    def fit(self, texts: Sequence[str], polygons: Any = None) -> None:
        """Count the word list from the training `texts`. `polygons` is unused."""
        self.word_list.update_counts(
            text for text in texts if text and UNKNOWN_TOKEN_ID not in self.charset.encode(text)
        )

    def forward(self, features: Tensor, encoded: Tensor, data_samples: Any = None) -> Tensor:
        """Return (2, N * S, T, classes) log probabilities from the backbone's `features` and the `encoded` steps.

        `data_samples` is unused.
        """
        return self._compute_frames(self.cell_letters(features), encoded)

    def _compute_frames(self, cell_logits: Tensor, encoded: Tensor) -> Tensor:
        """Return per-frame log probabilities: each line's maximum `cell_logits`, plus a residual from `encoded`."""
        with disable_autocast(encoded):
            blank_logits = cell_logits[:, BLANK_TOKEN_ID : BLANK_TOKEN_ID + 1]
            line_logits = pool_rows_and_columns(cell_logits - blank_logits).float()
            logits = self.output(encoded).unflatten(3, (FRAMES_PER_STEP, -1)) + line_logits[:, :, :, None]
            return logits.flatten(2, 3).log_softmax(3)

    def _compute_log_likelihoods(
        self, frames: Tensor, samples: Samples, sample_indices: Sequence[int], texts: Sequence[str]
    ) -> Tensor:
        """Return the log likelihood of each of `texts` under the `frames` of the sample at its `sample_indices` entry.

        The likelihood is averaged over the sample's squares and over both axes, since labels do not specify an axis.
        """
        labels = [[token for token in self.charset.encode(text) if token != UNKNOWN_TOKEN_ID] for text in texts]
        # CTC needs a blank between repeated characters.
        min_lengths = [len(label) + sum(first == second for first, second in pairwise(label)) for label in labels]
        feasible = [length <= frames.shape[2] for length in min_lengths]
        labels = [label if is_feasible else [] for label, is_feasible in zip(labels, feasible, strict=True)]
        inputs = frames.unflatten(1, (len(samples), -1))[:, sample_indices].transpose(1, 2)
        square_count = inputs.shape[1]
        labels, inputs = labels * 2 * square_count, inputs.flatten(0, 2).transpose(0, 1)
        targets = torch.tensor([token for label in labels for token in label], dtype=torch.long, device=frames.device)
        lengths = torch.tensor([len(label) for label in labels])
        losses = F.ctc_loss(inputs, targets, torch.full_like(lengths, len(inputs)), lengths, BLANK_TOKEN_ID, 'none')
        log_aspect_ratios = frames.new_tensor([sample.get('tallness', 0) for sample in samples])[sample_indices]
        vertical_logits = log_aspect_ratios * AXIS_PRIOR_SCALE
        axis_log_priors = F.logsigmoid(torch.stack([vertical_logits, -vertical_logits]))
        log_sums = (axis_log_priors[:, None] - losses.view(2, square_count, -1)).logsumexp((0, 1))
        is_infeasible = ~torch.tensor(feasible, device=frames.device)
        return (log_sums - math.log(square_count)).masked_fill(is_infeasible, INFEASIBLE_LOG_LIKELIHOOD)

    def loss(self, features: Tensor, encoded: Tensor, data_samples: Samples) -> dict[str, Tensor]:
        """Return the CTC and per-cell losses of the backbone's `features` and the `encoded` steps on `data_samples`."""
        texts = [sample.gt_text.item for sample in data_samples]
        cell_logits = self.cell_letters(features)
        frames = self._compute_frames(cell_logits, encoded)
        log_likelihoods = self._compute_log_likelihoods(frames, data_samples, list(range(len(texts))), texts)
        cell_weights = [sample.get('letter_cells') for sample in data_samples]
        labels = [self.charset.encode(text) for text in texts]
        return {
            'loss_ctc': -(log_likelihoods * (log_likelihoods > INFEASIBLE_LOG_LIKELIHOOD)).mean(),
            'loss_cells': compute_cell_loss(cell_logits.float().log_softmax(1).flatten(2), cell_weights, labels),
        }

    def predict(self, features: Tensor, encoded: Tensor, data_samples: Samples) -> Samples:
        """Return `data_samples` with `pred_text` decoded from the backbone's `features` and the `encoded` steps."""
        self.word_list.check_filled()
        frames = self(features, encoded).detach().cpu()
        sample_frames = frames.transpose(0, 1).reshape(len(data_samples), -1, *frames.shape[2:])
        with disable_autocast(frames):
            peaks = sample_frames.amax((1, 2)).exp()
            candidates = self.word_list.find_candidates(peaks, self.candidate_count, self.prior_weight)
        paths = sample_frames.argmax(3).tolist()
        direction_log_priors = torch.tensor([[1 - self.reverse_probability], [self.reverse_probability]]).log()
        for index, (sample, listed_words) in enumerate(zip(data_samples, candidates, strict=True)):
            # The most probable character is always a hypothesis, so that a faint region gets a non-empty text.
            greedy_words = map(self._decode_path, [*paths[index], [int(peaks[index, 1:].argmax()) + 1]])
            words = [word for word in dict.fromkeys([*greedy_words, *listed_words]) if word]
            directed_log_likelihoods = self._compute_log_likelihoods(
                frames, data_samples, [index] * 2 * len(words), words + [word[::-1] for word in words]
            )
            log_likelihoods = (directed_log_likelihoods.view(2, -1) + direction_log_priors).logsumexp(0)
            word_log_priors = torch.tensor(list(map(self.word_list.compute_log_prior, words)))
            log_posteriors = log_likelihoods + self.prior_weight * word_log_priors
            text = words[int(log_posteriors.argmax())]
            character_likelihood = (log_likelihoods.logsumexp(0).clamp(max=0) / len(text)).exp()
            score = float(log_posteriors.softmax(0).max() * character_likelihood)
            sample.pred_text = LabelData(item=text, score=[score] * len(text))
        return data_samples

    def _decode_path(self, path: list[int]) -> str:
        """Return the text of a CTC `path`, with repeats merged and blanks removed."""
        return ''.join(self.charset.characters[token - 1] for token, _ in groupby(path) if token != BLANK_TOKEN_ID)
