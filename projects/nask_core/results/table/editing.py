"""Applies the edits of a saved table to the pages, by a three-way merge of each cell."""

import unicodedata
from collections.abc import Sequence
from itertools import takewhile

from nask_core.glossary.lookup import LIST_SEPARATOR, Glossary
from nask_core.glossary.romaji import to_romaji
from nask_core.results.corrections import is_ignore_text
from nask_core.results.reviews.review import IGNORED, ROW_DELETED, SHAPE_DELETED, Word
from nask_core.results.table.cells import CHECKED, DELETE, find_damage, is_garbled, is_saved_form, parse_mark
from nask_core.results.table.columns import Cells, label_rows, select_editable_cells
from nask_core.results.table.history import TableHistory
from nask_core.results.table.parsing import KANA_PATTERN, WESTERN_ENCODING, SavedTable, normalize_cell
from nask_core.results.table.rendering import DELETED_REVISION
from nask_core.results.table.row_matching import RowMatcher, SavedRow
from nask_core.results.table.rows import StoredPage, to_cells

DELETE_HINT = f'to delete an effect regardless, write {DELETE} in its checked column'
MIN_TRUNCATED_ROWS = 3  # fewer missing rows at the end of the table are taken as deleted


class TableEditor:
    """Applies the edits in `table` to `pages`, which `glossary` translates, and notes them in `history`.

    Attributes:
        edit_count: The number of cells that were applied.
        deleted_words, restored_words: A description of each word that was deleted or restored.
        problems: A message for each edit that was not applied.
    """

    def __init__(
        self, table: SavedTable, pages: Sequence[StoredPage], glossary: Glossary, history: TableHistory
    ) -> None:
        self.table, self.glossary = table, glossary
        self.edit_count = 0
        self.deleted_words: list[str] = []
        self.restored_words: list[str] = []
        self.problems: list[str] = []
        self._current_cells = {word: to_cells(page, word, glossary) for page in pages for word in page.row_ids}
        listed_rows = {
            cells['id']: cells
            | {'revision': str(history.get_row_revision(cells['id'])) if cells['id'] in history.rows else ''}
            for cells in self._current_cells.values()
        }
        self._current_ids = set(listed_rows)
        self._matcher = RowMatcher(pages, history, table.encoding)
        self._rows = self._matcher.match_rows(label_rows(table.rows, listed_rows))
        texts = [row.cells.get('text', '') for row in self._rows if row.word and KANA_PATTERN.search(row.word.text)]
        self._is_garbled = sum(map(is_garbled, texts)) > max(len(texts) / 2, 1)

    def apply_edits(self) -> None:
        """Apply every row's edits, then delete the words whose rows are missing."""
        expected_rows, first_rows = self._matcher.list_expected_rows(self._rows), dict[Word, SavedRow]()
        if self._is_garbled:
            self.problems.append('its Japanese is garbled or question marks, so no text was read; save it as CSV UTF-8')
        if self.table.encoding == WESTERN_ENCODING:
            self.problems.append('is not Unicode, and was read as Windows-1252; check any accented letters')
        if self._rows and 'english' not in max((row.cells for row in self._rows), key=len):
            self.problems.append('has no column named english, so no translation was read')
        restored_rows = [row for row in self._rows if row.word and row.word.deletion]
        for row in sorted(restored_rows, key=lambda row: row.word.number if row.word else 0):
            self._restore_word(row)
        has_unknown_rows = False
        for row in self._rows:
            if row.page is None or row.word is None:
                has_unknown_rows |= self._report_unmatched_row(row)
            elif (first_row := first_rows.setdefault(row.word, row)) is row:
                self._apply_row(row, row.page, row.word)
            elif select_editable_cells(row.cells) != select_editable_cells(first_row.cells):
                self.problems.append(
                    f'row {row.number} repeats row {first_row.number}, so it is ignored: {_format_cells(row.cells)}'
                )
        saved_ids = {row.cells.get('id') for row in self._rows}
        missing_rows = [
            row
            for row in expected_rows
            if row.word and row.word not in first_rows and self._current_cells[row.word]['id'] not in saved_ids
        ]
        self._delete_missing_words(missing_rows, expected_rows, has_unknown_rows)
        known_words = {*first_rows, *(row.word for row in expected_rows)}
        if newer_count := sum(not word.deletion and word not in known_words for word in self._current_cells):
            self.problems.append(f'predates {newer_count} of the effects, so their rows are added; {DELETE_HINT}')

    def _describe_word(self, word: Word) -> str:
        cells = self._current_cells[word]
        return f'{cells["page"]} #{cells["number"]} {cells["text"]}'

    def _restore_word(self, row: SavedRow) -> None:
        page, word, cells = row.page, row.word, row.cells
        if page is None or word is None or not word.deletion:
            return
        is_marked = parse_mark(cells.get('checked', '')) == DELETE or is_ignore_text(cells.get('text'))
        if not is_marked and (word.deletion != SHAPE_DELETED or cells.get('revision') == DELETED_REVISION):
            page.content.restore_word(word)
            word.get_review().restore_count += 1
            self.restored_words.append(self._describe_word(word))

    def _report_unmatched_row(self, row: SavedRow) -> bool:
        """Report the edits in `row`, which has no word, and return whether it may belong to a current one."""
        listed_cells = row.history.get_cells(row.revision) if row.history else None
        is_obsolete = listed_cells is not None and row.cells['id'] not in self._current_ids
        if is_obsolete and (edits := self._find_edits(row, listed_cells or {})):
            self.problems.append(f'row {row.number} is for an effect that no longer exists: {_format_cells(edits)}')
        elif not is_obsolete:
            self.problems.append(
                f'row {row.number} matches no effect by its id, x and y, so it is ignored: {_format_cells(row.cells)}'
            )
        return not is_obsolete and bool(row.cells.get('id') or row.cells.get('romaji'))

    def _find_edits(self, row: SavedRow, listed_cells: Cells) -> Cells:
        """Return the editable cells of `row` that a user has changed from `listed_cells`."""
        edits = {}
        for column, cell in select_editable_cells(row.cells).items():
            listed_cell, problem = normalize_cell(listed_cells.get(column, '')), None
            if column == 'checked':
                if (mark := parse_mark(cell)) is None:
                    problem = f'is not understood; use {CHECKED}, {DELETE} or an empty cell'
                elif mark != listed_cell:
                    edits[column] = mark
            elif not is_saved_form(cell, listed_cell, self.table.encoding):
                problem = find_damage(cell, listed_cell, self.table.encoding, self._is_garbled)
                if column == 'text' and self._is_garbled:
                    continue
                if column == 'text' and not cell:
                    problem = 'is empty; to remove a false effect, delete its whole row'
                if problem is None:
                    edits[column] = unicodedata.normalize('NFC', cell)
            if problem is not None:
                self.problems.append(f'row {row.number}: the {column} cell "{cell:.80}" {problem}')
        return edits

    def _infer_listed_cells(self, row: SavedRow, word: Word) -> Cells:
        """Return the cells that `row` most likely had, if its revision is unknown."""
        listed_cells = dict(self._current_cells[word])
        text, english, romaji = (row.cells.get(column, '') for column in ('text', 'english', 'romaji'))
        for translation in map(self.glossary.translate_text, (text, word.text, *word.regions[0].candidates[:1])):
            if english in (translation, *translation.split(LIST_SEPARATOR)):
                listed_cells['english'] = english
        # The romaji shows which text was listed, so it tells a stale row from a corrected one.
        if word.is_corrected and (to_romaji(word.text) != romaji or to_romaji(text) == romaji):
            listed_cells['text'] = text if to_romaji(text) == romaji != to_romaji(word.text) else ''
        return listed_cells

    def _apply_row(self, row: SavedRow, page: StoredPage, word: Word) -> None:
        history, current_cells = row.history, self._current_cells[word]
        if history and history.imported_cells and word.review is None:
            history = None  # its record was replaced, so a backup's values are new again
        listed_cells = (history and history.get_cells(row.revision)) or self._infer_listed_cells(row, word)
        edits = self._find_edits(row, listed_cells)
        # A spreadsheet that stays open saves its earlier edits again.
        imported_cells = history.imported_cells if history and history.imported_revision == row.revision else {}
        for column in imported_cells.keys() & row.cells.keys() - edits.keys():
            if (cell := current_cells.get(column, '')) == imported_cells[column] and not word.deletion:
                self.problems.append(
                    f'row {row.number} predates the {column} "{cell:.80}", which is kept; reopen the file to change it'
                )
        for column, cell in edits.items():
            current_cell = current_cells.get(column, '')
            if cell in (normalize_cell(current_cell), imported_cells.get(column)):
                continue
            if word.deletion:
                if cell != DELETE and not is_ignore_text(cell):
                    self.problems.append(f'row {row.number} is for a deleted shape: {_format_cells({column: cell})}')
            elif current_cell in (listed_cells.get(column, ''), imported_cells.get(column)) or not _is_user_value(
                word, column
            ):
                if current_cell and current_cell == imported_cells.get(column) and column != 'checked':
                    self.problems.append(f'row {row.number} replaces an earlier save\'s {column} "{current_cell:.80}"')
                self._set_cell(page, word, column, cell)
            else:
                word.get_review().add_conflict(column, cell)
        # The user has reviewed the text that was listed, even if a run has since predicted another.
        listed_text = listed_cells.get('text')
        if (
            edits
            and word.review
            and listed_text
            and listed_text != word.text
            and not (word.is_corrected or word.deletion)
        ):
            page.content.set_text(word, listed_text, is_corrected=False)
        if edits.get('checked') == DELETE != imported_cells.get('checked') and not word.deletion:
            self._delete_word(page, word, ROW_DELETED)
        if history and edits:
            history.imported_revision, history.imported_cells = row.revision, imported_cells | edits

    def _set_cell(self, page: StoredPage, word: Word, column: str, cell: str) -> None:
        if column == 'checked' and cell == DELETE:
            return
        review = word.get_review()
        review.conflicts = [conflict for conflict in review.conflicts if not conflict.startswith(f'{column}: ')]
        self.edit_count += 1
        if column == 'text' and is_ignore_text(cell):
            self._delete_word(page, word, IGNORED)
        elif column == 'text':
            review.replaced_texts.append(word.text)
            page.content.set_text(word, cell)
        elif column == 'english':
            review.english = cell or (None if review.english else '')
        elif column == 'checked':
            review.checked = cell == CHECKED
        elif column == 'conflict':
            review.conflicts = [conflict for conflict in review.conflicts if conflict in cell]
        else:
            review.notes = {heading: note for heading, note in {**review.notes, column: cell}.items() if note}

    def _delete_word(self, page: StoredPage, word: Word, deletion: str) -> None:
        page.content.delete_word(word, deletion)
        self.deleted_words.append(self._describe_word(word))

    def _delete_missing_words(
        self, missing_rows: Sequence[SavedRow], expected_rows: Sequence[SavedRow], has_unknown_rows: bool
    ) -> None:
        if not missing_rows:
            return
        reason = 'is cut short' if self.table.is_truncated else 'has unknown rows' if has_unknown_rows else None
        if reason := reason or _diagnose_missing_rows(missing_rows, expected_rows):
            self.problems.append(
                f'lacks {len(missing_rows)} of its {len(expected_rows)} rows and {reason}, so their effects are not '
                f'deleted; {DELETE_HINT}'
            )
            return
        for row in missing_rows:
            if row.page is None or row.word is None:
                continue
            listed_text = row.history.word_key.text if row.history else row.word.text
            imported_text = row.history and row.history.imported_cells.get('text')
            is_moved = row.history is not None and row.history.word_key.boxes != row.word.boxes
            if is_moved or (row.word.is_corrected and row.word.text not in (listed_text, imported_text)):
                row.word.get_review().add_conflict('row', 'deleted')
            else:
                self._delete_word(row.page, row.word, ROW_DELETED)


def _is_user_value(word: Word, column: str) -> bool:
    """Return whether a user, and not a model or a glossary, gave `word` its value in `column`."""
    if column == 'english':
        return word.review is not None and word.review.english is not None
    return word.is_corrected if column == 'text' else word.review is not None and column in word.review.notes


def _diagnose_missing_rows(missing_rows: Sequence[SavedRow], expected_rows: Sequence[SavedRow]) -> str | None:
    """Return why `missing_rows` seem to have been lost from `expected_rows` and not deleted, or None."""
    missing_words = {row.word for row in missing_rows if row.word}
    last_rows = list(takewhile(lambda row: row.word in missing_words, reversed(expected_rows)))
    if len(last_rows) >= MIN_TRUNCATED_ROWS and len(last_rows) == len(missing_rows) < len(expected_rows):
        return 'seems to be cut short'
    checked_count = sum(word.review is not None and word.review.checked for word in missing_words)
    if len(missing_rows) > 1 and (2 * len(missing_rows) > len(expected_rows) or checked_count > 1):
        return 'seems to be filtered'
    return None


def _format_cells(cells: Cells) -> str:
    shown_cells = {column: cell for column, cell in select_editable_cells(cells).items() if cell} or cells
    return ', '.join(f'{column} "{cell:.80}"' for column, cell in shown_cells.items() if cell)
