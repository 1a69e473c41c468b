"""Renders the table, and the list of the words that were deleted from it."""

import csv
import io
from collections.abc import Sequence
from pathlib import PurePosixPath

from nask_core.errors import InputError
from nask_core.glossary.lookup import Glossary
from nask_core.io.text_parsing import escape_formula
from nask_core.results.table.columns import COLUMNS, NUMERIC_COLUMNS, Cells, label_rows, select_editable_cells
from nask_core.results.table.history import RowHistory, TableHistory
from nask_core.results.table.parsing import parse_table
from nask_core.results.table.rows import StoredPage, to_cells

DELETED_REVISION = 'deleted'  # marks a row that was copied from the list of deleted words

Pages = Sequence[tuple[PurePosixPath, StoredPage | InputError]]


def render_table(pages: Pages, glossary: Glossary, history: TableHistory, previous_content: bytes) -> bytes:
    """Return the CSV file for `pages`, translated by `glossary`, and add it to `history`.

    A page whose record is invalid keeps its rows from `previous_content`, the file that was generated last.
    """
    invalid_names = {str(name) for name, page in pages if isinstance(page, InputError)}
    previous_rows = label_rows(parse_table(previous_content).rows, {}).values() if invalid_names else ()
    rows, versions = [], {}
    for name, page in pages:
        if isinstance(page, InputError):
            rows += [cells for cells in previous_rows if cells['page'] == str(name)]
            continue
        for word in page.content.words:
            rows.append(cells := to_cells(page, word, glossary))
            empty_history = RowHistory(str(name), page.fingerprint, list(map(list, word.boxes)))
            versions[cells['id']] = (
                empty_history,
                {column: cell for column, cell in select_editable_cells(cells).items() if cell},
            )
    history.add_revision(versions, invalid_names)
    return _encode_rows(
        [
            cells | {'revision': str(history.get_row_revision(cells['id']))} if cells.get('id') in versions else cells
            for cells in rows
        ],
        _list_columns(pages),
    )


def render_deleted_words(pages: Pages, glossary: Glossary) -> bytes | None:
    """Return a CSV file of the deleted words of `pages`, translated by `glossary`, or None if there are none."""
    rows = [
        to_cells(page, word, glossary) | {'revision': DELETED_REVISION}
        for _, page in pages
        if isinstance(page, StoredPage)
        for word in page.content.deleted_words
    ]
    return _encode_rows(rows, _list_columns(pages)) if rows else None


def _list_columns(pages: Pages) -> list[str]:
    """Return `COLUMNS`, followed by the user's own."""
    words = (word for _, page in pages if isinstance(page, StoredPage) for word in page.row_ids)
    return [*dict.fromkeys([*COLUMNS, *(heading for word in words if word.review for heading in word.review.notes)])]


def _encode_rows(rows: Sequence[Cells], columns: Sequence[str]) -> bytes:
    """Return the CSV file, with the byte order mark that Excel needs to detect UTF-8."""
    buffer = io.StringIO()
    columns = [*dict.fromkeys([*columns, *(column for cells in rows for column in cells)])]
    buffer.write(','.join(COLUMNS) + ',' * (len(columns) > len(COLUMNS)))
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)  # inside quotes, no other delimiter can start a cell
    writer.writerow(map(escape_formula, columns[len(COLUMNS) :]))
    writer.writerows([_to_value(column, cells.get(column, '')) for column in columns] for cells in rows)
    return buffer.getvalue().encode('utf-8-sig', errors='backslashreplace')


def _to_value(column: str, cell: str) -> str | float:
    if column in NUMERIC_COLUMNS and cell.lstrip('-').replace('.', '', 1).isdecimal():
        return float(cell) if '.' in cell else int(cell)
    return escape_formula(cell)
