"""Formats with one region per row: its coordinates, then an optional text or score."""

import re
from collections.abc import Sequence

import shapely

from nask_core.annotations.formats.format_detection import (
    CTW_COORDINATE_COUNT,
    CTW_TEXT_PREFIX,
    QUAD_COORDINATE_COUNT,
    RowFormat,
)
from nask_core.annotations.formats.rows import Row, unquote_field
from nask_core.annotations.schema import (
    IGNORE_TEXT,
    Annotation,
    ImageAnnotations,
    box_to_polygon,
    to_annotation,
    to_points,
    to_regions,
)
from nask_core.annotations.shape_conversion import rotate_polygon
from nask_core.errors import InputError
from nask_core.io.text_parsing import to_number

GROUPED_NUMBER = re.compile(r'[1-9]\d{0,2}(,\d{3})+')
COORDINATE_COUNTS: dict[RowFormat, int] = {
    'icdar2013': 4,
    'icdar2015': QUAD_COORDINATE_COUNT,
    'mlt': QUAD_COORDINATE_COUNT,
    'ctw1500': CTW_COORDINATE_COUNT,
}


def parse_rows(rows: Sequence[Row], row_format: RowFormat) -> ImageAnnotations:
    """Return the annotations in one file's `rows`, which are in `row_format`."""
    annotations = []
    for row in rows:
        try:
            if row_format == 'yolo':
                annotations.append(_parse_yolo_row(row))
            elif row_format == 'msra-td500':
                annotations.append(_parse_msra_row(row))
            else:
                annotations.append(_parse_coordinate_row(row, row_format))
        except InputError as error:
            raise InputError(f'line {row.line_number}: {error}') from error
    is_yolo = row_format == 'yolo'  # YOLO's tools apply the EXIF rotation when they load an image
    return ImageAnnotations(row_format, to_regions(annotations), upright=is_yolo, relative=is_yolo)


def _parse_yolo_row(row: Row) -> Annotation:
    """Parse `row`: a class ID; a box's center and size, or a polygon's or oriented box's points; an optional score."""
    if len(row.numbers) < 5 or not row.is_all_numbers:
        raise InputError('a YOLO row must be a class ID and at least 4 numbers')
    coordinate_count = (len(row.numbers) - 1) // 2 * 2
    points, score = to_points(row.numbers[1 : coordinate_count + 1]), (*row.numbers[coordinate_count + 1 :], 1)[0]
    if coordinate_count == 4:
        points = box_to_polygon(*points[0] - points[1] / 2, *points[0] + points[1] / 2)
    return to_annotation(points, None, score=score)


def _parse_msra_row(row: Row) -> Annotation:
    """Parse `row`: an index, a difficulty flag, the unrotated box's corner and size, and its rotation in radians."""
    if len(row.numbers) != 7:
        raise InputError(f'an MSRA-TD500 row must have 7 numbers, got {len(row.numbers)}')
    corner, size = to_points(row.numbers[2:6])
    box = rotate_polygon(box_to_polygon(*corner, *corner + size), to_number(row.numbers[6], 'angle'))
    return to_annotation(box.round(2), None, row.numbers[1])


def _parse_coordinate_row(row: Row, row_format: RowFormat) -> Annotation:
    max_count = len(row.numbers) // 2 * 2
    count = COORDINATE_COUNTS.get(row_format) or (_infer_coordinate_count(row) if row_format == 'lines' else max_count)
    is_box = count == 4 and row_format in ('icdar2013', 'detections')
    if row.separator == ' ' and not is_box and max_count:
        is_dota = max_count == QUAD_COORDINATE_COUNT and re.fullmatch(r'\S+ [012]', row.get_text(max_count))
        raise InputError('the DOTA format is not supported' if is_dota else 'coordinates must be separated by commas')
    if not 2 <= count <= max_count:
        expected = count if count > 1 and max_count else 'x, y'
        raise InputError(f'a row must start with {expected} comma-separated coordinates')
    points, text = to_points(row.numbers[:count]), row.get_text(count)
    if is_box:
        if (points[1] < points[0]).any():
            raise InputError(f'a box must be left, top, right, bottom, got {points.ravel().tolist()}')
        points = box_to_polygon(*points.ravel())
    if row_format == 'ctw1500-offsets':
        if count < 6:
            raise InputError(f'a row must have 4 box coordinates followed by offsets, got {count} coordinates')
        return Annotation(to_points(points[2:] + points[0]))
    if row_format == 'detections':
        return to_annotation(points, None, score=(*row.numbers[count:], 1)[0])
    text = unquote_field(text.partition(',')[2].strip()) if row_format == 'mlt' else text
    text = text.removeprefix(CTW_TEXT_PREFIX) if row_format == 'ctw1500' else text
    return Annotation(points, text or None, unquote_field(text.rstrip(',')) == IGNORE_TEXT)  # commas may pad the row


def _infer_coordinate_count(row: Row) -> int:
    """Return the largest even count of numbers in `row`, unless its last numbers are a text such as 1,234,567."""
    max_count = len(row.numbers) // 2 * 2
    if not row.is_all_numbers:
        return max_count
    for count in range(max_count, max(max_count - 6, 6), -2):
        coordinates, text = row.numbers[:count], ','.join(row.numbers[count:])
        is_text = bool(GROUPED_NUMBER.fullmatch(text)) if count < max_count else bool(text)
        is_zero_padded = any(re.fullmatch(r'0\d\d', number) for number in coordinates[-2:])
        if is_text and not is_zero_padded and shapely.polygons(to_points(coordinates)).is_valid:
            return count
    return max_count
