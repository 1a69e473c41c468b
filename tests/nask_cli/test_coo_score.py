import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nask_cli.coo_command import main
from nask_core.annotations.formats.coo_xml import Book, BookPage, Link, Region, book_to_xml

BOXES = [[[left, 10], [left + 30, 10], [left + 30, 40], [left, 40]] for left in range(0, 300, 50)]
TEXTS, LINKS = ['ド', 'ン', 'ゴ', 'ォ', '!'], [[0, 1], [2, 3]]
TASKS = 'detection', 'recognition', 'link', 'end_to_end'


def write_json(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))


def write_book(directory, title='A'):
    regions = tuple(Region(str(index), np.array(BOXES[index]), text) for index, text in enumerate(TEXTS))
    page = BookPage(0, 300, 50, regions, tuple(Link('link', tuple(link)) for link in LINKS))
    Path(directory).mkdir(parents=True, exist_ok=True)
    Path(directory, f'{title}.xml').write_bytes(book_to_xml(Book(title, (page,))))


def write_record(directory, texts=TEXTS, links=LINKS, boxes=BOXES, title='A', **fields):
    record = {'width': 300, 'height': 50, 'det_polygons': boxes[: len(texts)], 'rec_texts': texts, 'links': links}
    write_json(f'{directory}/preds/{title}/000.jpg.json', {**record, **fields})


def write_labelme(directory):
    shapes = [
        {'label': text, 'points': BOXES[index], 'group_id': index // 2 if index < 4 else None}
        for index, text in enumerate(TEXTS)
    ]
    write_json(f'{directory}/A/000.json', {'shapes': shapes, 'imagePath': '000.jpg'})


def write_mmocr(directory, texts=TEXTS):
    instances = [{'polygon': BOXES[index], 'text': text} for index, text in enumerate(texts)]
    page = {'img_path': 'images/A/000.jpg', 'instances': instances, 'links': LINKS}
    write_json(f'{directory}/textdet_test.json', {'data_list': [page]})


def get_report(capsys, *arguments):
    assert main(['score', *map(str, arguments), '--json']) == 0
    return json.loads(capsys.readouterr().out)


def get_counts(capsys, *arguments):
    results = map(get_report(capsys, *arguments).get, TASKS)
    return [result and (result['correct'], result['predicted'], result['ground_truth']) for result in results]


@pytest.mark.parametrize('write_truth', [write_book, write_record, write_labelme, write_mmocr])
def test_every_format_gives_same_counts_on_either_side(write_truth, capsys):
    write_truth('truth')
    # The regions are in another order. One text is wrong, one link is reversed, and the last region is moved.
    write_record(
        'results', ['ン', 'ド', 'コ', 'ォ', '!'], [[1, 0], [3, 2]], [BOXES[index] for index in (1, 0, 2, 3, 5)]
    )
    expected = [(4, 5, 5), (3, 4, 5), (1, 2, 2), (1, 3, 3)]
    assert get_counts(capsys, 'truth', 'results') == get_counts(capsys, 'results', 'truth') == expected


def test_text_output_and_json_have_each_metric(capsys):
    write_book('truth')
    shutil.make_archive('truth', 'zip', 'truth')
    write_record('results', ['ド', 'ン', 'コ', 'ォ'], [[0, 1]])
    assert main(['score', 'truth.zip', 'results']) == 0
    assert capsys.readouterr().out.splitlines() == [
        '1 pages',
        'detection: precision 100.00, recall 80.00, hmean 88.89 (4 correct, 4 predicted, 5 labeled regions)',
        'recognition: accuracy 75.00 (3 correct, 4 detected, 5 labeled texts)',
        'link: precision 100.00, recall 50.00, hmean 66.67 (1 correct, 1 predicted, 2 labeled links)',
        'end-to-end: precision 33.33, recall 33.33, hmean 33.33 (1 correct, 3 predicted, 3 labeled words)',
    ]
    report = get_report(capsys, 'truth/A.xml', 'results')
    assert (report['recognition']['accuracy'], report['link']['recall']) == (0.75, 0.5)


def test_ignored_and_untranscribed_regions_are_excluded(capsys):
    write_mmocr('truth', ['ド', '', 'ゴ', '###', '\N{FULLWIDTH EXCLAMATION MARK}'])
    write_record('results', ['ド', '', 'ゴ', 'ォ', '!'], [[0, 1]])
    assert get_counts(capsys, 'truth', 'results') == [(4, 4, 4), (3, 3, 3), (1, 1, 1), (1, 1, 1)]


def test_edited_word_text_is_ground_truth(capsys):
    write_record('truth', TEXTS[:2], [[0, 1]], words=[{'text': 'ドーン', 'regions': [0, 1]}])
    write_record('results', TEXTS[:2], [[0, 1]])
    assert get_counts(capsys, 'truth', 'results') == [(2, 2, 2), (2, 2, 2), (1, 1, 1), (0, 1, 1)]


def test_detections_without_texts_have_no_text_metrics(capsys):
    write_book('truth')
    write_json('results/000.jpg.json', {'polygons': BOXES[:2], 'scores': [0.9, 0.1]})
    assert get_counts(capsys, 'truth', 'results', '--min-score', 0.5) == [(1, 1, 5), None, (0, 0, 2), None]


def test_pages_pair_within_their_book_and_split(capsys):
    for title in 'AB':
        write_book('coo/annotations', title)
    Path('coo/books_test.txt').write_bytes(b'B\r\n')
    for title in 'BC':
        write_record('results', title=title)
    assert get_counts(capsys, 'coo', 'results')[0] == (5, 5, 10)
    assert get_counts(capsys, 'coo/annotations', 'results', '--split', 'test')[0] == (5, 5, 5)
    assert main(['score', 'coo/annotations/A.xml', 'results']) == 2
    assert 'only 0 of the 2 names' in capsys.readouterr().err


def test_invalid_page_stops_scoring(capsys):
    write_book('truth')
    write_record('results', links=[[0, 9]])
    assert main(['score', 'truth', 'results']) == 2
    assert capsys.readouterr().err.startswith('coo: results/preds/A/000.jpg.json: each link must')


def test_real_labels_match_themselves(real_data, capsys):
    path = real_data / 'manga' / 'textdet_val.json'
    assert get_counts(capsys, path, path)[:3] == [(101,) * 3, (101,) * 3, (9,) * 3]
