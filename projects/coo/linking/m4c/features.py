"""M4C-COO's region features.

Each is normalized and projected, so their sum equals one linear layer over their concatenation.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from types import ModuleType

import numpy as np
import torch
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from coo.linking.m4c.phoc import compute_phoc_indices, compute_phoc_size
from coo.stored_table import StoredTable
from nask_core.comics.charset import Charset
from nask_core.comics.linking.region_batch import RegionBatch
from nask_core.structures.page import Page

NGRAM_LENGTHS = {'min_n': 1, 'max_n': 4}
MAX_CACHED_TEXTS = 100_000


class _EmbeddingBagFeature(nn.Module):
    """A feature that maps each text to a set of rows of an embedding table."""

    def __init__(self) -> None:
        super().__init__()
        self.cache: dict[str, list[int]] = {}

    def compute_row_indices(self, text: str) -> list[int]:
        """Return the indices of the embedding rows of `text`."""
        raise NotImplementedError

    def sum_embeddings(self, texts: Sequence[str], table: Tensor) -> tuple[Tensor, Tensor]:
        """Return, for each of `texts`, the sum of its rows of `table` and the number of those rows."""
        if len(self.cache) > MAX_CACHED_TEXTS or not self.training:
            self.cache.clear()  # outside training, newly loaded weights may have invalidated the indices
        self.cache.update({text: self.compute_row_indices(text) for text in set(texts) if text not in self.cache})
        bags = [self.cache[text] for text in texts]
        row_indices, row_counts = (
            torch.from_numpy(np.fromiter(values, np.int64)).to(table.device)
            for values in (chain.from_iterable(bags), map(len, bags))
        )
        if not bags:
            return table[:0], row_counts
        return F.embedding_bag(row_indices, table, row_counts.cumsum(0) - row_counts, mode='sum'), row_counts


@MODELS.register_module()
class PHOCFeature(_EmbeddingBagFeature):
    """Embed the pyramidal histogram of characters (PHOC) of each region's text.

    Args:
        width: Output channels. `M4CLinker` sets it.
        alphabet: The charset. `M4CLinker` sets it.
        bigrams: Number of the most frequent training bigrams that get PHOC bits.
    """

    def __init__(self, width: int, alphabet: Charset, bigrams: int = 50) -> None:
        super().__init__()
        self.charset = alphabet
        self.bigram_count = bigrams
        self.ranks = StoredTable()
        self.projection = nn.Embedding(compute_phoc_size(len(alphabet), bigrams), width)

    def fit(self, regions: RegionBatch) -> None:
        """Rank the bigrams in the texts of `regions`, unless ranks are already loaded."""
        if self.ranks.content is None:
            counts = Counter(first + second for text in regions.texts for first, second in pairwise(text))
            top_bigrams = counts.most_common(self.bigram_count)
            self.ranks.set_content({bigram: rank for rank, (bigram, _) in enumerate(top_bigrams)})

    def compute_row_indices(self, text: str) -> list[int]:
        """Return the indices of the set bits in the PHOC of `text`."""
        self.ranks.check_filled()
        return compute_phoc_indices(text, self.charset, self.ranks.content, self.bigram_count)

    def forward(self, regions: RegionBatch, pages: Sequence[Page]) -> Tensor:
        """Return the (regions, width) features of `regions`. `pages` is unused."""
        sums, bit_counts = self.sum_embeddings(regions.texts.tolist(), self.projection.weight)
        return sums / bit_counts.clamp(min=1).sqrt()[:, None]


def _import_fasttext() -> ModuleType:
    try:
        from gensim.models import fasttext
    except ImportError as error:
        raise ImportError(
            "M4C-COO's fastText feature needs gensim: run pip install gensim, on Python 3.13 or earlier. "
            'Or disable the feature: --cfg-options model.features.fasttext=None'
        ) from error
    return fasttext


@MODELS.register_module()
class FastTextFeature(_EmbeddingBagFeature):
    """Embed each region's text with fastText.

    The n-gram vectors are trained on the training texts, with a page as a sentence, and saved in the state dict.

    Args:
        width: Output channels. `M4CLinker` sets it.
        alphabet: Unused; `M4CLinker` passes it to every feature.
        size: Dimension of a fastText vector.
        buckets: Number of n-gram vectors.
        model_file: Path of a pretrained fastText `.bin` to use instead. It is not copied into the state dict.
    """

    vectors: Tensor

    def __init__(
        self, width: int, alphabet: Charset, size: int = 300, buckets: int = 20_000, model_file: str | None = None
    ) -> None:
        super().__init__()
        self.hash_ngrams = _import_fasttext().ft_ngram_hashes
        self.pretrained = _import_fasttext().load_facebook_vectors(model_file) if model_file else None
        if self.pretrained is None:
            self.register_buffer('vectors', torch.zeros(buckets, size))
        self.projection = nn.Linear(size if self.pretrained is None else self.pretrained.vector_size, width, bias=False)

    def fit(self, regions: RegionBatch) -> None:
        """Train the n-gram vectors on the texts of `regions`, unless vectors are already loaded."""
        if self.pretrained is None and not self.vectors.any():
            sentences = [regions.texts[start:stop].tolist() for start, stop in regions.get_page_spans()]
            bucket_count, vector_size = self.vectors.shape
            # workers=1 makes training deterministic, so that every rank gets the same vectors.
            model = _import_fasttext().FastText(
                sentences, vector_size=vector_size, bucket=bucket_count, sg=1, min_count=1, workers=1, **NGRAM_LENGTHS
            )
            self.vectors.copy_(torch.from_numpy(model.wv.vectors_ngrams))

    def compute_row_indices(self, text: str) -> list[int]:
        """Return the hash buckets of the n-grams of `text`."""
        return self.hash_ngrams(text, *NGRAM_LENGTHS.values(), len(self.vectors))

    def forward(self, regions: RegionBatch, pages: Sequence[Page]) -> Tensor:
        """Return the (regions, width) features of `regions`. `pages` is unused."""
        if self.pretrained is None:
            vectors, _ = self.sum_embeddings(regions.texts.tolist(), self.vectors)
        else:
            word_vectors = np.array([self.pretrained[text] for text in regions.texts])
            vectors = torch.from_numpy(word_vectors.reshape(-1, self.projection.in_features)).to(self.projection.weight)
        return self.projection(F.normalize(vectors))


@MODELS.register_module()
class AppearanceFeature(nn.Module):
    """Embed the vector that `PoolAppearance` computes for each region.

    Args:
        width: Output channels. `M4CLinker` sets it.
        alphabet: Unused; `M4CLinker` passes it to every feature.
        size: Length of the appearance vector.
    """

    def __init__(self, width: int, alphabet: Charset, size: int = 1024) -> None:
        super().__init__()
        self.adapter = nn.Linear(size, size)
        self.projection = nn.Linear(size, width, bias=False)

    def fit(self, regions: RegionBatch) -> None:
        """Do nothing: this feature needs no statistics of `regions`."""

    def forward(self, regions: RegionBatch, pages: Sequence[Page]) -> Tensor:
        """Return the (regions, width) features of `regions`, from the `appearance` of `pages`."""
        size = self.adapter.in_features
        page_vectors = [np.empty((0, size))]
        for page in (page for page in pages if page.texts):
            if page.appearance is None or page.appearance.shape[1] != size:
                raise ValueError(f'AppearanceFeature with size={size} requires a PoolAppearance of that output length')
            page_vectors.append(page.appearance)
        vectors = torch.from_numpy(np.concatenate(page_vectors)[regions.order]).to(self.adapter.weight)
        return self.projection(F.normalize(self.adapter(vectors)))
