"""Finds the word that each row of a saved table describes, and the words whose rows are missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nask_core.glossary.romaji import to_romaji
from nask_core.results.reviews.matching import list_word_keys, match_words
from nask_core.results.reviews.review import Word
from nask_core.results.table.cells import is_saved_form, parse_integer
from nask_core.results.table.columns import Cells
from nask_core.results.table.history import RowHistory, TableHistory
from nask_core.results.table.rows import StoredPage

MAX_POSITION_ERROR = 1  # pixels


@dataclass
class SavedRow:
    """A row of a saved table.

    Attributes:
        number: Its 1-based position in the file.
        cells: Its content.
        revision: The revision that it came from, or 0 if that is unknown.
        history: The history of its ID, if the revision is known.
        page, word: What it describes, if that was found.
    """

    number: int
    cells: Cells
    revision: int = 0
    history: RowHistory | None = None
    page: StoredPage | None = None
    word: Word | None = None

    @property
    def position(self) -> tuple[int | None, int | None]:
        """Return the numbers in the columns `x` and `y`."""
        return parse_integer(self.cells.get('x', '')), parse_integer(self.cells.get('y', ''))


class RowMatcher:
    """Matches the rows of a file in `encoding` to the words of `pages`, given the table's `history`."""

    def __init__(self, pages: Sequence[StoredPage], history: TableHistory, encoding: str) -> None:
        self.pages = pages
        self.history = history
        self.encoding = encoding
        self._words_by_id = {row_id: (page, word) for page in pages for word, row_id in page.row_ids.items()}
        self._pages_by_name = {str(page.name): page for page in pages}

    def match_rows(self, cells_by_number: Mapping[int, Cells]) -> list[SavedRow]:
        """Return a row for each entry of `cells_by_number`. One whose ID and position disagree has no word."""
        rows = [SavedRow(number, cells) for number, cells in cells_by_number.items()]
        self._match_changed_words([row.cells.get('id', '') for row in rows])
        for row in rows:
            row_id, revision = row.cells.get('id', ''), parse_integer(row.cells.get('revision', '')) or 0
            history = self.history.rows.get(row_id)
            if history and revision <= self.history.revision and history.get_cells(revision) is not None:
                row.revision, row.history = revision, history
            if not row_id:
                row.page, row.word = self._find_word_at_position(row)
            elif row_id in self._words_by_id:
                page, word = self._words_by_id[row_id]
                if None in row.position or _is_at_center(row, history.boxes[0] if history else word.boxes[0]):
                    row.page, row.word = page, word
        return rows

    def _match_changed_words(self, saved_ids: Sequence[str]) -> None:
        """Resolve the IDs of the listed and the saved rows whose polygons have changed since they were written."""
        ids_by_page: dict[StoredPage, list[str]] = {}
        for row_id in dict.fromkeys(
            [*saved_ids, *(key for key, row in self.history.rows.items() if row.first_revision)]
        ):
            if (history := self.history.rows.get(row_id)) and (page := self._pages_by_name.get(history.page)):
                ids_by_page.setdefault(page, []).extend([row_id] * (history.fingerprint == page.fingerprint))
        saved_id_set = set(saved_ids)
        for page, row_ids in ids_by_page.items():
            changed_ids = [row_id for row_id in row_ids if row_id not in self._words_by_id]
            # A word that has a row of its own, or had one beside the changed row, is another word.
            words = [word for word, row_id in page.row_ids.items() if row_id not in saved_id_set]
            keys = [self.history.rows[row_id].word_key for row_id in changed_ids]
            for old, new in match_words(keys, list_word_keys(words)).items() if changed_ids else ():
                other = self.history.rows.get(page.row_ids[words[new]])
                if other is None or other.versions[0][0] > self.history.rows[changed_ids[old]].versions[0][0]:
                    self._words_by_id[changed_ids[old]] = page, words[new]

    def _find_word_at_position(self, row: SavedRow) -> tuple[StoredPage, Word] | tuple[None, None]:
        """Return the only word that a row without an ID can describe, as in the tables of earlier releases."""
        name, (x, y) = row.cells.get('page', ''), row.position
        pages = [self._pages_by_name[name]] if name in self._pages_by_name else []
        pages = pages or [
            page for page in self.pages if '?' in name and is_saved_form(name, str(page.name), self.encoding)
        ]
        if len(pages) != 1 or x is None or y is None:
            return None, None
        words = [word for word in pages[0].row_ids if _is_at_center(row, word.boxes[0])]
        if len(words) > 1:
            words = [word for word in words if word.number == parse_integer(row.cells.get('number', ''))]
        # Its polygon may have been adjusted since. The romaji still shows the text that was listed.
        words = words or [
            word
            for word in pages[0].content.words
            for left, top, right, bottom in word.boxes[:1]
            if left <= x <= right and top <= y <= bottom and to_romaji(word.text) == row.cells.get('romaji')
        ]
        return (pages[0], words[0]) if len(words) == 1 else (None, None)

    def list_expected_rows(self, rows: Sequence[SavedRow]) -> list[SavedRow]:
        """Return an empty row, in the table's order, for each current word that the file with `rows` once listed."""
        if revisions := [row.revision for row in rows if row.revision] or [self.history.revision] * (not rows):
            revision = max(revisions)
            expected_rows = [
                SavedRow(0, {}, revision, history, *self._words_by_id[row_id])
                for row_id, history in self.history.rows.items()
                if 0 < history.first_revision <= revision and row_id in self._words_by_id
            ]
        else:
            # Without a revision, only a page whose rows still have their numbers is known to have been listed whole.
            changed_pages = {
                row.page for row in rows if row.word and row.word.number != parse_integer(row.cells.get('number', ''))
            }
            expected_rows = [
                SavedRow(0, {}, page=page, word=word)
                for page in {row.page for row in rows if row.page} - changed_pages
                if 'det_polygons' not in page.record.user_edited_keys
                for word in page.content.words
            ]
        rows_by_word = {row.word: row for row in expected_rows}
        return [rows_by_word[word] for page in self.pages for word in page.content.words if word in rows_by_word]


def _is_at_center(row: SavedRow, box: Sequence[float]) -> bool:
    center = max((box[0] + box[2]) / 2, 0), max((box[1] + box[3]) / 2, 0)
    return all(
        abs((saved or 0) - actual) <= MAX_POSITION_ERROR for saved, actual in zip(row.position, center, strict=True)
    )
