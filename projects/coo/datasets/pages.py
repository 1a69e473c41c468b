"""Load comic pages from MMOCR's detection JSON, extended with each region's `text` and each page's `links`.

The same annotation file trains the detector, the recognizer and the linker.
"""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmocr.registry import DATASETS

from coo.datasets.link_dataset import LinkDataset
from nask.datasets import PolygonDataset
from nask_core.comics.charset import Charset
from nask_core.geometry.crops import to_gray
from nask_core.io.images import read_stored_pixels
from nask_core.structures.page import Page, parse_links


@dataclass(frozen=True, eq=False)
class LabeledPage:
    """Hold the image path and the annotations of a comic page."""

    path: Path
    effects: Page  # the regions that are not ignored; a missing transcription is an empty text
    ignored: tuple[np.ndarray, ...]  # the (n, 2) polygons of the ignored regions

    def read_gray(self) -> np.ndarray:
        """Return the page's image as an (H, W) uint8 array."""
        return to_gray(read_stored_pixels(self.path))


def compute_title_weights(titles: list[str]) -> list[float]:
    """Return a sampling weight for each sample, given the samples' `titles`.

    A title's total weight is the square root of its sample count, so that no single artist dominates.
    """
    sample_counts = Counter(titles)
    return [sample_counts[title] ** -0.5 for title in titles]


@DATASETS.register_module()
class ComicPageDataset(PolygonDataset):
    """Load labeled comic pages for detection: one sample per page.

    The directory of a page's image identifies its title.

    Args:
        *args: Passed to `PolygonDataset`.
        dict_file: Character set to which half-width and full-width forms are normalized. The default is COO's.
        **kwargs: Passed to `PolygonDataset`.
    """

    def __init__(self, *args: Any, dict_file: str | None = None, **kwargs: Any) -> None:
        self.charset = Charset(dict_file)
        super().__init__(*args, **kwargs)

    def parse_data_info(self, raw_data_info: dict[str, Any]) -> dict[str, Any]:
        """Return the sample for `raw_data_info`, with normalized texts and validated `links`."""
        instances = [
            {**instance, 'text': self._parse_text(instance.get('text'))} for instance in raw_data_info['instances']
        ]
        links = parse_links(raw_data_info.get('links') or [], len(instances))
        return {**super().parse_data_info({**raw_data_info, 'instances': instances}), 'links': links}

    def _parse_text(self, text: object) -> str:
        if not isinstance(text, str | None):
            raise ValueError(f'"text" must be a string, got {text!r}')
        return self.charset.normalize_text(text or '')

    @property
    def sample_weights(self) -> list[float]:
        """Return a weight for each sample that balances the titles, for `MixtureSampler`."""
        titles = [str(Path(self.get_data_info(index)['img_path']).parent) for index in range(len(self))]
        return compute_title_weights(titles)


def read_labeled_pages(path: str | os.PathLike, image_root: str | os.PathLike | None = None) -> list[LabeledPage]:
    """Return the pages of the annotation file `path`. Image paths are relative to `image_root`, or to its directory."""
    data_prefix = {'img_path': os.fspath(image_root or Path(path).parent)}
    dataset = ComicPageDataset(ann_file=os.fspath(path), data_prefix=data_prefix, test_mode=True)
    return [_to_labeled_page(dataset.get_data_info(index), index) for index in range(len(dataset))]


def _to_labeled_page(sample: dict[str, Any], page_index: int) -> LabeledPage:
    path, instances = Path(sample['img_path']), sample['instances']
    polygons = tuple(np.reshape(instance['polygon'], (-1, 2)).astype(np.float64) for instance in instances)
    size = (sample['width'], sample['height']) if sample.get('width') and sample.get('height') else None
    texts = tuple(instance['text'] for instance in instances)
    page = Page(polygons, texts, size, sample['links'], str(path.parent), page_index, str(path))
    valid_indices = [index for index, instance in enumerate(instances) if not instance['ignore']]
    ignored = tuple(polygon for polygon, instance in zip(polygons, instances, strict=True) if instance['ignore'])
    return LabeledPage(path, page.select_regions(valid_indices), ignored)


@DATASETS.register_module()
class ComicRegionDataset(ComicPageDataset):
    """Load labeled comic pages for recognition: one sample per region that has a text and is not ignored.

    A sample's image is the whole page.

    Args:
        *args: Passed to `PolygonDataset`.
        dict_file: Character set to which half-width and full-width forms are normalized. The default is COO's.
        **kwargs: Passed to `PolygonDataset`.
    """

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return a sample for each transcribed region. Raise `ValueError` if there is none."""
        samples = [
            {**page, 'instances': [instance], 'links': ()}
            for page in super().load_data_list()
            for instance in page['instances']
            if instance['text'] and not instance['ignore']
        ]
        if not samples:
            raise ValueError(f'{self.ann_file} has no region with a "text", which recognition requires.')
        return samples


@DATASETS.register_module()
class ComicLinkDataset(LinkDataset):
    """Load labeled comic pages for linking: one sample per page, without ignored regions and their links.

    Args:
        min_regions: Pages with fewer regions are excluded.
        fold: For cross-validation: `(k, n)` selects every n-th title, starting at index k.
        holdout: 'only' keeps the titles of `fold`, and 'without' keeps the others.
        **kwargs: Passed to `BaseDataset`, such as `ann_file` and `data_root`.
    """

    def load_books(self) -> list[list[Page]]:
        """Return the pages of `ann_file`, grouped by title."""
        books: dict[str, list[Page]] = {}
        for page in read_labeled_pages(self.ann_file, self.data_root):
            books.setdefault(page.effects.book, []).append(page.effects)
        return list(books.values())
