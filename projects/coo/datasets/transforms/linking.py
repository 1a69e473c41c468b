"""Augment and pack samples for linking. Each augmentation replaces the sample's immutable `page`."""

import random
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from nask_core.comics.charset import Charset
from nask_core.structures.page import Page


class _RandomPageTransform(BaseTransform):
    """Apply `_augment_page` to a page that has regions, with probability `prob`."""

    def __init__(self, prob: float = 1) -> None:
        self.prob = prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results`, with an augmented `page` if the transform applies."""
        if results['page'].texts and random.random() < self.prob:
            results['page'] = self._augment_page(results['page'], results)
        return results

    def _augment_page(self, page: Page, results: dict[str, Any]) -> Page:
        raise NotImplementedError


def split_spread(page: Page) -> list[Page]:
    """Return the left and right halves of a landscape `page`, or `[page]` for any other.

    A link between the halves is dropped, and its regions are kept.
    """
    if page.size is None or page.size[0] <= page.size[1]:
        return [page]
    half_width, height = page.size[0] / 2, page.size[1]
    is_right = [polygon[:, 0].mean() >= half_width for polygon in page.polygons]
    halves = [
        page.select_regions([index for index, side in enumerate(is_right) if side == selected_side])
        for selected_side in (False, True)
    ]
    return [
        replace(half, polygons=tuple(polygon - (shift, 0) for polygon in half.polygons), size=(half_width, height))
        for half, shift in zip(halves, (0, half_width), strict=True)
    ]


@TRANSFORMS.register_module()
class RandomSinglePage(_RandomPageTransform):
    """Replace a two-page spread with a random one of its pages.

    Args:
        prob: Probability of applying the transform.
    """

    def _augment_page(self, page: Page, results: dict[str, Any]) -> Page:
        return random.choice(split_spread(page))


@TRANSFORMS.register_module()
class RandomTextErrors(_RandomPageTransform):
    """Simulate recognition errors by substituting random characters in a page's texts.

    Args:
        rate: Probability that a character is replaced with a different one.
        dict_file: Character set to sample the replacements from. The default is COO's.
        prob: Probability of applying the transform.
    """

    def __init__(self, rate: float = 0.1, dict_file: str | None = None, prob: float = 1) -> None:
        super().__init__(prob)
        self.rate = rate
        self.characters = Charset(dict_file).characters

    def _augment_page(self, page: Page, results: dict[str, Any]) -> Page:
        return replace(page, texts=tuple(''.join(map(self._corrupt_character, text)) for text in page.texts))

    def _corrupt_character(self, character: str) -> str:
        if random.random() >= self.rate:
            return character
        first, second = random.sample(self.characters, 2)
        return second if first == character else first


@TRANSFORMS.register_module()
class RandomLinkWords(_RandomPageTransform):
    """Replace the text of each link with a random word of the same length from its book, split at the same offsets.

    A book has far more unsplit words than links, so this adds variety.

    Args:
        prob: Probability of applying the transform.
    """

    def _augment_page(self, page: Page, results: dict[str, Any]) -> Page:
        texts = list(page.texts)
        for link in page.links:
            offsets = [0, *accumulate(len(texts[part]) for part in link)]
            word = random.choice(results['book_words'][offsets[-1]])
            for part, (start, stop) in zip(link, pairwise(offsets), strict=True):
                texts[part] = word[start:stop]
        return replace(page, texts=tuple(texts))


@TRANSFORMS.register_module()
class RandomLayout(_RandomPageTransform):
    """Apply a random affine transform to a page's polygons, and translate and scale each region independently.

    Args:
        warp: Standard deviation of each entry of the page's 2 x 2 matrix.
        shift: Standard deviation of the page's translation, as a fraction of its size.
        jitter: Standard deviation of each region's translation and size change, as a fraction of its size.
        prob: Probability of applying the transform.
    """

    def __init__(self, warp: float = 0.1, shift: float = 0, jitter: float = 0.05, prob: float = 1) -> None:
        super().__init__(prob)
        self.warp = warp
        self.shift = shift
        self.jitter = jitter

    def _augment_page(self, page: Page, results: dict[str, Any]) -> Page:
        vertex_counts = np.array([len(polygon) for polygon in page.polygons])
        points, starts = np.concatenate(page.polygons), np.cumsum(vertex_counts) - vertex_counts
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        translations, scale_deltas = np.random.normal(0, self.jitter, (2, len(vertex_counts), 2))
        offsets = translations * (high - low) - scale_deltas * (low + high) / 2
        points = points * (1 + scale_deltas).repeat(vertex_counts, 0) + offsets.repeat(vertex_counts, 0)
        size = np.array(page.size or high.max(0))
        matrix = np.random.normal(np.eye(2), self.warp)
        points = (points - size / 2) @ matrix + size * np.random.normal(0.5, self.shift, 2)
        return replace(page, polygons=tuple(points[start:stop] for start, stop in pairwise([*starts, len(points)])))


@TRANSFORMS.register_module()
class PackLinkInputs(BaseTransform):
    """Pack a sample's page as the input of a linker."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return a dict with the `page` of `results` as `inputs`."""
        return {'inputs': results['page']}
