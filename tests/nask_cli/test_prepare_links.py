"""`nask prepare` on comic labels with links."""

import json
from pathlib import Path

import pytest

from comics import make_box
from coo.datasets.pages import read_labeled_pages
from fake_comics import install_fake_models, write_page
from nask_cli import coo_command
from nask_cli.nask_command import main

TEXTS = ['ザワ', 'ド', 'ン', 'ッ', 'ガ']
POLYGONS = [make_box(22 * index, 10, 20, 20 if index not in (0, 3) else 0).tolist() for index in range(5)]


def build_mmocr_labels(links):
    instances = [{'polygon': polygon, 'text': text} for polygon, text in zip(POLYGONS, TEXTS, strict=True)]
    return {'data_list': [{'img_path': 'page.png', 'instances': instances, 'links': links}]}


def build_labelme_labels(group_ids):
    rows = zip(POLYGONS, TEXTS, group_ids, strict=True)
    return {'shapes': [{'points': points, 'label': text, 'group_id': group_id} for points, text, group_id in rows]}


def prepare_linked_texts(*sources):
    assert main(['prepare', *sources, '--split', 'train', '--out', 'out']) == 0
    (page,) = read_labeled_pages(Path('out/textdet_train.json'))
    return [page.effects.join_texts(link) for link in page.effects.links]


@pytest.mark.parametrize(
    ('labels', 'expected'),
    [
        (build_mmocr_labels([[2, 3, 1], [0, 4]]), ['ンド']),
        (build_labelme_labels([1, 0, 0, '0', 1]), ['ドン']),
        (build_labelme_labels([None] * 5), []),
    ],
    ids=['mmocr', 'labelme', 'ungrouped'],
)
def test_prepare_keeps_links_and_renumbers_them_around_dropped_regions(labels, expected):
    Path('page.json').write_text(json.dumps(labels))
    write_page('page.png', 0)
    assert prepare_linked_texts('page.json', 'page.png') == expected


def test_prepare_rejects_invalid_links(capsys):
    Path('page.json').write_text(json.dumps(build_mmocr_labels([[1, 5]])))
    assert main(['prepare', 'page.json', '--out', 'out']) != 0
    assert "page.json: 'page.png': each link must list" in capsys.readouterr().err


@pytest.mark.parametrize('source', ['results/preds', 'edited'])
def test_prepare_keeps_links_of_records_and_labelme_exports(source, monkeypatch):
    install_fake_models(monkeypatch)
    write_page('chapter/1.png', 1)
    assert coo_command.main(['read', 'chapter']) == 0
    assert coo_command.main(['export', 'results', '--to', 'labelme', '--out', 'edited']) == 0
    assert prepare_linked_texts(source, *['chapter'] * (source != 'edited')) == ['ドン']
