"""Load COO with Manga109's images, for MMOCR's detectors and recognizers."""

from pathlib import Path
from typing import Any, Literal

from mmocr.registry import DATASETS

from coo.datasets.books import load_books
from nask.datasets import PolygonDataset
from nask_core.annotations import schema
from nask_core.annotations.formats.coo_xml import Region, get_image_path

RegionShape = Literal['polygon', 'box']


def to_instance(region: Region, shape: RegionShape = 'polygon') -> dict[str, Any]:
    """Return `region` as an MMOCR instance, with its polygon or its bounding box, as `shape` selects."""
    polygon = region.polygon
    if shape != 'polygon':
        polygon = schema.box_to_polygon(*polygon.min(0), *polygon.max(0))
    return schema.to_instance(polygon, region.text, ignored=False)


@DATASETS.register_module()
class COODetDataset(PolygonDataset):
    """Load COO for detection: one sample per page, including pages without regions.

    Args:
        data_root: Directory with `annotations/` and `books_<split>.txt`.
        split: 'train', 'val' or 'test'.
        images: Manga109's `images` directory. The default is `<data_root>/images`.
        regions: 'polygon', or 'box' for each polygon's bounding box.
        **kwargs: Passed to `PolygonDataset`.
    """

    def __init__(
        self, data_root: str, split: str, images: str | None = None, regions: RegionShape = 'polygon', **kwargs: Any
    ) -> None:
        if regions not in ('polygon', 'box'):
            raise ValueError(f"regions must be 'polygon' or 'box', got {regions!r}.")
        self.split = split
        self.image_root = Path(images) if images else Path(data_root) / 'images'
        self.region_shape = regions
        super().__init__(data_root=data_root, ann_file=f'books_{split}.txt', **kwargs)

    def _load_annotation_file(self) -> list[dict[str, Any]]:
        return [
            {
                'img_path': str(get_image_path(self.image_root, book.title, page)),
                'instances': [to_instance(region, self.region_shape) for region in page.regions],
            }
            for book in load_books(self.data_root, self.split, self.image_root)
            for page in book.pages
        ]


@DATASETS.register_module()
class COORecogDataset(COODetDataset):
    """Load COO for recognition: one sample per region, whose image is the whole page until `CropRegion` crops it.

    Args:
        data_root: Directory with `annotations/` and `books_<split>.txt`.
        split: 'train', 'val' or 'test'.
        images: Manga109's `images` directory. The default is `<data_root>/images`.
        regions: 'polygon', or 'box' for each polygon's bounding box.
        **kwargs: Passed to `PolygonDataset`.
    """

    def _load_annotation_file(self) -> list[dict[str, Any]]:
        pages = super()._load_annotation_file()
        return [{**page, 'instances': [instance]} for page in pages for instance in page['instances']]
