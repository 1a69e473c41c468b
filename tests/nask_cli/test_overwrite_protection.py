"""No sequence of commands on an output directory loses an edit, a setting or another run's result."""

import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import pytest
from PIL import ExifTags, Image

from fake_comics import (
    PREDICTED_WORDS,
    FakePipeline,
    edit_json,
    install_fake_models,
    list_words,
    paint_image,
    read_files,
    read_json,
    read_table,
    read_viewer_data,
    replace_text,
    run_command,
    write_page,
)
from nask_core.comics.masks import MaskRenderer

pytestmark = pytest.mark.one_stack

RECORD_PATH, MASK_PATH = Path('results/preds/1.png.json'), Path('results/masks/1.png.png')
TABLE_PATH, VIEWER_PATH = Path('results/effects.csv'), Path('results/index.html')
EDITED_WORDS = ['ドン', 'ガヤ', 'ゴロ']


@pytest.fixture(autouse=True)
def first_run(temporary_working_directory, monkeypatch, capsys):
    """Create two chapters that both have a `1.png`, and read the first."""
    install_fake_models(monkeypatch)
    for seed, path in enumerate(['ch1/1.png', 'ch1/2.png', 'ch2/1.png', 'ch2/3.png']):
        write_page(path, seed)
    assert run_command('coo read ch1 --masks') == 0
    capsys.readouterr()


def list_pages():
    names = [page['name'] for page in read_viewer_data()]
    assert names == [row['page'] for row in read_table() if row['number'] == '1']
    return names


def assert_rejected(command_line, expected_message, capsys):
    original_files = read_files()
    assert run_command(command_line) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line and '--overwrite' in line
    assert read_files() == original_files


def call_before_first(monkeypatch, owner, method_name, action):
    """Patch the method `method_name` of `owner`, so that its first call is preceded by `action`."""
    method, actions = getattr(owner, method_name), [action]

    def call_method(*arguments):
        if actions:
            actions.pop()()
        return method(*arguments)

    monkeypatch.setattr(owner, method_name, call_method)


def test_rerun_accepts_moved_input_and_keeps_custom_fields():
    original_files = read_files()
    assert run_command('coo read ch1 --masks') == 0
    assert read_files() == original_files
    edit_json(RECORD_PATH, translator='Aki')
    Path('ch1').rename('moved')
    for command_line in ('coo read moved', 'coo link results/preds', 'nask detect moved --overwrite'):
        assert run_command(command_line) == 0
        assert read_json(RECORD_PATH)['translator'] == 'Aki'


@pytest.mark.parametrize('command_line', ['coo read ch2', 'nask detect ch2/1.png', 'coo read ch2.cbz --no-vis'])
def test_run_rejects_other_source_before_writing(command_line, capsys):
    write_page('ch2/0.png', 9)
    with zipfile.ZipFile('ch2.cbz', 'w') as archive:
        for name in ('0.png', '1.png'):
            archive.write(f'ch2/{name}', name)
    assert_rejected(command_line, 'another source', capsys)


def test_run_rejects_page_of_other_command_and_accepts_other_pages(capsys):
    assert_rejected('nask detect ch1', 'another command, coo read', capsys)
    assert run_command('nask detect ch2/3.png') == 0
    assert run_command('coo export results --to labelme') == 0
    assert_rejected('coo read ch2/3.png', 'another command, nask detect', capsys)
    assert run_command('coo read ch2/3.png --regions results') == 0
    assert [page['name'] for page in read_viewer_data()] == ['1.png', '2.png', '3.png']


def test_overwrite_replaces_all_files_of_other_source():
    original_files = read_files()
    assert run_command('coo read ch2 --no-vis --overwrite') == 0
    assert all(content != original_files[name] for name, content in read_files().items() if '/1.png' in name)
    assert run_command('nask detect ch1/1.png --no-vis --overwrite') == 0
    assert [name for name in sorted(read_files()) if '/1.png' in name] == ['preds/1.png.json', 'vis/1.png.jpg']
    assert list_pages() == ['2.png', '3.png']


def test_second_concurrent_run_waits_and_is_then_checked(monkeypatch):
    is_waiting, messages, futures = threading.Event(), [], []

    def record_message(program, message):
        messages.append(str(message))
        is_waiting.set()

    def start_second_run():
        futures.append(pool.submit(run_command, 'coo read ch2 --out shared'))
        assert is_waiting.wait(60)

    monkeypatch.setattr('nask_cli.coo_read.print_error', record_message)
    call_before_first(monkeypatch, FakePipeline, 'predict_page', start_second_run)
    with ThreadPoolExecutor() as pool:
        assert run_command('coo read ch1 --out shared') == 0
    assert (futures[0].result(), messages) == (2, ['waiting for another run that is writing to shared'])
    assert read_files('shared/preds') == read_files('results/preds')


@pytest.mark.parametrize('option', ['', '--overwrite', '--regions results'])
@pytest.mark.parametrize('name', ['1.png', '2.png'])
def test_edit_saved_during_run_is_kept(option, name, monkeypatch):
    def save_edits():
        replace_text(f'results/preds/{name}.json', 'ザワ', 'ガヤ')
        painted_files.append(paint_image(f'results/masks/{name}.png'))

    painted_files = []
    call_before_first(monkeypatch, FakePipeline, 'sort_words', save_edits)
    assert run_command(f'coo read ch1 --masks regions {option}') in (0, 1)
    assert (list_words(name), [read_files()[f'masks/{name}.png']]) == (EDITED_WORDS, painted_files)


def test_mask_painted_during_rendering_is_kept(monkeypatch):
    painted_files = []
    call_before_first(monkeypatch, MaskRenderer, '__call__', lambda: painted_files.append(paint_image(MASK_PATH)))
    assert run_command('coo read ch1 --masks regions') == 0
    assert [MASK_PATH.read_bytes()] == painted_files


def test_directory_keeps_glossary_and_reading_order():
    Path('glossary.csv').write_text('ゴロ,RUMBLE\n', 'utf-8')
    assert run_command('coo read ch1 --glossary glossary.csv --left-to-right') == 0
    expected_rows = read_table()
    assert (expected_rows[0]['english'], list_words('1.png')) == ('RUMBLE', PREDICTED_WORDS[::-1])
    assert run_command('coo read ch1/2.png') == run_command('coo read ch1 --regions results --overwrite') == 0
    assert read_table() == expected_rows
    Path('glossary.csv').write_text('text,english\n')
    assert run_command('coo read ch1 --glossary glossary.csv --right-to-left') == 0
    assert (read_table()[2]['english'] != 'RUMBLE', list_words('1.png')) == (True, PREDICTED_WORDS)


@pytest.mark.parametrize('key', ['links', 'words', 'det_polygons', 'rec_texts'])
def test_rerun_keeps_and_names_edited_record_and_updates_other_pages(key, capsys):
    value = read_json(RECORD_PATH)[key][::-1] if key == 'rec_texts' else read_json(RECORD_PATH)[key][1:]
    edit_json(RECORD_PATH, **{key: value})
    for _ in range(2):
        assert run_command('coo read ch1 --left-to-right') == 0
        assert capsys.readouterr().err == f'coo: {RECORD_PATH}: kept your edits ({key})\n'
        assert (read_json(RECORD_PATH)[key], list_words('2.png')) == (value, PREDICTED_WORDS[::-1])
    assert run_command('coo read ch1 --overwrite') == 0
    assert read_json(RECORD_PATH)[key] != value


def test_in_place_read_updates_derived_files_and_link_keeps_edits(capsys):
    replace_text(RECORD_PATH, 'ザワ', 'ガヤ')
    edit_json(RECORD_PATH, links=[], note=1)
    original_visualization = read_files()['vis/1.png.jpg']
    for command_line in ('coo read ch1 --regions results/preds', 'coo read ch1', 'coo link results/preds --overwrite'):
        assert run_command(command_line) == 0
        record = read_json(RECORD_PATH)
        assert (record['links'], record['note']) == ([], 1)
        assert [word['text'] for word in record['words']] == list_words('1.png') == ['ド', 'ン', 'ガヤ', 'ゴロ']
    assert read_files()['vis/1.png.jpg'] != original_visualization


def test_overwrite_keeps_input_and_files_that_were_not_requested():
    replace_text(RECORD_PATH, 'ザワ', 'ガヤ')
    painted_mask = paint_image(MASK_PATH)
    TABLE_PATH.write_bytes(TABLE_PATH.read_bytes().replace(b'boom', b'KRAK'))
    assert run_command(f'coo read ch1 --regions results/preds --glossary {TABLE_PATH} --overwrite') == 0
    assert read_table()[0]['english'].startswith('KRAK')
    assert run_command('coo read ch1 --regions results/preds --overwrite') == 0
    assert (list_words('1.png'), MASK_PATH.read_bytes()) == (EDITED_WORDS, painted_mask)
    assert run_command('coo read ch1 --masks --overwrite') == 0
    assert MASK_PATH.read_bytes() != painted_mask


@pytest.mark.parametrize('keeps_tag', [False, True])
def test_painted_mask_is_kept_and_named_and_other_masks_are_updated(keeps_tag, capsys):
    original_files, painted_mask = read_files(), paint_image(MASK_PATH)
    if keeps_tag:  # as a tool that preserves trailing metadata saves it
        original_mask = original_files['masks/1.png.png']
        MASK_PATH.write_bytes(painted_mask := painted_mask[:-12] + original_mask[original_mask.rindex(b'tEXt') - 4 :])
    shutil.copytree('results/preds', 'corrections')
    assert run_command('coo read ch1 --regions corrections --masks regions') == 0
    assert capsys.readouterr().err == f'coo: {MASK_PATH}: was edited, so it is kept and not updated\n'
    assert MASK_PATH.read_bytes() == painted_mask
    assert read_files()['masks/2.png.png'] != original_files['masks/2.png.png']


def test_edited_viewer_is_kept_and_named(capsys):
    path = VIEWER_PATH
    path.write_bytes(edited_content := path.read_bytes().replace(b'boom', b'KRAK'))
    assert run_command('coo read ch2/3.png') == 0
    assert capsys.readouterr().err.startswith(f'coo: {path}: was edited')
    assert path.read_bytes() == edited_content
    assert run_command('coo read ch2/3.png --overwrite') == 0
    assert list_pages() == ['1.png', '2.png', '3.png']


def test_unrelated_index_html_is_never_replaced():
    VIEWER_PATH.write_text('my site')
    assert run_command('coo read ch1 --overwrite') == 0
    assert VIEWER_PATH.read_text() == 'my site'


@pytest.mark.parametrize('inputs', ['ch2/3.png', 'ch1 ch2/3.png'])
@pytest.mark.parametrize(('old', 'new'), [(b'{', b'{,'), (b'"regions": [1]', b'"regions": [9]')])
def test_invalid_record_is_named_and_stays_listed(inputs, old, new, capsys):
    original_table = TABLE_PATH.read_bytes()
    RECORD_PATH.write_bytes(invalid_content := RECORD_PATH.read_bytes().replace(old, new, 1))
    assert run_command(f'coo read {inputs}') == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f'coo: {RECORD_PATH}: ')
    assert (RECORD_PATH.read_bytes(), list_pages()) == (invalid_content, ['1.png', '2.png', '3.png'])
    assert TABLE_PATH.read_bytes().startswith(original_table)


@pytest.mark.parametrize(
    ('runs', 'expected_pages'),
    [
        (['ch1 ch2', 'ch2', '.'], ['1.png', '2.png', 'ch2/1.png', 'ch2/3.png']),
        (['.', 'ch2/1.png', 'ch2 ch1', '.'], ['1.png', '2.png', 'ch2/1.png', 'ch2/3.png']),
        (['ch2/3.png', 'ch1/1.png ch2/1.png'], ['1.png', '2.png', '3.png', 'ch2/1.png']),
    ],
)
def test_page_keeps_its_name_whatever_the_other_inputs(runs, expected_pages):
    replace_text(RECORD_PATH, 'ザワ', 'ガヤ')
    for inputs in runs:
        assert run_command(f'coo read {inputs}') == 0
    assert (sorted(list_pages()), list_words('1.png')) == (expected_pages, EDITED_WORDS)


def test_identical_pages_of_two_chapters_stay_separate_and_new_page_joins_its_chapter():
    shutil.copy('ch1/1.png', 'ch2/1.png')
    assert run_command('coo read ch2 ch1') == 0
    write_page('ch2/2.png', 9)
    assert run_command('coo read ch2') == 0
    assert sorted(list_pages()) == ['1.png', '2.png', 'ch2/1.png', 'ch2/2.png', 'ch2/3.png']


@pytest.mark.parametrize('failing_name', ['index.html', 'effects.csv', '.effects.json', '1.png.jpg', '2.png.json'])
def test_failed_write_exits_1_and_leaves_no_stale_file(failing_name, monkeypatch, capsys):
    def replace_or_fail(path, target):
        if target.name == failing_name:
            raise OSError(28, 'No space left on device')
        return replace_path(path, target)

    replace_path, original_files = Path.replace, read_files()
    replace_text(RECORD_PATH, 'ザワ', 'ガヤ')
    with monkeypatch.context() as patch:
        patch.setattr(Path, 'replace', replace_or_fail)
        assert run_command('coo read ch1') == 1
    assert 'No space left' in capsys.readouterr().err
    assert all(
        read_files().get(name) != original_files[name] for name in ('index.html', 'effects.csv', 'vis/1.png.jpg')
    )
    assert TABLE_PATH.exists() == (failing_name not in ('effects.csv', '.effects.json'))
    assert run_command('coo read ch1') == 0
    assert (list_pages(), list_words('1.png')) == (['1.png', '2.png'], EDITED_WORDS)


def test_record_without_provenance_is_readable_and_counts_as_edited(capsys):
    record = edit_json(RECORD_PATH, provenance=None)
    assert run_command('coo read ch1') == 1
    assert 'names no source' in capsys.readouterr().err
    assert read_json(RECORD_PATH) == record
    assert run_command('coo read ch1 --regions results/preds --out other') == 0
    assert read_json('other/preds/1.png.json')['det_polygons'] == record['det_polygons']
    assert run_command('coo link results/preds') == run_command('nask score results/preds other/preds') == 0
    edit_json(RECORD_PATH, rec_texts=['ア'] * 4)
    assert (run_command('coo read ch1 --regions results/preds'), read_json(RECORD_PATH)['rec_texts']) == (0, ['ア'] * 4)


def test_read_rejects_regions_of_other_image_or_with_nan(capsys):
    assert run_command('coo read ch2/1.png --regions results/preds --out other') == 1
    assert 'is for another image (ch1/1.png)' in capsys.readouterr().err
    edit_json(RECORD_PATH, det_scores=[float('nan')] * 4)
    assert run_command('coo read ch1/1.png --regions results/preds --out other') == 1
    assert 'not a finite number' in capsys.readouterr().err
    assert not read_files('other')


def test_page_copy_has_original_pixels_unless_file_is_rotated():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write_page('ch3/5.jpg', 5)
    Image.open('ch1/1.png').transpose(Image.Transpose.ROTATE_90).save('ch3/6.jpg', exif=exif)
    assert run_command('coo read ch3') == 0
    assert (cv2.imread('results/page_copies/5.jpg') == cv2.imread('ch3/5.jpg')).all()
    assert Image.open('results/page_copies/6.jpg').size == Image.open('ch1/1.png').size
    assert [read_json(f'results/preds/{name}.jpg.json')['provenance']['orientation'] for name in '56'] == [1, 6]


def test_detect_skips_generated_images():
    shutil.rmtree('ch2')
    Path('ch1/2.png').unlink()
    for output_directory in ('second', 'second', 'third'):
        assert run_command(f'nask detect . --out {output_directory}') == 0
        assert sorted(read_files(output_directory)) == ['preds/ch1/1.png.json', 'vis/ch1/1.png.jpg']
