"""`coo export`, and the import of its LabelMe files, lose neither pixels nor corrections."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from fake_comics import (
    PREDICTED_WORDS,
    edit_json,
    install_fake_models,
    list_words,
    make_polygon,
    paint_image,
    read_files,
    read_json,
    read_table,
    replace_text,
    run_command,
    write_page,
)
from nask_core.io.planning import plan_sources
from nask_core.results.corrected_pages import list_corrected_pages

RECORD_PATH, LABELME_PATH = Path('results/preds/1.png.json'), Path('labelme/1.json')
TRANSLATIONS_PATH = Path('labelplus/translations.txt')
IMPORT_COMMAND = 'coo read ch --regions labelme'
# The output of release 0.4.0 for three reduced copies of the sample page, with a glossary, and without the viewer's
# font. Page 1 has a painted mask, page 2 corrections from LabelMe, and page 3 an edit in its record.
RELEASED_DIRECTORY_ARCHIVE = Path(__file__).parents[1] / 'support' / 'release_0_4_0.tar.xz'


@pytest.fixture(autouse=True)
def first_export(temporary_working_directory, monkeypatch, capsys):
    install_fake_models(monkeypatch)
    write_page('ch/1.png', 1)
    assert run_command('coo read ch --masks') == run_command('coo export results --to labelme') == 0
    capsys.readouterr()


def import_shapes(shapes):
    edit_json(LABELME_PATH, shapes=shapes)
    assert run_command(IMPORT_COMMAND) == 0
    return list_words()


def list_translated_images():
    return [line[9:-9] for line in TRANSLATIONS_PATH.read_text('utf-8-sig').splitlines() if line.startswith('>>')]


@pytest.mark.parametrize('size', [{}, {'imageWidth': '120', 'imageHeight': '40.0'}])
def test_round_trip_without_edits_changes_no_file(size):
    original_files = read_files()
    edit_json(LABELME_PATH, version='5.8.0', **size)
    assert run_command(IMPORT_COMMAND) == run_command(f'{IMPORT_COMMAND} --masks --out other') == 0
    assert read_files() == read_files('other') == original_files


def test_import_keeps_scores_of_unchanged_shapes_and_reverts_on_request():
    original_rows = read_table()
    replace_text(LABELME_PATH, 'ザワ', 'ガヤ')
    assert run_command(IMPORT_COMMAND) == 0
    assert [row['score'] for row in read_table()] == [original_rows[0]['score'], '1.0', original_rows[2]['score']]
    replace_text(LABELME_PATH, 'ガヤ', 'ザワ')
    assert run_command(IMPORT_COMMAND) == 0
    assert [{**row, 'revision': '1'} for row in read_table()] == original_rows


def test_edited_word_text_survives_round_trip():
    words = read_json(RECORD_PATH)['words']
    edit_json(RECORD_PATH, words=[{**words[0], 'text': 'ドーン'}, *words[1:]])
    assert run_command('coo export results --to labelme') == 0
    replace_text(LABELME_PATH, 'ザワ', 'ガヤ')
    assert run_command(IMPORT_COMMAND) == 0
    assert list_words() == ['ドーン', 'ガヤ', 'ゴロ']


def test_import_keeps_corrections_that_its_file_lacks(capsys):
    replace_text(RECORD_PATH, 'ゴロ', 'ゴゴ')
    assert run_command(IMPORT_COMMAND) == 0
    assert list_words() == ['ドン', 'ザワ', 'ゴゴ']
    replace_text(LABELME_PATH, 'ザワ', 'ガヤ')
    assert run_command(IMPORT_COMMAND) == 1
    assert f'{LABELME_PATH} and {RECORD_PATH} have different edits' in capsys.readouterr().err
    assert list_words() == ['ドン', 'ザワ', 'ゴゴ']
    assert run_command(f'{IMPORT_COMMAND} --overwrite') == 0
    assert list_words() == ['ドン', 'ガヤ', 'ゴロ']


def test_unedited_copy_of_export_does_not_revert_corrections():
    shutil.copytree('labelme', 'stale')
    replace_text(LABELME_PATH, 'ザワ', 'ガヤ')
    assert run_command(IMPORT_COMMAND) == run_command('coo read ch --regions stale') == 0
    assert list_words() == ['ドン', 'ガヤ', 'ゴロ']


def test_export_to_output_directory_can_be_imported():
    assert run_command('coo export results --to labelme --out results') == 0
    replace_text('results/1.json', 'ザワ', 'ガヤ')
    assert run_command('coo read ch --regions results') == 0
    assert list_words() == ['ドン', 'ガヤ', 'ゴロ']


@pytest.mark.parametrize('path', [LABELME_PATH, RECORD_PATH])
def test_ignored_region_is_stored_exported_and_excluded(path):
    replace_text(path, 'ザワ', '###')
    for command_line in (f'coo read ch --regions {path.parent}', 'coo read ch', 'coo link results/preds'):
        assert run_command(command_line) == 0
        assert (list_words(), len(read_json(RECORD_PATH)['ignored_polygons'])) == (['ドン', 'ゴロ'], 1)
        (polygon,) = list_corrected_pages(Path('results'))[0].read().ignored_polygons
        assert sorted(polygon.tolist()) == sorted(make_polygon(35).tolist())
    assert run_command('coo export results --to labelme --out again') == 0
    assert [shape['label'] for shape in read_json('again/1.json')['shapes']] == ['ド', 'ン', 'ゴロ', '###']


@pytest.mark.parametrize('group_id', [1, None])
@pytest.mark.parametrize('has_record', [True, False])
def test_redrawn_and_later_shapes_are_sorted_into_position(group_id, has_record):
    if not has_record:  # as release 0.4.0 exported it
        edit_json(LABELME_PATH, nask={**read_json(LABELME_PATH)['nask'], 'record': None})
    first, *other_shapes = read_json(LABELME_PATH)['shapes']
    redrawn = {**first, 'shape_type': 'rectangle', 'points': [[89, 7], [112, 29]], 'group_id': group_id}
    new_shape = {'label': 'キラ', 'shape_type': 'rectangle', 'points': [[27, 30], [34, 39]]}
    assert import_shapes([*other_shapes, new_shape, redrawn]) == ['ドン', 'ザワ', 'キラ', 'ゴロ']


def test_shape_dragged_to_end_stays_there_after_vertex_edit():
    first, second, third, fourth = read_json(LABELME_PATH)['shapes']
    third['points'][0][0] += 2
    assert import_shapes([first, second, fourth, third]) == ['ドン', 'ゴロ', 'ザワ']


@pytest.mark.parametrize('out', ['labelplus', 'ch'])
@pytest.mark.parametrize('option', ['', '--images ch'])
def test_exported_images_are_not_input(out, option):
    write_page('ch/2.webp', 2)
    assert run_command('coo read ch') == run_command(f'coo export results --to labelplus --out {out} {option}') == 0
    paint_image('labelme/1.png')
    assert run_command('coo read . --out other') == 0
    assert sorted(read_files('other/preds')) == ['ch/1.png.json', 'ch/2.webp.json']
    assert run_command('coo read labelme --out explicit') == 0


def test_export_copies_original_bytes_or_is_lossless():
    for seed, name in enumerate(['2.jpg', '3.TIF', '4.webp', '5.bmp'], 2):
        write_page(f'ch/{name}', seed)
    with zipfile.ZipFile('book.cbz', 'w') as archive:
        archive.write('ch/2.jpg', '6.jpg')
    assert (
        run_command('coo read ch book.cbz')
        == run_command('coo export results --to labelplus --images ch book.cbz')
        == 0
    )
    originals, copies = read_files('ch'), read_files('labelplus')
    assert all(copies[name] == originals[name] for name in ('1.png', '2.jpg', '3.TIF', '5.bmp'))
    assert copies['6.jpg'] == originals['2.jpg']
    assert np.array_equal(cv2.imread('labelplus/4.webp.png'), cv2.imread('ch/4.webp'))
    assert run_command('coo export results --to labelme') == 0
    assert all(read_files('labelme')[name] == originals[name] for name in ('1.png', '2.jpg'))


def test_export_adds_new_pages_and_keeps_edited_labels(capsys):
    assert run_command('coo export results --to labelplus') == 0
    replace_text(LABELME_PATH, 'ザワ', 'ガヤ')
    TRANSLATIONS_PATH.write_bytes(edited_translations := TRANSLATIONS_PATH.read_bytes().replace(b'boom', b'KRAK'))
    edited_labels = LABELME_PATH.read_bytes()
    write_page('ch/1.jpg', 2)
    write_page('ch/2.png', 3)
    assert run_command('coo read ch') == 0
    assert run_command('coo export results --to labelme') == run_command('coo export results --to labelplus') == 0
    assert [line.split(': ')[1] for line in capsys.readouterr().err.splitlines()] == [
        str(LABELME_PATH),
        str(TRANSLATIONS_PATH),
    ]
    assert LABELME_PATH.read_bytes() == edited_labels
    assert edited_translations[edited_translations.index(b'>>') :] in TRANSLATIONS_PATH.read_bytes()
    assert list_translated_images() == ['1.jpg.jpg', '1.png', '2.png']
    assert run_command(IMPORT_COMMAND) == 0
    assert (list_words('1.png')[1], list_words('1.jpg')) == ('ガヤ', PREDICTED_WORDS)


def test_export_updates_unedited_labels_and_overwrites_edited_labels():
    assert run_command('coo export results --to labelplus') == 0
    replace_text(RECORD_PATH, 'ザワ', 'first')
    assert run_command('coo export results --to labelme') == run_command('coo export results --to labelplus') == 0
    assert b'first' in LABELME_PATH.read_bytes() and b'first' in TRANSLATIONS_PATH.read_bytes()
    replace_text(LABELME_PATH, 'first', 'second')
    assert run_command('coo export results --to labelme --overwrite') == 0
    assert b'second' not in LABELME_PATH.read_bytes()


@pytest.mark.parametrize('option', ['', '--overwrite'])
def test_cleaned_or_failing_page_keeps_its_labels(option, capsys):
    write_page('ch/2.png', 2)
    assert run_command('coo read ch') == run_command('coo export results --to labelplus') == 0
    cleaned_image = paint_image('labelplus/1.png')
    replace_text(RECORD_PATH, 'ザワ', 'edited')
    assert run_command(f'coo export results --to labelplus {option}') == 0
    assert 'labelplus/1.png: was edited' in capsys.readouterr().err
    assert Path('labelplus/1.png').read_bytes() == cleaned_image and b'edited' in TRANSLATIONS_PATH.read_bytes()
    Path('results/preds/2.png.json').write_text('{')
    assert run_command(f'coo export results --to labelplus {option}') == 1
    assert list_translated_images() == ['1.png', '2.png']


def test_export_rejects_other_image_with_same_name(capsys):
    write_page('other/1.png', 2)
    assert run_command('coo read other --out other_results') == 0
    original_files = read_files('labelme')
    assert run_command('coo export other_results --to labelme --overwrite') == 1
    assert run_command('coo export results --to labelme --out other --overwrite') == 1
    assert capsys.readouterr().err.count('is not the image that was read') == 2
    assert read_files('labelme') == original_files


def test_directories_of_release_0_4_0_open_whole(monkeypatch, capsys):
    with tarfile.open(RELEASED_DIRECTORY_ARCHIVE) as archive:
        archive.extractall('released', filter='data')
    monkeypatch.chdir('released')
    original_rows, original_files, original_translations = read_table(), read_files(), TRANSLATIONS_PATH.read_bytes()
    assert run_command('coo read ch/1.png ch/2.png --regions labelme --masks') == 0
    assert run_command('coo read ch/3.png') == 0
    assert [line.split(': ')[1] for line in capsys.readouterr().err.splitlines()] == [
        'results/masks/1.png.png',
        'results/preds/2.png.json',
        'results/preds/3.png.json',
    ]
    original_rows[4]['english'] += ' | bang (a gunshot)'
    assert [{column: row[column] for column in original_rows[0]} for row in read_table()[:8]] == original_rows[:8]
    assert 'ガヤ' in list_words('3.png')
    assert read_files()['masks/1.png.png'] == original_files['masks/1.png.png']
    assert read_files().keys() == original_files.keys()
    assert len(plan_sources(['.'])) == 3

    cleaned_image = paint_image('labelplus/1.png')
    assert run_command('coo export results --to labelplus') == run_command('coo export results --to labelme') == 0
    assert (TRANSLATIONS_PATH.read_bytes(), Path('labelplus/1.png').read_bytes()) == (
        original_translations.replace(b'Effects', b'Effects\r\nUnchecked').replace(b',1]', b',2]', 4),
        cleaned_image,
    )
