"""Random sequences of commands, edits and interruptions on one output directory lose nothing."""

import io
import os
import re
import tempfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import count
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from fake_comics import (
    FakePipeline,
    install_fake_models,
    paint_image,
    read_files,
    read_json,
    read_table,
    read_viewer_data,
    replace_text,
    run_command,
    save_table,
    write_page,
)
from nask_core.results.provenance import compute_fingerprint
from nask_core.results.table.parsing import parse_table

INDICES = st.integers(0, 5)
MAX_CHAPTER_COUNT = 3
EDIT_PATTERN = r'edit\d+\.'


class ProcessKilled(BaseException):
    """Stands for a signal that ends the process, after which no file changes."""


def select_item(items, index):
    return items[index % len(items)]


def list_texts(path):
    content = read_json(path)
    return [shape['label'] for shape in content['shapes']] if 'shapes' in content else content['rec_texts']


def read_saved_rows(path='results/effects.csv'):
    header, *rows = parse_table(Path(path).read_bytes()).rows if Path(path).exists() else [[]]
    return [dict(zip(header, row, strict=True)) for row in rows]


def list_kept_texts(path):
    """Return the texts of the file at `path`, with those of its conflicts and deleted words."""
    reviews = read_json(path).get('word_reviews', [])
    conflicts = [conflict for review in reviews for conflict in review.get('conflicts', [])]
    deleted_texts = [review['text'] for review in reviews if 'deletion' in review]
    return [*list_texts(path), *re.findall(EDIT_PATTERN, ' '.join(conflicts + deleted_texts))]


class OutputDirectoryMachine(RuleBasedStateMachine):
    """Each edit writes a unique text, so the model only tracks which texts each file must contain."""

    def __init__(self):
        super().__init__()
        self.previous_directory, self.directory = Path.cwd(), tempfile.TemporaryDirectory()
        os.chdir(self.directory.name)
        self.counter = count()
        self.fingerprints = {}  # by image path
        self.read_fingerprints = set()  # of the pages that a complete run has read
        self.expected_texts = {}  # by record or LabelMe file
        self.replaced_texts = set()  # that the user has edited again
        self.painted_masks = {}
        self.expected_english = None
        self.is_report_current = False
        self.open_rows = []  # the table as a spreadsheet has it in memory, which may be stale
        self.pending_cells = {}  # by page, x and column: saved in the table, and not yet imported
        self.expected_cells = {}  # likewise, once imported
        self.deleted_effects = set()  # the page and x of each row that was ever deleted

    def teardown(self):
        os.chdir(self.previous_directory)
        self.directory.cleanup()

    def run_coo(self, arguments):
        with redirect_stderr(io.StringIO()) as stderr, redirect_stdout(io.StringIO()):
            status = run_command(f'coo {arguments}')
        if status == 0 and Path('results/effects.csv').exists():
            self.expected_cells |= self.pending_cells
            self.pending_cells = {}
        return status, stderr.getvalue()

    def list_records(self):
        return sorted(Path('results/preds').rglob('*.json'))

    def list_labelme_files(self):
        return sorted(Path('labelme').rglob('[!.]*.json'))

    def edit_text(self, path, region_index):
        old_text, new_text = select_item(list_texts(path), region_index), f'edit{next(self.counter)}.'
        replace_text(path, old_text, new_text)
        self.replaced_texts.add(old_text)
        for cells in (self.pending_cells, self.expected_cells):  # `old_text` may be a fragment of the table's text
            for key in [key for key, cell in cells.items() if key[2] == 'text' and old_text in cell]:
                del cells[key]
        self.expected_texts.setdefault(path, set()).add(new_text)

    @initialize()
    def read_and_export_first_chapter(self):
        self.add_chapter()
        self.read_pages(0, '--masks')
        self.paint_mask(0)
        self.export_pages()

    @rule()
    def add_chapter(self):
        """Every chapter has a `1.png`, so that the planned names depend on a run's other inputs."""
        if (number := len(self.fingerprints) // 2) < MAX_CHAPTER_COUNT:
            for path in (f'ch{number}/1.png', f'ch{number}/{number + 2}.png'):
                self.fingerprints[path] = compute_fingerprint(write_page(path, len(self.fingerprints)))

    @rule(index=INDICES, option=st.sampled_from(['', '--masks', '--no-vis', '--glossary=glossary.csv']))
    def read_pages(self, index, option):
        paths = list(self.fingerprints)
        chapters = sorted({path.split('/')[0] for path in paths})
        inputs = [chapters[:1], chapters[-1:], chapters, ['.'], paths[-1:], paths[:1]][index]
        english = f'english{next(self.counter)}'
        Path('glossary.csv').write_text(f'ゴロ,{english}\n', 'utf-8')
        original_files = read_files()
        status, stderr = self.run_coo(f'read {option} {" ".join(inputs)}')
        selected = {self.fingerprints[path] for path in paths if path.startswith(tuple(inputs)) or inputs == ['.']}
        if status == 2:
            assert 'another source' in stderr and not selected <= self.read_fingerprints
            assert read_files() == original_files
            return
        assert status == 0, stderr
        self.read_fingerprints |= selected
        self.expected_english = english if 'glossary' in option else self.expected_english
        self.is_report_current = True

    @rule(index=INDICES, region_index=INDICES)
    def edit_record(self, index, region_index):
        self.edit_text(select_item(self.list_records(), index), region_index)
        self.is_report_current = False

    @rule(index=INDICES, region_index=INDICES)
    def edit_labelme_file(self, index, region_index):
        self.edit_text(select_item(self.list_labelme_files(), index), region_index)

    @precondition(lambda self: Path('results/effects.csv').exists())
    @rule(
        index=st.integers(0, 17),
        column=st.sampled_from(['english', 'english', 'text', 'checked', None]),
        reopens=st.booleans(),
        dialect=st.sampled_from([('utf-8-sig', ','), ('cp932', ';'), ('utf-16', '\t')]),
    )
    def edit_table(self, index, column, reopens, dialect):
        """Edit a cell, or delete a row if `column` is None, and save the rows in reverse order."""
        if reopens or not self.open_rows:
            self.open_rows = sorted(read_saved_rows(), key=lambda row: (row['page'], int(row['number'])))
        row = select_item(self.open_rows, index)
        if column is None and len(self.open_rows) > 1:
            self.open_rows.remove(row)
            self.deleted_effects.add((row['page'], row['x']))
        elif column is not None:
            if column == 'text':
                self.replaced_texts.update(re.findall(EDIT_PATTERN, row['text']))
            row[column] = 'x' if column == 'checked' else f'セル{next(self.counter)}'
            self.pending_cells[row['page'], row['x'], column] = row[column]
            self.expected_cells.pop((row['page'], row['x'], column), None)
        save_table(self.open_rows[::-1], *dialect)
        self.is_report_current = False

    @rule(index=INDICES)
    def paint_mask(self, index):
        path = select_item(sorted(Path('results/masks').rglob('*.png')), index)
        self.painted_masks[path] = paint_image(path)

    @rule()
    def export_pages(self):
        status, stderr = self.run_coo('export results --to labelme --images .')
        assert status == 0, stderr
        assert len(self.list_labelme_files()) == len(self.list_records())

    @rule()
    def import_labelme_files(self):
        status, stderr = self.run_coo('read . --regions labelme')
        assert status in (0, 1), stderr
        for path in self.list_labelme_files():
            record_path = Path('results/preds', path.relative_to('labelme').with_suffix('.png.json'))
            if f'{path} and {record_path} have different edits' in stderr:
                assert self.expected_texts.get(path) and self.expected_texts.get(record_path)
            else:
                self.expected_texts.setdefault(record_path, set()).update(self.expected_texts.get(path, ()))
        self.is_report_current = True

    @rule(overwrite=st.sampled_from(['', '--overwrite']))
    def read_records_in_place(self, overwrite):
        _, stderr = self.run_coo(f'read . --regions results/preds {overwrite}')
        assert all(re.search('No such file|is kept|effects.csv: ', line) for line in stderr.splitlines())
        self.is_report_current = True

    @rule(index=INDICES, region_index=INDICES)
    def edit_record_during_run(self, index, region_index):
        """The edit is saved after the page's record was loaded, and before it is replaced."""
        path = select_item(self.list_records(), index)
        fingerprint, sort_words = read_json(path)['provenance']['fingerprint'], FakePipeline.sort_words

        def edit_and_sort_words(pipeline, page, links, image):
            if compute_fingerprint(image) == fingerprint:
                self.edit_text(path, region_index)
            return sort_words(pipeline, page, links, image)

        with mock.patch.object(FakePipeline, 'sort_words', edit_and_sort_words):
            assert str(path) in self.run_coo('read .')[1]
        self.is_report_current = True

    @rule(
        write_count=INDICES,
        error_type=st.sampled_from([KeyboardInterrupt, OSError, ProcessKilled]),
        arguments=st.sampled_from(['read . --masks', 'read . --regions labelme', 'export results --to labelme']),
    )
    def interrupt_command(self, write_count, error_type, arguments):
        write_indices, replace_path = count(), Path.replace

        def replace_or_fail(path, target):
            index = next(write_indices)
            if index == write_count or (index > write_count and error_type is ProcessKilled):
                raise error_type
            return replace_path(path, target)

        with mock.patch.object(Path, 'replace', replace_or_fail), suppress(ProcessKilled):
            assert self.run_coo(arguments)[0] != 2
        self.is_report_current = False

    @invariant()
    def check_no_edit_is_lost(self):
        for path, texts in self.expected_texts.items():
            assert texts - self.replaced_texts <= set(list_kept_texts(path)), path
        assert {path: path.read_bytes() for path in self.painted_masks} == self.painted_masks

    @invariant()
    def check_table_edits_stay_with_their_effects(self):
        if not self.is_report_current:
            return
        rows = {(row['page'], row['x']): row for row in read_table()}
        deleted_rows = {(row['page'], row['x']): row for row in read_saved_rows('results/backups/deleted.csv')}
        assert deleted_rows.keys() <= self.deleted_effects
        assert len(rows) + len(deleted_rows) == 3 * len(self.list_records())
        for (page, x, column), cell in self.expected_cells.items():
            row = (rows | deleted_rows)[page, x]
            if (page, x) not in self.deleted_effects:
                assert row[column] == cell or f'{column}: {cell}' in row['conflict']

    @invariant()
    def check_each_page_is_stored_once(self):
        fingerprints = [read_json(path)['provenance']['fingerprint'] for path in self.list_records()]
        assert len(set(fingerprints)) == len(fingerprints)
        assert self.read_fingerprints <= set(fingerprints) <= set(self.fingerprints.values())

    @invariant()
    def check_table_and_viewer_match_records(self):
        if not self.is_report_current:
            return
        records = {
            path.relative_to('results/preds').with_suffix('').as_posix(): read_json(path)
            for path in self.list_records()
        }
        expected_rows = sorted(
            (name, number, ''.join(record['rec_texts'][index] for index in word['regions']))
            for name, record in records.items()
            for number, word in enumerate(record['words'], 1)
        )
        table = read_table()
        assert sorted((row['page'], int(row['number']), row['text']) for row in table) == expected_rows
        if self.expected_english:
            assert {row['english'] for row in table if row['text'] == 'ゴロ' and 'セル' not in row['english']} <= {
                self.expected_english
            }
        if Path('results/index.html').exists():  # it is deleted after a failed write, and `--no-vis` creates none
            viewer_rows = [
                (page['name'], word['number'], word['text']) for page in read_viewer_data() for word in page['words']
            ]
            assert sorted(viewer_rows) == expected_rows


@pytest.mark.one_stack
def test_command_sequences_preserve_invariants(monkeypatch):
    install_fake_models(monkeypatch)
    run_state_machine_as_test(
        OutputDirectoryMachine,
        settings=settings(
            max_examples=int(os.environ.get('NASK_TEST_SEQUENCES', 12)),
            stateful_step_count=20,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],  # shrinking takes minutes, and a sequence is short
            suppress_health_check=[HealthCheck.too_slow],
        ),
    )
