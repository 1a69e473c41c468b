"""Reads a CSV file in any of the encodings and dialects that spreadsheets save."""

import codecs
import csv
import io
import json
import re
from contextlib import suppress
from typing import NamedTuple

from nask_core.errors import InputError
from nask_core.io.text_parsing import unescape_formula

MAX_TABLE_BYTES = 2**26
DELIMITERS = ',;\t'
# Excel's plain "CSV" uses the system's code page. Those of Japan, China and Korea have kana.
KANA_ENCODINGS = 'cp932', 'gb18030', 'cp949', 'euc_jp'
WESTERN_ENCODING = 'cp1252'
KANA_PATTERN = re.compile('[ぁ-ヺ]')
_SEPARATOR_LINE_PATTERN = re.compile(r'"?sep=.?"?\r?\n')
_WORKBOOK_SIGNATURES = b'PK\x03\x04', b'\xd0\xcf\x11\xe0'


class SavedTable(NamedTuple):
    """The content of a CSV file."""

    rows: list[list[str]]  # without formula escapes and surrounding white space
    encoding: str
    is_truncated: bool  # whether it ends inside a row, which is then omitted


def normalize_cell(cell: str) -> str:
    """Return `cell` without what a spreadsheet may change: surrounding white space and the kind of line break."""
    return re.sub(r'\r\n?', '\n', cell).strip().encode(errors='backslashreplace').decode()


def parse_table(content: bytes) -> SavedTable:
    """Return the table in the file `content`, or raise `InputError` if it is not CSV."""
    if len(content) > MAX_TABLE_BYTES:
        raise InputError(f'is over the limit of {MAX_TABLE_BYTES // 2**20} MiB')
    if content.startswith(_WORKBOOK_SIGNATURES):
        raise InputError('is a workbook; save it as CSV UTF-8')
    text, encoding = _decode_table(content)
    text = text[match.end() :] if (match := _SEPARATOR_LINE_PATTERN.match(text)) else text
    unquoted_text = re.sub('"[^"]*"', '', text)
    # Decimal commas and commas in English are never as frequent as the delimiter.
    delimiter = max(
        DELIMITERS,
        key=lambda candidate: sum(
            line.count(candidate) >= 2 and min(line.count(candidate), 7) for line in unquoted_text.splitlines()
        ),
    )
    reader = csv.reader(io.StringIO(text, newline=''), delimiter=delimiter)
    try:
        rows = [[normalize_cell(unescape_formula(cell)) for cell in row] for row in reader]
    except csv.Error as error:
        raise InputError(f'is not valid CSV at line {reader.line_num}: {error}') from error
    # An unclosed quote makes one cell of all the rows after it, which also leaves the last row short.
    ends_in_row = not text.endswith(('\r', '\n')) or text.count('"') % 2 == 1
    is_truncated = ends_in_row and len(rows) > 1 and (len(rows[-1]) < len(rows[0]) or text.count('"') % 2 == 1)
    return SavedTable(rows[:-1] if is_truncated else rows, encoding, is_truncated)


def _decode_table(content: bytes) -> tuple[str, str]:
    """Return the text of `content` and its encoding. A last character that is cut short is dropped."""
    texts = {}
    for encoding in (unicode_encoding := json.detect_encoding(content), *KANA_ENCODINGS):
        with suppress(UnicodeError):
            texts[encoding] = codecs.getincrementaldecoder(encoding)().decode(content).lstrip('\ufeff')
            if encoding == unicode_encoding:
                return texts[encoding], encoding
        if unicode_encoding != 'utf-8':
            raise InputError(f'is not valid {unicode_encoding.removesuffix("-sig").upper()}')
    kana_counts = {encoding: len(KANA_PATTERN.findall(text)) for encoding, text in texts.items()}
    if any(kana_counts.values()):
        encoding = max(kana_counts, key=kana_counts.__getitem__)
        return texts[encoding], encoding
    if KANA_PATTERN.search(content.decode(errors='ignore')):
        raise InputError('is not valid UTF-8')
    return content.decode(WESTERN_ENCODING, 'replace'), WESTERN_ENCODING
