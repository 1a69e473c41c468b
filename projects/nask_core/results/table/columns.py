"""The table's columns, and how they are recognized after a user has moved or renamed them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from nask_core.errors import InputError

TABLE_FILE_NAME = 'effects.csv'
# `id` is last, so that a row that is cut short has none.
COLUMNS = (
    'page',
    'number',
    'text',
    'romaji',
    'english',
    'score',
    'x',
    'y',
    'alternatives',
    'checked',
    'conflict',
    'revision',
    'id',
)
NUMERIC_COLUMNS = 'number', 'score', 'x', 'y', 'revision'
EDITABLE_COLUMNS = 'text', 'english', 'checked', 'conflict'
ID_PATTERN = re.compile('fx[0-9a-f]{10}')
MAX_COLUMNS = 200

Cells = dict[str, str]  # by column


def select_editable_cells(cells: Cells) -> Cells:
    """Return the entries of `cells` that an import reads: those of the editable columns and of the user's own."""
    return {column: cell for column, cell in cells.items() if column in EDITABLE_COLUMNS or column not in COLUMNS}


def label_rows(rows: Sequence[list[str]], listed_rows: Mapping[str, Cells]) -> dict[int, Cells]:
    """Return the cells of each row of data in `rows`, by its 1-based number. A row that is cut short has fewer.

    `listed_rows` has the expected cells by ID, by which a renamed column is recognized.
    """
    rows_by_number = {number: row for number, row in enumerate(rows, 1) if any(row)}
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=0)
    if width > MAX_COLUMNS:
        raise InputError(f'has {width} columns, and the limit is {MAX_COLUMNS}')
    # A sort may have moved the header, and a user may have put a title above it.
    header_number = max(
        (number for number, row in rows_by_number.items() if not any(map(ID_PATTERN.fullmatch, row))),
        key=lambda number: (
            len({*map(_normalize_heading, rows_by_number[number])} & {*COLUMNS}),
            sum(map(bool, rows_by_number[number])),
        ),
        default=None,
    )
    header = list(COLUMNS) if header_number is None else rows_by_number.pop(header_number)
    header = [*header, *[''] * width][:width]
    columns = _identify_columns(header, list(rows_by_number.values()), listed_rows)
    if width and 'id' not in columns and not {'page', 'x', 'y'} <= {*columns}:
        raise InputError('has neither the column id, nor page, x and y')
    return {number: dict(zip(columns, row, strict=False)) for number, row in rows_by_number.items()}


def _normalize_heading(heading: str) -> str:
    return unicodedata.normalize('NFKC', heading).casefold()


def _identify_columns(header: list[str], rows: Sequence[list[str]], listed_rows: Mapping[str, Cells]) -> list[str]:
    """Return a unique name for each entry of `header`: one of `COLUMNS`, or the user's own heading."""
    headings = list(map(_normalize_heading, header))
    indices = {column: headings.index(column) for column in COLUMNS if column in headings}
    rows = [row for row in rows if len(row) >= len(header)]

    def claim_column(column: str, expected_cells: Sequence[str]) -> None:
        free_indices = [index for index in range(len(header)) if index not in indices.values()]
        counts = {
            index: sum(bool(cell) and row[index] == cell for row, cell in zip(rows, expected_cells, strict=True))
            for index in free_indices
        }
        if column not in indices and counts and 2 * max(counts.values()) > sum(map(bool, expected_cells)):
            indices[column] = max(counts, key=counts.__getitem__)

    claim_column('id', [next(filter(ID_PATTERN.fullmatch, row), '') for row in rows])
    expected_rows = [listed_rows.get(row[indices['id']], {}) if 'id' in indices else {} for row in rows]
    for column in COLUMNS:
        claim_column(column, [cells.get(column, '') for cells in expected_rows])
    # A renamed column whose cells are all new is recognized by its position, if no column has moved.
    if 'y' in indices and all(COLUMNS[index : index + 1] == (column,) for column, index in indices.items()):
        indices = {column: index for index, column in enumerate(COLUMNS[: max(indices.values()) + 1])}
    names = {index: column for column, index in indices.items()}
    for index, heading in enumerate(header):
        if index not in names:
            is_taken = not heading or heading in names.values() or headings[index] in COLUMNS
            names[index] = f'{heading or "column"} {index + 1}' if is_taken else heading
    return [names[index] for index in range(len(header))]
