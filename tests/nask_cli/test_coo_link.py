import json
import shutil
from pathlib import Path

import cv2

from cli import list_output_files
from comics import make_box, write_book
from nask_cli.coo_command import main
from nask_core.structures.page import Page

SPLIT_WORD = Page((make_box(260, 130, 90, 100), make_box(40, 100, 110, 120)), ('ン', 'ド'))
PAGE_RECORD = {
    'det_polygons': [polygon.ravel().tolist() for polygon in SPLIT_WORD.polygons],
    'rec_texts': ['ン', 'ド'],
    'det_scores': [1, 0.5],
}
LINKED_RECORD = {**PAGE_RECORD, 'links': [[1, 0]], 'words': [{'text': 'ドン', 'regions': [1, 0]}]}


def write_record(name, content=PAGE_RECORD, encoding='utf-8'):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(content, ensure_ascii=False, indent=1), encoding, newline='\r\n')


def read_record(name):
    return {key: value for key, value in json.loads(Path(name).read_bytes()).items() if key != 'provenance'}


def test_link_accepts_books_and_records_in_any_unicode_encoding():
    write_record('in/ch1/001.jpg.json', encoding='utf-8-sig')
    write_record('in/ch1/002.JSON', encoding='utf-16')
    write_record('in/empty.json', {'det_polygons': [], 'rec_texts': []})
    write_book(Path('Book.XML'), [Page((), ()), SPLIT_WORD])
    assert main(['link', 'in', 'Book.XML']) == 0
    assert list_output_files('results/preds') == [
        'Book/000.json',
        'Book/001.json',
        'ch1/001.jpg.json',
        'ch1/002.JSON',
        'empty.json',
    ]
    assert read_record('results/preds/ch1/001.jpg.json') == read_record('results/preds/ch1/002.JSON') == LINKED_RECORD
    assert read_record('results/preds/Book/001.json')['words'] == LINKED_RECORD['words']
    assert read_record('results/preds/empty.json') == {'det_polygons': [], 'rec_texts': [], 'links': [], 'words': []}


def test_link_reports_each_invalid_file_and_continues(capsys):
    write_record('in/good.json')
    write_record('in/shift-jis.json', encoding='shift_jis')
    Path('in/incomplete.xml').write_text('<book><pages>')
    assert main(['link', 'in', 'missing.json', 'missing.xml']) == 1
    lines = capsys.readouterr().err.splitlines()
    assert [line.split(': ')[1] for line in lines] == [
        'in/incomplete.xml',
        'in/shift-jis.json',
        'missing.json',
        'missing.xml',
    ]
    assert 'UTF-8' in lines[1]
    assert list_output_files() == ['preds/good.json']


def test_book_title_cannot_escape_output_directory():
    write_book(Path('in/a.xml'), [SPLIT_WORD])
    Path('in/a.xml').write_bytes(Path('in/a.xml').read_bytes().replace(b'title="a"', b'title="../../b"'))
    shutil.copy('in/a.xml', 'in/copy.xml')
    assert main(['link', 'in']) == 0
    assert list_output_files() == ['preds/b/000 (2).json', 'preds/b/000.json']


def test_link_in_place_preserves_corrections(capsys):
    write_record('results/preds/a.json')
    for _ in range(2):
        assert main(['link', 'results/preds']) == 0
        assert read_record('results/preds/a.json') == LINKED_RECORD
    write_record('results/preds/a.json', {**LINKED_RECORD, 'links': [[0, 1]]})
    assert main(['link', 'results/preds']) == main(['link', 'results/preds', '--overwrite']) == 0
    assert 'kept your edits (links' in capsys.readouterr().err
    assert read_record('results/preds/a.json')['links'] == [[0, 1]]


def test_link_does_not_overwrite_another_input():
    write_record('a.json')
    write_record('results/preds/deep/a.json')
    write_record('in/deep/a.json', {**PAGE_RECORD, 'user_key': True})
    assert main(['link', 'in', 'results/preds/deep/a.json']) == 2
    assert read_record('results/preds/deep/a.json') == PAGE_RECORD


def test_link_draws_visualizations_on_page_images(comics):
    assert main(['link', str(comics / 'annotations' / 'T.xml'), '--vis', '--images', str(comics / 'images')]) == 0
    pages = [name for name in list_output_files('results/preds') if read_record(f'results/preds/{name}')['rec_texts']]
    assert list_output_files('results/vis') == [f'{name}.jpg' for name in pages]
    assert cv2.imread(f'results/vis/{pages[0]}.jpg').shape == (320, 480, 3)
