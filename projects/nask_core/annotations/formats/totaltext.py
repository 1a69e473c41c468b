"""Total-Text's original formats: `.txt` records of printed NumPy arrays, and `.mat` files."""

import re
from collections.abc import Sequence
from typing import Any

from nask_core.annotations.formats.matlab import read_first_variable
from nask_core.annotations.schema import Annotation, ImageAnnotations, to_points, to_regions
from nask_core.errors import InputError

RECORD_START = re.compile(r'^[ \t]*x:\s*\[\[', re.MULTILINE)
RECORD = re.compile(
    r'([^\]]*)\]\],\s*y:\s*\[\[([^\]]*)\]\],\s*ornt:\s*\[[^\]]*\],\s*transcriptions:\s*\[(.*)\]', re.DOTALL
)
STRING_LITERAL = re.compile(r"""u?(['"])(.*)\1""", re.DOTALL)
ESCAPE_SEQUENCE = re.compile(r"""\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|['"\\])""")


def is_totaltext(text: str) -> bool:
    """Return whether `text` starts with a Total-Text record."""
    return bool(RECORD_START.match(text.lstrip()))


def _build_annotation(xs: Sequence[Any], ys: Sequence[Any], text: str) -> Annotation:
    if len(xs) != len(ys):
        raise InputError(f'a region has {len(xs)} x values and {len(ys)} y values')
    return Annotation(to_points(list(zip(xs, ys, strict=True))), text or None, text in ('#', '###'))


def _decode_escape(match: re.Match) -> str:
    return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else match[1]


def parse_txt(text: str) -> ImageAnnotations:
    """Return the annotations in the `text` of a Total-Text `.txt` file."""
    annotations = []
    for record_number, record in enumerate(RECORD_START.split(re.sub(r'\r\n?', '\n', text.lstrip()))[1:], 1):
        fields = RECORD.fullmatch(record.strip())
        if fields is None:
            raise InputError(f'record {record_number} must have the fields x, y, ornt and transcriptions')
        literal = STRING_LITERAL.fullmatch(fields[3].strip())
        xs, ys = (field.replace(',', ' ').split() for field in fields.group(1, 2))
        transcription = ESCAPE_SEQUENCE.sub(_decode_escape, literal[2]) if literal else fields[3].strip()
        annotations.append(_build_annotation(xs, ys, transcription))
    return ImageAnnotations('totaltext', to_regions(annotations))


def parse_mat(content: bytes) -> ImageAnnotations:
    """Return the annotations in the `content` of a Total-Text `.mat` file."""
    name, rows = read_first_variable(content)
    if name != b'polygt' or not isinstance(rows, list) or not all(len(row) > 4 for row in rows):
        raise InputError("expected Total-Text's cell array polygt, with at least 5 columns")
    annotations = (_build_annotation(xs, ys, text if isinstance(text, str) else '') for _, xs, _, ys, text, *_ in rows)
    return ImageAnnotations('totaltext-mat', to_regions(annotations))
