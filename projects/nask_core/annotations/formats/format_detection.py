"""Detection of the format of files with one region per row.

One row does not determine where its coordinates end, since its text may be `154` or `12,90`. All the rows of a
directory usually do.
"""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import shapely

from nask_core.annotations.formats.rows import Row

RowFormat = Literal[
    'icdar2013',
    'icdar2015',
    'mlt',
    'msra-td500',
    'yolo',
    'ctw1500',
    'ctw1500-offsets',
    'lines',
    'polygons',
    'detections',
]

ICDAR_FILE_NAME = re.compile(r'gt_img_\d+\.txt', re.IGNORECASE)
CTW_TEXT_PREFIX = '####'
CTW_COORDINATE_COUNT = 28
QUAD_COORDINATE_COUNT = 8
CURRENCY_AMOUNT = re.compile(r'[-+]?(\d{1,3}(,\d\d){0,2}(,\d{3})+(\.\d+)?|\d[\d.]*,\d\d?)(\s*[^\d,][^,]*)?')
MLT_SCRIPTS = frozenset('arabic bangla chinese hindi japanese korean latin mixed none symbols'.split())  # noqa: SIM905
MIN_CORNER_ANGLE = np.radians(25)
YOLO_TOLERANCE = 0.25  # an oriented box's corner can lie outside its image


def detect_row_format(file_names: Sequence[str], rows: Sequence[Row], are_predictions: bool = False) -> RowFormat:
    """Return the common format of `rows`, which are all the rows of one directory's `file_names`.

    With `are_predictions`, a trailing number may be a score.
    """
    rows = [row for row in rows if len(row.numbers) > 1]  # the parser rejects the others
    text_rows = [row for row in rows if not row.is_all_numbers]
    counts = {len(row.numbers) for row in rows}
    if not rows:
        return 'lines'
    if not text_rows and all(map(_is_yolo, rows)):
        return 'yolo'
    if not text_rows and counts == {7} and all(row.numbers[1] in ('0', '1') and row.separator in ' \t' for row in rows):
        return 'msra-td500'
    if are_predictions and not text_rows and counts <= {4, 5}:
        return 'detections'
    if 4 in counts and min(counts) == 4 and all(len(row.numbers) < 6 or _ends_with_amount(row, 4) for row in rows):
        return 'icdar2013'
    if counts == {CTW_COORDINATE_COUNT} and all(
        row.get_text(CTW_COORDINATE_COUNT).startswith(CTW_TEXT_PREFIX) for row in rows
    ):
        return 'ctw1500'
    # The count is not sufficient: a polygon with 16 vertices also has 32 numbers.
    if not text_rows and counts == {4 + CTW_COORDINATE_COUNT} and np.mean([*map(_is_box_and_offsets, rows)]) > 0.5:
        return 'ctw1500-offsets'
    if are_predictions and (not text_rows or all(map(_has_score, rows))):
        return 'detections'
    if min(counts) >= QUAD_COORDINATE_COUNT and _have_script_names(rows):
        return 'mlt'
    if min(counts) >= QUAD_COORDINATE_COUNT and _are_quads(rows, any(map(ICDAR_FILE_NAME.fullmatch, file_names))):
        return 'icdar2015'
    return 'lines' if text_rows or any(count % 2 for count in counts) else 'polygons'


def _to_array(row: Row) -> np.ndarray:
    return np.array(row.numbers, np.float64).clip(-1e12, 1e12)


def _is_yolo(row: Row) -> bool:
    is_relative = (np.abs(_to_array(row)[1:] - 0.5) <= 0.5 + YOLO_TOLERANCE).all()
    has_class_id = row.numbers[0].isdigit() and (row.separator != ',' or len(row.numbers) % 2 == 1)
    return bool(has_class_id and len(row.numbers) >= 5 and is_relative and '.' in ''.join(row.numbers[1:]))


def _has_score(row: Row) -> bool:
    last_number = row.numbers[-1]
    return len(row.numbers) % 2 == 1 and '.' in last_number and 0 <= float(last_number) <= 1


def _ends_with_amount(row: Row, coordinate_count: int) -> bool:
    return bool(CURRENCY_AMOUNT.fullmatch(row.get_text(coordinate_count)))


def _is_box_and_offsets(row: Row) -> bool:
    top_left, bottom_right, *offsets = _to_array(row).reshape(-1, 2)
    size = bottom_right - top_left
    return bool((np.abs([np.min(offsets, 0), np.max(offsets, 0) - size]) <= 2 + size / 10).all())


def _have_script_names(rows: Sequence[Row]) -> bool:
    """Return whether all `rows` have a field before the text, and most name a script in it, as in MLT."""
    matches = [re.match(r'"?([^,]*?)"? *,', row.get_text(QUAD_COORDINATE_COUNT)) for row in rows]
    return all(matches) and 2 * sum(match[1].lower() in MLT_SCRIPTS for match in matches if match) > len(rows)


def _are_quads(rows: Sequence[Row], has_icdar_name: bool) -> bool:
    """Return whether, in all `rows`, any numbers after the first eight belong to the text."""
    long_rows = [row for row in rows if len(row.numbers) > QUAD_COORDINATE_COUNT + 1]
    has_texts = any(
        row.get_text(QUAD_COORDINATE_COUNT) for row in rows if len(row.numbers) <= QUAD_COORDINATE_COUNT + 1
    )
    if has_icdar_name and (has_texts or not long_rows) and all(row.is_all_numbers for row in long_rows):
        return True
    has_texts = has_texts or not all(row.is_all_numbers for row in long_rows)
    is_minority = 2 * len(long_rows) <= len(rows)
    return has_texts and all(
        (_ends_with_amount(row, QUAD_COORDINATE_COUNT) and _starts_with_quad(row))
        or (is_minority and _has_outlier_points(row))
        for row in long_rows
    )


def _starts_with_quad(row: Row) -> bool:
    """Return whether the first four points of `row` are all sharp corners, unlike the start of a longer polygon."""
    points = _to_array(row)[:QUAD_COORDINATE_COUNT].view(np.complex128)
    edges = points - np.roll(points, 1)
    return bool((np.abs(np.angle(edges * np.roll(edges, 1).conj())) > MIN_CORNER_ANGLE).all())


def _has_outlier_points(row: Row) -> bool:
    """Return whether the first four points of `row` are a box, and a fifth or sixth would not plausibly extend it."""
    points = _to_array(row)[: len(row.numbers) // 2 * 2].reshape(-1, 2)
    box = shapely.polygons(points[:4])
    if len(points) > 6 or not box.is_valid or box.area < 0.85 * box.convex_hull.area or box.area < 1:
        return False
    edge_lengths = np.linalg.norm(points[:4] - np.roll(points[:4], 1, 0), axis=1)
    is_parallelogram = np.abs(points[0] + points[2] - points[1] - points[3]).max() < edge_lengths.min() / 2
    is_distant = shapely.distance(box, shapely.points(points[4:])).max() > 2 * edge_lengths.min()
    return bool(is_parallelogram and (is_distant or not shapely.polygons(points).is_valid))
