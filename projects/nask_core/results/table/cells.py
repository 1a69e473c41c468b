"""Tells a user's edit of a cell from the changes that a spreadsheet makes when it opens and saves a file."""

import re
import unicodedata

from nask_core.results.table.parsing import KANA_PATTERN

CHECKED, DELETE = 'x', 'delete'
# Spreadsheets write TRUE and FALSE in the language of their interface.
_TRUE_CELLS = (
    'x 1 y yes true ok done checked v o ✓ ✔ ☑ ✅ ○ \u3007 ◯ 済 はい 是 ja oui si sí sim да wahr vrai verdadero vero '
    'verdadeiro waar истина prawda pravda sant sand sann tosi igaz doğru'
)
_FALSE_CELLS = (
    '0 n no false - ☐ いいえ 否 nein non não нет falsch faux falso onwaar ложь fałsz nepravda falskt falsk usann '
    'epätosi hamis yanliş'
)
_MARK_BY_CELL = {
    **dict.fromkeys(_TRUE_CELLS.split(), CHECKED),
    **dict.fromkeys(['', *_FALSE_CELLS.split()], ''),
    **dict.fromkeys([DELETE, 'deleted'], DELETE),
}
_MONTHS = 'jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz]'
_CONVERTIBLE_PATTERN = re.compile(
    rf'(?=.*\d)(?:[\d\s.,:/%$€£¥()+\-年月日]|e(?=[+\-\d])|[ap]m|(?:{_MONTHS})[a-z]*(?![a-z]))+', re.IGNORECASE
)
_ERROR_PATTERN = re.compile(r'#[A-Z\u0410-\u042f/0]+[?!]|#N/A|#¿NOMBRE\?|Err:\d+')
_GARBLED_PATTERN = re.compile(r'[?_\x80-\u024f\u0400-\u04ff\u4e00-\u9fff\uff61-\uff9f]')
_INTEGER_PATTERN = re.compile(r"(\d{1,3}(?:[.,\s']\d{3})+|\d+)(?:[.,]0{1,2})?")
MAX_CONVERTIBLE_LENGTH = 40


def parse_integer(cell: str) -> int | None:
    """Return the whole number in `cell`, which may have digit groups or a decimal part of zeros, or None."""
    match = _INTEGER_PATTERN.fullmatch(cell[:MAX_CONVERTIBLE_LENGTH])
    return int(re.sub(r'\D', '', match[1])) if match else None


def parse_mark(cell: str) -> str | None:
    """Return the meaning of a `cell` of the column `checked`: `CHECKED`, `DELETE` or '', or None if it has none."""
    return _MARK_BY_CELL.get(re.sub('[.,]0+$|\ufe0f', '', unicodedata.normalize('NFKC', cell).lower()))


def is_saved_form(cell: str, listed_cell: str, encoding: str) -> bool:
    """Return whether a spreadsheet may save `listed_cell` as `cell`, in `encoding`, without any edit."""
    if cell == listed_cell or unicodedata.normalize('NFC', cell) == listed_cell:
        return True
    if listed_cell.lower() in ('true', 'false'):
        return parse_mark(cell) == parse_mark(listed_cell) and len(cell) > 3
    if _is_convertible(listed_cell) and _is_convertible(cell):
        # Dates have too many formats to compare. Only a change from one whole number to another is an edit.
        numbers = parse_integer(cell), parse_integer(listed_cell)
        return None in numbers or numbers[0] == numbers[1] or len(listed_cell) > 15
    # A code page replaces a character that it lacks with a question mark or with a similar character.
    units = ''.join(character * (1 + (character > '\uffff')) for character in listed_cell)
    listed_cell = units if len(cell) == len(units) else listed_cell
    return len(cell) == len(listed_cell) and all(
        saved == listed or (not listed.isascii() and (saved == '?' or not _is_encodable(listed, encoding)))
        for saved, listed in zip(cell, listed_cell, strict=True)
    )


def is_garbled(text: str) -> bool:
    """Return whether the Japanese `text` was replaced by placeholders, or decoded in a wrong encoding."""
    return len(_GARBLED_PATTERN.findall(text)) > len(KANA_PATTERN.findall(text))


def find_damage(cell: str, listed_cell: str, encoding: str, is_file_garbled: bool) -> str | None:
    """Return why the edited `cell` is not what its user typed over `listed_cell`, or None.

    `encoding` is the file's, and `is_file_garbled` is whether most of its texts are.
    """
    if _ERROR_PATTERN.fullmatch(cell):
        return "is a formula's error; start the cell with an apostrophe"
    has_inner_placeholder = re.search(r'\w\?\w', cell) and (is_file_garbled or not encoding.startswith('utf'))
    has_placeholder = has_inner_placeholder or ('?' in cell and not _is_encodable(listed_cell, encoding))
    if '\ufffd' in cell or has_placeholder or (is_file_garbled and not listed_cell.isascii()):
        return 'has lost characters; save the file as CSV UTF-8'
    return None


def _is_convertible(cell: str) -> bool:
    return len(cell) <= MAX_CONVERTIBLE_LENGTH and _CONVERTIBLE_PATTERN.fullmatch(cell) is not None


def _is_encodable(text: str, encoding: str) -> bool:
    return text.encode(encoding, 'replace').decode(encoding) == text
