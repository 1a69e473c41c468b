"""A word with the values that a user entered for it in the table, and its JSON in a page record."""

from dataclasses import dataclass, field
from typing import Any

from nask_core.annotations.schema import to_points
from nask_core.errors import InputError
from nask_core.io.text_parsing import get_field, to_number
from nask_core.results.record import MAX_REGIONS, REVIEWS_KEY, PageRecord

# How a word left its page: its row was deleted, its text was set to `###`, or an editor removed its regions.
ROW_DELETED, IGNORED, SHAPE_DELETED = 'row', 'ignored', 'shape'

Box = tuple[float, ...]  # the minimum x and y, then the maximum x and y, in pixels


@dataclass
class Region:
    """One fragment of a word, with everything that a record stores for it."""

    polygon: list[float]  # a flat x, y list
    text: str = ''
    det_score: float = 1.0
    rec_score: float = 1.0
    candidates: list[str] = field(default_factory=list)

    @property
    def bounds(self) -> Box:
        """Return the exact bounding box."""
        x_values, y_values = self.polygon[::2], self.polygon[1::2]
        return min(x_values), min(y_values), max(x_values), max(y_values)

    @property
    def box(self) -> Box:
        """Return the rounded bounding box, which identifies the region whichever vertex an editor saves first."""
        return tuple(round(float(value), 1) for value in self.bounds)


@dataclass
class Review:
    """A user's entries for one occurrence of a word.

    Attributes:
        english: The translation, or None to use the glossary's.
        checked: Whether the user has confirmed the word.
        notes: The cells of the user's own columns, by heading.
        conflicts: The values from other edits that were not applied, each as `column: value`.
        replaced_texts: The texts that the table's corrections replaced, oldest first.
        restore_count: The number of times that the word was restored after a deletion.
    """

    english: str | None = None
    checked: bool = False
    notes: dict[str, str] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    replaced_texts: list[str] = field(default_factory=list)
    restore_count: int = 0

    def add_conflict(self, column: str, value: str) -> None:
        """Keep `value` as another edit of `column`."""
        if (conflict := f'{column}: {value}') not in self.conflicts:
            self.conflicts.append(conflict)


@dataclass(eq=False)
class Word:
    """One occurrence of a sound effect.

    Attributes:
        text: Its whole text.
        regions: Its fragments, in reading order.
        number: Its 1-based position in the page's reading order.
        review: The user's entries, or None if its row was never edited.
        deletion: How it left its page, or None if it is on it.
        is_corrected: Whether a user gave its text.
    """

    text: str
    regions: list[Region]
    number: int
    review: Review | None = None
    deletion: str | None = None
    is_corrected: bool = False

    @property
    def boxes(self) -> tuple[Box, ...]:
        """Return the bounding box of each region."""
        return tuple(region.box for region in self.regions)

    @property
    def is_confirmed(self) -> bool:
        """Return whether a user has checked the word or corrected its text."""
        return self.is_corrected or (self.review is not None and self.review.checked)

    def get_review(self) -> Review:
        """Return the word's review, which is created if it has none."""
        self.review = self.review or Review()
        return self.review

    def to_json(self) -> dict[str, Any]:
        """Return the word as an entry of a record's reviews, with its regions, so that a deletion can be undone."""
        defaults = vars(Review())
        entries = {key: value for key, value in vars(self.review or Review()).items() if value != defaults[key]}
        deletion = {'deletion': self.deletion} if self.deletion else {}
        regions = [vars(region) for region in self.regions]
        return {'text': self.text, **entries, **deletion, 'number': self.number, 'regions': regions}


def parse_reviewed_words(record: PageRecord | None) -> list[Word]:
    """Return the words in the reviews of `record`, as they were when it was written."""
    try:
        entries = get_field(record.content, REVIEWS_KEY, list, []) if record else []
        if len(entries) > MAX_REGIONS:
            raise InputError(f'has {len(entries)} entries, and a page may have {MAX_REGIONS}')
        return [_parse_word(entry) for entry in entries]
    except InputError as error:
        raise InputError(f'{REVIEWS_KEY}: {error}') from error


def _parse_word(entry: Any) -> Word:
    review = Review(
        get_field(entry, 'english', str, None),
        bool(entry.get('checked')),
        {heading: str(cell) for heading, cell in get_field(entry, 'notes', dict, {}).items()},
        _parse_strings(entry, 'conflicts'),
        _parse_strings(entry, 'replaced_texts'),
        int(to_number(entry.get('restore_count', 0), 'restore_count')),
    )
    if not (regions := [_parse_region(region) for region in get_field(entry, 'regions', list)]):
        raise InputError('each entry needs a region')
    number = int(to_number(entry.get('number', 1), 'number'))
    text, deletion = get_field(entry, 'text', str), get_field(entry, 'deletion', str, None)
    return Word(text, regions, number, review, deletion, bool(review.replaced_texts))


def _parse_region(entry: Any) -> Region:
    return Region(
        to_points(get_field(entry, 'polygon')).ravel().tolist(),
        get_field(entry, 'text', str, ''),
        to_number(entry.get('det_score', 1), 'det_score'),
        to_number(entry.get('rec_score', 1), 'rec_score'),
        _parse_strings(entry, 'candidates'),
    )


def _parse_strings(entry: dict[str, Any], key: str) -> list[str]:
    return [str(value) for value in get_field(entry, key, list, [])]
