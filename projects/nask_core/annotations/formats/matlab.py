"""The subset of MATLAB's version 5 MAT-file format that annotations need: cell, character and numeric arrays.

SciPy's reader trusts the sizes in a file, so one corrupt byte can make it exhaust the machine's memory.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from nask_core.errors import InputError

HEADER_BYTES = 128
MAX_DECOMPRESSED_BYTES = 2**24
COMPRESSED_TYPE = 15
DTYPES = {1: 'i1', 2: 'u1', 3: '<i2', 4: '<u2', 5: '<i4', 6: '<u4', 7: '<f4', 9: '<f8', 12: '<i8', 13: '<u8'}
ENCODINGS = {1: 'latin-1', 2: 'latin-1', 4: 'utf-16-le', 16: 'utf-8', 17: 'utf-16-le', 18: 'utf-32-le'}
CELL_CLASS, CHAR_CLASS = 1, 4


def _iterate_elements(content: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the data type and the payload of each data element in `content`."""
    while content:
        data_type, size = struct.unpack_from('<II', content)
        # A small element has its size and its payload within the tag.
        data_type, size, start = (data_type & 0xFFFF, data_type >> 16, 4) if data_type >> 16 else (data_type, size, 8)
        if start + size > len(content):
            raise InputError('the MATLAB file is truncated')
        yield data_type, content[start : start + size]
        content = content[start + size + (0 if data_type == COMPRESSED_TYPE else -(start + size) % 8) :]


def _parse_matrix(content: memoryview) -> tuple[bytes, Any]:
    if not content:
        return b'', np.empty(0)
    (_, flags), (_, shape), (_, name), *elements = _iterate_elements(content)
    if flags[0] == CELL_CLASS:
        cells, row_count = [_parse_matrix(payload)[1] for _, payload in elements], struct.unpack_from('<I', shape)[0]
        return bytes(name), [cells[row::row_count] for row in range(min(row_count, len(cells)))]
    data_type, payload = elements[0]
    if flags[0] == CHAR_CLASS:
        return bytes(name), str(payload, ENCODINGS[data_type])
    return bytes(name), np.frombuffer(payload, DTYPES[data_type])


def read_first_variable(content: bytes) -> tuple[bytes, Any]:
    """Return the name and value of the first variable in a MAT-file's `content`. A cell array is a list of rows."""
    if content[HEADER_BYTES - 4 : HEADER_BYTES] != b'\0\1IM':
        raise InputError('is not a MATLAB file of version 5 to 7')
    try:
        data_type, payload = next(_iterate_elements(memoryview(content)[HEADER_BYTES:]))
        if data_type == COMPRESSED_TYPE:
            decompressed = zlib.decompressobj().decompress(payload, MAX_DECOMPRESSED_BYTES)
            data_type, payload = next(_iterate_elements(memoryview(decompressed)))
        return _parse_matrix(payload)
    except (LookupError, RecursionError, StopIteration, ValueError, struct.error, zlib.error) as error:
        raise InputError('is corrupt, or contains types other than cell, character and numeric arrays') from error
