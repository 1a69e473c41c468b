"""Convert a batch of pages to the inputs of `coo-linker`, and its scores to links."""

from collections.abc import Sequence

import numpy as np

from nask_core.comics.charset import UNKNOWN_TOKEN_ID, Charset
from nask_core.comics.linking.layout_features import compute_layout_features
from nask_core.comics.linking.lexicon import Lexicon
from nask_core.comics.linking.pairs import find_candidate_pairs
from nask_core.comics.linking.region_batch import RegionBatch
from nask_core.comics.linking.text_features import compute_text_features
from nask_core.geometry.chains import build_chains
from nask_core.structures.page import Chain, Page

REGION_FEATURE_COUNT, PAIR_FEATURE_COUNT = 49, 65
TOKENS_PER_REGION = 2  # a text's first and last character


class LinkProblem:
    """The N regions and P candidate pairs of a batch of pages.

    Args:
        pages: The batch.
        charset: The linker's characters.
        neighbor_count: The number of nearest regions that each region is paired with.
    """

    def __init__(self, pages: Sequence[Page], charset: Charset, neighbor_count: int) -> None:
        self.pages, self.charset = pages, charset
        self.regions = RegionBatch(pages, charset)
        self.pairs = find_candidate_pairs(self.regions, neighbor_count)

    def build_inputs(self, lexicon: Lexicon) -> dict[str, np.ndarray]:
        """Return the network's inputs by tensor name, with text features from `lexicon`.

        They are `letters` (N, 2) token ids, `regions` (N, 49) and `pairs` (P, 65) features, and `first` and `second`
        (P,) region indices.
        """
        regions, pairs = self.regions, self.pairs
        features = zip(
            compute_layout_features(regions, pairs),
            compute_text_features(regions, pairs, self.pages, lexicon),
            strict=True,
        )
        region_features, pair_features = (np.hstack(columns, dtype=np.float32) for columns in features)
        token_ids = [
            self.charset.encode(text[:1] + text[-1:]) or [UNKNOWN_TOKEN_ID] * TOKENS_PER_REGION
            for text in regions.texts
        ]
        return {
            'letters': np.array(token_ids, dtype=np.int64).reshape(-1, TOKENS_PER_REGION),
            'regions': region_features,
            'pairs': pair_features,
            'first': pairs.first.astype(np.int64),
            'second': pairs.second.astype(np.int64),
        }

    def decode_links(self, scores: np.ndarray, threshold: float) -> list[list[Chain]]:
        """Return each page's chains, built from the pairs whose (P,) `scores` exceed `threshold`."""
        is_linked = scores > threshold
        links: list[list[Chain]] = [[] for _ in self.pages]
        for chain in build_chains(self.pairs.first[is_linked], self.pairs.second[is_linked], scores[is_linked]):
            links[self.regions.page_indices[chain[0]]].append(tuple(self.regions.positions[chain].tolist()))
        return links
