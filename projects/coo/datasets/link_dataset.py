"""Load pages for linking."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from mmengine.dataset import BaseDataset
from mmocr.registry import DATASETS

from coo.datasets.books import load_books
from nask_core.annotations.formats.coo_xml import BookPage, Link, Region, get_image_path
from nask_core.structures.page import Page


def to_link_page(page: BookPage, title: str, image_root: Path | None = None) -> Page:
    """Return `page` of the book `title` as a linker's input, with an image path if `image_root` is given."""
    return Page(
        polygons=tuple(region.polygon for region in page.regions),
        texts=tuple(region.text for region in page.regions),
        size=(page.width, page.height) if min(page.width, page.height) > 0 else None,
        links=tuple(link.parts for link in page.links),
        book=title,
        index=page.index,
        img_path=str(get_image_path(image_root, title, page)) if image_root else None,
    )


def from_link_page(page: Page, index: int) -> BookPage:
    """Return `page` as page `index` of a COO book, with region and link IDs that are unique within the book."""
    width, height = map(int, page.size or (0, 0))
    regions = tuple(
        Region(f'10{index:06x}{region_index:03x}', polygon, text)
        for region_index, (polygon, text) in enumerate(zip(page.polygons, page.texts, strict=True))
    )
    links = tuple(Link(f'11{index:06x}{link_index:03x}', parts) for link_index, parts in enumerate(page.links))
    return BookPage(index, width, height, regions, links)


class LinkDataset(BaseDataset):
    """Provide one sample per page: its `page`, and for augmentation `book_words`, its book's words keyed by length.

    Args:
        min_regions: Pages with fewer regions are excluded.
        fold: For cross-validation: `(k, n)` selects every n-th book, starting at index k.
        holdout: 'only' keeps the books of `fold`, and 'without' keeps the others.
        **kwargs: Passed to `BaseDataset`.
    """

    def __init__(
        self,
        min_regions: int = 0,
        fold: tuple[int, int] | None = None,
        holdout: Literal['only', 'without'] = 'without',
        **kwargs: Any,
    ) -> None:
        if holdout not in ('only', 'without'):
            raise ValueError(f"holdout must be 'only' or 'without', got {holdout!r}.")
        self.min_regions = min_regions
        self.fold = fold
        self.holdout = holdout
        super().__init__(serialize_data=False, **kwargs)

    def load_books(self) -> list[list[Page]]:
        """Return the pages of each book."""
        raise NotImplementedError

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return the samples of the selected books. Outside test mode, raise `ValueError` if none has a link."""
        books = self.load_books()
        if self.fold:
            fold_index, fold_count = self.fold
            keeps_fold = self.holdout == 'only'
            books = [book for index, book in enumerate(books) if (index % fold_count == fold_index) == keeps_fold]
        samples: list[dict[str, Any]] = []
        for pages in books:
            words = _group_words_by_length(pages)
            samples += [{'page': page, 'book_words': words} for page in pages if len(page.texts) >= self.min_regions]
        if not self.test_mode and not any(sample['page'].links for sample in samples):
            raise ValueError(f'The pages in {self.ann_file or self.data_root} have no links to train on.')
        return samples

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return a shallow copy of sample `idx`."""
        self.full_init()
        return dict(self.data_list[idx])  # a deep copy would duplicate `book_words` on every access

    @property
    def pages(self) -> list[Page]:
        """Return the page of each sample, without applying the pipeline."""
        self.full_init()
        return [sample['page'] for sample in self.data_list]


@DATASETS.register_module()
class COOLinkDataset(LinkDataset):
    """Load COO for linking: one sample per page, with its polygons, texts and links.

    Args:
        data_root: Directory with `annotations/` and `books_<split>.txt`.
        split: 'train', 'val' or 'test', or a sequence of them.
        images: Manga109's `images` directory. Only appearance features and visualizations use it.
        **kwargs: Passed to `LinkDataset`: `min_regions`, `fold`, `holdout` and the arguments of `BaseDataset`.
    """

    def __init__(self, data_root: str, split: str | Sequence[str], images: str | None = None, **kwargs: Any) -> None:
        self.split = split
        self.image_root = Path(images) if images else None
        super().__init__(data_root=data_root, **kwargs)

    def load_books(self) -> list[list[Page]]:
        """Return the pages of each book in the split."""
        books = load_books(self.data_root, self.split, self.image_root)
        return [[to_link_page(page, book.title, self.image_root) for page in book.pages] for book in books]


def _group_words_by_length(pages: list[Page]) -> dict[int, list[str]]:
    words: dict[int, list[str]] = {}
    for page in pages:
        for word in map(page.join_texts, page.get_word_chains(page.links)):
            words.setdefault(len(word), []).append(word)
    return words
