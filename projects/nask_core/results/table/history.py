"""What each revision of the table listed, against which a saved file is compared.

A spreadsheet may save a copy that it opened several runs ago. Each row therefore names its revision, and a cell counts
as edited only if it differs from that revision's.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from nask_core.results.reviews.matching import WordKey
from nask_core.results.table.columns import Cells


@dataclass
class RowHistory:
    """The history of one row.

    Attributes:
        page, fingerprint: The name of its page, and the fingerprint of that page's image.
        boxes: The bounding box of each of its regions.
        first_revision: The revision since which it has been listed, or 0 if it no longer is.
        versions: Each revision that changed its editable cells, with those cells. The latest is last.
        imported_revision, imported_cells: The revision of the row whose edits were imported last, and those edits.
    """

    page: str
    fingerprint: str
    boxes: list[list[float]]
    first_revision: int = 0
    versions: list[tuple[int, Cells]] = field(default_factory=list)
    imported_revision: int = 0
    imported_cells: Cells = field(default_factory=dict)

    @property
    def word_key(self) -> WordKey:
        """Return the key of the word, as it was last listed."""
        return WordKey(tuple(map(tuple, self.boxes)), self.versions[-1][1].get('text', '') if self.versions else '')

    def get_cells(self, revision: int) -> Cells | None:
        """Return the editable cells that `revision` listed, or None if it precedes the row."""
        return next((cells for number, cells in reversed(self.versions) if number <= revision), None)


@dataclass
class TableHistory:
    """The history of a directory's table.

    Attributes:
        revision: The number of the latest revision, from 1.
        addition_revision: The latest revision that added a row to a page that was already listed.
        rows: By ID.
    """

    revision: int = 0
    addition_revision: int = 0
    rows: dict[str, RowHistory] = field(default_factory=dict)

    @classmethod
    def from_json(cls, value: Any) -> 'TableHistory':
        """Return the history in the JSON `value`, or an empty one if it is malformed."""
        try:
            rows = {row_id: _parse_row(row) for row_id, row in value['rows'].items()}
            return cls(int(value['revision']), int(value['addition_revision']), rows)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            return cls()

    def to_json(self) -> dict[str, Any]:
        """Return the history as JSON."""
        return asdict(self)

    def add_revision(self, rows: Mapping[str, tuple[RowHistory, Cells]], unchanged_pages: Collection[str]) -> None:
        """Record that the table now lists `rows`, and the previous rows of `unchanged_pages`.

        `rows` has, by ID, an empty history and the editable cells. If nothing has changed, no revision is added.
        """
        revision, listed_pages = self.revision + 1, {history.page for history in self.rows.values()}
        for row_id, history in self.rows.items():
            if row_id not in rows and history.page not in unchanged_pages:
                history.first_revision = 0
        for row_id, (empty_history, cells) in rows.items():
            history = self.rows.setdefault(row_id, empty_history)
            if not history.first_revision:
                history.first_revision = self.revision = revision
                self.addition_revision = revision if history.page in listed_pages else self.addition_revision
            if history.get_cells(revision) != cells:
                history.versions.append((revision, cells))
                self.revision = revision

    def get_row_revision(self, row_id: str) -> int:
        """Return the revision to show in the row `row_id`: the latest that changed it, or `addition_revision`."""
        # The other rows thus show that a file once had an added row, even after that row is deleted.
        return max(self.rows[row_id].versions[-1][0], self.addition_revision)


def _parse_row(row: dict[str, Any]) -> RowHistory:
    return RowHistory(
        str(row['page']),
        str(row['fingerprint']),
        [[float(value) for value in (left, top, right, bottom)] for left, top, right, bottom in row['boxes']],
        int(row['first_revision']),
        [(int(revision), _parse_cells(cells)) for revision, cells in row['versions']],
        int(row['imported_revision']),
        _parse_cells(row['imported_cells']),
    )


def _parse_cells(cells: dict[str, Any]) -> Cells:
    return {column: str(cell) for column, cell in cells.items()}
