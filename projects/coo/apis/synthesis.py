"""Write a `ComicGenerator`'s pages in COO's format, or its crops in MMOCR's, in parallel processes."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from coo.apis.prepare import RECOGNITION_METAINFO, write_crop
from coo.datasets.link_dataset import from_link_page
from coo.synth import ComicGenerator
from nask_core.annotations.formats.coo_xml import Book, BookPage, Region, book_to_xml, get_image_path
from nask_core.geometry.polygons import to_ring, to_shape
from nask_core.io.atomic_write import check_paths_absent, write_all_or_none, write_atomically, write_json
from nask_core.runtime.process_pool import map_in_processes


def write_pages(
    generator: ComicGenerator, output_directory: Path, split: str, count: int, seed: int = 0, jobs: int | None = None
) -> int:
    """Write `count` pages from `generator` as one book in `output_directory`, and return the number of regions.

    `split` and `seed` name the book and determine its content. `jobs` is the number of processes.
    """
    title = f'synthetic_{split}_{seed}'
    book_list_path = output_directory / f'books_{split}.txt'
    annotation_path = output_directory / 'annotations' / f'{title}.xml'
    check_paths_absent([book_list_path, annotation_path])
    pages = map_in_processes(generator, partial(_write_page, output_directory, title), count, jobs)
    write_all_or_none({annotation_path: book_to_xml(Book(title, tuple(pages))), book_list_path: f'{title}\n'.encode()})
    return sum(len(page.regions) for page in pages)


def _write_page(output_directory: Path, title: str, generator: ComicGenerator, page_index: int) -> BookPage:
    image, page = generator.generate_page(f'{title}_{page_index}')
    # COO's polygons are valid, have integer coordinates and lie within the image.
    bounds = shapely.box(0, 0, *image.shape[::-1])
    rings = [to_ring(shapely.intersection(to_shape(polygon), bounds, grid_size=1)) for polygon in page.polygons]
    page = replace(page, polygons=tuple(np.empty((0, 2)) if ring is None else ring for ring in rings))
    visible_indices = [region_index for region_index, ring in enumerate(rings) if ring is not None]
    book_page = from_link_page(page.select_regions(visible_indices), page_index)
    image_path = get_image_path(output_directory / 'images', title, book_page)
    write_atomically(image_path, cv2.imencode('.jpg', image)[1].tobytes())
    return book_page


def write_crops(
    generator: ComicGenerator, output_directory: Path, split: str, count: int, seed: int = 0, jobs: int | None = None
) -> int:
    """Write `count` crops from `generator` as a recognition dataset in `output_directory`, and return `count`.

    `split` and `seed` name the crops and determine their content. `jobs` is the number of processes.
    """
    annotation_path = output_directory / f'textrecog_{split}.json'
    check_paths_absent([annotation_path])
    write_sample = partial(_write_synthetic_crop, output_directory, f'synthetic_{split}_{seed}')
    entries = map_in_processes(generator, write_sample, count, jobs)
    write_json(annotation_path, {'metainfo': RECOGNITION_METAINFO, 'data_list': entries})
    return count


def _write_synthetic_crop(
    output_directory: Path, title: str, generator: ComicGenerator, crop_index: int
) -> dict[str, Any]:
    image, effect, text = generator.generate_crop(f'{title}_{crop_index}')
    return write_crop(output_directory, f'{title}/{crop_index}', image, Region('', effect.polygon.round(1), text))
