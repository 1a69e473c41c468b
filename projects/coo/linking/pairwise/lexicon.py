"""The lexicon that is counted from training pages and saved in the state dict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from coo.stored_table import StoredTable
from nask_core.comics.charset import Charset
from nask_core.comics.linking.lexicon import SPLIT_MARKER, Lexicon, count_keys, truncate_text
from nask_core.comics.linking.text_hashes import HashedCounts
from nask_core.structures.page import Page

MAX_COUNT_PER_BOOK = 3  # so that a word frequent in a single book does not count as common
MIN_BOOKS = 10  # with fewer books, each page is a separate source


class TrainedLexicon(StoredTable, Lexicon):
    """Word counts with split positions, and the names of the sources (books) that they were counted from.

    In training mode, a page's source is subtracted from its counts, which would otherwise leak its links.
    """

    def __init__(self) -> None:
        super().__init__()
        self.counts_by_page: dict[tuple[str, int], HashedCounts] = {}

    def set_content(self, content: dict[str, Any]) -> None:
        """Store `content`, which has the keys `sources` and `words`, and invalidate the cached `hashed_counts`."""
        super().set_content({**content, 'words': dict(content['words'])})
        vars(self).pop('hashed_counts', None)

    @cached_property
    def hashed_counts(self) -> HashedCounts:  # type: ignore[override]
        """Return the count of each lookup key. It is computed lazily, because that takes a third of a second."""
        return HashedCounts(count_keys(self.content['words']))

    def fit(self, pages: Sequence[Page], charset: Charset) -> None:
        """Count the words of `pages`, normalized by `charset`.

        Only new sources are added, so fine-tuning keeps the existing counts and resuming changes nothing.
        """
        group_by_book = len({page.book for page in pages}) >= MIN_BOOKS
        pages_by_source: dict[str, list[Page]] = {}
        for page in pages:
            pages_by_source.setdefault(page.book if group_by_book else f'{page.book}/{page.index}', []).append(page)
        content = self.content or {'sources': [], 'words': {}}
        word_counts, known_sources = Counter(content['words']), set(content['sources'])
        for source, source_pages in pages_by_source.items():
            raw_counts = _count_words(source_pages, charset)
            source_counts = {word: min(count, MAX_COUNT_PER_BOOK) for word, count in raw_counts.items()}
            page_keys = ((page.book, page.index) for page in source_pages)
            self.counts_by_page.update(zip(page_keys, repeat(HashedCounts(count_keys(source_counts)))))
            if known_sources.isdisjoint({source, source_pages[0].book}):
                word_counts.update(source_counts)
        sources = sorted(known_sources.union(pages_by_source))
        self.set_content({'sources': sources, 'words': dict(sorted(word_counts.items()))})

    def look_up_counts(self, keys: np.ndarray, starts: np.ndarray, pages: Sequence[Page]) -> np.ndarray:
        """Return the counts of the 2-D hashed `keys`. `starts` holds the row offsets of `pages`, and the row count."""
        self.check_filled()
        counts = super().look_up_counts(keys, starts, pages)
        for page, start, stop in zip(pages, starts, starts[1:], strict=False) if self.training else ():
            if source_counts := self.counts_by_page.get((page.book, page.index)):
                counts[start:stop] = np.maximum(counts[start:stop] - source_counts.look_up_counts(keys[start:stop]), 0)
        return counts


def _count_words(pages: Iterable[Page], charset: Charset) -> Counter[str]:
    """Return the counts of the words of `pages`, with `SPLIT_MARKER` between the fragments of a split word."""
    return Counter(
        SPLIT_MARKER.join(truncate_text(charset.normalize_text(page.texts[index])) for index in chain)
        for page in pages
        for chain in page.get_word_chains(page.links)
    )
