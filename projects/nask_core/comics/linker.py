"""`Linker`: from a page's regions and texts to its links and words."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from nask_core.comics.linking.backend import LinkingBackend, build_linking_backend
from nask_core.comics.linking.pages import link_pages
from nask_core.errors import InputError
from nask_core.io.sources import Source
from nask_core.results.merging import LinkedPage
from nask_core.results.page_sources import PageInput, plan_pages
from nask_core.runtime.executor import Outcome, Outcomes, WriteFunction, process_single_source, process_sources
from nask_core.structures.page import Page, UnsupportedPageError

PAGE_BATCH_SIZE = 24


class Linker:
    """Link the fragments of split words. `model` is a file from `nask export`; the default is `coo-linker`."""

    def __init__(self, model: str | os.PathLike | LinkingBackend | None = None) -> None:
        self.backend = build_linking_backend(model)

    def __call__(self, page: PageInput) -> dict[str, Any]:
        """Return `page`, a dict or a JSON file with `det_polygons` and `rec_texts`, with `links` and `words` added."""
        return process_single_source(plan_pages([page]), self.stream).to_json()

    def stream(
        self, sources: Sequence[Source], write: WriteFunction | None = None, progress_bar: bool = False
    ) -> Outcomes:
        """Yield an outcome for each page, in order, whose result is a `LinkedPage` or an `InputError`.

        Args:
            sources: The pages, as `plan_pages` returns them.
            write: Called with each successful outcome. Its return value replaces the result.
            progress_bar: Whether to show progress.
        """
        progress_label = 'Linking' if progress_bar else None
        return process_sources(
            sources, self._predict_batch, write, PAGE_BATCH_SIZE, self.backend.workers, progress_label
        )

    def _predict_batch(self, batch: list[Outcome]) -> Iterator[LinkedPage | InputError]:
        pages = [self._prepare_page(outcome) for outcome in batch]
        links = link_pages(self.backend, [page for page in pages if isinstance(page, Page)])
        for outcome, page in zip(batch, pages, strict=True):
            yield LinkedPage(outcome.content[0], page, next(links)) if isinstance(page, Page) else page

    def _prepare_page(self, outcome: Outcome) -> Page | InputError:
        try:
            return self.backend.prepare_page(outcome.content[1])
        except (InputError, OSError, UnsupportedPageError) as error:
            return InputError(f'{outcome.source.label}: {error}')
