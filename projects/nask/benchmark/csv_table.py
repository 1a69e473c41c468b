"""Formats the benchmark reports as one CSV table."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from nask_core.io.text_parsing import escape_formula

BYTE_ORDER_MARK = '\ufeff'  # Excel needs it to detect UTF-8


def to_csv(reports: Sequence[dict[str, Any]]) -> str:
    """Return a CSV table with a line for each detector of each of `reports`. Scores are in percent."""
    records = [_build_record(report, row) for report in reports for row in report['detectors']]
    buffer = io.StringIO()
    csv.writer(buffer).writerow(records[0])
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(  # inside quotes, no other delimiter can start a cell
        [escape_formula(value) if isinstance(value, str) else value for value in record.values()] for record in records
    )
    return BYTE_ORDER_MARK + buffer.getvalue()


def _build_record(report: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    width, height = row['input_size'] or (None, None)
    return {
        'dataset': report['dataset'],
        'detector': row['name'],
        'seeds': len(row['seeds']),
        **{
            f'{protocol}_{key}': None if value is None else round(100 * value, 3)
            for protocol, scores in row['scores'].items()
            for key, value in _flatten_scores(scores).items()
        },
        'fps': round(row['fps'], 3),
        'parameters': row['parameters'],
        'flops': None if row['flops'] is None else round(row['flops']),
        'input_width': width,
        'input_height': height,
        'threshold': round(row['threshold'], 4),
        **{key: row[key] for key in ('threshold_from', 'short_side', 'setting', 'config')},
        'weights_sha256': ' '.join(seed['sha256'] for seed in row['seeds']),
        'images': report['images'],
        'hardware': report['hardware'],
    }


def _flatten_scores(scores: dict[str, Any]) -> dict[str, float | None]:
    columns = {}
    for key in ('precision', 'recall', 'hmean'):
        columns[key], columns[f'{key}_std'] = scores[key], scores['std'] and scores['std'][key]
    columns['hmean_low'], columns['hmean_high'] = scores['interval']
    difference = scores['difference'] or {'hmean': None, 'interval': (None, None)}
    columns['difference'] = difference['hmean']
    columns['difference_low'], columns['difference_high'] = difference['interval']
    return columns
