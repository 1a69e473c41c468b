"""Test the datasets of labeled comic pages, and pasting effects from them."""

import json

import cv2
import numpy as np
import pytest
import shapely
from mmengine.dataset import ConcatDataset

from comics import make_box
from coo.datasets import ComicLinkDataset, ComicPageDataset, ComicRegionDataset, PasteEffects
from coo.datasets.pages import read_labeled_pages
from nask.datasets import MixtureSampler


def make_instance(left, text, **fields):
    return {'polygon': make_box(left, 20, 30, 40).ravel().tolist(), 'text': text, **fields}


def write_dataset(directory, *pages):
    """Write `pages` and their images to `directory`, and return the arguments of a dataset that loads them."""
    for page in pages:
        image = np.full((300, 240), 255, np.uint8)
        for instance in page['instances']:
            left = int(instance['polygon'][0])
            image[25:55, left + 5 : left + 25] = 0
        (directory / page['img_path']).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(directory / page['img_path']), image)
    (directory / 'labels.json').write_text(json.dumps({'data_list': pages}), 'utf-8-sig')
    return {'data_root': str(directory), 'ann_file': 'labels.json'}


INSTANCES = [
    make_instance(0, 'え', ignore=True),
    make_instance(50, 'ﾝ'),
    make_instance(100, 'ﾄﾞ'),
    make_instance(150, None),
    make_instance(200, '###'),
]
PAGE = {'img_path': 'a/1.png', 'instances': INSTANCES, 'links': [[2, 1]]}


def test_annotation_file_loads_for_detection_recognition_and_linking(tmp_path):
    dataset_args = write_dataset(tmp_path, PAGE, {'img_path': 'a/2.png', 'instances': []})
    instances = ComicPageDataset(**dataset_args)[0]['instances']
    assert [instance['ignore'] for instance in instances] == [True, False, False, False, True]
    assert [sample['instances'][0]['text'] for sample in ComicRegionDataset(**dataset_args)] == ['ン', 'ド']
    linked, empty = ComicLinkDataset(**dataset_args).pages
    assert ([linked.join_texts(link) for link in linked.links], len(linked.texts), empty.texts) == (['ドン'], 3, ())


@pytest.mark.parametrize('links', [[[1]], [[1, 9]], [[1, -1]], [[1, 2], [2, 3]], [[1, '2']], [1, 2], [[1, True]]])
def test_page_dataset_rejects_invalid_link_with_page_index(links, tmp_path):
    with pytest.raises(ValueError, match=r'labels\.json, data_list\[0\]'):
        ComicPageDataset(**write_dataset(tmp_path, {**PAGE, 'links': links}))


def test_region_dataset_rejects_pages_without_texts(tmp_path):
    with pytest.raises(ValueError, match='no region with a "text"'):
        ComicRegionDataset(**write_dataset(tmp_path, {'img_path': 'a/1.png', 'instances': [make_instance(0, None)]}))


def test_mixture_sampler_keeps_weights_and_balances_titles(tmp_path):
    pages = [{**PAGE, 'img_path': f'{title}/{index}.png'} for index, title in enumerate('a' * 16 + 'b')]
    dataset = ComicPageDataset(**write_dataset(tmp_path, *pages))
    sampler = MixtureSampler(ConcatDataset([dataset, dataset]), shares=[0.75, 0.25], length=8000, seed=0)
    indices = np.array(list(sampler))
    assert len(indices) == 8000
    assert [(indices < 17).mean(), (indices == 16).mean()] == pytest.approx([0.75, 0.75 / 5], abs=0.02)


def test_paste_effects_annotates_pasted_strokes_and_avoids_existing_regions(tmp_path):
    write_dataset(tmp_path, PAGE)
    transform, existing_polygon = PasteEffects(str(tmp_path / 'labels.json'), effects=3), make_box(80, 80, 60, 60)
    assert {patch.is_effect for patch in transform.patches} == {True, False}
    pasted_count = 0
    for _ in range(30):
        sample = {'img': np.full((200, 200, 3), 200, np.uint8), 'img_shape': (200, 200), 'short_side': 240}
        sample = transform({**sample, 'gt_polygons': [existing_polygon.ravel()], 'gt_ignored': np.array([False])})
        annotated_area = shapely.union_all(
            [shapely.Polygon(polygon.reshape(-1, 2)) for polygon in sample['gt_polygons']]
        )
        rows, columns = np.nonzero(sample['img'][..., 0] < 100)
        assert shapely.contains_xy(annotated_area, columns + 0.5, rows + 0.5).all()
        assert (sample['img'][82:138, 82:138] == 200).all()
        pasted_count += len(sample['gt_ignored']) - 1
    assert pasted_count > 30


def test_read_labeled_pages_resolves_images_from_annotation_directory(tmp_path):
    write_dataset(tmp_path, PAGE)
    (page,) = read_labeled_pages(tmp_path / 'labels.json')
    assert (page.read_gray().shape, len(page.ignored)) == ((300, 240), 2)
