"""The architecture of `coo-linker`: score pairs of nearby regions, then join the best pairs into chains."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from coo.linking.base import BaseLinker
from coo.linking.pairwise.lexicon import TrainedLexicon
from coo.linking.pairwise.scorer import PairScorer
from nask_core.comics.charset import UNKNOWN_TOKEN_ID, Charset
from nask_core.comics.linking.problem import PAIR_FEATURE_COUNT, REGION_FEATURE_COUNT, TOKENS_PER_REGION, LinkProblem
from nask_core.structures.page import Chain, Page


@MODELS.register_module()
class PairLinker(BaseLinker):
    """Link regions by scoring pairs of them. It needs neither an image nor the page size.

    Args:
        dict_file: Path of the charset; by default COO's.
        neighbours: Number of a region's nearest neighbors that are candidates for its successor.
        members: Ensemble size. The networks are trained together, and their probabilities are averaged.
        width: Hidden size of each network.
        layers: Number of message-passing layers in each network.
        letter_width: Dimension of the character embedding.
        letter_dropout: Probability that training replaces a character with the unknown token.
        threshold: Probability above which a pair can be linked.
        **kwargs: Arguments of mmengine's `BaseModel`.
    """

    def __init__(
        self,
        dict_file: str | None = None,
        neighbours: int = 8,
        members: int = 1,
        width: int = 64,
        layers: int = 2,
        letter_width: int = 8,
        letter_dropout: float = 0.3,
        threshold: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.charset = Charset(dict_file)
        self.neighbours = neighbours
        self.letter_dropout = letter_dropout
        self.threshold = threshold
        self.lexicon = TrainedLexicon()
        input_sizes = len(self.charset) + 1, TOKENS_PER_REGION, REGION_FEATURE_COUNT, PAIR_FEATURE_COUNT
        self.scorers = nn.ModuleList(PairScorer(*input_sizes, width, layers, letter_width) for _ in range(members))

    def fit(self, pages: Sequence[Page]) -> None:
        """Add the words of the training `pages` to the lexicon."""
        self.lexicon.fit(pages, self.charset)

    def score_pairs(self, pages: Sequence[Page]) -> tuple[LinkProblem, Tensor]:
        """Return the link problem of `pages`, and the (members, pairs) logits of its candidate pairs."""
        problem = LinkProblem(pages, self.charset, self.neighbours)
        arrays = problem.build_inputs(self.lexicon)
        if self.training:
            arrays['letters'][np.random.random(arrays['letters'].shape) < self.letter_dropout] = UNKNOWN_TOKEN_ID
        inputs = [torch.as_tensor(array, device=self.data_preprocessor.device) for array in arrays.values()]
        return problem, self.compute_logits(*inputs)

    def compute_logits(self, *inputs: Tensor) -> Tensor:
        """Return the (members, pairs) logits for `inputs`, the arguments of `PairScorer.forward`."""
        return torch.stack([scorer(*inputs) for scorer in self.scorers])

    def loss(self, pages: Sequence[Page]) -> dict[str, Tensor]:
        """Return the binary cross-entropy of the candidate pairs of `pages`, per page and ensemble member."""
        problem, logits = self.score_pairs(pages)
        regions, pairs = problem.regions, problem.pairs
        successors = np.full(len(regions), -1)
        for links in regions.get_ground_truth_links(pages):
            for predecessor, successor in (pair for link in links for pair in pairwise(link)):
                successors[predecessor] = successor
        targets = torch.as_tensor(successors[pairs.first] == pairs.second).to(logits).expand_as(logits)
        total_loss = F.binary_cross_entropy_with_logits(logits, targets, reduction='sum')
        return {'loss_link': total_loss / (len(pages) * len(self.scorers))}

    def predict(self, pages: Sequence[Page]) -> list[list[Chain]]:
        """Return the links of each of `pages`, built from the pairs whose mean probability exceeds `threshold`."""
        problem, logits = self.score_pairs(pages)
        return problem.decode_links(logits.detach().sigmoid().mean(0).cpu().numpy(), self.threshold)
