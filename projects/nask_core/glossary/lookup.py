"""Lookup of sound effects in the built-in glossary and in a user's."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path

from nask_core.errors import InputError
from nask_core.glossary.normalization import list_normalized_forms
from nask_core.io.text_parsing import read_text, unescape_formula

BUILTIN_GLOSSARY_PATH = Path(__file__).with_name('effects.csv')
MAX_BYTES = 2**24
COLUMNS = 'text', 'english', 'meaning'
SEPARATORS = '\t,;'
LIST_SEPARATOR = ' | '  # between the senses of a word, and between the items of the table's other cells
_MEANING_PATTERN = re.compile(r' \([^()]*\)$')


def read_glossary(path: str | os.PathLike, notify: Callable[[str], object] | None = None) -> dict[str, str]:
    """Return each text's senses, as 'english (meaning) | ...', from the CSV or TSV file at `path`.

    Rows conflict if they give a text different English, and no distinct meanings. All are kept as senses, and `notify`
    receives a message. A row without English is skipped.
    """
    content = read_text(Path(path), MAX_BYTES).strip()
    separator = min(SEPARATORS, key=lambda candidate: (content + candidate).index(candidate))
    try:
        reader = csv.reader(io.StringIO(content, newline=''), delimiter=separator, strict=separator != '\t')
        numbered_rows = [
            (number, [unescape_formula(cell).strip() for cell in row])
            for number, row in enumerate(reader, 1)
            if any(row)
        ]
    except csv.Error as error:
        raise InputError(f'{path}: invalid CSV: {error}') from error
    header = [cell.casefold() for cell in numbered_rows[0][1]] if numbered_rows else []
    has_header = 'english' in header
    if len(header) < 2 or content[0] in '[{' or has_header != ('text' in header):
        raise InputError(f'{path}: a glossary must be a CSV file with the columns text and english')
    spellings: dict[str, str] = {}  # the first one, by its NFKC form
    row_numbers: dict[str, dict[str, int]] = {}  # by text, then by sense
    for number, row in numbered_rows[has_header:]:
        cells = dict(zip(header if has_header else COLUMNS, row, strict=False))
        text, english, meaning = (cells.get(column, '') for column in COLUMNS)
        if text and english:
            senses = row_numbers.setdefault(spellings.setdefault(unicodedata.normalize('NFKC', text), text), {})
            senses.setdefault(f'{english} ({meaning})' if meaning else english, number)
    for text, senses in row_numbers.items():
        meanings = {_split_sense(sense)[1].casefold() for sense in senses}
        if notify and len(senses) > 1 and ('' in meanings or len(meanings) < len(senses)):
            rows = ', '.join(f'"{sense}" in row {number}' for sense, number in senses.items())
            notify(f'{path}: conflicting rows for {text}: {rows}; all are listed, so delete one or give each a meaning')
    return {text: LIST_SEPARATOR.join(senses) for text, senses in row_numbers.items()}


def _split_sense(sense: str) -> tuple[str, str]:
    """Return the sound of `sense`, and its parenthesized meaning or ''."""
    sound = _MEANING_PATTERN.sub('', sense)
    return sound, sense[len(sound) :]


@cache
def _load_builtin_entries() -> dict[str, str]:
    return {list_normalized_forms(text)[0]: english for text, english in read_glossary(BUILTIN_GLOSSARY_PATH).items()}


class Glossary:
    """Translates sound effects by the entry with the closest spelling.

    Args:
        user_entries: English by text. These take precedence over equally close built-in entries.
    """

    def __init__(self, user_entries: Mapping[str, str] | None = None) -> None:
        self.user_entries = dict(user_entries or {})
        self._english_by_text = {
            unicodedata.normalize('NFKC', text): english for text, english in self.user_entries.items()
        }

    @cached_property
    def _english_by_form(self) -> dict[str, str]:
        normalized_entries = [
            (forms, english) for text, english in self.user_entries.items() if (forms := list_normalized_forms(text))
        ]
        loose_entries = {form: english for forms, english in normalized_entries for form in forms}
        closest_entries = {forms[0]: english for forms, english in normalized_entries}
        return loose_entries | _load_builtin_entries() | closest_entries

    def translate_text(self, text: str) -> str:
        """Return the English for `text`, or '' if neither glossary has it."""
        matches = (self._english_by_form[form] for form in list_normalized_forms(text) if form in self._english_by_form)
        return self._english_by_text.get(unicodedata.normalize('NFKC', text)) or next(matches, '')

    def extract_sound(self, english: str, text: str) -> str:
        """Return the `english` of the word `text` as it is lettered: without a glossary's meanings and other senses."""
        senses = self.translate_text(text).split(LIST_SEPARATOR)
        sense = english.split(LIST_SEPARATOR)[0] if english.split(LIST_SEPARATOR)[-1] in senses else english
        sound, meaning = _split_sense(sense)
        return sound if meaning in {_split_sense(other)[1] for other in senses} else sense
