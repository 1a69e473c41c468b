"""The input and output types of a linker: a comic page's regions, and the links between them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nask_core.errors import InputError

Chain = tuple[int, ...]  # the fragments of one word, as indices into a page's regions, in reading order


def parse_links(links: Any, region_count: int) -> tuple[Chain, ...]:
    """Return the JSON value `links` as chains. Raise `InputError` if it is invalid for `region_count` regions."""
    are_lists = isinstance(links, list) and all(isinstance(link, list) and len(link) > 1 for link in links)
    indices = [index for link in links for index in link] if are_lists else [None]
    are_in_range = all(type(index) is int and 0 <= index < region_count for index in indices)
    if not are_in_range or len(set(indices)) < len(indices):
        raise InputError('each link must list two or more regions, by zero-based index, that are in no other link')
    return tuple(map(tuple, links))


class UnsupportedPageError(ValueError):
    """A page lacks an input that the linker requires."""


@dataclass(frozen=True, eq=False)
class Page:
    """The regions of one comic page.

    Regions have no ids, and linkers ignore their order, because in COO both leak the ground-truth links.

    Attributes:
        polygons: An (n, 2) array of pixel coordinates for each region.
        texts: The transcription of each region.
        size: The image's width and height in pixels, if known.
        links: The ground truth on a labeled page, and the final links on a result's page.
        book, index: The title of the page's book, and its page number there.
        img_path: The path of the image, if known.
        appearance: (N, C) visual features, one row for each region.
    """

    polygons: tuple[np.ndarray, ...]
    texts: tuple[str, ...]
    size: tuple[float, float] | None = None
    links: tuple[Chain, ...] = ()
    book: str = ''
    index: int = 0
    img_path: str | None = None
    appearance: np.ndarray | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> 'Page':
        return self  # mmengine deep-copies every sample that a dataset returns, and a page is immutable

    def select_regions(self, indices: list[int]) -> 'Page':
        """Return a page of the regions at `indices`, in that order, with the links that lie entirely among them."""
        new_indices = {old_index: new_index for new_index, old_index in enumerate(indices)}
        return replace(
            self,
            polygons=tuple(self.polygons[index] for index in indices),
            texts=tuple(self.texts[index] for index in indices),
            links=tuple(
                tuple(map(new_indices.__getitem__, link)) for link in self.links if new_indices.keys() >= set(link)
            ),
            appearance=None if self.appearance is None else self.appearance[indices],
        )

    def get_word_chains(self, links: tuple[Chain, ...]) -> list[Chain]:
        """Return `links` and a single-region chain for each unlinked region, sorted by their first region index."""
        linked_indices = {index for link in links for index in link}
        return sorted([*links, *((index,) for index in range(len(self.texts)) if index not in linked_indices)])

    def join_texts(self, chain: Chain) -> str:
        """Return the concatenated texts of the regions in `chain`."""
        return ''.join(self.texts[index] for index in chain)

    def to_word(self, chain: Chain) -> dict[str, Any]:
        """Return `chain` as an entry of a record's `words`."""
        return {'text': self.join_texts(chain), 'regions': list(chain)}


@dataclass(frozen=True, eq=False)
class LinkResult:
    """A page with its predicted links.

    Attributes:
        page: The linker's input.
        links: The raw prediction. M4C-COO's can repeat a region, and hold negative indices for other tokens.
    """

    page: Page
    links: tuple[Chain, ...]

    def get_valid_links(self) -> tuple[Chain, ...]:
        """Return the links that join two or more distinct regions, none of which is in an earlier valid link."""
        linked_indices: set[int] = set()
        valid_links = []
        for link in self.links:
            if len(set(link)) == len(link) > 1 and min(link) >= 0 and linked_indices.isdisjoint(link):
                linked_indices.update(link)
                valid_links.append(link)
        return tuple(valid_links)
