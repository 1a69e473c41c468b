"""M4C-COO (Baek et al., 2022): a pointer network that decodes a page's links as a sequence of regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmocr.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from coo.linking.base import BaseLinker
from coo.linking.m4c.tokenizer import END, START, LinkTokenizer
from coo.linking.m4c.transformer import MultimodalTransformer
from nask_core.comics.charset import Charset
from nask_core.comics.linking.region_batch import RegionBatch
from nask_core.structures.page import Chain, Page, UnsupportedPageError

MASKED_LOGIT = -10_000


@MODELS.register_module()
class M4CLinker(BaseLinker):
    """Decode a page's links autoregressively with M4C-COO. The defaults are the paper's.

    Args:
        features: Configs of `PHOCFeature`, `FastTextFeature` and `AppearanceFeature`, by name. None disables one.
        box: Whether to also embed each region's bounding box, normalized by the page size.
        dict_file: Path of the charset; by default COO's.
        words: Number of the most frequent training texts added to the five special tokens of the vocabulary.
        steps: Maximum output length. A link takes one step per region, plus one.
        width: Hidden size of the transformer.
        layers: Number of transformer layers.
        heads: Number of attention heads.
        feed_forward: Hidden size of the feed-forward blocks.
        dropout: Dropout probability.
        **kwargs: Arguments of mmengine's `BaseModel`.
    """

    def __init__(
        self,
        features: dict[str, dict[str, Any] | None],
        box: bool = True,
        dict_file: str | None = None,
        words: int = 0,
        steps: int = 12,
        width: int = 768,
        layers: int = 4,
        heads: int = 12,
        feed_forward: int = 3072,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.charset = Charset(dict_file)
        self.max_steps = steps
        self.symbols = LinkTokenizer(words)
        common = {'width': width, 'alphabet': self.charset}
        self.features = nn.ModuleDict({name: MODELS.build({**cfg, **common}) for name, cfg in features.items() if cfg})
        if not self.features:
            raise ValueError(f'features must enable at least one of PHOC, fastText and appearance, got {features}')
        self.feature_norm, self.word_norm, self.region_norm, self.slot_norm = (nn.LayerNorm(width) for _ in range(4))
        self.box = nn.Sequential(nn.Linear(4, width), nn.LayerNorm(width)) if box else None
        self.step_embedding, self.kind_embedding = nn.Embedding(steps, width), nn.Embedding(2, width)
        self.dropout = nn.Dropout(dropout)
        self.transformer = MultimodalTransformer(width, layers, heads, feed_forward, dropout)
        self.classifier = nn.Linear(width, self.symbols.vocabulary_size)
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=0.02)
        for module in self.modules():
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def fit(self, pages: Sequence[Page]) -> None:
        """Fit the vocabulary and the text features to the training `pages`."""
        regions = RegionBatch(pages, self.charset)
        modules: list[Any] = [self.symbols, *self.features.values()]
        for module in modules:
            module.fit(regions)

    def validate_page(self, page: Page) -> None:
        """Raise `UnsupportedPageError` if boxes are embedded and `page` has regions but no size."""
        if self.box is not None and page.texts and page.size is None:
            raise UnsupportedPageError("M4C-COO needs the page's width and height")

    def _embed_regions(self, regions: RegionBatch, pages: Sequence[Page]) -> Tensor:
        embeddings = self.feature_norm(sum(feature(regions, pages) for feature in self.features.values()))
        if self.box is not None:
            page_sizes = np.array([page.size or (1, 1) for page in pages])[regions.page_indices]
            embeddings = embeddings + self.box(self.key.weight.new_tensor(regions.boxes / np.tile(page_sizes, 2)))
        return self.dropout(embeddings)

    def _compute_logits(self, embeddings: Tensor, regions: RegionBatch, prefixes: dict[int, list[int]]) -> Tensor:
        """Return next-token logits over the vocabulary and then all `regions`, one row per token of `prefixes`.

        `embeddings` is (regions, width). `prefixes` maps a page index to the page's decoder input tokens.
        """
        lengths = np.array([len(prefix) for prefix in prefixes.values()])
        offsets = np.cumsum(lengths) - lengths
        token_ids, steps, slot_pages, region_pages = (
            torch.as_tensor(values, device=embeddings.device)
            for values in (
                np.concatenate(list(prefixes.values())),
                np.arange(lengths.sum()) - offsets.repeat(lengths),
                np.repeat(list(prefixes), lengths),
                regions.page_indices,
            )
        )
        table = torch.cat([self.word_norm(self.classifier.weight), self.region_norm(embeddings)])
        is_region = token_ids >= self.symbols.vocabulary_size
        positional_encoding = self.step_embedding(steps) + self.kind_embedding(is_region.long())
        slots = F.embedding(token_ids, table) + self.dropout(self.slot_norm(positional_encoding))
        sequences = [
            np.concatenate([np.arange(*regions.starts[page : page + 2]), len(regions) + offset + np.arange(length)])
            for page, offset, length in zip(prefixes, offsets, lengths, strict=True)
        ]
        outputs = self.transformer(torch.cat([embeddings, slots]), sequences, len(regions))
        region_outputs, slots = outputs.tensor_split([len(regions)])
        pointer_logits = self.query(slots) @ self.key(region_outputs).T / slots.shape[1] ** 0.5
        is_other_page = slot_pages[:, None] != region_pages
        return torch.cat([self.classifier(slots), pointer_logits.masked_fill(is_other_page, MASKED_LOGIT)], 1)

    def loss(self, pages: Sequence[Page]) -> dict[str, Tensor]:
        """Return the teacher-forced loss on the links of `pages`, averaged over decoding steps."""
        regions = RegionBatch(pages, self.charset)
        targets = [
            self.symbols.encode(links, regions)[: self.max_steps] for links in regions.get_ground_truth_links(pages)
        ]
        prefixes = {page_index: [START, *target[:-1]] for page_index, target in enumerate(targets)}
        logits = self._compute_logits(self._embed_regions(regions, pages), regions, prefixes).float()
        target_logits = logits.gather(1, torch.as_tensor(np.concatenate(targets), device=logits.device)[:, None])
        # Sigmoid cross-entropy against a one-hot target.
        return {'loss_link': (F.softplus(logits).sum() - target_logits.sum()) / len(logits)}

    def predict(self, pages: Sequence[Page]) -> list[list[Chain]]:
        """Return the greedily decoded links of each of `pages`. Vocabulary tokens appear as negative indices."""
        regions = RegionBatch(pages, self.charset)
        embeddings = self._embed_regions(regions, pages)
        prefixes = [[START] for _ in pages]
        active = {index: prefixes[index] for index, page in enumerate(pages) if len(page.texts) > 1}
        for step in range(self.max_steps):
            if not active:
                break
            next_ids = self._compute_logits(embeddings, regions, active)[step :: step + 1].argmax(1).tolist()
            for page_index, token_id in zip(list(active), next_ids, strict=True):
                if token_id == END:
                    del active[page_index]
                else:
                    active[page_index].append(token_id)
        return [self.symbols.decode(prefix[1:], regions) for prefix in prefixes]
