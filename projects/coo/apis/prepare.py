"""Convert COO to MMOCR's detection and recognition datasets."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from coo.datasets.books import load_books
from coo.datasets.image_datasets import RegionShape, to_instance
from nask_core.annotations.formats.coo_xml import AnnotationError, Book, BookPage, Region, get_image_path
from nask_core.annotations.schema import DETECTION_METAINFO
from nask_core.comics.charset import COO_DICTIONARY
from nask_core.errors import InputError
from nask_core.geometry.crops import crop_bounding_box, to_gray
from nask_core.io.atomic_write import check_paths_absent, encode_json, write_all_or_none, write_atomically
from nask_core.io.images import read_stored_pixels
from nask_core.runtime.cores import count_available_cores
from nask_core.runtime.progress import track_progress

SPLITS = ('train', 'val', 'test')
RECOGNITION_METAINFO = {'dataset_type': 'TextRecogDataset', 'task_name': 'textrecog'}


@dataclass
class SplitReport:
    """The number of pages and regions written for one split, and an error message for each failure."""

    split: str
    page_count: int
    region_count: int
    failures: list[str]


class _PreparedPage(NamedTuple):
    detection_entry: dict[str, Any]
    crop_entries: list[dict[str, Any]]


def prepare_dataset(
    data_root: Path, image_directory: Path, output_directory: Path, region_shape: RegionShape = 'polygon'
) -> list[SplitReport]:
    """Write each split's JSON files and crops, and return a report for each split. Unreadable pages are skipped.

    Args:
        data_root: COO's directory, with the annotations and the book lists.
        image_directory: Manga109's images. They are not copied: the JSON refers to them.
        output_directory: Receives the JSON files, the crops and the dictionary.
        region_shape: How each region's geometry is written.
    """
    if not image_directory.is_dir():
        raise InputError(f"{image_directory}: no such directory; --images names Manga109's images")
    json_paths = [output_directory / f'{task}_{split}.json' for task in ('textdet', 'textrecog') for split in SPLITS]
    check_paths_absent([*json_paths, output_directory / 'dictionary.txt'])
    books_by_split: dict[str, list[Book]] = {}
    missing_splits = []
    for split in SPLITS:
        try:
            books_by_split[split] = load_books(data_root, split, image_directory)
        except FileNotFoundError as error:
            missing_splits.append(SplitReport(split, 0, 0, [str(error)]))
        except (AnnotationError, OSError) as error:
            raise InputError(str(error)) from error
    if not books_by_split:
        raise InputError(missing_splits[0].failures[0])
    reports, files = [], {output_directory / 'dictionary.txt': COO_DICTIONARY.read_bytes()}
    for split, books in books_by_split.items():
        report, annotations = _prepare_split(split, books, image_directory, output_directory, region_shape)
        reports.append(report)
        for task, content in annotations.items():
            files[output_directory / f'{task}_{split}.json'] = encode_json(content)
    write_all_or_none(files)  # last, so that an interrupted run can be repeated
    return reports + missing_splits


def _prepare_split(
    split: str, books: list[Book], image_directory: Path, output_directory: Path, region_shape: RegionShape
) -> tuple[SplitReport, dict[str, Any]]:
    """Write the crops of `books`, and return the report and the JSON content of each task."""
    prepare_page = partial(_prepare_page, image_directory, output_directory, region_shape)
    pages, failures = [], []
    with ThreadPoolExecutor(count_available_cores()) as pool:
        for book in track_progress(books, f'Preparing {split}'):
            for future in [pool.submit(prepare_page, book.title, page) for page in book.pages]:
                try:
                    pages.append(future.result())
                except InputError as error:
                    failures.append(str(error))
    crop_entries = [entry for page in pages for entry in page.crop_entries]
    detection_entries = [page.detection_entry for page in pages]
    annotations = {
        'textdet': {'metainfo': DETECTION_METAINFO, 'data_list': detection_entries},
        'textrecog': {'metainfo': RECOGNITION_METAINFO, 'data_list': crop_entries},
    }
    return SplitReport(split, len(pages), len(crop_entries), failures), annotations


def write_crop(
    output_directory: Path, name: str, image: np.ndarray, region: Region, region_shape: RegionShape = 'polygon'
) -> dict[str, Any]:
    """Write the crop of `region` in `image` as `textrecog_imgs/<name>.png` in `output_directory`.

    Returns the crop's entry for the recognition JSON, with its geometry as `region_shape`.
    """
    crop, polygon = crop_bounding_box(image, region.polygon)
    is_gray = crop.ndim == 3 and (crop == crop[..., :1]).all()  # one channel takes a third of the size
    crop = to_gray(crop) if is_gray else crop
    path = f'textrecog_imgs/{name}.png'
    write_atomically(output_directory / path, cv2.imencode('.png', crop)[1].tobytes())
    return {'img_path': path, 'instances': [to_instance(replace(region, polygon=polygon), region_shape)]}


def _prepare_page(
    image_directory: Path, output_directory: Path, region_shape: RegionShape, title: str, page: BookPage
) -> _PreparedPage:
    path = get_image_path(image_directory, title, page)
    image = read_stored_pixels(path)
    crop_entries = [
        write_crop(output_directory, f'{title}/{page.index:03d}_{region_index}', image, region, region_shape)
        for region_index, region in enumerate(page.regions)
    ]
    detection_entry = {
        'img_path': Path(os.path.relpath(path.resolve(), output_directory.resolve())).as_posix(),
        'height': image.shape[0],
        'width': image.shape[1],
        'instances': [to_instance(region, region_shape) for region in page.regions],
    }
    return _PreparedPage(detection_entry, crop_entries)
