"""The page record: one page's result as JSON, with its provenance. This is its only parser and serializer."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from nask_core.annotations.schema import MAX_COORDINATE, to_points
from nask_core.errors import InputError
from nask_core.io.atomic_write import encode_json, write_atomically
from nask_core.io.sources import build_file_entry
from nask_core.io.text_parsing import get_field, parse_json
from nask_core.results.provenance import CorrectionsOrigin, SourceIdentity, compute_digest
from nask_core.structures.comic_result import CANDIDATES_KEY
from nask_core.structures.page import Chain, Page, parse_links

PROVENANCE_KEY = 'provenance'
LINES_KEY = 'lines'
IGNORED_KEY = 'ignored_polygons'
REVIEWS_KEY = 'word_reviews'
POLYGON_KEYS = 'polygons', 'det_polygons'
RESULT_KEYS = frozenset(
    ['width', 'height', *POLYGON_KEYS, 'scores', 'det_scores', 'rec_texts', 'rec_scores', 'links', 'words', IGNORED_KEY]
)
AUXILIARY_KEYS = frozenset([CANDIDATES_KEY, REVIEWS_KEY])  # changing one is not an edit of the result
MAX_RECORD_BYTES = 2**26
MAX_REGIONS = 3000  # the detector's limit; the fullest page of COO has 82

# The commands that own records. `coo link` writes the same kind of record as `coo read`.
NASK_DETECT, NASK_READ, COO_READ = 'nask detect', 'nask read', 'coo read'


@dataclass(frozen=True)
class PageRecord:
    """The JSON of one page. Users edit these files, so each field is validated when it is parsed.

    Attributes:
        content: Every key except the provenance.
        source: The input of the result, or None if the file has no provenance.
        written_digests: The digest of each key's value as a command wrote it.
        corrected_keys: The keys that a command wrote from a user's corrections in another file.
        origin: That file, if it is known.
        joined_word_digests: The digest of each word whose text a command joined from the texts of its regions.
    """

    content: dict[str, Any]
    source: SourceIdentity | None = None
    written_digests: dict[str, Any] = field(default_factory=dict)
    corrected_keys: tuple[str, ...] = ()
    origin: CorrectionsOrigin | None = None
    joined_word_digests: tuple[str, ...] = ()

    @classmethod
    def from_result(
        cls,
        content: dict[str, Any],
        source: SourceIdentity | None,
        edited_keys: Collection[str] = (),
        corrected_keys: tuple[str, ...] = (),
    ) -> 'PageRecord':
        """Return a new record of `content`, computed from `source` and from the corrections to `corrected_keys`.

        The `edited_keys` get no digest, so they still count as edited when the record is read again.
        """
        digests = {key: compute_digest(value) for key, value in content.items() if key not in edited_keys}
        if CANDIDATES_KEY in content:
            digests[CANDIDATES_KEY] = _compute_candidates_digest(content)
        joined_word_digests = tuple(
            compute_digest(word)
            for word in content.get('words', ())
            if word['text'] == ''.join(content['rec_texts'][index] for index in word['regions'])
        )
        return cls(content, source, digests, corrected_keys, joined_word_digests=joined_word_digests)

    @classmethod
    def from_json(cls, value: Any) -> 'PageRecord':
        """Return the record in the decoded JSON `value`. A malformed provenance is treated as a custom field."""
        if not isinstance(value, dict):
            raise InputError(f'a page must be a JSON object, not {type(value).__name__}')
        match value.get(PROVENANCE_KEY):
            case {'source': str(name), 'fingerprint': str(fingerprint), 'written': dict(digests)}:
                content = {key: entry for key, entry in value.items() if key != PROVENANCE_KEY}
                provenance = value[PROVENANCE_KEY]
                orientation = provenance.get('orientation')
                return cls(
                    content,
                    SourceIdentity(name, fingerprint, int(orientation) if orientation in range(1, 9) else None),
                    digests,
                    tuple(map(str, get_field(provenance, 'corrected', list, []))),
                    _parse_origin(provenance.get('corrected_from')),
                    tuple(map(str, get_field(provenance, 'joined', list, []))),
                )
        return cls(dict(value))

    def to_json(self) -> dict[str, Any]:
        """Return the content, followed by the provenance if the source is known."""
        if self.source is None:
            return self.content
        provenance: dict[str, Any] = {
            'source': self.source.name,
            'fingerprint': self.source.fingerprint,
            'written': self.written_digests,
        }
        if self.source.orientation is not None:
            provenance['orientation'] = self.source.orientation
        if self.joined_word_digests:
            provenance['joined'] = list(self.joined_word_digests)
        if self.corrected_keys:
            provenance['corrected'] = list(self.corrected_keys)
        if self.origin:
            provenance['corrected_from'] = self.origin._asdict()
        return {**self.content, PROVENANCE_KEY: provenance}

    def is_edited(self, key: str) -> bool:
        """Return whether `key` is missing or differs from the value that a command wrote."""
        return key not in self.content or compute_digest(self.content[key]) != self.written_digests.get(key)

    @cached_property
    def edited_keys(self) -> set[str]:
        """Return the keys that were changed or deleted in this file: every result key, if it has no provenance."""
        keys = self.written_digests.keys() | (RESULT_KEYS & self.content.keys())
        return set(filter(self.is_edited, keys - AUXILIARY_KEYS))

    @property
    def user_edited_keys(self) -> set[str]:
        """Return the keys that a user edited: in this file, in the table or in a file of corrections."""
        return self.edited_keys.union(self.corrected_keys, [REVIEWS_KEY] if self.content.get(REVIEWS_KEY) else [])

    def has_origin(self, origin: CorrectionsOrigin | None) -> bool:
        """Return whether this record's corrections came from the same directory as `origin`."""
        return bool(self.origin and origin and self.origin.directory == origin.directory)

    def has_edits_of(self, other: 'PageRecord') -> bool:
        """Return whether this record has the same value as `other` for each key that a user edited in `other`."""
        return all(self.content.get(key) == other.content.get(key) for key in other.user_edited_keys)

    @property
    def custom_fields(self) -> dict[str, Any]:
        """Return the fields that are not part of a command's result."""
        result_keys = RESULT_KEYS | {LINES_KEY} if self.has_lines else RESULT_KEYS
        return {key: value for key, value in self.content.items() if key not in result_keys | AUXILIARY_KEYS}

    @property
    def command(self) -> str:
        """Return the command that owns this record, which must have a provenance."""
        return NASK_READ if self.has_lines else NASK_DETECT if 'polygons' in self.written_digests else COO_READ

    @property
    def size(self) -> tuple[float, float] | None:
        """Return the image's width and height in pixels, or None unless both are valid numbers."""
        size: Any = self.content.get('width'), self.content.get('height')
        is_valid = all(isinstance(side, int | float | np.number) and 0 < side < MAX_COORDINATE for side in size)
        return size if is_valid else None

    @property
    def has_lines(self) -> bool:
        """Return whether `nask read` wrote `lines`. In another command's record, that key is a custom field."""
        return LINES_KEY in self.written_digests and 'words' not in self.written_digests

    @property
    def plain_text(self) -> bytes | None:
        """Return the content of the page's text file, or None if `lines` is absent or edited."""
        if not self.has_lines or self.is_edited(LINES_KEY):
            return None
        return ''.join(f'{line["text"]}\n' for line in self.content[LINES_KEY]).encode(errors='backslashreplace')

    @property
    def polygons_key(self) -> str:
        """Return `det_polygons` for a record with texts, and `polygons` for a detector's, as in MMOCR."""
        return 'det_polygons' if 'det_polygons' in self.content else 'polygons'

    @property
    def scores_key(self) -> str:
        """Return the key of the detection scores that belong to `polygons_key`."""
        return 'det_scores' if 'det_polygons' in self.content else 'scores'

    def parse_polygon(self, index: int) -> np.ndarray:
        """Return the (n, 2) pixel coordinates of region `index`."""
        try:
            return to_points(self.content[self.polygons_key][index])
        except InputError as error:
            raise InputError(f'polygon {index}: {error}') from error

    def parse_polygons(self) -> list[np.ndarray]:
        """Return the (n, 2) pixel coordinates of every region, for a page with at most `MAX_REGIONS`."""
        polygons = self.content.get(self.polygons_key)
        if not isinstance(polygons, list | tuple | np.ndarray):
            raise InputError(f'needs a list of at most {MAX_REGIONS} polygons')
        if len(polygons) > MAX_REGIONS:
            raise InputError(f'has {len(polygons)} regions, and a page may have {MAX_REGIONS}')
        return [self.parse_polygon(index) for index in range(len(polygons))]

    def parse_ignored_polygons(self) -> list[np.ndarray]:
        """Return the (n, 2) pixel coordinates of each region that a user marked as ignored."""
        try:
            return PageRecord({'polygons': get_field(self.content, IGNORED_KEY, default=[])}).parse_polygons()
        except InputError as error:
            raise InputError(f'{IGNORED_KEY}: {error}') from error

    def parse_region_values(
        self, key: str, value_type: Any, region_count: int, unchanged_count: int | None, default: Any
    ) -> list:
        """Return the list under `key`, with an instance of `value_type` for each of `region_count` regions.

        A list that covers only the first `unchanged_count` regions is padded with `default`.
        """
        values = self.content[key]
        has_valid_length = isinstance(values, list) and len(values) in (region_count, unchanged_count)
        if not has_valid_length or not all(isinstance(value, value_type) for value in values):
            hint = '; a region with an empty text is recognized again' if key == 'rec_texts' else ''
            raise InputError(f'{key} must have an entry for each of the {region_count} polygons{hint}')
        return values + [default] * (region_count - len(values))

    def parse_candidates(self) -> list[list[str]]:
        """Return the likeliest texts of the first regions, or an empty list if they or their polygons were edited."""
        candidates, polygons = self.content.get(CANDIDATES_KEY), self.content.get('det_polygons')
        if not (isinstance(candidates, list) and isinstance(polygons, list)):
            return []
        return (
            candidates if _compute_candidates_digest(self.content) == self.written_digests.get(CANDIDATES_KEY) else []
        )

    def parse_links(self, region_count: int) -> tuple[Chain, ...]:
        """Return `links`, as chains of indices below `region_count`. A missing key gives none."""
        return parse_links(self.content.get('links', []), region_count)

    def parse_words(self, region_count: int) -> list[dict[str, Any]]:
        """Return `words`, each with a `text` and `regions` below `region_count`. A missing key gives none."""
        words = self.content.get('words', [])
        if not isinstance(words, list) or not all(_is_valid_word(word, region_count) for word in words):
            raise InputError(f'each of the edited words needs a text, and regions with indices below {region_count}')
        return words

    def to_page(self, image_path: Path | None = None) -> Page:
        """Return the regions, texts and size as a `Page` without links, whose image is at `image_path`."""
        if not {'det_polygons', 'rec_texts'} <= self.content.keys():
            raise InputError('a page needs det_polygons and rec_texts')
        polygons, texts = self.content['det_polygons'], self.content['rec_texts']
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise InputError('rec_texts must be a list of strings')
        if not isinstance(polygons, list | tuple | np.ndarray) or len(polygons) != len(texts):
            raise InputError(f'det_polygons must be a list with a polygon for each of the {len(texts)} texts')
        img_path = str(image_path) if image_path else None
        return Page(tuple(self.parse_polygons()), tuple(texts), self.size, img_path=img_path)

    def iterate_regions(self) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """Yield the (n, 2) vertices, raw text and raw score of each region, without the `MAX_REGIONS` limit.

        Scores default to 1. Texts are None unless there is one for each polygon.
        """
        region_count = len(get_field(self.content, self.polygons_key, list))
        scores = get_field(self.content, self.scores_key, list, [1] * region_count)
        if len(scores) != region_count:
            raise InputError('needs one score for each polygon, or none')
        texts = get_field(self.content, 'rec_texts', list, [])
        for index, score in enumerate(scores):
            yield self.parse_polygon(index), texts[index] if len(texts) == region_count else None, score


def _compute_candidates_digest(content: dict[str, Any]) -> str:
    return compute_digest([content[CANDIDATES_KEY], content['det_polygons'][: len(content[CANDIDATES_KEY])]])


def _parse_origin(value: Any) -> CorrectionsOrigin | None:
    match value:
        case {'directory': str(directory), 'digest': str(digest)}:
            return CorrectionsOrigin(directory, digest)
    return None


def _is_valid_word(word: Any, region_count: int) -> bool:
    match word:
        case {'text': str(), 'regions': [_, *_] as regions}:
            return all(type(index) is int and 0 <= index < region_count for index in regions)
    return False


def load_record(file: IO[bytes]) -> PageRecord:
    """Return the record in the open `file`, which must be JSON with only finite numbers."""
    content = file.read(MAX_RECORD_BYTES + 1)
    if len(content) > MAX_RECORD_BYTES:
        raise InputError(f'larger than {MAX_RECORD_BYTES // 2**20} MiB, the limit for a page record')
    return PageRecord.from_json(parse_json(content, finite=True))


def read_record(path: Path) -> PageRecord:
    """Return the record at `path`, or raise an `InputError` that names the file."""
    return build_file_entry(path).to_source(load_record).read()


def write_record(path: Path, record: PageRecord) -> bytes:
    """Write `record` to `path` atomically, and return the file's content."""
    content = encode_json(record.to_json())
    write_atomically(path, content)
    return content
