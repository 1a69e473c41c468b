"""Link the regions of many pages, in batches."""

from collections.abc import Iterable, Iterator

from nask_core.comics.linking.backend import LinkingBackend
from nask_core.structures.page import Chain, LinkResult, Page

REGION_BATCH_SIZE = 150  # larger batches are slower, because the pairs' activations exceed the CPU cache


def link_pages(backend: LinkingBackend, pages: Iterable[Page]) -> Iterator[tuple[Chain, ...]]:
    """Yield the valid links that `backend` predicts for each of `pages`."""
    for batch in _group_into_batches(pages):
        for page, links in zip(batch, backend.predict_links(batch), strict=True):
            yield LinkResult(page, tuple(links)).get_valid_links()


def _group_into_batches(pages: Iterable[Page]) -> Iterator[list[Page]]:
    batch: list[Page] = []
    for page in pages:
        batch.append(page)
        if sum(len(batch_page.texts) for batch_page in batch) >= REGION_BATCH_SIZE:
            yield batch
            batch = []
    if batch:
        yield batch
