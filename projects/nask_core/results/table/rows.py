"""Loads a directory's pages, and converts their words to the table's rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import IO

from nask_core.errors import InputError
from nask_core.glossary.lookup import LIST_SEPARATOR, Glossary
from nask_core.glossary.romaji import to_romaji
from nask_core.io.generated_files import RECORDS
from nask_core.io.sources import list_files
from nask_core.results.provenance import compute_digest
from nask_core.results.record import COO_READ, PageRecord, load_record
from nask_core.results.reviews.review import Review, Word
from nask_core.results.reviews.reviewed_page import ReviewedPage
from nask_core.results.table.cells import CHECKED
from nask_core.results.table.columns import COLUMNS, Cells

MAX_ALTERNATIVES = 5


@dataclass(frozen=True, eq=False)
class StoredPage:
    """A comic page in an output directory: its `name`, its `record`, and that record's current `content`."""

    name: PurePosixPath
    record: PageRecord
    content: ReviewedPage

    @property
    def fingerprint(self) -> str:
        """Return the fingerprint of the page's image, or '' if the record has none."""
        return self.record.source.fingerprint if self.record.source else ''

    @cached_property
    def row_ids(self) -> dict[Word, str]:
        """Return the ID of each current and deleted word. It depends only on the page and on the word's boxes."""
        row_ids, counts = {}, Counter[str]()
        for word in sorted((*self.content.words, *self.content.deleted_words), key=lambda word: word.number):
            digest = compute_digest([str(self.name), self.fingerprint, word.boxes])
            row_ids[word] = 'fx' + (compute_digest([digest, counts[digest]]) if counts[digest] else digest)[:10]
            counts[digest] += 1
        return row_ids


def iterate_stored_pages(output_directory: Path) -> Iterator[tuple[PurePosixPath, StoredPage | InputError]]:
    """Yield the name of each comic page in `output_directory`, in natural order, with the page or its error."""
    record_directory = output_directory / RECORDS
    for source in list_files(record_directory, ('.json',), _load_page) if record_directory.is_dir() else ():
        name = source.name.with_suffix('')
        try:
            loaded_page = source.read()
        except InputError as error:
            yield name, error
        else:
            if loaded_page is not None:
                yield name, StoredPage(name, *loaded_page)


def _load_page(file: IO[bytes]) -> tuple[PageRecord, ReviewedPage] | None:
    record = load_record(file)
    is_comic = record.command == COO_READ if record.source else 'words' in record.content
    return (record, ReviewedPage.from_record(record)) if is_comic else None


def get_english(word: Word, glossary: Glossary) -> str:
    """Return the user's English for `word`, or else that of `glossary`."""
    return (
        glossary.translate_text(word.text)
        if word.review is None or word.review.english is None
        else word.review.english
    )


def compute_score(word: Word) -> float:
    """Return the minimum, over the regions of `word`, of the detection score times the recognition score."""
    return round(float(min(region.det_score * region.rec_score for region in word.regions)), 3)


def list_alternatives(word: Word) -> list[str]:
    """Return the likeliest other texts of `word`, best first. For a linked word, each differs in one fragment."""
    texts = [region.text for region in word.regions]
    ranks = zip_longest(*([text for text in region.candidates if text != region.text] for region in word.regions))
    alternatives = (
        ''.join([*texts[:index], text, *texts[index + 1 :]])
        for rank in ranks
        for index, text in enumerate(rank)
        if text is not None
    )
    return [text for text in dict.fromkeys(alternatives) if text != word.text][:MAX_ALTERNATIVES]


def to_cells(page: StoredPage, word: Word, glossary: Glossary) -> Cells:
    """Return the row of `word` on `page`, translated by `glossary`, without a revision."""
    review, (left, top, right, bottom) = word.review or Review(), word.regions[0].bounds
    cells = {
        'page': str(page.name),
        'number': str(word.number),
        'text': word.text,
        'romaji': to_romaji(word.text),
        'english': get_english(word, glossary),
        'score': str(compute_score(word)),
        'x': str(max(round((left + right) / 2), 0)),
        'y': str(max(round((top + bottom) / 2), 0)),
        'alternatives': LIST_SEPARATOR.join(list_alternatives(word)),
        'checked': CHECKED * review.checked,
        'conflict': LIST_SEPARATOR.join(review.conflicts),
        'id': page.row_ids[word],
    }
    return cells | {heading: cell for heading, cell in review.notes.items() if heading not in COLUMNS}
