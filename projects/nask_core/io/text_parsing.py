"""Parse user-supplied text, JSON and CSV cells. Malformed content raises `InputError`, unlike a bug in this package."""

import json
import math
import re
from pathlib import Path
from typing import Any

from nask_core.errors import InputError, summarize_error

_REQUIRED: Any = object()
_JSON_TYPE_NAMES: dict[type, str] = {dict: 'an object', list: 'a list', str: 'a string'}
_FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|'*[\t\r\n]")


def decode_text(content: bytes) -> str:
    """Decode `content` as UTF-8, UTF-16 or UTF-32, and return the text without a byte order mark."""
    try:
        return content.decode(json.detect_encoding(content)).lstrip('\ufeff')
    except UnicodeError as error:
        raise InputError('is not Unicode text; save it as UTF-8') from error


def read_text(path: Path, max_bytes: int) -> str:
    """Return the text of the file at `path`. Raise an `InputError` with `path` if unreadable or over `max_bytes`."""
    try:
        with path.open('rb') as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(f'is over the limit of {max_bytes // 2**20} MiB')
        return decode_text(content)
    except (InputError, OSError) as error:
        raise InputError(f'{path}: {summarize_error(error)}') from error


def parse_json(content: bytes | str, finite: bool = False) -> Any:
    """Return the JSON value in `content`. `finite` rejects NaN and infinity, for values that are serialized again."""
    try:
        if finite:
            return json.loads(content, parse_float=_parse_finite_float, parse_constant=_parse_finite_float)
        return json.loads(content)
    except InputError:
        raise
    except (RecursionError, ValueError) as error:
        raise InputError(f'is not JSON in UTF-8: {error}') from error


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise InputError(f'contains {text[:20]}, which is not a finite number')
    return value


def get_field(record: Any, key: str, expected_type: type = object, default: Any = _REQUIRED) -> Any:
    """Return `record[key]`, checked against `expected_type`. A missing or null value returns `default`, or raises."""
    if not isinstance(record, dict):
        raise InputError(f'expected an object with {key!r}, not {type(record).__name__}')
    value = record.get(key)
    if value is None and default is _REQUIRED:
        raise InputError(f'{key!r} is missing')
    if value is not None and not isinstance(value, expected_type):
        raise InputError(f'{key!r} must be {_JSON_TYPE_NAMES[expected_type]}')
    return default if value is None else value


def to_number(value: Any, field_name: str) -> float:
    """Return `value` as a finite float, or raise an `InputError` that names `field_name`."""
    try:
        number = float(value)
    except (OverflowError, TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f'{field_name} must be a finite number')
    return number


def escape_formula(cell: str) -> str:
    """Return `cell`, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if _FORMULA_PATTERN.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `escape_formula` adds."""
    return cell.removeprefix("'") if _FORMULA_PATTERN.match(cell) else cell
