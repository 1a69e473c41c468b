"""Round trips from `coo read` through the table and the editor formats."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from cli import list_output_files
from nask_cli.coo_command import main

pytestmark = pytest.mark.one_stack

PAGE_PATH = Path(__file__).parents[2] / 'samples' / 'comic' / 'page.png'
RECORD_PATH, LABELME_PATH = Path('results/preds/1.png.json'), Path('labelme/1.json')
EXPECTED_WORDS = ['ドン', 'ザワザワ', 'ぴょん', 'ゴロゴロ']


def run_coo(command_line):
    return main(command_line.split())


@pytest.fixture(scope='module')
def exported_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp('exported')
    (directory / 'ch').mkdir()
    shutil.copy(PAGE_PATH, directory / 'ch' / '1.png')
    assert run_coo(f'read {directory / "ch"} --out {directory / "results"}') == 0
    assert run_coo(f'export {directory / "results"} --to labelme --out {directory / "labelme"}') == 0
    return directory


@pytest.fixture(autouse=True)
def copy_exported_files(exported_directory, temporary_working_directory):
    shutil.copytree(exported_directory, '.', dirs_exist_ok=True)


def read_json(path=RECORD_PATH):
    return json.loads(path.read_bytes())


def save_json(path, content):
    path.write_text(json.dumps(content, ensure_ascii=False), 'utf-8-sig')


def read_table_column(column='text', directory='results'):
    with Path(directory, 'effects.csv').open(encoding='utf-8-sig', newline='') as file:
        return [row[column] for row in csv.DictReader(file)]


def import_shapes(shapes):
    save_json(LABELME_PATH, {**read_json(LABELME_PATH), 'shapes': shapes})
    assert run_coo('read ch --regions labelme') == 0
    return read_table_column()


def test_table_is_in_reading_order_and_has_byte_order_mark():
    assert (
        Path('results/effects.csv')
        .read_bytes()
        .startswith(b'\xef\xbb\xbfpage,number,text,romaji,english,score,x,y,alternatives,')
    )
    assert read_table_column() == EXPECTED_WORDS
    assert read_table_column('number') == ['1', '2', '3', '4']
    assert read_table_column('romaji')[1] == 'zawazawa'
    assert read_table_column('english')[0].startswith('boom (')
    assert run_coo('link results/preds') == 0
    assert read_table_column() == EXPECTED_WORDS
    assert run_coo('read ch --left-to-right') == 0
    assert read_table_column() == ['ドン', 'ぴょん', 'ザワザワ', 'ゴロゴロ']


def test_table_escapes_formulas():
    Path('ch/1.png').rename('ch/=cmd.png')
    Path('glossary.csv').write_text('ザワザワ,@SUM(A1)\n')
    assert run_coo('read ch --glossary glossary.csv --out other') == 0
    assert read_table_column('page', 'other')[0] == "'=cmd.png"
    assert read_table_column('english', 'other')[1] == "'@SUM(A1)"


def test_edited_table_is_preserved_by_link_and_usable_as_glossary(capsys):
    table = Path('results/effects.csv')
    table.write_bytes(edited_content := table.read_bytes().replace(b'boom', b'KRAK'))
    assert run_coo('link results/preds') == 0
    assert 'effects.csv: has edits' in capsys.readouterr().err
    assert table.read_bytes() == edited_content
    table.rename('glossary.csv')
    assert run_coo('read ch --glossary glossary.csv') == 0
    assert run_coo('link results/preds') == 0
    assert run_coo('export results --to labelplus') == 0
    assert read_table_column('english')[0].startswith('KRAK')
    assert '\nKRAK\n' in Path('labelplus/translations.txt').read_text()


def test_labelme_round_trip_without_edits_changes_nothing():
    expected_record = read_json()
    shapes = read_json(LABELME_PATH)['shapes']
    assert [(shape['label'], shape['group_id']) for shape in shapes] == [
        ('ド', 1),
        ('ン', 1),
        *((word, None) for word in EXPECTED_WORDS[1:]),
    ]
    assert import_shapes(shapes) == EXPECTED_WORDS
    assert read_json() == expected_record


def test_labelme_library_reads_and_saves_export():
    script = """
from labelme._label_file import read_label_file, write_label_file
page = read_label_file(filename='labelme/1.json')
page.shapes[0]['label'] = '\u30d0'
write_label_file(filename='labelme/1.json', annotation=page, image_width=826, image_height=1170, save_image_data=False)
"""
    if subprocess.run([sys.executable, '-c', 'import labelme._label_file'], capture_output=True).returncode:
        pytest.skip('needs LabelMe, from the dev extra, and the system libraries of Qt')
    subprocess.run([sys.executable, '-c', script], check=True)
    assert run_coo('read ch --regions labelme') == 0
    assert read_table_column() == ['バン', *EXPECTED_WORDS[1:]]


def test_labelme_texts_groups_and_order_override_predictions():
    first, second, third, fourth, _ = read_json(LABELME_PATH)['shapes']
    first['group_id'] = second['group_id'] = None
    assert import_shapes([first, second, third, fourth]) == ['ド', 'ン', 'ザワザワ', 'ぴょん']
    fourth.update(label='轟', group_id=7)
    third.update(group_id=7, description='a comment', difficult=False)  # as X-AnyLabeling saves it
    assert import_shapes([fourth, third, second, first]) == ['轟ザワザワ', 'ン', 'ド']


def test_labelme_new_shapes_are_recognized_linked_and_sorted():
    labels = read_json(LABELME_PATH)
    labels['nask']['boxes'] = labels['nask']['boxes'][2:]
    save_json(LABELME_PATH, labels)
    first, second, *other_shapes = labels['shapes']
    new_shapes = [{**shape, 'label': '?', 'group_id': None} for shape in (second, first)]
    assert import_shapes([*other_shapes, *new_shapes]) == EXPECTED_WORDS


def test_read_protects_corrections_from_labelme(capsys):
    shapes = read_json(LABELME_PATH)['shapes']
    shapes[2]['label'] = 'ガヤ'
    import_shapes(shapes)
    assert run_coo('export results --to labelme --out labelme --glossary missing.csv') == 2
    assert run_coo('read ch') == 0
    assert 'kept your edits' in capsys.readouterr().err
    assert run_coo('read ch --regions results') == run_coo('link results/preds') == 0
    assert (run_coo('read ch'), read_table_column()[1]) == (0, 'ガヤ')


def test_read_keeps_record_edits_and_predicts_missing_values():
    record = read_json()
    texts, polygons = record['rec_texts'], record['det_polygons']
    texts[texts.index('ザワザワ')] = 'ガヤ'
    texts[texts.index('ぴょん')] = ''
    polygons.append(polygons[texts.index('ゴロゴロ')])
    save_json(RECORD_PATH, record)
    assert run_coo('read ch --regions results/preds') == 0
    assert read_table_column() == ['ドン', 'ガヤ', 'ぴょん', 'ゴロゴロ', 'ゴロゴロ']


def test_read_rejects_text_count_mismatch(capsys):
    record = read_json()
    save_json(RECORD_PATH, {**record, 'det_polygons': record['det_polygons'][1:], 'rec_texts': ['ア'] * 5})
    assert run_coo('read ch --regions results/preds') == 1
    assert 'an entry for each of the 4 polygons' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('changes', 'message'),
    [
        ({'imageWidth': 5}, 'is for an image of 5 x 1170'),
        ({'nask': {'fingerprints': ['pixels-0']}}, 'is for another image'),
        ({'shapes': [{'label': 'ア', 'points': [[1, 2]], 'shape_type': 'point'}]}, 'shape 1 (ア) encloses no area'),
        ({'shapes': [3]}, 'expected an object'),
    ],
)
def test_read_rejects_mismatched_labelme_file(changes, message, capsys):
    save_json(LABELME_PATH, {**read_json(LABELME_PATH), **changes})
    assert run_coo('read ch --regions labelme') == 1
    assert message in capsys.readouterr().err


def test_export_preserves_corrections_and_images():
    assert run_coo('export results --to labelme --out labelme') == 0
    save_json(LABELME_PATH, edited_content := {**read_json(LABELME_PATH), 'shapes': []})
    assert run_coo('export results --to labelme --out labelme') == 0
    assert read_json(LABELME_PATH) == edited_content
    assert run_coo('export results --to labelme --out ch') == 0
    assert Path('ch/1.png').read_bytes() == PAGE_PATH.read_bytes()


def test_export_handles_equal_stems_and_missing_page_copies(capsys):
    for name in ('1.jpg', '2.webp'):
        cv2.imwrite(f'ch/{name}', cv2.imread(str(PAGE_PATH)))
    assert run_coo('read ch --no-vis --out no_vis') == 0
    assert run_coo('export no_vis --to labelme --out edit') == 1
    assert '--images' in capsys.readouterr().err
    assert run_coo('export no_vis --to labelme --out edit --images ch') == 0
    assert list_output_files('edit') == [
        '1.jpg.jpg',
        '1.jpg.json',
        '1.png.json',
        '1.png.png',
        '2.webp.json',
        '2.webp.png',
    ]
    assert run_coo('read ch --regions edit --out no_vis --no-vis') == 0
    assert run_coo('read edit --regions edit --out again') == 0


def test_labelplus_export_lists_labels_with_positions():
    record = read_json()
    record['rec_texts'][record['rec_texts'].index('ぴょん')] = '\n>>>>>>>>[x]<<<<<<<<'
    save_json(RECORD_PATH, record)
    assert run_coo('export results --to labelplus') == 0
    assert list_output_files('labelplus') == ['1.png', 'translations.txt']
    header, page = Path('labelplus/translations.txt').read_text('utf-8-sig').split('\n>>>>>>>>[')
    assert [block.strip() for block in header.split('-')][:2] == ['1,0', 'Effects\nUnchecked']
    assert page.startswith('1.png]<<<<<<<<\n')
    labels = re.findall(r'^-{16}\[(\d)]-{16}\[(0\.\d{3}),(0\.\d{3}),2]\n(.*)', page, re.MULTILINE)
    assert [(label[0], label[3]) for label in labels[:2]] == [('1', 'boom'), ('2', 'murmur')]
    assert [826 * float(label[1]) for label in labels] == pytest.approx(list(map(int, read_table_column('x'))), abs=1.5)
