"""Test the loading of COO for detection, recognition and linking."""

import shutil

import numpy as np
import pytest
from mmengine.registry import init_default_scope

from comics import SPLITS
from coo.datasets import AnnotationError, COODetDataset, COOLinkDataset, COORecogDataset, books
from nask_core.geometry.crops import crop_bounding_box

LOADING_PIPELINE = [
    {'type': 'LoadImageFromFile'},
    {'type': 'LoadOCRAnnotations', 'with_polygon': True, 'with_text': True},
]


@pytest.mark.parametrize(
    ('splits', 'expected'),
    [
        (['train'], (8763, 89, 50_064, 1923, 11_635, 182)),
        (['val'], (890, 10, 4636, 161, 1915, 163)),
        (['test'], (949, 10, 6765, 177, 2251, 166)),
        (['train', 'val', 'test'], (10_602, 109, 61_465, 2261, 13_272, 182)),
    ],
)
def test_link_dataset_statistics_match_paper_table_1(coo_pages, splits, expected):
    pages = [page for split in splits for page in coo_pages[split]]
    texts = [text for page in pages for text in page.texts]
    titles, link_count = {page.book for page in pages}, sum(len(page.links) for page in pages)
    assert (len(pages), len(titles), len(texts), link_count, len(set(texts)), len(set(''.join(texts)))) == expected


def test_load_books_skips_missing_books_with_one_warning(comics, tmp_path, monkeypatch):
    root = shutil.copytree(comics, tmp_path / 'coo')
    shutil.rmtree(root / 'images' / 'A')
    (root / 'annotations' / 'B.xml').unlink()
    messages = []
    monkeypatch.setattr(books, 'print_log', lambda message, *_: messages.append(message))
    assert len(COODetDataset(str(root), 'train')) == 60
    assert len(messages) == 1
    assert messages[0].endswith(': A, B')
    assert {page.book for page in COOLinkDataset(str(root), 'train').pages} == {'A', "C'est"}  # needs no images
    with pytest.raises(FileNotFoundError, match='All 3 train books are missing'):
        COORecogDataset(str(root), 'train', images=str(tmp_path))


def test_load_books_rejects_path_traversal_in_title(tmp_path):
    (tmp_path / 'books_train.txt').write_text('../../elsewhere')
    with pytest.raises(AnnotationError, match='is a path'):
        COOLinkDataset(str(tmp_path), 'train')


def test_link_dataset_folds_partition_the_books(comics):
    def load_titles(**options):
        return {page.book for page in COOLinkDataset(str(comics), ['train', 'val'], **options).pages}

    held_out = [load_titles(fold=(fold_index, 2), holdout='only') for fold_index in range(2)]
    assert sorted(held_out[0] | held_out[1]) == sorted(SPLITS['train'] + SPLITS['val'])
    assert [load_titles(fold=(fold_index, 2)) for fold_index in range(2)] == held_out[::-1]


def test_image_datasets_keep_empty_pages_and_crop_each_region(comics):
    init_default_scope('mmocr')
    pages = COOLinkDataset(str(comics), 'val').pages
    detection_dataset = COODetDataset(str(comics), 'val', pipeline=LOADING_PIPELINE, test_mode=True)
    page_texts = [detection_dataset[index]['gt_texts'] for index in range(len(detection_dataset))]
    assert page_texts == [list(page.texts) for page in pages]
    recognition_dataset = COORecogDataset(str(comics), 'val', pipeline=[*LOADING_PIPELINE, {'type': 'CropRegion'}])
    texts = [text for page in pages for text in page.texts]
    assert len(recognition_dataset) == len(texts)
    crop = recognition_dataset[3]
    assert (crop['gt_texts'], crop['img'].shape) == ([texts[3]], (24, 18 * len(texts[3]), 3))
    assert crop['img'].min() < 60  # the crop contains the dark text


def test_crop_bounding_box_is_never_empty():
    rng = np.random.default_rng(0)
    image = rng.integers(0, 255, (30, 40))
    for _ in range(200):
        polygon = rng.uniform(-20, 60, (rng.integers(1, 5), 2))
        crop, crop_polygon = crop_bounding_box(image, polygon)
        left, top = np.rint(polygon[0] - crop_polygon[0]).astype(int)
        assert crop.size
        assert np.array_equal(crop, image[top : top + crop.shape[0], left : left + crop.shape[1]])
