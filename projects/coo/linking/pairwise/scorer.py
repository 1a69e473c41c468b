"""A graph network that scores each ordered pair of regions in the context of competing pairs.

Shapes: R regions, P pairs. Rows 2i and 2i + 1 of the pairs are each other's reverse.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _scatter_sum(values: Tensor, group_indices: Tensor, group_count: int) -> Tensor:
    """Return the (group_count, C) sums of the rows of `values`, grouped by `group_indices`."""
    # The ONNX export of `index_add` does not accumulate repeated indices.
    sums = values.new_zeros(group_count, int(values.shape[1]))
    return sums.scatter_add(0, group_indices[:, None].expand_as(values), values)


def _split_halves(values: Tensor) -> tuple[Tensor, ...]:
    """Return the two (N, C / 2) halves of `values`. `chunk` would export a dozen nodes that compute their width."""
    return values.split(int(values.shape[1]) // 2, 1)


class MessagePassingLayer(nn.Module):
    """Update each pair's `width` features from its reverse, and from the pairs that enter and leave its regions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.offer = nn.Linear(width, 2)  # attention logits at the pair's first and second region
        self.from_regions = nn.Linear(2 * width, 2 * width)
        self.from_pairs = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def forward(self, pairs: Tensor, first: Tensor, second: Tensor, region_count: int) -> Tensor:
        """Return the updated (P, width) `pairs`. `first` and `second` are (P,) indices below `region_count`."""
        normalized = self.norm(pairs)
        # A softmax over each region's pairs. The 1 in the denominator is the "no link" option.
        weights = self.offer(normalized).float().clamp(max=20).exp().split(1, 1)
        pooled = []
        for endpoints, weight in zip((first, second), weights, strict=True):
            weighted_sums = _scatter_sum(weight * normalized, endpoints, region_count)
            pooled.append(weighted_sums / (1 + _scatter_sum(weight, endpoints, region_count)))
        as_first, as_second = _split_halves(self.from_regions(torch.cat(pooled, 1)))
        from_self, to_reverse = _split_halves(self.from_pairs(normalized))
        from_reverse = to_reverse.reshape(-1, 2, int(from_self.shape[1])).flip(1).flatten(0, 1)
        messages = from_self + from_reverse + as_first.index_select(0, first) + as_second.index_select(0, second)
        return pairs + self.output(F.silu(messages))


class PairScorer(nn.Module):
    """Score whether the second region of each pair follows the first.

    Args:
        vocabulary_size: Number of character token IDs.
        tokens_per_region: Number of characters embedded per region.
        region_feature_count: Length of a region's feature vector.
        pair_feature_count: Length of a pair's feature vector.
        width: Hidden size.
        layer_count: Number of message-passing layers.
        embedding_size: Dimension of the character embedding.
    """

    def __init__(
        self,
        vocabulary_size: int,
        tokens_per_region: int,
        region_feature_count: int,
        pair_feature_count: int,
        width: int,
        layer_count: int,
        embedding_size: int,
    ) -> None:
        super().__init__()
        self.letters = nn.Embedding(vocabulary_size, embedding_size)
        nn.init.normal_(self.letters.weight, std=0.1)
        region_size = region_feature_count + tokens_per_region * embedding_size
        self.regions = nn.Sequential(nn.Linear(region_size, width), nn.SiLU(), nn.Linear(width, 2 * width))
        self.pairs = nn.Linear(pair_feature_count, width)
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.layers = nn.ModuleList(MessagePassingLayer(width) for _ in range(layer_count))
        classifier = nn.Linear(width, 1)
        nn.init.constant_(classifier.bias, -4)  # few pairs are links
        self.output = nn.Sequential(nn.LayerNorm(width), classifier)

    def forward(self, token_ids: Tensor, regions: Tensor, pairs: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """Return the (P,) logits that region `second` follows region `first`, both (P,) indices.

        `token_ids` is (R, tokens_per_region); `regions` and `pairs` are feature matrices with R and P rows.
        """
        as_first, as_second = _split_halves(self.regions(torch.cat([regions, self.letters(token_ids).flatten(1)], 1)))
        hidden = self.mix(self.pairs(pairs) + as_first.index_select(0, first) + as_second.index_select(0, second))
        for layer in self.layers:
            hidden = layer(hidden, first, second, regions.shape[0])
        return self.output(hidden)[:, 0].float()
