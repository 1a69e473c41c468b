"""Load COO and labeled comic pages for detection, recognition and linking, and transform their samples."""

from coo.datasets.image_datasets import COODetDataset, COORecogDataset
from coo.datasets.link_dataset import COOLinkDataset
from coo.datasets.pages import ComicLinkDataset, ComicPageDataset, ComicRegionDataset
from coo.datasets.sampler import LinkWeightedSampler
from coo.datasets.transforms.copy_paste import PasteEffects
from coo.datasets.transforms.crops import CropRegion
from coo.datasets.transforms.geometric import PolygonsToBoxes, RandomWobble
from coo.datasets.transforms.linking import (
    PackLinkInputs,
    RandomLayout,
    RandomLinkWords,
    RandomSinglePage,
    RandomTextErrors,
)
from coo.datasets.transforms.photometric import RandomInk
from nask_core.annotations.formats.coo_xml import AnnotationError, Book, BookPage, Link, Region, read_book, read_split

__all__ = [
    'AnnotationError',
    'Book',
    'BookPage',
    'COODetDataset',
    'COOLinkDataset',
    'COORecogDataset',
    'ComicLinkDataset',
    'ComicPageDataset',
    'ComicRegionDataset',
    'CropRegion',
    'Link',
    'LinkWeightedSampler',
    'PackLinkInputs',
    'PasteEffects',
    'PolygonsToBoxes',
    'RandomInk',
    'RandomLayout',
    'RandomLinkWords',
    'RandomSinglePage',
    'RandomTextErrors',
    'RandomWobble',
    'Region',
    'read_book',
    'read_split',
]
