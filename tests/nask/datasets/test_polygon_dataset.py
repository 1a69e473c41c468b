"""Tests of `PolygonDataset` and `RegionWeightedSampler`."""

import json

import pytest

from nask.datasets import PolygonDataset, RegionWeightedSampler, polygon_dataset
from shapes import BOX, REPAIRABLE_POLYGONS, ZERO_AREA_POLYGONS, compute_polygon_iou


def make_entry(*polygons, path='a.png', **extra):
    return {'img_path': path, 'instances': [{'polygon': polygon, 'ignore': False, **extra} for polygon in polygons]}


@pytest.fixture
def load_dataset(tmp_path):
    def load_dataset(*entries, encode=str.encode, **options):
        (tmp_path / 'a.png').touch()
        (tmp_path / 'labels.json').write_bytes(encode(json.dumps({'data_list': entries}, indent=1, ensure_ascii=False)))
        return PolygonDataset(ann_file='labels.json', data_root=str(tmp_path), **options)

    return load_dataset


@pytest.fixture
def log_lines(monkeypatch):
    lines = []
    monkeypatch.setattr(polygon_dataset, 'print_log', lambda line, *_: lines.append(line))
    return lines


def test_dataset_repairs_or_ignores_invalid_polygons_and_logs_counts(load_dataset, log_lines):
    dataset = load_dataset(make_entry(*REPAIRABLE_POLYGONS.values()), make_entry(*ZERO_AREA_POLYGONS.values()))
    assert not any(instance['ignore'] for instance in dataset[0]['instances'])
    assert all(instance['ignore'] for instance in dataset[1]['instances'])
    assert compute_polygon_iou(dataset[0]['instances'][list(REPAIRABLE_POLYGONS).index('bow-tie')]['polygon'], BOX) == 1
    (line,) = log_lines
    assert 'repaired 2 self-crossing polygons, ignored 5' in line


def test_dataset_keeps_polygons_in_test_mode(load_dataset):
    (instance,) = load_dataset(make_entry(REPAIRABLE_POLYGONS['bow-tie']), test_mode=True)[0]['instances']
    assert instance['polygon'] == REPAIRABLE_POLYGONS['bow-tie']


def test_dataset_ignores_single_point_polygons_of_totaltext(real_data, log_lines):
    assert len(PolygonDataset(ann_file='textdet_train.json', data_root=str(real_data / 'totaltext'))) == 1131
    assert 'ignored 10 with no area' in log_lines[0]


@pytest.mark.parametrize(
    ('entries', 'message'),
    [
        ([make_entry(BOX, text='###')], 'no text to learn from'),
        ([make_entry(BOX, ignore=True), make_entry()], 'no text to learn from'),
        ([make_entry(BOX, path='missing.png')], r'1 of 1 images were not found, such as .*missing\.png'),
        ([make_entry(list(range(50_000)))], r'data_list\[0\]: .*vertices'),
        ([], 'lists no images'),
        ([make_entry(BOX), make_entry([1, 2, 3])], r'data_list\[1\]: a polygon must be finite x, y pairs'),
        ([make_entry([*BOX, float('nan'), 0])], 'finite'),
        ([{'img_path': 'a.png', 'instances': [{'bbox': [0, 0, 1, 1]}]}], r"data_list\[0\]: 'polygon' is missing"),
    ],
)
def test_dataset_rejects_unusable_annotations(load_dataset, entries, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_dataset(*entries)


def test_dataset_skips_missing_image_except_in_test_mode(load_dataset, log_lines):
    entries = make_entry(BOX), make_entry(BOX, path='missing.png')
    assert len(load_dataset(*entries)) == 1
    assert '1 of 2 images were not found' in log_lines[0]
    with pytest.raises(FileNotFoundError):
        load_dataset(*entries, test_mode=True)


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
def test_dataset_reads_windows_encodings_and_paths(load_dataset, encoding):
    dataset = load_dataset(
        make_entry(BOX, path='.\\a.png', text='Café'), encode=lambda text: text.replace('\n', '\r\n').encode(encoding)
    )
    assert dataset[0]['instances'] == load_dataset(make_entry(BOX, text='Café'))[0]['instances']


def test_dataset_names_truncated_file_in_error(load_dataset):
    with pytest.raises(ValueError, match=r'labels\.json is not JSON'):
        load_dataset(make_entry(BOX), encode=lambda text: text[:-9].encode())


def test_holdout_partitions_images(load_dataset, tmp_path):
    entries = [make_entry(BOX, path=f'{number}.png', text=str(number)) for number in [*range(25), 10]]
    for entry in entries:
        (tmp_path / entry['img_path']).touch()
    holdout_indices, training_indices = (
        {int(item['instances'][0]['text']) for item in load_dataset(*entries, holdout=holdout)}
        for holdout in ('only', 'without')
    )
    assert holdout_indices == {0, 10, 20}
    assert training_indices == set(range(25)) - holdout_indices


def test_region_weighted_sampler_prefers_crowded_images_and_varies_by_epoch(load_dataset):
    sampler = RegionWeightedSampler(load_dataset(*[make_entry(), make_entry(*[BOX] * 8)] * 200), power=1, seed=0)
    first_epoch_indices = list(sampler)
    assert sum(index % 2 for index in first_epoch_indices) / 400 == pytest.approx(0.9, abs=0.05)
    sampler.set_epoch(1)
    assert list(sampler) != first_epoch_indices
