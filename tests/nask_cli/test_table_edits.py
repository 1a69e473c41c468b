"""Edits in `effects.csv` reach the page records, and no save by a spreadsheet loses or misplaces one."""

import shutil
import tarfile
from pathlib import Path

import cv2
import pytest

import fake_comics
from fake_comics import (
    PREDICTED_WORDS,
    FakePipeline,
    edit_json,
    install_fake_models,
    list_words,
    make_polygon,
    read_files,
    read_json,
    read_table,
    read_viewer_data,
    replace_text,
    run_command,
    save_table,
    write_page,
)

pytestmark = pytest.mark.one_stack

TABLE_PATH, DELETED_PATH = Path('results/effects.csv'), Path('results/backups/deleted.csv')
RECORD_PATH, LABELME_PATH = Path('results/preds/1.png.json'), Path('labelme/1.json')
READ, EXPORT, IMPORT = 'coo read ch', 'coo export results --to labelplus', 'coo read ch --regions labelme'


@pytest.fixture(autouse=True)
def rows(temporary_working_directory, monkeypatch):
    """Read two pages, and return the six rows of their table."""
    install_fake_models(monkeypatch)
    for seed in (1, 2):
        write_page(f'ch/{seed}.png', seed)
    assert run_command(f'{READ} --masks regions') == 0
    return read_table()


@pytest.fixture
def run_coo(capsys):
    def run_and_read_stderr(command_line, expected_status=0):
        capsys.readouterr()
        status, stderr = run_command(command_line), capsys.readouterr().err
        assert status == expected_status, stderr
        return stderr

    return run_and_read_stderr


def read_column(column):
    return [row[column] for row in read_table()]


def edit_shapes(edit):
    edit_json(LABELME_PATH, shapes=edit(read_json(LABELME_PATH)['shapes']))


@pytest.mark.parametrize('command_line', [READ, EXPORT, 'coo read ch/2.png'])
def test_command_imports_english_text_and_deletion(command_line, rows, run_coo):
    rows[0].update(text='ドーン', english='KRAK')
    rows[2]['checked'] = 'x'
    save_table([rows[0], *rows[2:]])
    assert 'deleted 1 of its effects (1.png #2 ザワ)' in run_coo(command_line)
    record = read_json(RECORD_PATH)
    assert [word['text'] for word in record['words']] == ['ドーン', 'ゴロ']
    assert record['rec_texts'] == ['ゴロ', 'ン', 'ドー']
    assert read_column('english')[::2] == ['KRAK', rows[3]['english'], rows[5]['english']]
    assert cv2.imread('results/masks/1.png.png')[18, [15, 45], 0].tolist() == [255, 0]
    viewer_words = [word for page in read_viewer_data() for word in page['words']]
    assert [(word['english'], word['checked'], word['doubtful']) for word in viewer_words[:2]] == [
        ('KRAK', False, False),
        (rows[2]['english'], True, False),
    ]
    run_coo(READ)
    files = read_files()
    assert (run_coo(READ), read_files(), list_words('1.png')) == ('', files, ['ドーン', 'ゴロ'])


@pytest.mark.parametrize(
    ('encoding', 'delimiter', 'line_end', 'mark'),
    [
        ('utf-8', ',', '\n', 'TRUE'),
        ('utf-8-sig', ';', '\r\n', 'WAHR'),
        ('utf-16', '\t', '\r\n', '✓'),
        ('cp932', ',', '\r', '○'),
        ('gb18030', ',', '\r\n', '1'),
    ],
)
def test_import_accepts_dialect_with_sorted_rows_and_moved_columns(encoding, delimiter, line_end, mark, rows, run_coo):
    rows[1].update(text='ガヤ', english='a, "b";\nc', checked=mark)
    rows[0]['checked'] = 'FALSE'
    headings = {'english': 'Translation', 'id': 'Key', 'text': ' TEXT'}
    saved_rows = [
        {
            headings.get(column, column): cell
            for column, cell in reversed({**row, 'score': '0,5', 'x': f'{row["x"]},00'}.items())
        }
        for row in rows
    ]
    save_table(saved_rows[::-1], encoding, delimiter, line_end)
    assert run_coo(READ) == f'coo: {TABLE_PATH}: imported the edits in 3 of its cells\n'
    assert [[row[column] for column in ('text', 'english', 'checked')] for row in read_table()] == [
        [row['text'], row['english'], 'x' * (row is rows[1])] for row in rows
    ]


def test_import_keeps_texts_that_were_saved_as_question_marks(rows, run_coo):
    rows[0].update(text='ドーン', english='café')
    save_table(rows, 'cp1252')
    assert 'question marks' in run_coo(READ)
    assert (list_words(), read_column('english')[0]) == (PREDICTED_WORDS * 2, 'café')


@pytest.mark.parametrize('encoding', ['cp1252', 'cp932'])
def test_import_keeps_texts_that_were_opened_in_wrong_encoding(encoding, rows, run_coo):
    save_table([{**row, 'text': row['text'].encode().decode(encoding, 'ignore')} for row in rows])
    assert 'garbled' in run_coo(READ)
    assert read_table() == rows


def test_converted_cells_and_formulas_round_trip(rows, run_coo):
    cells = ['1-2', '007', 'true', '=A1', '-boom', '♡']
    save_table([{**row, 'english': cell} for row, cell in zip(rows, cells, strict=True)])
    run_coo(READ)
    assert read_column('english') == (escaped_cells := ['1-2', '007', 'true', "'=A1", "'-boom", '♡'])
    saved_cells = ['02-Jan', '7', 'TRUE', '#NAME?', '-boom', '?']
    save_table([{**row, 'english': cell} for row, cell in zip(read_table(), saved_cells, strict=True)], 'cp932')
    assert "formula's error" in run_coo(READ)
    assert read_column('english') == escaped_cells


def test_custom_column_follows_its_row(rows, run_coo):
    save_table([{'Font': row['x'], **row} for row in rows[::-1]])
    run_coo(READ)
    assert read_column('Font') == read_column('x')


@pytest.mark.parametrize('kept_indices', [[0, 3], [0, 1, 2]])
def test_filtered_or_truncated_table_deletes_nothing(kept_indices, rows, run_coo):
    rows[kept_indices[0]]['english'] = 'KRAK'
    save_table([rows[index] for index in kept_indices])
    assert 'are not deleted' in run_coo(READ)
    assert (list_words(), read_column('english')[kept_indices[0]]) == (PREDICTED_WORDS * 2, 'KRAK')


@pytest.mark.parametrize('cut_length', [6, 60, 73])
def test_table_cut_inside_row_changes_nothing(cut_length, rows, run_coo):
    TABLE_PATH.write_bytes(TABLE_PATH.read_bytes()[:-cut_length])
    assert 'cut short' in run_coo(READ)
    assert read_table() == rows


def test_marked_rows_are_deleted_and_copied_rows_are_restored(rows, run_coo):
    original_record = read_json(RECORD_PATH)
    save_table([{**row, 'checked': 'Delete'} for row in rows[:-1]] + [{**rows[-1], 'text': '###'}])
    run_coo(READ)
    assert (read_table(), len(read_json('results/preds/2.png.json')['ignored_polygons'])) == ([], 1)
    shutil.copy(DELETED_PATH, TABLE_PATH)
    assert 'restored 6' in run_coo(READ)
    assert [{**row, 'revision': '1'} for row in read_table()] == rows
    assert sorted(read_json(RECORD_PATH)['det_polygons']) == original_record['det_polygons']
    assert 'ignored_polygons' not in read_json('results/preds/2.png.json') and not DELETED_PATH.exists()
    save_table(read_table()[1:])
    assert 'deleted 1' in run_coo(READ)


def test_stale_table_edits_listed_effects_after_rerun(rows, run_coo, monkeypatch):
    """The rerun reverses the order, shifts the polygons, changes a text and adds a page."""
    write_page('ch/3.png', 3)
    monkeypatch.setattr(fake_comics, 'make_polygon', lambda left: make_polygon(left + 3))
    monkeypatch.setitem(fake_comics.TEXT_BY_LEFT, 35, 'サワ')
    run_coo(f'{READ} --left-to-right')
    rows[0]['english'], rows[4]['checked'] = 'KRAK', 'x'
    save_table(rows)
    assert 'predates 3' in run_coo(READ)
    assert list_words()[:6] == ['ゴロ', 'サワ', 'ドン', 'ゴロ', 'ザワ', 'ドン']
    assert (read_column('english').index('KRAK'), read_column('checked').index('x'), len(list_words())) == (2, 4, 9)


def test_stale_table_never_reverts_imported_edit(rows, run_coo):
    save_table([{**rows[0], 'english': 'KRAK'}, *rows[1:]])
    run_coo(READ)
    save_table([rows[0], {**rows[1], 'english': 'psst'}, *rows[2:]])
    assert 'predates the english "KRAK"' in run_coo(READ)
    assert read_column('english')[:2] == ['KRAK', 'psst']


def test_backup_restores_edits_after_overwrite(rows, run_coo):
    for index, column, cell in ((0, 'english', 'KRAK'), (1, 'text', 'ガヤ')):
        edited_rows = read_table()
        edited_rows[index][column] = cell
        save_table(edited_rows)
        run_coo(READ)
    run_coo(f'{READ} --overwrite')
    assert read_column('english')[0] == rows[0]['english']
    shutil.copy('results/backups/effects-2.csv', TABLE_PATH)
    run_coo(READ)
    assert (read_column('english')[0], list_words()[1]) == ('KRAK', 'ガヤ')


def test_row_with_another_id_is_reported_and_not_applied(rows, run_coo):
    save_table([{**rows[0], 'id': rows[1]['id']}, {**rows[1], 'id': rows[0]['id'], 'english': 'psst'}, *rows[2:]])
    assert 'row 3 matches no effect' in run_coo(READ)
    assert read_table() == rows and 'psst' in Path('results/backups/effects-1.csv').read_text('utf-8')


@pytest.mark.parametrize('content', [b'PK\x03\x04', b'a,b,c\n1,2,3\n'])
def test_unreadable_table_is_kept(content, run_coo):
    TABLE_PATH.write_bytes(content)
    assert 'none of its edits' in run_coo(READ, 1) and TABLE_PATH.read_bytes() == content
    run_coo(f'{READ} --overwrite')
    assert list_words() == PREDICTED_WORDS * 2


def test_table_that_is_locked_by_excel_is_imported_and_kept(rows, run_coo, monkeypatch):
    def replace_or_fail(path, target):
        if target.name == TABLE_PATH.name:
            raise PermissionError(13, 'Access is denied')
        return replace_path(path, target)

    replace_path = Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, 'replace', replace_or_fail)
        for text in ('ガヤ', 'ガヤガヤ', 'ガヤガヤ'):
            save_table([{**rows[1], 'text': text}, *rows[2:]])
            assert 'close it' in run_coo(READ, 1) and text in read_json(RECORD_PATH)['rec_texts']
    run_coo(READ)
    assert (list_words('1.png'), {*read_column('conflict')}) == (['ガヤガヤ', 'ゴロ'], {''})


def test_table_saved_during_run_is_kept(rows, run_coo, monkeypatch):
    rows[1]['text'], sort_words = 'ガヤ', FakePipeline.sort_words
    with monkeypatch.context() as patch:
        patch.setattr(FakePipeline, 'sort_words', lambda *arguments: save_table(rows) or sort_words(*arguments))
        assert 'is kept' in run_coo(READ)
    run_coo(READ)
    assert 'ガヤ' in read_json(RECORD_PATH)['rec_texts']


def test_table_is_kept_while_a_record_is_invalid(rows, run_coo):
    content, rows[0]['english'] = RECORD_PATH.read_bytes(), 'KRAK'
    RECORD_PATH.write_text('{')
    save_table(rows)
    run_coo('coo read ch/2.png', 1)
    RECORD_PATH.write_bytes(content)
    run_coo(READ)
    assert read_column('english')[0] == 'KRAK'


@pytest.mark.parametrize(('path', 'command_line'), [(RECORD_PATH, READ), (LABELME_PATH, IMPORT)])
def test_conflict_keeps_both_values_until_it_is_cleared(path, command_line, rows, run_coo):
    run_coo('coo export results --to labelme')
    replace_text(path, 'ザワ', 'ザッ')
    replace_text(path, 'ゴロ', 'ゴン')
    save_table([rows[0], {**rows[1], 'text': 'ガヤ'}, *rows[3:]])
    stderr, rows = run_coo(command_line), read_table()
    assert 'ザッ' in stderr and 'ガヤ' in stderr
    assert {rows[1]['text'], rows[1]['conflict'].removeprefix('text: ')} == {'ザッ', 'ガヤ'}
    assert (rows[2]['text'], rows[2]['conflict']) == ('ゴン', 'row: deleted')
    save_table([{**row, 'conflict': ''} for row in rows if row is not rows[2]])
    assert 'conflict' not in run_coo(command_line)
    assert list_words('1.png') == ['ドン', rows[1]['text']]


def test_table_edits_merge_with_shapes_edited_since_export(rows, run_coo):
    replace_text(RECORD_PATH, 'ド', 'バ')
    run_coo(READ)
    run_coo('coo export results --to labelme')
    rows = read_table()
    rows[1].update(text='ガヤ', english='psst', checked='x')
    save_table(rows[1:])
    edit_shapes(lambda shapes: [*shapes[:2], shapes[3], {**shapes[2], 'points': (make_polygon(37) * 1.05).tolist()}])
    for _ in range(2):
        run_coo(IMPORT)
        assert [(row['text'], row['x'], row['checked']) for row in read_table()[:2]] == [
            ('ガヤ', '49', 'x'),
            ('ゴロ', '15', ''),
        ]
        assert read_column('english')[0] == 'psst' and not any(read_column('conflict'))


def test_translations_survive_labelme_into_another_directory(rows, run_coo):
    save_table([{**row, 'english': f'at {row["x"]}'} for row in rows])
    run_coo('coo export results --to labelme')
    edit_shapes(
        lambda shapes: [
            {**shapes[3], 'points': [[x, y + 11] for x, y in shapes[3]['points']], 'label': 'ゴロ'},
            *shapes[:2],
        ]
    )
    for directory in ('other', 'results'):
        assert 'ザワ has lost its shape' in run_coo(f'{IMPORT} --out {directory}')
        assert [row['english'] for row in read_table(directory)[:3]] == ['at 15', 'at 100', 'at 100']
    save_table([*read_table(), *read_table('results/backups', 'deleted.csv')])
    run_coo(IMPORT)
    assert 'at 45' in read_column('english')[:3]


def test_corrected_word_raises_its_prior_on_other_pages(rows, run_coo):
    assert read_column('alternatives')[:3] == ['トン', '', 'コロ | ゴン']
    rows[2]['text'] = 'コロ'
    save_table(rows)
    run_coo(READ)
    assert (list_words('2.png')[2], read_column('alternatives')[5]) == ('コロ', 'ゴロ | ゴン')
    assert read_viewer_data()[1]['words'][2]['doubtful']
    run_coo(f'{READ} --overwrite')
    assert list_words() == PREDICTED_WORDS * 2


def test_reviewed_page_follows_reading_order_and_keeps_its_regions(rows, run_coo):
    save_table([{**rows[0], 'english': 'KRAK'}, *rows[1:]])
    assert 'keep their regions' in run_coo(f'{READ} --left-to-right --min-score 0.2')
    assert (list_words('1.png'), read_column('english')[2]) == (PREDICTED_WORDS[::-1], 'KRAK')


def test_prior_never_changes_checked_word(rows, run_coo):
    rows[2]['text'], rows[5]['checked'] = 'コロ', 'x'
    save_table(rows)
    run_coo(READ)
    run_coo(f'{READ} --regions results --out other')
    assert list_words()[2::3] == list_words(directory='other')[2::3] == ['コロ', 'ゴロ']


def test_labelplus_export_has_each_translation_and_groups_unchecked_words(rows, run_coo):
    Path('glossary.csv').write_text('ザワ,rustle,leaves\nザワ,mutter,a crowd\n', 'utf-8')
    run_coo(f'{READ} --glossary glossary.csv')
    rows = read_table()
    assert rows[1]['english'] == 'rustle (leaves) | mutter (a crowd)'
    rows[0].update(english='KRAK (softly)', checked='x')
    rows[4]['english'] = 'mutter (a crowd)'
    save_table(rows)
    run_coo(EXPORT)
    lines = Path('labelplus/translations.txt').read_text('utf-8-sig').splitlines()
    labels = [(line[-2], lines[index + 1]) for index, line in enumerate(lines) if line.startswith('---')]
    assert lines[2:4] == ['Effects', 'Unchecked']
    assert labels == [('1', 'KRAK (softly)'), *(('2', label) for label in ('rustle', 'roll', 'boom', 'mutter', 'roll'))]


def test_edited_table_of_release_0_4_0_is_imported(run_coo, monkeypatch):
    """Its third page's record was edited after the table was written."""
    with tarfile.open(Path(fake_comics.__file__).with_name('release_0_4_0.tar.xz')) as archive:
        archive.extractall('released', filter='data')
    monkeypatch.chdir('released')
    rows = read_table()
    rows[0]['english'], rows[2]['text'] = 'KRAK', 'ぴょこん'
    save_table([row for row in rows[::-1] if row is not rows[3]])
    run_coo(EXPORT)
    assert (list_words('1.png'), list_words('3.png')[1]) == (['ドン', 'ザワザワ', 'ぴょこん'], 'ガヤ')
    assert [review.get('english') for review in read_json(RECORD_PATH)['word_reviews']] == ['KRAK', None, None]
    assert 'word_reviews' not in read_json('results/preds/2.png.json') and not any(read_column('conflict'))
