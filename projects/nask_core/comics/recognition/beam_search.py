"""Beam search over a decoder's outputs, with rescoring by the word and length priors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nask_core.comics.recognition.priors import LengthCounts, WordCounts
from nask_core.structures.recognition import RecognitionResult

END_TOKEN_ID = 0  # ends a word, and is also the start token
BEAM_PRUNING_MARGIN = 7  # a hypothesis whose log probability is this far below the best is dropped

# One step of a stateful decoder, with a row for each view of each beam. The arguments are each row's canvas index, its
# row index in the previous step (initially its canvas index) and its previous token id. It returns log probabilities.
DecoderStep = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
Hypothesis = tuple[str, float]  # a complete text and its log probability
Beam = tuple[int, str, float]  # a region index, a text prefix and its log probability
Extension = tuple[int, int, float]  # a beam index, its next token id and the resulting log probability


@dataclass(frozen=True)
class BeamSearch:
    """A batched beam search over several regions.

    ONNX files store the last four arguments by name.

    Args:
        characters: The charset, whose token ids start at 1.
        word_counts, length_counts: The priors.
        max_seq_len: The maximum number of characters in a hypothesis.
        beams: The beam width.
        word_weight, length_weight: The weights of the word prior and of the length prior.
    """

    characters: Sequence[str]
    word_counts: WordCounts
    length_counts: LengthCounts
    max_seq_len: int
    beams: int
    word_weight: float
    length_weight: float

    def decode(
        self, decoder_step: DecoderStep, view_count: int, aspect_ratios: Sequence[float | None]
    ) -> list[RecognitionResult]:
        """Return each region's best transcription, averaging `decoder_step` over its `view_count` views.

        `aspect_ratios` has an entry for each region. None disables the length prior.
        """
        self.word_counts.check_filled()
        hypotheses, presences = self.find_hypotheses(decoder_step, len(aspect_ratios), view_count)
        return [self._select_hypothesis(*region) for region in zip(hypotheses, presences, aspect_ratios, strict=True)]

    def _select_hypothesis(
        self, hypotheses: list[Hypothesis], presence: float, aspect_ratio: float | None
    ) -> RecognitionResult:
        logits = [log_probability + self._compute_log_prior(word, aspect_ratio) for word, log_probability in hypotheses]
        log_posteriors = _log_softmax(np.array(logits))
        total_probability = min(sum(math.exp(log_probability) for _, log_probability in hypotheses), 1)
        scores = (np.exp(log_posteriors) * total_probability).tolist()
        return RecognitionResult.from_hypotheses(zip((word for word, _ in hypotheses), scores, strict=True), presence)

    def _compute_log_prior(self, word: str, aspect_ratio: float | None) -> float:
        length_prior = 0 if aspect_ratio is None else self.length_counts.compute_log_ratio(len(word), aspect_ratio)
        return self.word_weight * self.word_counts.compute_log_prior(word) + self.length_weight * length_prior

    def find_hypotheses(
        self, decoder_step: DecoderStep, region_count: int, view_count: int
    ) -> tuple[list[list[Hypothesis]], list[float]]:
        """Return each region's hypotheses, and the probability that it contains any text.

        `decoder_step` holds `view_count` consecutive canvases for each of `region_count` regions.
        """

        def expand_to_views(indices: Sequence[int]) -> np.ndarray:
            return (np.array(indices, np.int64)[:, None] * view_count + np.arange(view_count)).ravel()

        beams: list[Beam] = [(region_index, '', 0.0) for region_index in range(region_count)]
        hypotheses: list[list[Hypothesis]] = [[] for _ in beams]
        parent_indices, token_ids, presences = list(range(region_count)), [END_TOKEN_ID] * region_count, []
        for length in range(self.max_seq_len + 1):
            canvas_indices = expand_to_views([region_index for region_index, _, _ in beams])
            view_outputs = decoder_step(
                canvas_indices, expand_to_views(parent_indices), np.array(token_ids, np.int64).repeat(view_count)
            )
            mean_outputs = view_outputs.reshape(len(beams), view_count, -1).mean(1)
            token_scores = np.nan_to_num(_log_softmax(mean_outputs), nan=-1e4)
            end_scores = token_scores[:, END_TOKEN_ID].tolist()
            if length == 0:
                presences = [1 - math.exp(end_score) for end_score in end_scores]
            for (region_index, word, log_probability), end_score in zip(beams, end_scores, strict=True):
                hypotheses[region_index] += [(word, log_probability + end_score)] * bool(word)
            if not (extensions := self._select_extensions(beams, token_scores, hypotheses)):
                break
            beams = [
                (beams[beam_index][0], beams[beam_index][1] + self.characters[token_id - 1], log_probability)
                for beam_index, token_id, log_probability in extensions
            ]
            parent_indices = [beam_index for beam_index, _, _ in extensions]
            token_ids = [token_id for _, token_id, _ in extensions]
        return hypotheses, presences

    def _select_extensions(
        self, beams: list[Beam], token_scores: np.ndarray, hypotheses: list[list[Hypothesis]]
    ) -> list[Extension]:
        """Return the extensions of `beams` that survive pruning, given their (beams, tokens) log probabilities."""
        top_token_ids = 1 + np.argsort(-token_scores[:, 1:], 1)[:, : self.beams]
        top_scores = np.take_along_axis(token_scores, top_token_ids, 1).tolist()
        candidates_by_region: dict[int, list[Extension]] = {}
        for beam_index, (region_index, _, log_probability) in enumerate(beams):
            tokens = zip(top_token_ids[beam_index].tolist(), top_scores[beam_index], strict=True)
            candidates_by_region.setdefault(region_index, []).extend(
                (beam_index, token_id, log_probability + token_score) for token_id, token_score in tokens
            )
        extensions = []
        for region_index, candidates in candidates_by_region.items():
            top_candidates = sorted(candidates, key=lambda candidate: -candidate[2])[: self.beams]
            best_score = max([top_candidates[0][2], *(score for _, score in hypotheses[region_index])])
            extensions += [candidate for candidate in top_candidates if candidate[2] > best_score - BEAM_PRUNING_MARGIN]
        return extensions


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
