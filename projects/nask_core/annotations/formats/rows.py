"""Tokenization of a text file into rows of numbers and a text, in the variants that editors and spreadsheets save."""

import re
from collections.abc import Iterator
from typing import NamedTuple

NUMBER = r'[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?'
DECIMAL_COMMA_NUMBER = r'[-+]?\d+,\d+'
# By separator. Semicolons and tabs are tried first, since between them a comma can be a decimal separator.
NUMBER_FIELD_PATTERNS = {
    ';': re.compile(rf'"?({DECIMAL_COMMA_NUMBER}|{NUMBER})"? *(?:; *|$)', re.ASCII),
    '\t': re.compile(rf'"?({DECIMAL_COMMA_NUMBER}|{NUMBER})"? *(?:\t *|$)', re.ASCII),
    ',': re.compile(rf'"?({NUMBER})"?\s*(?:,\s*|$)', re.ASCII),
    ' ': re.compile(rf'({NUMBER})(?: +|$)', re.ASCII),
}
HEADER_LINE = re.compile(r'sep=.|"?x_?[01]"?\s*[,;\t]\s*"?y_?[01]\b.*', re.IGNORECASE)


class Row(NamedTuple):
    """One line of a file, with its leading numeric fields."""

    line_number: int
    separator: str
    numbers: list[str]
    content: str
    offsets: list[int]  # in `content`, of each number and of what follows the last

    @property
    def is_all_numbers(self) -> bool:
        """Return whether only separators and spaces follow the numbers."""
        return not self.content[self.offsets[-1] :].strip(f' {self.separator}')

    def get_text(self, coordinate_count: int) -> str:
        """Return the unquoted text after the first `coordinate_count` numbers."""
        remainder = self.content[self.offsets[coordinate_count] :].strip()
        if (unquoted := unquote_field(remainder)) != remainder or self.separator == ' ':
            return unquoted
        # A spreadsheet that split the text at its commas has replaced them with its own separator.
        return ','.join(map(unquote_field, remainder.split(self.separator)))


def unquote_field(field: str) -> str:
    """Return `field` without enclosing quotes and with its inner quotes unescaped, or unchanged if it is not quoted."""
    if len(field) < 2 or field[0] != '"' or field[-1] != '"':
        return field
    # Spreadsheets escape a quote by doubling it, and ICDAR 2013 with a backslash.
    inner = field[1:-1]
    if '"' not in inner.replace('""', ''):
        return inner.replace('""', '"')
    return inner.replace('\\"', '"') if '"' not in inner.replace('\\"', '') else field


def iterate_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and the content of each non-blank line of `text`."""
    # `splitlines` would also split at characters that a transcription may contain.
    for line_number, line in enumerate(re.split(r'\r\n|\r|\n', text), 1):
        if line.strip(',; \t\x1a\ufeff"'):
            yield line_number, line.lstrip().lstrip('\ufeff').rstrip(' \x1a')


def split_rows(text: str) -> list[Row]:
    """Return the rows of `text`, without headers, blank lines and padding."""
    lines = [(number, unquote_field(line)) for number, line in iterate_lines(text) if not HEADER_LINE.fullmatch(line)]
    separators = [_detect_separator(line) for _, line in lines]
    # A spreadsheet pads every row to the length of the longest, and some programs end each row with a separator.
    separator_counts = {
        re.sub(r'"[^"]*"', '', line).count(separator) for (_, line), separator in zip(lines, separators, strict=True)
    }
    ends_with_separator = [line.endswith(separator) for (_, line), separator in zip(lines, separators, strict=True)]
    is_padded = len(lines) > 1 and (len(separator_counts) == 1 or all(ends_with_separator))
    return [
        _tokenize_line(number, line.rstrip(separator) if is_padded or separator != ',' else line, separator)
        for (number, line), separator in zip(lines, separators, strict=True)
    ]


def _detect_separator(line: str) -> str:
    for separator, pattern in NUMBER_FIELD_PATTERNS.items():
        if (match := pattern.match(line)) and match.end() < len(line) and pattern.match(line, match.end()):
            return separator
    return ','


def _tokenize_line(line_number: int, line: str, separator: str) -> Row:
    numbers: list[str] = []
    offsets = [0]
    while offsets[-1] < len(line) and (match := NUMBER_FIELD_PATTERNS[separator].match(line, offsets[-1])):
        if match[0].count('"') == 1 or (numbers and match[0].startswith('"') and not line.startswith('"')):
            break  # a quoted text after unquoted numbers
        numbers.append(match[1].replace(',', '.'))
        offsets.append(match.end())
    return Row(line_number, separator, numbers, line, offsets)
