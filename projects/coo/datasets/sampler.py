"""Oversample pages with links, since five pages in six have none."""

from typing import Any

from mmocr.registry import DATA_SAMPLERS

from coo.datasets.link_dataset import COOLinkDataset
from nask.datasets.samplers import WeightedSampler


@DATA_SAMPLERS.register_module()
class LinkWeightedSampler(WeightedSampler):
    """Sample pages with replacement, favoring those that have a link.

    Args:
        dataset: The pages to sample. The runner passes it.
        weight: Sampling weight of a page with a link; other pages have weight 1.
        **kwargs: Passed to mmengine's `DefaultSampler`.
    """

    def __init__(self, dataset: COOLinkDataset, weight: float = 4, **kwargs: Any) -> None:
        super().__init__(dataset, [weight if page.links else 1 for page in dataset.pages], **kwargs)
