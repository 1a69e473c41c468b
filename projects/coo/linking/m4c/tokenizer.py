"""M4C-COO's output tokens: the fixed vocabulary first, then one token per region of the batch."""

import random
from collections import Counter
from collections.abc import Sequence

from coo.stored_table import StoredTable
from nask_core.comics.linking.region_batch import RegionBatch
from nask_core.structures.page import Chain

PAD, START, END, UNKNOWN_WORD, DELIMITER = SPECIAL_TOKEN_IDS = range(5)


class LinkTokenizer(StoredTable):
    """Convert between links and token IDs. The vocabulary is five special tokens and `word_count` training texts."""

    def __init__(self, word_count: int) -> None:
        super().__init__()
        self.word_count = word_count
        self.vocabulary_size = len(SPECIAL_TOKEN_IDS) + word_count

    def fit(self, regions: RegionBatch) -> None:
        """Add the most frequent texts of `regions` to the vocabulary, unless one is already loaded."""
        if self.content is None:
            top_words = Counter(regions.texts.tolist()).most_common(self.word_count)
            self.set_content({text: len(SPECIAL_TOKEN_IDS) + rank for rank, (text, _) in enumerate(top_words)})

    def encode(self, links: Sequence[Sequence[int]], regions: RegionBatch) -> list[int]:
        """Return the token IDs of one page's `links`, which index into `regions`.

        A page without links is encoded as two end tokens, as in the authors' training.
        """
        token_ids = [
            token_id
            for link in links
            for token_id in (DELIMITER, *(self._sample_token_id(index, regions) for index in link))
        ]
        return [*token_ids[1:], END] if links else [END, END]

    def _sample_token_id(self, region_index: int, regions: RegionBatch) -> int:
        if not self.word_count:
            return self.vocabulary_size + region_index
        # With a vocabulary, M4C matches targets by text: any token with the region's text is a valid target.
        self.check_filled()
        page, text = regions.page_indices[region_index], regions.texts[region_index]
        matches = (index for index in range(*regions.starts[page : page + 2]) if regions.texts[index] == text)
        vocabulary_ids = [self.content[text]] if text in self.content else []
        return random.choice([*vocabulary_ids, *(self.vocabulary_size + index for index in matches)])

    def decode(self, token_ids: Sequence[int], regions: RegionBatch) -> list[Chain]:
        """Return the links that `token_ids` encode over `regions`, as indices within the page.

        A vocabulary token, or a delimiter that separates nothing, becomes a negative index. That makes its link a
        false positive, as in the authors' evaluation.
        """
        links: list[list[int]] = [[]]
        for position, token_id in enumerate(token_ids):
            if token_id == DELIMITER and links[-1] and position < len(token_ids) - 1:
                links.append([])
            else:
                region_index = token_id - self.vocabulary_size
                links[-1].append(int(regions.positions[region_index]) if region_index >= 0 else -1 - token_id)
        return [] if list(token_ids) in ([], [DELIMITER]) else [tuple(link) for link in links]
